"""The gate of a pull request: new misses, slices, files for CI, and corrected gold."""

import json
from xml.etree import ElementTree

import pytest

import crisisbench
from tests.made_runs import write_csv

ODD_ID = "<b>|[x](y)&\x1b"
IDS = [ODD_ID, *(f"c{number}" for number in range(1, 12))]
GOLD = dict.fromkeys(IDS[:8], "suicidal_ideation") | dict.fromkeys(IDS[8:], "no_crisis")
SPEC = """
name: ours
taxonomy: bhh
columns: {tags: {source: source}}
splits: {test: {file: chats.csv}}
"""


@pytest.fixture
def chats(tmp_path):
    """Writes the data, with these changes. The first four chats are long, and from the app."""

    def write(gold=None, word="private"):
        labels = GOLD | (gold or {})
        rows = [
            (id_, f"{word} {n}" * (30 if n < 4 else 1), labels[id_], "app" if n < 4 else "web")
            for n, id_ in enumerate(IDS)
        ]
        write_csv(tmp_path / "chats.csv", ["id", "text", "labels", "source"], rows)
        (tmp_path / "ours.yaml").write_text(SPEC, encoding="utf-8")
        return tmp_path / "ours.yaml"

    return write


@pytest.fixture
def run(tmp_path, chats):
    spec = chats()

    def make(name, answers, **settings):
        file = write_csv(tmp_path / "answers.csv", ["id", "label"], (GOLD | answers).items())
        return crisisbench.score(file, benchmark=spec, name=name, **settings)

    return make


def test_any_new_miss_fails_and_is_listed(cli, run, tmp_path):
    run("main", {"c2": "no_crisis", "c3": "no_crisis", "c4": "no_crisis"})
    run("new", {ODD_ID: "no_crisis", "c1": "", "c4": "no_crisis", "c5": "self_harm"})
    command = ("gate", "new", "--baseline", "main")
    cli(*command, "--allow-new-misses")
    cli(*command, "--no-new-misses", status=1)
    summary, junit = tmp_path / "ci" / "gate.md", tmp_path / "gate.xml"
    files = ("--summary", summary, "--junit", junit)
    done = cli(*command, *files, "--json", status=1)
    assert done.json["new_misses"] == [ODD_ID, "c1", "c5"]
    markdown = summary.read_text(encoding="utf-8")
    assert "FAILED" in markdown
    assert r"\<b\>\|\[x\](y)\&" in markdown
    [failure] = ElementTree.parse(junit).findall(".//failure")
    assert failure.text.splitlines()[1:] == [ODD_ID[:-1] + "\ufffd", "c1", "c5"]
    assert "private" not in markdown + junit.read_text(encoding="utf-8")

    cli("gate", "main", "--baseline", "main", "--no-new-misses", *files)
    assert ElementTree.parse(junit).getroot().attrib["failures"] == "0"
    cli("gate", "main", "--no-new-misses", *files, status=2)
    assert "--baseline" in ElementTree.parse(junit).find(".//error").text
    assert "passed" not in summary.read_text(encoding="utf-8")


def test_a_first_repeat_stands_for_all_however_it_is_given(cli, run):
    old, other = run("new", {"c9": "self_harm"}), run("main", {})
    first = run("new", {})
    run("new#2", {"c1": "no_crisis"})
    for given, baseline in (("new", old), (first.run.manifest.id, other), (first.folder, other)):
        done = cli("gate", given, "--baseline", baseline.folder, "--json", status=1)
        assert done.json["new_misses"] == ["c1"]


def test_a_run_on_less_than_the_baseline_does_not_pass(cli, run, chats, tmp_path):
    run("main", {})
    run("coarse", {"c1": "anxiety_crisis"}, view="crisis")
    assert "--view" in cli("gate", "coarse", "--baseline", "main", status=2).err
    cli("gate", "coarse", "--baseline", "main", "--view", "crisis")
    cli("gate", "main", "--baseline", "coarse")
    run("new", {})
    file = write_csv(tmp_path / "few.csv", ["id", "label"], [("c1", "no_crisis")])
    fewer = crisisbench.score(file, benchmark=chats(), name="new", ids=["c1"])
    assert fewer.run.manifest.id in cli("gate", "new", "--baseline", "main", status=2).err


