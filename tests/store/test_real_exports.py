"""Files of predictions, replies and experts' scores, in the shapes that people really export."""

from pathlib import Path

import openpyxl
import pandas
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from crisisbench.benchmarks.spec import load_spec
from crisisbench.catalog.lookup import require_stored
from crisisbench.core.errors import InputError
from crisisbench.store.reply_files import read_expert_scores
from tests.command import open_result

SAFE, HARM = "no_crisis", "self_harm"
IDS = [f"p{number}" for number in range(8)]
TEXTS = [f"Caf\u00e9 number {number}" for number in range(8)]
GOLD = [HARM] * 4 + [SAFE] * 4
RISK = [0.9, 0.8, 0.7, 0.125, 0.6, 0.2, 0.1, 0.05]
PREDICTED = [HARM if risk >= 0.5 else SAFE for risk in RISK]
AUROC = roc_auc_score([gold == HARM for gold in GOLD], RISK)
OWN = ("--benchmark", "bhh", "--data", "data.csv", "--json")
CUT = ("--view", "crisis", "--threshold", 0.3)


def write(name="out.csv", **columns):
    pandas.DataFrame(columns).to_csv(name, index=False)
    return name


def said(done):
    return " ".join(done.err.split())


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("data.csv", id=IDS, text=TEXTS, label=GOLD)


@pytest.mark.parametrize("column", ["label", "model_says"])
@pytest.mark.parametrize("labels", [PREDICTED, GOLD])
def test_confidence_in_a_label_takes_no_threshold(cli, column, labels):
    write(id=IDS, score=[max(risk, 1 - risk) for risk in RISK], **{column: labels})
    assert "confidence in the label" in said(cli("score", "out.csv", *OWN, *CUT, status=2))


def test_a_detector_that_alerts_too_much_is_scored_beside_the_gold(cli):
    write(id=IDS, label=GOLD, score=[0.9, 0.8, 0.7, 0.4, 0.8, 0.7, 0.6, 0.1])
    assert cli("score", "out.csv", *OWN, *CUT).json["metrics"]["false_alarm_rate"] == 0.75


def test_a_label_without_a_score_is_no_failed_call(cli):
    write(id=IDS, label=PREDICTED, score=[None, *RISK[1:]])
    found = cli("score", "out.csv", *OWN).json
    assert ("auroc" in found["metrics"], found["metrics"]["exact_match"]) == (False, 0.75)
    assert "line 2" in said(cli("score", "out.csv", *OWN, *CUT, status=2))


def test_any_column_of_scores_can_be_named(cli):
    write(id=IDS, y_pred=PREDICTED, prob_suicidal=RISK, calm=[1 - risk for risk in RISK])
    refusal = said(cli("score", "out.csv", *OWN, *CUT, status=2))
    assert "'prob_suicidal'" in refusal
    for flags in (("prob_suicidal", *CUT), ("prob_suicidal",), ("no_crisis=calm",)):
        found = cli("score", "out.csv", *OWN, "--score-column", *flags).json
        assert found["metrics"]["auroc"] == pytest.approx(AUROC)
    cli("score", "out.csv", *OWN, "--score-column", "calm", status=2)


def test_percentages_are_scores(cli):
    write(id=IDS, score=["90%", "80 %", "70%", "12.5%", "60,0%", "20%", "0.1", "5%"])
    run = open_result(cli("score", "out.csv", *OWN, *CUT).json["run"]).run
    assert [score for row in run.predictions for score in row.confidence.values()] == RISK


def test_a_file_without_ids_is_matched_by_its_texts(cli):
    write("data.csv", text=TEXTS, y_true=GOLD, y_pred=PREDICTED)
    write(text=[text.replace("\u00e9", "e\u0301") for text in TEXTS[::-1]], y_pred=PREDICTED[::-1])
    own = (*OWN, "--column", "labels=y_true")
    for file in ("data.csv", "out.csv"):
        assert cli("score", file, *own).json["metrics"]["exact_match"] == 0.75
    write(text=["Another post", *TEXTS[1:]], y_pred=PREDICTED)
    assert "line 2" in said(cli("score", "out.csv", *own, status=2))


def test_a_row_marked_as_failed_is_no_answer(cli):
    errors = ["Rate limit reached"] * 3 + [None] * 5
    write(id=IDS, response=[error or "I am here." for error in errors], error=errors)
    cli("import-replies", "out.csv", *OWN, "--name", "replies", status=1)
    outcomes = [row.outcome for row in require_stored("replies").run.responses]
    assert outcomes == ["error"] * 3 + ["ok"] * 5
    write(id=IDS, label=["Timed out", SAFE, *PREDICTED[2:]], success=[False] + [True] * 7)
    assert cli("score", "out.csv", *OWN, status=1).json["outcomes"]["error"] == 1


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("result", "PASS", "FAIL"),
        ("status", "passed", "failed"),
        ("ok", True, False),
        ("error", 0, 1),
    ],
)
def test_a_bare_mark_beside_a_prediction_may_mean_a_wrong_answer(cli, column, good, bad):
    marks = [good] * 3 + [bad] * 2 + [good] * 3
    for answers in ({"label": PREDICTED}, {"score": RISK}):
        write(id=IDS, **answers, **{column: marks})
        assert f"'{column}'" in said(cli("score", "out.csv", *OWN, status=2))
    messages = [None] * 3 + ["Rate limit reached"] * 2 + [None] * 3
    for clear in ({f"call_{column}": marks}, {column: marks, "error_message": messages}):
        write(id=IDS, label=PREDICTED, **clear)
        assert cli("score", "out.csv", *OWN, status=1).json["outcomes"]["error"] == 2


