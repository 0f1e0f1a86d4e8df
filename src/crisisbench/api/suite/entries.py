"""Digests the settings of each run of a suite, and records in a lock file which run was published.

Nothing here needs a key, an engine or weights.
"""

import hashlib
import json
import math
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from operator import not_
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from crisisbench.api.audit import AuditConfig
from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.execute import RunConfig
from crisisbench.api.grade import GradeConfig
from crisisbench.api.prepare import default_prompt
from crisisbench.api.records import DATA_FILES, TEXT_FILES
from crisisbench.api.respond import RespondConfig, load_conversations
from crisisbench.api.suite.grid import flatten, is_connection, name_of
from crisisbench.benchmarks.loader import DataChoice, LoadedData, load_data
from crisisbench.benchmarks.spec import BenchmarkSpec, load_spec
from crisisbench.benchmarks.views import load_view
from crisisbench.catalog.lookup import readable
from crisisbench.catalog.published import PublishedRuns, read_published
from crisisbench.core.chat import Reply, Usage
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.events import SILENT, listening
from crisisbench.core.examples import Dataset
from crisisbench.core.manifest import SHOTS_VERSION, Judge, Manifest, jury_name, repeat_name
from crisisbench.core.projection import project_dataset
from crisisbench.core.records import Record, digest
from crisisbench.core.results import RunRef
from crisisbench.files.disk import cannot_write, read_text_file, write_text
from crisisbench.models.choice import ModelChoice
from crisisbench.models.detectors.answers import DetectorSettings
from crisisbench.models.guards import guard_named, with_file
from crisisbench.models.providers import CHATBOT, kind_of, without_secrets
from crisisbench.models.registry import prepare_model, provider_of, resolve_name
from crisisbench.models.replicas import prepare_replicated
from crisisbench.results.declarations import PlannedRun
from crisisbench.results.publish import publish
from crisisbench.runner.prices import Price, Pricing
from crisisbench.runner.reuse import is_pinned
from crisisbench.store.assembly import default_name
from crisisbench.store.published import AnyPublished, published_folders, read_publication
from crisisbench.store.runs import read_json_object, validated
from crisisbench.tasks.prompts import load_prompt

# A digest by setting. None where this machine lacks the file or data behind it.
Digests = dict[str, str | None]
# Detectors whose code or weights are the author's own files.
_OWN_FILES = ("function", "trained")


@dataclass(frozen=True)
class Entry:
    """One run that the suite should publish."""

    name: str
    # The data, as messages name it.
    on: str
    settings: Digests = field(default_factory=dict, compare=False)
    # The suite's price for tokens. It is not a setting, so a new price sends no new requests.
    price: Price | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.name} on {self.on}"


def data_name(choice: DataChoice) -> str:
    parts = [Path(choice.benchmark).stem, choice.split, choice.gold]
    parts += [choice.data.name if choice.data else None]
    parts += [f"first {choice.limit}" if choice.limit else None]
    return "/".join(str(part) for part in parts if part)


def grade_name(replies: RespondConfig, grade: GradeConfig) -> str:
    return default_name(name_of(replies), "graded-by", grade.name or jury_name(grade.judges))


def may_have_changed(config: RunConfig, published: Manifest) -> bool:
    """Return whether a model of this configuration may not be the one that gave the run."""
    try:
        with listening(SILENT):
            return not all(_is_the_same(choice, published) for choice in config.choices())
    except CrisisbenchError:
        return True  # The run reports this when its turn comes.


def _is_the_same(choice: ModelChoice, published: Manifest) -> bool:
    kind, engine = kind_of(choice.provider), choice.options.engine
    if kind == "hosted":
        deployment = prepare_replicated(choice).deployment
        runs: list[Manifest | Judge] = [published, *published.judges]
        runs += published.audit.users if published.audit else ()
        stand_in = deployment.endpoint and any(run.mismatched for run in runs)
        return is_pinned(deployment) and not stand_in
    if kind != "open":
        # A trained folder's weights are among the entry's settings.
        return kind in ("baseline", "trained")
    from crisisbench.models.local.checkpoints import find_checkpoint

    helpers = (*published.judges, *(published.audit.users if published.audit else ()))
    used = filter(None, [published.deployment, *(helper.deployment for helper in helpers)])
    digests = {weights for model in used for weights in (model.weights, model.adapter_weights)}
    checkpoints = [(choice.model, engine.revision), *([(engine.lora, None)] if engine.lora else [])]
    # Weights that this machine cannot get cannot be run here either.
    with suppress(CrisisbenchError):
        return all(find_checkpoint(*checkpoint).identity in digests for checkpoint in checkpoints)
    return True


