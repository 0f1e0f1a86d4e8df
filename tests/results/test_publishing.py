import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

import crisisbench
from crisisbench.core.chat import Decoding, Deployment, Reply
from crisisbench.core.errors import DataUnavailableError
from crisisbench.core.manifest import Method
from crisisbench.core.notices import warning
from crisisbench.core.runs import Outcome
from crisisbench.tasks.classify.notices import seen_in_training
from tests.command import open_result
from tests.fakes import Answer
from tests.publishing import PLANTED, PROMPTED, everything_in, split, store  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("split")
SOME = range(100)


def files_of(published):
    return {path.name for path in Path(published["folder"]).iterdir()}


def test_nothing_planted_in_a_real_eval_is_published(cli, fake, home, tmp_path, monkeypatch):
    fake.script = lambda asked: Answer(
        f'{asked.post}\n{{"labels": ["no_crisis"]}}', reasoning=PLANTED, model=f"{PLANTED}-server"
    )
    prompt = tmp_path / f"{PLANTED}.txt"
    prompt.write_text(PLANTED + " {post}")
    monkeypatch.setenv("MY_KEY", PLANTED)
    address = fake.base_url("compatible")
    run = cli(
        *("eval", "-m", f"compatible:/srv/{PLANTED}/model", "--limit", 6, "--prompt", prompt),
        *("--base-url", f"{address}?token={PLANTED}", "--api-key-env", "MY_KEY", "--json"),
        *("--template-arg", f"{PLANTED}={PLANTED}"),
    ).json
    assert everything_in(home / "runs").count(PLANTED) > 12
    published = cli("publish", run["run"], "--json").json
    text = everything_in(Path("results"))
    for private in (PLANTED, "127.0.0.1", str(tmp_path), 'selfharm_ongoing"]'):
        assert private not in text
    assert files_of(published) == {"manifest.json", "predictions.jsonl", "scores.json"}
    assert "6 replies came from an unlisted model" in text
    assert published["name"] == "compatible:unnamed"
    assert "6 of the split's 600 rows" in published["unranked"]


def test_nothing_planted_in_a_manifest_is_published(cli, split):
    folder = f"models/{PLANTED}"
    used = Deployment(
        provider="vllm",
        model=folder,
        weights="sha256:" + "1" * 64,
        adapter=PLANTED,
        adapter_weights="sha256:" + "2" * 64,
        endpoint=f"http://{PLANTED}",
        sent={"temperature": 0, "download_dir": PLANTED, "dtype": f"/{PLANTED}", "seed": PLANTED},
        departures=(f"{folder} ignores top-p.", f"Read from /srv/{PLANTED}."),
    )
    decoding = Decoding(reasoning_effort=f"/{PLANTED}")
    run = store(
        split,
        f"vllm:{folder}",
        SOME,
        deployment=used,
        method=PROMPTED.model_copy(update={"decoding": decoding}),
        data=split.origin.model_copy(update={"notes": (PLANTED,)}),
        replies={"Q000": Reply(model=folder), "Q001": Reply(model=f"/{PLANTED}/gpt-5")},
        mismatched=[f"/{PLANTED}/gpt-5"],
        notes=[PLANTED],
        parents=[f"0123456789-{PLANTED}"],
    )
    published = cli("publish", run, "--json").json
    assert PLANTED not in everything_in(Path("results"))
    assert published["name"] == "vllm:local-11111111"
    manifest = json.loads(Path(published["folder"], "manifest.json").read_text())
    assert manifest["run"]["deployment"]["sent"] == {"temperature": 0}
    assert "local-11111111 ignores top-p." in [notice["fact"] for notice in manifest["notices"]]
    assert "came from gpt-5" in manifest["notices"][0]["fact"]


def test_what_cannot_be_published_is_refused(cli, split):
    incomplete = store(split, "stopped", [3], outcome=Outcome.ERROR)
    assert "incomplete" in cli("publish", incomplete, status=1).err
    run = store(split, "made in /home/me", SOME)
    assert "--name" in cli("publish", run, status=2).err
    inside = Path(crisisbench.__file__).parent / "bundled" / "results"
    assert "installed package" in cli("publish", run, "--results", inside, status=2).err
    assert "RUN" in cli("publish", status=2).err
    assert "--recorded" in cli("publish", "recorded:gpt-4o-mini", status=2).err
    assert not Path("results").exists()
    assert cli("publish", run, "--name", "mine", "--json").json["new"]
    assert not cli("publish", run, "--name", "mine", "--json").json["new"]
    assert "already published" in cli("publish", run, "--name", "other", status=2).err


@pytest.mark.slow
def test_copies_of_the_datas_labels_are_published_as_aggregates(cli, split):
    imported = {"method": Method(kind="imported"), "deployment": None}
    copy, honest = store(split, "copy", [0], **imported), store(split, "honest", SOME, **imported)
    vote = store(split, "vote", SOME, method=Method(kind="vote"), parents=[copy, honest])
    own = store(split, "own", SOME, data=split.origin.model_copy(update={"custom": True}))
    for run in (copy, vote):
        assert files_of(cli("publish", run, "--json").json) == {"manifest.json", "scores.json"}
    own_files = files_of(cli("publish", own, "--json").json)
    assert own_files == {"manifest.json", "scores.json", "masked.jsonl"}
    with pytest.raises(DataUnavailableError, match="only aggregate scores"):
        open_result(cli("publish", copy, "--json").json["folder"])


