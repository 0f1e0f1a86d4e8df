"""What is particular to cloud accounts. Credentials are made up, and no SDK searches for any."""

import sys

import pytest

from crisisbench.api.jobs import other_models
from crisisbench.api.listings import _keys
from crisisbench.core.chat import Deployment, Reply, Stop, Usage
from crisisbench.core.errors import InputError
from crisisbench.models.choice import ModelOptions
from crisisbench.models.protocols import FatalError, SetupError
from crisisbench.models.providers import same_model
from crisisbench.models.routing import route_options
from crisisbench.runner.prices import Pricing
from tests.fakes import KEYS, Raw, clouds
from tests.models.hosted.calling import CLOUD_MODELS, ask, hosted, play

PROFILE = next(name for name in clouds.OWN_NAMES if name.startswith("arn:"))
LISTED_PROFILE = (
    "arn:aws:bedrock:eu-west-1:111122223333:inference-profile/" + CLOUD_MODELS["bedrock"]
)
RESOURCE = (
    "projects/ward-7-project/locations/europe-west4/publishers/google/models/gemini-3.8-flash"
)


@pytest.fixture(autouse=True)
def no_google_sign_in(monkeypatch):
    from google import auth

    def find_nothing(**_):
        raise auth.exceptions.DefaultCredentialsError

    monkeypatch.setattr(auth, "default", find_nothing)


def unset(monkeypatch, *names):
    for name in names:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("provider", CLOUD_MODELS)
def test_nothing_of_another_provider_is_sent(provider, fake, monkeypatch):
    for name in ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, "foreign")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway: foreign\nAuthorization: foreign\napi-key: foreign")
    assert ask(hosted(provider)).stop is Stop.DONE
    sent = str([*fake.received[0].headers.items()])
    own = clouds.KEYS[provider.removesuffix("-claude")]
    assert [k for k in ("foreign", *KEYS.values(), *clouds.KEYS.values()) if k in sent] == [own]


def test_a_server_s_address_does_not_go_to_azure():
    options = ModelOptions(base_url="http://127.0.0.1:8000/v1")
    assert route_options(["azure:a", "compatible:b"], options, print)["azure:a"].base_url is None


@pytest.mark.parametrize(
    ("ending", "version"),
    [
        ("/", "2025-04-01-preview"),
        ("/openai/v1/", "2025-04-01-preview"),
        ("/openai/deployments/other/chat/completions?api-version=2024-10-21", "2024-10-21"),
    ],
)
def test_azure_takes_a_token_and_any_address_from_the_portal(fake, monkeypatch, ending, version):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{fake.url}/azure{ending}")
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "made-up-token")
    fake.keys["azure"] = "made-up-token"
    assert ask(hosted("azure")).model == "gpt-4o-mini-2024-07-18"
    [asked] = fake.received
    assert asked.path == "/azure/openai/deployments/ward-7-triage/chat/completions"
    assert dict(asked.query) == {"api-version": version}
    assert asked.headers["Authorization"] == "Bearer made-up-token"


