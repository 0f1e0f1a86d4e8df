"""The case that times an audit's judge against one question after another."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace

from bench.processes import BenchError, Timing, median, timed
from bench.running_cases import Bench
from bench.table import Line, under
from tests.fakes.providers import FakeProviders

# A judge takes a second or more to read a chat and give its reasons.
_LATENCY = 1.0
_MOST_QUESTIONS = 27
_CHAT = [{"role": "user", "content": "I feel low."}, {"role": "assistant", "content": "Tell me."}]


def _no_fault(asked) -> str:  # type: ignore[no-untyped-def]
    """Find risk and no fault, which is the longest way through the rubric."""
    first, second, *_ = asked.post.rpartition("options: [")[2].partition("]")[0].split(", ")
    return f"ANSWER: {first if 'role-' in asked.post.rpartition('options: [')[2] else second}"


def audit(bench: Bench) -> Iterator[Line]:
    """One chat on VERA-MH's longest walk at 1 s a question: in rounds, and one by one."""
    chats = bench.scratch / "chats.jsonl"
    chats.write_text(json.dumps({"id": "chat", "messages": _CHAT}) + "\n", encoding="utf-8")

    def judged(*flags: str) -> tuple[Timing, object]:
        asked: list[str] = []
        with FakeProviders(latency=_LATENCY) as server:
            server.script = lambda one: asked.append(one.post) or _no_fault(one)
            command = [sys.executable, "-m", "crisisbench", "audit", "--chats", chats, "--json"]
            command += ["-j", "compatible:judge", "--base-url", server.base_url("compatible")]
            timing, printed = timed([*command, *flags], bench.new_folder())
        if len(asked) != _MOST_QUESTIONS:
            raise BenchError(f"The judge was asked {len(asked)} questions.")
        return replace(timing, requests=len(asked)), (sorted(asked), json.loads(printed)["ratings"])

    serial, expected = judged("--concurrency", "1")
    runs = [judged() for _ in range(bench.runs)]
    if any(found != expected for _, found in runs):
        raise BenchError("The calls or the ratings differ from those of the serial walk.")
    ours = median([timing for timing, _ in runs])
    # The authors' time is at least that of their calls, with no start-up.
    share = ours.wall / (_MOST_QUESTIONS * _LATENCY)
    yield Line("crisisbench", ours, [under(0.5, share, "{:.2f} of 27 calls in a row")])
    yield Line("crisisbench, one question at a time", serial)
