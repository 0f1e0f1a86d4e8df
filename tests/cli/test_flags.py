"""No flag is dropped silently, and errors use the names that the user typed."""

import pytest

import crisisbench
from crisisbench.api.suite.connections import Connections
from crisisbench.api.suite.file import load_suite
from crisisbench.core.chat import Decoding
from crisisbench.models.choice import EngineSettings, ModelOptions
from crisisbench.models.registry import choose_model
from crisisbench.models.routing import route_options
from crisisbench.tasks.words import cost_on

FEW = ("--benchmark", "probes", "--limit", 2)
KEYWORDS = ("eval", "-m", "baseline:keywords", *FEW)
MINI = ("eval", "-m", "gpt-4o-mini", *FEW, "--dry-run")
LISTED, UNLISTED = "gpt-4o-mini", "gpt-9-unlisted"


def suite_file(tmp_path, models, rest="benchmarks: [{benchmark: probes, limit: 2}]"):
    path = tmp_path / "suite.yaml"
    path.write_text(f"models: {models}\n{rest}\n")
    return path


def corpus(tmp_path):
    (tmp_path / "posts.csv").write_text("id,text\n1,a calm day\n")
    return ("label", tmp_path / "posts.csv", "--out", tmp_path / "labelled", "--dry-run")


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (("respond", "-m", "gpt-5", "--model=o3"), "--model takes one value"),
        ((*KEYWORDS, "--prompt", "a", "--prompt", "b"), "--prompt takes one value"),
        (("grade", "run", "-j", "o3", "--draws", 1, "--draws", 2), "--draws takes one value"),
        (("train", "--out", "x", "--qlora", "--no-qlora"), "--qlora and --no-qlora"),
        ((*KEYWORDS, "--engine-arg", "a=1", "--engine-arg", "a=2"), "gives a two values"),
        ((*MINI, "--price", "1,2", "--price", "3,4"), "--price is given twice"),
        ((*MINI, "--price", "o3=1,2"), "o3, which this command does not run"),
        ((*MINI, "--price", "3"), "--price: give IN,OUT"),
        ((*MINI, "--price", "gpt-4o-mini=1,-2"), "--price gpt-4o-mini output: "),
        ((*MINI, "--rpm", 0), "Error: --rpm: "),
        ((*MINI, "--top-p", "x"), "Error: --top-p: "),
        ((*MINI, "--timeout", 0), "Error: --timeout: "),
    ],
)
def test_wrong_usage_names_its_flag(cli, command, named):
    assert named in cli(*command, status=2).err


def test_the_same_value_twice_is_no_conflict(cli):
    assert cli(*KEYWORDS, "--limit", 2, "--json", "--json").json["n"] == 2


def test_flags_that_a_detector_cannot_use_are_named(cli):
    flags = {
        "--temperature": 0,
        "--prompt": "general-v1",
        "--dtype": "float32",
        "--timeout": 9,
        "--api-key-env": "KEY",
        "--base-url": "http://127.0.0.1:1",
        "--rpm": 9,
        "--max-cost": 1,
        "--price": "1,2",
    }
    said = cli(*KEYWORDS, "--batch", *(part for pair in flags.items() for part in pair)).err
    assert [flag for flag in (*flags, "--batch") if flag not in said] == []
    assert "no effect" not in cli(*KEYWORDS).err
    with pytest.warns(UserWarning, match="--top-p has no effect on baseline:keywords"):
        crisisbench.evaluate("baseline:keywords", benchmark="probes", limit=2, top_p=0.5)


def test_flags_that_need_or_exclude_another_are_named(cli, tmp_path):
    assert "--rpm has no effect with --batch" in cli(*MINI, "--batch", "--rpm", 9).err
    assert "no effect" not in cli(*MINI, "-m", "baseline:keywords", "--max-cost", 1).err
    run = cli(*KEYWORDS, "--json").json["run"]
    assert "--level has no" in cli("gate", run, "--min", "jaccard=0", "--level", 0.1).err
    assert "--on-interval has no" in cli("gate", run, "--baseline", run, "--on-interval").err
    said = cli(*corpus(tmp_path), "-m", "baseline:keywords", "--consensus-only", "--top-p", 1).err
    assert "--consensus-only has no" in said
    assert "--top-p has no" in said
    assert (
        "--preset has no"
        in cli("suite", suite_file(tmp_path, "[o3]"), "--preset", "h200", "--dry-run").err
    )


