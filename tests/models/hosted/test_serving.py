"""What a run records of the server that answered, and what a server may not do to a run."""

import gzip
import json
import tracemalloc

import pytest

from crisisbench.core.chat import Stop
from crisisbench.core.errors import InputError
from crisisbench.models.hosted import dialect
from crisisbench.models.hosted.credentials import Access
from crisisbench.models.hosted.dialect import with_routing
from crisisbench.models.protocols import FatalError, RejectedError
from crisisbench.results.allowlist import public_deployment
from crisisbench.store.upgrade import SETTINGS_WITHHELD
from tests.fakes import KEYS, Answer, Raw
from tests.models.hosted.calling import CLOUD_MODELS, MODELS, hosted, play, request

PRIVATE = {"require_parameters": True, "data_collection": "deny"}
LABEL = '{"labels": ["no_crisis"], "label": "no_crisis"}'


def deployment_at(url, provider="compatible", model=None, **options):
    """Preparing a model contacts nobody."""
    return hosted(provider, model, options={"base_url": url, **options}).deployment


@pytest.fixture
def evaluate(cli, fake):
    def run(*flags, model="compatible:org/open-model", status=0):
        served = ("-m", model, "--base-url", fake.base_url("compatible"))
        data = ("--benchmark", "probes", "--limit", 4)
        return cli("eval", *served, *data, *flags, "--json", status=status)

    return run


def notices(run):
    return {notice["code"]: notice["text"] for notice in run["notices"]}


@pytest.mark.parametrize("provider", ["compatible", "openai", "anthropic"])
@pytest.mark.parametrize("host", ["openrouter.ai", "EU.OpenRouter.ai.:443"])
def test_openrouter_is_told_to_protect_the_posts_under_any_prefix(provider, host):
    sent = deployment_at(f"https://{host}/api/v1", provider).sent
    assert (sent["provider"], sent["max_tokens"]) == (PRIVATE, 1024)


def test_a_pinned_upstream_is_sent_and_published():
    pinned = deployment_at("https://ai-gateway.vercel.sh/v1", upstream="deepinfra/fp8")
    wanted = {"gateway": {"disallowPromptTraining": True, "only": ["deepinfra/fp8"]}}
    assert public_deployment(pinned).sent["providerOptions"] == wanted
    assert SETTINGS_WITHHELD not in public_deployment(pinned).departures


@pytest.mark.parametrize("host", ["notopenrouter.ai", "openrouter.ai.example.org", "localhost"])
def test_another_address_gets_no_routing_and_refuses_a_pin(host):
    assert "provider" not in deployment_at(f"https://{host}/v1").sent
    with pytest.raises(InputError, match="--upstream"):
        deployment_at(f"https://{host}/v1", upstream="deepinfra")


def test_a_run_through_a_gateway_records_who_answered(evaluate, cli, fake, monkeypatch, tmp_path):
    def as_openrouter(sent, choice, _host):
        return with_routing(sent, choice, "openrouter.ai")

    def answer(asked):
        choice = {"message": {"content": LABEL}, "finish_reason": "stop"}
        upstream = "DeepInfra" if asked.number > 1 else "Novita"
        return Raw(200, {"choices": [choice], "provider": upstream})

    monkeypatch.setattr("crisisbench.models.hosted.with_routing", as_openrouter)
    fake.script = answer
    run = evaluate().json
    assert run["upstreams"] == {"DeepInfra": 3, "Novita": 1}
    assert "--upstream" in notices(run)["upstreams"]
    assert evaluate("--cache").json["upstreams"] == run["upstreams"]
    cli("export", run["run"], "--out", tmp_path / "run.json")
    details = json.loads((tmp_path / "run.json").read_text())["model_info"]["additional_details"]
    assert json.loads(details["upstreams"]) == run["upstreams"]

    evaluate("--upstream", "deepinfra")
    routing = [asked.body["provider"] for asked in fake.received]
    assert routing == [PRIVATE] * 4 + [PRIVATE | {"only": ["deepinfra"]}] * 4


