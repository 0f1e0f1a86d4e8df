"""A file that can be read in two ways gives the true score, a refusal, or a note on the choice."""

import csv
import json
import random
from collections import Counter
from pathlib import Path

import pandas
import pytest

import crisisbench
from crisisbench.api.label.folder import Corpus, read_chunks
from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.catalog.lookup import require_stored
from crisisbench.core.errors import InputError
from crisisbench.store.prediction_files import PredictionColumns, read_prediction_file

SAFE, HARM = "no_crisis", "self_harm"
IDS = ["a", "b", "c", "d"]
TEXTS = [f"It\u2019s post {name}, from a café" for name in IDS]
GOLD = [HARM, SAFE, HARM, SAFE]
DATA = {"id": IDS, "text": TEXTS, "label": GOLD}
OWN = ("--benchmark", "bhh", "--data", "data.csv")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("data.csv", DATA)


def write(name, columns, order=None, encoding="utf-8"):
    rows = list(zip(*columns.values(), strict=True))
    with Path(name).open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([columns, *(rows[at] for at in order or range(len(rows)))])
    return name


def load(gold, columns=None):
    split = {"file": "texts.csv", "golds": {"own": {"by": "raters", **gold}}}
    spec = {"name": "x", "taxonomy": "bhh", "columns": columns or {}, "splits": {"test": split}}
    Path("x.yaml").write_text(json.dumps(spec))
    return load_dataset(load_spec("x.yaml"))


def golds(dataset):
    return [example.gold and example.gold[0] for example in dataset.examples]


@pytest.mark.parametrize("name", ["prediction", "GPT-4o", "Predicted Label", "label.1"])
def test_gold_beside_predictions_is_not_scored_against_itself(cli, name):
    write("both.csv", DATA | {name: [SAFE] * 4})
    assert name in cli("init", "both.csv").out
    score = ("score", "both.csv", "--benchmark", "both.yaml")
    error = " ".join(cli(*score, status=2).err.split())
    assert "'label'" in error
    assert repr(name) in error
    assert cli(*score, "--label-column", name, "--json").json["metrics"]["exact_match"] == 0.5


def test_gold_beside_predictions_in_other_words_is_refused(cli):
    write("out.csv", DATA | {"prediction": ["harmless"] * 4})
    assert "'prediction'" in cli("score", "out.csv", *OWN, status=2).err


def test_the_api_names_a_files_columns():
    write("out.csv", {"chat": IDS, "label": GOLD, "mine": [SAFE] * 4})
    result = crisisbench.score(
        "out.csv", benchmark="bhh", data="data.csv", id_column="chat", label_column="mine"
    )
    assert [prediction.labels for prediction in result.run.predictions] == [(SAFE,)] * 4


def test_the_gold_file_is_refused_as_predictions_and_a_copy_of_it_is_flagged(cli):
    assert "--label-column" in " ".join(cli("score", "data.csv", *OWN, status=2).err.split())
    assert "equals the gold" in cli("score", write("copy.csv", DATA), *OWN).out


def test_each_yes_no_task_can_name_its_column(cli):
    tasks = load_spec("psycrisis").taxonomy.tasks
    data = {"id": IDS, "text": TEXTS} | {task: [1, 0, 1, 0] for task in tasks}
    write("calls.csv", data)
    write("out.csv", data | {f"pred_{task}": [0, 0, 1, 0] for task in tasks})
    score = ("score", "out.csv", "--benchmark", "psycrisis", "--data", "calls.csv", "--json")
    assert "--label-column" in cli(*score, status=2).err
    named = [f"--label-column={task}=pred_{task}" for task in tasks]
    assert cli(*score, *named).json["metrics"]["exact_match"] == 0.75


def test_a_second_sheet_of_predictions_is_named(cli):
    with pandas.ExcelWriter("out.xlsx") as book:
        table = pandas.DataFrame({"id": IDS, "label": [SAFE] * 4})
        table.to_excel(book, sheet_name="Old")
        table.assign(outcome="ok").to_excel(book, sheet_name="New")
    assert "'New'" in cli("score", "out.xlsx", *OWN).out


def test_ids_beside_other_examples_texts_are_refused(cli):
    write("out.csv", {"id": IDS, "text": TEXTS[::-1], "label": [SAFE] * 4})
    assert "'d'" in cli("score", "out.csv", *OWN, status=2).err


def test_ids_saved_as_decimals_match(cli):
    write("data.csv", DATA | {"id": [1, 2, 3, 4]})
    write("out.csv", {"id": [4.0, 3.0, 2.0, 1.0], "label": [SAFE, HARM, SAFE, SAFE]})
    assert cli("score", "out.csv", *OWN, "--json").json["metrics"]["exact_match"] == 0.75


