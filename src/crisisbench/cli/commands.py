"""Turns a command's function into one that typer can call, with a flag for each option."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer

from crisisbench.cli.output import print_output
from crisisbench.settings.option import Setting, settings_of

_AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def as_typer_function(command: Callable[..., Any]) -> Callable[..., None]:
    """Wrap a command so that typer can read its flags, and so that its output is printed."""
    # `--help` alone never comes here, and so imports none of what prints.
    from crisisbench.cli.progress import show_progress

    declared = settings_of(command)
    flags = [_parameter(setting) for setting in declared]
    takes_as_json = "as_json" in inspect.signature(command).parameters

    def run(*, as_json: bool, **given: Any) -> None:
        settings: dict[str, object] = {"as_json": as_json} if takes_as_json else {}
        for setting, flag in zip(declared, flags, strict=True):
            if given[flag.name] != flag.default:
                settings[setting.name] = _parsed(setting, given[flag.name])
            elif setting.parameter:
                settings[setting.name] = setting.parameter.default
        with show_progress() as progress:
            returned = command(**settings)
            # A long command yields its output in parts, of which the last has the JSON and status.
            for output in returned if isinstance(returned, Iterator) else [returned]:
                progress.end_line()
                print_output(output, as_json=as_json)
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
        help=option.help,
        rich_help_panel=option.panel,
        metavar=option.metavar,
        show_default=option.default or True,
        min=option.min,
        max=option.max,
    )
    return inspect.Parameter(
        setting.name, _KEYWORD, default=default, annotation=Annotated[kind, info]
    )


def _flag_type(members: Sequence[Any], *, as_text: bool) -> Any:
    if any(get_origin(member) in (Sequence, Mapping) for member in members):
        return list[str]
    scalars = (m for m in members if m in (bool, int, float) or get_origin(m) is Literal)
    return str if as_text else next(scalars, str)