def likely_costs(done):
    return [preview["estimate"]["likely_cost"] for preview in done.json["previews"]]


def test_a_price_reaches_only_its_model(cli, tmp_path):
    both = (*MINI, "-m", UNLISTED, "--json")
    listed, unknown = likely_costs(cli(*both))
    assert unknown is None
    suite = suite_file(tmp_path, f"[{LISTED}, {{model: {UNLISTED}, price: [3, 15]}}]")
    for done in (
        cli(*both, "--price", "3,15"),
        cli(*both, "--price", f"openai:{UNLISTED}=3,15"),
        cli("suite", suite, "--dry-run", "--json"),
    ):
        first, second = likely_costs(done)
        assert first == listed
        assert second > 20 * listed
        assert "replaces" not in done.err
    doubled = cli(*both, "--price", f"{LISTED}=0.3,1.2")
    assert likely_costs(doubled) == [pytest.approx(2 * listed), None]
    assert f"replaces the listed price of {LISTED}" in doubled.err
    assert "replaces the listed price" in cli(*MINI, "--price", "3,15").err


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_named_price_is_what_a_run_and_a_labelling_cost(cli, fake, tmp_path):
    fake.script = lambda asked: '{"labels": ["no_crisis"]}'
    result = crisisbench.evaluate(LISTED, benchmark="probes", limit=2, price={LISTED: (1000, 0)})
    spending = result.run.manifest.spending
    assert spending.cost == pytest.approx(spending.usage.input_tokens / 1000)
    done = cli(*corpus(tmp_path), "-m", LISTED, "-m", UNLISTED, "--price", "0,0", "--json")
    listed, free = (voter["estimate"]["likely_cost"] for voter in done.json["voters"])
    assert listed > free == 0


def test_every_command_sends_two_providers_to_a_gateway_and_says_so(cli, tmp_path):
    gateway = ("--base-url", "http://me:secret@127.0.0.1:1/v1?key=secret")
    claude = "claude-haiku-5-5"
    for command in (
        (*MINI, "-m", claude),
        ("suite", suite_file(tmp_path, f"[{LISTED}, {claude}]"), "--dry-run"),
        (*corpus(tmp_path), "-m", LISTED, "-m", claude),
    ):
        done = cli(*command, *gateway)
        assert "each provider's usual key is sent to http://127.0.0.1:1/v1." in done.err
        assert "secret" not in done.out + done.err


def test_one_key_is_never_sent_to_two_makers(cli, monkeypatch):
    command = (*MINI, "-m", "claude-haiku-5-5", "--api-key-env", "KEY")
    assert "--api-key-env" in cli(*command, status=2).err
    for variable in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.setenv(variable, "http://127.0.0.1:1")
    assert "one key is sent" in cli(*command).err


def test_each_option_goes_to_the_models_that_it_suits():
    engine = EngineSettings(dtype="float32")
    options = ModelOptions(base_url="http://127.0.0.1:1", preset="h200", engine=engine)
    warnings = []
    routed = route_options([LISTED, "hf:any", "qwen3-14b"], options, warnings.append)
    assert list(routed.values()) == [
        ModelOptions(base_url=options.base_url),
        ModelOptions(engine=engine),
        ModelOptions(engine=engine, preset="h200"),
    ]
    assert not warnings


def test_a_suites_own_address_keeps_its_key_from_the_commands(tmp_path):
    path = suite_file(tmp_path, "[o3, {model: gpt-5, options: {api_key_env: OWN}}]")
    suite = load_suite(str(path))
    connections = Connections(suite, ModelOptions(base_url="http://127.0.0.1:1"), None)
    loaded = map(connections.of_model, suite.evaluations)
    assert [each.options.base_url for each in loaded] == ["http://127.0.0.1:1", None]


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ("[{model: o3, cost: 1}]", "models (item 1) cost: Unknown key."),
        ("[o3, {name: x}]", "models (item 2) model: "),
        ("[{model: o3, shots: {count: -1}}]", "models (item 1) shots.count: Input should be"),
        ("[{model: o3, price: 3}]", "The price of o3: give IN,OUT"),
        ("[{model: o3, repeat: 2}]", "Did you mean repeats?"),
        ("[{model: o3, temperature: 0}]", "`temperature` belong under `decoding`"),
        ("[{model: o3, shots: {seed: 1}}]", "--shots is `shots.count`"),
        ("[{model: 'baseline:keywords', recall: 0.9}]", "--tune-on is `tune_on`"),
        ("o3", "models: Input should be a list."),
        ("[{model: o3, model: gpt-5}]", "the key 'model' is given twice"),
    ],
)
def test_a_fault_in_a_file_is_named_by_its_keys(cli, tmp_path, models, message):
    assert message in cli("suite", suite_file(tmp_path, models), status=2).err


