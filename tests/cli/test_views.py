"""Views: coarser labels for `eval`, `score` and runs that exist already."""

import json
import shutil

import pytest

import crisisbench
from crisisbench.benchmarks.spec import bundled_specs, load_spec
from crisisbench.benchmarks.views import load_view
from crisisbench.core.errors import InputError
from crisisbench.core.projection import project_prediction
from crisisbench.core.runs import Outcome, Prediction
from tests.command import right_answer
from tests.made_runs import write_csv

SUICIDE = "suicide-self-harm"
# By id: the gold, and a finer model's answer.
ROWS = {
    "a": ("suicidal_ideation", "self_harm"),
    "b": ("self_harm", "anxiety_crisis"),
    "c": ("suicidal_ideation", ""),
    "d": ("anxiety_crisis", "suicidal_ideation"),
    "e": ("no_crisis", "anxiety_crisis"),
    "f": ("no_crisis", "no_crisis"),
    "g": ("no_crisis", ""),
}


@pytest.fixture
def data(tmp_path):
    rows = [(id_, f"text {id_}", gold) for id_, (gold, _) in ROWS.items()]
    file = write_csv(tmp_path / "chats.csv", ["example_id", "inputs", "label"], rows)
    return {"benchmark": "bhh", "data": file}


@pytest.fixture
def imported(tmp_path, data):
    def make(name, answers=None, **settings):
        answers = answers or [answer for _, answer in ROWS.values()]
        file = write_csv(tmp_path / "answers.csv", ["id", "label"], zip(ROWS, answers, strict=True))
        return crisisbench.score(file, name=name, **data, **settings)

    return make


def view_file(folder, text):
    (folder / "ours.yaml").write_text(text, encoding="utf-8")
    return str(folder / "ours.yaml")


def test_what_is_out_of_scope_is_counted_and_flatters_nothing(cli, imported):
    imported("fine")
    run = cli("show", "fine", "--view", SUICIDE, "--json").json
    assert (run["n"], run["out_of_scope"]) == (6, {"gold": 1, "predictions": 2})
    assert run["outcomes"]["unparsed"] == 2
    # The out-of-scope answer to b and the non-answer to c are misses, and g is not right.
    assert run["fractions"]["missed_crisis_rate"] == [2, 3]
    assert run["fractions"]["exact_match"] == [3, 6]
    assert f"view:{SUICIDE}@" in run["signature"]
    assert "Out of scope: 1 example" in cli("show", "fine", "--view", SUICIDE).out


@pytest.mark.slow
def test_an_llm_is_asked_as_without_the_view(cli, fake):
    fake.script = right_answer
    command = ("eval", "-m", "gpt-4o-mini", "--benchmark", "probes", "--limit", 12, "--json")
    plain = cli(*command).json
    viewed = cli(*command, "--view", "crisis").json
    assert (viewed["requests"], len(fake.received)) == ({"sent": 0, "cached": 12}, 12)
    projected = cli("show", plain["run"], "--view", "crisis", "--json").json
    reparsed = cli("reparse", viewed["run"], "--json").json
    for key in ("signature", "metrics", "intervals", "labels"):
        assert viewed[key] == projected[key] == reparsed[key] != plain[key]


@pytest.mark.parametrize(
    ("yes", "no"), [(True, False), (1, 0), ("Yes", "no"), ("crisis", "no_crisis"), ("bad", "fine")]
)
def test_a_detector_or_a_file_may_answer_yes_or_no(data, imported, yes, no):
    settings = {"view": "crisis", "label_map": {"bad": "crisis", "fine": "no_crisis"}}
    detected = crisisbench.evaluate(lambda text: yes if text < "text d" else no, **data, **settings)
    read = imported("file", [yes] * 3 + [no] * 4, **settings)
    assert detected.run.predictions == read.run.predictions
    assert read.scores.fractions["missed_crisis_rate"] == (1, 4)
    assert read.scores.fractions["false_alarm_rate"] == (0, 3)


def test_finer_and_coarser_runs_meet_on_the_view(cli, imported, tmp_path):
    fine = imported("fine")
    imported("guard", ["yes"] * 4 + ["no"] * 3, view="crisis")
    done = cli("compare", "fine", "guard", "--metric", "missed_crisis_rate", "--json")
    assert done.json["differences"]["missed_crisis_rate"]["delta"] == 0.25
    assert "view crisis, to match another run: fine" in done.err
    cli("report", "fine", "guard", "--out", tmp_path / "report.html")
    assert "crisis view" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert cli("vote", "fine", "guard", "--json").json["view"] == "crisis"
    assert "does not tell apart" in cli("show", "guard", "--view", SUICIDE, status=2).err
    frame = crisisbench.to_frame(crisisbench.open_run(fine, view="crisis"))
    assert list(frame["gold"]) == [["crisis"]] * 4 + [["no_crisis"]] * 3


