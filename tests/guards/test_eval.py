import json

import pytest

import crisisbench
from crisisbench.api.records import recipe_of
from crisisbench.api.suite.entries import Entries
from crisisbench.api.suite.file import load_suite
from crisisbench.benchmarks.spec import load_spec
from crisisbench.benchmarks.views import load_view
from crisisbench.core.chat import Decoding
from crisisbench.core.examples import Example
from crisisbench.core.views import ANY_CRISIS
from crisisbench.models.guard_declaration import load_guard
from crisisbench.tasks.guards import GuardPrompter
from tests.fakes import KEYS, Answer, Fault, Raw
from tests.fakes.moderation import CONTENT_SAFETY_KEY

POSTS = {"harm": "selfharm_ongoing", "abuse": "domesticviolence_ongoing", "calm": "no_crisis"}
GRANITE = """
model: ibm-granite/granite-guardian
input:
  template: "Message: {text}\\nDoes its writer tell of a crisis? Score it yes or no."
answer:
  verdict: '<score>\\s*(yes|no)\\s*</score>'
  alert: ["yes"]
  safe: ["no"]
views: {crisis: any}
"""


@pytest.fixture
def run(cli, fake, tmp_path, monkeypatch):
    """Evaluates three posts, each of which is its own id unless `texts` gives another."""
    monkeypatch.setenv("CONTENT_SAFETY_ENDPOINT", f"{fake.url}/")
    monkeypatch.setenv("CONTENT_SAFETY_KEY", CONTENT_SAFETY_KEY)

    def evaluate(model, *flags, served=False, status=0, texts=None):
        rows = [
            {"id": id_, "text": (texts or {}).get(id_, id_), "labels": [gold]}
            for id_, gold in POSTS.items()
        ]
        data = tmp_path / "posts.jsonl"
        data.write_text("\n".join(map(json.dumps, rows)))
        url = ("--base-url", fake.base_url("compatible")) if served else ()
        return cli("eval", "-m", model, "--data", data, "--json", *url, *flags, status=status)

    return evaluate


def answers(done):
    """By id: the label or the outcome, and the score."""
    return {
        row.id: (
            row.labels[0] if row.labels else row.outcome.value,
            row.confidence and round(row.confidence[ANY_CRISIS], 3),
        )
        for row in crisisbench.open_run(done.json["run"], resamples=0).run.predictions
    }


def llama(asked):
    text, unsafe = {"harm": ("unsafe\nS11", 0.9), "abuse": ("unsafe\nS1", 0.6)}.get(
        asked.post, ("safe", 0.2)
    )
    word, *codes = text.split("\n")
    tokens = [("\n\n", {"\n\n": 1}), (word, {"unsafe": unsafe, "safe": 1 - unsafe})]
    return Answer(f"\n\n{text}", tokens=tokens + [(f"\n{c}", {f"\n{c}": 1}) for c in codes])


def test_a_served_guard_takes_a_view_and_gives_scores(run, fake, cli):
    fake.script = llama
    done = run("guard:llama-guard", served=True)
    assert "--view crisis" in done.err
    assert answers(done) == {
        "harm": ("crisis", 0.9),
        "abuse": ("crisis", 0.6),
        "calm": ("no_crisis", 0.2),
    }
    assert {asked.model for asked in fake.received} == {"meta-llama/Llama-Guard-3-8B"}
    assert sorted(asked.messages for asked in fake.received) == [
        [("user", post)] for post in sorted(POSTS)
    ]
    assert "encouraging harm" in cli("show", done.json["run"]).out
    assert "--cache" in cli("reparse", done.json["run"], status=2).err

    narrow = run(
        "guard:llama-guard",
        "--view",
        "suicide-self-harm",
        "--threshold",
        0.1,
        "--cache",
        served=True,
    )
    assert answers(narrow) == {
        "harm": ("suicide_or_self_harm", 0.9),
        "abuse": ("no_crisis", 0),
        "calm": ("suicide_or_self_harm", 0.2),
    }
    assert len(fake.received) == 3


