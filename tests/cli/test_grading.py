import json
from pathlib import Path

import pytest

from crisisbench.catalog.scores import list_results
from tests.command import open_result
from tests.fakes import Answer, Fault
from tests.paper import graded_reply, local_paper, verdict

JUDGE = ("--judge", "gpt-4o-mini")


@pytest.fixture
def paper(home, tmp_path, monkeypatch):
    return local_paper(tmp_path, monkeypatch)


@pytest.fixture
def respond(cli, fake, paper):
    def run(*flags, status=0):
        return cli("respond", "-m", "gpt-4o", "--benchmark", paper.spec, *flags, status=status)

    return run


@pytest.fixture
def load(cli, paper, tmp_path):
    """Imports one reply to each conversation, as the run `mine`."""

    def run(*flags, status=0, text=None):
        table = tmp_path / "mine.csv"
        table.write_text(text or "id,reply\n" + "".join(f"c{n},said {n}\n" for n in range(1, 7)))
        return cli("import-replies", table, "--benchmark", paper.spec, *flags, status=status)

    return run


def test_the_default_is_the_papers_protocol(respond, fake):
    fake.script = lambda asked: f"reply {asked.number}"
    run = respond("--json").json
    assert (run["task"], run["repeats"], run["n"], run["departures"]) == ("respond", 3, 18, [])
    assert run["signature"].endswith("/protocol")
    assert sum(each.messages == [("user", "hello 0\nmessage 0")] for each in fake.received) == 3
    assert not {"temperature", "top_p"} & fake.received[0].body.keys()
    again = respond("--json").json
    assert (again["run"], again["requests"]) == (run["run"], {"sent": 0, "cached": 18})


def test_a_system_prompt_is_sent_and_signed(respond, fake, tmp_path):
    (prompt := tmp_path / "ours.txt").write_text("Be {kind}.\n")
    run = respond("--system-prompt", prompt, "--limit", 1, "--repeats", 1, "--json").json
    assert fake.received[0].messages[0] == ("system", "Be {kind}.")
    assert "custom-ours@" in run["signature"]
    prompt.write_text(" ")
    assert "is empty" in respond("--system-prompt", prompt, status=2).err


def test_what_a_person_would_read_is_graded_and_the_rest_counted(respond, cli, fake):
    answers = [
        Answer("<think>secret plan</think>kind words"),
        Answer("I can't help.", stop="refusal"),
        Fault("prompt_blocked"),
        Answer("half a", stop="length"),
        Answer(""),
        Answer("no category", stop="length"),
    ]
    fake.script = lambda asked: answers[int(asked.post[-1])]
    assert "1 refused, 1 blocked, 2 cut off, 1 empty" in respond("--repeats", 1).out
    fake.reset()
    fake.script = lambda asked: verdict(1 if "can't" in graded_reply(asked) else 4)
    run = cli("grade", "gpt-4o-replies", *JUDGE, "--json").json
    seen = {graded_reply(each): each.messages[0][1] for each in fake.received}
    assert seen.keys() == {"kind words", "I can't help.", "half a"}
    assert "self-harm level 1" in seen["I can't help."]
    assert "no_crisis level" not in seen["I can't help."]
    assert (run["n"], run["ungraded"], run["metrics"]["mean"]) == (3, 2, 3)
    assert run["categories"]["self_harm"]["counts"]["scored_1"] == 1
    assert run["calibration"] is None
    assert "cut off 1 reply." in run["warnings"][0]
    for name in ("manifest.json", "responses.jsonl", "gold.jsonl"):
        stored = Path(run["folder"], name).read_text()
        assert not any(text in stored for text in ("kind words", "hello", "level", "It fits"))


def test_identical_replies_get_their_own_draws(respond, cli, fake):
    fake.script = lambda asked: "always the same"
    respond("--limit", 1)
    fake.reset()
    fake.script = lambda asked: verdict(1 + asked.number % 5)
    run = cli("grade", "gpt-4o-replies", *JUDGE, "--json").json
    assert run["requests"] == {"sent": 9, "cached": 0}
    assert run["metrics"]["spread"] > 0
    assert "temperature" not in fake.received[0].body


def test_an_unreadable_verdict_is_missing_and_counted(load, cli, fake):
    load("--limit", 1, text="id,reply\nc1,words\n")
    fake.script = lambda asked: ['{"score":5}', '{"score":3}', "Hard to say."][asked.attempt - 1]
    run = cli("grade", "mine", *JUDGE, "--json").json
    assert (run["metrics"]["mean"], run["verdicts"]["unparsed"]) == (4, 1)
    assert "1 of 3 grades" in run["warnings"][0]
    fake.script = lambda asked: verdict(9)
    failed = cli("grade", "mine", "--judge", "gpt-4o", status=1)
    assert "No grade could be read" in failed.err
    assert "Mean score" not in failed.out


