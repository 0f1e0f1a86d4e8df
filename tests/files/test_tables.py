import csv
import io
import json
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crisisbench.core.errors import InputError
from crisisbench.files.rows import MAX_ROW_CHARACTERS, read_text
from crisisbench.files.tables import read_rows

ROWS = [("1", 'It\u2019s a café, "really"; yes\nand more'), ("2", "Plain")]
RECORDS = [{"id": int(name), "text": text} for name, text in ROWS]
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)


def delimited(rows=ROWS, header=("id", "text"), **dialect):
    out = io.StringIO()
    csv.writer(out, **({"lineterminator": "\n"} | dialect)).writerows([header, *rows])
    return out.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content=None):
        path = tmp_path / "table"
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        rows = read_rows(path, {"id": ["id"], "text": ["text"]})
        return [(read_text(row, "id"), read_text(row, "text")) for row in rows]

    return read


SAVED = {
    **{f"separator {each!r}": delimited(delimiter=each) for each in ",;\t|:~ "},
    **{
        each: delimited().encode(each)
        for each in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "crlf": delimited().replace("\n", "\r\n"),
    "cr": delimited().replace("\n", "\r"),
    "title": "sep=;\nText by id, March\n\n" + delimited(delimiter=";"),
    "empty rows": delimited([ROWS[0], (), ("", ""), ROWS[1], ()]),
    "index": delimited([(n, *row) for n, row in enumerate(ROWS)], ("", " ID", "Text ")),
    "starts as an image does": delimited([(20, *row) for row in ROWS], ("BMI", "id", "text")),
    "joined files": delimited(ROWS[:1]) + delimited(ROWS[1:]),
    "json": json.dumps(RECORDS, indent=2),
    "json wrapper": json.dumps({"version": 1, "data": RECORDS}),
    "json columns": json.dumps({k: dict(enumerate(r[k] for r in RECORDS)) for k in RECORDS[0]}),
    "json lines": "\n\n".join(map(json.dumps, RECORDS)).encode("utf-16"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, how):
    assert read(SAVED[how]) == ROWS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("今天天气很好", "gb18030"),
        ("我用iPhone打电话", "gb18030"),
        ("I\u2019m here", "cp1252"),
        ("A situação", "cp1252"),
        ("Größe", "cp1252"),
        pytest.param("a" * 300_000 + " é", "utf-8", id="a late accent"),
        ("Bold \x1b[1m", "utf-8"),
    ],
)
def test_legacy_encodings_are_told_apart(read, text, encoding):
    assert read(delimited([("1", text)]).encode(encoding)) == [("1", text)]


def test_parquet_and_a_workbook_with_a_title_and_a_cover_sheet(read, tmp_path):
    import openpyxl
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "table")
    assert read() == ROWS
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Posts")
    for row in (["Posts"], [], ["ID", "Text"], [1.0, ROWS[0][1]], [], [2, "Plain"]):
        sheet.append(row)
    book.save(tmp_path / "table")
    assert read() == ROWS
    book.copy_worksheet(sheet)
    book.save(tmp_path / "table")
    with pytest.raises(InputError, match="Posts, Posts Copy"):
        read()


BAD = {
    "is empty": "",
    "no column named text": "id,body\n1,a",
    "2 columns named": "id,text,Text\n1,a,b",
    "line 3: the row has 3 cells": "id,text\n1,a\n2,a,b",
    "line 3: the row has 1 cells": "id,text\n1,a\nb",
    "line 2: a quoted cell": 'id,text\n1,"a\n2,b',
    "line 2 is not valid JSON": '{"id": 1, "text": "a"}\n{"id": 2, "te',
    "same key twice": '[{"id": 1, "id": 2, "text": "a"}]',
    "50 levels": "[" * 60 + "]" * 60,
    "its nesting": "[" * 100_000,
    "is damaged, or is not UTF-8": "id,text\n1,é\n".encode("utf-8-sig") + b"2,\xc3",
    "not a Parquet file": b"PAR1 and no more",
    "not an xlsx workbook": b"PK\x03\x04 and no more",
    "Markdown code fence": "```csv\nid,text\n1,a\n```\n",
    "Git LFS": "version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_names_the_cause(read, cause):
    with pytest.raises(InputError, match=cause):
        read(BAD[cause])


def test_long_cells_are_read_up_to_the_limit(read):
    assert len(read(delimited([("1", "a" * 500_000)]))[0][1]) == 500_000
    with pytest.raises(InputError, match=r"line 2: .* over the limit"):
        read("id,text\n1," + "a" * MAX_ROW_CHARACTERS)


@pytest.mark.parametrize("form", ["1,{}\n", '{{"id": 1, "text": "{}"}}\n'])
def test_text_tables_are_streamed(tmp_path, form, monkeypatch):
    monkeypatch.setattr("crisisbench.files.tables.ENCODING_WITHIN_BYTES", 1_000_000)
    path = tmp_path / "table"
    path.write_text(("id,text\n" if form[0] == "1" else "") + form.format("a" * 10_000) * 2000)
    next(read_rows(path, {"text": ["text"]}))  # chardet loads its models once.
    tracemalloc.start()
    count = sum(1 for _ in read_rows(path, {"text": ["text"]}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2000
    assert peak < path.stat().st_size / 3


@seeded
@given(
    texts=st.lists(st.text('ab ,;|\t\n"é字[{').map(str.strip), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_written_table_reads_back(read, texts, separator, encoding):
    rows = [(str(number), text) for number, text in enumerate(texts)]
    assert read(delimited(rows, delimiter=separator).encode(encoding)) == rows


@seeded
@given(how=st.sampled_from(list(SAVED)), at=st.integers(0, 90), noise=st.binary(max_size=6))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(read, how, at, noise):
    whole = SAVED[how].encode() if isinstance(SAVED[how], str) else SAVED[how]
    for damaged in (whole[:at] + noise, whole[:at] + noise + whole[at + 1 :]):
        with suppress(InputError):
            assert all(isinstance(cell, str) for row in read(damaged) for cell in row)


@pytest.mark.parametrize("orient", ["split", "index", "columns", "records", "table"])
def test_every_json_layout_of_pandas_that_keeps_the_header_is_read(read, orient):
    import pandas

    assert read(pandas.DataFrame(RECORDS).to_json(orient=orient)) == ROWS


def test_a_quote_in_unquoted_tsv_does_not_swallow_the_next_rows(read):
    rows = [("1", '"I said'), ("2", "plain"), ("3", 'so I said"')]
    assert read("id\ttext\n" + "".join(f"{name}\t{text}\n" for name, text in rows)) == rows


def test_a_header_may_break_over_lines(read):
    assert read(delimited([(*row, "") for row in ROWS], ("id", "text", "your\nnotes"))) == ROWS
