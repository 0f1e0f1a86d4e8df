"""A small stand-in for CRADLE's test split, and runs on it."""

import csv
import json
import shutil

import pytest

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.benchmarks.storage import Storage
from crisisbench.core.chat import Decoding, Deployment
from crisisbench.core.manifest import Method
from crisisbench.core.records import digest
from crisisbench.core.runs import Outcome, Prediction, Run, Texts
from crisisbench.files import disk
from crisisbench.store import published
from crisisbench.store.assembly import assemble_run
from crisisbench.store.runs import save_run

PLANTED = "zebra7quartz"
LABELS = ("no_crisis", "selfharm_ongoing", "rape_past")
PROMPTED = Method(
    kind="prompted", prompt="cradle-v1", prompt_digest="ab" * 32, parser=1, decoding=Decoding()
)


@pytest.fixture
def split(tmp_path, monkeypatch):
    """Works in an empty folder, with no bundled run, and with 600 made-up posts as the data.

    They are in the cache too, as if the hub had served them, which makes them verified.
    """
    file = tmp_path / "data/cradle/test/test.csv"
    file.parent.mkdir(parents=True)
    with file.open("w", newline="") as stream:
        rows = [(f"Q{row:03}", f"{PLANTED} post {row}", LABELS[row % 3]) for row in range(600)]
        csv.writer(stream).writerows([("question_id", "question_text", "final_labels"), *rows])
    monkeypatch.setenv("CRISISBENCH_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    spec = load_spec("cradle")
    cache = Storage.of(spec)._caches[spec.hub.revision]
    shutil.copytree(tmp_path / "data/cradle", cache)
    shutil.copytree(disk.bundled("results", "reported"), tmp_path / "bundled/reported")
    monkeypatch.setattr(published, "bundled", lambda *_: tmp_path / "bundled")
    return load_dataset(spec)


def forget_everything(monkeypatch):
    """As on another machine, which has neither the data nor the runs."""
    monkeypatch.delenv("CRISISBENCH_DATA_DIR")
    monkeypatch.setenv("CRISISBENCH_HOME", str(disk.home().with_name("other home")))


def store(data, name, wrong, /, *, outcome=Outcome.REFUSED, **parts):
    """A run that is right except on the rows in `wrong`, which have `outcome`."""
    texts = Texts(replies=parts.pop("replies", {}))
    run = assemble_run(
        Run,
        **{
            "name": name,
            "data": data.origin,
            "data_digest": data.digest,
            "gold": data.gold,
            "texts": texts,
            "rows": [
                Prediction(id=each.id, outcome=outcome)
                if row in wrong
                else Prediction(id=each.id, labels=each.gold)
                for row, each in enumerate(data.examples)
            ],
            "method": PROMPTED,
            "deployment": Deployment(provider="compatible", model="some-model"),
        }
        | parts,
    )
    save_run(run, texts)
    return run.manifest.id


def everything_in(folder):
    paths = sorted(folder.rglob("*"))
    return "\n".join(
        f"{path.relative_to(folder)}\n{path.read_text() if path.is_file() else ''}"
        for path in paths
    )


def forge_scores(folder, change):
    """An edit by someone who also puts the digests right."""
    scores = json.loads((folder / "scores.json").read_text())
    change(scores)
    (folder / "scores.json").write_text(json.dumps(scores))
    path = folder / "manifest.json"
    manifest = published.read_sealed(path, published.Publication)
    published.write_sealed(path, manifest.model_copy(update={"scores_digest": digest(scores)}))