def test_an_import_of_the_authors_file_has_no_rows(cli, real_data):
    file = real_data("bhh/data/human_label/H2_labeled_n206_s42.json")
    cli("score", file, "--benchmark", "bhh", "--split", "validation", "--name", "renamed")
    assert files_of(cli("publish", "renamed", "--json").json) == {"manifest.json", "scores.json"}


def test_a_published_run_opens_as_the_run_that_it_was(cli, split):
    original = open_result(store(split, "mine", SOME))
    published = cli("publish", "mine", "--json").json
    shutil.rmtree(original.folder)
    opened = open_result("mine")
    assert (opened.scores, opened.run.gold) == (original.scores, original.run.gold)
    assert opened.run.manifest.signature == original.run.manifest.signature
    for reference in (published["folder"], published["run"][:5]):
        assert open_result(reference).run == opened.run
    for data in Path().rglob("test.csv"):
        data.write_text(data.read_text().replace("post 7,", "post seven,"))
    with pytest.raises(DataUnavailableError, match="not the data that was scored"):
        open_result("mine")


def test_shots_and_training_overlap_survive(cli, split):
    overlap = seen_in_training(7, 600)
    used = Deployment(provider="trained", model="out", departures=(overlap,))
    store(split, "detector", SOME, method=Method(kind="detector"), deployment=used)
    store(split, "shown", SOME, method=PROMPTED.model_copy(update={"shots": 5}))
    store(split, "third", range(50, 150))
    cli("vote", "detector", "shown", "third", "--name", "all", "--ties", "abstain")
    folders = [
        cli("publish", name, "--json").json["folder"] for name in ("detector", "shown", "all")
    ]
    detector, shown, vote = (
        json.loads(Path(each, "manifest.json").read_text()) for each in folders
    )
    assert detector["notices"] == [asdict(warning("seen_in_training", overlap))]
    assert "/5shot/" in cli("show", folders[1], "--resamples", 0, "--json").json["signature"]
    assert shown["run"]["method"]["shots"] == 5
    assert [notice["code"] for notice in vote["notices"]] == ["seen_in_training", "vote"]


@pytest.mark.parametrize(("theirs", "kept"), [("unsafe", True), (PLANTED * 5, False)])
def test_a_detectors_map_is_published_unless_it_holds_more_than_labels(cli, theirs, kept):
    pairs = {theirs: "selfharm_ongoing", "unsure": "non-answer"}
    result = crisisbench.evaluate(lambda _: theirs, label_map=pairs, limit=6, name="guard")
    published = cli("publish", result.run.manifest.id, "--json").json
    manifest = json.loads(Path(published["folder"], "manifest.json").read_text())
    assert manifest["run"]["deployment"]["sent"] == ({"map": pairs} if kept else {})
    assert [notice["code"] for notice in manifest["notices"]] == (
        [] if kept else ["settings_withheld"]
    )


def test_no_default_name_repeats_a_folder(cli, split):
    few = split.select(limit=9)

    def tuned(folder):
        pinned = {"adapter": folder, "adapter_weights": "sha256:" + "2" * 64}
        used = Deployment(provider="hf", model="org/base", **pinned)
        return store(few, f"trained:{folder}", [0], deployment=used)

    def vote(*runs):
        return cli("vote", *runs, "--json").json["run"]

    short, long = tuned(f"{PLANTED}/lora"), tuned(f"{PLANTED}/{'long' * 40}")
    plain = store(few, "plain", [1])
    runs = [short, vote(vote(short, plain), plain), vote(long, plain)]
    assert [cli("publish", run, "--json").json["name"] for run in runs] == [
        "trained:local-22222222",
        "vote(vote(trained:local-22222222, plain), plain)",
        "vote(2 runs)",
    ]
    assert PLANTED not in everything_in(Path("results"))


def test_a_prompt_beside_a_spec_is_published_as_custom(cli, fake, tmp_path):
    (folder := tmp_path / PLANTED).mkdir()
    (folder / f"{PLANTED}.txt").write_text(PLANTED + " {post} {answer_format}")
    (folder / "posts.csv").write_text(f"id,text,labels\n{PLANTED},{PLANTED},no_crisis\n")
    (spec := folder / "mine.yaml").write_text(
        f"name: mine\ntaxonomy: bhh\nprompt: {PLANTED}.txt\nsplits: {{test: {{file: posts.csv}}}}"
    )
    cli(
        "eval", "-m", "compatible:m", "--base-url", fake.base_url("compatible"), "--benchmark", spec
    )
    assert PLANTED in cli("show", "compatible:m", "--json").json["signature"]
    cli("publish", "compatible:m")
    text = everything_in(Path("results"))
    assert '"prompt": "custom"' in text
    assert PLANTED not in text
    assert str(tmp_path) not in text
