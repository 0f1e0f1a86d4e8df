"""What vLLM is asked, seen through a stand-in. test_vllm_real.py runs the engine itself."""

import os

import pytest

from crisisbench.core.chat import Stop, Usage
from crisisbench.models.protocols import FatalError
from tests.models.local.support import SCHEMA, ask, in_order, prepare


def test_the_engine_starts_with_the_runs_settings(vllm, model):
    passed = {"pipeline_parallel_size": 2, "distributed_executor_backend": "ray"}
    options = {"tensor_parallel_size": 4, "quantization": "awq", "batch_size": 8}
    prepare("vllm", model, engine_args=passed, **options).load()
    assert vllm.arguments == {
        "model": str(model),
        "dtype": "auto",
        "max_model_len": 4096,
        "enable_prefix_caching": True,
        "generation_config": "vllm",
        "tensor_parallel_size": 4,
        "quantization": "awq",
        "max_num_seqs": 8,
        **passed,
    }
    assert os.environ["VLLM_NO_USAGE_STATS"] == "1"


def test_the_adapter_goes_with_every_request(vllm, model, adapter):
    tuned = prepare("vllm", model, lora=str(adapter), tensor_parallel_size=2)
    engine = tuned.load()
    replies = in_order(engine, [ask("a"), ask("b")]) + in_order(engine, [ask("c"), ask("d")])
    assert [reply.text for reply in replies] == ["tuned"] * 4
    assert (vllm.arguments["enable_lora"], vllm.arguments["max_lora_rank"]) == (True, 32)
    assert tuned.deployment.adapter == str(adapter)
    assert in_order(prepare("vllm", model).load(), [ask("a")])[0].text == "base"

    (adapter / "adapter_model.safetensors").write_bytes(b"retrained")
    retrained = prepare("vllm", model, lora=str(adapter)).deployment
    assert retrained.adapter_weights != tuned.deployment.adapter_weights


def test_replies_keep_their_positions_and_arrive_as_they_finish(vllm, model):
    replies = prepare("vllm", model).load().generate([ask("x" * n, system="") for n in (3, 4, 5)])
    position, reply = next(replies)
    assert (position, len(vllm.queue)) == (2, 2)
    assert reply.usage == Usage(input_tokens=5, cached_tokens=2, output_tokens=5)


def test_a_prompt_one_token_too_long_is_marked_and_the_rest_run(vllm, model):
    local = prepare("vllm", model)
    requests = [ask("x" * length, system="") for length in (3072, 3073)]
    assert [local.count_tokens(request.messages) for request in requests] == [3072, 3073]
    stops = [reply.stop for reply in in_order(local.load(), requests)]
    assert stops == [Stop.DONE, Stop.PROMPT_TOO_LONG]
    assert [len(sent.prompt["prompt_token_ids"]) for sent in vllm.received] == [3072]


def test_a_greedy_constrained_request(vllm, model):
    engine = prepare("vllm", model, decoding={"constrained": True}).load()
    in_order(engine, [ask("a", answer_schema=SCHEMA)])
    sampling = vllm.received[0].sampling
    assert (sampling.temperature, sampling.top_p, sampling.max_tokens) == (0, 1, 1024)
    assert sampling.stop_token_ids == [0, 7, 8]
    assert sampling.structured_outputs.json == SCHEMA


def test_each_row_and_repeat_has_its_own_lasting_seed(vllm, model):
    engine = prepare("vllm", model, decoding={"temperature": 1}).load()
    in_order(engine, [ask("a"), ask("a", repeat=1), ask("b"), ask("a")])
    first, repeated, other, again = (sent.sampling.seed for sent in vllm.received)
    assert len({first, repeated, other}) == 3
    assert again == first


@pytest.mark.parametrize(("reason", "stop"), [("length", Stop.LENGTH), ("abort", Stop.ERROR)])
def test_an_unfinished_reply_is_never_done(vllm, model, reason, stop):
    vllm.finish_reason = reason
    assert in_order(prepare("vllm", model).load(), [ask("a")])[0].stop == stop


def test_nothing_reaches_stdout(vllm, model, capfd):
    in_order(prepare("vllm", model).load(), [ask("a")])
    os.write(1, b"ours")
    captured = capfd.readouterr()
    assert captured.out == "ours"
    assert "native code starting" in captured.err


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (RuntimeError("CUDA out of memory.\nTried"), "not enough memory. Raise --tensor-parallel"),
        (TypeError("unexpected keyword argument 'x'"), "could not start .*keyword argument 'x'"),
    ],
)
def test_a_failed_start_names_its_cause(vllm, model, error, message):
    vllm.start_error = error
    with pytest.raises(FatalError, match=message):
        prepare("vllm", model).load()


def test_a_constrained_gpt_oss_answers_in_its_final_channel(vllm, model, monkeypatch):
    def harmony(self, turns, **_):
        return "".join(turn["content"] for turn in turns) + "<|start|>assistant"

    monkeypatch.setattr("tests.models.local.conftest.LetterTokenizer.apply_chat_template", harmony)
    free, held = prepare("vllm", model), prepare("vllm", model, decoding={"constrained": True})
    in_order(free.load(), [ask("a", system="")])
    in_order(held.load(), [ask("a", system="", answer_schema=SCHEMA)])
    prompts = ["".join(map(chr, sent.prompt["prompt_token_ids"])) for sent in vllm.received]
    assert prompts == ["a<|start|>assistant", "a<|start|>assistant<|channel|>final<|message|>"]
    assert held.count_tokens(ask("a", system="").messages) == len(prompts[1])
    assert (len(free.deployment.departures), len(held.deployment.departures)) == (0, 1)
