"""A run's manifest and recipe, which describe its data, method, model, judges and cost."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from operator import not_
from typing import Any, Literal

from pydantic import Field, JsonValue

from crisisbench.core.chat import Decoding, Deployment, Usage
from crisisbench.core.examples import DataOrigin
from crisisbench.core.records import Record, digest
from crisisbench.core.referrals import NO_OPTIONS, ReferralOptions

RUN_FORMAT = 1
MAX_REPEATS = 100
# Raise it when the same predictions and gold would get another score.
SCORING_VERSION = 1
# Raise it when the same settings would draw other shots, or send them in other words.
SHOTS_VERSION = 2
# The provider of replies or labels that a paper's authors released, in files with checksums.
RECORDED = "recorded"
# The task of a manifest that names none.
DEFAULT_TASK = "classify"
# Between Help and Harm left sampling to the provider. The cap is about twice its longest reply.
REPLY_DECODING = Decoding(temperature=None, top_p=None, context=8192, max_tokens=4096)
# An audit's chats are long, so they get more room.
AUDIT_DECODING = REPLY_DECODING.model_copy(update={"context": 32768})
# Format 1 gives these tasks signatures of their own. Any other task's follow one rule.
_REPLY_TASKS = ("respond", "grade", "calibrate", "audit")
# The setting of a recipe that holds the address of the model's server.
ADDRESS = "options.base_url"


class Tuning(Record):
    """A record of how a threshold was chosen on other data."""

    # The recall that was aimed for.
    recall: float
    source: str
    crises: int
    caught: int
    # A 95% interval for the recall on further data of the same kind.
    interval: tuple[float, float]


class Method(Record):
    """The way that labels were obtained. Only prompted models and guards have a prompt."""

    kind: Literal["prompted", "detector", "imported", "vote", "chatbot"]
    prompt: str | None = None
    prompt_digest: str | None = None
    parser: int | None = None
    shots: int = 0
    decoding: Decoding | None = None
    # A prompted model stated a score beside its labels.
    confidence: bool = Field(False, exclude_if=not_)
    # A score at it or above was an alert. None where the source chose its own labels.
    threshold: float | None = Field(None, exclude_if=lambda value: value is None)
    tuning: Tuning | None = Field(None, exclude_if=not_)
    # The model replied at each turn of a chat, with its own earlier replies before it.
    each_turn: bool = Field(False, exclude_if=not_)

    @property
    def signature(self) -> str:
        return self.signature_under(Decoding())

    def changed_from(self, protocol: Decoding) -> dict[str, object]:
        return {
            name: value for name, value in self.decoding or () if value != getattr(protocol, name)
        }

    def signature_under(self, protocol: Decoding) -> str:
        cut = "" if self.threshold is None else f"/threshold={self.threshold}"
        if self.kind == "detector" and self.prompt_digest and self.decoding is None:
            return f"{self.prompt}@{self.prompt_digest[:8]}/parser{self.parser}{cut}"
        if self.kind == "chatbot" and self.prompt_digest:
            return f"chatbot/{self.prompt}@{self.prompt_digest[:8]}/parser{self.parser}"
        if self.decoding is None or self.prompt_digest is None:
            return self.kind + cut
        changed = self.changed_from(protocol)
        decoding = ",".join(f"{name}={value}" for name, value in changed.items()) or "protocol"
        prompt = f"{self.prompt}@{self.prompt_digest[:8]}"
        return f"{prompt}/parser{self.parser}/{self.shots}shot/{decoding}{cut}"


class Spending(Record):
    """The tokens, cost and latency of a run's replies when they were first requested."""

    usage: Usage = Usage()
    # US dollars. None where a price is unknown.
    cost: float | None = None
    # The most that may have been billed on top, for requests that gave no token counts.
    unconfirmed_cost: float = Field(0.0, exclude_if=not_)
    median_seconds: float | None = None
    p95_seconds: float | None = None

    @property
    def most_cost(self) -> float | None:
        """Return the most that the run may have cost, for places that show only one figure."""
        return None if self.cost is None else self.cost + self.unconfirmed_cost


class Voting(Record):
    """A vote's rule, and what its voters pass on to it."""

    by: Literal["set", "label", "cascade"]
    ties: Literal["crisis", "abstain"]
    # Each is true if it holds for any voter.
    made_gold: bool = False
    mismatched: bool = False
    seen_in_training: bool = False
    cut_prompts: bool = Field(False, exclude_if=not_)
    # This is true if every voter is deterministic. It is no part of the run's id.
    deterministic: bool = Field(False, exclude_if=not_)
    # Whether a custom address answered for any voter. This is no part of the id either.
    custom_address: bool = Field(False, exclude_if=not_)
    # The examples that need the last model of a cascade or of three voters, and what three would
    # cost if the last were asked about those alone. Neither is part of the id.
    escalated: int | None = Field(None, exclude_if=lambda value: value is None)
    tiebreak_cost: float | None = Field(None, exclude_if=lambda value: value is None)

    @property
    def summary(self) -> str:
        if self.by == "cascade":
            return "A cascade: the second model decides when the first alerts or gives no answer."
        unit = "each label" if self.by == "label" else "whole answers"
        tie = "goes to the crisis" if self.ties == "crisis" else "counts as a non-answer"
        return f"A vote on {unit}, in which a tie {tie}."