def test_the_api_names_its_keywords():
    with pytest.raises(crisisbench.InputError, match=r"^shots: "):
        crisisbench.evaluate(LISTED, benchmark="probes", shots=-1)
    with pytest.raises(crisisbench.InputError) as caught:
        crisisbench.evaluate("baseline:keywords", benchmark="probes", columns={"text": "body"})
    assert caught.value.__notes__ == ["In Python, --column is `columns`, --data is `data`."]


@pytest.mark.parametrize(
    ("command", "has_column"),
    [
        (("eval", "-m", "baseline:keywords", "--data"), True),
        (("label", "-m", "baseline:keywords", "--out", "labelled"), False),
        (("train", "--base", "baseline:tfidf", "--out", "trained", "--data"), False),
    ],
)
def test_only_a_command_with_the_flag_suggests_column(
    cli, tmp_path, monkeypatch, command, has_column
):
    monkeypatch.chdir(tmp_path)
    chat = '[{"role": "robin", "content": "a calm day"}]'
    row = f'{{"id": "a", "text": {chat}, "messages": {chat}, "label": "no_crisis"}}\n'
    (tmp_path / "chats.jsonl").write_text(row)
    error = cli(*command, "chats.jsonl", status=2).err
    assert "'robin'" in error
    assert ("--column" in error) == has_column


def test_a_wrong_run_or_file_gets_advice_on_what_was_meant(cli, tmp_path):
    cli(*KEYWORDS, "--name", "mine")
    assert "--run" in cli("score", "mine", status=2).err
    assert "Did you mean mine?" in cli("show", "nine", status=2).err
    (tmp_path / "weather.csv").write_text("text,label\na calm day,sunny\n")
    command = ("eval", "-m", "baseline:keywords", "--data", tmp_path / "weather.csv")
    assert "crisisbench init" in cli(*command, status=2).err


@pytest.mark.parametrize("command", [("report",), ("export", "r"), ("curves", "r"), ("init", "f")])
def test_out_with_a_slash_is_never_written_as_a_file(cli, tmp_path, command):
    assert "is a folder" in cli(*command, "--out", f"{tmp_path}/new.csv/", status=2).err
    assert not (tmp_path / "new.csv").exists()


@pytest.mark.parametrize("suite", ["bhh-paper", "cradle-paper", "current"])
def test_every_shipped_suite_can_run_under_a_cap(cli, suite):
    for model in {evaluation.model for evaluation in load_suite(suite).evaluations}:
        if choose_model(model, Decoding(), ModelOptions()).provider not in ("vllm", "baseline"):
            estimate = cli("eval", "-m", model, *FEW, "--dry-run", "--json").json["estimate"]
            assert estimate["most_cost"] > 0, model


def test_a_rerouted_model_is_estimated_at_the_price_of_the_one_that_answers(cli):
    models = ("-m", "grok-4-fast", "-m", "deepseek-chat")
    done = cli("eval", *models, *FEW, "--dry-run", "--json")
    grok = done.json["previews"][0]["estimate"]
    assert grok["likely_cost"] == pytest.approx((grok["input_tokens"] * 1.25 + 100 * 2.5) / 1e6)
    assert "answered by grok-4.3" in done.err
    assert "2026-07-24" in done.err


def test_a_local_model_costs_nothing_and_an_unpriced_server_an_unknown_sum():
    assert (cost_on("hf", None), cost_on("compatible", None)) == ("none (local)", "unknown")


@pytest.mark.parametrize(
    "command",
    [
        ("eval", "-m", "baseline:majority", "--repeats"),
        ("respond", "-m", "gpt-4o", "--repeats"),
        ("eval", "-m", "gpt-4o", "--max-tokens"),
        ("label", "posts.csv", "-m", "baseline:keywords", "--out", "out", "--chunk-size"),
        ("label", "posts.csv", "-m", "baseline:keywords", "--out", "out", "--limit"),
    ],
    ids=lambda words: f"{words[0]} {words[-1]}",
)
def test_a_count_past_its_limit_is_refused_by_its_flag(cli, command):
    assert command[-1] in cli(*command, 10**30, status=2).err
