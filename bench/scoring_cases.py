"""The cases that time the statistics, on seeded random predictions."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

from bench.contenders import CRISISBENCH, share_downloads
from bench.processes import BenchError, Timing, median, timed
from bench.running_cases import Bench
from bench.table import Line, under
from bench.workload import loaded_split
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.examples import Gold
from crisisbench.core.manifest import Method
from crisisbench.core.runs import Run
from crisisbench.scoring.labels import score
from crisisbench.store.assembly import assemble_run
from crisisbench.store.runs import save_run
from tests.scoring.samples import random_gold, random_run

_PAGE = "report.html"


def resamples(bench: Bench) -> Iterator[Line]:
    """10,000 resamples of every metric on 600 rows of 15 labels, in this process."""
    taxonomy = load_spec("cradle").taxonomy
    gold = random_gold(taxonomy, 600, seed=0)
    predictions = random_run(taxonomy, gold, seed=0)

    def once() -> Timing:
        wall, cpu = time.perf_counter(), time.process_time()
        scores = score(taxonomy, gold, predictions, resamples=10_000)
        if scores.intervals.keys() != scores.metrics.keys() or len(scores.labels) != 15:
            raise BenchError("Scoring left out a label or an interval.")
        return Timing(time.perf_counter() - wall, time.process_time() - cpu)

    timing = median([once() for _ in range(bench.runs)])
    yield Line("crisisbench", timing, [under(0.5, timing.wall, "{:.2f} s")])


def unchanged(bench: Bench) -> Iterator[Line]:
    """`crisisbench leaderboard` and its page after one run, when nothing has changed since."""
    folder = bench.new_folder()
    share_downloads(folder)
    timed([CRISISBENCH, "eval", "-m", "baseline:keywords", "--benchmark", "bhh"], folder)
    for command, limit in (("leaderboard", 1), ("leaderboard --all", 1), ("report", 1.5)):
        words = [CRISISBENCH, *command.split()]
        _, *timings = (timed(words, folder)[0] for _ in range(1 + bench.runs))
        timing = median(timings)
        yield Line(f"`{command}`", timing, [under(limit, timing.wall, "{:.2f} s")])


def leaderboard(bench: Bench) -> Iterator[Line]:
    """`crisisbench leaderboard --json` over 200 runs of 2,046 rows, with all its tests."""
    command = ["leaderboard", "--benchmark", "bhh", "--split", "test", "--json"]
    timing = _over_runs(bench, 200, lambda _: command)
    yield Line("crisisbench, 200 runs", timing, [under(6, timing.cpu, "{:.1f} CPU s")])


def all_pairs(bench: Bench) -> Iterator[Line]:
    """`crisisbench compare --all-pairs` of 30 runs of 600 rows, as text and as JSON."""

    def line(name: str, *flags: str) -> Line:
        timing = _over_runs(bench, 30, lambda runs: ["compare", *runs, *flags], rows=600)
        return Line(name, timing, [under(5, timing.cpu, "{:.1f} CPU s")])

    yield line("crisisbench, 30 runs", "--all-pairs")
    yield line("The same with `--json`, which tests 13 metrics", "--all-pairs", "--json")


def report(bench: Bench) -> Iterator[Line]:
    """`crisisbench report` of ten runs of 2,046 rows."""
    timing = _over_runs(bench, 10, lambda runs: ["report", *runs, "--out", _PAGE])
    yield Line("crisisbench, 10 runs", timing, [under(5, timing.wall, "{:.1f} s")])


def _over_runs(
    bench: Bench, count: int, arguments: Callable[[list[str]], list[str]], rows: int | None = None
) -> Timing:
    stored = bench.new_folder()
    runs = _store_runs(stored, count, rows)

    def once() -> Timing:
        # A new home each time, since the commands keep the scores that they work out.
        folder = shutil.copytree(stored, bench.new_folder(), dirs_exist_ok=True)
        timing, printed = timed([CRISISBENCH, *arguments(runs)], folder)
        made = (folder / _PAGE).read_text("utf-8") if (folder / _PAGE).exists() else printed
        if not all(run in made for run in runs):
            raise BenchError("Some of the runs were left out.")
        return timing

    once()
    return median([once() for _ in range(bench.runs)])


def _store_runs(folder: Path, count: int, rows: int | None) -> list[str]:
    share_downloads(folder)
    split = loaded_split()
    gold, taxonomy = list(split.gold)[:rows], split.origin.taxonomy
    answerable = [
        Gold(id=example.id, labels=example.labels or taxonomy.labels[:1]) for example in gold
    ]
    names = []
    for seed in range(count):
        drawn = random_run(taxonomy, answerable, seed, skill=0.5 + 0.4 * seed / count)
        run = assemble_run(
            Run,
            name=f"random-{seed:03}",
            data=split.origin,
            data_digest=split.digest,
            gold=gold,
            rows=(
                prediction.model_copy(update={"id": example.id})
                for example, prediction in zip(gold, drawn, strict=True)
            ),
            method=Method(kind="imported"),
        )
        with patch.dict(os.environ, CRISISBENCH_HOME=str(folder / ".crisisbench")):
            save_run(run)
        names.append(run.manifest.name)
    return names
