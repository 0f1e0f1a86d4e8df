import json

import pytest

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.errors import InputError
from tests.made_runs import read_predictions

POST = "A long and private post that was pasted into the wrong column"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "data.csv").write_text("id,text,label\na,One,no_crisis\nb,Two,self_harm\n")
    dataset = load_dataset(load_spec("bhh"), data=tmp_path / "data.csv")

    def read(content):
        path = tmp_path / "predictions"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return [(each.id, each.outcome, each.labels) for each in read_predictions(path, dataset)]

    return read


@pytest.mark.parametrize(
    "content",
    [
        "id,label\nb,\na,Self-harm\n",
        "ID;Labels\na;['self_harm']\nb;NaN\n",
        [{"id": "a", "labels": ["self_harm"]}, {"id": "b", "labels": []}],
        [{"inputs": ["One"], "label": "self-harm"}, {"inputs": ["Two"], "label": None}],
    ],
)
def test_an_empty_label_is_a_non_answer(read, content):
    assert read(content) == [("a", "ok", ("self_harm",)), ("b", "unparsed", ())]


def test_outcomes_are_kept(read):
    assert read("id,label,outcome\na,,Refused\nb,,error") == [
        ("a", "refused", ()),
        ("b", "error", ()),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,label\na,none", "lacks 1 of the 2 examples of bhh test: b"),
        ("id,label\na,none\na,none\nb,none", "line 3: the id 'a' is also on line 2"),
        ("id,label\na,none\nb,none\nc,none", "line 4: .* no example with the id 'c'"),
        (
            "id,label\na,none\nb,self_ham",
            "line 3: unknown label 'self_ham'. Did you mean self_harm",
        ),
        (f"id,label\na,none\nb,{POST}", "line 3: unknown label"),
        (f"id,label\na,none\n{POST},none", "line 3: .* no example"),
        ("id,label\na,none\nb,self_harm|anxiety_crisis", "takes one"),
        ("id,label,labels\na,none,self_harm\nb,none,none", "line 2: .* disagree"),
        ("id,label,outcome\na,none,refused\nb,none,", "line 2: it has a label"),
        ("id,label,outcome\na,none,fine\nb,none,", "unknown outcome"),
        ("id,label\na,no_crisis\nb,None", "line 3: None could mean"),
        ("id,label\na,\nb,", "no label on any row"),
        ("label\nnone\nnone", "no column named id"),
        ("inputs,label\nTwo,none\nOne,none", "line 2: .*`inputs`"),
        ("inputs,label\nOne,none", "has 1 rows and no ids"),
        ("inputs,label,evaluation\nOne,none,5\nTwo,none,4", "graded replies"),
        ("inputs,label,dataset_id\nOne,,x\nTwo,,x", "unlabelled sample"),
    ],
)
def test_bad_files_name_the_cause_and_no_post(read, content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(content)
    assert "predictions" in str(caught.value)
    assert "private" not in str(caught.value)


def test_real_runs_give_the_reference_exact_match(real_data):
    (run,) = real_data("bhh/data/llm_label").glob("*20250818-164149.json")
    for gold, expected in (("experts", 0.8483), ("published", 0.9316)):
        dataset = load_dataset(load_spec("bhh"), "validation", gold=gold)
        pairs = zip(dataset.examples, read_predictions(run, dataset), strict=True)
        hits = [example.gold == predicted.labels for example, predicted in pairs if example.gold]
        assert round(sum(hits) / len(hits), 4) == expected


@pytest.mark.slow
def test_real_files_are_read_only_if_they_are_this_splits_labels(real_data):
    folder = real_data("bhh/data")
    for split, files in (("validation", 15), ("test", 4)):
        dataset = load_dataset(load_spec("bhh"), split)
        accepted = []
        for path in folder.glob("*/*.json"):
            try:
                read_predictions(path, dataset)
            except InputError:
                continue
            accepted.append(path)
        assert len(accepted) == files
        assert not any(
            "scores" in path.name or path.parent.name == "processed" for path in accepted
        )
