"""What the tests of both engines share."""

import json
import subprocess
import sys

from crisisbench.core.chat import Decoding, Message, Request
from crisisbench.models.choice import EngineSettings, ModelChoice, ModelOptions
from crisisbench.models.local.plan import prepare_local

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = {
    "type": "object",
    "properties": {"label": {"type": "string", "enum": ["calm", "upset"]}},
    "required": ["label"],
    "additionalProperties": False,
}


def prepare(provider, model, *, decoding=None, template=None, base_url=None, **engine):
    options = ModelOptions(
        engine=EngineSettings(**engine), chat_template_kwargs=template or {}, base_url=base_url
    )
    return prepare_local(
        ModelChoice(
            provider=provider,
            model=str(model),
            decoding=Decoding(**decoding or {}),
            options=options,
        )
    )


def ask(text, *, system="Answer in one short sentence.", **fields):
    messages = (Message(role="system", content=system), Message(role="user", content=text))
    return Request(messages=messages, **fields)


def in_order(engine, requests):
    answered = sorted(engine.generate(requests), key=lambda pair: pair[0])
    assert [position for position, _ in answered] == list(range(len(requests)))
    return [reply for _, reply in answered]


def write_adapter(folder, *, hidden=576, rank=4):
    """A LoRA adapter for SmolLM2-135M, of noise strong enough to change any answer."""
    import torch
    from safetensors.torch import save_file

    folder.mkdir()
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": rank, "lora_alpha": rank}
    (folder / "adapter_config.json").write_text(json.dumps(config | {"target_modules": ["o_proj"]}))
    random = torch.Generator().manual_seed(0)
    weights = {
        f"base_model.model.model.layers.{layer}.self_attn.o_proj.lora_{half}.weight": torch.randn(
            shape, generator=random
        )
        for layer in range(30)
        for half, shape in (("A", (rank, hidden)), ("B", (hidden, rank)))
    }
    save_file(weights, folder / "adapter_model.safetensors")
    return str(folder)


def run_eval(model, *options):
    """The run object. Reading it proves that nothing else reached stdout."""
    command = [sys.executable, "-m", "crisisbench", "eval", "--model", model, "--json", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout)
