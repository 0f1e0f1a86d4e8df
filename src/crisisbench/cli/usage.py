"""What every command does about help pages, repeated flags, errors and Ctrl-C."""

from collections import defaultdict
from copy import copy
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from crisisbench.cli.output import say
from crisisbench.core.errors import INTERRUPTED, CrisisbenchError, resume_advice
from crisisbench.settings.groups import flag_for, keywords_for


class CheckedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        # Typer's own panels take longer to import than all the rest.
        write_sections(parameter_sections(self, ctx), formatter)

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


_Sections = dict[str, list[tuple[str, str]]]


def _panel(entry: object) -> str | None:
    return getattr(entry, "rich_help_panel", None)


def parameter_sections(command: TyperCommand | TyperGroup, ctx: Any) -> _Sections:
    sections: _Sections = defaultdict(list, Arguments=[], Options=[])
    for parameter in command.get_params(ctx):
        if row := parameter.get_help_record(ctx):
            kind = "Arguments" if parameter.param_type_name == "argument" else "Options"
            sections[_panel(parameter) or kind].append(row)
    return sections


def write_sections(sections: _Sections, formatter: Any, *, aligned: bool = False) -> None:
    width = max(len(name) for rows in sections.values() for name, _ in rows) if aligned else 0
    for title, rows in sections.items():
        if rows:
            with formatter.section(typer.style(title, bold=True)):
                named = [(typer.style(name.ljust(width), fg="cyan"), text) for name, text in rows]
                formatter.write_dl(named)
