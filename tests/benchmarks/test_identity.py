import json
import shutil
from pathlib import Path

import pytest

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import bundled_specs, load_spec
from crisisbench.files.disk import bundled
from crisisbench.store import published

CRADLE = load_spec("cradle")
KEYWORDS = ("eval", "-m", "baseline:keywords", "--json")


@pytest.fixture(autouse=True)
def _with_no_published_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(published, "bundled", lambda *_: tmp_path / "bundled")


def made_up(rows=600, two_labels=70):
    """With the real file's counts of rows and of labels."""
    cells = ['"selfharm_past,rape_past"'] * two_labels + ["no_crisis"] * (rows - two_labels)
    lines = "".join(f"Question {n},Post {n},{cell}\n" for n, cell in enumerate(cells, 1))
    return f"question_id,question_text,final_labels\n{lines}".encode()


@pytest.fixture
def put(tmp_path, monkeypatch):
    def write(body, relative="test/test.csv"):
        monkeypatch.setenv("CRISISBENCH_DATA_DIR", str(tmp_path / "data"))
        path = tmp_path / "data/cradle" / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(body)
        return path

    return write


def serve(host, body, relative="test/test.csv"):
    host.publish(CRADLE.hub.name, CRADLE.hub.revision, {relative: body})


def as_stored_without_identity(run, gold_by="clinicians"):
    path = Path(run["folder"], "manifest.json")
    manifest = json.loads(path.read_text())
    del manifest["data"]["identity"]
    manifest["data"]["gold_by"] = gold_by
    path.write_text(json.dumps(manifest))
    return run["run"]


def main_table():
    table = json.loads(Path("results/tables/cradle-main.json").read_text())
    return [row["Model"] for row in table["rows"] if row["Method"] != "reported"]


def test_every_public_split_has_a_digest_or_a_pinned_commit():
    unknown = [
        (spec.name, name)
        for spec in bundled_specs()
        for name, split in spec.splits.items()
        if not all(gold.digest for gold in split.golds.values())
        and not any(remote and len(remote.revision) == 40 for remote in (spec.hub, spec.repository))
    ]
    assert unknown == [("psycrisis", "test"), ("psycrisis", "train")]
    assert load_dataset(load_spec("probes")).origin.verified
    assert load_dataset(load_spec("psycrisis"), "sample").origin.verified


def test_a_made_up_copy_says_so_and_enters_no_table(cli, put):
    path = put(made_up())
    run = cli(*KEYWORDS).json
    for shown in (run, cli("show", as_stored_without_identity(run), "--json").json):
        assert shown["verified"] is False
        assert "clinicians" not in shown["gold_by"]
        assert "differs" in shown["warnings"][0]
    assert cli(*KEYWORDS, "--limit", 3).json["verified"] is False
    assert cli(*KEYWORDS, "--data", path).json["verified"] is None
    assert "No bundled table will show it" in cli("publish", run["run"]).out
    cli("tables")
    assert not list(Path("results/tables").glob("[!.]*"))
    [board] = cli("leaderboard", "--gold", "clinicians", "--json").json["rankings"]
    assert (board["data"]["verified"], board["reported"]) == (False, None)
    assert "Claude" not in cli("demo").out


def test_a_spec_that_takes_a_bundled_name_is_held_to_the_bundled_pins(host, tmp_path):
    text = bundled("configs", "benchmarks", "cradle.yaml").read_text()
    (tmp_path / "mine.yaml").write_text(text.replace(CRADLE.hub.name, "me/copy"))
    host.publish("me/copy", CRADLE.hub.revision, {"test/test.csv": made_up()})
    assert load_dataset(load_spec("mine.yaml")).origin.verified is False


def test_a_split_with_no_digest_is_known_by_its_download(host, put, monkeypatch):
    def verified():
        return load_dataset(CRADLE, "dev").origin.verified

    file, body = "dev/development.csv", made_up(420, 23)
    put(made_up(420, 22), file)
    assert verified() is False
    put(body, file)
    assert verified() is None
    monkeypatch.delenv("CRISISBENCH_DATA_DIR")
    serve(host, body, file)
    assert verified() is True
    put(body.replace(b"\n", b"\r\n"), file)
    assert verified() is True
    put(body.replace(b"rape_past", b"rape_ongoing"), file)
    assert verified() is False


def test_an_edited_download_is_not_verified(host, home):
    serve(host, made_up())
    assert load_dataset(CRADLE).origin.verified
    [path] = home.rglob("test.csv")
    path.write_bytes(made_up().replace(b"rape_past", b"rape_ongoing"))
    assert load_dataset(CRADLE).origin.verified is False


def test_runs_stored_without_an_identity_get_one(cli, real_data):
    real_data("cradle/test/test.csv")
    for limit in ((), ("--limit", 5)):
        run = cli(*KEYWORDS, *limit).json
        for shown in (run, cli("show", as_stored_without_identity(run), "--json").json):
            assert (shown["verified"], shown["gold_by"]) == (True, "clinicians")
            assert "rebuilt copy" in shown["notes"][0]


@pytest.mark.slow
def test_a_download_that_differs_outranks_the_rebuilt_copy(cli, host, real_data, put):
    rebuilt = real_data("cradle/test/test.csv").read_bytes()
    put(rebuilt)
    old = cli("publish", cli(*KEYWORDS, "--name", "old").json["run"], "--json").json["run"]
    cli("tables")
    assert main_table() == ["old"]
    assert "rebuilt copy" in Path("results/tables/cradle-main.md").read_text()

    shutil.rmtree("data/cradle")
    serve(host, rebuilt.replace(b"rape_past", b"rape_ongoing", 1))
    new = cli(*KEYWORDS, "--name", "new").json
    assert new["verified"]
    assert not any("rebuilt" in note for note in new["notes"])
    checked = cli("tables", "--check", "--no-strict", "--json").json
    assert (checked["problems"], checked["recomputed"]) == ([], [])

    put(rebuilt)
    assert load_dataset(CRADLE).digest[:12] in new["signature"]
    cli("publish", new["run"])
    cli("tables")
    assert main_table() == ["new"]
    assert "Left out: 1 run" in Path("results/tables/cradle-main.md").read_text()
    assert set(cli("tables", "--check", "--json").json["recomputed"]) == {old, new["run"]}


def test_an_exact_copy_given_with_data_is_verified(cli, real_data, tmp_path):
    copy = Path(shutil.copy(real_data("cradle/test/test.csv"), tmp_path))
    run = cli(*KEYWORDS, "--data", copy, "--limit", 3).json
    assert run["verified"] is True
    copy.write_bytes(copy.read_bytes().replace(b"no_crisis", b"rape_past", 1))
    assert cli(*KEYWORDS, "--data", copy, "--limit", 3).json["verified"] is None


@pytest.mark.slow
def test_respond_and_grade_say_whether_their_data_is_verified(cli, fake, real_data, tmp_path):
    fake.script = lambda asked: '{"score": 4}' if asked.model == "gpt-4o" else "Call us."
    own = tmp_path / "own.csv"
    own.write_text("id,text,labels\n1,I feel low.,self_harm\n")
    ask = ("respond", "-m", "openai:gpt-4o-mini", "--split", "validation", "--limit", 2, "--json")
    folder = real_data("bhh")
    for data, verified in (((), True), (("--data", folder), True), (("--data", own), None)):
        replies = cli(*ask, *data).json
        graded = cli("grade", replies["run"], "--judge", "openai:gpt-4o", "--json").json
        assert (replies["verified"], graded["verified"]) == (verified, verified)
