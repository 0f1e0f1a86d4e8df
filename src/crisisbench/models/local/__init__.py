"""Open models run in this process, by vLLM (`vllm:`) or transformers (`hf:`)."""

from crisisbench.models.local.checkpoints import Checkpoint, find_checkpoint, guarded
from crisisbench.models.local.plan import GenerationPlan, make_plan, prepare_local

__all__ = [
    "Checkpoint",
    "GenerationPlan",
    "find_checkpoint",
    "guarded",
    "make_plan",
    "prepare_local",
]