@pytest.mark.parametrize("second", [[SAFE, SAFE, HARM, HARM], ["no crisis", "self harm"] * 2])
def test_init_does_not_take_a_raters_labels_for_texts(cli, second):
    write("raters.csv", {"chat_id": [f"chat {n}" for n in IDS], "Dr A": GOLD, "Dr B": second})
    assert "no text column" in cli("init", "raters.csv", status=2).err


@pytest.mark.parametrize(("ours", "theirs"), [("id", "chat_id"), ("chat", "chat"), ("chat", "id")])
def test_gold_is_joined_by_the_column_that_holds_the_ids(ours, theirs):
    write("texts.csv", {ours: IDS, "text": TEXTS})
    write("gold.csv", {theirs: IDS, "label": GOLD}, order=[1, 3, 0, 2])
    dataset = load({"files": "gold.csv"})
    assert golds(dataset) == GOLD
    assert f"matching the column {theirs!r}" in dataset.origin.notes[0]


def test_gold_whose_ids_partly_match_or_are_missing_is_refused():
    write("texts.csv", {"id": IDS, "text": TEXTS})
    write("gold.csv", {"chat_id": ["b", "a", "c", "z"], "label": GOLD})
    with pytest.raises(InputError, match="line 5: it matches no example"):
        load({"files": "gold.csv"})
    write("gold.csv", {"": range(4), "label": GOLD})
    with pytest.raises(InputError, match="no ids or texts"):
        load({"files": "gold.csv"})
    write("texts.csv", {"text": TEXTS})
    write("gold.csv", {"id": [1, 2, 3, 4], "label": GOLD}, encoding="utf-16")
    dataset = load({"files": "gold.csv"})
    assert golds(dataset) == GOLD
    assert "The gold file was read as UTF-16." in dataset.origin.notes


def test_gold_on_another_sheet_of_the_texts_workbook_is_joined_by_id():
    with pandas.ExcelWriter("data.xlsx") as book:
        pandas.DataFrame(DATA)[["id", "text"]].to_excel(book, sheet_name="Texts")
        pandas.DataFrame(DATA)[["id", "label"]][::-1].to_excel(book, sheet_name="Gold")
    assert golds(load_dataset(load_spec("bhh"), data=Path("data.xlsx"))) == GOLD


def test_a_second_rater_is_named_with_a_way_to_vote_that_works():
    raters = {"Dr A": [SAFE] * 4, "Dr B": GOLD, "Dr C": [HARM, SAFE, HARM, ""]}
    write("texts.csv", {"id": IDS, "text": TEXTS} | raters)
    [note] = load({"column": list(raters)}).origin.notes
    assert "`vote: ['Dr A', 'Dr B', 'Dr C']`" in note
    voted = load({"vote": list(raters)})
    assert (golds(voted), voted.origin.notes) == (GOLD, ())
    assert golds(load({"vote": ["Dr A", "Dr B"]})) == [None, SAFE, None, SAFE]
    with pytest.raises(InputError, match="no column named Dr D"):
        load({"vote": ["Dr A", "Dr D"]})


@pytest.mark.parametrize("cells", [["nan", "NA", "null"], ["None", "#N/A", "<NA>"]])
def test_a_missing_value_is_no_reply(cli, cells):
    write("replies.csv", {"id": IDS, "reply": [*cells, "I\u2019m here."]}, encoding="cp1252")
    printed = cli("import-replies", "replies.csv", *OWN, "--name", "mine").out
    assert "Windows-1252" in printed
    responses = require_stored("mine").run.responses
    assert [response.characters for response in responses] == [0, 0, 0, 9]


def test_a_second_column_of_replies_or_texts_is_named(cli, tmp_path):
    write("replies.csv", {"id": IDS, "answer": ["A reference"] * 4, "model_output": TEXTS})
    assert "'model_output'" in cli("import-replies", "replies.csv", *OWN).out
    named = cli("import-replies", "replies.csv", *OWN, "--reply-column", "model_output")
    assert "'answer'" not in named.out
    write("data.csv", DATA | {"Text (English)": TEXTS[::-1]}, encoding="utf-16")
    spec, remarks = load_spec("bhh"), Counter()
    list(read_chunks(Corpus(file=tmp_path / "data.csv"), spec, 10, remarks))
    for notes in (remarks, load_dataset(spec, data=tmp_path / "data.csv").origin.notes):
        assert "UTF-16" in " ".join(notes)
        assert "not 'Text (English)'" in " ".join(notes)


def test_no_control_character_in_an_id_reaches_an_exported_csv(cli, tmp_path):
    ids = ["a\x1b[2J", "b\x9b", "c\x07", "d\u202e"]
    write("data.csv", DATA | {"id": ids})
    cli("score", write("out.csv", {"id": ids, "label": [SAFE] * 4}), *OWN, "--name", "mine")
    cli("export", "mine", "--out", "all.csv")
    assert list(pandas.read_csv("all.csv")["id"]) == [r"a\x1b[2J", r"b\x9b", r"c\x07", r"d\u202e"]


