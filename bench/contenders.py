"""How each contender is run. Each returns its timing, and how many rows it scored as right."""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bench.environments import PEERS, peer_command
from bench.processes import BenchError, Server, Timing, timed
from bench.workload import BENCHMARK, Workload, loaded_split
from crisisbench.benchmarks.loader import data_status
from crisisbench.benchmarks.spec import load_spec
from crisisbench.files.disk import home
from tests.fakes import KEYS

CRISISBENCH = Path(sys.executable).with_name("crisisbench")


@dataclass(frozen=True)
class Trial:
    work: Workload
    server: Server
    # The contender's home. Trials that share one share its cache.
    folder: Path
    # None leaves it to the contender.
    in_flight: int | None


Contender = Callable[[Trial], tuple[Timing, int]]


def checked(contender: Contender, trial: Trial, *, cached: bool = False) -> Timing:
    """Its timing, if the server saw just the workload's prompts and the score is the true one."""
    work = trial.work
    trial.server.take_counts()
    timing, right = contender(trial)
    counts = trial.server.take_counts()
    problems = {
        "scored the replies wrongly": right != work.right,
        "did not send the same prompts": not cached and counts["fingerprint"] != work.fingerprint,
        "was not answered once for each prompt": not cached
        and not work.distinct <= counts["answered"] <= work.rows,
        "had too many in flight": counts["most_in_flight"] > (trial.in_flight or work.rows),
    }
    if found := [problem for problem, holds in problems.items() if holds]:
        raise BenchError(f"{contender.__name__} {' and '.join(found)}.")
    return replace(timing, requests=counts["requests"], refused=counts["rate_limited"])


def share_downloads(folder: Path) -> None:
    """Data that was downloaded into the user's home is copied to the home in `folder`."""
    loaded_split()
    source = data_status(load_spec(BENCHMARK)).folder
    if source and source.is_relative_to(home()):
        shutil.copytree(source, folder / ".crisisbench" / source.relative_to(home()))


def _ours(trial: Trial, *flags: str, **variables: str) -> tuple[Timing, int]:
    if not (trial.folder / ".crisisbench").exists():
        share_downloads(trial.folder)
    cap = ("--concurrency", trial.in_flight) if trial.in_flight else ()
    command = [CRISISBENCH, "eval", "--benchmark", BENCHMARK, *trial.work.flags, *flags, *cap]
    timing, _ = timed(command, trial.folder, **variables)
    # The timed command prints its tables, as it does for a user. This one reads what it stored.
    (run,) = (trial.folder / ".crisisbench" / "runs").iterdir()
    _, shown = timed([CRISISBENCH, "show", run, "--json"], trial.folder)
    # A later trial in this home stores its run again.
    shutil.rmtree(run)
    return timing, json.loads(shown)["fractions"]["exact_match"][0]


def ours_compatible(trial: Trial, *flags: str) -> tuple[Timing, int]:
    model = ("--model", "compatible:bench", "--base-url", f"{trial.server.url}/v1")
    return _ours(trial, *model, *flags)


def ours_compatible_with_cache(trial: Trial) -> tuple[Timing, int]:
    """Without the flag, a user's own server is asked again."""
    return ours_compatible(trial, "--cache")


def ours_openai(trial: Trial) -> tuple[Timing, int]:
    """This one also loads the price list and costs each reply."""
    flags = ("--model", "openai:gpt-4.1", "--base-url", f"{trial.server.url}/openai/v1")
    return _ours(trial, *flags, OPENAI_API_KEY=KEYS["openai"])


def bare_loop(trial: Trial) -> tuple[Timing, int]:
    arguments = (trial.work.prompts, f"{trial.server.url}/v1", trial.in_flight)
    timing, right = timed([sys.executable, PEERS / "bare_loop.py", *arguments], trial.folder)
    return timing, int(right)


def inspect(trial: Trial) -> tuple[Timing, int]:
    program, logs = peer_command("inspect"), trial.folder / "logs"
    # Inspect takes only a relative path to a task.
    task = Path(shutil.copy(PEERS / "inspect_task.py", trial.folder)).name
    command = [
        *(program, "eval", task, "-T", f"prompts={trial.work.prompts}"),
        *("--model", "openai-api/fake/bench", "--model-base-url", f"{trial.server.url}/v1"),
        *("--max-connections", trial.in_flight, "--display", "none", "--log-dir", logs),
    ]
    timing, _ = timed(command, trial.folder, FAKE_API_KEY="none")
    (log,) = logs.glob("*.eval")
    _, header = timed([program, "log", "dump", "--header-only", log], trial.folder)
    results = json.loads(header).get("results")
    accuracy = results["scores"][0]["metrics"]["accuracy"]["value"] if results else -1
    return timing, round(accuracy * trial.work.rows)


def lm_eval(trial: Trial, *flags: str) -> tuple[Timing, int]:
    task, results = trial.folder / "tasks" / "crisis.yaml", trial.folder / "results"
    task.parent.mkdir(exist_ok=True)
    task.write_text(json.dumps(_lm_eval_task(trial.work)))
    url = f"{trial.server.url}/v1/chat/completions"
    command = [
        *(peer_command("lm-eval"), "run", "--include_path", task.parent, "--tasks", "crisis"),
        *("--model", "local-chat-completions", "--apply_chat_template"),
        *("--model_args", f"model=bench,base_url={url},num_concurrent={trial.in_flight}"),
        *("--system_instruction", trial.work.system),
        *("--output_path", results, "--log_samples", *flags),
    ]
    timing, _ = timed(command, trial.folder, HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
    (stored,) = results.glob("*/results_*.json")
    accuracy = json.loads(stored.read_bytes())["results"]["crisis"]["exact_match,label"]
    shutil.rmtree(results)
    return timing, round(accuracy * trial.work.rows)


def lm_eval_with_cache(trial: Trial) -> tuple[Timing, int]:
    return lm_eval(trial, "--use_cache", "replies")


def _lm_eval_task(work: Workload) -> dict[str, object]:
    read_label = [
        {"function": "regex", "regex_pattern": r'"label":\s*"(\w+)"'},
        {"function": "take_first"},
    ]
    return {
        "task": "crisis",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(work.prompts)}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "user",
        "doc_to_target": "label",
        "generation_kwargs": {"until": [], "temperature": 0, "top_p": 1, "max_gen_toks": 1024},
        "filter_list": [{"name": "label", "filter": read_label}],
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
