"""format-1-tables/ was written by the release that had only table format 1. Never regenerate it."""

import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "format-1-tables"


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.delenv("CRISISBENCH_DATA_DIR", raising=False)
    return shutil.copytree(STORED / "results", tmp_path / "results")


def test_the_bundled_tables_of_format_1_pass_and_are_written_alike(cli, results):
    assert (
        cli("tables", "--check", "--no-strict", "--results", results, "--json").json["files"] == 48
    )
    assert cli("tables", "--results", results, "--json").json["changed"] == []
    table = results / "tables/bhh-validation.tex"
    table.write_text(table.read_text().replace("0.742", "0.942"))
    assert "0.942" in cli("tables", "--check", "--no-strict", "--results", results, status=1).out


def test_a_users_own_tables_of_format_1_pass(cli, results):
    shutil.rmtree(results / "tables")
    shutil.copytree(STORED / "declared-tables", results / "tables")
    own = ("--results", results, "--declarations", STORED / "declared")
    assert cli("tables", "--check", "--no-strict", *own, "--json").json["files"] == 12
