"""One model of an ensemble: preparing it, and turning its answers into votes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.chat import Decoding, Deployment, Reply, Stop
from crisisbench.core.events import SILENT, Events
from crisisbench.core.examples import Example
from crisisbench.core.manifest import Method
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.detectors.answers import DetectorSettings
from crisisbench.models.protocols import AnyDetector
from crisisbench.models.providers import without_secrets
from crisisbench.models.registry import choose_model
from crisisbench.models.routing import route_options
from crisisbench.scoring.thresholds import decide
from crisisbench.tasks.classify.prompter import ClassifyPrompter
from crisisbench.tasks.prompts import load_prompt
from crisisbench.workflows.jobs import Answers, Job, other_models
from crisisbench.workflows.label.corpus import Post
from crisisbench.workflows.label.folder import ModelVote, ModelVotes
from crisisbench.workflows.prepare import PreparedModel, prepare
from crisisbench.workflows.training_notes import default_prompt


@dataclass(frozen=True)
class VoterConfig:
    """All that another process needs to prepare the same voter."""

    # As it may be shown and stored.
    name: str
    choice: ModelChoice
    spec: BenchmarkSpec
    prompt: str | None
    label_map: Mapping[str, str]


@dataclass(frozen=True)
class Voter:
    config: VoterConfig
    prepared: PreparedModel
    # None for a detector.
    prompter: ClassifyPrompter | None

    @property
    def deployment(self) -> Deployment:
        return self.prepared.model.deployment

    @property
    def identity(self) -> dict[str, JsonValue]:
        """What can change its labels. The address is left out: it is private, and servers move."""
        method = self.prompter.method if self.prompter else Method(kind="detector")
        described = self.deployment.model_dump(
            mode="json", exclude={"endpoint", "departures"}, exclude_defaults=True
        )
        return described | {"method": method.signature}

    def job(self, posts: Sequence[Post]) -> Job:
        items = [(Example(**post._asdict()), 0) for post in posts]
        return Job(self.config.name, self.prepared, self.prompter, items)

    def votes(self, posts: Sequence[Post], answers: Answers) -> ModelVotes:
        # By id, since a plugin's classifier may return its rows in any order.
        decided, _ = decide(answers.rows, self.config.spec.taxonomy, None, None)
        rows = {row.id: row for row in decided}
        replies = {row.id: reply for row, reply in zip(answers.rows, answers.replies, strict=False)}
        return [self._vote(rows.get(post.id), replies.get(post.id)) for post in posts]

    def _vote(self, prediction: Prediction | None, reply: Reply | None) -> ModelVote | None:
        if prediction is None or prediction.outcome is Outcome.ERROR:
            return None
        labels = self.config.spec.taxonomy.as_scored(prediction.labels)
        vote = ModelVote(prediction.outcome, labels, prediction.shortened)
        if reply is None:
            return vote
        return vote._replace(
            stand_in=min(other_models(self.deployment, [reply]), default=None),
            prompt_cut=reply.prompt_cut,
            empty=reply.stop is Stop.EMPTY,
            upstream=reply.upstream,
        )


def voter_configs(
    names: Sequence[str],
    spec: BenchmarkSpec,
    decoding: Decoding,
    options: ModelOptions,
    prompt: str | None,
    label_map: Mapping[str, str],
    events: Events,
) -> list[VoterConfig]:
    decoding = decoding.with_default_context(spec.context)
    routed = route_options(names, options, events.warn)
    choices = [choose_model(name, decoding, routed[name]) for name in names]
    return [
        VoterConfig(without_secrets(name), choice, spec, prompt, label_map)
        for name, choice in zip(names, choices, strict=True)
    ]


def prepare_voter(
    config: VoterConfig, events: Events = SILENT, prompt_settings: Sequence[str] = ()
) -> Voter:
    spec, choice = config.spec, config.choice
    detector = DetectorSettings(config.label_map)
    prepared = prepare(choice, spec, events, detector=detector, prompt_settings=prompt_settings)
    if isinstance(prepared.model, AnyDetector):
        return Voter(config, prepared, None)
    prompt = load_prompt(config.prompt or default_prompt(choice, spec))
    prompter = ClassifyPrompter(spec.taxonomy, prompt, choice.decoding, prepared.chat.count_tokens)
    return Voter(config, prepared, prompter)
