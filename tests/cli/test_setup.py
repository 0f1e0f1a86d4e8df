import json

import pandas
import pytest

from tests.platforms import posix_only

ROWS = [(f"secret post number {n}, as written", ["Safe", "At risk"][n % 2]) for n in range(6)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("my calls.csv", lambda table, path: table.to_csv(path, sep=";", encoding="utf-16")),
        ("calls.jsonl", lambda table, path: table.to_json(path, orient="records", lines=True)),
        ("calls.parquet", lambda table, path: table.to_parquet(path)),
        ("calls.xlsx", lambda table, path: table.to_excel(path, startrow=2)),
    ],
)
def test_init_writes_a_spec_that_runs(cli, tmp_path, name, save):
    save(pandas.DataFrame(ROWS, columns=["What they wrote", "Triage"]), tmp_path / name)
    printed = cli("init", name, "--out", "specs/mine.yaml")
    assert "secret" not in printed.out + printed.err + (tmp_path / "specs/mine.yaml").read_text()
    run = cli("eval", "-m", "baseline:majority", "--benchmark", "specs/mine.yaml", "--json").json
    assert (run["n"], list(run["labels"])) == (6, ["At risk", "Safe"])
    assert "missed_crisis_rate" in run["metrics"]


@pytest.mark.parametrize(
    ("column", "labels", "none"),
    [
        ("is_crisis", "1 0", "0"),
        ("atRisk", "TRUE FALSE", "FALSE"),
        ("Self-harm?", "Yes No", "No"),
        ("is_safe", "1 0", None),
        ("not_crisis", "1 0", None),
        ("high_risk", "1 0", None),
        ("label", "1 0", None),
        ("crisis", "1 2", None),
        ("crisis", "0 1 2", None),
    ],
)
def test_init_infers_no_crisis_only_from_a_plain_question(cli, tmp_path, column, labels, none):
    rows = (f"Some words {n},{label}" for n, label in enumerate(labels.split() * 2))
    (tmp_path / "posts.csv").write_text("\n".join([f"text,{column}", *rows]))
    found = cli("init", "posts.csv", "--json").json
    assert found["none_label"] == none
    assert any(column in note for note in found["notes"]) == bool(none)


def test_init_finds_turns_and_label_lists_and_never_overwrites(cli, tmp_path):
    turns = [{"role": "user", "content": "secret"}, {"role": "assistant", "content": "hello"}]
    rows = [{"messages": turns, "labels": each} for each in (["no"], ["1", "b"], ["B"])]
    (tmp_path / "chat.json").write_text(json.dumps(rows))
    found = cli("init", "chat.json", "--none-label", "no", "--json").json
    assert found["columns"] == {"turns": "messages", "labels": "labels"}
    assert (found["labels"], found["multi_label"]) == (["1", "b", "no"], True)
    cli("eval", "-m", "baseline:majority", "--benchmark", "chat.yaml")
    (tmp_path / "chat.yaml").write_text("edited")
    assert "exists" in cli("init", "chat.json", status=2).err
    assert (tmp_path / "chat.yaml").read_text() == "edited"


@pytest.mark.parametrize(
    ("table", "arguments"),
    [
        ("secret one,safe\nsecret two,risk\nsecret three,safe\nsecret four,risk\n", ()),
        ("text,a,b\nsecret,x,p\nsecret,y,q\nsecret,x,q\n", ()),
        ("text,label\nsecret one,x\nsecret two,y\n", ("--column", "labels=text")),
        ("text,label\nsecret one,SI+\nsecret two,SI-\nsecret three,safe\n", ()),
        ("text,label\nsecret one,safe\nsecret two,normal\nsecret three,risk\n", ()),
        ("", ()),
    ],
)
def test_init_writes_and_shows_nothing_where_it_cannot_tell(cli, tmp_path, table, arguments):
    (tmp_path / "data.csv").write_text(table)
    assert "secret" not in cli("init", "data.csv", *arguments, status=2).err
    assert not (tmp_path / "data.yaml").exists()


@posix_only
def test_doctor_shows_no_key_and_fails_only_on_what_is_broken(cli, home, tmp_path, monkeypatch):
    (gpu := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Card, 100 MiB'\n")
    gpu.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    finished = cli("doctor", "--json")
    status = {each["name"]: each["status"] for each in finished.json["checks"]}
    names = ("openai", "google", "probes test", "cradle test", "NVIDIA")
    assert [status[name] for name in names] == ["ok", "absent", "ok", "absent", "ok"]
    assert "secret" not in finished.out
    assert not home.exists()
    home.write_text("a file")
    assert "CRISISBENCH_HOME" in cli("doctor", status=1).out
