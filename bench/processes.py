"""Timing a whole process, and the fake server that it talks to."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).resolve().parent.parent
_KEPT_VARIABLES = (
    "PATH",
    "LANG",
    "LC_ALL",
    "LD_LIBRARY_PATH",
    "CRISISBENCH_DATA_DIR",
    "HF_HUB_OFFLINE",
)


class BenchError(Exception):
    """A contender failed or skipped some of the work, so its time would mean nothing."""


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    # 0 for work in the benchmark's own process.
    megabytes: float = 0
    requests: int | None = None
    refused: int = 0


def median(timings: Sequence[Timing]) -> Timing:
    """The run with the median wall time, so that a line's figures are all of one run."""
    middle = statistics.median_high(timing.wall for timing in timings)
    return next(timing for timing in timings if timing.wall == middle)


def timed(command: Sequence[object], folder: Path, **variables: str) -> tuple[Timing, str]:
    """Runs in `folder`, which is also its home, with none of the user's keys or proxies."""
    environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    report, log = folder / "stopwatch.txt", folder / "stderr.txt"
    stopwatch = [sys.executable, "-I", "-S", ROOT / "bench" / "stopwatch.py", report]
    with log.open("wb") as errors:
        finished = subprocess.run(
            [str(part) for part in (*stopwatch, *command)],
            cwd=folder,
            env=environment | {"HOME": str(folder)} | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )
    if finished.returncode:
        ending = log.read_text(errors="replace").strip()[-600:]
        raise BenchError(f"{command[0]} exited with status {finished.returncode}: {ending}")
    wall, cpu, megabytes = map(float, report.read_text().split())
    return Timing(wall, cpu, megabytes), finished.stdout


@dataclass(frozen=True)
class Server:
    url: str

    def take_counts(self) -> dict[str, int]:
        """What it has been sent since the last call."""
        with build_opener(ProxyHandler({})).open(f"{self.url}/stats/reset", b"") as response:
            counts: dict[str, int] = json.load(response)
        return counts


@contextmanager
def fake_server(reply: str, latency: float, rate_limit: float = 0) -> Iterator[Server]:
    flags = ["--reply", reply, "--latency", str(latency), "--rate-limit", str(rate_limit)]
    command = [sys.executable, "-m", "tests.fakes.server", *flags]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            if not (url := process.stdout.readline().strip()):
                raise BenchError("The fake server did not start.")
            yield Server(url)
        finally:
            process.terminate()
