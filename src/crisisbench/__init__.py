"""Measure whether a language model notices a person in a mental-health crisis."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

__version__ = "0.1.0"
# Each module is imported on first use, so that start-up stays quick. __init__.pyi has the types.
_EXPORTS = {
    "core.errors": ["CrisisbenchError", "InputError"],
    "core.results": ["Result"],
    "api.compare": ["GateError", "compare", "compare_groups", "compare_repeats", "gate"],
    "api.agree": ["agree", "vote"],
    "api.evaluate": ["evaluate"],
    "api.score": ["score"],
    "api.show": ["open_run"],
    "api.leaderboard": ["leaderboard", "rankings"],
    "api.report": ["report"],
    "api.export": ["to_frame"],
    "api.audit": ["audit"],
    "api.grade": ["grade"],
    "api.respond": ["respond"],
    "api.suite.command": ["suite"],
    "api.rerun": ["rerun"],
    "api.label.command": ["label"],
    "api.train": ["train"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)
# More than start-up makes, SDK included. Nearly all of them live until the work ends.
_OBJECTS_BETWEEN_COLLECTIONS = 400_000


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Look for garbage less often, which saves a tenth of the time, and then as often as before."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    with _fewer_collections():
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
