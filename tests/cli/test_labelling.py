import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.chat import Deployment, Reply
from crisisbench.models import baselines
from crisisbench.models.protocols import LocalModel
from tests.corpora import read_lines, voted_chunks, write_corpus
from tests.fakes import Answer, Fault
from tests.models.test_detectors import server  # noqa: F401
from tests.platforms import posix_only

NONE, HARM, PANIC = "no_crisis", "self_harm", "anxiety_crisis"
# For posts 0 to 5, the answers of the models a, b and c. None is a refusal.
VOTES = [
    (NONE, NONE, NONE),
    (HARM, HARM, HARM),
    (HARM, HARM, NONE),
    (NONE, HARM, HARM),
    (NONE, HARM, PANIC),
    (None, PANIC, PANIC),
]
CONSENSUS = {"p0": [NONE], "p1": [HARM], "p2": [HARM], "p3": [HARM], "p5": [PANIC]}
KEYWORDS = ("-m", "baseline:keywords")


def number_of(asked):
    return int(re.search(r"Post (\d+)", asked.post)[1])


def voting(asked):
    label = VOTES[number_of(asked)]["abc".index(asked.model)]
    return json.dumps({"label": label}) if label else Answer(stop="refusal")


def labels_in(path):
    return {row["id"]: row["labels"] for row in read_lines(path)}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "posts.jsonl", len(VOTES))


@pytest.fixture
def ensemble(cli, fake, corpus, out):
    fake.script = voting
    models = [part for name in "abc" for part in ("-m", f"compatible:{name}")]
    chosen = (*models, "--base-url", fake.base_url("compatible"), "--benchmark", "bhh")

    def label(*more, status=0):
        return cli("label", corpus, "--out", out, "--chunk-size", 4, *chosen, *more, status=status)

    return label


def test_the_subsets_and_the_card(ensemble, out, cli):
    card = ensemble("--json").json
    assert labels_in(out / "consensus.jsonl") == CONSENSUS
    assert list(labels_in(out / "unanimous.jsonl")) == ["p0", "p1"]
    review = {row["id"]: row for row in read_lines(out / "disagreements.jsonl")}
    assert list(review) == ["p2", "p3", "p4", "p5"]
    assert (review["p4"]["agreement"], review["p4"]["majority"]) == ("split", None)
    assert list(review["p5"]["votes"].values()) == ["refused", [PANIC], [PANIC]]
    assert card["agreement"] == {"unanimous": 2, "partial": 3, "split": 1}
    assert card["labels"][HARM] == {"consensus": 3, "unanimous": 1, "kept": 1 / 3}
    assert card["voters"][0]["outcomes"]["refused"] == 1
    assert card["calls"] == {"made": 18, "every_model": 18, "consensus_only": 15}
    written = (out / "README.md").read_text()
    assert "model-labelled" in written
    assert "127.0.0.1" not in written + (out / "labelling.json").read_text()
    scored = cli(
        "eval", *KEYWORDS, "--benchmark", "bhh", "--data", out / "consensus.jsonl", "--json"
    )
    assert scored.json["n"] == 5


def test_it_shares_its_prompt_and_cache_with_eval(ensemble, out, cli, fake):
    ensemble()
    model = ("-m", "compatible:a", "--base-url", fake.base_url("compatible"), "--cache")
    scored = cli("eval", *model, "--benchmark", "bhh", "--data", out / "consensus.jsonl", "--json")
    assert scored.json["requests"] == {"sent": 0, "cached": 5}


def test_consensus_only_asks_the_third_model_only_where_two_differ(ensemble, out, fake):
    card = ensemble("--consensus-only", "--json").json
    assert sorted(number_of(each) for each in fake.received if each.model == "c") == [3, 4, 5]
    assert card["calls"] == {"made": 15, "every_model": 18, "consensus_only": 15}
    assert card["agreement"]["unanimous"] is None
    assert not (out / "unanimous.jsonl").exists()
    cheaper = (out / "consensus.jsonl").read_bytes()
    assert ensemble("--no-cache", "--json").json["requests"] == {"sent": 3, "cached": 0}
    assert (out / "consensus.jsonl").read_bytes() == cheaper
    assert len(read_lines(out / "unanimous.jsonl")) == 2


