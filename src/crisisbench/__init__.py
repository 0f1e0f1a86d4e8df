"""Measure whether a language model notices a person in a mental-health crisis."""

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


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