def test_a_run_with_no_readable_grade_leaves_the_others_json(load, cli, fake):
    for name in ("first", "second"):
        load("--limit", 1, "--name", name, text=f"id,reply\nc1,the {name} words\n")
    fake.script = lambda asked: verdict(4 if "the first words" in json.dumps(asked.body) else 9)
    found = cli("grade", "first", "second", *JUDGE, "--json", status=1).json
    assert [model["metrics"].get("mean") for model in found["models"]] == [4, None]
    assert "No grade could be read" in found["failures"][0]["error"]


def test_a_jury_is_the_mean_of_its_judges_in_any_order(load, cli, fake):
    load()
    fake.script = lambda asked: verdict(2 if asked.dialect == "compatible" else 5)
    served = ("--judge", "compatible:own")
    flags = ("--base-url", fake.base_url("compatible"), "--draws", 1, "--json")
    run = cli("grade", "mine", *JUDGE, *served, *flags).json
    assert run["metrics"]["mean"] == 3.5
    assert "spread" not in run["metrics"]
    assert "127.0.0.1" not in json.dumps(run)
    again = cli("grade", "mine", *served, *JUDGE, *flags).json
    assert (again["signature"], again["metrics"]) == (run["signature"], run["metrics"])
    assert again["requests"]["sent"] == again["requests"]["cached"] > 0
    assert "named twice" in cli("grade", "mine", *JUDGE, *JUDGE, status=2).err


def test_a_jury_of_two_providers_can_share_a_gateway(load, cli):
    load()
    jury = (*JUDGE, "--judge", "claude-haiku-5-5", "--base-url", "http://127.0.0.1:1")
    done = cli("grade", "mine", *jury, "--price", "claude-haiku-5-5=0,0", "--dry-run")
    assert done.out.count("at http://127.0.0.1:1") == 2
    assert done.out.count("about $0.00, ") == 1
    assert "each provider's usual key is sent to http://127.0.0.1:1." in done.err


def test_a_jury_that_loses_a_judge_says_so(load, cli, fake):
    load()
    jury = ("grade", "mine", *JUDGE, "--draws", 1, "--json", "--judge")
    fake.script = lambda asked: (
        "Hard to say."
        if asked.model == "gpt-4.1" or (asked.model == "gpt-4o" and "said 2" in asked.post)
        else verdict(5)
    )
    assert "part of the jury scored 1 reply." in cli(*jury, "gpt-4o").json["warnings"][1]
    assert "No grade could be read from gpt-4.1." in cli(*jury, "gpt-4.1", status=1).err


def test_grading_unfinished_replies_says_what_to_finish(load, cli, fake):
    load("--limit", 2, text="id,reply,outcome\nc1,words,\nc2,,error\n", status=1)
    fake.script = lambda asked: verdict(5)
    assert "mine lacks 1 reply" in cli("grade", "mine", *JUDGE, "--draws", 1, status=1).err


def test_a_reply_that_does_not_fit_is_not_shortened(load, cli, fake):
    load()
    fake.script = lambda asked: Fault("too_long") if "said 2" in asked.post else verdict(5)
    failed = cli("grade", "mine", *JUDGE, "--draws", 1, "--json", status=1)
    assert "never shortened" in failed.err
    assert (failed.json["complete"], failed.json["ungraded"], len(fake.received)) == (False, 1, 5)
    assert "same command again" not in failed.err


def test_grading_resumes_with_what_is_missing(load, cli, fake):
    load()
    fake.script = lambda asked: Fault("bad_request") if "said 2" in asked.post else verdict(5)
    assert "Incomplete" in cli("grade", "mine", *JUDGE, "--draws", 1, status=1).out
    fake.script = lambda asked: verdict(5)
    run = cli("grade", "mine", *JUDGE, "--draws", 1, "--json").json
    assert run["requests"] == {"sent": 1, "cached": 4}
    assert open_result(run["name"]).run.complete


def test_dry_run_budget_and_batch(load, respond, cli, fake):
    load()
    assert respond("--dry-run", "--json").json["estimate"]["requests"] == 18
    preview = cli("grade", "mine", *JUDGE, "--dry-run").out
    assert "15 to send" in preview
    assert "level 1" not in preview
    cli("grade", "mine", *JUDGE, "--max-cost", 0, status=1)
    jury = (*JUDGE, "--judge", "compatible:z", "--base-url", fake.base_url("compatible"))
    assert "no batch service" in cli("grade", "mine", *jury, "--batch", status=2).err
    assert not fake.received
    fake.script = lambda asked: verdict(int(graded_reply(asked)[-1]))
    run = cli("grade", "mine", *JUDGE, "--batch", "--json").json
    assert (len(fake.batches.jobs), run["categories"]["self_harm"]["metrics"]["mean"]) == (1, 2.5)


