"""Notices that apply to a run of any task: about its data, and about the server that answered."""

from collections.abc import Iterator

from crisisbench.benchmarks.loader import official_spec
from crisisbench.benchmarks.perturbations import KINDS
from crisisbench.core.examples import DataOrigin
from crisisbench.core.manifest import Judge, Manifest
from crisisbench.core.notices import Notice, key_note, note, warning
from crisisbench.models.registry import serves_open_weights
from crisisbench.tasks.words import counted

_ALIAS = (
    "llama.cpp reports its file's name. If that is the right model, start it with --alias NAME."
)


def data_notices(manifest: Manifest) -> Iterator[Notice]:
    data = manifest.data
    if data.identity == "differs":
        yield warning(
            "unverified_data",
            f"Unverified data: this copy of {data.benchmark} {data.split} differs from the "
            "benchmark's own. Its scores are ranked apart, and do not compare with a paper's.",
        )
    if altered := data.perturbation:
        yield warning(
            "perturbed",
            "This run is never ranked, because its texts are an altered copy, with "
            f"{KINDS.get(altered.kind, altered.kind)} ({altered.changed:,} changed). It keeps the "
            "gold labels of the clean texts, and no clinician checked that they still hold.",
        )
    if data.custom and data.verified:
        yield note("same_data", f"The data was verified to equal {data.benchmark} {data.split}.")
    if data.identity is None and (spec := official_spec(data)) and spec.sources:
        yield key_note(
            "unchecked_data",
            f"This copy of {data.benchmark} {data.split} was not compared with its source, so who "
            "labelled it is unverified.",
        )
    yield from (key_note("rebuilt_data", text) for text in rebuilt_notes(data))
    # Only the user can tell whether their own file or model was read as they meant.
    yield from ((key_note if data.custom else note)("stored", text) for text in data.notes)
    yield from ((note if manifest.voting else key_note)("stored", text) for text in manifest.notes)


def rebuilt_notes(data: DataOrigin) -> list[str]:
    if data.identity != "rebuilt":
        return []
    return [
        f"The data is a rebuilt copy of the {data.split} split of {data.title}, which was not "
        "compared with the authors' file."
    ]


def server_warnings(manifest: Manifest) -> Iterator[Notice]:
    if manifest.reused:
        yield reused_warning(manifest.reused)
    if manifest.resumed:
        text = f"This run reused {counted(manifest.resumed, 'answer')} from an unfinished command."
        yield key_note("resumed", text, "To ask for all of them afresh, run the command again.")
    for model in manifest.mismatched:
        replies = counted(manifest.answered_by[model], "reply", "replies")
        text = f"Model mismatch: {replies} came from {model}, not the model asked for."
        yield warning("mismatched", text, _ALIAS if "gguf" in model.lower() else "")
    yield from _serving_notices(manifest)
    for judge in manifest.judges:
        yield from _serving_notices(judge)
    asked = [(manifest.deployment, manifest.cut_prompts)]
    asked += [(judge.deployment, judge.cut_prompts) for judge in manifest.judges]
    for deployment, prompts in asked:
        if deployment and prompts:
            yield cut_prompts_warning(deployment.model, prompts)


def _serving_notices(source: Manifest | Judge) -> Iterator[Notice]:
    used = source.deployment
    if used is None:
        return
    if source.upstreams:
        shares = ", ".join(f"{name} ({count:,})" for name, count in source.upstreams.items())
        text = f"The gateway's replies for {used.model} came from {shares}."
        advice = "Providers quantise differently, so choose one with --upstream."
        yield note("upstreams", text, advice if len(source.upstreams) > 1 else "")
    if source.unwanted_reasoning:
        replies = counted(source.unwanted_reasoning, "reply", "replies")
        text = f"Reasoning was turned off, but {used.model} reasoned in {replies}."
        advice = "Some servers, such as Ollama, obey only --reasoning-effort none."
        untried = (
            used.setting("reasoning_effort") != "none"
            and used.setting("enable_thinking", "thinking") is False
        )
        yield warning("unwanted_reasoning", text, advice if untried else "")
    if serves_open_weights(used) and not source.upstreams:
        text = (
            f"The server of {used.model} chose the settings that were not sent, such as penalties."
        )
        advice = "To turn its own defaults off, start vLLM with --generation-config vllm."
        yield note("server_sampling", text, advice)


def reused_warning(answers: int) -> Notice:
    return warning(
        "reused",
        f"This run reused {counted(answers, 'answer')} from an earlier command, and the model may "
        "have changed since.",
        "Leave out --cache to ask again.",
    )


def cut_prompts_warning(model: str, prompts: int, redo: str = "run again") -> Notice:
    return warning(
        "cut_prompts",
        f"The server of {model} seems to have cut {counted(prompts, 'prompt')} short, since it "
        "counted too few tokens.",
        f"Raise its context (in Ollama, OLLAMA_CONTEXT_LENGTH) and {redo} with --no-cache. "
        "If a proxy only miscounts tokens, the results stand.",
    )


def cap_advice(*sources: Manifest | Judge, model: str = "model") -> str:
    """Say what to do about replies that were cut off."""
    if any(source.unwanted_reasoning for source in sources):
        return "Reasoning used up the tokens, so turn it off before you raise the limit."
    return f"Raise --max-tokens, or --reasoning-allowance for a {model} that reasons."
