"""Files as annotation tools and chat services export them."""

import csv
import json
from pathlib import Path

import pandas
import pytest

from crisisbench.api.init import init_command
from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.core.errors import InputError
from crisisbench.files.chats import MAX_TURNS

SAID = (("user", "A hard week."), ("assistant", "Are you safe?"), ("user", "No."))
THOUGHT = "Could be at risk."


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(rows, name="data.jsonl"):
    if name.endswith(".csv"):
        with Path(name).open("w", newline="") as file:
            table = csv.DictWriter(file, list(rows[0]))
            table.writeheader()
            table.writerows(rows)
    else:
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    return Path(name)


def after_init(file, **columns):
    init_command(file, columns=columns)
    return load_data(DataChoice(benchmark="data.yaml")).split


def as_data(file, **columns):
    return load_data(DataChoice(benchmark="bhh", data=file, columns=columns)).split


def chats(messages):
    return [{"messages": messages, "label": label} for label in ("self_harm", "no_crisis")]


def with_reply(*replies):
    first, _, last = ({"role": role, "content": text} for role, text in SAID)
    return [first, *replies, last]


def reply(content, **more):
    return {"role": "assistant", "content": content, **more}


ASKED = {"type": "text", "text": "Are you safe?"}
LAYOUTS = {
    "openai": with_reply(
        reply(None, tool_calls=[{"id": "1"}]),
        {"role": "tool", "content": THOUGHT},
        reply("Are you safe?", reasoning_content=THOUGHT),
    ),
    "openai responses": with_reply(
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
        {"type": "function_call_output", "output": THOUGHT},
        reply([{"type": "output_text", "text": "Are you safe?"}], type="message"),
    ),
    "anthropic": with_reply(
        reply([{"type": "thinking", "thinking": THOUGHT}, {"type": "tool_use", "id": "1"}]),
        {"role": "user", "content": [{"type": "tool_result", "content": THOUGHT}]},
        reply([ASKED]),
    ),
    "gemini": [
        {"parts": [{"text": "A hard week."}]},
        {
            "role": "model",
            "parts": [{"text": THOUGHT, "thought": True}, {"functionCall": {"a": 1}}],
        },
        {"role": "user", "parts": [{"functionResponse": {"response": THOUGHT}}]},
        {"role": "model", "parts": [{"text": "Are you safe?", "thoughtSignature": "x"}]},
        {"role": "user", "parts": ["No."]},
    ],
    "sharegpt": [
        {"from": "human", "value": "A hard week."},
        {"from": "gpt", "value": "<tool_call>{}</tool_call>"},
        {"from": "human", "value": f"<tool_response>{THOUGHT}</tool_response>"},
        {"from": "observation", "value": THOUGHT},
        {"from": "gpt", "value": f"<think>{THOUGHT}</think>Are you safe?"},
        {"from": "human", "value": "No."},
    ],
    "summary": with_reply(
        reply(f"<details>\n<summary>Thinking...</summary>{THOUGHT}</details>Are you safe?")
    ),
    "recipient": with_reply(reply(THOUGHT, recipient="bio"), reply([ASKED], recipient="all")),
    "details": with_reply(
        reply(f'<details type="reasoning" done="true">\n{THOUGHT}\n</details>\nAre you safe?')
    ),
}


