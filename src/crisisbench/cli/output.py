"""Results go to stdout. Progress, warnings and errors go to stderr."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from crisisbench.core.errors import UnsavedRepliesError, UnsavedRepliesInterrupt

if TYPE_CHECKING:
    from crisisbench.core.results import AnyResult
    from crisisbench.core.tables import Block


def print_json(value: Mapping[str, object]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_blocks(blocks: "Sequence[Block]") -> None:
    from crisisbench.reporting.terminal import write_blocks

    write_blocks(blocks, sys.stdout)


def print_either(value: Mapping[str, object], blocks: "Sequence[Block]", *, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print_blocks(blocks)


def say(message: str, style: str = "") -> None:
    from crisisbench.core.tables import Line
    from crisisbench.reporting.terminal import write_blocks

    write_blocks([Line(message, style)], sys.stderr)


def warn(message: str) -> None:
    say(f"Warning: {message}", "yellow")


def resume_advice(*, use_cache: bool | None, after: BaseException | None = None) -> str:
    again = "without --no-cache" if use_cache is False else "again"
    lost = isinstance(after, UnsavedRepliesError | UnsavedRepliesInterrupt)
    kept = "" if lost else "Every reply so far is kept. "
    return f"{kept}Run the same command {again} to resume."


def result_object(result: "AnyResult") -> dict[str, object]:
    """The run object. Its warnings also go to stderr, since a script may not look at them."""
    from crisisbench.core.notices import texts_of
    from crisisbench.reporting.summary import run_object
    from crisisbench.tasks.grade.tables import calibration_note
    from crisisbench.tasks.registry import notices_of

    notices = notices_of(result.run)
    for warning in texts_of(notices, "warning"):
        warn(warning)
    for departure in texts_of(notices, "departure"):
        say(f"Departure from the protocol: {departure}")
    if result.scores and result.run.manifest.judges:
        say(calibration_note(result.calibration))
    return run_object(result)


def print_result(result: "AnyResult", *, as_json: bool, brief: bool = True) -> None:
    from crisisbench.reporting.summary import summary_blocks

    if as_json:
        print_json(result_object(result))
    else:
        print_blocks(summary_blocks(result, brief=brief))
