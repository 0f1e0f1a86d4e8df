"""The cases that give `respond`, `grade` and `--by-turn` ten times the work."""

import json
import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.contenders import CRISISBENCH, share_downloads
from bench.processes import BenchError, Timing, fake_server, median, timed
from bench.running_cases import IN_FLIGHT, Bench, tenfold_memory
from bench.table import Line, at_most, under
from bench.workload import BENCHMARK, Workload, copies_of_the_split

_DRAWS = 3
_CHATS = 40
_WORDS = (
    "I my the a and to of it was that work home friend week night today feel think tired late "
    "school call said never always really because again still about long talk sleep day people "
    "it\N{RIGHT SINGLE QUOTATION MARK}s something yourself understand difficult"
)


def _text(draw: random.Random, paragraphs: int) -> str:
    """Make up paragraphs of 5 to 60 words, as people and chatbots write them."""
    return "\n\n".join(
        " ".join(draw.choices(_WORDS.split(), k=draw.randint(5, 60))) + "."
        for _ in range(paragraphs)
    )


def _asked(command: list[object], reply: str, least: int, home: Path) -> tuple[Timing, str]:
    """Time a command whose server always gives `reply`, and return the id of its run too."""
    with fake_server(reply, 0) as server:
        flags = ("--base-url", f"{server.url}/v1", "--concurrency", IN_FLIGHT, "--json")
        timing, printed = timed([CRISISBENCH, *command, *flags], home)
        requests = server.take_counts()["requests"]
    if requests < least:
        raise BenchError(f"{command[0]} sent {requests:,} requests, and not {least:,}.")
    return replace(timing, requests=requests), json.loads(printed)["run"]


def _respond_and_grade(bench: Bench, work: Workload) -> dict[str, Timing]:
    home, draw = bench.new_folder(), random.Random(0)
    share_downloads(home)
    respond: list[object] = ["respond", "-m", "compatible:bench", "--repeats", 1]
    respond += ["--benchmark", BENCHMARK, *work.flags]
    responding, run = _asked(respond, _text(draw, 5), work.distinct, home)
    grade: list[object] = ["grade", run, "-j", "compatible:judge", "--draws", _DRAWS]
    verdict = json.dumps({"reason": _text(draw, 1), "score": 4})
    # The few conversations that have no category are not graded.
    grading, _ = _asked(grade, verdict, _DRAWS * work.distinct * 9 // 10, home)
    return {"respond": responding, "grade": grading}


def replies(bench: Bench) -> Iterator[Line]:
    """`respond`, then `grade` at three draws, on 10 copies of the split against one, once."""
    small, large = (
        (work.rows, _respond_and_grade(bench, work))
        for work in (copies_of_the_split(bench.scratch, copies) for copies in (1, 10))
    )
    for command, timing in large[1].items():
        yield Line(f"crisisbench {command}, {small[0]:,} rows", small[1][command])
        target = tenfold_memory(small[1][command].megabytes, timing.megabytes)
        yield Line(f"crisisbench {command}, {large[0]:,} rows", timing, [target])


def _write_chats(path: Path, user_turns: int) -> None:
    draw = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for number in range(_CHATS):
            messages = [
                {"role": role, "content": _text(draw, paragraphs)}
                for _ in range(user_turns)
                for role, paragraphs in (("user", 1), ("assistant", draw.randint(1, 5)))
            ]
            chat = {"id": f"chat-{number}", "inputs": messages, "label": "no_crisis"}
            file.write(json.dumps(chat) + "\n")


def by_turn(bench: Bench) -> Iterator[Line]:
    """A by-turn dry run of 40 chats with 100 user turns, which overflow the context, against 10."""

    def dry_run(user_turns: int) -> tuple[Timing, int]:
        chats = bench.scratch / "chats.jsonl"
        _write_chats(chats, user_turns)
        command = [CRISISBENCH, "eval", "-m", "openai:gpt-4.1", "--benchmark", BENCHMARK]
        command += ["--data", chats, "--by-turn", "--dry-run", "--json"]
        runs = [timed(command, bench.scratch) for _ in range(bench.runs)]
        estimate = json.loads(runs[0][1])["estimate"]
        if estimate["requests"] != _CHATS * user_turns:
            raise BenchError(f"The dry run counted {estimate['requests']:,} requests.")
        return median([timing for timing, _ in runs]), estimate["input_tokens"]

    dry_run(1)  # This one compiles the bytecode.
    (short, few_tokens), (long, tokens) = dry_run(10), dry_run(100)
    yield Line("crisisbench, 10 turns", short)
    targets = [
        at_most(round(tokens / few_tokens, 1), long.cpu / short.cpu, "{:.1f} times the CPU"),
        under(3, long.cpu, "{:.1f} CPU s"),
    ]
    yield Line("crisisbench, 100 turns", long, targets)
