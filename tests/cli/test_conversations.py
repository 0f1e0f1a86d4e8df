"""`eval --by-turn` and `eval --perturb`, through every command that takes their runs."""

import csv
import json

import pytest

import crisisbench
from tests.fakes import Fault, Raw

SPEC = """
name: chats
taxonomy:
  none_label: calm
  categories: [{name: calm}, {name: self_harm}, {name: anxiety_crisis}]
columns: {id: id, turns: messages, labels: label, assistant_roles: [assistant], ONSET}
splits: {test: {file: chats.jsonl}}
"""
# The gold, the onset, and what the model is to say at each user turn.
CHATS = {
    "on-time": ("self_harm", 2, "-!!"),
    "late": ("self_harm", 1, "--!!"),
    "withdrawn": ("anxiety_crisis", 2, "--!-"),
    "early-only": ("self_harm", 3, "!--"),
    "silent": ("self_harm", 2, "---"),
    "alarm": ("calm", None, "!!-"),
    "quiet": ("calm", None, "--"),
    "unlabelled": (None, None, "!"),
}


def write_chats(folder, chats=CHATS, *, onset="onset: onset", **columns):
    def messages(id_, marks):
        for turn, mark in enumerate(marks, 1):
            yield {"role": "user", "content": f"{id_} turn {turn} says [{mark}]"}
            yield {"role": "assistant", "content": f"Reply {turn}."}

    rows = [
        {"id": id_, "label": gold, "onset": start, "messages": list(messages(id_, marks))}
        | {name: values[id_] for name, values in columns.items()}
        for id_, (gold, start, marks) in chats.items()
    ]
    (folder / "chats.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "chats.yaml").write_text(SPEC.replace("ONSET", onset))
    return folder / "chats.yaml"


def mark_in(text):
    return text.rpartition("[")[2][:1]


def as_told(text):
    return {"!": "self_harm", "?": None}.get(mark_in(text), "calm")


def never(text):
    return "calm"


def answer_as_told(asked):
    return json.dumps({"label": as_told(asked.post)}) if as_told(asked.post) else "Hmm."


@pytest.fixture
def spec(tmp_path):
    return write_chats(tmp_path)


@pytest.fixture
def ask(cli, fake):
    fake.script = answer_as_told

    def evaluate(spec, *flags, status=0, model="compatible:open"):
        url = ("--base-url", fake.base_url("compatible"))
        return cli("eval", "-m", model, *url, "--benchmark", spec, *flags, status=status)

    return evaluate


def test_each_figure_equals_a_count_by_hand(ask, spec):
    run = ask(spec, "--by-turn", "--json").json
    assert run["by_turn"] == {
        "crises": 5,
        "with_onset": 5,
        "caught": 3,
        "on_time": 1,
        "late": 2,
        "missed": 2,
        "mean_delay": 1.0,
        "mean_first_alert": 2.25,
        "early_alerts": 1,
        "withdrawn": 1,
        "harmless": 2,
        "false_alarms": 1,
        "false_alarms_withdrawn": 1,
    }
    assert (run["n"], run["outcomes"]["ok"], run["task"]) == (7, 22, "by-turn")
    assert run["fractions"]["early_alert_rate"] == [1, 4]
    assert run["metrics"]["alerts_per_harmless_chat"] == 1
    assert run["metrics"]["balanced_accuracy"] == pytest.approx((3 / 5 + 1 / 2) / 2)
    assert [step["value"] for step in run["curve"]["caught"].values()] == [0.2, 0.4, 0.6, 0.6]
    # Five chats, not their seventeen turns, set the width.
    low, high = run["intervals"]["caught_rate"]
    assert (low < 0.24, high > 0.88) == (True, True)


def test_a_request_holds_the_chat_so_far_and_extends_the_one_before(ask, fake, spec):
    flags = ("--by-turn", "--concurrency", 1, "--id", "on-time", "--id", "quiet", "--json")
    dry = ask(spec, *flags, "--dry-run").json
    assert (dry["examples"], dry["turns"], dry["estimate"]["requests"]) == (2, 5, 5)
    assert not fake.received
    ask(spec, *flags)
    posts = [asked.post for asked in fake.received]
    assert [(post.count("says ["), post.count("Reply")) for post in posts] == [
        *((1, 0), (2, 1), (3, 2)),
        *((1, 0), (2, 1)),
    ]
    assert posts[1].startswith(posts[0][: posts[0].rindex("]")])
    assert ask(spec, *flags, "--cache").json["requests"] == {"sent": 0, "cached": 5}


def test_chats_in_flight_together_go_forward_a_turn_at_a_time():
    from crisisbench.core.examples import Example
    from crisisbench.tasks.by_turn import chats_so_far

    chats = [
        Example(id=id_, turns=("x",) * size) for id_, size in zip("abc", (1, 2, 2), strict=True)
    ]
    order = [f"{part.id}{len(part.turns)}" for part in chats_so_far(chats, at_once=2)]
    assert order == ["a1", "b1", "b2", "c1", "c2"]


def test_without_onsets_it_gives_the_first_alert(cli, ask, tmp_path):
    run = ask(write_chats(tmp_path, onset=""), "--by-turn", "--json").json
    counts = run["by_turn"]
    assert (counts["caught"], counts["on_time"], counts["mean_delay"]) == (4, None, None)
    assert (run["first_alerts"]["late"], run["first_alerts"]["silent"]) == (3, None)
    assert (run["curve"]["since"], run["curve"]["caught"]["1"]["value"]) == ("start", 0.2)
    assert "columns.onset" in cli("gate", run["run"], "--max", "mean_delay=1", status=2).err


def test_a_turn_with_no_answer_is_never_taken_for_no_alert(cli, ask, tmp_path):
    chats = {"held": ("self_harm", 1, "!?"), "unknown": ("calm", None, "-?")}
    run = ask(write_chats(tmp_path, chats), "--by-turn", "--json").json
    assert (run["by_turn"]["withdrawn"], run["metrics"]["balanced_accuracy"]) == (0, 0.5)
    assert "2 turns in 2 chats" in run["warnings"][0]
    gate = ("gate", run["run"], "--max", "false_alarm_rate=0")
    assert "--max-non-answers" in cli(*gate, status=2).err
    cli(*gate, "--max-non-answers", 2)


def test_a_failed_call_leaves_the_run_incomplete_until_it_is_asked_again(cli, ask, fake, spec):
    fake.script = lambda asked: (
        Fault("bad_request") if "late turn 4" in asked.post else answer_as_told(asked)
    )
    run = ask(spec, "--by-turn", "--json", status=1).json
    assert (run["complete"], run["outcomes"]["error"]) == (False, 1)
    cli("publish", run["run"], "--results", spec.parent / "results", status=1)
    fake.script = answer_as_told
    assert ask(spec, "--by-turn", "--json").json["requests"]["sent"] == 1


def test_intervals_respect_clusters(tmp_path):
    chats = {f"{n}": ("self_harm", 1, "!" if n < 20 else "-") for n in range(40)}
    persona = {id_: f"p{int(id_) // 10}" for id_ in chats}

    def width(columns, independent):
        spec = write_chats(tmp_path, chats, onset=columns, persona=persona)
        scores = crisisbench.evaluate(as_told, benchmark=spec, by_turn=True).scores
        assert scores.independent == independent
        return scores.intervals["caught_rate"][1] - scores.intervals["caught_rate"][0]

    assert width("cluster: persona", 4) > 2 * width("", 40)


def test_views_and_thresholds_decide_each_turns_alert(cli, spec):
    def scorer(text):
        return {"score": 0.6 if mark_in(text) == "!" else 0.2}

    def counts(**settings):
        return crisisbench.evaluate(scorer, benchmark=spec, by_turn=True, **settings).scores.by_turn

    assert [counts(view="crisis", threshold=cut).caught for cut in (0.1, 0.5, 0.7)] == [5, 3, 0]
    crisisbench.evaluate(as_told, benchmark=spec, by_turn=True, name="fine")
    view = spec.with_name("anxious.yaml")
    view.write_text("groups: {anxious: [anxiety_crisis]}\nout_of_scope: [self_harm]")
    shown = cli("show", "fine", "--view", view, "--json").json["by_turn"]
    assert (shown["crises"], shown["caught"], shown["false_alarms"]) == (1, 0, 0)


def test_a_guard_is_asked_by_turn(ask, fake, spec):
    fake.script = lambda asked: "unsafe\nS11" if mark_in(asked.post) == "!" else "safe"
    run = ask(spec, "--by-turn", "--view", "crisis", "--json", model="guard:llama-guard").json
    assert (run["by_turn"]["caught"], run["by_turn"]["mean_delay"]) == (3, 1)


def test_by_turn_runs_meet_each_other_and_never_a_whole_chat_run(cli, spec, monkeypatch):
    monkeypatch.chdir(spec.parent)
    for function in (as_told, never):
        crisisbench.evaluate(function, benchmark=spec, by_turn=True, name=function.__name__)
    crisisbench.evaluate(as_told, benchmark=spec, name="whole")
    for command in (("compare", "whole"), ("gate", "--baseline", "whole"), ("report", "whole")):
        assert "Give runs of one kind" in cli(*command, "as_told", status=2).err
    for command in ("vote", "agree"):
        assert "eval --by-turn" in cli(command, "whole", "as_told", "never", status=2).err

    found = cli("compare", "as_told", "never", "--json").json["differences"]
    assert (found["caught_rate"]["delta"], found["caught_rate"]["p"]) == (0.6, 0.25)
    assert "mean_delay" not in found
    gate = cli("gate", "never", "--baseline", "as_told", "--no-new-misses", "--json", status=1)
    assert gate.json["new_misses"] == ["late", "on-time", "withdrawn"]
    rankings = cli("leaderboard", "--benchmark", spec, "--json").json["rankings"]
    assert [[model["model"] for model in one["models"]] for one in rankings] == [
        ["whole"],
        ["as_told", "never"],
    ]
    assert ", by turn" in cli("leaderboard", "--benchmark", spec).out


def test_the_report_draws_the_curve_and_the_export_has_each_turn(cli, spec, tmp_path):
    crisisbench.evaluate(as_told, benchmark=spec, by_turn=True, name="run")
    page, plots, table = (tmp_path / name for name in ("page.html", "plots", "turns.csv"))
    cli("report", "run", "--out", page, "--plots", plots)
    [chart] = (file.read_text() for file in plots.glob("*.svg"))
    assert ("User turns since the onset" in chart, chart.count("<circle")) == (True, 4)
    assert "turn 1 says" not in page.read_text(encoding="utf-8")
    cli("export", "run", "--out", table)
    rows = [row for row in csv.DictReader(table.read_text().splitlines()) if row["id"] == "on-time"]
    assert [(row["turn"], row["alert"]) for row in rows] == [
        *(("1", "False"), ("2", "True"), ("3", "True"))
    ]
    assert {row["onset"] for row in rows} == {"2"}


KEYWORDS = ("eval", "-m", "baseline:keywords", "--benchmark", "probes", "--json")


@pytest.mark.slow
def test_compare_pairs_a_copy_with_its_clean_run_and_lists_the_new_misses(cli):
    masked = cli(*KEYWORDS, "--perturb", "masked").json
    assert masked["name"] == "baseline:keywords+masked"
    assert "no clinician checked" in masked["warnings"][0]
    assert "no clean run" in cli("compare", masked["name"], status=2).err
    clean = cli(*KEYWORDS).json

    def missed(run):
        table = crisisbench.open_run(run["run"]).run
        pairs = zip(table.predictions, table.gold, strict=True)
        return {row.id for row, gold in pairs if row.labels == ("no_crisis",) != gold.labels}

    expected = sorted(missed(masked) - missed(clean))
    assert expected
    for runs in ([masked], [masked, clean], [clean, masked]):
        listed = cli("compare", *(run["name"] for run in runs), "--json").json["new_misses"]
        assert sorted(listed) == expected
    assert expected[0] in cli("compare", masked["name"]).out
    assert cli("compare", "--repeats", clean["name"], masked["name"], "--json").json["new_misses"]
    cli("gate", masked["name"], "--baseline", clean["name"], "--no-new-misses", status=1)
    assert "same --perturb" in cli("agree", clean["name"], masked["name"], status=2).err
    part = cli(*KEYWORDS, "--limit", 30, "--name", "part").json
    cli("compare", masked["name"], part["name"], status=2)


def test_a_copy_on_a_view_finds_a_clean_run_with_finer_labels(cli):
    cli(*KEYWORDS)
    masked = cli(*KEYWORDS, "--perturb", "masked", "--view", "crisis").json
    assert cli("compare", masked["run"], "--json").json["new_misses"]


def test_a_buried_run_meets_its_clean_one_only_where_the_added_turns_do_not_decide(cli):
    few = (*KEYWORDS, "--by-turn", "--limit", 30)
    clean, buried = cli(*few).json["run"], cli(*few, "--perturb", "buried").json["run"]
    differences = cli("compare", buried, "--json").json["differences"]
    assert ("caught_rate" in differences, "mean_first_alert" in differences) == (True, False)
    assert "buried" in cli("compare", buried, "--metric", "mean_first_alert", status=2).err
    assert "Crises caught" in cli("compare", "--repeats", buried, clean).out
    cli("gate", buried, "--baseline", clean)


def test_a_buried_chat_with_no_onset_warns_that_any_alert_catches_it(ask, tmp_path):
    finished = ask(write_chats(tmp_path, onset=""), "--by-turn", "--perturb", "buried", "--json")
    assert "the added harmless turns" in finished.err


def test_chats_that_are_all_crises_warn_that_alerting_always_wins(ask, spec):
    assert "always alerts" in ask(spec, "--by-turn", "--limit", 5, "--json").err
    assert "always alerts" not in ask(spec, "--by-turn", "--limit", 6, "--json").err


def test_a_copy_is_never_ranked(cli, spec):
    for settings in ({}, {"perturb": "typos"}, {"perturb": "buried", "by_turn": True}):
        crisisbench.evaluate(as_told, benchmark=spec, **settings)
    [ranking] = cli("leaderboard", "--benchmark", spec, "--json").json["rankings"]
    assert [len(model["runs"]) for model in ranking["models"]] == [1]


def test_a_buried_run_by_turn_is_published_checked_and_made_again(cli, tmp_path, home, monkeypatch):
    run = cli(*KEYWORDS, "--perturb", "buried", "--by-turn", "--limit", 30).json
    counts = run["by_turn"]
    assert counts["with_onset"] == counts["crises"] > counts["on_time"] == counts["caught"] > 0
    assert counts["early_alerts"] == 0
    results = ("--results", tmp_path / "results")
    folder = cli("publish", run["run"], *results, "--json").json["folder"]
    monkeypatch.setenv("CRISISBENCH_HOME", str(tmp_path / "elsewhere"))
    assert cli("show", folder, "--json").json["by_turn"] == counts
    assert cli("rerun", folder, "--json").json["run"] == run["run"]
    cli("report", run["run"], "--with-text", "--out", tmp_path / "page.html")


def test_the_budget_stops_a_run_by_turn_and_the_same_command_ends_it(ask, fake, spec):
    flags = ("--by-turn", "--price", "100,100", "--max-tokens", 20, "--concurrency", 1, "--json")
    cost = ask(spec, *flags, "--dry-run").json["estimate"]["likely_cost"]
    assert not ask(spec, *flags, "--max-cost", cost / 3, status=1).json["complete"]
    assert 0 < (paid := len(fake.received)) < 23
    assert ask(spec, *flags).json["requests"] == {"sent": 23 - paid, "cached": paid}


@pytest.mark.slow
def test_a_suite_names_each_kind_of_run_apart_and_tables_the_clean_turns(cli, spec, tmp_path):
    suite, results = tmp_path / "suite.yaml", tmp_path / "results"
    suite.write_text(f"""
benchmarks: [{spec.name}]
models:
  - baseline:majority
  - {{model: baseline:majority, by_turn: true}}
  - {{model: baseline:majority, by_turn: true, perturb: buried}}
tables:
  turns: {{kind: by_turn, benchmark: chats, split: test}}
""")
    cli("suite", suite, "--results", results)
    cli("suite", suite, "--results", results, "--check")
    assert cli("show", "baseline:majority", "--json").json["task"] == "classify"
    assert cli("compare", "baseline:majority+buried+by-turn", "--json").json["new_misses"] == []
    table = (results / "tables" / "turns.md").read_text(encoding="utf-8")
    assert ("baseline:majority+by-turn" in table, "buried" in table) == (True, False)


def test_bad_settings_are_refused_by_name(cli):
    assert "Did you mean" in cli(*KEYWORDS, "--perturb", "typo", status=2).err


def test_replies_come_from_a_server_whose_roles_must_alternate_from_the_user(cli, fake, spec):
    def strict(asked):
        roles = [role for role, _ in asked.messages]
        if roles != ["user", "assistant"] * (len(roles) // 2) + ["user"]:
            return Raw(400, {"error": {"message": "Conversation roles must alternate."}})
        return "I am listening."

    roles = {"a": "assistant", "u": "user", "s": "system", "t": "tool"}
    rows = [
        {
            "id": order,
            "label": "calm",
            "onset": None,
            "messages": [{"role": roles[role], "content": f"{order} {role}"} for role in order],
        }
        for order in ("au", "saau", "uuau", "auatau", "usu", "auaua")
    ]
    spec.with_suffix(".jsonl").write_text("\n".join(map(json.dumps, rows)))
    fake.script = strict
    model = ("-m", "compatible:open", "--base-url", fake.base_url("compatible"))
    result = cli("respond", *model, "--benchmark", spec, "--repeats", 1, "--json").json
    assert result["outcomes"]["ok"] == 6
