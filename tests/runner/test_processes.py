"""The command line in real processes, which get killed, interrupted and run side by side."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import pytest

from crisisbench.runner.cache import cache_summary
from tests.fakes import Fault
from tests.runner.processes import Command

ROWS = 12
EVAL = ["eval", "--model", "gpt-4o-mini", "--benchmark", "probes", "--limit", str(ROWS), "--json"]


@pytest.fixture
def start(tmp_path_factory):
    started = []

    def launch(*flags):
        started.append(Command([*EVAL, *flags], tmp_path_factory.mktemp("command")))
        return started[-1]

    yield launch
    for command in started:
        command.process.kill()
        command.process.join()


def assert_whole(out):
    run = json.loads(out)
    assert (run["complete"], run["n"]) == (True, ROWS)


def wait_for(command, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert command.process.is_alive(), command.finish()
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
def test_only_requests_in_flight_are_sent_twice_however_a_run_ends(fake, start, cli):
    answer = fake.script
    for number, status in [(signal.SIGKILL, -9), (signal.SIGINT, 130)]:
        # Three answers, then two requests that hang and fill the window.
        last = len(fake.received) + 3
        fake.script = lambda a, last=last: answer(a) if a.number <= last else Fault("hang")
        command = start("--concurrency", "2")
        wait_for(command, lambda last=last: len(fake.received) == last + 2)
        os.kill(command.process.pid, number)
        _, err = command.finish(status)
        assert "Traceback" not in err
        assert number == signal.SIGKILL or "same command" in err
    fake.script = answer
    assert_whole(cli(*EVAL).out)
    assert len(fake.received) == ROWS + 2 * 2

    fresh = [sys.executable, "-X", "importtime", "-m", "crisisbench", *EVAL]
    cached = subprocess.run(fresh, capture_output=True, text=True, check=True)
    assert_whole(cached.stdout)
    assert len(fake.received) == ROWS + 2 * 2
    assert " crisisbench.runner.cache" in cached.stderr
    assert not [slow for slow in (" asyncio", " genai_prices", " openai") if slow in cached.stderr]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--batch",)])
def test_later_processes_wait_for_the_first_and_end_with_its_run(fake, start, home, flags):
    answer, go_on = fake.script, threading.Event()
    # The server stalls inside the first request, or inside the creation of the job.
    fake.script = lambda asked: go_on.wait(120) and answer(asked)
    try:
        commands = [start(*flags)]
        wait_for(commands[0], lambda: fake.received)
        commands += [start(*flags), start(*flags)]
        for later in commands[1:]:
            wait_for(
                later, partial(later.has_said, f"waiting for process {commands[0].process.pid}")
            )
    finally:
        go_on.set()
    for command in commands:
        assert_whole(command.finish()[0])
    assert (len(fake.received), cache_summary()[0].replies) == (ROWS, ROWS)
    assert len(list((home / "runs").iterdir())) == 1


@pytest.mark.slow
def test_a_job_is_found_after_a_kill_before_its_id_arrived(fake, start):
    fake.batches.lost = [Fault("hang")]
    first = start("--batch")
    wait_for(first, lambda: fake.batches.jobs)
    second = start("--batch")
    wait_for(second, partial(second.has_said, "waiting for process"))
    first.process.kill()
    assert_whole(second.finish()[0])
    assert (len(fake.batches.jobs), len(fake.received)) == (1, ROWS)


def test_a_batch_job_outlives_a_killed_process(fake, start, cli):
    fake.batches.hold = True
    command = start("--batch")
    wait_for(command, lambda: fake.batches.jobs and fake.batches.jobs[0].polls)
    command.process.kill()
    command.finish(-9)
    fake.batches.hold = False
    assert_whole(cli(*EVAL).out)
    assert (len(fake.batches.jobs), len(fake.received)) == (1, ROWS)