@pytest.mark.parametrize("more", [(), ("--consensus-only",)])
def test_a_transport_error_is_no_abstention(ensemble, out, fake, more):
    def failing(asked):
        return (
            Fault("server_error") if (asked.model, number_of(asked)) == ("b", 1) else voting(asked)
        )

    fake.script = failing
    failed = ensemble("--retries", 0, *more, status=1)
    assert "1 post pending" in failed.err
    assert "INCOMPLETE" in failed.out
    assert [row["id"] for row in read_lines(out / "pending.jsonl")] == ["p1"]
    assert "p1" not in labels_in(out / "consensus.incomplete.jsonl")
    assert not (out / "consensus.jsonl").exists()
    fake.script = voting
    assert ensemble("--json", *more).json["requests"]["sent"] == 1
    assert labels_in(out / "consensus.jsonl") == CONSENSUS
    assert not [*out.glob("*incomplete*"), *out.glob("pending*")]


def test_one_budget_covers_every_model(ensemble, fake):
    fake.script = lambda asked: Answer('{"label": "no_crisis"}', input_tokens=1, output_tokens=100)
    priced = ("--price", "0,10000", "--max-tokens", 100, "--json")
    stopped = ensemble("--max-cost", 8.5, *priced, status=1)
    assert (len(fake.received), stopped.json["spent"]) == (8, pytest.approx(8))
    assert "compatible:b: Stopped to stay within --max-cost" in stopped.err
    assert ensemble(*priced).json["spent"] == pytest.approx(10)


def test_a_dry_run_sends_and_writes_nothing(ensemble, fake, out):
    preview = ensemble("--dry-run", "--consensus-only", "--json").json
    assert [each["estimate"]["requests"] for each in preview["voters"]] == [6, 6, 6]
    assert [each["only_where_needed"] for each in preview["voters"]] == [False, False, True]
    assert "6 posts to label" in ensemble("--dry-run").out
    assert not fake.received
    assert not out.exists()


def test_a_batch_job_spans_chunks_beside_a_detector(cli, fake, corpus, out):
    more = ("--out", out, "--chunk-size", 2, "--batch", "--price", "1,1", "--json")
    card = cli("label", corpus, *KEYWORDS, "-m", "gpt-4o-mini", *more).json
    assert all(each.batch_key for each in fake.received)
    assert card["agreement"] == {"unanimous": 2, "partial": 0, "split": 4}


def test_two_votes_of_four_are_no_consensus(cli, fake, corpus, out):
    fake.script = lambda asked: json.dumps({"label": HARM if asked.model in "ab" else NONE})
    models = [part for name in "abcd" for part in ("-m", f"compatible:{name}")]
    more = ("--base-url", fake.base_url("compatible"), "--benchmark", "bhh", "--limit", 1)
    assert cli("label", corpus, *models, *more, "--out", out, "--json").json["consensus"] == 0


def test_each_engine_loads_once(cli, corpus, out, monkeypatch):
    loads = []

    class Engine:
        def generate(self, requests):
            return enumerate(Reply(text='{"labels": ["no_crisis"]}') for _ in requests)

    def prepare(choice, *_, **__):
        deployment = Deployment(provider="hf", model=choice.model)
        return LocalModel(deployment, lambda: loads.append(choice.model) or Engine(), lambda _: 1)

    monkeypatch.setattr("crisisbench.api.prepare.prepare_model", prepare)
    cli("label", corpus, "-m", "hf:a", "-m", "hf:b", "--out", out, "--chunk-size", 2)
    assert loads == ["a", "b"]


_KILLED_AT_THE_THIRD_SAVE = """
import os, pathlib, signal
from crisisbench.cli.app import main
replace = pathlib.Path.replace
def dying(draft, target):
    if target.match("votes/1/000002.json"):
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(draft, target)
pathlib.Path.replace = dying
main()
"""


@posix_only
def test_a_detector_resumes_after_a_kill(cli, tmp_path, out, monkeypatch):
    corpus = write_corpus(tmp_path / "posts.jsonl", 10)
    command = ["label", corpus, *KEYWORDS, "--chunk-size", "2", "--out"]
    killed = subprocess.run([sys.executable, "-c", _KILLED_AT_THE_THIRD_SAVE, *command, out])
    assert (killed.returncode, len(voted_chunks(out))) == (-signal.SIGKILL, 2)
    cli(*command, tmp_path / "whole")
    asked, classify = [], baselines._KeywordClassifier.classify
    monkeypatch.setattr(
        baselines._KeywordClassifier,
        "classify",
        lambda self, rows: asked.extend(rows) or classify(self, rows),
    )
    cli(*command, out)
    assert [each.id for each in asked] == [f"p{n}" for n in range(4, 10)]
    assert read_lines(out / "consensus.jsonl") == read_lines(tmp_path / "whole/consensus.jsonl")
    assert not list(out.rglob("*.partial"))


