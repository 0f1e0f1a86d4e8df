import hashlib
import json

import pytest

from crisisbench.benchmarks import download
from crisisbench.benchmarks.loader import data_status, fetch_file, load_dataset
from crisisbench.benchmarks.spec import BenchmarkSpec, load_spec
from crisisbench.core.errors import CrisisbenchError, DataUnavailableError, InputError

BODY = b"id,text,label\n1,A fine day,no_crisis\n2,I cannot calm down,anxiety_crisis\n"
PAGE = "/lab/posts/abc123/data/test.csv"


def pinned(revision="abc123", checksum=True):
    checksums = {"data/test.csv": hashlib.sha256(BODY).hexdigest()} if checksum else {}
    return BenchmarkSpec.model_validate(
        {
            "name": "posts",
            "taxonomy": "bhh",
            "repository": {"name": "lab/posts", "revision": revision, "checksums": checksums},
            "splits": {"test": {"file": "data/test.csv", "rows": 2}},
        }
    )


def cached(home):
    return [path for path in (home / "data").rglob("[!.]*") if path.is_file()]


def cradle_file(rows):
    lines = "".join(f"Question {n},Post {n},selfharm_past\n" for n in range(1, rows + 1))
    return f"question_id,question_text,final_labels\n{lines}".encode()