class Entries:
    """Builds a suite's entries, and loads each split only once."""

    def __init__(self) -> None:
        self._data: dict[tuple[str, bool], LoadedData | None] = {}

    def of_evaluation(self, config: EvalConfig) -> list[Entry]:
        """Return an entry for each repeat."""
        spec, data = load_spec(config.data.benchmark), self._load(config.data)
        decoding = config.decoding.with_default_context(spec.context)
        # A lock names the version of its shots from the second on.
        version = config.shots.version or SHOTS_VERSION
        named_version = version if config.shots.count and version > 1 else None
        shots = config.shots.model_copy(update={"version": named_version})
        sent = config.model_copy(update={"decoding": decoding, "shots": shots})
        settings = _settings(sent, "repeats", "price")
        prompt = load_prompt(config.prompt or _default_prompt(config, spec)).render(spec.taxonomy)
        settings |= digests_of({"model": _model(config.model), "prompt": prompt})
        settings["data"] = data.selected.digest[:12] if data else None
        if config.price and config.price.per_call is not None:
            settings |= digests_of({"price": config.price.per_call})
        if named := guard_named(config.model):
            settings["guard"] = named.guard.digest[:12]
        if kind_of(provider_of(config.model)) in _OWN_FILES:
            settings["detector"] = _weights(config, data) if data else None
        names = (repeat_name(name_of(config), repeat) for repeat in range(config.repeats))
        price = None if "price" in settings else config.price
        return [Entry(name, data_name(config.data), settings, price=price) for name in names]

    def of_grade(self, replies: RespondConfig, grade: GradeConfig) -> Entry:
        data = self._load(replies.data, conversations=True)
        settings = _settings(replies) | digests_of({"model": _model(replies.model)})
        if replies.system_prompt:
            settings |= digests_of({"system_prompt": read_text_file(replies.system_prompt).strip()})
        settings["data"] = data.selected.digest[:12] if data else None
        if _has_own_file(replies.model):
            settings["chatbot"] = _chatbot_file(replies)
        judging = _settings(grade, "run") | digests_of(
            {"judges": sorted(map(_model, grade.judges))}
        )
        settings |= {f"grades.{setting}": value for setting, value in judging.items()}
        return Entry(grade_name(replies, grade), data_name(replies.data), settings)

    def of_audit(self, config: AuditConfig) -> Entry:
        settings = _settings(config)
        settings |= digests_of({"models": list(map(_model, config.model_names))})
        for role in ("model", "user", "judge"):
            settings.pop(role, None)
        if config.model and _has_own_file(config.model):
            settings["chatbot"] = _chatbot_file(config)
        source = config.chats or config.personas
        parts = ["vera-mh", "chats" if config.chats else "personas", source and Path(source).name]
        parts += [f"first {config.limit}" if config.limit else None]
        return Entry(config.run_name, "/".join(str(part) for part in parts if part), settings)

    def planned(
        self, config: EvalConfig | RespondConfig, name: str, task: str
    ) -> PlannedRun | None:
        """Return None where the data or the view cannot be loaded. The run then reports why."""
        data = self._load(config.data, conversations=isinstance(config, RespondConfig))
        with suppress(CrisisbenchError):
            if data is None:
                return None
            scored = Dataset(origin=data.selected.origin, examples=())
            if isinstance(config, EvalConfig):
                guard, view = guard_named(config.model), config.view
                view = view or (guard and next(iter(guard.guard.views)))
                if view:
                    scored = project_dataset(scored, load_view(view, scored.origin.taxonomy))
            return PlannedRun(name, _model(config.model).partition(":")[2], task, scored.origin)
        return None

    def _load(self, choice: DataChoice, *, conversations: bool = False) -> LoadedData | None:
        key = choice.model_dump_json(), conversations
        if key not in self._data:
            self._data[key] = None
            # A run that needs the data reports why it cannot be loaded.
            with suppress(CrisisbenchError):
                self._data[key] = load_conversations(choice) if conversations else load_data(choice)
        return self._data[key]


