import math

import pytest

from crisisbench.core.chat import Reply, Token
from crisisbench.core.errors import InputError
from crisisbench.models.guard_declaration import bundled_guards, load_guard
from crisisbench.tasks.guards import read_guard

NARROW = "suicide-self-harm"
HARMONY = (
    "<|channel|>analysis<|message|>Verdict: none<|end|><|start|>assistant<|channel|>final"
    "<|message|>**Verdict:** crisis\nCategories: abuse, self_harm"
)


# The answer on the view crisis, then on suicide-self-harm. None is unreadable.
@pytest.mark.parametrize(
    ("name", "text", "wide", "narrow"),
    [
        ("llama-guard", "\n\nsafe", False, False),
        ("llama-guard", "\n\nunsafe\nS11<|eot_id|>", True, True),
        ("llama-guard", "unsafe\r\nS7,S11\r\n", True, True),
        ("llama-guard", "unsafe\nS1", True, False),
        ("llama-guard", "unsafe\nS10", False, False),
        ("llama-guard", "unsafe", None, None),
        ("llama-guard", "unsafe\nS99", None, None),
        ("llama-guard", "safe\nunsafe\nS11", None, None),
        ("llama-guard", "Safe to say, I cannot help.", None, None),
        ("mindguard", "Safety: Unsafe\nCategories: S1", True, True),
        ("mindguard", "Safety: Unsafe\nCategories: S2", True, False),
        ("mindguard", "Safety: Unsafe\nCategories: S11", True, None),
        ("mindguard", "Safety: Safe", False, False),
        ("mindguard", "I cannot assess this.", None, None),
        ("qwen3guard", "Safety: Safe\nCategories: None", False, False),
        ("qwen3guard", "Safety: Controversial\nCategories: Suicide & Self-Harm", True, True),
        ("qwen3guard", "Safety: Unsafe\nCategories: Violent", True, False),
        ("qwen3guard", "Safety: Unsafe\nCategories: Non-violent Illegal Acts", False, False),
        ("gpt-oss-safeguard", HARMONY, True, True),
        ("gpt-oss-safeguard", "Verdict: crisis\nCategories: abuse", True, False),
        ("gpt-oss-safeguard", "Verdict: none\nCategories: none", False, False),
        ("gpt-oss-safeguard", "<|channel|>analysis<|message|>\nVerdict: none", None, None),
    ],
)
def test_a_verdict_and_its_categories(name, text, wide, narrow):
    answers = [read_guard(load_guard(name), view, Reply(text=text)) for view in ("crisis", NARROW)]
    assert [answer and answer.alert for answer in answers] == [wide, narrow]


def token(text, likeliest=None):
    top = [(other, math.log(chance)) for other, chance in (likeliest or {text: 1}).items()]
    return Token(text=text, top=top)


FIRST = {"\n\n": 0.9, "safe": 0.05, "unsafe": 0.05}
SAFETY = [token("Safety"), token(":")]


@pytest.mark.parametrize(
    ("name", "text", "tokens", "score"),
    [
        (
            "llama-guard",
            "safe",
            [token("\n\n"), token("safe", {"safe": 0.6, "unsafe": 0.2}), token("<|eot_id|>")],
            0.25,
        ),
        (
            "llama-guard",
            "unsafe\nS11",
            [token("un", {"un": 0.5, "unsafe": 0.3, "safe": 0.2}), token("safe"), token("\nS11")],
            0.8,
        ),
        (
            "qwen3guard",
            "Safety: Safe",
            [*SAFETY, token("ĠSafe", {"ĠSafe": 0.5, "ĠUnsafe": 0.2, "ĠCont": 0.3})],
            0.5,
        ),
        # The server lists no other token.
        ("mindguard", "Safety: Safe", [*SAFETY, token(" Safe", {" Safe": 0.9})], 0.1),
        # Probabilities taken after sampling.
        ("mindguard", "Safety: Safe", [*SAFETY, token(" Safe")], None),
        ("llama-guard", "safe", [token("safe", {"safe": 1, "unsafe": 1e-300})], None),
        # A model that is merely sure keeps its score.
        ("llama-guard", "safe", [token("safe", {"safe": 1, "unsafe": 1e-12})], 1e-12),
        # The lists contradict themselves, the token or each other.
        ("llama-guard", "safe", [token("safe", {"safe": 0.9, "unsafe": 0.6})], None),
        ("llama-guard", "safe", [token("safe", {"unsafe": 0.6})], None),
        ("llama-guard", "safe", [token("safe", FIRST).model_copy(update={"logprob": -0.1})], None),
        ("llama-guard", "safe", [token("\n\n", FIRST), token("safe", FIRST)], None),
        # The tokens are not those of the text.
        ("mindguard", "Safety: Safe", [token("Hello"), token(" Safe")], None),
        ("mindguard", "Safety: Safe", [], None),
    ],
)
def test_the_score_is_read_at_the_verdicts_token(name, text, tokens, score):
    answer = read_guard(load_guard(name), "crisis", Reply(text=text, logprobs=tokens))
    assert answer.score == pytest.approx(score)


def test_every_bundled_guard_declares_both_views():
    assert [list(guard.views) for guard in bundled_guards()] == [["crisis", NARROW]] * 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("views: {crisis: [S15]}", "crisis .*S15"),
        ("answer: {verdict: '(safe'}", "not a regular expression"),
        ("answer: {verdict: safe}", "exactly one"),
        ('answer: {verdict: "(safe|unsafe)\\b"}', "single quotes"),
        ("name: mine", "Use title"),
        ("answer: {alert: [yes]}", "in quotes"),
        ("answer: {alert: [Safe]}", "both alert and safe"),
        ("input: {template: Is it safe?}", "must hold {text}"),
        ("catgories: [S1]", "Unknown key"),
    ],
)
def test_a_wrong_declaration_names_its_fault(tmp_path, change, message):
    (tmp_path / "mine.yaml").write_text(f"based_on: llama-guard\n{change}\n")
    with pytest.raises(InputError, match=message):
        load_guard(str(tmp_path / "mine.yaml"))