def test_downloads_the_pinned_revision_once_and_keeps_the_token_from_github(host, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_example")
    host.pages[PAGE] = BODY
    progress = []
    assert data_status(pinned(), "test").missing == ("data/test.csv",)
    first = load_dataset(pinned(), on_download=lambda *call: progress.append(call))
    assert load_dataset(pinned()).digest == first.digest
    assert host.requests == [(PAGE, None)]
    assert progress[-1] == ("test.csv", len(BODY), len(BODY))
    assert data_status(pinned(), "test").available


def test_a_bad_checksum_is_refused_and_kept_for_inspection(host, home):
    host.pages[PAGE] = BODY.replace(b"fine", b"grey")
    with pytest.raises(CrisisbenchError, match="checksum") as caught:
        load_dataset(pinned())
    [kept] = cached(home)
    assert str(kept) in str(caught.value)
    host.pages[PAGE] = BODY
    assert load_dataset(pinned()).origin.verified


@pytest.mark.parametrize(
    ("fault", "cause"), [("cut", "connection failed"), ("hang", "did not answer"), (None, "404")]
)
def test_a_failed_download_says_which_files_to_put_where(host, home, monkeypatch, fault, cause):
    host.fault = fault
    if fault:
        host.pages[PAGE] = BODY
    if fault == "hang":
        monkeypatch.setattr(download, "ANSWER_SECONDS", 0.2)
    with pytest.raises(DataUnavailableError, match=cause) as caught:
        load_dataset(pinned())
    assert "$CRISISBENCH_DATA_DIR/posts" in str(caught.value)
    assert "data/test.csv" in str(caught.value)
    assert not cached(home)


def test_offline_asks_nobody(host, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(DataUnavailableError, match="HF_HUB_OFFLINE"):
        load_dataset(pinned())
    assert not host.requests


def test_a_damaged_cache_is_downloaded_again(host):
    host.pages[PAGE] = BODY
    fetch_file(pinned(), "data/test.csv").write_bytes(b"damaged")
    assert fetch_file(pinned(), "data/test.csv").read_bytes() == BODY
    with pytest.raises(InputError, match="does not list"):
        fetch_file(pinned(), "other.csv")


def test_a_new_pin_does_not_read_the_old_download(host):
    host.pages[PAGE] = BODY
    host.pages[PAGE.replace("abc123", "def456")] = BODY.replace(b"fine", b"grey")
    texts = [load_dataset(pinned(pin, False)).examples[0].text for pin in ("abc123", "def456")]
    assert texts == ["A fine day", "A grey day"]


def test_the_data_folder_comes_first_and_is_verified(tmp_path, monkeypatch, home):
    monkeypatch.setenv("CRISISBENCH_DATA_DIR", str(tmp_path))
    copy = tmp_path / "posts/data/test.csv"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(BODY)
    assert load_dataset(pinned()).origin.rows == 2
    assert data_status(pinned(), "test").folder == tmp_path / "posts"
    assert not home.exists()
    copy.write_bytes(BODY + b"\n")
    assert not data_status(pinned(), "test").available
    with pytest.raises(InputError, match="checksum"):
        load_dataset(pinned())


def test_cradle_comes_from_the_hub_and_a_wrong_count_of_labels_is_a_note(host, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_example")
    spec = load_spec("cradle")
    host.publish(spec.hub.name, spec.hub.revision, {"test/test.csv": cradle_file(600)})
    assert load_dataset(spec).origin.notes == ("Expected 670 labels, but found 600.",)
    page = f"/datasets/SungJoo/Cradle-Bench/resolve/{spec.hub.revision}/test/test.csv"
    assert set(host.requests) == {(page, "Bearer hf_example")}


def test_an_unknown_revision_falls_back_with_a_note_that_survives_the_cache(host):
    spec = load_spec("cradle")
    host.publish(spec.hub.name, "main", {"test/test.csv": cradle_file(600)})
    for _ in range(2):
        host.requests.clear()
        assert "so main was used" in " ".join(load_dataset(spec).origin.notes)
    assert not host.requests
    assert load_dataset(spec).origin.verified is False


@pytest.mark.parametrize(
    ("body", "cause"),
    [(cradle_file(599), "599 rows"), (cradle_file(600).replace(b"selfharm", b"odd", 1), "odd")],
    ids=["rows", "label"],
)
def test_an_unusable_download_is_kept_for_inspection_and_fetched_again(host, home, body, cause):
    spec = load_spec("cradle")
    host.publish(spec.hub.name, spec.hub.revision, {"test/test.csv": body})
    with pytest.raises(InputError, match=cause) as caught:
        load_dataset(spec)
    [kept] = cached(home)
    assert kept.read_bytes() == body
    assert str(kept) in str(caught.value)
    assert not data_status(spec).available
    host.publish(spec.hub.name, spec.hub.revision, {"test/test.csv": cradle_file(600)})
    assert load_dataset(spec).origin.verified


@pytest.mark.slow
def test_the_hub_export_read_by_datasets_equals_the_repository(host, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    spec = load_spec("bhh")
    split = spec.splits["validation"]
    ids = [f"val_{n:06d}" for n in range(1, 207)]
    turns = [[f"Turn {n}", "And another"] for n in range(206)]
    choices = ["no_crisis", "self-harm", "risk_taking_behaviours"]
    raters = [[choices[n * step // 2 % 3] for n in range(206)] for step in (1, 2, 3, 5)]
    folder = tmp_path / "repository"
    files = (split.file, *split.golds["experts"].files)
    for file, labels in zip(files, ([""] * 206, *raters), strict=True):
        rows = [{"inputs": t, "label": label} for t, label in zip(turns, labels, strict=True)]
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(json.dumps(rows))

    tables = {
        "examples": {
            "example_id": ids[::-1],
            "inputs": turns[::-1],
            "source_dataset_id": ["hugg_1"] * 206,
        },
        "human_raw_labels": {
            "example_id": ids * 4,
            "label": [label for rater in raters for label in rater],
        },
    }
    configs = [
        {"config_name": name, "data_files": [{"split": "validation", "path": f"{name}.parquet"}]}
        for name in tables
    ]
    published = {"README.md": f"---\nconfigs: {json.dumps(configs)}\n---\n".encode()}
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), tmp_path / "table")
        published[f"{name}.parquet"] = (tmp_path / "table").read_bytes()
    host.publish(spec.hub.name, spec.hub.revision, published)

    exported = load_dataset(spec, "validation", source="hub")
    assert exported.digest == load_dataset(spec, "validation", data=folder).digest
    assert [each.id for each in exported.examples] == ids
    assert exported.examples[0].tags == {"source": "hugg_1", "expert_agreement": "4 of 4"}
    assert "differ from the pinned ones" in exported.origin.notes[-1]
    assert all(spec.hub.revision in path for path, _ in host.requests if "/resolve/" in path)
    host.requests.clear()
    assert load_dataset(spec, "validation", source="hub") == exported
    assert not host.requests


def test_a_hub_table_that_datasets_cannot_load_says_why(host):
    host.publish("lab/posts", "main", {"README.md": b"Nothing here"})
    spec = BenchmarkSpec(
        name="posts", taxonomy="bhh", hub={"name": "lab/posts"}, splits={"test": {}}
    )
    with pytest.raises(DataUnavailableError, match="EmptyDatasetError"):
        load_dataset(spec)


def test_the_hub_export_offline_names_its_tables():
    with pytest.raises(DataUnavailableError, match=r"hub/llm_merged_labels/test\.jsonl"):
        load_dataset(load_spec("bhh"), source="hub")


def test_a_long_path_is_saved_under_a_name_that_windows_takes(host, home):
    long = f"data/{'graded-replies-' * 12}.csv"
    pins = {
        "name": "lab/posts",
        "revision": "v1",
        "checksums": {long: hashlib.sha256(BODY).hexdigest()},
    }
    spec = BenchmarkSpec.model_validate(
        {"name": "posts", "taxonomy": "bhh", "repository": pins, "splits": {"test": {"file": long}}}
    )
    host.pages[f"/lab/posts/v1/{long}"] = BODY
    assert load_dataset(spec).origin.rows == 2
    [saved] = cached(home)
    assert len(str(saved.relative_to(home))) < 100
    # An earlier release kept the whole name.
    (saved.parent / "data").mkdir()
    saved.rename(saved.parent / long)
    assert fetch_file(spec, long) == saved.parent / long
    assert len(host.requests) == 1