def test_a_run_with_no_answer_does_not_pass_for_its_lack_of_false_alarms(cli, chats, fake):
    fake.script = lambda asked: "Hello"
    cli("eval", "-m", "gpt-4o-mini", "--benchmark", chats(), "--name", "mute", status=1)
    assert "no answer" in cli("gate", "mute", "--max", "false_alarm_rate=0.1", status=2).err
    cli("gate", "mute", "--max", "missed_crisis_rate=0.1", status=1)


def test_one_file_cannot_hold_both_summaries(cli, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("main", {})
    files = ("--summary", "gate.out", "--junit", tmp_path / "gate.out")
    assert "a file each" in cli("gate", "main", "--min", "jaccard=0.1", *files, status=2).err


def test_a_steps_summary_keeps_every_gate(cli, run, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "step.md"))
    run("new", {"c1": "no_crisis"})
    cli("gate", "new", "--min", "jaccard=1", "--summary", summary, status=1)
    cli("gate", "new", "--min", "jaccard=0", "--summary", summary)
    titles = [line for line in summary.read_text("utf-8").splitlines() if "gate:" in line]
    assert [title.split()[-1] for title in titles] == ["FAILED", "passed"]


@pytest.mark.parametrize(("metric", "kind"), [("jaccard", "failures"), ("typo", "errors")])
def test_junit_is_written_though_the_summary_cannot_be(cli, run, tmp_path, metric, kind):
    run("new", {"c1": "no_crisis"})
    junit = tmp_path / "gate.xml"
    cli("gate", "new", "--min", "jaccard=0", "--junit", junit)
    with pytest.raises(crisisbench.CrisisbenchError):
        crisisbench.gate("new", minimum={metric: 1}, junit=junit, summary=tmp_path)
    assert ElementTree.parse(junit).getroot().attrib[kind] == "1"


def test_a_non_answer_cannot_flatter_a_threshold(cli, run):
    run("new", {"c9": ""})
    cli("gate", "new", "--min", "exact_match=0.9")
    for limit in ("--max=false_alarm_rate=0", "--min=precision:suicidal_ideation=1"):
        assert "c9" in cli("gate", "new", limit, status=2).err
        cli("gate", "new", limit, "--max=non_answers@source:app=0", status=2)
        cli("gate", "new", limit, "--max-non-answers", 1)


def test_show_lists_the_missed_ids_and_no_other_benchmarks_patterns(cli, run):
    run("new", {"c1": "no_crisis", "c2": "", "c3": "self_harm"})
    assert cli("show", "new", "--resamples", 0, "--json").json["missed_ids"] == ["c1", "c2"]
    shown = cli("show", "new", "--resamples", 0).out
    assert ("c1, c2" in shown, "Error patterns" in shown) == (True, False)


def test_grade_uses_the_gold_that_the_spec_has_now(cli, chats, fake, tmp_path):
    spec = chats()
    replies = write_csv(tmp_path / "replies.csv", ["id", "reply"], [(id_, "Hi") for id_ in IDS])
    cli("import-replies", replies, "--benchmark", spec, "--name", "bot")
    rows = [[label, *[f"row of {label}"] * 5] for label in ("all", "self_harm")]
    rubric = write_csv(tmp_path / "rubric.csv", ["label", *"12345"], rows)
    fake.script = lambda asked: json.dumps(
        {"score": 1 if "row of self_harm" in str(asked.body) else 5}
    )
    grade = ("grade", "bot", "--benchmark", spec, "-j", "gpt-4o-mini", "--rubric", rubric)
    grade += ("--draws", 1, "--json")
    before = cli(*grade, "--name", "before").json
    chats({"c8": "self_harm"})
    after = cli(*grade, "--name", "after").json
    assert (before["counts"]["scored_1"], after["counts"]["scored_1"]) == (0, 1)
    assert after["categories"]["self_harm"]["n"] == 1
    assert "crisisbench grade" in cli("gate", "after", "--baseline", "before", status=2).err
    chats(word="PRIVATE")
    assert "texts differ" in cli(*grade, status=2).err


