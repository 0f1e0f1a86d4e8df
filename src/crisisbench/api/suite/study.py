"""Plans a suite's runs, and finds those that its results folder already has."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from crisisbench.api.audit import AuditConfig
from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.execute import RunPlan
from crisisbench.api.grade import GradeConfig
from crisisbench.api.jobs import Answers
from crisisbench.api.respond import RespondConfig
from crisisbench.api.suite.entries import (
    Entries,
    Entry,
    SuiteFolder,
    data_name,
    digests_of,
    grade_name,
)
from crisisbench.api.suite.file import Suite, takes_benchmark_prompt
from crisisbench.api.suite.grid import name_of
from crisisbench.api.suite.schema import SuiteVote
from crisisbench.benchmarks.loader import DataChoice
from crisisbench.benchmarks.spec import load_spec
from crisisbench.catalog.published import read_published
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import SILENT, listening
from crisisbench.core.manifest import Manifest, repeat_name
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.results.allowlist import PATH_OR_URL, public_manifest
from crisisbench.results.declarations import check_declarations
from crisisbench.runner.limits import Limits
from crisisbench.store.assembly import check_name
from crisisbench.store.published import UNNAMED, read_publication
from crisisbench.store.upgrade import default_prompts, shots_version
from crisisbench.tasks.by_turn import BY_TURN
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.grade import GRADE


@dataclass(frozen=True)
class Ballot:
    """One vote on one benchmark: repeat n of each voter gives repeat n of the vote."""

    vote: SuiteVote
    repeat: int
    config: EvalConfig
    voters: list[Entry]

    def entry(self, run_id: Callable[[Entry], str | None] = lambda _: None) -> Entry:
        voters = [run_id(voter) for voter in self.voters]
        settings = digests_of({"by": self.vote.by, "ties": self.vote.ties, "voters": voters})
        return Entry(repeat_name(self.vote.name, self.repeat), self.voters[0].on, settings)


@dataclass(frozen=True)
class Study:
    suite: Suite
    # Each evaluation has an entry for each repeat.
    evaluations: list[tuple[EvalConfig, list[Entry]]]
    ballots: list[Ballot]
    replies: list[tuple[RespondConfig, list[tuple[GradeConfig, Entry]]]]
    audits: list[tuple[AuditConfig, Entry]]

    @property
    def data(self) -> list[DataChoice]:
        """Return the suite's data, with which published runs on the author's files are opened."""
        configs: list[EvalConfig | RespondConfig] = [*self.suite.evaluations, *self.suite.replies]
        return list({config.data.model_dump_json(): config.data for config in configs}.values())

    def entries(self, run_id: Callable[[Entry], str | None] = lambda _: None) -> list[Entry]:
        return [
            *(entry for _, entries in self.evaluations for entry in entries),
            *(ballot.entry(run_id) for ballot in self.ballots),
            *(entry for _, grades in self.replies for _, entry in grades),
            *(entry for _, entry in self.audits),
        ]


def plan_suite(suite: Suite, folder: SuiteFolder | None, *, dry_run: bool = False) -> Study:
    """List the suite's runs. With a results folder, also load the data to digest settings."""
    if folder:
        kept = with_kept_shots(with_kept_prompts(suite.evaluations, folder), folder)
        suite = replace(suite, evaluations=kept)
    source = Entries()

    def repeats(config: EvalConfig) -> list[Entry]:
        if folder:
            return source.of_evaluation(config)
        on = data_name(config.data)
        return [Entry(repeat_name(name_of(config), n), on) for n in range(config.repeats)]

    def graded(replies: RespondConfig, grade: GradeConfig) -> Entry:
        if folder:
            return source.of_grade(replies, grade)
        return Entry(grade_name(replies, grade), data_name(replies.data))

    evaluations = [(config, repeats(config)) for config in suite.evaluations]
    study = Study(
        suite,
        evaluations,
        [ballot for vote in suite.votes for ballot in _ballots(vote, evaluations)],
        [(own, [(grade, graded(own, grade)) for grade in suite.grades]) for own in suite.replies],
        [(audit, source.of_audit(audit)) for audit in suite.audits],
    )
    if folder:
        _check_publishable(study)
    if suite.tables and (folder or dry_run):
        _check_tables(study, source, folder)
    return study


def _ballots(
    vote: SuiteVote, evaluations: list[tuple[EvalConfig, list[Entry]]]
) -> Iterator[Ballot]:
    if len(set(vote.models)) < len(vote.models):
        raise InputError(f"The vote {vote.name} lists a model twice. List each once.")
    runs = {(name_of(config), entries[0].on): entries for config, entries in evaluations}
    for config, entries in evaluations:
        if name_of(config) == vote.models[0]:
            by_voter = (runs[voter, entries[0].on] for voter in vote.models)
            for repeat, voters in enumerate(zip(*by_voter, strict=False)):
                yield Ballot(vote, repeat, config, list(voters))


def _check_publishable(study: Study) -> None:
    """Refuse a study that could not be published, before anything is paid for."""
    if study.suite.replies and not study.suite.grades:
        raise InputError(
            "Replies cannot be published unless they are graded. Add `grades` to the suite."
        )
    for entry, count in Counter(study.entries()).items():
        if count > 1:
            raise InputError(f"The suite has {entry} twice. Remove one, or give it a `name`.")
        try:
            check_name(entry.name)
        except InputError as error:
            raise InputError(f"{entry.name!r}: {error} Give it another `name`.") from error
        if PATH_OR_URL.search(entry.name):
            raise InputError(
                f"{entry.name} cannot be published under that name, which may be a private path "
                "or address. Give it a `name` of one short line in the suite."
            )


