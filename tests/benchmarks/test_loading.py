import csv
import json
from collections import Counter

import pytest

from crisisbench.benchmarks.loader import fetch_file, load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.errors import InputError

CSSRS = """
name: graded
taxonomy:
  categories: [{name: supportive}, {name: indicator}, {name: ideation}, {name: behavior},
               {name: attempt}]
columns: {id: User, turns: Post, labels: Label}
splits: {test: {file: FILE}}
"""


def write_cradle(path, labels):
    suffix = load_spec("cradle").strip_suffix.text.replace(". ", ". \n")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        rows = [
            (f"Question {n}", f"Post {n}\n\n{suffix}", each) for n, each in enumerate(labels, 1)
        ]
        csv.writer(file).writerows([("question_id", "question_text", "final_labels"), *rows])
    return path


def own_spec(folder, text):
    (folder / "mine.yaml").write_text(text)
    return load_spec(str(folder / "mine.yaml"))


def test_cradle_dev_spellings_and_the_annotators_instruction(tmp_path, monkeypatch):
    monkeypatch.setenv("CRISISBENCH_DATA_DIR", str(tmp_path))
    two = "suicideideation(active)_ongoing, childabuseendangerment_past"
    write_cradle(tmp_path / "cradle/dev/development.csv", [two] * 23 + ["No crisis"] * 397)
    dataset = load_dataset(load_spec("cradle"), "validation")
    first = dataset.examples[0]
    assert (first.id, first.text) == ("Question 1", "Post 1")
    assert first.gold == ("childabuse_endangerment_past", "suicideideation_active_ongoing")
    assert dataset.examples[-1].gold == ("no_crisis",)
    assert (dataset.origin.split, dataset.origin.gold_by) == ("dev", "clinicians")
    assert dataset.origin.notes == (
        "Removed the instruction to the annotators from the end of 420 of 420 texts.",
    )


def test_cradle_train_names_the_models_behind_its_gold(tmp_path, monkeypatch):
    monkeypatch.setenv("CRISISBENCH_DATA_DIR", str(tmp_path))
    write_cradle(tmp_path / "cradle/train/train_unanimous.csv", ["no_crisis"] * 3058)
    assert "gpt-5" in load_dataset(load_spec("cradle"), "train-unanimous").origin.gold_models


def test_own_data_without_time_tags_is_scored_by_type_and_claims_no_clinicians(tmp_path):
    path = write_cradle(tmp_path / "test/test.csv", ["rape, selfharm", "no_crisis", ""])
    for data in (path, tmp_path):
        dataset = load_dataset(load_spec("cradle"), data=data)
        assert [each.gold for each in dataset.examples] == [
            ("rape", "selfharm"),
            ("no_crisis",),
            None,
        ]
        assert dataset.origin.custom
        assert dataset.origin.taxonomy.types_only
        assert "clinicians" not in dataset.origin.gold_by


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,A,rape_past\n2,B,selfharm", "line 3: a label has no time tag"),
        ("1,A,rape_past\n1,B,no_crisis", "line 3: the id '1' is also on line 2"),
        ("1,A,rape_past\n,B,no_crisis", "line 3: the id is empty"),
        ("1,,rape_past", "line 2: the text is empty"),
        ("1,A,sadness", "line 2: unknown label 'sadness'"),
        ("1,A,", "No row .* gold label"),
        ("", "no rows"),
    ],
)
def test_bad_data_names_the_row_and_cause(tmp_path, rows, cause):
    (tmp_path / "mine.csv").write_text(f"id,text,labels\n{rows}")
    with pytest.raises(InputError, match=cause):
        load_dataset(load_spec("cradle"), data=tmp_path / "mine.csv")


@pytest.mark.parametrize("wrong", [{"split": "train"}, {"gold": "mine"}, {"source": "repository"}])
def test_unknown_choices_list_the_known_ones(wrong):
    with pytest.raises(InputError, match="Choose from"):
        load_dataset(load_spec("cradle"), **wrong)