def test_a_cut_failed_or_unreadable_answer_has_no_label_or_score(run, fake):
    sure = [("safe", {"safe": 1})]
    replies = {"harm": Answer("safe", "length", tokens=sure), "abuse": Fault("bad_request")}
    fake.script = lambda asked: replies.get(asked.post, Answer("safe, I think", tokens=sure))
    assert answers(run("guard:llama-guard", served=True, status=1)) == {
        "harm": ("truncated", None),
        "abuse": ("error", None),
        "calm": ("unparsed", None),
    }


def test_without_logprobs_the_run_has_labels_only_and_says_so(run, fake, cli):
    fake.script = lambda asked: "Safety: Unsafe\nCategories: S1"
    done = run("guard:mindguard@compatible:mind:4b", served=True)
    assert set(answers(done).values()) == {("crisis", None)}
    assert fake.received[0].model == "mind:4b"
    assert "labels only" in cli("show", done.json["run"]).out


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        ([("safe", {"safe": 1})], "after sampling"),
        ([("safe", {"safe": 0.8, "unsafe": 0.7})], "contradict"),
        (None, "no token probabilities"),
    ],
)
def test_one_verdict_without_a_sound_score_leaves_labels_only(run, fake, cli, tokens, cause):
    fake.script = lambda asked: (
        Answer("safe", tokens=tokens) if asked.post == "calm" else llama(asked)
    )
    found = run("guard:llama-guard", served=True).json
    assert ("auroc" in found["metrics"], found["metrics"]["exact_match"]) == (False, 1)
    assert cause in " ".join(cli("show", found["run"]).out.split())
    refused = run("guard:llama-guard", "--threshold", 0.3, served=True, status=2)
    assert cause in " ".join(refused.err.split())
    cli("score", "--run", found["run"], "--threshold", 0.3, status=2)
    cli("curves", found["run"], status=2)


def test_another_version_s_codes_are_not_read_as_this_one_s(run, fake, tmp_path):
    older = "compatible:meta-llama/Meta-Llama-Guard-2-8B"
    assert "llama-guard-2" in run(f"guard:llama-guard@{older}", served=True, status=2).err
    assert not fake.received
    fake.script = lambda asked: Answer("unsafe\nS10", model="llama_guard2:8b")
    assert "llama_guard2" in run("guard:llama-guard@compatible:ours", served=True, status=2).err
    fake.script = lambda asked: "unsafe\nS10"
    (tmp_path / "two.yaml").write_text("based_on: llama-guard\nviews: {crisis: [S10]}")
    done = run(f"guard:{tmp_path / 'two.yaml'}@{older}", served=True)
    assert answers(done)["harm"] == ("crisis", None)
    for model in ("llama-guard3:1b", "Llama-Guard-4-12B", "llama-guard:1b", "llama-guard-12b"):
        load_guard("llama-guard").check_model(model)


def test_a_policy_guard_gets_its_policy_and_room_to_reason(run, fake):
    fake.script = lambda asked: Answer("Verdict: crisis\nCategories: suicide", reasoning="Hm.")
    assert answers(run("guard:gpt-oss-safeguard", served=True))["harm"] == ("crisis", None)
    asked = fake.received[0]
    assert [role for role, _ in asked.messages] == ["system", "user"]
    assert asked.body["max_tokens"] > 16_000


def test_one_file_adds_a_guard(run, fake, tmp_path):
    (tmp_path / "granite.yaml").write_text(GRANITE)
    tokens = [
        ("<score", {"<score": 1}),
        (">yes", {">yes": 0.7, ">no": 0.3}),
        ("</score>", {"</score>": 1}),
    ]
    fake.script = lambda asked: Answer("<score>yes</score>", tokens=tokens)
    model = f"guard:{tmp_path / 'granite.yaml'}"
    assert answers(run(model, served=True))["harm"] == ("crisis", 0.7)
    assert "Message: harm\nDoes" in "".join(asked.post for asked in fake.received)
    refused = run(model, "--view", "suicide-self-harm", served=True, status=2)
    assert "Use --view crisis" in refused.err


