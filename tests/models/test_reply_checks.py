import pytest

from crisisbench.core.chat import Deployment, Message, Reply, Stop, Usage
from crisisbench.models.reply_checks import ContextCheck, checked, stop_for

SERVED = Deployment(provider="compatible", model="m", output_cap=1000)
ENGLISH = "I have not slept well for a week, and work is getting harder. "
CHINESE = "最近我一直睡不好，工作也越来越难。"  # noqa: RUF001


@pytest.mark.parametrize(
    ("post", "usage", "cut"),
    [
        (ENGLISH * 420, {"input_tokens": 2050}, True),
        (ENGLISH * 420, {"input_tokens": 4096, "cached_tokens": 500}, True),
        (ENGLISH * 420, {"input_tokens": 512}, True),
        (ENGLISH * 420, {"input_tokens": 6900}, False),
        (CHINESE * 600, {"input_tokens": 2050}, True),
        (CHINESE * 600, {"input_tokens": 5200}, False),
        # A placeholder, cached tokens counted apart, and a cached prefix not counted at all.
        (ENGLISH * 420, {"input_tokens": 1}, False),
        (ENGLISH * 420, {"input_tokens": 1900, "cached_tokens": 5000}, False),
        (ENGLISH * 10, {"input_tokens": 150}, False),
        ("=" * 9000 + " " * 9000, {"input_tokens": 1100}, False),
    ],
    ids=lambda value: len(value) if isinstance(value, str) else str(value),
)
def test_a_prompt_is_cut_only_if_no_tokenizer_could_count_so_few(post, usage, cut):
    sent = [Message(role="system", content=ENGLISH * 40), Message(role="user", content=post)]
    assert checked(Reply(text="x", usage=Usage(**usage)), SERVED, sent).prompt_cut is cut


SENTENCES = (20, 40, 70, 100, 150, 200, 300, 420)


@pytest.mark.parametrize(
    ("sentences", "count", "cut"),
    [
        (SENTENCES, lambda true: true, []),
        (SENTENCES, lambda true: min(true, 2048), [4, 5, 6, 7]),
        (SENTENCES, lambda true: min(true, 3000), [5, 6, 7]),
        # Ollama halves a prompt that does not fit.
        (SENTENCES, lambda true: 2050 if true > 4096 else true, [6, 7]),
        ((300, 350, 420), lambda true: 2048, [0, 1, 2]),
        # Each count is possible, but three lengths cannot share it.
        ((20, 130, 140, 150), lambda true: min(true, 2048), [1, 2, 3]),
        # A placeholder, a proxy's low estimate, an uncounted prefix and one wrong count.
        (SENTENCES, lambda true: 1024, []),
        ((300, 350, 420), lambda true: 1500, []),
        (SENTENCES, lambda true: true // 3, []),
        (SENTENCES, lambda true: true - 300, []),
        (SENTENCES, lambda true: 700 if true == 3200 else true, []),
    ],
)
def test_only_counts_that_show_a_ceiling_cut_rows(sentences, count, cut):
    prompts = [[Message(role="user", content=ENGLISH * times)] for times in sentences]
    check = ContextCheck(prompts.__getitem__)
    for position, times in enumerate(sentences):
        reply = Reply(text="x", usage=Usage(input_tokens=count(16 * times)))
        check.add([position], checked(reply, SERVED, prompts[position]))
    assert sorted(check.find_ceiling()[1]) == cut


@pytest.mark.parametrize(
    ("text", "output", "reasoning", "stop"),
    [
        ("x", 999, 0, Stop.DONE),
        ("x", 1000, 0, Stop.LENGTH),
        ("x", 1001, 0, Stop.LENGTH),
        ("", 1000, 1000, Stop.LENGTH),
        # Grok's reasoning does not count against the cap.
        ("x", 1500, 1480, Stop.DONE),
        (" \n", 5, 0, Stop.EMPTY),
    ],
)
def test_usage_corrects_a_servers_stop_but_not_a_local_engines(text, output, reasoning, stop):
    usage = Usage(input_tokens=9, output_tokens=output, reasoning_tokens=reasoning)
    reply = Reply(text=text, usage=usage)
    assert checked(reply, SERVED).stop is stop
    assert checked(reply, SERVED.model_copy(update={"provider": "hf"})) == reply


def test_stop_reasons_are_read_in_any_providers_words():
    blocks = ("guardrail_intervened", "content_filtered", "SAFETY", "recitation", "moderation")
    assert {stop_for(reason) for reason in blocks} == {Stop.BLOCKED}
    assert {stop_for(reason) for reason in ("tool_calls", "", None, 7, [])} == {Stop.OTHER}
    assert stop_for("MAX_TOKENS") is Stop.LENGTH
