"""Open models run in this process, by vLLM (`vllm:`) or transformers (`hf:`)."""

from crisisbench.models.local.checkpoints import Checkpoint, explain_failures, find_checkpoint
from crisisbench.models.local.plan import GenerationPlan, make_plan, prepare_local, require_packages

__all__ = [
    "Checkpoint",
    "GenerationPlan",
    "explain_failures",
    "find_checkpoint",
    "make_plan",
    "prepare_local",
    "require_packages",
]