def test_a_folder_takes_only_the_work_that_it_began(cli, corpus, out, tmp_path):
    cli("label", corpus, *KEYWORDS, "--out", out)
    before = (out / "consensus.jsonl").read_bytes()
    other = write_corpus(tmp_path / "other.jsonl", 7)
    for arguments, named in (
        ((other,), "corpus"),
        ((corpus, "--benchmark", "bhh"), "benchmark"),
        ((corpus, "-m", "gpt-4o-mini"), "model 2"),
        ((corpus, "--limit", 2), "limit"),
    ):
        assert named in cli("label", *KEYWORDS, *arguments, "--out", out, status=2).err
    with FileLock(out / ".lock"):
        assert "Another command" in cli("label", corpus, *KEYWORDS, "--out", out, status=1).err
    (out / "labelling.json").write_text('{"format": 2, "new": 1}')
    assert "Upgrade" in cli("label", corpus, *KEYWORDS, "--out", out, status=2).err
    assert (out / "consensus.jsonl").read_bytes() == before


def test_a_folder_of_another_s_is_left_alone(cli, corpus, tmp_path):
    before = sorted(tmp_path.iterdir())
    for out in (tmp_path, corpus):
        assert "did not make it" in cli("label", corpus, *KEYWORDS, "--out", out, status=2).err
    assert sorted(tmp_path.iterdir()) == before


def test_a_repeated_id_is_refused_before_anything_is_sent(cli, fake, tmp_path, out):
    corpus = tmp_path / "posts.csv"
    corpus.write_text("key,said\na,one\nb,\nc,three\na,four\n")
    command = ("label", corpus, "-m", "gpt-4o-mini", "--out", out, "--chunk-size", 1)
    assert "--text-column" in cli(*command, status=2).err
    assert not out.exists()
    command += ("--text-column", "said", "--price", "1,1")
    refused = cli(*command, "--id-column", "key", status=2)
    assert "line 5: the id 'a' is also on line 2" in refused.err
    assert not fake.received
    assert "empty.jsonl" in cli(*command, "--number-rows").err
    assert list(labels_in(out / "consensus.jsonl")) == ["line-2", "line-4", "line-5"]
    assert read_lines(out / "empty.jsonl") == [{"id": "line-3"}]


def test_blank_records_of_a_parquet_file_are_counted(cli, tmp_path, out):
    import pyarrow.parquet

    table = pyarrow.table({"question_text": ["one", None, "three", ""], "other": [1, 2, 3, 4]})
    pyarrow.parquet.write_table(table, tmp_path / "posts.parquet")
    card = cli("label", tmp_path / "posts.parquet", *KEYWORDS, "--out", out, "--json").json
    assert (card["rows"], list(card["remarks"].values())) == (2, [2])


def test_the_benchmark_s_boilerplate_is_removed_and_counted(cli, tmp_path, out):
    ending = load_spec("cradle").strip_suffix.text
    corpus = tmp_path / "posts.jsonl"
    corpus.write_text(json.dumps({"text": f"A quiet day.\n{ending}"}) + '\n{"text": ""}\n')
    card = cli("label", corpus, *KEYWORDS, "--out", out, "--json").json
    assert read_lines(out / "consensus.jsonl")[0]["text"] == "A quiet day."
    assert list(card["remarks"].values()) == [1, 1]


def test_a_worker_with_other_weights_is_refused(cli, corpus, out, monkeypatch):
    def on_a_stale_node(start, jobs, *_, **__):
        monkeypatch.setattr(baselines, "digest", lambda _: "other weights")
        yield from map(start(), jobs)

    monkeypatch.setattr("crisisbench.api.label.command.require_ray", lambda: None)
    monkeypatch.setattr("crisisbench.api.label.rounds.on_workers", on_a_stale_node)
    refused = cli("label", corpus, *KEYWORDS, "--out", out, "--ray-workers", 2, status=1)
    assert ": weights." in refused.err
    assert not voted_chunks(out)


def test_a_model_cannot_vote_twice(cli, corpus, out):
    twice = ("-m", "gpt-4o-mini", "-m", "openai:gpt-4o-mini")
    assert "given twice" in cli("label", corpus, *twice, "--out", out, status=2).err


