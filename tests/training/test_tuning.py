"""Encoders and adapters, really trained: SmolLM2, and tiny random models with real tokenizers."""

import json
import os
import socket
import subprocess
import sys

import pytest

from crisisbench.api.train import plan_training, run_training
from crisisbench.core.errors import InputError
from crisisbench.models.trained.record import UNFINISHED_FOLDER
from tests.models.local.support import SMOL
from tests.training.corpus import write_benchmark

pytestmark = pytest.mark.local_model

TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def save_tiny(folder, kind, tokenizer_of, **config):
    import transformers

    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_of)
    model = getattr(transformers, kind)
    model(model.config_class(vocab_size=len(tokenizer), **TINY, **config)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    config = {"num_key_value_heads": 2, "initializer_range": 0.2, "max_position_embeddings": 4096}
    return save_tiny(tmp_path_factory.mktemp("chat"), "LlamaForCausalLM", SMOL, **config)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    return save_tiny(folder, "BertModel", "sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture
def weather(tmp_path):
    return write_benchmark(tmp_path / "weather")


def test_the_loss_of_a_real_model_falls_and_its_adapter_answers(cli, weather, tmp_path):
    prompt = tmp_path / "short.yaml"
    prompt.write_text("user: '{post}'\n")
    out, asked = tmp_path / "out", (*weather, "--prompt", prompt)
    flags = (
        "--train-split",
        "train",
        "--steps",
        "10",
        "--batch-size",
        "2",
        "--learning-rate",
        "2e-3",
    )
    record = cli("train", "--base", "smollm2-135m", *asked, *flags, "--out", out, "--json").json
    losses = list(record["held_out"]["training_losses"].values())
    assert max(losses[-1], record["held_out"]["metrics"]["loss"]) < losses[0] / 4
    assert {path.suffix for path in out.iterdir()} == {".json", ".txt", ".safetensors", ".yaml"}

    few = ("--split", "train", "--limit", "2", "--max-tokens", "12", "--json")
    run = cli("eval", "-m", f"hf:{out}", *asked, *few).json
    # The prompt says nothing of JSON or labels, so only the adapter can have taught them.
    assert run["outcomes"]["ok"] == 2
    assert "own training rows: 2 of the 2" in run["warnings"][0]
    assert f"@{record['prompt_digest'][:8]}/" in run["signature"]


def test_an_adapter_keeps_its_prompt(cli, chat, weather, tmp_path):
    own = tmp_path / "short.txt"
    own.write_text("Label it: {post}")
    training = ("train", "--base", chat, "--steps", 1, "--batch-size", 1, "--limit", 20, "--json")
    training += ("--train-split", "train", "--out", tmp_path / "out", *weather)
    tuned = cli(*training, "--prompt", own).json
    own.unlink()
    few = ("--limit", 1, "--max-tokens", 2, "--dry-run")
    assert "Label it:" in cli("eval", "-m", f"trained:{tmp_path / 'out'}", *weather, *few).out
    assert tuned["prompt"] == "custom-short"


def test_training_with_an_earlier_default_prompt_is_not_refused(chat, tmp_path):
    given = {"base": str(chat), "benchmark": "probes", "train_split": "test", "steps": 1}
    given |= {"batch_size": 1, "limit": 10}
    run_training(plan_training(None, given | {"prompt": "cradle-v1"}), tmp_path / "out")
    again = run_training(plan_training(None, given), tmp_path / "out")
    assert (again.reused, again.record.prompt) == (True, "cradle-v1")


@pytest.mark.parametrize("base", ["chat", "encoder"])
def test_resumed_training_ends_with_the_same_weights(request, base, weather, tmp_path):
    given = {"base": str(request.getfixturevalue(base)), "benchmark": str(weather[1])}
    given |= {"train_split": "train", "steps": 6, "checkpoint_every": 2, "batch_size": 4}
    training = plan_training(None, given | {"learning_rate": 0.003})
    whole = run_training(training, tmp_path / "whole").record

    def interrupt(step):
        if step.done == 3:
            raise KeyboardInterrupt

    out, steps = tmp_path / "out", []
    with pytest.raises(KeyboardInterrupt):
        run_training(training, out, on_step=interrupt)
    (out / UNFINISHED_FOLDER / "checkpoint-4").mkdir()
    with pytest.raises(InputError, match="unfinished training"):
        run_training(plan_training(None, given), out)
    resumed = run_training(training, out, on_step=steps.append).record
    assert steps[0].done == 2
    assert whole.held_out.step > 2
    assert (resumed.files, resumed.held_out) == (whole.files, whole.held_out)
    assert not (out / UNFINISHED_FOLDER).exists()


def test_packed_and_padded_batches_give_transformers_own_loss_on_the_answers(chat):
    import torch
    import transformers

    from crisisbench.training import loop

    rows = [
        loop.Exchange([5, 6, 7, 8, 9], [20, 21, 2]),
        loop.Exchange([5, 6, 7, 10], [22, 2]),
        loop.Exchange([5, 6, 7, 11, 12, 13, 14], [23, 24, 25, 2]),
    ]
    model = transformers.AutoModelForCausalLM.from_pretrained(chat)

    def with_gradient(loss):
        weight = model.model.layers[0].self_attn.k_proj.weight
        return loss.detach(), torch.autograd.grad(loss, weight)[0]

    def summed_loss(row):
        labels = torch.tensor([[-100] * len(row.prompt) + row.answer])
        return model(torch.tensor([row.prompt + row.answer]), labels=labels).loss * len(row.answer)

    expected = with_gradient(sum(map(summed_loss, rows)) / 9)
    padded = with_gradient(loop.measure(model, loop.padded(rows))[0])
    assert loop.batching_for(model) is loop.packed
    packed = with_gradient(loop.measure(model, loop.packed(rows))[0])
    torch.testing.assert_close([padded, packed], [expected, expected], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("multi_label", [False, True])
def test_an_encoder_learns(cli, encoder, tmp_path, multi_label):
    weather = write_benchmark(tmp_path / "weather", multi_label=multi_label)
    out = tmp_path / "out"
    flags = ("--train-split", "train", "--epochs", "8", "--learning-rate", "3e-3")
    cli("train", "--base", encoder, *weather, *flags, "--held-out", "0.5", "--out", out)
    run = cli("eval", "-m", f"trained:{out}", *weather, "--json").json
    assert run["metrics"]["exact_match"] >= 0.8
    assert {path.suffix for path in out.iterdir()} == {".json", ".txt", ".safetensors"}


def test_checkpoints_are_scored_against_the_right_rows(encoder, weather, tmp_path, monkeypatch):
    from crisisbench.training import encoder as method

    summarise, checks = method._summarise, []
    monkeypatch.setattr(method, "_summarise", lambda *a: checks.append(summarise(*a)) or checks[-1])
    given = {"base": str(encoder), "benchmark": str(weather[1]), "train_split": "train"}
    given |= {"epochs": 8, "learning_rate": 0.003, "held_out": 0.5, "dtype": "float32"}
    kept = run_training(plan_training(None, given), tmp_path / "out").record.held_out
    best = max(checks, key=lambda check: check["merit"])
    assert best["exact_match"] == kept.metrics["exact_match"] >= 0.9


def test_qlora_trains(cli, chat, weather, tmp_path):
    pytest.importorskip("bitsandbytes")
    flags = ("--train-split", "train", "--steps", "6", "--learning-rate", "0.02", "--qlora")
    flags += ("--gradient-checkpointing", "--accumulate", "2", "--batch-size", "2", "--json")
    flags += ("--checkpoint-every", "3")
    record = cli("train", "--base", chat, *weather, *flags, "--out", tmp_path / "out").json
    assert record["held_out"]["metrics"]["loss"] < record["held_out"]["training_losses"]["1"] - 1


def test_two_processes_share_the_rows_and_one_writes(chat, weather, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    launch = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    launch |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    command = [sys.executable, "-m", "crisisbench", "train", "--base", chat, *weather, "--json"]
    command += ["--train-split", "train", "--epochs", "1", "--batch-size", "9"]
    processes = [
        subprocess.Popen(
            [*command, "--out", tmp_path / "out"],
            env=os.environ | launch | {"RANK": rank, "LOCAL_RANK": rank},
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    try:
        first, second = (each.communicate(timeout=600)[0] for each in processes)
    finally:
        for each in processes:
            each.kill()
    assert [each.returncode for each in processes] == [0, 0]
    assert second == b""
    # 54 rows, 9 at once in each of 2 processes.
    assert list(json.loads(first)["held_out"]["training_losses"]) == ["1", "2", "3"]
