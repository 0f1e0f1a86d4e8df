"""Turns an API function into a typer command, with its flags, help page and error messages."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from crisisbench.cli.output import Printer, say
from crisisbench.core.errors import INTERRUPTED, CrisisbenchError, resume_advice
from crisisbench.settings.groups import flag_for, keywords_for
from crisisbench.settings.option import Option, Setting, settings_of

_AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def as_typer_function(command: Callable[..., Any]) -> Callable[..., None]:
    """Wrap a command so that typer can read its flags, and so that its output is printed."""
    declared = settings_of(command)
    flags = [_parameter(setting) for setting in declared]
    takes_as_json = "as_json" in inspect.signature(command).parameters

    def run(*, as_json: bool, **given: Any) -> None:
        # A help page never comes here, and so imports none of what prints.
        from crisisbench.cli.progress import show_progress

        settings: dict[str, object] = {"as_json": as_json} if takes_as_json else {}
        for setting, flag in zip(declared, flags, strict=True):
            if given[flag.name] != flag.default:
                settings[setting.name] = _parsed(setting, given[flag.name])
            elif setting.parameter:
                settings[setting.name] = setting.parameter.default
        printer = Printer()
        with show_progress(printer.warn) as progress:
            returned = command(**settings)
            # A long command yields its output in parts, of which the last has the JSON and status.
            for output in returned if isinstance(returned, Iterator) else [returned]:
                progress.erase()
                printer.print(output, as_json=as_json)
        raise typer.Exit(output.status)

    flags_and_json = [
        *flags,
        inspect.Parameter("as_json", _KEYWORD, default=False, annotation=_AsJson),
    ]
    run.__signature__ = inspect.Signature(flags_and_json)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags_and_json}
    return run


def _parsed(setting: Setting, value: Any) -> object:
    if setting.option.parse:
        return setting.option.parse(setting.flags[0], value)
    return value


def _parameter(setting: Setting) -> inspect.Parameter:
    option, flags = setting.option, setting.flags
    union = get_origin(setting.type) in (Union, UnionType)
    members = get_args(setting.type) if union else (setting.type,)
    kind = _flag_type(members, as_text=option.parse is not None)
    # A key of `**settings` that is not given stays None, which leaves its default to the record.
    default = setting.parameter.default if setting.parameter else None
    if default == ():
        default = None
    if option.argument:
        argument = typer.Argument(metavar=option.argument, help=option.help)
        return inspect.Parameter(
            setting.name, _KEYWORD, default=default, annotation=Annotated[kind, argument]
        )
    if kind is bool and NoneType in members:
        flags = flags if "/" in flags[0] else [f"{flags[0]}/--no-{flags[0][2:]}"]
    elif kind is bool:
        default = False
    info = typer.Option(
        *flags,
        help=_help_text(option, default, repeatable=kind == list[str]),
        rich_help_panel=option.panel,
        metavar=None if kind is bool else option.metavar or _metavar(flags[0], kind, members),
        min=option.min,
        max=option.max,
    )
    return inspect.Parameter(
        setting.name, _KEYWORD, default=default, annotation=Annotated[kind, info]
    )


def _metavar(flag: str, kind: Any, members: Sequence[Any]) -> str:
    """Name a flag's value, as in `--base-url URL` or `--limit N`."""
    if get_origin(kind) is Literal:
        return "|".join(get_args(kind))
    if kind is int:
        return "N"
    return "NUMBER" if float in members else flag.rpartition("-")[2].upper()


def _help_text(option: Option, default: object, *, repeatable: bool) -> str:
    sentences = [option.help]
    if repeatable and "repeat the flag" not in option.help.lower():
        sentences.append("You can repeat this flag.")
    if default is inspect.Parameter.empty:
        sentences.append("Required.")
    elif option.default or not (default is None or isinstance(default, bool)):
        sentences.append(f"Default: {option.default or default}.")
    return " ".join(sentences)


def _flag_type(members: Sequence[Any], *, as_text: bool) -> Any:
    if any(get_origin(member) in (Sequence, Mapping) for member in members):
        return list[str]
    scalars = (m for m in members if m in (bool, int, float) or get_origin(m) is Literal)
    return str if as_text else next(scalars, str)


class CheckedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        # Typer's own panels take longer to import than all the rest.
        write_sections(parameter_sections(self, ctx), formatter)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (one for one in self.params if not isinstance(one, TyperOption))
        named = (f"{one.metavar}" if one.required else f"[{one.metavar}]" for one in arguments)
        return ["[OPTIONS]", *named]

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


def parameter_sections(command: TyperCommand | TyperGroup, ctx: Any) -> _Sections:
    sections: _Sections = defaultdict(list, Arguments=[], Options=[])
    for parameter in command.get_params(ctx):
        text = getattr(parameter, "help", None) or ""
        if isinstance(parameter, TyperOption):
            flags = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
            name = " ".join(filter(None, [flags, parameter.metavar]))
            sections[parameter.rich_help_panel or "Options"].append((name, text))
        else:
            sections["Arguments"].append((str(parameter.metavar), text))
    return sections


def write_sections(sections: _Sections, formatter: Any, *, aligned: bool = False) -> None:
    width = max(len(name) for rows in sections.values() for name, _ in rows) if aligned else 0
    for title, rows in sections.items():
        if rows:
            with formatter.section(typer.style(title, bold=True)):
                formatter.write_dl(
                    [
                        (typer.style(name.ljust(width), fg="cyan"), text.replace("-", "\0"))
                        for name, text in rows
                    ]
                )
    # The formatter would have broken a flag's name at its hyphens.
    formatter.buffer[:] = [text.replace("\0", "-") for text in formatter.buffer]