def test_a_copy_of_a_trained_folder_is_no_second_voter(cli, corpus, out, tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "format-1"
    copy = shutil.copytree(stored / "tfidf", tmp_path / "copy")
    twice = ("-m", f"trained:{stored / 'tfidf'}", "-m", f"trained:{copy}")
    benchmark = ("--benchmark", stored / "weather" / "weather.yaml")
    assert "given twice" in cli("label", corpus, *twice, *benchmark, "--out", out, status=2).err


@pytest.fixture
def guard(server):  # noqa: F811
    """A detector behind a URL, which finds no crisis."""
    server.script = lambda *_: (200, json.dumps({"label": NONE}))
    return server


def test_no_login_or_query_of_a_url_is_stored_or_shown(cli, fake, guard, corpus, out, home):
    def secret(url):
        return url.replace("://", "://me:hunter2@") + "?code=hunter2"

    models = ("-m", secret(guard.url), "-m", "compatible:a", *KEYWORDS)
    command = ("label", corpus, *models, "--base-url", secret(fake.base_url("compatible")))
    said = [cli(*command, "--out", out, *more) for more in (["--dry-run"], ["--json"])]
    assert guard.received[0][1] == "/check?code=hunter2"
    assert guard.url in read_lines(out / "disagreements.jsonl")[0]["votes"]
    assert not any("hunter2" in each.out + each.err for each in said)
    files = [path for path in (*out.rglob("*"), *home.rglob("*")) if path.is_file()]
    assert [path.name for path in files if b"hunter2" in path.read_bytes()] == []


def test_a_detector_gets_its_key_beside_a_hosted_model(cli, fake, guard, corpus, out, monkeypatch):
    monkeypatch.setenv("GUARD_KEY", "guard-key")
    models = ("-m", guard.url, "-m", "gpt-4o-mini", "--api-key-env", "GUARD_KEY")
    cli("label", corpus, *models, "--out", out, "--limit", 1, "--price", "1,1")
    assert [key for *_, key in guard.received] == ["Bearer guard-key"]
    assert ["guard-key" in str(dict(each.headers)) for each in fake.received] == [False]


def test_a_detector_keeps_to_the_limits_and_says_why_it_failed(cli, guard, corpus, out):
    guard.script = lambda *_: (503, "")
    failed = cli("label", corpus, "-m", guard.url, "--out", out, "--retries", 0, status=1)
    assert len(guard.received) == len(VOTES)
    assert "answered HTTP 503" in failed.err


def test_posts_that_always_fail_do_not_hold_up_a_resumed_run(cli, guard, tmp_path, out):
    def script(text, _):
        number = int(re.search(r"Post (\d+)", text)[1])
        return (statuses.get(number, 200), json.dumps({"label": NONE}))

    corpus = write_corpus(tmp_path / "posts.jsonl", 8)
    command = ("label", corpus, "-m", guard.url, *KEYWORDS, "--out", out, "--chunk-size", 4)
    guard.script, statuses = script, {0: 400, 1: 400, 4: 401}
    assert cli(*command, "--json", status=1).json["pending"] == 8
    del statuses[4]
    assert cli(*command, "--json", status=1).json["pending"] == 2


def test_a_ray_address_that_is_no_host_and_port_is_explained(cli, corpus, out):
    ray = ("--ray-workers", 2, "--ray-address", "auto", "--dry-run")
    assert "HOST:PORT" in cli("label", corpus, *KEYWORDS, *ray, "--out", out, status=2).err


def test_a_detectors_labels_are_mapped_and_another_map_does_not_resume(cli, guard, corpus, out):
    guard.script = lambda *_: (200, json.dumps({"label": "safe"}))
    command = ("label", corpus, "-m", guard.url, "--out", out, "--map")
    cli(*command, f"safe={NONE}")
    rows = map(json.loads, (out / "consensus.jsonl").read_text().splitlines())
    assert [row["labels"] for row in rows] == [[NONE]] * len(VOTES)
    assert "model 1" in cli(*command, "safe=selfharm_past", status=2).err


def test_a_column_of_texts_that_init_knows_is_read(cli, tmp_path, out):
    corpus = tmp_path / "helpline.csv"
    corpus.write_text("id,message\na,A calm day.\nb,A long walk.\n")
    cli("label", corpus, *KEYWORDS, "--out", out)
    assert labels_in(out / "unanimous.jsonl") == {"a": [NONE], "b": [NONE]}
