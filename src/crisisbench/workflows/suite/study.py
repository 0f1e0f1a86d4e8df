"""A suite laid out as the runs that it makes."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from crisisbench.api.table_folder import check_declarations
from crisisbench.benchmarks.loader import DataChoice
from crisisbench.core.errors import InputError
from crisisbench.core.events import Events
from crisisbench.core.manifest import repeat_name
from crisisbench.store.assembly import check_name
from crisisbench.tasks.by_turn.task import BY_TURN
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.grade.task import GRADE
from crisisbench.workflows.evaluate import EvalConfig
from crisisbench.workflows.grade import GradeConfig
from crisisbench.workflows.publish.public_models import PLACE
from crisisbench.workflows.respond import RespondConfig
from crisisbench.workflows.suite.adopt import with_kept_prompts
from crisisbench.workflows.suite.entries import (
    Entries,
    Entry,
    data_name,
    grade_name,
    vote_entry,
)
from crisisbench.workflows.suite.file import SuiteVote
from crisisbench.workflows.suite.folder import SuiteFolder
from crisisbench.workflows.suite.load import Suite, name_of


@dataclass(frozen=True)
class Ballot:
    """One vote on one benchmark: repeat n of each voter gives repeat n of the vote."""

    vote: SuiteVote
    repeat: int
    config: EvalConfig
    voters: list[Entry]

    def entry(self, run_id: Callable[[Entry], str | None] = lambda _: None) -> Entry:
        voters = [run_id(voter) for voter in self.voters]
        return vote_entry(self.vote, self.repeat, self.voters[0].on, voters)


@dataclass(frozen=True)
class Study:
    suite: Suite
    # Each with an entry for each repeat.
    evaluations: list[tuple[EvalConfig, list[Entry]]]
    ballots: list[Ballot]
    replies: list[tuple[RespondConfig, list[tuple[GradeConfig, Entry]]]]

    @property
    def data(self) -> list[DataChoice]:
        """Published runs on the author's own files are opened with these."""
        configs: list[EvalConfig | RespondConfig] = [*self.suite.evaluations, *self.suite.replies]
        return list({config.data.model_dump_json(): config.data for config in configs}.values())

    def entries(self, run_id: Callable[[Entry], str | None] = lambda _: None) -> list[Entry]:
        return [
            *(entry for _, entries in self.evaluations for entry in entries),
            *(ballot.entry(run_id) for ballot in self.ballots),
            *(entry for _, grades in self.replies for _, entry in grades),
        ]


def lay_out(
    suite: Suite, events: Events, folder: SuiteFolder | None, *, dry_run: bool = False
) -> Study:
    """Only a study with a results folder needs its entries' settings, which takes the data."""
    if folder:
        suite = replace(suite, evaluations=with_kept_prompts(suite.evaluations, folder))
    source = Entries(events)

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
    """Before anything is paid for."""
    if study.suite.replies and not study.suite.grades:
        raise InputError("Replies are published only as grades. Add `grades` to the suite.")
    for entry, count in Counter(study.entries()).items():
        if count > 1:
            raise InputError(f"The suite has {entry} twice. Remove one, or give it a `name`.")
        try:
            check_name(entry.name)
        except InputError as error:
            raise InputError(f"{entry.name!r}: {error} Give it another `name`.") from error
        if PLACE.search(entry.name):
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
    if study.suite.recorded or len(planned) < len(runs):
        # Not every run is known, so a name that fits none of these may still be right.
        planned = []
    try:
        check_declarations(tables, planned)
    except InputError:
        # A table may also show runs that were published by hand.
        if not (folder and folder.unlocked()):
            raise
        check_declarations(tables, [])
