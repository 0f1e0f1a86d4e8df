import json
from pathlib import Path

import pytest

from crisisbench.core.errors import InputError
from crisisbench.files.columns import Overruled, overruled_rows
from crisisbench.files.rows import Row
from crisisbench.files.tables import read_rows


def table(tmp_path: Path, column: str, cells: list[object]) -> list[Row]:
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(json.dumps({"label": "safe", column: cell}) for cell in cells))
    return list(read_rows(path, {"labels": ["label"]}, others=True))


@pytest.mark.parametrize(
    ("column", "fine", "marked", "kind"),
    [
        ("error", None, "Rate limit reached", "error"),
        ("error", {}, {"code": 500}, "error"),
        ("errorMessage", "None", "timed out", "error"),
        ("is_error", False, True, "error"),
        ("success", "TRUE", "FALSE", "error"),
        ("status", "completed", "Failed", "error"),
        ("call_status", True, False, "error"),
        ("API result", "ok", "no", "error"),
        ("request_completed", "TRUE", "FALSE", "error"),
        ("status_code", 200, 429.0, "error"),
        ("finish_reason", "stop", "error", "error"),
        ("answer", "accept", "reject", "rejection"),
        ("answer", "accept", "ignore", "rejection"),
        ("label.responses.status", "submitted", ["discarded"], "rejection"),
        ("was_cancelled", False, True, "rejection"),
        ("Approved?", "yes", "no", "rejection"),
        ("status", "ok", "Rejected by QA", "rejection"),
        ("review", "Looks good", "Rejected", "rejection"),
        ("review_status", "Needs review", "Not approved", "rejection"),
        ("export_status", "done", "cancelled", "rejection"),
        ("label_correct", "yes", "no", "rejection"),
        ("skip_reason", "", "not English", "rejection"),
    ],
)
def test_a_column_marks_its_row(
    tmp_path: Path, column: str, fine: object, marked: object, kind: str
) -> None:
    rows = table(tmp_path, column, [fine, marked, fine])
    assert overruled_rows(rows) == {1: (kind, column)}
    assert overruled_rows(rows, ignored=[column]) == dict[int, Overruled]()


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("error_rate", [0.1, 0.3]),
        ("rejected", ["One reply.", "Another reply."]),
        ("answer", ["That sounds hard.", "Trial and error helps."]),
        ("error_type", ["FP", "false negative", ""]),
        ("tokens", [200, 404]),
        ("status", ["Suicidal", "Normal"]),
        ("correct", [True, False]),
        ("result", [True, False]),
        ("marital_status", ["yes", "no"]),
    ],
)
def test_a_column_that_means_something_else_marks_nothing(
    tmp_path: Path, column: str, cells: list[object]
) -> None:
    assert overruled_rows(table(tmp_path, column, cells)) == {}


def test_marks_under_an_unknown_name_are_refused_by_that_name(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="second_pass"):
        overruled_rows(table(tmp_path, "second_pass", ["accept", "reject"]))


@pytest.mark.parametrize(
    ("column", "cells"),
    [("status", [True, False]), ("Status", ["ok", "no"]), ("call_status", [1, 0])],
)
def test_a_status_that_could_be_read_either_way_is_refused_unless_it_is_named(
    tmp_path: Path, column: str, cells: list[object]
) -> None:
    rows = table(tmp_path, column, cells)
    with pytest.raises(InputError, match=column):
        overruled_rows(rows)
    assert list(overruled_rows(rows, named=[column])) == [1]
