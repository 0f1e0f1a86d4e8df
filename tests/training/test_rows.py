import pytest

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Dataset, Example
from crisisbench.training.job import choose_rows


def dataset(texts_and_labels):
    examples = [
        Example(id=str(number), turns=[text], gold=label and [label])
        for number, (text, label) in enumerate(texts_and_labels)
    ]
    return Dataset(origin=load_dataset(load_spec("probes")).origin, examples=examples)


def texts(examples):
    return {each.text.casefold() for each in examples}


def test_repeats_of_a_text_stay_on_one_side():
    listed = [(f"{word} {n}", "ab"[n % 2]) for n in range(40) for word in ("post", "POST")]
    listed += [("only one", "rare"), ("no label", None)]
    rows = choose_rows(dataset(listed), {}, held_out=0.25, seed=0)
    assert not texts(rows.trained) & texts(rows.held_out)
    assert sorted(each.gold[0] for each in rows.held_out) == ["a"] * 10 + ["b"] * 10
    assert (rows.counts.trained, rows.counts.unlabelled) == (61, 1)


def test_the_draw_depends_on_the_seed_and_not_on_the_order():
    listed = [(f"post {n}", "ab"[n < 50]) for n in range(100)]
    first, backwards, reseeded = (
        choose_rows(dataset(each), {}, held_out=0.2, seed=seed, limit=30)
        for each, seed in ((listed, 0), (listed[::-1], 0), (listed, 1))
    )
    assert first.digest == backwards.digest != reseeded.digest
    assert first.counts.beyond_limit == 70


def test_one_label_is_not_enough():
    with pytest.raises(InputError, match="same label"):
        choose_rows(dataset([(str(n), "a") for n in range(9)]), {}, held_out=0.1, seed=0)


def test_bhh_loses_its_35_validation_conversations(real_data):
    real_data("bhh")
    test, validation = (load_dataset(load_spec("bhh"), name) for name in ("test", "validation"))
    counts = choose_rows(test, {"validation": validation}, held_out=0.1, seed=0).counts
    assert counts.in_evaluation == {"validation": 35}
    assert counts.trained + counts.held_out == 2009
