import pytest

from crisisbench.core.chat import Stop
from crisisbench.models.protocols import FatalError, RejectedError, TransientError
from tests.fakes import KEYS, Answer, Fault
from tests.models.hosted.calling import POST, ask, hosted, request

ROWS = {key: request(f"post {key} \u2028我") for key in "abc"}
each_provider = pytest.mark.parametrize("provider", KEYS)


def texts(service, job):
    return [(key, reply.text) for key, reply in service.collect(job) if reply.stop is Stop.DONE]


@each_provider
def test_a_job_is_joined_by_key_from_a_new_connection(provider, fake):
    fake.script = lambda asked: asked.post.split()[1]
    fake.batches.polls_needed = 1
    job = hosted(provider).open_batches().prepare(ROWS, "job")()
    service = hosted(provider).open_batches()
    assert [service.ended(job), service.ended(job)] == [False, True]
    assert texts(service, job) == [("c", "c"), ("b", "b"), ("a", "a")]
    fake.batches.polls_needed = 0
    fake.batches.arrange = lambda rows: [rows[2], rows[0], rows[0]]
    assert texts(service, service.prepare(ROWS, "job")()) == [("c", "c"), ("a", "a"), ("a", "a")]
    ask(hosted(provider), ROWS["a"])
    assert fake.received[-1].body == fake.received[0].body


@each_provider
def test_an_expired_job_keeps_its_finished_rows(provider, fake):
    fake.script = lambda asked: Answer("x", input_tokens=7)
    fake.batches.expire_after = 2
    service = hosted(provider).open_batches()
    job = service.prepare(ROWS, "job")()
    assert service.ended(job)
    rows = dict(service.collect(job))
    assert [rows.pop(key).usage.input_tokens for key in "ab"] == [7, 7]
    assert all(reply.stop is Stop.ERROR and "expired" in reply.detail for reply in rows.values())


@each_provider
def test_a_failed_row_is_an_error_without_the_post_and_a_block_is_a_block(provider, fake):
    stops = {
        "bad_request": Stop.ERROR,
        "server_error": Stop.ERROR,
        "malformed": Stop.ERROR,
        "prompt_blocked": Stop.BLOCKED,
        "too_long": Stop.PROMPT_TOO_LONG,
        "fine": Stop.DONE,
    }
    fake.script = lambda asked: "x" if asked.batch_key == "fine" else Fault(asked.batch_key)
    service = hosted(provider).open_batches()
    job = service.prepare(dict.fromkeys(stops, request()), "job")()
    assert service.ended(job)
    rows = dict(service.collect(job))
    assert {key: reply.stop for key, reply in rows.items()} == stops
    assert POST[:17] not in rows["bad_request"].detail
    assert KEYS[provider] not in rows["bad_request"].detail


@each_provider
def test_batch_calls_raise_the_same_errors_and_are_never_retried(provider, fake):
    service = hosted(provider).open_batches()
    kinds = {
        "server_error": TransientError,
        "reset": TransientError,
        "malformed": TransientError,
        "wrong_key": FatalError,
    }
    for kind, expected in kinds.items():
        fake.batches.faults = [Fault(kind)]
        with pytest.raises(expected):
            service.prepare(ROWS, "job")()
    assert fake.batches.jobs == []
    job = service.prepare(ROWS, "job")()
    fake.batches.faults = [Fault("rate_limit", 3)]
    with pytest.raises(TransientError) as raised:
        service.ended(job)
    assert raised.value.retry_after == 3
    with pytest.raises(RejectedError, match="no longer has"):
        service.ended(job + "9")


def test_a_job_that_fails_as_a_whole_says_why(fake):
    service = hosted("openai", "no-such-model").open_batches()
    job = service.prepare(ROWS, "job")()
    assert list(service.collect(job)) == []
    assert "no model named" in str(service.failure(job, list(ROWS.values())))


def test_a_compatible_server_has_no_batches():
    assert hosted("compatible").open_batches is None


def run_as_batch(cli, status=0):
    data = ("--benchmark", "probes", "--limit", 2)
    return cli("eval", "-m", "gpt-6-luna", "--batch", *data, status=status)


def test_a_job_waits_until_its_upload_is_processed(cli, fake):
    fake.batches.processing = ["pending", "running"]
    run_as_batch(cli)
    assert (len(fake.batches.jobs), fake.batches.uploads) == (1, [])


@pytest.mark.parametrize("cause", ["not processed", "job refused", "job failed"])
def test_the_uploaded_posts_are_deleted_when_no_job_runs(cli, fake, cause):
    if cause == "not processed":
        fake.batches.processing = ["pending", "error"]
    elif cause == "job refused":
        fake.batches.faults = [None, Fault("quota")]
    else:
        fake.batches.queue_rows = 0
    run_as_batch(cli, status=1)
    assert fake.batches._files
    assert fake.batches.uploads == []
