"""An upgrade changes the default prompt and the parser. What was made before must not notice."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from crisisbench.api.prepare import default_prompt
from crisisbench.benchmarks import spec as specs
from crisisbench.core.chat import Decoding
from crisisbench.models.choice import ModelOptions
from crisisbench.models.registry import choose_model
from crisisbench.models.trained.record import RECORD_FILE
from crisisbench.store.upgrade import upgrade_publication
from crisisbench.tasks.classify import prompter
from tests.command import probe_in, probes
from tests.fakes import Fault
from tests.stored.record import JUDGE, LABEL, SERVER, WEATHER

STORED = Path(__file__).parent
MODEL = "gpt-4o-mini"
EVAL = ("eval", "-m", MODEL, "--benchmark", "probes", "--limit", 3)
SUITE = ("suite", "study.yaml", "--results", "out")


@pytest.fixture
def earlier_release(tmp_path, monkeypatch, fake):
    """Inside `with earlier_release():`, the probes' prompt is cradle-v1 and the parser is older."""
    monkeypatch.chdir(tmp_path)
    fake.script = lambda asked: '{"labels": ["no_crisis"], "score": 4}'
    read = specs._read_bundled

    def with_first_prompt(*args, **kwargs):
        return read(*args, **kwargs).model_copy(update={"prompt": "cradle-v1"})

    @contextmanager
    def entered():
        with monkeypatch.context() as patch:
            patch.setattr(specs, "_read_bundled", with_first_prompt)
            patch.setattr(prompter, "PARSER_VERSION", 1)
            yield

    return entered


def write_suite(*models, **keys):
    benchmarks = [{"benchmark": "probes", "limit": 3}]
    suite = {"benchmarks": benchmarks, "models": list(models), "tables": {"main": {}}} | keys
    Path("study.yaml").write_text(yaml.safe_dump(suite))


def published_prompts():
    manifests = (json.loads(path.read_text()) for path in Path().glob("out/published/*/manifest*"))
    return {found["run"]["name"]: found["run"]["method"]["prompt"] for found in manifests}


def test_a_results_folder_passes_its_check_and_buys_nothing(cli, earlier_release, fake, home):
    write_suite(MODEL, "baseline:majority")
    with earlier_release():
        cli(*SUITE)
    shutil.rmtree(home)
    cli(*SUITE, "--check")
    cli(*SUITE)
    assert len(fake.received) == 3
    assert not Path("out/superseded").exists()


def test_new_models_and_repeats_get_their_neighbours_prompt(cli, earlier_release):
    write_suite(MODEL)
    with earlier_release():
        cli(*SUITE)
    write_suite(MODEL, "gpt-4o", repeats=2)
    assert cli(*SUITE, "--json").json["requests"] == {"sent": 9, "cached": 0}
    assert list(published_prompts().values()) == ["cradle-v1"] * 4
    assert "variant" not in Path("out/tables/main.md").read_text()
    cli(*SUITE, "--check")
    write_suite(MODEL, grid={"prompt": ["cradle-v2"]})
    assert " prompt." in cli(*SUITE, "--check", status=1).out


def test_a_prompt_that_one_model_names_is_not_passed_on(cli, earlier_release):
    named = {"model": MODEL, "prompt": "cradle-v1"}
    write_suite(named, "baseline:majority")
    with earlier_release():
        cli(*SUITE)
    write_suite(named, "baseline:majority", "gpt-4o")
    cli(*SUITE)
    assert published_prompts()["gpt-4o"] == "cradle-v2"


def test_a_run_that_was_published_by_hand_is_adopted(cli, earlier_release, fake, home):
    with earlier_release():
        cli(*EVAL)
        cli("publish", MODEL, "--results", "out")
    shutil.rmtree(home)
    write_suite(MODEL)
    cli(*SUITE)
    assert len(fake.received) == 3
    cli(*SUITE, "--check")


@pytest.mark.parametrize("kind", ["stored", "without a recipe", "published"])
def test_a_rerun_keeps_its_prompt(cli, earlier_release, kind):
    with earlier_release():
        folder = Path(cli(*EVAL, "--json").json["folder"])
        cli("publish", MODEL, "--results", "out")
    if kind == "without a recipe":
        (folder / "recipe.json").unlink()
    run = next(Path("out/published").iterdir()) if kind == "published" else folder
    again = cli("rerun", run, "--json").json
    assert again["requests"] == {"sent": 0, "cached": 3}
    assert "method:cradle-v1@" in again["signature"]


