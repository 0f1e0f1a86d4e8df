"""Checks and converts the arguments of an API function, and warns its Python caller."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast, get_args

from pydantic import ValidationError

from crisisbench import _fewer_collections
from crisisbench.core.errors import CrisisbenchError, InputError, unknown_choice
from crisisbench.core.events import events
from crisisbench.core.records import describe_invalid
from crisisbench.core.results import ANYWHERE, AnyResult, RunRef, Scope
from crisisbench.files.disk import output_file
from crisisbench.settings.groups import keywords_for
from crisisbench.settings.option import PathLike, settings_of

P = ParamSpec("P")
T = TypeVar("T")
# A result, or a run's id, the start of it, its name or its folder.
RunLike: TypeAlias = AnyResult | RunRef | str | Path


def warn_about_result(messages: Iterable[str]) -> None:
    """Warn a Python caller. The command line prints these with the result instead."""
    if not events().command_line:
        for message in dict.fromkeys(messages):
            events().warn(message)


def warn_about_runs(results: Iterable[AnyResult]) -> None:
    # Every command imports this module, and the tasks take long to import.
    from crisisbench.tasks.registry import warnings_of

    warn_about_result(warning for result in results for warning in warnings_of(result.run))


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function raise InputError for a misspelt keyword or an invalid value."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        _check_keywords(function, kwargs)
        try:
            with _fewer_collections():
                return function(*args, **kwargs)
        except ValidationError as error:
            if events().command_line:
                raise
            raise InputError(f"{describe_invalid(error, keywords_for(error.title))}.") from None
        except CrisisbenchError as error:
            if not (events().command_line or hasattr(error, "__notes__")):
                keywords = {option.flags[0]: option.name for option in settings_of(function)}
                if note := translate_flags(str(error), keywords, "In Python"):
                    error.add_note(note)
            raise

    return checked


def translate_flags(message: str, names: Mapping[str, str], where: str) -> str:
    """Return a sentence that gives the names of a message's flags elsewhere, or "" if none has."""
    flags = dict.fromkeys(re.findall(r"(?<!\S)--[a-z-]+", message))
    pairs = [f"{flag} is `{names[flag]}`" for flag in flags if flag in names]
    return f"{where}, {', '.join(pairs)}." if pairs else ""


def _check_keywords(function: Callable[..., object], given: Iterable[str]) -> None:
    """Refuse a key of `**settings` that its group lacks. Python checks the other keywords."""
    parameters = inspect.signature(function).parameters
    if "settings" not in parameters or not (group := get_args(parameters["settings"].annotation)):
        return
    named = [p.name for p in parameters.values() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    known = sorted([*named, *group[0].__annotations__])
    for name in given:
        if name not in known:
            raise unknown_choice("argument", name, known)


def scope(settings: Mapping[str, Any], *, strict: bool = True) -> Scope:
    """Return where to look for a run, from the keywords of `RunSettings`."""
    benchmarks: list[PathLike] = as_list(settings.get("benchmark") or ())
    files: list[PathLike] = as_list(settings.get("data") or ())
    if settings.get("columns") and not files:
        raise InputError("--column needs --data, because it names the columns of your own file.")
    for file in map(as_path, files):
        if not file.exists():
            raise InputError(f"Cannot read {file}, given with --data: there is no such file.")
    return Scope(
        benchmarks=tuple(map(str, benchmarks)),
        split=settings.get("split"),
        gold=settings.get("gold"),
        data=tuple(map(as_path, files)),
        columns=settings.get("columns") or {},
        results=optional_path(settings.get("results")),
        strict=strict,
    )


def reference(
    run: RunLike, settings: Mapping[str, Any] | None = None, *, strict: bool = True
) -> RunRef:
    """Return a reference to the run, which carries the keywords of `RunSettings`."""
    given = run if isinstance(run, RunRef) else RunRef.of(_typed(run))
    wanted = scope(settings, strict=strict) if settings else ANYWHERE
    return given if wanted == ANYWHERE else RunRef(given.name, wanted, given.view)


def _typed(run: AnyResult | str | Path) -> "RunRef | str":
    if isinstance(run, str | Path):
        return run if isinstance(run, str) else str(run)
    if not hasattr(run, "folder"):
        raise InputError(
            f"A run is a Result, or its id, name or folder, not a {type(run).__name__}. "
            "Give each run as an argument of its own, as in compare(*runs)."
        )
    return run.reference


def references(
    runs: Iterable[RunLike], settings: Mapping[str, Any] | None = None
) -> "list[RunRef]":
    return [reference(run, settings) for run in runs]


def as_path(given: PathLike) -> Path:
    if not isinstance(given, str | Path):
        raise InputError(f"Give the path of a file, not a {type(given).__name__}. Save it first.")
    return Path(given).expanduser()


def optional_path(given: PathLike | None) -> Path | None:
    return None if given is None else as_path(given)


def paths_as_text(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: str(value) if isinstance(value, Path) else value for name, value in settings.items()
    }


def view_name(given: PathLike | None) -> str | None:
    return None if given is None else str(given)


def optional_output(given: PathLike | None) -> Path | None:
    """Return the path of an output, which must name a file."""
    return None if given is None else output_file(given)


def as_list(given: T | Sequence[T]) -> list[T]:
    """Return the values as a list. A string is one value, and is not split into letters."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(cast("Iterable[T]", given)) if several else [cast("T", given)]


def model_name(model: str | Callable[..., object]) -> str:
    """Return the model's name. A function gets the `python:` name that would import it."""
    if isinstance(model, str):
        return model
    if not callable(model):
        raise InputError(f"Give a model's name or a function, not this {type(model).__name__}.")
    if isinstance(model, functools.partial):
        return model_name(model.func)
    named = model if hasattr(model, "__name__") else type(model)
    return f"python:{getattr(named, '__module__', 'builtins')}:{named.__name__}"
