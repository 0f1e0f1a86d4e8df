import os
import signal

import pytest

from crisisbench.core.chat import Reply, Stop, Usage
from crisisbench.models.protocols import HostedModel, RejectedError, TransientError
from crisisbench.runner import batches
from crisisbench.runner.cache import clear_cache
from crisisbench.runner.limits import Limits
from crisisbench.runner.prices import Price
from crisisbench.runner.runner import Runner
from tests.platforms import posix_only
from tests.runner.parts import DEMO, Server, ask, collect, errors, rows, text_of


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch, virtual_time):
    monkeypatch.setattr(batches, "sleep", lambda seconds: None)


class Service:
    """Each list of faults is used up one call at a time."""

    max_requests, max_bytes = 1000, 10**6

    def __init__(self, arrange=lambda rows: rows[::-1]):
        self.arrange, self.jobs, self.live = arrange, [], Server()
        self.submit_faults, self.poll_faults = [], []
        self.hosted = HostedModel(DEMO, self.live.hosted.connect, lambda: self)

    def submit(self, requests):
        if self.submit_faults:
            raise self.submit_faults.pop()
        self.jobs.append({key: text_of(request) for key, request in requests.items()})
        return f"job-{len(self.jobs)}"

    def prepare(self, requests, name):
        return lambda: self.submit(requests)

    def discard(self):
        pass

    def find(self, name, keys, started):
        return None

    def failure(self, job, requests):
        return None

    def ended(self, job):
        if self.poll_faults and (fault := self.poll_faults.pop()):
            raise fault
        return not self.poll_faults

    def collect(self, job):
        asked = self.jobs[int(job.removeprefix("job-")) - 1]
        usage = Usage(output_tokens=100)
        yield from self.arrange([(key, Reply(text=t, usage=usage)) for key, t in asked.items()])

    @property
    def bought(self):
        return ["".join(job.values()) for job in self.jobs]

    def start_and_leave(self, requests):
        self.poll_faults = [KeyboardInterrupt()]
        with pytest.raises(KeyboardInterrupt):
            collect(self, requests, batch=True)


def texts(collected):
    return "".join(reply.text for reply in collected.replies)


def test_missing_and_duplicated_rows_are_reported():
    service = Service(lambda rows: [rows[2], rows[0], rows[0]] if len(rows) == 3 else rows)
    collected = collect(service, ask(*"abc"), batch=True)
    assert collected.warnings == (
        "Batch job job-1: 1 row missing (request 2).",
        "Batch job job-1: 1 row duplicated (request 1).",
    )
    assert (texts(collected), service.bought) == ("abc", ["abc", "b"])


def test_two_different_answers_under_one_key_are_both_dropped():
    service = Service(
        lambda rows: rows if service.jobs[1:] else [(rows[0][0], rows[1][1]), rows[0]]
    )
    assert texts(collect(service, ask(*"ab"), batch=True)) == "ab"
    assert service.bought == ["ab", "ab"]


def test_a_row_that_keeps_failing_is_resubmitted_twice():
    failed = Reply(stop=Stop.ERROR, detail="expired")
    service = Service(lambda rows: [(key, failed if r.text == "b" else r) for key, r in rows])
    collected = collect(service, ask(*"abc"), batch=True)
    assert service.bought == ["abc", "b", "b"]
    assert (errors(collected), collected.replies[1].detail) == ([1], "expired")


@pytest.mark.parametrize(("limit", "size"), [("max_requests", 2), ("max_bytes", 1300)])
def test_jobs_keep_to_the_services_limits(limit, size):
    service = Service()
    setattr(service, limit, size)
    assert texts(collect(service, rows(5), batch=True)) == "01234"
    assert service.bought == ["01", "23", "4"]


@pytest.mark.parametrize("batch", [True, False])
def test_another_command_reattaches_even_after_the_cache_is_cleared(batch, home):
    service = Service()
    service.start_and_leave(ask(*"abc"))
    clear_cache()
    assert Runner().estimate(service.hosted, ask(*"cd")).requests == 1
    assert texts(collect(service, ask(*"cd"), batch=batch)) == "cd"
    assert collect(service, ask(*"abcd")).cached == 4
    assert service.bought + [text for _, text in service.live.received] == ["abc", "d"]
    assert not list((home / "batches").iterdir())


def test_a_job_for_other_rows_is_not_waited_for():
    service = Service()
    service.start_and_leave(ask("a"))
    service.poll_faults = [AssertionError("polled")]
    assert texts(collect(service, ask("b"))) == "b"


def test_progress_names_the_job_and_a_failed_poll_is_repeated():
    service, progress = Service(), []
    service.poll_faults = [None, TransientError("503"), None]
    runner = Runner(Limits(batch=True))
    assert not errors(runner.collect(service.hosted, rows(2), on_progress=progress.append))
    assert "batch job job-1 is running" in [each.note for each in progress]


def test_a_job_that_cannot_be_read_is_kept_and_the_way_out_is_named(home):
    service = Service()
    service.poll_faults = [RejectedError("No such job.")]
    stopped = collect(service, rows(2), batch=True).stopped
    (record,) = (home / "batches").iterdir()
    assert str(record) in str(stopped)
    assert texts(collect(service, rows(2), batch=True)) == "01"
    assert service.bought == ["01"]


def test_creation_is_repeated_only_if_it_was_surely_turned_away():
    service = Service()
    service.submit_faults = [TransientError("Timed out"), TransientError("429", rate_limited=True)]
    assert "the job may exist" in str(collect(service, rows(2), batch=True).stopped)
    assert (service.submit_faults, service.jobs) == ([], [])


def test_a_crash_during_creation_stops_each_run_until_the_record_is_deleted(home):
    service = Service()
    service.submit_faults = [SystemExit()]
    with pytest.raises(SystemExit):
        collect(service, rows(2), batch=True)
    (record,) = (home / "batches").iterdir()
    for batch in (True, False, True):
        assert f"delete {record}" in str(collect(service, rows(2), batch=batch).stopped)
    assert (service.jobs, service.live.received) == ([], [])
    record.unlink()
    assert texts(collect(service, rows(2), batch=True)) == "01"


@posix_only
def test_an_interrupt_during_creation_waits_for_the_id():
    class Interrupted(Service):
        def submit(self, requests):
            os.kill(os.getpid(), signal.SIGINT)
            return super().submit(requests)

    service = Interrupted()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            collect(service, rows(2), batch=True)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (texts(collect(service, rows(2))), service.live.received) == ("01", [])


def test_a_budget_submits_only_what_fits_at_a_time():
    service = Service()
    collected = collect(service, rows(100), batch=True, price=Price(0, 1000), max_cost=3.05)
    assert len(service.jobs[0]) == 3
    assert collected.spent == pytest.approx(2.1)
    assert "--max-cost" in str(collected.stopped)
