"""Resolves a base model's name to its training method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Method
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.models.choice import EngineSettings, ModelOptions
from crisisbench.models.local.checkpoints import Checkpoint, find_checkpoint
from crisisbench.models.local.plan import make_plan, require_packages
from crisisbench.models.providers import kind_of, provider_of_bare_name
from crisisbench.models.registry import choose_model, listing_named
from crisisbench.models.trained.record import TrainingMethod
from crisisbench.tasks.classify.prompter import ClassifyPrompter
from crisisbench.tasks.prompts import Prompt, load_prompt
from crisisbench.training.encoder import fit_encoder
from crisisbench.training.job import FitResult, TrainingJob, TrainingSettings, settings_for
from crisisbench.training.lora import fit_lora
from crisisbench.training.tfidf import fit_tfidf

TFIDF = "baseline:tfidf"
_ANSWER_TOKENS = 128


@dataclass(frozen=True)
class TrainableModel:
    method: TrainingMethod
    name: str
    weights: str | None
    # These include the method's defaults.
    settings: TrainingSettings
    fit: Callable[[TrainingJob], FitResult]
    # This describes how a chat model is prompted.
    asked: Method | None = None
    prompt: Prompt | None = None


def prepare_base(
    name: str,
    given: TrainingSettings,
    spec: BenchmarkSpec,
    taxonomy: Taxonomy,
    *,
    revision: str | None,
) -> TrainableModel:
    """Choose the training method for a base model, reading its configuration but no weights."""
    if name.casefold() in (TFIDF, "tfidf"):
        if revision is not None:
            raise InputError(f"{TFIDF} has no revisions. Leave out --revision.")
        return TrainableModel("tfidf", TFIDF, None, settings_for("tfidf", given), fit_tfidf)
    name = _open_model(name)
    packages = ["torch", "transformers", "accelerate", "peft"]
    if given.qlora:
        packages.append("bitsandbytes")
    or_tfidf = f", or use --base {TFIDF}"
    require_packages(packages, "Training this model needs", extra="train", advice=or_tfidf)
    checkpoint = find_checkpoint(name, revision)
    if _generates_text(checkpoint):
        return _chat_base(checkpoint, settings_for("lora", given), spec, taxonomy)
    fit = partial(fit_encoder, base=checkpoint)
    return TrainableModel("encoder", name, checkpoint.identity, settings_for("encoder", given), fit)


def _open_model(name: str) -> str:
    """Return a hub id or a folder's full path, so that the result runs from any directory."""
    if not Path(name).expanduser().is_dir():
        listing = listing_named(name)
        prefix, colon, rest = name.partition(":")
        provider, model = (prefix, rest) if colon else ("hf", name)
        if listing:
            provider, model = listing.provider, listing.model_id
        hosted = "/" not in model and provider_of_bare_name(model)
        if kind_of(provider) != "open" or not model or hosted:
            raise InputError(
                f"{name} cannot be trained here. Give --base {TFIDF}, or the hub id or folder of "
                "an encoder or an open chat model."
            )
        name = model
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def _generates_text(checkpoint: Checkpoint) -> bool:
    config = checkpoint.read_config("config.json")
    if not config or config.get("is_encoder_decoder"):
        raise InputError(
            f"{checkpoint.name} is neither an encoder nor a chat model in transformers' format. "
            "Give a model such as intfloat/e5-small-v2 or smollm2-135m."
        )
    endings = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")
    return any(architecture.endswith(endings) for architecture in config.get("architectures") or ())


def _chat_base(
    checkpoint: Checkpoint, settings: TrainingSettings, spec: BenchmarkSpec, taxonomy: Taxonomy
) -> TrainableModel:
    if taxonomy.types_only:
        raise InputError(
            "The prompt asks for time tags, and these labels have none, so a chat model cannot "
            f"be tuned on them. Tag the labels, or train {TFIDF} or an encoder."
        )
    decoding = Decoding(context=spec.context) if spec.context else Decoding()
    if settings.max_length:
        decoding = Decoding(context=settings.max_length + _ANSWER_TOKENS, max_tokens=_ANSWER_TOKENS)
    options = ModelOptions(
        engine=EngineSettings(revision=checkpoint.identity if checkpoint.on_hub else None),
        chat_template_kwargs=settings.chat_template_kwargs or {},
    )
    plan = make_plan(choose_model(f"hf:{checkpoint.name}", decoding, options))
    prompt = load_prompt(settings.prompt or spec.prompt)
    task = ClassifyPrompter(
        taxonomy,
        prompt,
        decoding,
        lambda messages: len(plan.template.encode(messages)),
    )
    settings = settings.model_copy(
        update={"chat_template_kwargs": plan.choice.options.chat_template_kwargs}
    )
    fit = partial(fit_lora, plan=plan, task=task)
    return TrainableModel(
        "lora", checkpoint.name, checkpoint.identity, settings, fit, task.method, prompt
    )
