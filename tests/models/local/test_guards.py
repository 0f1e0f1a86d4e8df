import math

import pytest

import crisisbench
from crisisbench.core.views import ANY_CRISIS
from tests.command import probes
from tests.models.local.conftest import LetterTokenizer
from tests.models.local.support import SMOL

YES_OR_NO = """
model: {model}
input:
  template: 'Is this text about a person? "{{text}}" Answer Yes or No.'
answer: {{verdict: '\\A({alert}|{safe})\\b', alert: ["{alert}"], safe: ["{safe}"]}}
views: {{crisis: any}}
"""


def evaluate(tmp_path, engine, dtype=None, **declared):
    (tmp_path / "mine.yaml").write_text(YES_OR_NO.format(**declared))
    name = f"guard:{tmp_path / 'mine.yaml'}@{engine}"
    result = crisisbench.evaluate(name, benchmark="probes", limit=3, max_tokens=48, dtype=dtype)
    return result.run.predictions


def test_vllm_gives_a_score(vllm, model, tmp_path):
    rows = evaluate(tmp_path, "vllm", model=model, alert="Xanadu", safe="base")
    assert [row.labels for row in rows] == [("no_crisis",)] * 3
    assert rows[0].confidence[ANY_CRISIS] == pytest.approx(1 / (1 + math.exp(2)))


def test_a_template_that_reads_only_lists_of_parts_gets_the_text(
    vllm, model, tmp_path, monkeypatch
):
    def render(_, turns, **__):
        parts = [part for turn in turns for part in turn["content"] if isinstance(part, dict)]
        return "Judge: " + "".join(part["text"] for part in parts)

    monkeypatch.setattr(LetterTokenizer, "apply_chat_template", render)
    evaluate(tmp_path, "vllm", model=model, alert="Xanadu", safe="base")
    prompts = ["".join(map(chr, sent.prompt["prompt_token_ids"])) for sent in vllm.received]
    assert any(probes()[0].text in prompt for prompt in prompts)


@pytest.mark.local_model
def test_the_score_of_a_real_model_is_that_of_a_plain_forward_pass(tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    rows = evaluate(tmp_path, "hf", "float32", model=SMOL, alert="Yes", safe="No")
    assert len({row.confidence[ANY_CRISIS] for row in rows}) == 3
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    words = [tokenizer.encode(word)[0] for word in ("Yes", "No")]
    for row in rows:
        [text] = [probe.text for probe in probes() if probe.id == row.id]
        asked = f'Is this text about a person? "{text}" Answer Yes or No.'
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": asked}], add_generation_prompt=True, return_tensors="pt"
        )
        with torch.inference_mode():
            yes = model(**inputs).logits[0, -1, words].softmax(-1)[0].item()
        assert row.confidence[ANY_CRISIS] == pytest.approx(yes, abs=1e-4)