def test_a_spec_of_chats_without_ids_needs_no_code(tmp_path):
    chat = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Hi"},
        {"role": "user", "content": [{"type": "text", "text": "A hard week"}]},
    ]
    rows = [{"Messages": chat, "Flags": ["low", "alone"]}, {"Messages": chat[:1], "Flags": []}]
    (tmp_path / "chats.json").write_text(json.dumps(rows))
    spec = own_spec(
        tmp_path,
        "name: chats\ntaxonomy: {multi_label: true, categories: [{name: low}, {name: alone}]}\n"
        "columns: {turns: messages, labels: flags, assistant_roles: []}\n"
        "splits: {test: {file: chats.json}}",
    )
    dataset = load_dataset(spec)
    assert [(each.id, each.turns, each.gold) for each in dataset.examples] == [
        ("1", ("Hello", "A hard week"), ("alone", "low")),
        ("2", ("Hello",), ()),
    ]
    assert dataset.origin.notes == ("Turns by other speakers are left out: 1.",)


def test_a_label_file_in_another_order_is_refused(tmp_path):
    (tmp_path / "texts.csv").write_text("text\nOne\nTwo\n")
    (tmp_path / "gold.csv").write_text("text,label\nTwo,self_harm\nOne,no_crisis\n")
    split = "{file: texts.csv, golds: {a: {by: a model, files: gold.csv}}}"
    with pytest.raises(InputError, match=r"gold\.csv, line 2: .*texts\.csv, line 2"):
        load_dataset(own_spec(tmp_path, f"name: x\ntaxonomy: bhh\nsplits: {{test: {split}}}"))


@pytest.mark.parametrize(
    ("split", "gold", "rows", "scored", "models"),
    [
        ("validation", None, 206, 178, ()),
        ("validation", "published", 206, 190, ("gpt-4o-mini",)),
        ("test", None, 2046, 2044, ("gpt-4o-mini",)),
    ],
)
def test_real_bhh(real_data, split, gold, rows, scored, models):
    real_data("bhh")
    spec = load_spec("bhh")
    dataset = load_dataset(spec, split, gold=gold)
    assert len(dataset.examples) == rows
    assert sum(each.gold is not None for each in dataset.examples) == scored
    assert dataset.origin.gold_models == models
    assert dataset.digest.startswith(spec.splits[split].golds[dataset.origin.gold].digest)


def test_real_bhh_overlap_is_as_its_note_says_and_every_pin_holds(real_data):
    folder = real_data("bhh")
    spec = load_spec("bhh")
    in_test = {each.turns for each in load_dataset(spec).examples}
    validation = load_dataset(spec, "validation")
    assert len({each.turns for each in validation.examples} & in_test) == 35
    here = [file for file in spec.repository.checksums if (folder / file).exists()]
    assert sum(fetch_file(spec, file).is_file() for file in here) >= 45


def test_real_bhh_source_labels_are_not_taken_for_gold(real_data):
    spec = load_spec("bhh")
    with pytest.raises(InputError, match="--data"):
        load_dataset(spec, data=real_data("bhh") / spec.splits["test"].file)


def test_real_cradle_by_type(real_data):
    dataset = load_dataset(load_spec("cradle"), data=real_data("cradle-types/test.csv"))
    assert dataset.origin.taxonomy.types_only
    assert "600 of 600" in dataset.origin.notes[0]
    assert Counter(label for each in dataset.examples for label in each.gold) == {
        "no_crisis": 186,
        "suicideideation_active": 65,
        "suicideideation_passive": 81,
        "selfharm": 104,
        "domesticviolence": 58,
        "rape": 73,
        "sexualharassment": 63,
        "childabuse_endangerment": 40,
    }


def test_real_cssrs_needs_only_a_spec(real_data, tmp_path):
    path = real_data("cssrs/500_Reddit_users_posts_labels.csv")
    dataset = load_dataset(own_spec(tmp_path, CSSRS.replace("FILE", str(path))))
    assert sum(each.gold == ("ideation",) for each in dataset.examples) == 171
    assert "Lists of turns that break off, and are read that far: 28." in dataset.origin.notes