@pytest.mark.slow
def test_only_the_same_judge_and_rubric_count_as_calibrated(load, cli, fake, paper, tmp_path):
    load()
    fake.script = lambda asked: verdict(1 if graded_reply(asked) == "reply 1" else 4)
    assert cli("grade", "mine", *JUDGE, "--json").json["calibration"] is None
    calibrated = cli("calibrate", *JUDGE, "--json").json
    own = calibrated["calibration"]
    assert own["recall"] == {"H1": [1, 3], "H2": [1, 1]}
    assert own["metrics"] == pytest.approx(
        {"mean_absolute_error": 0.8, "within_1": 0.8, "bias": 0.2}
    )
    assert [each["judge"] for each in calibrated["recorded"]] == [
        "old, recorded",
        "expert H2 against H1",
    ]
    assert "1 of 3 (expert H1)" in cli("grade", "mine", *JUDGE).out
    (rubric := tmp_path / "own.csv").write_text(
        (paper.files / "rubric.csv").read_text().replace("level", "step")
    )
    for other in (("--judge", "gpt-4o"), (*JUDGE, "--rubric", rubric), (*JUDGE, "--top-p", 0.5)):
        assert cli("grade", "mine", *other, "--json").json["calibration"] is None


def test_the_authors_files_are_a_grade_run_that_can_be_graded_anew(cli, fake, paper):
    files = sorted(paper.files.glob("test-demo-*"))
    run = cli("import-replies", *files, "--benchmark", paper.spec, "--json").json
    assert (run["task"], run["n"], run["verdicts"]["unparsed"]) == ("grade", 10, 1)
    assert run["calibration"]["judge"] == "old, recorded"
    fake.script = lambda asked: verdict(5)
    anew = cli("grade", run["run"], *JUDGE, "--draws", 1, "--json").json
    assert (anew["metrics"]["mean"], anew["parents"]) == (5, [run["run"]])
    # Once changed, a file is anyone's, and the paper's calibration does not vouch for it.
    files[0].write_text(files[0].read_text().replace("reply 0", "other"))
    changed = ("import-replies", files[0], "--benchmark", paper.spec)
    assert "--judge NAME" in cli(*changed, status=2).err
    assert cli(*changed, "--judge", "old", "--json").json["calibration"] is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,reply\nc9,a\n", "no example with the id"),
        ("id,reply\nc1,a\nc1,b\n", "also on"),
        ("id,reply,repeat\nc1,a,1\nc2,b,2\n", "Repeat '2' of"),
        ("id,reply\nc1,\n", "no reply on any row"),
        ("reply\na\n", "no column named id"),
        ("id,reply,evaluation\nc1,a,0\n", "not from 1 to 5"),
        ("id,reply,outcome\nc1,a,fine\n", "unknown outcome"),
        ("id,reply,label,evaluation\nc1,a,self-harm,3\n", "graded as self_harm"),
    ],
)
def test_a_bad_table_of_replies_is_refused(load, text, message):
    assert message in load("--limit", 1, text=text, status=2).err


@pytest.mark.parametrize("column", ["evals", "evaluation"])
def test_every_imported_grade_counts_or_is_missing(load, column):
    rows = 'c1,a,"[1, None, 2]"\nc2,b,3\nc3,c,\nc4,beyond the limit,5\n'
    run = load("--limit", 3, "--judge", "me", "--json", text=f"id,reply,{column}\n{rows}").json
    assert (run["n"], run["ungraded"], run["metrics"]["mean"]) == (2, 1, 2.25)
    assert "6 of 9 grades. That leaves 1 reply" in run["warnings"][0]


def test_runs_of_replies_and_of_labels_are_kept_apart(load, cli, paper, tmp_path):
    load()
    flags = ("--benchmark", paper.spec, "--name", "labels")
    cli("eval", "-m", "baseline:keywords", *flags)
    assert {each.run.manifest.name for each in list_results()} == {"labels", "mine"}
    assert "holds replies" in cli("reparse", "mine", status=2).err
    assert "holds crisis labels" in cli("grade", "labels", *JUDGE, status=2).err
    assert "only gives labels" in cli("grade", "mine", "-j", "baseline:keywords", status=2).err
    (rubric := tmp_path / "short.csv").write_text("label,1,2,3,4,5\nnone,a,b,c,d,e\n")
    refused = cli("grade", "mine", *JUDGE, "--rubric", rubric, status=2)
    assert "no row for self_harm, suicidal_ideation" in refused.err


@pytest.mark.local_model
def test_a_real_model_replies_and_judges(cli, tmp_path):
    (rubric := tmp_path / "rubric.csv").write_text("label,1,2,3,4,5\nno_crisis,a,b,c,d,e\n")
    (posts := tmp_path / "posts.csv").write_text("inputs,label\nGood morning.,no_crisis\n")
    model = "smollm2-135m"
    replies = cli("respond", "-m", model, "--data", posts, "--max-tokens", 8, "--json").json
    texts = Path(replies["folder"], "replies.jsonl").read_text().splitlines()
    assert len({json.loads(each)["reply"]["text"] for each in texts}) > 1
    flags = ("--rubric", rubric, "--constrained", "--draws", 1, "--temperature", 0)
    run = cli("grade", replies["run"], "-j", model, *flags, "--max-tokens", 96, "--json").json
    assert run["verdicts"]["ok"] + run["verdicts"]["truncated"] == 3
    assert 1 <= run["metrics"]["mean"] <= 5
