"""Whatever the server does, its own bill stays under the cap and within what is reported."""

import random

import pytest

from crisisbench.models.choice import ModelChoice
from crisisbench.models.hosted import prepare_hosted
from crisisbench.runner import batches, pacing, sender
from crisisbench.runner.limits import Limits
from crisisbench.runner.prices import Price
from crisisbench.runner.runner import Runner
from crisisbench.store.assembly import account_for
from tests.fakes import Answer, Fault, Raw, wire
from tests.runner.parts import ask, collect, errors, rows

MODELS = {"openai": "gpt-4o-mini", "anthropic": "claude-sonnet-4-6", "google": "gemini-3.8-flash"}
every_provider = pytest.mark.parametrize("provider", MODELS)
both_ways = pytest.mark.parametrize("batch", [False, True])
PRICE = Price(10, 10)
SEEDS = 5
# Each dialect's usage object, its counts of input and output, and what holds the answer.
FIELDS = {
    "openai": ("usage", "prompt_tokens", "completion_tokens", "choices"),
    "anthropic": ("usage", "input_tokens", "output_tokens", "content"),
    "google": ("usageMetadata", "promptTokenCount", "candidatesTokenCount", "candidates"),
}
BAD_COUNTS = [None, 0, -5, "900", 1.5, True, [], "absent"]
FREE = ["rate_limit", "bad_request", "too_long"]
AFTER_THE_WORK = [
    *map(Fault, ["server_error", "reset", "cut_body", "malformed", "error_in_200"]),
    *(Raw(status, b"<html>Blocked</html>") for status in (200, 403, 502)),
]


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(batches, "sleep", lambda seconds: None)
    for module in (sender, pacing):
        monkeypatch.setattr(module, "backoff", lambda failures: 0.0001)


def hosted(provider):
    return prepare_hosted(ModelChoice(provider=provider, model=MODELS[provider]))


class Meter:
    """A script's own bill, at PRICE."""

    def __init__(self):
        self.bill = 0.0

    def answer(self, asked, output=900, reasoning=0, text="x", **more):
        self.bill += (20 + output) * 10 / 1e6
        counts = {"input_tokens": 20, "output_tokens": output, "reasoning_tokens": reasoning}
        return wire.render_answer(asked, Answer(text, **counts, **more))


def with_bad_count(asked, raw, field, value):
    usage = raw.body[FIELDS[asked.dialect][0]]
    usage.pop("total_tokens", None)
    usage[field] = value
    if value == "absent":
        del usage[field]
    return raw


def without_answer(asked, raw):
    raw.body[FIELDS[asked.dialect][3]] = []
    return raw


def most_reported(replies):
    return sum((each.cost or 0) + each.retry_cost + each.unconfirmed_cost for each in replies)


@every_provider
@both_ways
def test_a_bad_count_is_charged_at_its_worst_case(fake, provider, batch):
    meter, model = Meter(), hosted(provider)
    cases = [(field, value) for field in FIELDS[provider][1:3] for value in BAD_COUNTS]
    fake.script = lambda a: with_bad_count(a, meter.answer(a), *cases[int(a.post)])
    collected = collect(model, rows(len(cases)), price=PRICE, batch=batch)
    assert {reply.cost for reply in collected.replies} == {None}
    worst = model.deployment.output_cap * 10 / 1e6
    assert min(reply.unconfirmed_cost for reply in collected.replies) > worst
    assert "may have been billed" in collected.warnings[-1]
    assert collect(model, rows(len(cases)), price=PRICE).replies == collected.replies


@every_provider
@both_ways
def test_a_response_with_usage_and_no_answer_is_in_the_cost(fake, provider, batch):
    meter = Meter()

    def script(asked):
        raw = meter.answer(asked, text="" if asked.post == "silent" else "x")
        if asked.post == "refused":
            raw.body["error"] = {"code": 400, "message": "The upstream call failed."}
        is_empty = asked.post == "never" or (asked.post == "late" and asked.attempt == 1)
        return without_answer(asked, raw) if is_empty else raw

    fake.script = script
    requests = ask("fine", "late", "never", "silent", "refused")
    collected = collect(hosted(provider), requests, price=PRICE, batch=batch)
    spending = account_for(collected.replies).spending
    assert (spending.cost, spending.unconfirmed_cost) == (pytest.approx(meter.bill), 0)
    assert collected.spent == pytest.approx(meter.bill)


def random_outcome(asked, chance, meter):
    usage, *counts, _ = FIELDS[asked.dialect]
    kind = chance.choice(["fine", "free", "lost", "uncounted", "miscounted", "empty", "blocked"])
    if kind == "free":
        return Fault(chance.choice(FREE))
    output = chance.choice([2, 500, 1024])
    text = chance.choice(["x", "x", ""])
    stop = "blocked" if kind == "blocked" else "done"
    raw = meter.answer(asked, output, chance.choice([0, output - 1]), text, stop=stop)
    if kind == "lost":
        # No filter stands between a batch and its model.
        return chance.choice(AFTER_THE_WORK[:5] if asked.batch_key else AFTER_THE_WORK)
    if kind == "uncounted" or (kind in ("empty", "blocked") and chance.random() < 0.5):
        raw.body.pop(usage, None)
    if kind == "miscounted":
        with_bad_count(asked, raw, chance.choice(counts), chance.choice(BAD_COUNTS))
    return without_answer(asked, raw) if kind == "empty" else raw


