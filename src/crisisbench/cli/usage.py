"""What every command does about repeated flags, errors and Ctrl-C."""

from copy import copy
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from crisisbench.api.calls import INTERRUPTED, resume_advice
from crisisbench.cli.help_pages import Command
from crisisbench.cli.output import say
from crisisbench.core.errors import CrisisbenchError
from crisisbench.settings.names import flag_for, keywords_for


class CheckedCommand(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        rest = super().parse_args(ctx, list(args))
        self._refuse_repeats(ctx, args)
        return rest

    def _refuse_repeats(self, ctx: Any, args: list[str]) -> None:
        """The parser keeps an option's last value, so parse again with each one repeatable."""
        single = [copy(p) for p in self.params if isinstance(p, TyperOption) and not p.multiple]
        for option in single:
            option.multiple = True
        names = {option.name for option in single}
        params = [*single, *(p for p in self.params if p.name not in names)]
        values, _, _ = TyperCommand(self.name, params=params).make_parser(ctx).parse_args(args)
        for option in single:
            if len(set(values.get(str(option.name)) or ())) > 1:
                flag = option.opts[0]
                if option.secondary_opts:
                    ctx.fail(f"{flag} and {option.secondary_opts[0]} are both given. Keep one.")
                # The values are not repeated, since one may be a key.
                ctx.fail(f"{flag} takes one value, and is given different ones. Keep one.")

    def invoke(self, ctx: Any) -> Any:
        from pydantic import ValidationError

        from crisisbench.core.records import describe_invalid

        try:
            return super().invoke(ctx)
        except CrisisbenchError as error:
            say(f"Error: {error}", "red")
            raise typer.Exit(error.exit_status) from None
        except ValidationError as error:
            flags = {str(p.name): p.opts[0] for p in self.params if isinstance(p, TyperOption)}
            flags |= {field: flag_for(name) for field, name in keywords_for(error.title).items()}
            say(f"Error: {describe_invalid(error, flags)}.", "red")
            raise typer.Exit(2) from None
        except KeyboardInterrupt as interrupt:
            advice = resume_advice(use_cache=ctx.params.get("use_cache"), after=interrupt)
            say(f"Interrupted. {advice}")
            raise typer.Exit(INTERRUPTED) from None