def test_a_labelling_records_the_upstream_providers_of_each_voter(cli, fake, tmp_path):
    choice = {"message": {"content": LABEL}, "finish_reason": "stop"}
    fake.script = lambda asked: Raw(200, {"choices": [choice], "provider": "Novita"})
    (tmp_path / "posts.csv").write_text("id,text\n1,A fine day\n2,A long walk\n")
    served = ("-m", "compatible:a", "-m", "compatible:b", "--base-url", fake.base_url("compatible"))
    cli("label", tmp_path / "posts.csv", *served, "--out", tmp_path / "out")
    voters = json.loads((tmp_path / "out" / "card.json").read_text())["voters"]
    assert [voter["upstreams"] for voter in voters] == [{"Novita": 2}] * 2


def test_a_gateway_with_no_fitting_provider_stops_the_run(fake):
    refusal = Raw(404, {"error": {"message": "No endpoints found matching your data policy"}})
    [error] = play(fake, hosted("compatible", fake=fake), [refusal])
    assert (type(error), "--upstream" in str(error)) == (FatalError, True)


@pytest.mark.parametrize(
    "thought", [Answer(LABEL, reasoning="Hm."), Answer(f"<think>Hm.</think>{LABEL}")]
)
def test_reasoning_that_was_turned_off_is_reported(evaluate, fake, thought):
    fake.script = lambda asked: thought
    assert "unwanted_reasoning" not in notices(evaluate().json)
    ignored = notices(evaluate("--template-arg", "enable_thinking=false").json)
    assert "--reasoning-effort none" in ignored["unwanted_reasoning"]
    fake.script = lambda asked: f"<think>\n\n</think>{LABEL}"
    assert "unwanted_reasoning" not in notices(evaluate("--reasoning-effort", "none").json)


def test_a_higher_cap_is_not_advised_when_unwanted_reasoning_spent_it(evaluate, fake):
    fake.script = lambda asked: Answer(LABEL) if asked.number % 2 else Answer("", "length", "Hm.")
    assert "--max-tokens" in notices(evaluate().json)["truncated"]
    ignored = notices(evaluate("--template-arg", "enable_thinking=false").json)
    assert "--max-tokens" not in ignored["truncated"]


def test_a_served_open_model_is_told_of_its_servers_defaults(evaluate, fake):
    fake.script = lambda asked: Answer(LABEL, model="open-model-Q4_K_M.gguf")
    found = notices(evaluate().json)
    assert "--generation-config vllm" in found["server_sampling"]
    assert "--alias" in found["mismatched"]
    assert "server_sampling" not in notices(evaluate(model="compatible:gpt-6-luna").json)


@pytest.fixture(scope="module")
def packed():
    return gzip.compress(b" " * 60_000_000, 1)


@pytest.mark.parametrize(
    ("provider", "aiohttp"),
    [*((name, True) for name in MODELS | CLOUD_MODELS), ("google", False), ("openai", False)],
)
def test_an_oversized_response_is_refused_unread(provider, aiohttp, fake, packed, monkeypatch):
    monkeypatch.setattr(Access, "aiohttp_can_connect", aiohttp)
    zipped = {"Content-Encoding": "gzip"}
    responses = [Raw(200, b" " * 4_100_000), Raw(200, packed, zipped), Raw(500, packed, zipped)]
    *errors, reply = play(fake, hosted(provider, fake=fake), [*responses, "x" * 1_000_000])
    assert [(type(error), "4 MB" in str(error)) for error in errors] == [(RejectedError, True)] * 3
    assert (len(reply.text), reply.stop) == (1_000_000, Stop.DONE)


@pytest.mark.parametrize("provider", ["google", "openai"])
def test_a_packed_response_is_not_unpacked_past_the_limit(provider, fake, packed):
    play(fake, hosted(provider), ["loads the SDK"])
    tracemalloc.start()
    try:
        play(fake, hosted(provider), [Raw(200, packed, {"Content-Encoding": "gzip"})])
        assert tracemalloc.get_traced_memory()[1] < 40_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("provider", KEYS)
def test_a_batch_jobs_results_have_a_limit_too(provider, fake, monkeypatch):
    fake.script = lambda asked: "x" * 20_000
    service = hosted(provider).open_batches()
    job = service.prepare({"a": request()}, "job")()
    monkeypatch.setattr(dialect, "_BATCH_BYTES", 10_000)
    with pytest.raises(RejectedError, match="MB"):
        list(service.collect(job))