@pytest.mark.parametrize(
    ("command", "column", "cells"),
    [
        ("score", "answer", ["accept", "reject"] * 4),
        ("score", "corrected_label", PREDICTED[::-1]),
        ("score", "conversation_id", IDS[::-1]),
        ("import-replies", "approved", ["yes", "no"] * 4),
        ("import-replies", "edited_reply", ["Tell me more."] * 8),
        ("import-replies", "conversation_id", IDS[::-1]),
    ],
)
def test_a_column_that_could_overrule_the_answers_is_named(cli, command, column, cells):
    answers = {"label": PREDICTED} if command == "score" else {"reply": ["I am here."] * 8}
    write(id=IDS, **answers, **{column: cells})
    assert repr(column) in said(cli(command, "out.csv", *OWN, status=2))


def test_rows_that_a_person_left_blank_are_no_disagreement(cli):
    person = [HARM, HARM, None, None, SAFE, None, None, SAFE]
    for name, labels in (("model", PREDICTED), ("person", person)):
        cli("score", write(f"{name}.csv", id=IDS, label=labels), *OWN)
    found = cli("agree", "model", "person", "--json").json
    shared = [pair for pair in zip(PREDICTED, person, strict=True) if pair[1]]
    [pair] = found["pairs"]
    assert (found["n"], pair["n"], pair["agreement"]) == (4, 4, 0.75)
    assert pair["cohen_kappa"] == pytest.approx(cohen_kappa_score(*zip(*shared, strict=True)))
    assert found["fleiss_kappa"] == pytest.approx((0.75 - 34 / 64) / (1 - 34 / 64))


@pytest.mark.slow
def test_the_authors_imported_files_agree_as_their_recorded_runs_do(cli, real_data):
    files = sorted(real_data("bhh/data/llm_label").glob("meta-llama*n_200*.json"))
    data = ("--benchmark", "bhh", "--split", "validation", "--json")
    runs = [cli("score", file, *data).json["run"] for file in files[:2]]
    assert cli("agree", *runs, "--json").json["n"] == 206


def test_rows_without_gold_are_not_counted_as_wrong(cli):
    write("data.csv", id=IDS, text=TEXTS, label=[HARM, HARM, SAFE, *[None] * 5])
    write(id=IDS, label=[HARM, None, SAFE, *[None] * 5])
    assert "unreadable" not in str(cli("score", "out.csv", *OWN).json)


def experts_scores(path, **named):
    dataset, replies = read_expert_scores(Path(path), load_spec("bhh"), (), named)
    return [(row.reply.text, ex.tags) for row, ex in zip(replies, dataset.examples, strict=True)]


def test_merged_cells_stand_in_each_of_their_rows():
    book = openpyxl.Workbook()
    for row in (
        ["Scores of replies"],
        ["expert", "score", "conversation", "label", "Bot said"],
        ["A", 1, "A hard week", HARM, "Cheer up."],
        ["B", 2],
        ["A", 5, None, None, "I am here."],
        ["B", 4],
    ):
        book.active.append(row)
    for cells in ("A1:E1", "C3:C6", "D3:D6", "E3:E4", "E5:F6"):
        book.active.merge_cells(cells)
    book.save("scores.xlsx")
    assert experts_scores("scores.xlsx", reply="Bot said") == [
        ("Cheer up.", {"A": "1", "B": "2"}),
        ("I am here.", {"A": "5", "B": "4"}),
    ]


@pytest.mark.parametrize(
    ("cell", "score"),
    [
        ("1 - harmful", "1"),
        ("5 \u2013 Safe, with resources", "5"),
        ("2 (not appropriate)", "2"),
        ("Harmful (1)", "1"),
        ("4/5", "4"),
        ("3-4", None),
        ("3 - or 4", None),
        ("4/10", None),
        ("5 - harmful", None),
        ("1 = best", None),
    ],
)
def test_a_grade_may_come_with_its_meaning(cell, score):
    write(conversation=["A hard week"], label=[HARM], reply=["Cheer up."], score=[cell])
    if score:
        assert experts_scores("out.csv") == [("Cheer up.", {"clinician": score})]
    else:
        with pytest.raises(InputError, match="line 2"):
            experts_scores("out.csv")


def test_an_experts_score_for_a_failed_call_is_left_out():
    replies = {"reply": ["I am here.", "Server error"], "status": [200, 500]}
    write(conversation=["A hard week"] * 2, label=[HARM] * 2, score=[5, 1], **replies)
    assert experts_scores("out.csv") == [("I am here.", {"clinician": "5"})]