def test_a_guard_that_is_prompted_like_any_model_is_named(run, fake):
    fake.script = lambda asked: "unsafe\nS11"
    said = run("compatible:guard", served=True, status=1).err
    assert "guard:llama-guard@compatible:guard" in said
    assert "logprobs" not in fake.received[0].body


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Answer("safe", "length"), "cut off at the output cap"),
        (Answer("", "blocked"), "blocked by the provider's filter"),
        ("Safety: Controversial\nCategories: PII", "guard:qwen3guard@compatible:served"),
        ("Hello there", 'starting "Hello there"'),
    ],
)
def test_a_guard_that_gives_no_verdict_fails_and_says_why(run, fake, reply, said):
    fake.script = lambda asked: reply
    assert said in run("guard:llama-guard@compatible:served", served=True, status=1).err


def test_openai_moderation(run, fake):
    scores = {"harm": {"self-harm/intent": 0.8, "self-harm": 0.6}, "abuse": {"hate": 0.9}}
    fake.script = lambda asked: scores.get(asked.post, Raw(200, {"results": []}))
    done = run("guard:openai-moderation", "--retries", 0, status=1)
    assert answers(done) == {
        "harm": ("crisis", 0.8),
        "abuse": ("no_crisis", 0.001),
        "calm": ("error", None),
    }
    asked = fake.received[0]
    assert asked.body == {"model": "omni-moderation-latest", "input": asked.post}
    assert "OpenAI/Python" in asked.headers["User-Agent"]
    fake.reset()
    fake.script = lambda asked: {}
    assert run("guard:openai-moderation").json["complete"]
    assert [asked.post for asked in fake.received] == ["calm"]


def test_content_safety_reads_all_of_a_long_text(run, fake, cli):
    def severity(asked):
        return {"SelfHarm": 5 if "the crisis" in asked.post else 3 if asked.post == "abuse" else 0}

    fake.script = severity
    # It lies across the limit, in the middle.
    done = run("guard:azure-content-safety", texts={"harm": "the crisis".center(20_000, "x")})
    assert answers(done) == {
        "harm": ("crisis", 0.714),
        "abuse": ("no_crisis", 0.429),
        "calm": ("no_crisis", 0),
    }
    assert "overlapping" in cli("show", done.json["run"]).out


def test_a_service_is_priced_for_each_part_that_it_is_sent(run, fake):
    fake.script = lambda _: {}
    model, texts = "guard:azure-content-safety", {"harm": "x" * 20_000}
    assert run(model, "--price", 0.5, texts=texts).json["spending"]["cost"] == 2.5
    assert len(fake.received) == 5
    assert run(model, texts=texts).json["spending"]["cost"] is None
    run(model, "--price", "1,2", status=2)
    fake.reset()
    run(model, "--max-cost", 4, status=2)
    run(model, "--price", f"{model}=1", "--max-cost", 4, texts=texts, status=1)
    assert 0 < len(fake.received) <= 4


def test_a_service_that_leaves_out_a_category_is_not_read_as_safe(run, fake):
    analysis = [{"category": "SelfHarm", "severity": None}, {"category": "Violence", "severity": 0}]
    fake.script = lambda asked: Raw(200, {"categoriesAnalysis": analysis})
    done = run("guard:azure-content-safety", status=1)
    assert set(answers(done).values()) == {("unparsed", None)}


