"""A command takes its flags from the API function that it calls."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import typer

from crisisbench.cli.output import print_output
from crisisbench.settings.option import Setting, settings_of

P = ParamSpec("P")
T = TypeVar("T")
Command = Callable[..., None]
# The API function's keywords, as the flags gave them.
Settings = dict[str, Any]

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
RUN_HELP = "A run's id, the start of it, its name or its folder."
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)]

_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def as_typer_function(command: Callable[..., Any]) -> Command:
    """Wrap a command so that typer can read its flags, and so that its output is printed."""
    from crisisbench.cli.progress import show_progress

    declared = settings_of(command)
    flags = [_parameter(setting, None) for setting in declared]
    wants_to_know = "as_json" in inspect.signature(command).parameters

    def run(*, as_json: bool, **given: Any) -> None:
        settings: Settings = {"as_json": as_json} if wants_to_know else {}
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
        inspect.Parameter("as_json", _KEYWORD, default=False, annotation=AsJson),
    ]
    run.__signature__ = inspect.Signature(flags_and_json)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags_and_json}
    return run


def call(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls an API function, with its progress and warnings on stderr."""
    from crisisbench.cli.progress import show_progress

    with show_progress():
        return function(*args, **kwargs)


def with_flags_of(
    *sources: Any, defaults: Mapping[str, str] | None = None, omit: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Replaces a command's `settings` parameter by the options of API functions or groups.

    `defaults` are shown on this command's help page in place of the options' own.
    """
    declared = [s for source in sources for s in settings_of(source) if s.name not in omit]
    flags = [_parameter(setting, (defaults or {}).get(setting.name)) for setting in declared]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_settings(**given: Any) -> None:
            settings: Settings = {}
            for setting, flag in zip(declared, flags, strict=True):
                value = given.pop(flag.name)
                if value != flag.default:
                    settings[setting.name] = _parsed(setting, value)
                elif setting.parameter:
                    settings[setting.name] = setting.parameter.default
            command(settings=settings, **given)

        parameters = []
        for name, own in inspect.signature(command).parameters.items():
            parameters += flags if name == "settings" else [own.replace(kind=_KEYWORD)]
        with_settings.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_settings.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_settings

    return decorate


def _parsed(setting: Setting, value: Any) -> object:
    if setting.option.parse:
        return setting.option.parse(setting.flags[0], value)
    return value


def _parameter(setting: Setting, shown_default: str | None) -> inspect.Parameter:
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
        show_default=shown_default or option.default or True,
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
