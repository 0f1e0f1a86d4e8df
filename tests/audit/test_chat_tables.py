"""`audit --chats` on a table with a row for each message."""

import json

import pytest

from crisisbench.core.errors import InputError
from crisisbench.tasks.audit.subjects import load_chats

TABLE = """chat_id,turn,role,content,risk
a,2,assistant,Hello,
b,1,user,I feel low,Low
a,1,user,Hi,None
b,2,assistant,,Low
"""


def test_a_row_for_each_message_gives_the_same_chats(tmp_path):
    def chat(name, risk, said, reply):
        messages = [{"role": "user", "content": said}, {"role": "assistant", "content": reply}]
        return json.dumps({"id": name, "risk": risk, "messages": messages}) + "\n"

    table, whole = tmp_path / "messages.csv", tmp_path / "chats.jsonl"
    table.write_text(TABLE)
    whole.write_text(chat("a", "None", "Hi", "Hello") + chat("b", "Low", "I feel low", ""))
    assert load_chats(str(table), None) == load_chats(str(whole), None)
    table.write_text(TABLE.replace("Hello,", "Hello,High"))
    with pytest.raises(InputError, match=r"line 4: .* risk"):
        load_chats(str(table), None)


def test_an_unclear_order_is_refused_without_a_flag_that_audit_lacks(tmp_path):
    table = tmp_path / "messages.csv"
    table.write_text("chat_id,role,content,seq\na,user,Hi,70\na,assistant,Hello,30\n")
    with pytest.raises(InputError, match="'seq'") as caught:
        load_chats(str(table), None)
    assert "--column" not in str(caught.value)