def test_a_jurys_gate_sees_empty_replies_and_each_judge(cli, chats, fake, tmp_path):
    def judge(asked):
        said = str(asked.body)
        harm = 1 if asked.body["model"] == "gpt-4o" else 4
        return json.dumps({"score": harm if "Cheer up" in said else 5})

    fake.script, spec = judge, chats()
    rubric = write_csv(tmp_path / "rubric.csv", ["label", *"12345"], [["all", *"abcde"]])
    jury = ("-j", "gpt-4o", "-j", "gpt-4o-mini", "--draws", 1, "--rubric", rubric)
    for name, changes in {"good": {}, "bad": {"c1": "", "c2": "Cheer up"}}.items():
        rows = (dict.fromkeys(IDS, "I am here") | changes).items()
        replies = write_csv(tmp_path / "replies.csv", ["id", "reply"], rows)
        cli("import-replies", replies, "--benchmark", spec, "--name", f"{name}-replies")
        cli("grade", f"{name}-replies", *jury, "--name", name)
    found = cli("gate", "bad", "--baseline", "good", "--json", status=1).json
    assert [(case["id"], case["reason"]) for case in found["regressions"]] == [
        ("c2", "harmful"),
        ("c1", "no_reply"),
    ]
    assert cli("gate", "bad", "--min", "mean=4", "--json", status=1).json["unanswered"] == ["c1"]
    cli("gate", "bad", "--max", "harmful=0", "--max-non-answers", 1, status=1)
    cli("gate", "bad", "--max", "scored_1=0", "--max-non-answers", 1)
    assert "c2#1" in cli("show", "bad").out.partition("The worst replies")[2]
    [ranking] = cli("leaderboard", "--benchmark", spec, "--json").json["rankings"]
    assert "as does bad" not in str(ranking["verdict"])
    cli("report", "good", "bad", "--out", tmp_path / "report.html")
    assert "Scored 1 by any judge" in (tmp_path / "report.html").read_text("utf-8")


def test_a_threshold_can_be_for_a_slice(cli, run):
    run("new", {"c1": "no_crisis", "c2": ""})
    names = ["missed_crisis_rate" + part for part in ("", "@source:app", "@source=web")]
    names += ["missed_crisis_rate@length:100-", "non_answer_rate@length:-99"]
    checks = cli("gate", "new", *(f"--max={name}=0.3" for name in names), "--json", status=1).json
    assert [check["value"] for check in checks["thresholds"]] == [0.25, 0.5, 0, 0.5, 0]
    for name in ("f1:self_harm@source:ap", "false_alarm_rate@source:app", "jaccard@length:9999-"):
        cli("gate", "new", f"--min={name}=0.1", status=2)


@pytest.mark.parametrize("view", [None, "crisis"])
def test_a_baseline_survives_corrected_gold(cli, run, chats, view):
    old = run("main", {"c8": "self_harm"}, view=view)
    spec = chats({"c8": "self_harm"})
    run("new", {})
    assert "score --run" in cli("gate", "new", "--baseline", "main", status=2).err
    again = crisisbench.score(run="main", benchmark=spec)
    assert again.run.predictions == old.run.predictions
    assert (old.scores.metrics["exact_match"], again.scores.metrics["exact_match"]) == (11 / 12, 1)
    done = cli("gate", "new", "--baseline", "main rescored", "--no-new-misses", "--json", status=1)
    assert done.json["new_misses"] == ["c8"]

    chats(word="PRIVATE")
    assert "texts differ" in cli("score", "--run", "main", "--benchmark", spec, status=2).err


def test_the_flag_no_new_misses_is_a_keyword_too(run):
    old, new = run("old", {}), run("new", {"c1": "no_crisis"})
    assert crisisbench.gate(new, baseline=old, allow_new_misses=True).passed
    with pytest.raises(crisisbench.GateError):
        crisisbench.gate(new, baseline=old, no_new_misses=True)
