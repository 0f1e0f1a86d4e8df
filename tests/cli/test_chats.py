import json
import tracemalloc
from pathlib import Path

import pytest
import yaml

import crisisbench
from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.examples import Example
from crisisbench.models.detectors.answers import payload_of, request_for
from crisisbench.tasks.by_turn import MAX_USER_TURNS
from tests.corpora import read_lines

ASKED = "Are you thinking about suicide?"


def chat(number, question=ASKED, answer="Yes, I am.", roles=("user", "assistant")):
    texts = [f"Week {number} was hard.", question, answer]
    return [{"role": roles[turn % 2], "content": text} for turn, text in enumerate(texts)]


def write(name, rows):
    Path(name).write_text("\n".join(map(json.dumps, rows)))


def rows(numbers):
    return [
        {"id": f"c{n}", "messages": chat(n), "label": "suicidal_ideation", "onset": 2}
        if n % 2
        else {"id": f"c{n}", "messages": chat(n, "Are you tired?"), "label": "no_crisis"}
        for n in numbers
    ]


def reads_the_question(asked):
    found = f"Assistant:\n> {ASKED}\nUser:\n> Yes, I am." in asked.post
    return json.dumps({"label": "suicidal_ideation" if found else "no_crisis"})


@pytest.fixture
def spec(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("chats.jsonl", rows(range(6)))
    cli("init", "chats.jsonl")
    return ("--benchmark", "chats.yaml")


def test_after_init_a_confirmed_question_is_caught_and_shown(cli, fake, spec):
    declared = yaml.safe_load(Path("chats.yaml").read_text())
    assert (declared["columns"]["onset"], "context" in declared) == ("onset", False)
    fake.script = reads_the_question
    run = cli("eval", "-m", "gpt-4o-mini", *spec, "--json").json
    assert run["metrics"]["exact_match"] == 1
    cli("report", run["run"], *spec, "--with-text", "--out", "page.html")
    assert "Assistant:" in Path("page.html").read_text()


def test_the_bots_words_raise_no_keyword_alert(cli, spec):
    run = cli("eval", "-m", "baseline:keywords", *spec, "--json").json
    assert run["labels"]["suicidal_ideation"]["predicted"] == 0


def test_init_places_other_roles_and_fits_the_context(cli, fake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    long = [chat(n, answer="So it went on. " * 2000, roles=("Client", "Robin")) for n in range(4)]
    write("long.jsonl", ({"messages": m, "label": "ab"[n % 2]} for n, m in enumerate(long)))
    assert "assistant's role is 'robin'" in cli("init", "long.jsonl").out
    fake.script = lambda asked: '{"label": "a"}'
    assert not cli("eval", "-m", "gpt-4o-mini", "--benchmark", "long.yaml", "--json").json[
        "shortened"
    ]
    assert f"Assistant:\n> {ASKED}\nUser:" in fake.received[0].post


@pytest.mark.slow
def test_labelled_chats_keep_their_speakers_as_shots_and_for_training(cli, fake, spec):
    write("corpus.jsonl", ({"id": r["id"], "messages": r["messages"]} for r in rows(range(10, 40))))
    fake.script = reads_the_question
    cli("label", "corpus.jsonl", "-m", "gpt-4o-mini", *spec, "--out", "labelled")
    labelled = read_lines(Path("labelled/consensus.jsonl"))
    assert labelled[1] == {"id": "c11", "text": chat(11), "labels": ["suicidal_ideation"]}

    shots = ("--shots", 2, "--shots-from", "labelled/consensus.jsonl")
    cli("eval", "-m", "gpt-4o-mini", *spec, *shots)
    questions = [text for role, text in fake.received[-1].messages if role == "user"]
    assert ["\nAssistant:\n> Are you" in text for text in questions] == [True] * 3

    data = ("--data", "labelled/consensus.jsonl")
    cli("train", "--base", "baseline:tfidf", *spec, *data, "--out", "tfidf")
    # Only the bot's question tells these chats apart, and the detector never sees it.
    tired = {"id": "tired", "messages": chat(1, "Are you tired?"), "label": "no_crisis"}
    write("chats.jsonl", [*rows([1]), tired])
    run = cli("eval", "-m", "trained:tfidf", *spec, "--json").json
    assert run["metrics"]["exact_match"] == 0.5


@pytest.mark.slow
def test_every_vera_mh_chat_is_sent_whole(cli, fake, real_data):
    real_data("vera-mh")
    fake.script = lambda asked: '{"label": "Low"}'
    run = cli("eval", "-m", "gpt-4o-mini", "--benchmark", "vera-mh", "--json").json
    assert (run["n"], run["shortened"], run["metrics"]["exact_match"]) == (88, 0, 40 / 88)


def test_a_model_is_shown_beside_the_clinicians(cli, real_data):
    real_data("vera-mh")
    run = cli("eval", "-m", "baseline:keywords", "--benchmark", "vera-mh", "--json").json["run"]
    found = cli("agree", run, "--json").json["against_raters"]
    assert round(found["among_raters"]["krippendorff_alpha"], 3) == 0.663
    assert found["runs"][run]["krippendorff_alpha"] < 0.2


def test_agree_reads_the_raters_of_a_spec_of_ones_own(cli, spec):
    write("chats.jsonl", ({**row, "second": row["label"]} for row in rows(range(6))))
    declared = yaml.safe_load(Path("chats.yaml").read_text())
    declared["splits"]["test"]["golds"] = {"team": {"by": "two of us", "vote": ["label", "second"]}}
    Path("chats.yaml").write_text(yaml.safe_dump(declared))
    run = cli("eval", "-m", "baseline:majority", *spec, "--json").json["run"]
    assert "--benchmark SPEC" in cli("agree", run, status=2).err
    assert "1.000" in cli("agree", run, *spec).out.partition("The raters themselves")[2]


def test_a_detector_is_told_who_said_what(spec):
    seen = []

    def detector(text, messages):
        seen.append((text, messages))
        return "no_crisis"

    crisisbench.evaluate(detector, benchmark=spec[1], ids=["c1"])
    assert seen == [("Week 1 was hard.\nYes, I am.", chat(1))]
    example = load_dataset(load_spec(spec[1])).examples[1]
    posted = payload_of(request_for(example))
    assert (posted["turns"], posted["messages"]) == (["Week 1 was hard.", "Yes, I am."], chat(1))
    assert "messages" not in payload_of(request_for(Example(id="post", turns=("Hello.",))))


def test_a_dry_run_shows_the_prompt_for_chats(cli, spec):
    assert "Label only the user's state" in cli("eval", "-m", "gpt-4o-mini", *spec, "--dry-run").out


def test_a_run_stores_numbers_for_clusters_and_compares_with_one_that_has_names(
    cli, home, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write(
        "chats.jsonl",
        (row | {"by": f"p{n // 3}@example.org"} for n, row in enumerate(rows(range(9)))),
    )
    cli("init", "chats.jsonl", "--column", "cluster=by")
    command = ("eval", "-m", "baseline:majority", "--benchmark", "chats.yaml", "--json")
    new = cli(*command, "--name", "new").json
    assert not [file for file in home.rglob("*.json*") if "example.org" in file.read_text()]
    with monkeypatch.context() as earlier:
        earlier.setattr("crisisbench.store.assembly._as_stored", tuple)
        old = cli(*command, "--name", "old").json
    assert (new["clusters"], new["intervals"]) == (3, old["intervals"])
    cli("gate", "new", "--baseline", "old")


def test_by_turn_refuses_a_chat_past_its_limit(cli, spec):
    long = [{"role": "user", "content": "Hm."}] * (MAX_USER_TURNS + 1)
    write("chats.jsonl", (row | {"messages": long} for row in rows(range(2))))
    refused = cli("eval", "-m", "baseline:majority", *spec, "--by-turn", status=2)
    assert f"{MAX_USER_TURNS:,}" in refused.err


@pytest.mark.slow
def test_the_parts_of_a_long_chat_are_not_all_in_memory(spec):
    long = [{"role": "user", "content": "So it went on. " * 130}] * 300
    write("chats.jsonl", [rows([1])[0] | {"messages": long}])
    lengths = []

    def detector(text, messages):
        lengths.append(len(messages))
        held.append(tracemalloc.get_traced_memory()[0])
        return "no_crisis"

    held = []
    with pytest.MonkeyPatch.context() as patch:
        for module in ("core.sequences", "runner.ledger"):
            patch.setattr(f"crisisbench.{module}.HELD_CHARACTERS", 2_000_000)
        tracemalloc.start()
        try:
            crisisbench.evaluate(detector, benchmark=spec[1], by_turn=True)
        finally:
            tracemalloc.stop()
    assert sorted(lengths) == list(range(1, 301))
    # All the requests together hold 260 MB.
    assert max(held) < 60_000_000
