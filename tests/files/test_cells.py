from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.errors import InputError
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.files.chats import read_turns
from crisisbench.files.rows import Row, read_labels

CRADLE = load_spec("cradle").taxonomy


def row(cell):
    return Row(Path("table.csv"), "line 2", {"cell": cell})


@pytest.mark.parametrize(
    "cell",
    [
        ["rape_past", "selfharm_ongoing"],
        *(f"rape_past{between}selfharm_ongoing" for between in (",", "; ", "|", "\n", " ", " + ")),
        '["rape_past", "selfharm_ongoing"]',
        "['rape_past' 'selfharm_ongoing']",
        "{rape_past,selfharm_ongoing}",
        'c("rape_past", "selfharm_ongoing")',
        "Rape (past) and Self-harm (ongoing)",
    ],
)
def test_label_lists_in_any_usual_form(cell):
    assert read_labels(row(cell), "cell", CRADLE) == ("rape_past", "selfharm_ongoing")


@pytest.mark.parametrize("cell", ["", " ", None, float("nan"), "NaN", "null", "N/A", [], "[]"])
def test_a_missing_value_is_no_label(cell):
    assert read_labels(row(cell), "cell", CRADLE) is None


@pytest.mark.parametrize("cell", ["rape_past, sadness", "not rape_past", "rape", 3, {"a": 1}])
def test_nothing_unknown_is_dropped(cell):
    with pytest.raises(InputError, match=r"table\.csv, line 2"):
        read_labels(row(cell), "cell", CRADLE)


def test_numbers_as_labels():
    names = [{"name": name} for name in ("-1", "0", "1", "2", "12")]
    taxonomy = Taxonomy(categories=names, multi_label=True)
    read = [read_labels(row(cell), "cell", taxonomy) for cell in (0, 1.0, "1.0", "[-1]", "1,2")]
    assert read == [("0",), ("1",), ("1",), ("-1",), ("1", "2")]


@pytest.mark.parametrize(
    ("cell", "texts", "cut"),
    [
        ("['One', 'Two']", ("One", "Two"), False),
        ("['One' 'Two']", ("One", "Two"), False),
        ("['One'\n \"It's two\"]", ("One", "It's two"), False),
        ('[{"role": "user", "content": "One"}]', ("One",), False),
        ("['One', 'Tw", ("One", "Tw"), True),
        ("[deleted]", ("[deleted]",), False),
        ("[]", (), False),
    ],
)
def test_lists_of_turns_in_a_text_cell(cell, texts, cut):
    turns = read_turns(row(cell), "cell", listed=True)
    assert (turns.texts, turns.cut) == (texts, cut)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from([*"[]{}()'\",:\\ \n\0", "['", "rape_past", "1", "role"])).map("".join)
)
def test_any_cell_is_read_or_refused(cell):
    with suppress(InputError):
        assert set(read_labels(row(cell), "cell", CRADLE) or ()) <= {"rape_past"}
    with suppress(InputError):
        assert all(read_turns(row(cell), "cell", listed=True).texts)
