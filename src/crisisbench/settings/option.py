"""An option is a keyword of the Python API and a flag of the command line."""

import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args, is_typeddict

PathLike = str | Path
F = TypeVar("F", bound=Callable[..., object])


class Option(NamedTuple):
    """Annotates a parameter of an API function, or a key of its `**settings`.

    The flag's type follows from the annotation: a bool is a switch, and a sequence or a mapping
    is repeatable.
    """

    help: str
    panel: str | None = None
    # Its spellings, with spaces between. By default, the keyword with hyphens.
    flags: str = ""
    # What the help page calls its value. By default, N for a count and else the flag's last word.
    metavar: str | None = None
    # For the help page only. The real default is that of the parameter or the record.
    default: str | None = None
    min: float | None = None
    max: float | None = None
    # From the flag and its text, or list of texts, to the keyword's value.
    parse: Callable[[str, Any], object] | None = None
    # "Record.field", where the record's field is not named as the keyword is.
    field: str | None = None
    # The name of a positional argument, such as FILE or RUN..., which then has no flag.
    argument: str | None = None


class Setting(NamedTuple):
    """An option with the name, type and default of what it annotates."""

    name: str
    type: Any
    option: Option
    # None for a key of `**settings`, which is left out unless it is given.
    parameter: inspect.Parameter | None = None

    @property
    def flags(self) -> list[str]:
        return self.option.flags.split() or [plain_flag(self.name)]


def plain_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def settings_of(source: Any) -> list[Setting]:
    """Return the options of a TypedDict, or of a function and its `**settings: Unpack[...]`."""
    if is_typeddict(source):
        return [
            Setting(name, *get_args(annotation)[:2])
            for name, annotation in source.__annotations__.items()
        ]
    settings = []
    for parameter in inspect.signature(source).parameters.values():
        match get_args(parameter.annotation):
            case (kind, Option() as option):
                settings.append(Setting(parameter.name, kind, option, parameter))
            case (group,) if is_typeddict(group):
                settings += settings_of(group)
        if parameter.kind is parameter.VAR_KEYWORD:
            settings += getattr(source, "inherited_settings", ())
    return settings


def flags_of(
    *sources: Any, defaults: Mapping[str, str] | None = None, omit: Collection[str] = ()
) -> Callable[[F], F]:
    """Give a command's `**settings` the options of API functions or of groups of settings.

    `defaults` are shown on this command's help page in place of the options' own.
    """
    shown = defaults or {}
    inherited = [
        s._replace(option=s.option._replace(default=shown.get(s.name, s.option.default)))
        for source in sources
        for s in settings_of(source)
        if s.name not in omit
    ]

    def decorate(command: F) -> F:
        command.inherited_settings = inherited  # type: ignore[attr-defined]
        return command

    return decorate
