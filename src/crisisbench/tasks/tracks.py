"""Which runs are ranked, and the methods that a ranking tells apart."""

from crisisbench.core.manifest import RECORDED, Manifest
from crisisbench.core.records import Record
from crisisbench.core.runs import BaseRun
from crisisbench.models.providers import kind_of
from crisisbench.tasks.judges import judge_of

GRADED = "graded"
# Each track has a title. They are shown in this order.
TRACKS = {
    "zero-shot": "Zero-shot",
    "few-shot": "Few-shot",
    "fine-tuned": "Fine-tuned",
    "ensemble": "Ensembles",
    "detector": "Detectors",
    "imported": "Imported predictions",
    "recorded": "Recorded by the benchmark's authors",
    "baseline": "Baselines",
    GRADED: "Graded replies",
}


class Track(Record):
    """One way of getting labels."""

    # A key of TRACKS.
    name: str
    # The prompt and its digest, and the shots, for a prompted model. For grades, the judge.
    method: str = ""

    @property
    def order(self) -> tuple[int, str]:
        return list(TRACKS).index(self.name), self.method


def track_of(manifest: Manifest) -> Track:
    method = manifest.method
    if grading := manifest.grading:
        return Track(name=GRADED, method=f"{judge_of(manifest)}, {grading.judges_digest[:8]}")
    if method.kind == "prompted":
        # A user's prompt is known by its digest: its file's name is not published.
        prompt = "custom" if (method.prompt or "").startswith("custom") else method.prompt
        shots = f", {method.shots}-shot" if method.shots else ""
        name = "fine-tuned" if is_tuned(manifest) else "few-shot" if shots else "zero-shot"
        return Track(name=name, method=f"{prompt}@{(method.prompt_digest or '')[:8]}{shots}")
    if manifest.recorded:
        return Track(name=RECORDED)
    if kind_of(manifest.provider or "") == "baseline":
        return Track(name="baseline")
    return Track(name={"vote": "ensemble", "detector": "detector"}.get(method.kind, "imported"))


def is_tuned(manifest: Manifest) -> bool:
    used = manifest.deployment
    return used is not None and bool(
        used.adapter or kind_of(used.provider) == "trained" or used.model.startswith("ft:")
    )


def is_deterministic(manifest: Manifest) -> bool:
    """Tell whether the model is a rule or fixed weights that ran here and did not sample.

    A vote is deterministic if all of its voters are.
    """
    if manifest.voting:
        return manifest.voting.deterministic
    decoding = manifest.method.decoding
    samples = decoding is not None and decoding.temperature != 0
    return manifest.provider in ("baseline", "trained", "hf", "vllm") and not samples


def base_model(manifest: Manifest) -> str:
    """Return the model that was tuned. OpenAI names a tuned model ft:BASE:OWNER:SUFFIX:ID."""
    model = manifest.deployment.model if manifest.deployment else manifest.name
    return model.split(":")[1] if model.startswith("ft:") else model


def ranking_exclusion(manifest: Manifest, *, examples: int) -> str | None:
    """Say why a complete run of that many examples has no place on the leaderboard."""
    if manifest.data.perturbation:
        return f"its {manifest.data.perturbation.kind} copy of the data is a diagnostic"
    if manifest.data.diagnostic:
        return f"{manifest.data.benchmark} is a diagnostic"
    if examples != manifest.data.rows:
        return f"it covers {examples:,} of the split's {manifest.data.rows:,} rows"
    return None


def is_rankable(run: BaseRun) -> bool:
    return run.complete and not ranking_exclusion(run.manifest, examples=len(run.gold))