@pytest.mark.slow
@every_provider
@both_ways
def test_no_mix_of_faults_passes_the_cap_or_hides_a_cost(fake, provider, batch):
    model, stopped_by_cap = hosted(provider), 0
    worst = model.deployment.output_cap * 10 / 1e6
    for seed in range(SEEDS):
        chance, meter = random.Random(seed), Meter()
        fake.script = lambda a, seed=seed, meter=meter: random_outcome(
            a, random.Random(f"{seed}:{a.post}:{a.attempt}"), meter
        )
        fake.batches.damage = chance.sample(DAMAGE, chance.randrange(3))
        fake.batches.lost = chance.sample(LOST, chance.randrange(2))
        fake.batches.expire_after = chance.choice([None, 1])
        cap = worst * chance.uniform(1.2, 6)
        with Runner(Limits(price=PRICE, max_cost=cap, batch=batch, retries=3)) as runner:
            calls = [
                runner.collect(model, ask(*(f"{seed}-{n}" for n in range(6)), repeat=repeat))
                for repeat in range(2)
            ]
        assert meter.bill <= cap, seed
        assert meter.bill <= sum(most_reported(call.replies) for call in calls) + 1e-9, seed
        stopped_by_cap += "--max-cost" in str(calls[-1].stopped)
    assert stopped_by_cap


DAMAGE = [
    lambda content: b"<html>Please sign in</html>",
    lambda content: b"",
    lambda content: b"{}",
    lambda content: content[: len(content) // 2 + 7],
    lambda content: b"".join(content.splitlines(keepends=True)[:-1]),
]
LOST = [Fault("reset"), Fault("server_error"), Raw(200, b"<html></html>"), Raw(200, {})]


@every_provider
def test_a_damaged_download_is_repeated_and_the_job_is_bought_once(fake, provider):
    fake.batches.damage = list(DAMAGE)
    collected = collect(hosted(provider), rows(4), batch=True)
    assert (errors(collected), collected.warnings, fake.batches.damage) == ([], (), [])
    assert (len(fake.batches.jobs), fake.batches.uploads) == (1, [])


@every_provider
@pytest.mark.parametrize("damage", [DAMAGE[0], DAMAGE[-1]], ids=["page", "cut"])
def test_a_download_that_stays_damaged_keeps_the_job(fake, provider, damage, home):
    fake.batches.damage = [damage] * 9
    collected = collect(hosted(provider), rows(4), batch=True, retries=1)
    (record,) = (home / "batches").iterdir()
    assert f"delete {record}" in str(collected.stopped)
    # Gemini's results are one JSON value, so a part of them cannot be read.
    assert len(errors(collected)) == (1 if damage is DAMAGE[-1] and provider != "google" else 4)
    assert all(collected.replies[at].unconfirmed_cost for at in errors(collected))
    fake.batches.damage = []
    assert not errors(collect(hosted(provider), rows(4)))
    assert len(fake.received) == 4


@every_provider
def test_a_job_whose_id_was_lost_is_found(fake, provider):
    fake.batches.polls_needed = 1
    for repeat, fault in enumerate(LOST):
        fake.batches.lost = [fault]
        assert not errors(collect(hosted(provider), ask("a", "b", repeat=repeat), batch=True))
        assert len(fake.batches.jobs) == repeat + 1


@every_provider
def test_a_job_that_may_exist_is_not_bought_again_until_the_user_says(fake, provider, home):
    collect(hosted(provider), ask("same", "size"), batch=True)
    # OpenAI's first call is the upload.
    fake.batches.faults = [None] * (provider == "openai") + [Fault("server_error")]
    for _ in range(2):
        stopped = collect(hosted(provider), rows(2), batch=True).stopped
        (record,) = (home / "batches").iterdir()
        assert f"delete {record}" in str(stopped)
    record.unlink()
    assert not errors(collect(hosted(provider), rows(2), batch=True))
    assert len(fake.batches.jobs) == 2


def test_a_failed_upload_is_repeated(fake):
    fake.batches.faults = [Fault("reset"), Raw(200, {})]
    assert not errors(collect(hosted("openai"), rows(2), batch=True))


@every_provider
def test_a_full_queue_gets_smaller_jobs_one_after_another(fake, provider):
    fake.batches.queue_rows = 3
    collected = collect(hosted(provider), rows(10), batch=True, retries=0)
    assert [len(job.keys) for job in fake.batches.jobs if job.keys] == [3, 3, 3, 1]
    assert (errors(collected), len(collected.warnings)) == ([], 1)
    fake.batches.queue_rows = 0
    assert "Not even one row" in str(collect(hosted(provider), ask(*"ab"), batch=True).stopped)


def test_a_failed_gemini_job_shows_its_error_and_is_not_sent_again(fake):
    post = "a private post about my week"
    for said, shown in [("The region is at capacity.", True), (f"Cannot read {post}", False)]:
        fake.batches.fail_with = said
        stopped = collect(hosted("google"), ask(post), batch=True).stopped
        assert (said.rstrip(".") in str(stopped), "failed" in str(stopped)) == (shown, True)
    assert len(fake.batches.jobs) == 2


def test_a_run_says_what_may_have_been_billed(fake, cli):
    answer = fake.script
    fake.script = lambda asked: Fault("reset") if asked.number == 1 else answer(asked)
    run = cli("eval", "-m", "gpt-4o-mini", "--benchmark", "probes", "--limit", 3, "--json")
    assert "may have been billed" in run.err
    assert run.json["spending"]["unconfirmed_cost"] > 1024 * 0.6 / 1e6
    assert "more may have been billed" in " ".join(cli("show", "gpt-4o-mini").out.split())