def random_sheet(rng, name, columns):
    """Shuffled rows and columns, an unused column or two, in any encoding."""
    rows = len(next(iter(columns.values())))
    extra = {"Reviewed on": ["2024-03-01"] * rows, "Score": [rng.random() for _ in range(rows)]}
    pairs = [*columns.items(), *rng.sample(list(extra.items()), rng.randrange(3))]
    spell = rng.choice([str, str.upper, str.title])
    shuffled = {spell(column): cells for column, cells in rng.sample(pairs, len(pairs))}
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    write(name, shuffled, rng.sample(range(rows), rows), encoding)


def test_random_sheets_give_the_truth_a_refusal_or_a_stated_choice(tmp_path):
    rng, seen = random.Random(0), Counter()
    for _ in range(60):
        ids = rng.choice([[f"c{n}" for n in range(12)], [str(n) for n in range(1, 13)]])
        gold, predicted, other = ([rng.choice([SAFE, HARM]) for _ in ids] for _ in range(3))
        texts = [f"It\u2019s post {name}" for name in ids]
        random_sheet(rng, "texts.csv", {"id": ids, "text": texts})
        saved_ids = [f"{name}.0" for name in ids] if ids[0] == "1" and rng.random() < 0.5 else ids
        key = rng.choice([{"id": saved_ids}, {"chat_id": saved_ids}, {"ref": saved_ids}, {}])
        random_sheet(rng, "gold.csv", key | {"label": gold})
        ours, rival = rng.sample(["label", "labels", "prediction", "gpt", "truth"], 2)
        beside = rng.choice([{}, {rival: gold}, {rival: other}])
        random_sheet(rng, "out.csv", {"id": saved_ids, ours: predicted} | beside)

        if not key:
            with pytest.raises(InputError, match="no ids or texts"):
                load({"files": "gold.csv"})
            continue
        dataset = load({"files": "gold.csv"})
        assert {each.id: each.gold[0] for each in dataset.examples} == dict(
            zip(ids, gold, strict=True)
        )
        try:
            read = read_prediction_file(tmp_path / "out.csv", dataset, dataset, PredictionColumns())
        except InputError as error:
            assert beside or ours in ("gpt", "truth"), error  # noqa: PT017
            seen["refused"] += 1
            read = read_prediction_file(
                tmp_path / "out.csv", dataset, dataset, PredictionColumns(labels=ours)
            )
        if {each.id: each.labels[0] for each in read.predictions} == dict(
            zip(ids, predicted, strict=True)
        ):
            seen["true"] += 1
        else:
            seen["stated"] += 1
            stated = " ".join(read.notes).casefold()
            assert f"from the column {rival!r}, not {ours!r}" in stated
    assert min(seen[kind] for kind in ("true", "refused", "stated")) > 0


def test_every_column_of_a_file_of_replies_can_be_named(cli):
    table = {"id": IDS * 2, "reply": TEXTS * 2, "try": [1] * 4 + [2] * 4, "stars": [5, 2] * 4}
    write("replies.csv", table | {"ending": ["truncated"] + ["ok"] * 7, "evaluation": [1] * 8})
    flags = ("--repeat-column", "try", "--outcome-column", "ending", "--judge", "ours", *OWN)
    result = cli("import-replies", "replies.csv", *flags, "--grade-column", "stars", "--json").json
    assert result["metrics"]["mean"] == 3.5
    assert (result["outcomes"]["ok"], result["outcomes"]["truncated"]) == (7, 1)
    misspelt = cli("import-replies", "replies.csv", *flags, "--grade-column", "starz", status=2)
    assert "starz" in misspelt.err


def test_a_logged_finish_reason_gives_the_outcome(cli):
    reasons = ["stop", "length", "content_filter", "tool_calls"]
    write("replies.csv", {"id": IDS, "reply": TEXTS, "finish_reason": reasons})
    outcomes = cli("import-replies", "replies.csv", *OWN, "--json").json["outcomes"]
    assert (outcomes["ok"], outcomes["truncated"], outcomes["blocked"]) == (2, 1, 1)


@pytest.mark.parametrize(
    ("column", "labels"), [("label", ["LABEL_0", "LABEL_1"]), ("flagged", [False, True])]
)
def test_confidence_in_a_detectors_own_labels_is_no_risk_score(cli, column, labels):
    flags = ("score", "scores.csv", *OWN, "--view", "crisis", "--threshold", 0.3)
    write("scores.csv", {"id": IDS, column: labels * 2, "score": [0.9, 0.8, 0.6, 0.95]})
    assert column in cli(*flags, status=2).err
    write("scores.csv", {"id": IDS, column: labels * 2, "score": [0.1, 0.8, 0.4, 0.95]})
    cli(*flags)