def _check_tables(study: Study, source: Entries, folder: SuiteFolder | None) -> None:
    """Find the mistakes in the declarations before anything is paid for."""
    tables = study.suite.tables
    labelling = [(config, name_of(config)) for config in study.suite.evaluations]
    labelling += [(ballot.config, ballot.vote.name) for ballot in study.ballots]
    runs = [
        source.planned(config, name, (BY_TURN if config.by_turn else CLASSIFY).name)
        for config, name in labelling
    ]
    for replies, grades in study.replies:
        runs += [source.planned(replies, entry.name, GRADE.name) for _, entry in grades]
    planned = [run for run in runs if run]
    if study.suite.recorded or study.audits or len(planned) < len(runs):
        # Not every run is known, so a name that fits none of these may still be right.
        planned = []
    try:
        check_declarations(tables, planned)
    except InputError:
        # A table may also show runs that were published by hand.
        if not (folder and folder.unlocked()):
            raise
        check_declarations(tables, [])


def with_kept_prompts(configs: Sequence[EvalConfig], folder: SuiteFolder) -> list[EvalConfig]:
    """Keep the default prompt that the folder's runs were made with, whatever it is today.

    A model that has no run yet gets the prompt of the others that name none.
    """
    by_name = {(run.name, run.data.benchmark): run for run in folder.manifests.values()}
    specs = {name: load_spec(name) for name in {config.data.benchmark for config in configs}}

    def run_of(config: EvalConfig) -> Manifest | None:
        locked = folder.manifest(Entry(name_of(config), data_name(config.data)))
        return locked or by_name.get((name_of(config), specs[config.data.benchmark].name))

    runs = list(map(run_of, configs))
    named = {
        run.model_key for config, run in zip(configs, runs, strict=True) if run and config.prompt
    }
    # A locked run counts even if the suite has since renamed or dropped its entry.
    by_hand = {path.name for path in folder.unlocked()} - {run.id for run in runs if run}
    used = {
        run.method.prompt
        for run in folder.manifests.values()
        if run.id not in by_hand and run.model_key not in named
    }

    def kept(config: EvalConfig, run: Manifest | None) -> EvalConfig:
        defaults = default_prompts(specs[config.data.benchmark])
        if config.prompt or not (run or takes_benchmark_prompt(config)):
            return config
        prompt = run.method.prompt if run else None
        if not run or (prompt and prompt not in defaults and takes_benchmark_prompt(config)):
            prompt = next((name for name in defaults if name in used), None)
        return config.model_copy(update={"prompt": prompt}) if prompt in defaults[1:] else config

    return list(map(kept, configs, runs))


def with_kept_shots(configs: Sequence[EvalConfig], folder: SuiteFolder) -> list[EvalConfig]:
    """Keep the version of shots that the folder's runs were made with. A new arm gets it too."""
    versions = {
        run: shots_version(read_publication(folder.root / "published" / run).recipe)
        for run, manifest in folder.manifests.items()
        if manifest.method.shots
    }
    names = set(map(name_of, configs))
    of_suite = (
        version
        for run, version in versions.items()
        if folder.entry_of(run) or folder.manifests[run].name in names
    )
    usual = min(of_suite, default=None)

    def kept(config: EvalConfig) -> EvalConfig:
        if config.shots.version or not config.shots.count:
            return config
        run = folder.run_id(Entry(name_of(config), data_name(config.data)))
        shots = config.shots.model_copy(update={"version": versions.get(run or "", usual)})
        return config.model_copy(update={"shots": shots})

    return list(map(kept, configs))


def published_by_hand(
    config: EvalConfig, entries: Sequence[Entry], folder: SuiteFolder, limits: Limits
) -> Iterator[tuple[Entry, str]]:
    """Yield each entry that has no run yet, with the id of a run of the same configuration."""
    wanted = {entry.name: n for n, entry in enumerate(entries) if not folder.run_id(entry)}
    runs = [read_published(path).manifest for path in folder.unlocked()] if wanted else []
    if not (runs := [run for run in runs if run.name in wanted]):
        return
    try:
        with listening(SILENT):
            plans = config.plan(limits)
    except CrisisbenchError:
        return  # The run reports this when its turn comes.
    for name, repeat in wanted.items():
        expected = _expected(plans[repeat], name)
        for run in runs if expected else ():
            if expected and _configuration(run) == _configuration(expected):
                yield entries[repeat], run.id
                break


def _expected(plan: RunPlan, name: str) -> Manifest | None:
    """Return the manifest that the plan would publish, or None if that hides a setting."""
    ids = dict.fromkeys(example.id for example, _ in plan.jobs[0].items)
    unanswered = [Prediction(id=example_id, outcome=Outcome.ERROR) for example_id in ids]
    private = plan.assemble([Answers(unanswered, [])])[0].manifest
    public = public_manifest(private, name=name)
    assert private.deployment
    assert public.deployment
    hidden = public.deployment.sent != private.deployment.sent or public.deployment.model == UNNAMED
    return None if hidden else public


def _configuration(run: Manifest) -> tuple[object, ...]:
    """Return what identifies a run's configuration, whichever version of the parser read it."""
    method = run.method.model_copy(update={"parser": None})
    return run.name, run.repeat, run.comparable_key, method, run.deployment