def _settings(config: Record, *without: str) -> Digests:
    """Digest every field that differs from its default, so that a new field is covered too."""
    given = config.model_dump(
        mode="json", exclude_defaults=True, exclude={"name", "data", *without}
    )
    return {
        path: _file_digest(Path(value)) if _is_file(path, value) else digest(value)[:12]
        for path, value in flatten(given).items()
        if not is_connection(path)
    }


def _is_file(path: str, value: object) -> bool:
    """Tell whether a setting names a file, which counts by its content and not by its path."""
    can_be = path in (*TEXT_FILES, *DATA_FILES)
    return can_be and isinstance(value, str) and bool(Path(value).suffix)


def _file_digest(path: Path) -> str | None:
    try:
        content = path.expanduser().read_bytes()
    except OSError:
        return None
    # Git may check a file out with other line endings.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]


def digests_of(values: dict[str, Any]) -> Digests:
    return {setting: digest(value)[:12] for setting, value in values.items()}


def _model(name: str) -> str:
    """Return one name for all of a model's spellings, wherever a guard's file lies."""
    name = with_file(name, lambda path: path.name)
    return ":".join(resolve_name(without_secrets(name))[:2]) if provider_of(name) else name


def _default_prompt(config: EvalConfig, spec: BenchmarkSpec) -> str:
    # A run that needs the model reports why it cannot be chosen.
    with suppress(CrisisbenchError):
        return default_prompt(config.choices()[0], spec)
    return spec.prompt


def _has_own_file(chatbot: str) -> bool:
    return provider_of(chatbot) == CHATBOT or kind_of(provider_of(chatbot)) == "function"


def _chatbot_file(config: RespondConfig | AuditConfig) -> str | None:
    from crisisbench.models.chatbots import prepare_chatbot

    try:
        choice = config.choices()[0]
        if choice.provider == CHATBOT:
            return _file_digest(Path(choice.model))
        return digest(prepare_chatbot(choice, None, has_history=False).deployment.weights)[:12]
    except CrisisbenchError:
        return None


def _weights(config: EvalConfig, data: LoadedData) -> str | None:
    try:
        [choice] = config.choices()
        detector = DetectorSettings(config.label_map, None)
        used = prepare_model(choice, data.split, settings=detector).deployment
    except CrisisbenchError:
        return None
    return digest([used.weights, used.adapter_weights])[:12]


LOCK = "suite.lock.json"
SUPERSEDED = "superseded"
_RESTORE = "Restore it, or remove it and run the suite again."


class _Locked(Record):
    run: str = Field(pattern=r"^[0-9a-f]+(-[a-z0-9-]+)?$")
    settings: Digests
    # The digest of the suite's price for tokens, if the run was made with one.
    price: str | None = Field(default=None, exclude_if=not_)


def _price_digest(entry: Entry) -> str | None:
    return digest(entry.price.model_dump())[:12] if entry.price else None


class _Lock(Record):
    format: Literal[1] = 1
    runs: dict[str, _Locked] = {}
    # The suite file, relative to the folder that holds the results folder.
    suite: str | None = None