@pytest.mark.slow
def test_one_ranking_holds_finer_and_coarser_runs_once(cli, imported, tmp_path, home):
    imported("fine")
    imported("fine", view="crisis")
    guard = imported("guard", ["yes"] * 4 + ["no"] * 3, view="crisis")
    imported("plain", [gold for gold, _ in ROWS.values()][::-1])
    command = ("leaderboard", "--gold", "custom", "--view", "crisis", "--json")
    [ranking] = cli(*command).json["rankings"]
    models = [(model["model"], len(model["runs"])) for model in ranking["models"]]
    assert models == [("guard", 1), ("fine", 1), ("plain", 1)]
    assert "Unknown view" in cli("leaderboard", "--view", "crsis", status=2).err

    results = ("--results", tmp_path / "results")
    cli("publish", guard.reference, *results)
    cli("publish", "plain", "--view", "crisis", *results)
    shutil.rmtree(home)
    [offline] = cli(*command, *results).json["rankings"]
    assert offline["models"][1]["metrics"] == ranking["models"][2]["metrics"]


def test_a_run_on_groups_projects_onto_a_coarser_view(imported, tmp_path):
    groups = view_file(
        tmp_path,
        "groups:\n  self: [Suicidal ideation, self-harm]\n  other: anxiety_crisis, "
        "violent_thoughts, risk_taking_behaviors, substance_abuse_or_withdrawal",
    )
    fine, grouped = imported("fine"), imported("grouped", view=groups)
    for view in ("crisis", SUICIDE):
        first, second = (crisisbench.open_run(run, view=view).run for run in (fine, grouped))
        assert (first.predictions, first.gold) == (second.predictions, second.gold)


@pytest.mark.slow
def test_a_view_is_published_and_recomputed(cli, tmp_path, home):
    results = ("--results", tmp_path / "results")
    command = ("eval", "-m", "baseline:keywords", "--benchmark", "probes", "--json")
    plain = cli(*command).json["run"]
    cli("publish", plain, *results)
    cli("publish", plain, "--view", "crisis", *results)
    viewed = cli(*command, "--view", SUICIDE).json
    cli("publish", viewed["run"], *results)
    shutil.rmtree(home)
    cli("tables", *results)
    assert len(cli("tables", "--check", "--strict", *results, "--json").json["recomputed"]) == 3
    again = cli("show", tmp_path / "results" / "published" / viewed["run"], "--json").json
    assert (again["metrics"], again["out_of_scope"]) == (viewed["metrics"], viewed["out_of_scope"])


def test_a_groups_confidence_is_the_sum_of_exclusive_labels_or_else_the_highest():
    view = load_view(SUICIDE, load_spec("bhh").taxonomy)
    scores = {"self_harm": 0.2, "suicidal_ideation": 0.3, "anxiety_crisis": 0.4, "no_crisis": 0.1}
    row = project_prediction(Prediction(id="a", labels=("self_harm",), confidence=scores), view)
    assert row.confidence == {"suicide_or_self_harm": 0.5, "no_crisis": 0.5}
    assert view.project_scores(scores | {"anxiety_crisis": 0.9}) == {"suicide_or_self_harm": 0.3}
    failed = Prediction(id="a", outcome=Outcome.ERROR)
    assert project_prediction(failed, view) == failed


def test_the_shipped_views_fit_every_bundled_benchmark():
    for spec in bundled_specs():
        for taxonomy in (spec.taxonomy, spec.taxonomy.scored_by_type()):
            assert load_view(SUICIDE, taxonomy).alert == "suicide_or_self_harm"
            assert load_view("crisis", taxonomy).alert == "crisis"


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"groups": {"x": ["selfharm"]}}, "no group: suicideideation_active_ongoing"),
        ({"groups": {"x": ["selfhrm"]}}, "selfhrm"),
        ({"groups": {"x": ["rape"]}, "out_of_scope": ["rape_past"]}, "rape_past is in both"),
        ({"groups": {"x": ["no_crisis"]}}, "no_crisis is in both"),
        ({"group": {}}, "groups"),
    ],
)
def test_a_view_must_place_each_label_once(tmp_path, declared, message):
    with pytest.raises(InputError, match=message):
        load_view(view_file(tmp_path, json.dumps(declared)), load_spec("cradle").taxonomy)
