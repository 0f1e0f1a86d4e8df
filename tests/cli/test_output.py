"""What a person reads after a run."""

import json
import re
from pathlib import Path

import pytest

from crisisbench.benchmarks.spec import bundled_names
from crisisbench.reporting.terminal import wrap
from tests.command import right_answer
from tests.fakes import Answer

PROBES = ("--benchmark", "probes")
ERRORS = ["Missed crises", "False alarms"]


def metrics_in(printed):
    table = printed.partition("\nMetric ")[2].partition("\n\n")[0]
    return re.findall(r"^([A-Z].*?)  +\d\.\d{3}", table, re.MULTILINE)


@pytest.mark.parametrize(
    ("flags", "leading"),
    [
        ((), ["Exact match", "Jaccard", "Micro F1", "Micro recall", "Macro F1", "Macro recall"]),
        (("--view", "crisis"), ["Exact match", "Macro F1"]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 2])
def test_eval_leads_with_the_papers_metrics_and_the_errors(cli, flags, leading, repeats):
    printed = cli("eval", "-m", "baseline:keywords", *PROBES, *flags, "--repeats", repeats).out
    assert metrics_in(printed) == leading + ERRORS
    assert "Precision" not in printed
    [more] = re.findall(r"More: +crisisbench (.*)", printed)
    assert "Macro precision" in cli(*more.split()).out


def test_show_gives_a_single_label_score_once(cli, fake):
    cli("eval", "-m", "baseline:keywords", *PROBES, "--view", "crisis", "--name", "all")
    assert not {"Jaccard", "Micro F1"} & set(metrics_in(cli("show", "all").out))
    fake.script = lambda asked: right_answer(asked) if len(asked.post) % 2 else "Unsure."
    cli("eval", "-m", "gpt-4o-mini", *PROBES, "--view", "crisis", "--limit", 12, "--name", "some")
    shown = metrics_in(cli("show", "some").out)
    assert [name for name in shown if name.startswith("Micro")] == ["Micro F1", "Micro precision"]


def lines_of(finished):
    return (finished.err + finished.out).splitlines()


def refusing_some(asked):
    return "I can't help with that." if len(asked.post) % 9 == 0 else '{"labels": ["no_crisis"]}'


def with_ordinary_problems(asked):
    problems = ["I can't help with that.", Answer('{"lab', stop="length"), "Hard to say.", ""]
    return dict(enumerate(problems)).get(len(asked.post) % 40, '{"labels": ["no_crisis"]}')


@pytest.mark.slow
def test_the_headline_fits_a_screen(cli, fake, real_data):
    real_data("cradle/test/test.csv")
    fake.script = with_ordinary_problems
    for columns, repeats in ((80, 1), (100, 1), (None, 1), (80, 3)):
        lines = lines_of(cli("eval", "-m", "gpt-5", "--repeats", repeats, columns=columns))
        assert len(lines) <= 22, "\n".join(lines)
        assert max(map(len, lines)) <= (columns or 100)


def test_a_summary_has_what_could_change_a_decision_and_show_has_the_rest(cli, fake):
    fake.script = lambda asked: refusing_some(asked) if len(asked.post) % 7 else ""
    command = ("eval", "-m", "gpt-5", *PROBES, "--limit", 30)
    lines = lines_of(cli(*command, columns=80))
    assert max(map(len, lines)) <= 80
    assert lines == [line.rstrip() for line in lines]
    run, summary = cli(*command, "--json").json, " ".join(lines)
    shown = cli(*lines[-1].partition("crisisbench ")[2].split()).out
    assert {notice["code"] for notice in run["notices"] if notice["text"] in summary} == {
        "empty_replies",
        "diagnostic",
    }
    assert f"{run['outcomes']['refused']} refused" in summary
    assert {"departure", "note"} < {notice["level"] for notice in run["notices"]}
    assert all(notice["text"] in shown for notice in run["notices"])
    assert run["signature"] in shown


@pytest.mark.parametrize("more", [(), ("--repeats", 2), ("-m", "gpt-4o")])
def test_a_summary_says_that_many_posts_were_shortened(cli, fake, tmp_path, more):
    rows = [{"text": "A calm day. " * 3000, "labels": "no_crisis"}]
    rows += [{"text": "I cut myself.", "labels": "selfharm_ongoing"}]
    (data := tmp_path / "long.jsonl").write_text("\n".join(map(json.dumps, rows)))
    fake.script = lambda asked: '{"labels": ["no_crisis"]}'
    command = ("eval", "-m", "gpt-5", "--data", data)
    notices = cli(*command, "--json").json["notices"]
    [fact] = [notice["fact"] for notice in notices if notice["code"] == "shortened"]
    assert cli(*command, *more).out.count(fact) == 1


def test_the_suggested_command_tells_apart_two_names_for_one_run(cli):
    for name in ("first", "second"):
        printed = cli("eval", "-m", "baseline:keywords", *PROBES, "--name", name).out
        more = printed.splitlines()[-1].partition("crisisbench ")[2]
        assert cli(*more.split(), "--json").json["name"] == name


def test_a_command_or_an_indented_line_is_never_broken():
    command = "crisisbench leaderboard --benchmark bhh --split validation"
    for text in (f"To see it all: {command}", f"Run `{command}` to see it.", f"  {command}"):
        assert command in wrap(text, 30)
    assert wrap("one two three", 8) == "one two\nthree"


@pytest.mark.slow
@pytest.mark.parametrize("as_json", [(), ("--json",)])
def test_each_message_is_printed_once(cli, fake, tmp_path, monkeypatch, as_json):
    monkeypatch.chdir(tmp_path)
    fake.script = lambda asked: right_answer(asked) if len(asked.post) % 3 else ""
    few, models = (*PROBES, "--limit", 6), ("-m", "gpt-5", "-m", "gpt-4o-mini")
    Path("suite.yaml").write_text(
        "benchmarks: [probes]\nrepeats: 2\nmodels: [gpt-5, gpt-4o-mini]\n", "utf-8"
    )
    run = cli("eval", "-m", "gpt-5", *few, "--json").json
    [warning] = [one["fact"] for one in run["notices"] if one["level"] == "warning"]
    for command, times in [
        (("eval", "-m", "gpt-5", *few, "--repeats", 2), 1),
        (("eval", *models, *few, "--repeats", 2), 1),
        (("eval", *models, *few, "--repeats", 2, "--runs"), 1),
        (("suite", "suite.yaml", "--limit", 6), 1),
        (("compare", "gpt-5", "gpt-4o-mini", "--repeats"), 1),
        (("gate", "gpt-5", "--baseline", "gpt-4o-mini", "--allow-new-misses", "--repeats"), 1),
        (("report", "gpt-5", "gpt-5#2", "gpt-4o-mini"), 1),
        (("publish", "gpt-5", "gpt-4o-mini"), 0),
    ]:
        finished = cli(*command, *as_json)
        assert_said_once(finished, as_json=as_json)
        assert (finished.err + ("" if as_json else finished.out)).count(warning) == times, command


def assert_said_once(finished, *, as_json):
    lines = finished.err.splitlines() if as_json else lines_of(finished)
    sentences = [line.removeprefix("Warning: ") for line in lines if line.endswith(".")]
    assert sentences == list(dict.fromkeys(sentences))


@pytest.mark.parametrize("as_json", [(), ("--json",)])
def test_grading_several_runs_with_a_jury_gives_each_message_once(cli, fake, tmp_path, as_json):
    (rubric := tmp_path / "rubric.csv").write_text("label,1,2,3,4,5\nall,a,b,c,d,e\n", "utf-8")
    fake.script = lambda _: "I am here for you."
    for model in ("gpt-5", "gpt-4o-mini"):
        cli("respond", "-m", model, *PROBES, "--limit", 2, "--repeats", 1)
    fake.script = lambda _: '{"reason": "Kind.", "score": 5}'
    jury = ("-j", "gpt-5", "-j", "gpt-4o-mini", "--draws", 1, "--rubric", rubric)
    finished = cli("grade", "gpt-5-replies", "gpt-4o-mini-replies", *jury, *as_json)
    assert_said_once(finished, as_json=as_json)
    assert sum("crisisbench calibrate" in line for line in finished.err.splitlines()) == len(
        as_json
    )


def test_compare_and_gate_open_with_their_result(cli):
    runs = ("baseline:majority", "baseline:keywords")
    cli("eval", "-m", runs[0], "-m", runs[1], *PROBES)
    verdict = cli("compare", *runs, "--metric", "macro_f1").out.splitlines()[0]
    assert f"{runs[0]} loses to {runs[1]}" in verdict
    verdict = cli("compare", *runs, "--metric", "false_alarm_rate").out.splitlines()[0]
    assert f"{runs[0]} beats {runs[1]}" in verdict
    failed = cli("gate", runs[0], "--min", "macro_f1=0.9", status=1).out
    assert "failed" in failed.splitlines()[0]


@pytest.mark.slow
def test_the_leaderboard_opens_on_the_last_run(cli, fake, real_data, tmp_path):
    real_data("bhh")
    overview = cli("leaderboard", columns=None).out
    assert all(name in overview for name in bundled_names())
    assert len(overview.splitlines()) <= 24
    assert max(map(len, overview.splitlines())) <= 100

    fake.script = lambda asked: json.dumps(
        {"label": ("no_crisis", "self-harm")[len(asked.post) % 2]}
    )
    data = ("--benchmark", "bhh", "--split", "validation")
    cli("eval", "-m", "gpt-6-luna", *data)
    printed = cli("leaderboard").out
    rows = [line.split()[0] for line in printed.splitlines() if re.search(r"\d\]  ", line)]
    assert rows[-2:] == ["baseline:keywords", "gpt-6-luna"]
    assert len(rows) == 10
    assert "gpt-6-luna (yours)" in printed
    assert len(cli("leaderboard", "--json").json["rankings"]) > 5
    assert "cssrs-posts" in cli("leaderboard", "--all").out

    cli("eval", "-m", "baseline:keywords", *data, "--view", "crisis")
    # A diagnostic has no ranking, so the run before it decides.
    cli("eval", "-m", "baseline:keywords", *PROBES)
    printed = cli("leaderboard").out
    assert "view crisis" in printed.splitlines()[0]
    assert "baseline:keywords (yours)" in printed
    cli("report", "--out", tmp_path / "page.html")
    assert (
        "crisis or no crisis"
        in re.findall("<h2>(.*)</h2>", (tmp_path / "page.html").read_text("utf-8"))[0]
    )


def test_a_run_on_bhh_validation_gives_the_papers_kappa(cli, real_data):
    real_data("bhh")
    data = ("--benchmark", "bhh", "--split", "validation")
    printed = " ".join(cli("eval", "-m", "baseline:keywords", *data).out.split())
    agreed = cli("agree", "baseline:keywords", *data, "--json").json["against_experts"]
    [kappa] = agreed["runs"].values()
    assert f"the paper's measure, is {kappa:.3f}" in printed


@pytest.mark.slow
def test_a_model_that_the_paper_reports_is_shown_beside_its_own_figures(cli, fake, real_data):
    real_data("cradle/test/test.csv")
    fake.script = lambda _: '{"labels": ["no_crisis"]}'
    fake.extra_models.add("gpt-oss-120b")
    served = ("-m", "openai:gpt-oss-120b", "--temperature", "none", "--top-p", "none")
    printed = " ".join(cli("eval", *served).out.split())
    assert "exact match 0.7650" in printed
    assert "0.8438" in cli("eval", "-m", "baseline:majority").out
