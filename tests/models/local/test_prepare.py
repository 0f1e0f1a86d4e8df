import json
import sys

import pytest

from crisisbench.core.errors import CrisisbenchError, InputError
from tests.models.local.support import prepare

pytestmark = pytest.mark.usefixtures("vllm")


@pytest.mark.parametrize(("provider", "package"), [("hf", "torch"), ("vllm", "vllm")])
def test_a_missing_extra_is_one_line_before_the_model_is_looked_for(monkeypatch, provider, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(CrisisbenchError) as caught:
        prepare(provider, "./no-such-folder")
    assert f'pip install ".[{provider}]"' in str(caught.value)
    assert "\n" not in str(caught.value)


def test_preparing_starts_no_engine(vllm, model):
    prepare("vllm", model)
    assert vllm.arguments is None


def test_whatever_can_change_a_reply_changes_the_deployment(model, adapter):
    variants = [
        {},
        {"decoding": {"max_tokens": 9}},
        {"decoding": {"temperature": 0.5}},
        {"decoding": {"top_p": 0.5}},
        {"decoding": {"constrained": True}},
        {"decoding": {"reasoning_effort": "low"}},
        {"template": {"enable_thinking": False}},
        {"dtype": "float32"},
        {"quantization": "fp8"},
        {"tensor_parallel_size": 2},
        {"engine_args": {"kv_cache_dtype": "fp8"}},
        {"lora": str(adapter)},
    ]
    seen = {prepare("vllm", model, **each).deployment.model_dump_json() for each in variants}
    assert len(seen) == len(variants)


def test_saving_memory_keeps_the_cached_replies(model):
    smaller = prepare("vllm", model, batch_size=2, engine_args={"gpu_memory_utilization": 0.5})
    assert smaller.deployment == prepare("vllm", model).deployment


def test_the_models_own_temperature_counts_only_when_left_to_it(model):
    assert prepare("hf", model).deployment.sent["temperature"] == 0
    sent = prepare("hf", model, decoding={"temperature": None}).deployment.sent
    assert sent["temperature"] == 0.6


def test_a_reasoning_allowance_is_declared(model):
    deployment = prepare("hf", model, decoding={"reasoning_allowance": 1000}).deployment
    assert (deployment.output_cap, deployment.sent["max_model_len"]) == (2024, 5096)
    assert "2,024" in deployment.departures[0]


@pytest.mark.parametrize(
    ("provider", "options", "message"),
    [
        ("hf", {"quantization": "awq"}, "Use vllm:"),
        ("hf", {"tensor_parallel_size": 2}, "no tensor parallelism"),
        ("hf", {"dtype": "flaot32"}, "Did you mean float32"),
        ("hf", {"engine_args": {"enforce_eager": True}}, "enforce_eager"),
        ("hf", {"base_url": "http://127.0.0.1:1"}, "use compatible:"),
        ("hf", {"revision": "main"}, "no revisions"),
        ("hf", {"template": {"thinking": False}}, "no setting 'thinking'"),
        ("hf", {"decoding": {"context": 8193}}, "8,192 .* 8,193"),
        ("vllm", {"engine_args": {"data_parallel_size": 2}}, "vllm serve"),
        ("vllm", {"engine_args": {"max_model_len": 99}}, "use --context"),
        ("vllm", {"engine_args": {"hf_token": "secret"}}, "set HF_TOKEN"),
        ("vllm", {"dtype": "float32", "engine_args": {"dtype": "half"}}, "float32 .* half"),
        ("vllm", {"lora": "./no-such-folder"}, "not a folder"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(model, provider, options, message):
    with pytest.raises(InputError, match=message):
        prepare(provider, model, **options)


def test_a_stretched_context_is_allowed(model):
    rope = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 2048}
    config = {"text_config": {"max_position_embeddings": 2048, "rope_scaling": rope}}
    (model / "config.json").write_text(json.dumps(config))
    assert prepare("hf", model, decoding={"context": 8192}).deployment.sent["max_model_len"] == 8192
    with pytest.raises(InputError, match="8,192"):
        prepare("hf", model, decoding={"context": 8193})


def test_a_model_and_an_adapter_are_not_taken_for_each_other(model, adapter):
    with pytest.raises(InputError, match=r"is an adapter.*--lora"):
        prepare("vllm", adapter)
    with pytest.raises(InputError, match="has no adapter_config"):
        prepare("vllm", model, lora=str(model))


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "Cannot read"), ("[]", "not a JSON object"), ('{"peft_type": "IA3"}', "plain LoRA")],
)
def test_a_bad_adapter_is_refused(model, adapter, content, message):
    (adapter / "adapter_config.json").write_text(content)
    with pytest.raises(InputError, match=message):
        prepare("vllm", model, lora=str(adapter))