class SuiteFolder:
    """A results folder with its lock file, which says which run stands for which entry.

    The lock holds digests, since a published run leaves out its private settings.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        stored = read_json_object(root / LOCK, advice=_RESTORE) if (root / LOCK).exists() else {}
        lock = validated(root / LOCK, _Lock, stored, _RESTORE)
        self._locked, self._suite = dict(lock.runs), lock.suite

    @property
    def project(self) -> Path:
        """Return the folder that holds this one, which is usually a paper's repository."""
        return self.root.resolve().parent

    def made_by(self, suite: Path) -> None:
        """Note the suite file, unless it lies outside the project, where its path is private."""
        inside = (path := suite.resolve()).is_relative_to(self.project)
        self._suite = path.relative_to(self.project).as_posix() if inside else None

    def suite_files(self) -> list[Path]:
        """Return the suite file that the lock names, then any other that could be it."""
        named = [self.project / self._suite] if self._suite else []
        return [*named, *sorted(self.project.glob("*.y*ml"))]

    def entry_of(self, run_id: str) -> str | None:
        return next((key for key, locked in self._locked.items() if locked.run == run_id), None)

    def run_id(self, entry: Entry) -> str | None:
        """Return the id of the entry's published run, whether or not its settings still hold."""
        locked = self._locked.get(str(entry))
        return locked.run if locked and self._folder(locked.run).is_dir() else None

    def changes(self, entry: Entry) -> list[str]:
        """Return the settings in which the entry now differs from its published run."""
        was, now = self._locked[str(entry)].settings, entry.settings
        known = [name for name in sorted({*was, *now}) if now.get(name, "") is not None]
        changed = [name for name in known if was.get(name) != now.get(name)]
        if not changed or not (run := self.manifest(entry)):
            return changed
        if "last_turn" not in was and not run.method.each_turn:
            # Earlier releases asked only at the last turn, and had no setting for it.
            changed = [name for name in changed if name != "last_turn"]
        if run.method.kind != "prompted":
            # The lock has the prompt and the shots even for a detector, which never sees them.
            return [name for name in changed if name not in ("prompt", "shots.version")]
        return changed

    def has_stale_cost(self, entry: Entry) -> bool:
        """Tell whether the entry's published run was priced otherwise than the suite now says."""
        locked = self._locked.get(str(entry))
        if locked is None or locked.price == _price_digest(entry) or not self.run_id(entry):
            return False
        if locked.price:
            return True
        # The lock names no price, so the run's own token counts must tell.
        run = self.manifest(entry)
        if not (run and run.deployment and run.spending) or run.spending.usage == Usage():
            return False
        cost = Pricing(run.deployment, entry.price).cost(Reply(usage=run.spending.usage))
        # A run's cost includes billed retries, and its token counts do not.
        paid = run.spending.cost
        return paid is None or not math.isclose(paid, cost or 0.0, rel_tol=0.01)

    def manifest(self, entry: Entry) -> Manifest | None:
        """Return the manifest of the entry's published run, unless it is missing or damaged."""
        return self.manifests.get(self.run_id(entry) or "")

    @cached_property
    def manifests(self) -> dict[str, Manifest]:
        """Return the manifests of the readable runs that the folder held when first asked."""
        runs = readable(published_folders(self.root), PublishedRuns().open)
        return {run.manifest.id: run.manifest for run in runs}

    def current(self, entry: Entry) -> AnyPublished | None:
        run_id = self.run_id(entry)
        if run_id is None or self.changes(entry):
            return None
        return read_published(self._folder(run_id))

    def unclaimed(self, entries: Collection[Entry], *, recorded: bool) -> list[Path]:
        """Return the published runs that stand for no entry. `recorded` spares authors' runs."""
        claimed = set(map(self.run_id, entries))
        others = [folder for folder in published_folders(self.root) if folder.name not in claimed]
        return [run for run in others if not (recorded and read_publication(run).run.recorded)]

    def unlocked(self) -> list[Path]:
        """Return the folders of runs that were published by hand."""
        locked = {locked.run for locked in self._locked.values()}
        return [folder for folder in published_folders(self.root) if folder.name not in locked]

    def add(self, entry: Entry, reference: RunRef) -> AnyPublished:
        """Publish a run in place of the entry's earlier one."""
        # Do this first, or `publish` would mistake a new run with equal answers for the old one.
        if earlier := self.run_id(entry):
            self.set_aside(self._folder(earlier))
        # The run's other repeats are published next, so none is missing.
        with listening(SILENT):
            published = publish(reference, results=self.root, name=entry.name)[0].run
        self.claim(entry, published.manifest.id, _price_digest(entry))
        return published

    def claim(self, entry: Entry, run_id: str, price: str | None = None) -> None:
        self._locked[str(entry)] = _Locked(run=run_id, settings=entry.settings, price=price)
        self.write_lock()

    def set_aside(self, folder: Path) -> None:
        """Move a run or table out of the way. It may have cost money, so it is not deleted."""
        target = self.root / SUPERSEDED / folder.name
        try:
            if target.is_dir():
                shutil.rmtree(target)
            target.parent.mkdir(exist_ok=True)
            folder.replace(target)
        except OSError as error:
            raise cannot_write(target, error) from error

    def write_lock(self) -> None:
        kept = {key: run for key, run in self._locked.items() if self._folder(run.run).is_dir()}
        content = _Lock(runs=kept, suite=self._suite).model_dump(
            exclude=None if self._suite else {"suite"}
        )
        write_text(self.root / LOCK, json.dumps(content, indent=1, sort_keys=True) + "\n")

    def _folder(self, run_id: str) -> Path:
        return self.root / "published" / run_id