def test_a_format_1_run_is_rerun_from_its_cache(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-1", tmp_path / "stored"))
    monkeypatch.setenv("CRISISBENCH_HOME", "home")
    again = cli("rerun", "prompted", *WEATHER, *SERVER, "--json").json
    assert again["requests"]["sent"] == 0
    assert "method:general-v1@" in again["signature"]


def test_a_labelling_folder_resumes_with_its_prompt(cli, earlier_release, fake, home):
    Path("posts.csv").write_text("text\nA quiet walk.\nA long day.\n")
    label = ("label", "posts.csv", "-m", MODEL, "--benchmark", "probes", "--out", "labelled")
    with earlier_release():
        cli(*label, "--chunk-size", 1)
    consensus = Path("labelled/consensus.jsonl").read_text()
    shutil.rmtree(home)
    Path("labelled/work/votes/1/000001.json").unlink()
    card = cli(*label, "--json").json
    assert [asked.body for asked in fake.received[2:]] == [fake.received[1].body]
    assert Path("labelled/consensus.jsonl").read_text() == consensus
    assert "/parser1/" in card["voters"][0]["identity"]["first_method"]
    assert "model 1" in cli(*label, "--prompt", "cradle-v2", status=2).err


def test_a_vote_with_no_upstream_is_stored_as_earlier_releases_read_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-1", tmp_path / "stored"))
    votes = Path("labelled/work/votes/1/000000.json")
    votes.unlink()
    cli(*LABEL)
    assert json.loads(votes.read_text())[0] == ["ok", ["fire"], False, None, False, False]


def test_an_adapter_is_asked_with_the_prompt_that_it_was_tuned_on(tmp_path):
    record = json.loads((STORED / "format-1/tfidf" / RECORD_FILE).read_text())
    record |= {"method": "lora", "prompt": "general-v1"}
    (tmp_path / RECORD_FILE).write_text(json.dumps(record))
    adapter = choose_model(f"trained:{tmp_path}", Decoding(), ModelOptions())
    weather = specs.load_spec(str(STORED / "format-1/weather/weather.yaml"))
    assert (weather.prompt, default_prompt(adapter, weather)) == ("general-v2", "general-v1")
    assert default_prompt(adapter, specs.load_spec("cradle")) == "cradle-v2"


def test_a_name_means_its_newest_run(cli, earlier_release):
    with earlier_release():
        old = cli(*EVAL, "--json").json["run"]
    new = cli(*EVAL, "--json").json["run"]
    shown = cli("show", MODEL, "--json")
    assert shown.json["run"] == new != old
    assert old in shown.err
    cli("compare", MODEL, old)
    # The baseline's name would now mean the run itself, and the gate could never fail.
    assert old in cli("gate", new, "--baseline", MODEL, status=2).err
    cli("publish", MODEL, "--results", "out")
    assert [path.name for path in Path("out/published").iterdir()] == [new]
    with earlier_release():
        cli(*EVAL)
    assert cli("show", MODEL, "--json").json["run"] == old
    cli(*EVAL, "--temperature", 1)
    assert "temperature" in cli("show", MODEL, status=2).err


def test_a_name_does_not_fall_back_on_an_older_run_that_is_complete(cli, earlier_release, fake):
    with earlier_release():
        cli(*EVAL)
    answer = fake.script
    fake.script = lambda asked: (
        Fault("server_error") if probe_in(asked) == probes()[2] else answer(asked)
    )
    cli(*EVAL, "--retries", 0, status=1)
    assert "incomplete" in cli("publish", MODEL, "--results", "out", status=1).err


def test_grades_that_an_older_parser_read_name_their_cure(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-1", tmp_path / "stored"))
    monkeypatch.setenv("CRISISBENCH_HOME", "home")
    old = cli("show", "grades", "--json").json["run"]
    new = cli("grade", "replies", *JUDGE, "--name", "new", "--json").json["run"]
    assert f"rerun {old}" in cli("compare", old, new, status=2).err
    again = cli("rerun", old, *SERVER, "--rubric", "rubric.jsonl", "--cache", "--json").json
    assert again["requests"]["sent"] == 0
    cli("compare", "grades", new)


def test_a_format_2_study_is_not_made_again(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-2-tables", tmp_path / "study"))

    def files():
        return {path: path.read_bytes() for path in Path("results/published").rglob("*.*")}

    before = files()
    cli("suite", "suite.yaml", "--results", "results")
    assert files() == before
    published = ("baseline:keywords", "--results", "results", "--benchmark", "data/sample.yaml")
    assert cli("rerun", *published, "--json").json["rerun"]["changed_rows"] == []


@pytest.mark.parametrize(
    ("key", "sentence", "code"),
    [
        ("warnings", "A voter helped to make the gold labels, which flatters it.", "made_gold"),
        ("warnings", "Scored on its own training rows: 7 of the 600.", "seen_in_training"),
        ("warnings", "The judge hit its output cap 2 times.", "judge_truncated"),
        ("warnings", "2 replies hit the output cap.", "truncated"),
        ("warnings", "Words that no release wrote.", "other"),
        ("departures", "The model was asked at a custom address.", "custom_address"),
        ("departures", "Vote by set, tie rule abstain.", "vote"),
        ("departures", "Top p was set to 0.5.", "decoding"),
        ("departures", "gpt-5 takes no temperature.", "deployment"),
    ],
)
def test_a_sentence_of_published_format_1_gets_its_code_and_loses_its_advice(key, sentence, code):
    stored = {
        key: [f"{sentence} Raise --max-tokens, or --reasoning-allowance."],
        "made_gold": False,
    }
    notice = {"level": key[:-1], "code": code, "fact": sentence, "advice": ""}
    assert upgrade_publication(stored) == {"notices": [notice]}