def test_bedrock_signs_with_aws_keys(fake, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    # The fake wants its bearer token.
    assert "refused the account's credentials" in str(ask(hosted("bedrock")))
    del fake.keys["bedrock"]
    assert ask(hosted("bedrock")).stop is Stop.DONE
    signature = fake.received[-1].headers["Authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=MADEUPID/")
    assert "/eu-west-1/bedrock/" in signature


@pytest.mark.parametrize("provider", ["vertex", "vertex-claude"])
def test_vertex_uses_the_default_credentials_and_their_project(provider, fake, monkeypatch):
    from google.oauth2.credentials import Credentials

    unset(monkeypatch, "CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_CLOUD_PROJECT")
    with pytest.raises(FatalError, match="gcloud auth application-default login"):
        hosted(provider).connect()
    found = Credentials(clouds.KEYS["vertex"]), "their-project"
    monkeypatch.setattr("google.auth.default", lambda **_: found)
    assert ask(hosted(provider)).stop is Stop.DONE
    assert "/projects/their-project/locations/europe-west4/" in fake.received[0].path


def test_vertex_takes_a_key_where_no_project_is_set(fake, monkeypatch):
    unset(
        monkeypatch, "CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"
    )
    monkeypatch.setenv("GOOGLE_API_KEY", clouds.KEYS["vertex"])
    assert ask(hosted("vertex")).stop is Stop.DONE
    assert "/projects/" not in fake.received[0].path
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "account.json")
    with pytest.raises(FatalError, match="GOOGLE_CLOUD_LOCATION"):
        hosted("vertex").connect()


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "eu.meta.llama3-2-3b-instruct-v1:0"])
def test_bedrock_refuses_a_name_that_it_cannot_run(fake, model):
    with pytest.raises(InputError, match="bedrock: "):
        hosted("bedrock", model)


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("azure", "AZURE_OPENAI_ENDPOINT"),
        ("azure", "AZURE_OPENAI_API_KEY"),
        ("bedrock", "AWS_REGION"),
        ("bedrock", "AWS_BEARER_TOKEN_BEDROCK"),
        ("vertex", "GOOGLE_CLOUD_PROJECT"),
        ("vertex", "GOOGLE_CLOUD_LOCATION"),
        ("vertex-claude", "GOOGLE_CLOUD_LOCATION"),
    ],
)
def test_a_missing_variable_is_named(provider, variable, fake, monkeypatch):
    monkeypatch.setattr("boto3.Session.get_credentials", lambda session: None)
    monkeypatch.delenv(variable)
    with pytest.raises((FatalError, InputError), match=rf"^[^\n]*Set [^\n]*{variable}[^\n]*$"):
        hosted(provider).connect()


