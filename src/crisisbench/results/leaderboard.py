"""The rankings of a set of runs: one for each data set, gold and view."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from crisisbench.catalog.open_run import OpenRun, run_on_view
from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.manifest import Manifest
from crisisbench.core.projection import project_origin
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import DEFAULT_BOOTSTRAP
from crisisbench.core.views import View
from crisisbench.results.models import ScoredRun, group_repeats
from crisisbench.results.paired_tests import TESTS_FILE, PairedTests, StoredValues
from crisisbench.results.ranking import Ranking, rank
from crisisbench.store.published import AnyPublished, command_on, identities, write_sealed
from crisisbench.tasks.registry import TASKS, scored_task
from crisisbench.tasks.tracks import ranking_exclusion
from crisisbench.tasks.words import counted


def rankings_of(
    runs: Sequence[ScoredRun],
    tests: PairedTests,
    metric: str | None = None,
    *,
    keep: Callable[[Sequence[ScoredRun]], Sequence[ScoredRun]] = list,
    pool: bool = True,
    test: bool = True,
) -> list[Ranking]:
    """Rank each set of comparable runs. A ranking on a view also has every run that fits the view.

    `keep` chooses among the runs and their projections. The benchmarks' own data comes first,
    where no model helped to make its gold, and views come last.
    """
    everyone, missing = list(runs), {}
    for key, group in _comparable(runs).items():
        if view := group[0].manifest.data.view:
            finer = [(run, view) for run in runs if _may_fit(run.manifest, group[0].manifest)]
            projected, errors = on_views(finer, tests, beside=group)
            everyone += projected
            # An InputError means that the run's own view is too coarse, so it has no place here.
            missing[key] = left_out(one for one in errors if not isinstance(one, InputError))
    rankings = [
        replace(
            rank(group_repeats(group, pool=pool), metric, tests, test=test),
            missing=tuple(missing.get(key, ())),
        )
        for key, group in sorted(_comparable(keep(everyone)).items())
    ]

    def order(ranking: Ranking) -> tuple[bool, ...]:
        data = ranking.manifest.data
        doubtful = data.custom or data.verified is False or bool(data.gold_models)
        return bool(data.view) and not data.custom, doubtful, not data.custom

    return sorted(rankings, key=order)


def _comparable(runs: Iterable[ScoredRun]) -> dict[tuple[int, tuple[str, str]], list[ScoredRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[list(TASKS).index(run.manifest.task), run.manifest.comparable_key].append(run)
    return groups


def _may_fit(manifest: Manifest, viewed: Manifest) -> bool:
    """Tell whether a run has the data and labels of a run on a view, but not that view."""

    def basis(one: Manifest) -> tuple[object, ...]:
        labels = set(one.data.own_taxonomy.scored_labels)
        return one.task, one.data_signature, one.scoring_version, labels

    return manifest.comparable_key != viewed.comparable_key and basis(manifest) == basis(viewed)


def on_views(
    wanted: Iterable[tuple[ScoredRun, View]], tests: PairedTests, *, beside: Sequence[ScoredRun]
) -> tuple[list[ScoredRun], list[CrisisbenchError]]:
    """Project each run onto its view, and return the errors of those that cannot be projected.

    A projection is dropped if one of the runs `beside` it is a copy of it.
    """
    seen: set[Hashable] = {key for run in beside for key in identities(run.manifest)}
    found, errors = [], []
    for run, view in wanted:
        try:
            projected = _projected(run, view, tests)
        except CrisisbenchError as error:
            errors.append(error)
            continue
        if seen.isdisjoint(keys := identities(projected.manifest)):
            seen |= keys
            found.append(projected)
    return found, errors


def left_out(errors: Iterable[CrisisbenchError]) -> list[str]:
    """Say how many runs could not be projected, for each reason."""
    return [
        f"Not ranked on this view: {counted(runs, 'run')}. Reason: {reason}."
        for reason, runs in Counter(str(error).rstrip(".") for error in errors).items()
    ]


def _projected(run: ScoredRun, view: View, tests: PairedTests) -> ScoredRun:
    """Return a run on a view. Its rows are read only if its scores there are not stored."""
    manifest, task = run.manifest, scored_task(run.manifest)

    @cache
    def load() -> BaseRun:
        return run_on_view(run.run, view)

    def score() -> dict[str, object]:
        return {
            "digests": load().manifest.model_dump(include={"predictions_digest", "gold_digest"}),
            "scores": task.score(load(), DEFAULT_BOOTSTRAP).model_dump(mode="json"),
        }

    inputs = [manifest.comparable_key, manifest.predictions_digest, manifest.gold_digest]
    found = tests.value(view.signature, inputs, score)
    changes = {"data": project_origin(manifest.data, view), **found["digests"]}
    opened = replace(run.opened, manifest=manifest.model_copy(update=changes), load=load)
    opened.notices = run.opened.notices
    projected = ScoredRun(opened, complete=run.complete)
    projected.scores = type(run.scores).model_validate(found["scores"])
    return projected


def lend_rows(own: Sequence[OpenRun], runs: Iterable[OpenRun], data: PublishedRuns) -> None:
    """Let published `runs` be tested without their data, with the help of the user's `own` runs.

    Any run on the same data has the gold. The original of a published run has its rows too.
    """

    def with_rows_of(original: OpenRun, manifest: Manifest) -> BaseRun:
        return original.run.model_copy(update={"manifest": manifest})

    def with_gold_of(peer: OpenRun, published: AnyPublished) -> BaseRun:
        return data.run_of(published, peer.run.gold)

    peers: dict[tuple[str, str], list[OpenRun]] = defaultdict(list)
    for opened in own:
        peers[opened.manifest.comparable_key].append(opened)
    for run in runs:
        if run.published and (found := peers[run.manifest.comparable_key]):
            itself = identities(run.manifest)
            if original := next((one for one in found if identities(one.manifest) & itself), None):
                run.load = partial(with_rows_of, original, run.manifest)
                run.also_stored = True
            else:
                run.load = partial(with_gold_of, found[0], run.published)


def published_rankings(runs: Iterable[OpenRun], tests: PairedTests) -> list[Ranking]:
    """Return the rankings that the leaderboard shows for these published runs alone."""
    ranked = [
        ScoredRun(run)
        for run in runs
        if run.published
        and not ranking_exclusion(run.manifest, examples=run.published.publication.examples)
    ]
    return rankings_of(ranked, tests)


def write_tests(root: Path, runs: Iterable[OpenRun], tests: PairedTests) -> None:
    """Store the tests that `tests` has been asked for, and those of the folder's leaderboard.

    `runs` are the folder's published runs, and `tests` is `PairedTests(root, recompute=True)`.
    """
    published_rankings(runs, tests)
    if not tests.used:
        (root / TESTS_FILE).unlink(missing_ok=True)
    elif tests.used != tests.stored:
        write_sealed(root / TESTS_FILE, StoredValues(values=dict(sorted(tests.used.items()))))


def check_tests(root: Path, runs: Iterable[OpenRun], tests: PairedTests) -> list[str]:
    """Return a problem unless the folder holds exactly what `write_tests` would store."""
    published_rankings(runs, tests)
    if tests.problems or tests.used == tests.stored:
        return tests.problems
    state = "differs from what the published runs give" if tests.stored else "is missing"
    return [f"{root / TESTS_FILE} {state}. Run `{command_on(root, 'tables')}`."]