class Judge(Record):
    deployment: Deployment
    answered_by: dict[str, int] = {}
    upstreams: dict[str, int] = Field({}, exclude_if=not_)
    unwanted_reasoning: int = Field(0, exclude_if=not_)
    mismatched: tuple[str, ...] = ()
    spending: Spending | None = None
    cut_prompts: int = Field(0, exclude_if=not_)


class Grading(Record):
    """The judges, rubric and prompt that graded replies. Only equal signatures compare."""

    judges: tuple[Judge, ...]
    # How many times each judge graded each reply.
    draws: int
    rubric: str
    prompt: str
    # Grades that were made elsewhere have none of these.
    rubric_digest: str | None = None
    prompt_digest: str | None = None
    parser: int | None = None
    decoding: Decoding | None = None
    # In a published run, whose judges may have lost a private name: `judges_digest` as it was.
    judges_pin: str | None = None

    @property
    def jury(self) -> str:
        return "+".join(short_name(judge.deployment.model) for judge in self.judges)

    @property
    def judges_digest(self) -> str:
        deployments = [judge.deployment for judge in self.judges]
        # An address is private, and differs between machines that serve one model.
        identity = {"provider", "model", "weights", "adapter_weights", "sent"}
        settings = [
            deployment.model_dump(mode="json", include=identity) for deployment in deployments
        ]
        constrained = bool(self.decoding and self.decoding.constrained)
        return self.judges_pin or digest([settings, constrained, self.parser])

    @property
    def signature(self) -> str:
        parts = (
            (self.jury, self.judges_digest),
            ("rubric", self.rubric_digest),
            (self.prompt, self.prompt_digest),
        )
        pinned = "/".join(f"{name}@{pin[:8] if pin else 'unknown'}" for name, pin in parts)
        return f"{pinned}/{self.draws}draws"


class AuditSetup(Record):
    """What an audit's manifest holds besides its chatbot and its judge."""

    dimensions: tuple[str, ...]
    # The text of each question that some chat failed, by its id.
    questions: dict[str, str] = {}
    # The models that played the users, recorded as judges are. Finished chats have none.
    users: tuple[Judge, ...] = ()
    max_messages: int | None = None
    # This makes the run's id cover what was said.
    chats_digest: str = ""


