"""`eval` with the real vLLM engine, on whichever hardware it was built for."""

import importlib.metadata
import importlib.util
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from crisisbench.catalog.lookup import require_stored
from tests.conftest import REAL_DATA
from tests.models.local.support import SMOL, run_eval, write_adapter

pytestmark = pytest.mark.vllm

ROWS = 4
START_SECONDS = 900
# Enough for the model on a CPU, with every socket on the loopback interface.
ENVIRONMENT = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
}
IN_PROCESS = ("--dtype", "float32", "--batch-size", "4", "--engine-arg", "enforce_eager=true")


@pytest.fixture(autouse=True)
def engine_environment(monkeypatch):
    assert importlib.util.find_spec("vllm"), f"vLLM is not installed for {sys.executable}"
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def rows(request):
    """Options for a few real rows, or for probes where there is no real data."""
    benchmark = ["--benchmark", "probes"]
    if REAL_DATA and Path(REAL_DATA, "bhh").is_dir():
        request.getfixturevalue("real_data")
        benchmark = ["--benchmark", "bhh", "--split", "validation"]
    return [*benchmark, "--limit", str(ROWS), "--max-tokens", "24"]


def texts(run):
    """The run's replies, by example. Assertions count them, as a reply can quote a post."""
    replies = require_stored(run["run"]).texts().replies
    assert run["complete"]
    assert sum(reply.usage.output_tokens > 0 for reply in replies.values()) == ROWS
    return {example: reply.text for example, reply in replies.items()}


def count_equal(first, second):
    return sum(first[example] == second[example] for example in first)


@pytest.fixture
def server(engine_environment, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", *serve_command(), SMOL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--max-model-len", "4096"]
    command += ["--dtype", "float32", "--max-num-seqs", "4", "--enforce-eager"]
    log = tmp_path / "serve.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_healthy(port):
            assert process.poll() is None, log.read_text()[-3000:]
            assert time.monotonic() < deadline, "vllm serve did not start"
            time.sleep(1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        # The whole group, since the server has workers of its own.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def serve_command():
    """`vllm serve` fails in a build with another name, so there the server's module is run."""
    if any(importlib.metadata.distributions(name="vllm")):
        return ["vllm.entrypoints.cli.main", "serve"]
    return ["vllm.entrypoints.openai.api_server", "--model"]


def is_healthy(port):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
    except OSError:
        return False


def test_in_process_served_and_with_an_adapter(rows, request, tmp_path):
    """One test, because each engine takes long to start and the runs are compared."""
    plain = texts(run_eval(f"vllm:{SMOL}", *rows, *IN_PROCESS))

    adapter = write_adapter(tmp_path / "adapter")
    tuned = texts(run_eval(f"vllm:{SMOL}", *rows, *IN_PROCESS, "--lora", adapter))
    same_with_adapter = count_equal(plain, tuned)
    assert same_with_adapter == 0

    # The server applies the chat template itself, so this checks our tokens against vLLM's.
    url = request.getfixturevalue("server")
    served = texts(run_eval(f"compatible:{SMOL}", *rows, "--base-url", url))
    same_when_served = count_equal(plain, served)
    assert same_when_served == ROWS


def test_constrained_replies_follow_the_schema(rows):
    run = run_eval(f"vllm:{SMOL}", *rows, *IN_PROCESS, "--constrained")
    assert run["outcomes"]["ok"] + run["outcomes"]["truncated"] == run["n"] > 0
    as_json = sum(text.startswith('{"label') for text in texts(run).values())
    assert as_json == ROWS
