"""The cases that time `crisisbench eval` and its start-up."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench import contenders
from bench.contenders import CRISISBENCH, Contender, Trial, checked
from bench.processes import Server, Timing, fake_server, median, timed
from bench.table import Line, Target, at_most, under
from bench.workload import REPLY, Workload, copies_of_the_split, loaded_split, the_split

_LATENCY = 0.2
IN_FLIGHT = 64
_RATE_LIMIT = 50
# The most that a row may take in a larger run, against the same row in one a tenth the size.
LINEAR = 1.15
_COMPATIBLE = "crisisbench, `compatible:`"
_OPENAI = "crisisbench, `openai:`"
_OURS: dict[str, Contender] = {
    _COMPATIBLE: contenders.ours_compatible,
    _OPENAI: contenders.ours_openai,
}
_BARE = "Bare loop on the openai SDK"
_LM_EVAL = "lm-eval 0.4.13"


@dataclass(frozen=True)
class Bench:
    # It holds posts, and is deleted afterwards.
    scratch: Path
    runs: int

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def trial(self, work: Workload, server: Server, in_flight: int | None = IN_FLIGHT) -> Trial:
        return Trial(work, server, self.new_folder(), in_flight)

    def warm_up(self, server: Server, *programs: Contender) -> None:
        """A few rows each, so that no timed run compiles bytecode or reads a cold disk."""
        work = the_split(self.scratch, limit=8)
        for contender in programs:
            checked(contender, self.trial(work, server))

    def side_by_side(self, server: Server, programs: Mapping[str, Contender]) -> dict[str, Timing]:
        """They take turns, so that a slow spell of the machine falls on all of them."""
        self.warm_up(server, *programs.values())
        work = the_split(self.scratch)
        rounds = [
            {
                name: checked(contender, self.trial(work, server))
                for name, contender in programs.items()
            }
            for _ in range(self.runs)
        ]
        return {name: median([timings[name] for timings in rounds]) for name in programs}


def plain(bench: Bench) -> Iterator[Line]:
    """The split at 200 ms and 64 in flight: crisisbench, the bare loop and lm-eval."""
    peers: dict[str, Contender] = {_BARE: contenders.bare_loop, _LM_EVAL: contenders.lm_eval}
    with fake_server(REPLY, _LATENCY) as server:
        found = bench.side_by_side(server, _OURS | peers)
    server_seconds = len(loaded_split().examples) * _LATENCY / IN_FLIGHT
    for name in _OURS:
        ours = found[name]
        targets = [
            at_most(1.25, ours.wall / server_seconds, "{:.2f} of the server's time"),
            under(0.5, ours.wall / found[_LM_EVAL].wall, "{:.2f} of lm-eval"),
            under(150, ours.megabytes, "{:.0f} MB"),
        ]
        yield Line(name, ours, targets)
    yield from (Line(name, found[name]) for name in peers)


def inspect(bench: Bench) -> Iterator[Line]:
    """The same run in Inspect, once."""
    with fake_server(REPLY, _LATENCY) as server:
        bench.warm_up(server, contenders.inspect)
        trial = bench.trial(the_split(bench.scratch), server)
        yield Line("Inspect 0.3.298", checked(contenders.inspect, trial))


def cached(bench: Bench) -> Iterator[Line]:
    """The same run again, from the cache: crisisbench and lm-eval."""
    ours = {
        f"{_COMPATIBLE} with `--cache`": contenders.ours_compatible_with_cache,
        _OPENAI: contenders.ours_openai,
    }
    programs = ours | {_LM_EVAL: contenders.lm_eval_with_cache}
    work = the_split(bench.scratch)
    with fake_server(REPLY, 0) as server:
        trials = {name: bench.trial(work, server) for name in programs}
        for name, contender in programs.items():
            checked(contender, trials[name])
        rounds = [
            {
                name: checked(contender, trials[name], cached=True)
                for name, contender in programs.items()
            }
            for _ in range(bench.runs)
        ]
    found = {name: median([timings[name] for timings in rounds]) for name in programs}
    for name in ours:
        targets = [
            at_most(0, sum(timings[name].requests or 0 for timings in rounds), "{} requests"),
            at_most(0.1, found[name].wall / found[_LM_EVAL].wall, "{:.3f} of lm-eval"),
        ]
        yield Line(name, found[name], targets)
    yield Line(_LM_EVAL, found[_LM_EVAL])


def rate_limit(bench: Bench) -> Iterator[Line]:
    """An unannounced limit of 50 requests a second, with default settings, once."""
    work = the_split(bench.scratch)
    with fake_server(REPLY, _LATENCY, _RATE_LIMIT) as server:
        bench.warm_up(server, contenders.ours_compatible)
        timing = checked(contenders.ours_compatible, bench.trial(work, server, in_flight=None))
    refused = timing.refused / (timing.refused + work.distinct)
    targets = [
        at_most(1.15, timing.wall * _RATE_LIMIT / work.distinct, "{:.2f} of the limit's time"),
        under(10, 100 * refused, "{:.1f}% answered 429"),
    ]
    yield Line(_COMPATIBLE, timing, targets)


def help_page(bench: Bench) -> Iterator[Line]:
    """`crisisbench --help`."""
    _, *timings = (timed([CRISISBENCH, "--help"], bench.scratch)[0] for _ in range(3 * bench.runs))
    timing = median(timings)
    yield Line("crisisbench", timing, [under(0.3, timing.wall, "{:.2f} s")])


def _scaled(bench: Bench, copies: int, memory: Callable[[float, float], Target]) -> Iterator[Line]:
    """`memory` judges the peaks of the smaller run and of the larger."""

    def run(server: Server, copies: int) -> tuple[str, Timing]:
        work = copies_of_the_split(bench.scratch, copies)
        timing = checked(contenders.ours_compatible, bench.trial(work, server))
        return f"crisisbench, {work.rows:,} rows", timing

    with fake_server(REPLY, 0) as server:
        bench.warm_up(server, contenders.ours_compatible)
        small = Line(*run(server, copies // 10))
        name, timing = run(server, copies)
    yield small
    linear = at_most(LINEAR, timing.wall / (10 * small.timing.wall), "{:.2f} of linear time")
    yield Line(name, timing, [linear, memory(small.timing.megabytes, timing.megabytes)])


def tenfold_memory(small: float, large: float) -> Target:
    return at_most(1.4, large / small, "{:.2f} times the memory")


def tenfold(bench: Bench) -> Iterator[Line]:
    """10 copies of the split against one, with no latency, once."""
    return _scaled(bench, 10, tenfold_memory)


def hundredfold(bench: Bench) -> Iterator[Line]:
    """100 copies of the split against 10, with no latency, once."""
    return _scaled(bench, 100, lambda _, large: under(500, large, "{:,.0f} MB"))