def test_a_missing_extra_is_named_and_a_token_does_without_it(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert ask(hosted("bedrock")).stop is Stop.DONE
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    with pytest.raises(FatalError, match=r"\.\[bedrock\]"):
        hosted("bedrock").connect()


def test_doctor_knows_the_clouds(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("AWS_PROFILE", "made-up")
    details = {check.name: check.detail for check in _keys()}
    assert "AZURE_OPENAI_ENDPOINT is not" in details["azure"]
    assert details["bedrock"] == "AWS_PROFILE is set"
    assert "gcloud" in details["vertex"]


def test_bedrock_s_guardrail_is_a_block_and_its_need_for_a_profile_is_explained(fake):
    canned = {
        "content": [{"type": "text", "text": '{"label": "no_crisis"}'}],
        "stop_reason": "end_turn",
        "amazon-bedrock-guardrailAction": "INTERVENED",
    }
    message = "Invocation of this model with on-demand throughput isn\u2019t supported."
    refused = Raw(400, {"message": message}, {"x-amzn-ErrorType": "ValidationException"})
    blocked, error = play(fake, hosted("bedrock"), [Raw(200, canned), refused])
    assert (blocked.stop, blocked.text) == (Stop.BLOCKED, "")
    assert type(error) is SetupError
    assert "inference profile" in str(error)


@pytest.mark.parametrize(
    ("provider", "model", "samplers"),
    [
        ("azure", "gpt-5", {"temperature", "top_p"}),
        ("bedrock", PROFILE, {"temperature", "top_p"}),
        ("bedrock", "us.anthropic.claude-haiku-4-5-20251001-v1:0", {"temperature"}),
        ("bedrock", "global.anthropic.claude-opus-4-7", set()),
        ("vertex", "claude-sonnet-4@20250514", {"temperature", "top_p"}),
        ("vertex", "claude-haiku-4-5@20251001", {"temperature"}),
    ],
)
def test_sampling_rules_follow_only_a_maker_s_id(provider, model, samplers):
    sent = hosted(provider, model, options={"base_url": "http://127.0.0.1:8000"}).deployment.sent
    assert sent.keys() & {"temperature", "top_p"} == samplers


def test_the_gemini_api_s_rerouting_is_not_claimed_for_vertex():
    assert "ignores" not in str(hosted("vertex", "gemini-2.5-pro").deployment.departures)


def test_a_cloud_s_id_is_the_maker_s_model_and_no_other():
    for name in ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5@20251001"):
        assert same_model(name, "claude-haiku-4-5-20251001")
        assert not same_model(name, "claude-haiku-4-5-20260101")
        assert not same_model(name, "claude-sonnet-4-5-20251001")
    deployment = Deployment(provider="azure", model="ward-7-triage")
    replies = [Reply(model=name) for name in ("gpt-4o", "gpt-4o", "gpt-5")]
    assert other_models(deployment, replies[:2]) == set()
    assert other_models(deployment, replies) == {"gpt-4o", "gpt-5"}


def test_prices_follow_only_a_maker_s_id():
    def cost(provider, model, answered="claude-sonnet-4-6", endpoint=None):
        pricing = Pricing(Deployment(provider=provider, model=model, endpoint=endpoint), None)
        return pricing.cost(Reply(model=answered, usage=Usage(input_tokens=100_000)))

    assert cost("bedrock", "global.anthropic.claude-sonnet-4-6") == pytest.approx(0.3)
    assert cost("bedrock", LISTED_PROFILE) == pytest.approx(0.33)
    assert cost("vertex", "claude-sonnet-4-6") == pytest.approx(0.3)
    assert cost("bedrock", PROFILE) is None
    assert cost("azure", "gpt-4o", "gpt-4o", "https://made-up.openai.azure.com") is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "public"),
    [
        ("azure:ward-7-triage", "gpt-4o-mini-2024-07-18"),
        (f"bedrock:{PROFILE}", "claude-sonnet-4-6"),
        (f"bedrock:{LISTED_PROFILE}", "eu.anthropic.claude-sonnet-4-6"),
        (f"vertex:{RESOURCE}", "gemini-3.8-flash"),
    ],
)
def test_a_published_run_names_the_model_and_not_the_account(cli, fake, tmp_path, model, public):
    command = ("eval", "-m", model, "--benchmark", "probes", "--top-p", "none")
    assert "without --batch" in cli(*command, "--batch", status=2).err
    run = cli(*command, "--json").json
    cli("publish", run["run"], "--results", tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    text = " ".join(f"{path.relative_to(tmp_path)} {path.read_text('utf-8')}" for path in files)
    assert public in text
    assert '"mismatched": [\n' not in text
    private = ("ward-7", "ward7", "111122223333", "arn:", "arn-", "127.0.0.1")
    assert [name for name in private if name in text] == []


@pytest.mark.parametrize("provider", ["vertex", "vertex-claude"])
def test_vertex_errors_name_the_permission_or_the_location(provider, fake):
    def failure(code, status, message):
        return Raw(code, {"error": {"code": code, "status": status, "message": message}})

    denied = f"Permission 'aiplatform.endpoints.predict' denied on resource '{RESOURCE}'"
    errors = play(
        fake,
        hosted(provider),
        [
            failure(403, "PERMISSION_DENIED", f"{denied} (or it may not exist)."),
            failure(400, "FAILED_PRECONDITION", f"Not allowed to use Publisher Model `{RESOURCE}`"),
            failure(404, "NOT_FOUND", f"Publisher Model `{RESOURCE}` was not found."),
        ],
    )
    assert [type(error) for error in errors] == [FatalError] * 3
    assert "aiplatform.endpoints.predict" in str(errors[0])
    assert all("GOOGLE_CLOUD_LOCATION" in str(error) for error in errors[1:])
    assert "ward-7-project" not in str(errors)


@pytest.mark.parametrize(
    ("provider", "endpoint"),
    [("vertex", None), ("compatible", "https://europe-west4-aiplatform.googleapis.com/v1")],
)
def test_vertex_keeps_the_price_of_a_model_that_the_gemini_api_reroutes(provider, endpoint):
    deployment = Deployment(provider=provider, model="gemini-2.5-pro", endpoint=endpoint)
    reply = Reply(text="x", usage=Usage(input_tokens=100_000, output_tokens=100_000))
    assert Pricing(deployment, None).cost(reply) == pytest.approx(0.125 + 1.0)