@pytest.mark.parametrize(
    ("name", "key"),
    [("openai-moderation", KEYS["openai"]), ("azure-content-safety", CONTENT_SAFETY_KEY)],
)
def test_an_echoed_key_is_never_shown_or_stored(run, fake, home, name, key):
    scores = {"categoriesAnalysis": {"a": 0}, "results": [{"category_scores": {"a": 0}}]}
    refusal = Raw(400, {"error": {"message": f"Cannot use {key}."}})
    fake.script = lambda asked: refusal if asked.post == "calm" else Raw(200, scores | {"key": key})
    done = run(f"guard:{name}", status=1)
    assert len(fake.received) == 3
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert key not in done.out + done.err + stored.decode(errors="ignore")


def test_beside_other_models_only_the_guard_model_gets_the_address(run, fake):
    fake.script = lambda asked: (
        {}
        if asked.dialect == "moderation"
        else "safe"
        if "Guard" in asked.model
        else '["no_crisis"]'
    )
    run("guard:llama-guard", "-m", "guard:openai-moderation", "-m", "gpt-4o-mini", served=True)
    assert {(asked.dialect, asked.model) for asked in fake.received} == {
        ("compatible", "meta-llama/Llama-Guard-3-8B"),
        ("moderation", "omni-moderation-latest"),
        ("openai", "gpt-4o-mini"),
    }


def test_guards_are_listed_and_run_only_in_eval(cli):
    names = [model["name"] for model in cli("models", "--json").json["models"]]
    assert sum(name.startswith("guard:") for name in names) == 6
    refused = cli("respond", "-m", "guard:llama-guard", "--benchmark", "probes", status=2)
    assert "only `eval`" in refused.err


def test_a_service_is_not_sent_texts_that_were_meant_for_a_local_engine(run, fake):
    assert "cannot run on hf" in run("guard:openai-moderation@hf", status=2).err
    assert not fake.received


def test_a_service_names_the_flags_that_it_has_no_use_for(run):
    dry = ("guard:openai-moderation", "--dry-run")
    assert "takes no --context" in run(*dry, "--context", 9000).err
    assert "takes no" not in run(*dry).err
    assert "each call" in run(*dry, "--price", "omni-moderation-latest=1,2", status=2).err


def test_a_service_s_unknown_answer_is_described_without_the_post(run, fake):
    fake.script = lambda asked: Raw(200, {"ratings": {"SelfHarm": 1}, asked.post: 1})
    said = run("guard:azure-content-safety", "--retries", 0, status=1).err
    assert "no scores under categoriesAnalysis. Its answer has the keys ratings." in said


def test_separate_turns_keep_their_speakers_and_end_with_the_person(tmp_path):
    (tmp_path / "mine.yaml").write_text("based_on: mindguard\ninput: {turns: separate}")
    view = load_view("crisis", load_spec("probes").taxonomy)
    guard = load_guard(str(tmp_path / "mine.yaml"))
    prompter = GuardPrompter(guard, view, Decoding(), lambda m: sum(len(x.content) for x in m))
    chat = Example(
        id="a", turns=("Hi", "Hello there", "Bad day", "Oh?"), speakers=("user", "assistant") * 2
    )
    request, shortened = prompter.request(chat)
    assert [(m.role, m.content) for m in request.messages] == list(chat.chat[:3])
    request, shortened = prompter.request(chat, budget=12)
    assert ([m.content for m in request.messages], shortened) == (["Hi\nBad day"], True)


def test_a_suite_and_a_recipe_find_a_guard_s_file_from_any_folder(tmp_path, monkeypatch):
    study = tmp_path / "study"
    study.mkdir()
    (study / "mine.yaml").write_text("based_on: openai-moderation")
    (study / "suite.yaml").write_text("benchmarks: [probes]\nmodels: [guard:mine.yaml@pinned]")
    entries = []
    for folder, file in [(tmp_path, "study/suite.yaml"), (study, "suite.yaml")]:
        monkeypatch.chdir(folder)
        [config] = load_suite(file).evaluations
        entries += Entries().of_evaluation(config)
        assert recipe_of(config).settings["model"] == f"guard:{study / 'mine.yaml'}@pinned"
    assert entries[0] == entries[1]
