"""Times crisisbench beside its peers, and prints the figures that docs/speed.md gives."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import audit_case, commands, running_cases, scaling_cases, scoring_cases
from bench.processes import BenchError
from bench.running_cases import Bench
from bench.table import Line, machine, markdown, misses
from crisisbench.core.errors import CrisisbenchError
from crisisbench.files.disk import data_dir

CASES: dict[str, Callable[..., Iterator[Line]]] = {
    "plain": running_cases.plain,
    "inspect": running_cases.inspect,
    "cached": running_cases.cached,
    "rate-limit": running_cases.rate_limit,
    "help": running_cases.help_page,
    "10x": running_cases.tenfold,
    "100x": running_cases.hundredfold,
    "replies": scaling_cases.replies,
    "by-turn": scaling_cases.by_turn,
    "audit": audit_case.audit,
    "resamples": scoring_cases.resamples,
    "unchanged": scoring_cases.unchanged,
    "leaderboard": scoring_cases.leaderboard,
    "all-pairs": scoring_cases.all_pairs,
    "report": scoring_cases.report,
    "commands": commands.commands,
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:13}{case.__doc__}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="all of them by default")
    parser.add_argument("--runs", type=int, default=3, help="take the median of this many (3)")
    arguments = parser.parse_args()
    named = (name for name in arguments.cases if not name.startswith("commands:"))
    if unknown := [name for name in named if name not in CASES]:
        parser.error(f"no case is named {unknown[0]}. The cases: {', '.join(CASES)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def main() -> int:
    arguments = _arguments()
    if folder := data_dir():
        # The contenders run in folders of their own.
        os.environ["CRISISBENCH_DATA_DIR"] = str(folder.resolve())
    heading = f"{machine()}; median of {arguments.runs} where a case repeats."
    lines: list[tuple[str, Line]] = []
    failed = False
    for case in arguments.cases or CASES:
        name, *steps = re.split("[:,]", case)
        print(f"{name}: {CASES[name].__doc__}", file=sys.stderr)
        try:
            with tempfile.TemporaryDirectory(prefix="crisisbench-bench-") as scratch:
                for line in CASES[name](Bench(Path(scratch), arguments.runs), *steps):
                    lines.append((name, line))
        except (BenchError, CrisisbenchError) as error:
            print(f"Error in {name}: {error}", file=sys.stderr)
            failed = True
    print(heading)
    # The case `commands` has printed a table of its own.
    if shown := [(name, line) for name, line in lines if name != "commands"]:
        print(f"\n{markdown(shown)}")
    if missed := misses(lines):
        print("", *missed, sep="\n", file=sys.stderr)
    return int(failed or bool(missed))


if __name__ == "__main__":
    sys.exit(main())