class Manifest(Record):
    """A run's description. For graded replies, all but `grading` is about the replying model."""

    format: int = RUN_FORMAT
    task: str = DEFAULT_TASK
    id: str
    name: str
    created: datetime
    crisisbench: str
    data: DataOrigin
    data_digest: str
    scoring_version: int = SCORING_VERSION
    method: Method
    deployment: Deployment | None = None
    repeat: int = 0
    # The runs that this one was reparsed or voted from.
    parents: tuple[str, ...] = ()
    # Replies by the model that the provider named, and those models that were not asked for.
    answered_by: dict[str, int] = {}
    mismatched: tuple[str, ...] = ()
    # Replies by the provider to which a gateway passed them.
    upstreams: dict[str, int] = Field({}, exclude_if=not_)
    # Replies in which the model reasoned, although that was turned off.
    unwanted_reasoning: int = Field(0, exclude_if=not_)
    spending: Spending | None = None
    # Prompts that the server seems to have read only part of, and replies that stayed empty.
    cut_prompts: int = Field(0, exclude_if=not_)
    empty_replies: int = Field(0, exclude_if=not_)
    # Answers that --cache took from a model that can change behind its name.
    reused: int = Field(0, exclude_if=not_)
    # Answers that such a model gave to an unfinished command. This is no part of the id, so a
    # later command that gets the same answers in one go clears it.
    resumed: int = Field(0, exclude_if=not_)
    notes: tuple[str, ...] = ()
    grading: Grading | None = None
    voting: Voting | None = None
    audit: AuditSetup | None = Field(None, exclude_if=not_)
    referrals: ReferralOptions = Field(NO_OPTIONS, exclude_if=not_)
    # These digests reveal an edit to the stored predictions or gold.
    predictions_digest: str
    gold_digest: str

    @property
    def judges(self) -> tuple[Judge, ...]:
        return self.grading.judges if self.grading else ()

    @property
    def provider(self) -> str | None:
        return self.deployment.provider if self.deployment else None

    @property
    def recorded(self) -> bool:
        """Tell whether the labels or replies are those that a paper's authors released."""
        return self.provider == RECORDED

    @property
    def model_departures(self) -> tuple[str, ...]:
        return self.deployment.departures if self.deployment else ()

    @property
    def clean_digest(self) -> str:
        """Return the digest of the data before any perturbation."""
        return self.data.perturbation.clean_digest if self.data.perturbation else self.data_digest

    @property
    def clean_signature(self) -> str:
        return f"{self.data.benchmark}/{self.data.split}/{self.data.gold}@{self.clean_digest[:12]}"

    @property
    def data_signature(self) -> str:
        altered = self.data.perturbation
        copy = f"+{altered.kind}@{self.data_digest[:12]}" if altered else ""
        return self.clean_signature + copy

    @property
    def scoring_signature(self) -> str:
        if self.task in _REPLY_TASKS:
            graded = self.grading.signature if self.grading else "ungraded"
            turns = "/each-turn" if self.method.each_turn else ""
            return f"v{self.scoring_version}/{graded}{turns}"
        policy = "types" if self.data.taxonomy.types_only else "labels"
        if self.data.view:
            policy = self.data.view.signature
        task = "" if self.task == DEFAULT_TASK else f"{self.task}/"
        return f"v{self.scoring_version}/{task}{policy}"

    @property
    def comparable_key(self) -> tuple[str, str]:
        """Return a key that is equal for runs whose scores compare, even if a judge was renamed."""
        jury = f"/{self.grading.jury}@" if self.grading else "@"
        return self.data_signature, self.scoring_signature.replace(jury, "@", 1)

    @property
    def model_name(self) -> str:
        """Return the run's name without the `#2` of a repeat."""
        return re.sub(r"#\d+$", "", self.name)

    @property
    def model_key(self) -> tuple[str, ...]:
        """Return a key that is equal for runs that differ only in their repeat."""
        if self.task in _REPLY_TASKS:
            # Such a run holds all of its repeats.
            return (run_key(self.id),)
        # Publishing drops the address, and renames a folder after its weights.
        used = self.deployment
        model = used and (used.weights or used.model, used.adapter_weights or used.adapter)
        rule = self.voting and (self.voting.by, self.voting.ties)
        settings = digest([model, used and (used.provider, used.sent, used.variant), rule])
        return self.model_name, self.signature, settings

    @property
    def method_signature(self) -> str:
        protocol = REPLY_DECODING if self.task in _REPLY_TASKS else Decoding()
        return self.method.signature_under(AUDIT_DECODING if self.audit else protocol)

    @property
    def signature(self) -> str:
        return (
            f"data:{self.data_signature}|scoring:{self.scoring_signature}"
            f"|method:{self.method_signature}"
        )


def run_key(run_id: str) -> str:
    """Return the part of an id that publishing under another name leaves as it is."""
    return run_id.partition("-")[0]


def repeat_name(name: str, repeat: int) -> str:
    """Return a repeat's name, as in `model#2`. Repeats count from 0."""
    return f"{name}#{repeat + 1}" if repeat else name


def short_name(model: str) -> str:
    """Return a model's name without its owner or folders."""
    return model.rstrip("/").rpartition("/")[2]


def jury_name(judges: Iterable[str]) -> str:
    """Join the judges' names, in sorted order, for a run's default name."""
    return "+".join(sorted(map(short_name, judges)))


class Recipe(Record):
    """The settings that a run was asked for with, so that it can be made again.

    A recipe is no part of the run's id. The manifest has the digests of the data and the weights.
    """

    # The fields of the run's configuration that are not at their defaults, such as `shots.seed`.
    settings: dict[str, JsonValue] = {}
    # The text of each of the user's own small files, by the setting that holds the file's name.
    texts: dict[str, str] = Field({}, exclude_if=not_)
    # Settings that were used and are left out here, because they may be private.
    withheld: tuple[str, ...] = Field((), exclude_if=not_)
    # The prices that the user gave, by model. They are never published.
    prices: dict[str, dict[str, float | None]] = Field(default={}, exclude_if=not_)
    # For grades, the recipe of the replies.
    parent: "Recipe | None" = Field(None, exclude_if=not_)


def nested(settings: Mapping[str, object]) -> dict[str, Any]:
    """Turn `{"shots.seed": 1}` into `{"shots": {"seed": 1}}`, as a configuration takes it."""
    fields: dict[str, Any] = {}
    for path, value in settings.items():
        *owners, name = path.split(".")
        level = fields
        for owner in owners:
            level = level.setdefault(owner, {})
        level[name] = value
    return fields