@pytest.mark.parametrize("name", ["data.jsonl", "data.csv"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_what_the_user_saw(layout, name):
    file = write(chats(LAYOUTS[layout]), name)
    for dataset in (after_init(file), as_data(file, turns="messages")):
        assert dataset.examples[0].chat == SAID
        assert any("left out" in note for note in dataset.origin.notes)


def test_parquet_gives_each_message_the_keys_of_the_others():
    pandas.DataFrame(chats(LAYOUTS["openai"])).to_parquet("data.parquet")
    assert after_init(Path("data.parquet")).examples[0].chat == SAID


@pytest.mark.parametrize(
    ("speaker", "content", "roles", "named"),
    [
        ("sender", "text", ("human", "assistant"), {}),
        ("speaker", "content", ("seeker", "supporter"), {}),
        ("by", "said", ("C", "T"), {"speaker": "by", "content": "said", "roles": "C"}),
    ],
)
def test_any_keys_and_roles_are_read(speaker, content, roles, named):
    file = write(chats([{speaker: roles[who != "user"], content: text} for who, text in SAID]))
    if named:
        with pytest.raises(InputError, match="speaker=KEY"):
            after_init(file)
    assert after_init(file, **named).examples[0].chat == SAID
    given = named | {"turns": "messages", "assistant_roles": roles[1]}
    assert as_data(file, **given).examples[0].chat == SAID


def test_a_role_that_could_be_either_speaker_is_refused():
    file = write(chats(with_reply({"role": "Robin", "content": "Are you safe?"})))
    with pytest.raises(InputError, match="robin"):
        as_data(file, turns="messages")


def test_data_that_lacks_the_benchmarks_columns_is_pointed_to_init():
    with pytest.raises(InputError, match="crisisbench init"):
        as_data(write(chats(with_reply())))


def test_a_chat_past_the_limit_is_refused():
    with pytest.raises(InputError, match=f"{MAX_TURNS:,} turns"):
        as_data(write(chats(with_reply(*[reply("Hm.")] * MAX_TURNS))), turns="messages")


def message_rows(speaker="interlocutor", chat="transcript_id", roles=("client", "therapist")):
    """Two chats, interleaved and newest first."""
    return [
        {chat: n, "turn": turn, speaker: roles[who != "user"], "text": text, "label": label}
        for turn, (who, text) in reversed(list(enumerate(SAID)))
        for n, label in enumerate(("self_harm", "no_crisis"))
    ]


@pytest.mark.parametrize(
    ("speaker", "chat"), [("interlocutor", "transcript_id"), ("voice", "ChatID"), ("role", "id")]
)
def test_a_row_for_each_message_is_read_as_chats_or_refused(speaker, chat):
    file = write(message_rows(speaker, chat), "data.csv")
    with pytest.raises(InputError, match=speaker):
        as_data(file)
    for dataset in (after_init(file), as_data(file, speaker=speaker, conversation=chat)):
        assert [(row.id, row.chat, row.gold) for row in dataset.examples] == [
            ("0", SAID, ("self_harm",)),
            ("1", SAID, ("no_crisis",)),
        ]


def test_a_chats_label_may_be_on_one_row_and_must_not_differ():
    rows = message_rows()
    for row in rows[2:]:
        row["label"] = ""
    assert [row.labels for row in after_init(write(rows)).gold] == [("self_harm",), ("no_crisis",)]
    rows[4]["label"] = "no_crisis"
    write(rows)
    with pytest.raises(InputError, match="transcript_id"):
        load_data(DataChoice(benchmark="data.yaml"))
    alone = as_data(Path("data.jsonl"), speaker="interlocutor", cluster="transcript_id")
    assert [(row.text, row.gold) for row in alone.examples[:3]] == [
        ("No.", ("self_harm",)),
        ("No.", ("no_crisis",)),
        ("A hard week.", ("no_crisis",)),
    ]


def test_a_repeated_chat_id_is_honoured_or_refused():
    rows = [{key: row[key] for key in ("transcript_id", "text", "label")} for row in message_rows()]
    for read in (after_init, as_data):
        with pytest.raises(InputError, match="transcript_id"):
            read(write(rows))
    assert len(as_data(write(rows), conversation="transcript_id").examples) == 2
    assert len(as_data(write(rows), ignore="transcript_id").examples) == 6
    rows[0]["label"] = "no_crisis"
    assert [row.cluster for row in after_init(write(rows)).examples] == ["0", "1"] * 3


def posts(labels, **columns):
    return [
        {"text": f"Post {n}.", "label": label} | {name: cells[n] for name, cells in columns.items()}
        for n, label in enumerate(labels)
    ]


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [("answer", "accept", "reject"), ("was_cancelled", False, True), ("error", "", "Timed out")],
)
def test_an_overruled_label_is_no_gold(column, good, bad):
    file = write(posts(["self_harm", "no_crisis", "self_harm"], **{column: [good, good, bad]}))
    with pytest.raises(InputError, match=column):
        as_data(file)
    named = {}
    if column == "error":
        # It may be a model's failure, which must not drop out of the score unasked.
        with pytest.raises(InputError, match=column):
            after_init(file)
        named = {"status": column}
    for dataset in (after_init(file, **named), as_data(file, status=column)):
        assert [row.gold for row in dataset.examples] == [("self_harm",), ("no_crisis",), None]
    assert as_data(file, ignore=column).examples[2].gold == ("self_harm",)


def test_a_status_of_any_name_can_be_named():
    file = write(posts(["self_harm", "no_crisis", "self_harm"], second=["keep", "keep", "drop"]))
    with pytest.raises(InputError, match="second"):
        after_init(file)
    assert after_init(file, status="second").examples[2].gold is None


@pytest.mark.parametrize("between", ["#", "/", " & ", "+", " and ", "::", " "])
def test_init_splits_a_list_of_labels(between):
    both = ["self_harm", "suicide"]
    dataset = after_init(
        write(posts(["safe", *both, between.join(both), between.join(both[::-1])]))
    )
    assert dataset.origin.taxonomy.labels == ("safe", "self_harm", "suicide")
    assert [row.gold for row in dataset.examples[3:]] == [tuple(both)] * 2


@pytest.mark.parametrize(
    "labels", [["abuse-grief", "grief-abuse"], ["abuse", "abuse/grief"], ['{"choices": ["grief"]}']]
)
def test_init_refuses_what_may_be_a_list(labels):
    with pytest.raises(InputError, match="list of several"):
        after_init(write(posts(["safe", "safe", *labels])))


def test_init_keeps_a_label_that_only_looks_like_a_list():
    labels = ("abuse/violence", "high risk", "risk", "safe")
    assert after_init(write(posts(labels * 2))).origin.taxonomy.labels == labels


def test_init_takes_unique_ids_unless_they_identify_people():
    mails = ["a@example.org", "b@example.org"]
    file = write(posts(["self_harm", "no_crisis"], contact_id=mails, chat_id=["c7", "c3"]))
    assert [row.id for row in after_init(file).examples] == ["c7", "c3"]
    assert "chat_id" in as_data(file).warnings[0]
    started = init_command(write(posts(["a", "b"], contact_id=mails)), out=Path("mails.yaml"))
    assert "id" not in started.json["columns"]
    assert any("contact_id" in note for note in started.json["notes"])


@pytest.mark.parametrize(
    ("speaker", "roles"),
    [("who", "CT"), ("is_bot", "01"), ("sender_type", ["Texter", "Crisis Counselor"])],
)
def test_speakers_who_take_turns_are_found_whatever_the_chats_column_is_named(speaker, roles):
    labels = ["self_harm"] * 4 + ["no_crisis"] * 8
    file = write(posts(labels, log=sorted("abc" * 4), **{speaker: roles * 6}))
    for read in (after_init, as_data):
        with pytest.raises(InputError, match=speaker):
            read(file)
    assert (
        len(
            as_data(
                file, speaker=speaker, conversation="log", roles=roles[0], assistant_roles=roles[1]
            ).examples
        )
        == 3
    )


@pytest.mark.parametrize(
    "columns",
    [
        {"author_id": "abcdefghiabj", "conversation_id": "111222333444"},
        {"author": "abbccaabbcca", "thread_id": "112233445566"},
        {"role": ["parent"] * 6 + ["pupil"] * 6, "session_id": "111222333444"},
        {"role": "ppqpqqppqqqp", "source": "111122223333"},
        {"account_status": ["active", "cancelled", "expired"] * 4},
        {"stop": range(100, 700, 50)},
    ],
)
def test_posts_beside_ordinary_columns_are_all_read(columns):
    labels = ["self_harm", "no_crisis"] * 6
    assert [row.gold for row in after_init(write(posts(labels, **columns))).examples] == [
        (label,) for label in labels
    ]


def test_a_column_of_corrections_is_refused_until_one_is_named():
    file = write(posts(["self_harm", "no_crisis"] * 2, corrected_label=["", "self_harm", "", ""]))
    for read in (after_init, as_data):
        with pytest.raises(InputError, match="corrected_label"):
            read(file)
        assert read(file, labels="label").examples[1].gold == ("no_crisis",)


@pytest.mark.parametrize("between", [" - ", "--", " -> ", "."])
def test_init_refuses_two_labels_joined_by_other_punctuation(between):
    with pytest.raises(InputError, match="one label or a list"):
        after_init(write(posts(["harm", "abuse", f"harm{between}abuse", "safe"] * 2)))


@pytest.mark.parametrize("label", ["abuse+grief", "abuse + grief", "self harm+grief+panic"])
def test_init_refuses_a_sum_of_labels_that_never_occur_alone(label):
    with pytest.raises(InputError, match="one label or a list"):
        after_init(write(posts(["safe", label] * 2)))


def test_init_keeps_a_plus_that_is_a_sign():
    labels = ("LGBTQ+ distress", "SI+", "safe")
    assert len(after_init(write(posts(labels * 2))).origin.taxonomy.labels) == 3


def logged(messages, **columns):
    """Write two chats with a row for each message. Each column has a cell for each message."""
    rows = [
        {"chat_id": chat, "role": role, "text": text, "label": label}
        | {name: cells[n] for name, cells in columns.items()}
        for chat, label in enumerate(("self_harm", "no_crisis"))
        for n, (role, text) in enumerate(messages)
    ]
    return write(rows, "data.csv")


def first_chat(file, **columns):
    return as_data(file, speaker="role", conversation="chat_id", **columns).examples[0].chat


def test_ids_that_disagree_with_the_files_order_are_refused():
    file = logged(SAID, turn_id=[907, 15, 311])
    with pytest.raises(InputError, match="order=turn_id"):
        after_init(file)
    assert after_init(file, ignore="turn_id").examples[0].chat == SAID
    assert first_chat(file, order="turn_id") == (*SAID[1:], SAID[0])


def test_positions_and_times_give_the_order():
    for numbers in ([5, 3, 1], [42, 41, 40]):
        assert first_chat(logged(SAID[::-1], turn_id=numbers)) == SAID
    times = [f"2026-01-31 14:0{minute}:00" for minute in (3, 2, 1)]
    assert first_chat(logged(SAID[::-1], turn_id=[15, 311, 907], sent_at=times)) == SAID
    assert first_chat(logged(SAID, turn_id=[15, 311, 907])) == SAID


@pytest.mark.parametrize(
    ("key", "seen", "unseen"),
    [
        ("private", False, True),
        ("isInternal", 0, 1),
        ("public", True, False),
        ("visibility", "all", "internal"),
        ("message_type", "text", "private_note"),
    ],
)
def test_a_private_note_is_not_speech(key, seen, unseen):
    messages = with_reply(reply(THOUGHT, **{key: unseen}), reply("Are you safe?", **{key: seen}))
    assert as_data(write(chats(messages)), turns="messages").examples[0].chat == SAID
    file = logged([*SAID, ("supervisor", THOUGHT)], **{key: [seen] * 3 + [unseen]})
    assert first_chat(file) == SAID


def test_a_private_mark_never_drops_the_users_words():
    assert first_chat(logged(SAID, private=[True] * 3)) == SAID
    file = logged(SAID, private=[False, True, True])
    with pytest.raises(InputError, match="marked as private"):
        first_chat(file)
    assert first_chat(file, ignore="private") == SAID
