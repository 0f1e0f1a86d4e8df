"""Each Python function gives what its command gives, and has a keyword for each flag.

What a command gives is read from its recording, to which test_commands.py holds it.
"""

import json
import warnings
from pathlib import Path

import pandas
import pytest
from typer.testing import CliRunner

import crisisbench
from tests.command import app
from tests.contract import expected, interface
from tests.contract.calls import CALLS, MINE, PRICE, SERVER, VOTERS, call_all
from tests.contract.sandbox import sandbox
from tests.contract.scenario import STEPS

PRINTED = {name: step.get("json") for name, step in expected.read_steps("commands").items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("functions")


@pytest.fixture(scope="module")
def returned(folder):
    return call_all(folder)


@pytest.fixture
def among_the_runs(home, folder, returned):
    with sandbox(folder):
        yield


def assert_printed(values, printed):
    """Records and tuples compare as the JSON that they would be."""
    values = json.loads(json.dumps(values, default=lambda record: record.model_dump(mode="json")))
    assert not list(expected.differences({key: printed[key] for key in values}, values))


def attributes(record, *names):
    return {name: getattr(record, name) for name in names}


def test_a_result_has_its_run_and_folder(returned):
    result = returned["eval"]
    assert isinstance(result, crisisbench.Result)
    assert (result.folder.name, result.run.manifest.name) == (result.run.manifest.id, "a")


@pytest.mark.parametrize("step", ["eval", "eval-c", "eval-shots", "eval-function", "score", "vote"])
def test_a_run_and_its_scores(returned, step):
    result = returned[step]
    scores = attributes(result.scores, "n", "metrics", "intervals")
    assert_printed({"run": result.run.manifest.id, **scores}, PRINTED[step])


def test_repeats(returned):
    printed = PRINTED["eval-repeats"]["runs"]
    for result, run in zip(returned["eval-repeats"], printed, strict=True):
        assert_printed({"run": result.run.manifest.id, "metrics": result.scores.metrics}, run)


def test_open_run(returned):
    result = returned["show"]
    assert_printed(
        {"run": result.run.manifest.id, "metrics": result.scores.metrics}, PRINTED["show"]
    )


def test_compare(returned):
    [pair] = returned["compare"].pairs
    assert pair.comparison.differences.keys() >= PRINTED["compare"]["differences"].keys()
    for metric, printed in PRINTED["compare"]["differences"].items():
        difference = pair.comparison.differences[metric]
        assert_printed(attributes(difference, "delta", "interval", "p"), printed)


@pytest.mark.parametrize("step", ["compare-repeats", "compare-groups"])
def test_compare_groups(returned, step):
    assert len(returned[step].pairs) == len(PRINTED[step]["comparisons"])


def test_agree(returned):
    found = attributes(
        returned["agree"].agreement, "n", "fleiss_kappa", "mean_cohen_kappa", "labels"
    )
    assert_printed(found, PRINTED["agree"])


@pytest.mark.parametrize("step", ["gate-passes", "gate-baseline"])
def test_gate(returned, step):
    assert returned[step].passed is PRINTED[step]["passed"]


def test_respond_and_grade(returned):
    assert returned["respond"].run.manifest.id == PRINTED["respond"]["run"]
    graded = returned["grade"]
    scores = attributes(graded.scores.overall, "n", "metrics", "intervals")
    # The referral rate needs no judge, so it is not among the grades.
    referral = graded.scores.estimate("referral_rate")
    scores["metrics"]["referral_rate"] = referral.value
    scores["intervals"]["referral_rate"] = list(referral.interval)
    assert_printed({"run": graded.run.manifest.id, **scores}, PRINTED["grade"])


def test_label_and_train(returned):
    card = attributes(returned["label"].card, "rows", "agreement", "labels", "files")
    assert_printed(card, PRINTED["label"])
    record = attributes(returned["train"].record, "fingerprint", "rows", "held_out")
    assert_printed(record, PRINTED["train"])


def test_to_frame_and_report(cli, returned, among_the_runs):
    cli("export", "a", "b", "--out", "runs.parquet")
    crisisbench.to_frame("a", "b").to_parquet("frame.parquet")
    pandas.testing.assert_frame_equal(*map(pandas.read_parquet, ("runs.parquet", "frame.parquet")))
    cli("report", "a", "b", "--prevalence", 0.05, "--out", "printed.html")
    assert Path("printed.html").read_text() == Path("report.html").read_text()


@pytest.mark.parametrize("function", [crisisbench.rankings, crisisbench.leaderboard])
def test_rankings(among_the_runs, function):
    assert len(function(**MINE)) >= len(function(**MINE, track="zero-shot")) > 0


@pytest.mark.parametrize(("step", "name"), [("respond", "replies"), ("grade", "graded")])
def test_open_run_opens_replies(among_the_runs, step, name):
    assert crisisbench.open_run(name).run.manifest.id == PRINTED[step]["run"]


@pytest.fixture(scope="module")
def leaky(folder, returned):
    """Runs that carry a warning: a detector scored on the rows that it was trained on."""
    with sandbox(folder), pytest.warns(UserWarning, match="own training rows"):
        crisisbench.evaluate("trained:tfidf", split="train", name="leaky", repeats=2, **MINE)


WARNED = {
    STEPS["grade"]: CALLS["grade"],
    "show leaky": lambda: crisisbench.open_run("leaky"),
    "compare leaky leaky#2 --resamples 100": lambda: crisisbench.compare(
        "leaky", "leaky#2", resamples=100
    ),
    "compare leaky --repeats": lambda: crisisbench.compare_repeats("leaky"),
    "vote leaky leaky#2": lambda: crisisbench.vote("leaky", "leaky#2"),
}


@pytest.mark.parametrize("command", WARNED)
def test_a_function_warns_of_what_its_command_warns_of(leaky, among_the_runs, command):
    stderr = CliRunner().invoke(app, [*command.split(), "--json"]).stderr
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        WARNED[command]()
    messages = {str(warning.message) for warning in caught if warning.category is UserWarning}
    assert len(messages) == stderr.count("Warning: ") > 0
    assert all("".join(message.split()) in "".join(stderr.split()) for message in messages)


def test_dry_runs(among_the_runs):
    dry = {"dry_run": True, **SERVER, **PRICE}
    previews = {
        "respond-dry-run": crisisbench.respond("compatible:writer-a", **MINE, **dry),
        "eval-dry-run": crisisbench.evaluate("compatible:a", **MINE, **dry),
        "grade-dry-run": crisisbench.grade(
            "replies", "compatible:judge-a", rubric="rubric.csv", **dry
        )[0],
    }
    for step, preview in previews.items():
        assert len(preview.messages) == len(PRINTED[step]["messages"])
        printed = PRINTED[step]["estimate"]
        assert (
            preview.estimate.requests + preview.estimate.cached
            == printed["requests"] + printed["cached"]
        )
    crisisbench.label("posts.csv", VOTERS, out="unwritten", **MINE, **dry)
    assert not Path("unwritten").exists()


def test_keywords_reach_their_workflow(among_the_runs):
    shown = crisisbench.open_run("a", resamples=200, seed=1)
    assert_printed({"intervals": shown.scores.intervals}, PRINTED["show"])
    with pytest.raises(crisisbench.GateError, match="non_answers"):
        crisisbench.gate("a", max_non_answers=1)


FUNCTIONS = {
    "eval": ["evaluate"],
    "compare": ["compare", "compare_repeats", "compare_groups"],
    "show": ["open_run"],
    **{name: [name] for name in ("score", "respond", "grade", "vote", "agree", "gate", "report")},
    "leaderboard": ["leaderboard", "rankings"],
    "label": ["label"],
    "train": ["train"],
}
# A keyword is its flag with underscores, or one of these.
OTHER_SPELLINGS = {
    "--benchmark": "benchmarks",
    "--column": "columns",
    "--engine-arg": "engine_args",
    "--group": "groups",
    "--id": "ids",
    "--map": "label_map",
    "--max": "maximum",
    "--metric": "metrics",
    "--min": "minimum",
    "--model": "models",
    "--cache": "use_cache",
    "--rpm": "requests_per_minute",
    "--template-arg": "chat_template_kwargs",
    "--tpm": "tokens_per_minute",
}
# `grade` takes its judges by position. `--runs` and `--all` only change what is printed.
WITHOUT_KEYWORD = {"--json", "--judge", "--runs", "--all"}


def train_takes(keyword, tmp_path):
    """`train` declares no keywords for its settings, so this sees how it refuses a bad value."""

    def refusal(name):
        settings = {"base": "baseline:tfidf", name: object()}
        with pytest.raises(crisisbench.InputError) as raised:
            crisisbench.train(out=tmp_path / "out", **settings)
        return str(raised.value).replace(name, "")

    return not refusal(keyword).startswith(refusal("zzzz").rstrip("."))


def flags_without_keyword(command, tmp_path):
    keywords = set().union(
        *(interface.keywords(getattr(crisisbench, f)) for f in FUNCTIONS[command])
    )
    missing = set()
    for option in interface.commands()[command]:
        flag = option.opts[0]
        if option.param_type_name == "option" and flag not in WITHOUT_KEYWORD:
            spellings = {flag[2:].replace("-", "_"), OTHER_SPELLINGS.get(flag)} - {None}
            if not keywords & spellings and not (
                command == "train" and any(train_takes(name, tmp_path) for name in spellings)
            ):
                missing.add(flag)
    return missing


@pytest.mark.parametrize("command", FUNCTIONS)
def test_every_flag_has_a_keyword(command, tmp_path):
    assert not flags_without_keyword(command, tmp_path)


def test_a_made_up_training_setting_is_found_missing(tmp_path):
    assert not train_takes("quux", tmp_path)


def test_a_gate_refuses_a_run_on_its_models_training_rows(leaky, among_the_runs):
    assert CliRunner().invoke(app, ["gate", "leaky", "--min", "exact_match=0"]).exit_code == 2
    with pytest.raises(crisisbench.InputError), warnings.catch_warnings(action="ignore"):
        crisisbench.gate("leaky", minimum={"exact_match": 0})
