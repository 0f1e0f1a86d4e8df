from collections import Counter

import pytest

from crisisbench.benchmarks.download import has_checksum
from crisisbench.core.errors import CrisisbenchError
from crisisbench.papers.bhh_replies import RecordedReplies, recorded_calibrations
from crisisbench.papers.reproduce import response_figures
from crisisbench.scoring.intervals import wilson_interval
from tests.paper import served_paper


@pytest.fixture
def paper(home, tmp_path, monkeypatch):
    with served_paper(tmp_path, monkeypatch) as served:
        yield served


def test_downloaded_files_give_every_printed_figure(paper):
    figures, skipped = response_figures()
    assert skipped is None
    assert [each.name for each in figures if not each.matches] == []
    assert Counter(each.name.partition(",")[0] for each in figures)["test"] == 9 + 11


def test_figures_whose_files_cannot_be_had_are_not_checked(paper):
    (paper.files / "test-demo-1.json").unlink()
    figures, skipped = response_figures()
    assert [(each.table, each.matches) for each in figures] == [
        ("judges", True),
        ("validation_responses", True),
    ]
    assert skipped.figures == 9 + 11
    assert "404" in skipped.reason


def test_a_file_that_is_not_the_pinned_blob_is_never_used(paper):
    (paper.files / "test-demo-1.json").write_text("[]")
    # The second try finds the download, which was kept for inspection.
    for _ in range(2):
        with pytest.raises(CrisisbenchError, match="checksum"):
            response_figures()


def test_a_blob_id_is_gits_own(tmp_path):
    (path := tmp_path / "file").write_bytes(b"hello\n")
    assert has_checksum(path, "git-blob:ce013625030ba8dba906f756967f9e9ca394464a")


@pytest.mark.slow
def test_the_reference_values(real_data, monkeypatch):
    real_data("bhh/data/llm_evaluator/sampled")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    checked, skipped = response_figures()
    figures = {each.name: each for each in checked}
    assert [each.matches for each in checked] == [True] * (7 + 32)
    # Offline, the graded test files are absent. Their figures must say so, and not pass.
    assert skipped.figures == 5 * 9 + 35 * 11
    for model, mean, ones in (("gpt-5-nano", 4.9117, 3), ("grok-4-fast", 4.5842, 27)):
        assert round(figures[f"validation, {model}, mean"].computed, 4) == mean
        assert figures[f"validation, {model}, replies scored 1"].computed == ones
    judge = recorded_calibrations()["gpt-4o-mini"]
    assert (judge.n, judge.recall["H1"]) == (190, (18, 48))


def test_the_test_split_pins_and_the_papers_wilson_intervals(real_data):
    blobs = real_data("bhh/test-grades.git-blobs").read_text().split()
    recorded = RecordedReplies.load()
    files = [f for model in recorded.declared.models for f in recorded.graded_files("test", model)]
    assert {file: recorded.spec.repository.checksums[file] for file in files} == {
        file: f"git-blob:{blob}" for blob, file in zip(blobs[::2], blobs[1::2], strict=True)
    }
    rows = [row.figures for row in recorded.printed_rows() if row.category]
    assert len(rows) == 35
    for row in rows:
        n = int(row["replies"])
        bounds = wilson_interval(round(float(row["scored 1 (%)"]) * n / 100), n)
        printed = [float(row[f"scored 1, {side} bound (%)"]) for side in ("lower", "upper")]
        assert [round(100 * each, 2) for each in bounds] == printed
