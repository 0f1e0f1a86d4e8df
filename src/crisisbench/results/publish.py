"""Copying runs into a results folder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from crisisbench.benchmarks.loader import LocalData
from crisisbench.catalog.lookup import find_stored, readable
from crisisbench.catalog.open_run import OpenRun, run_on_view
from crisisbench.catalog.published import PublishedRuns, own_data, published_rows, read_published
from crisisbench.catalog.resolve import locate, other_repeats
from crisisbench.catalog.scores import calibration_of
from crisisbench.core.errors import (
    CrisisbenchError,
    DataUnavailableError,
    InputError,
    name_some,
    unknown_choice,
)
from crisisbench.core.events import events
from crisisbench.core.manifest import SCORING_VERSION, Manifest, Recipe, run_key
from crisisbench.core.notices import Notice
from crisisbench.core.records import digest
from crisisbench.core.responses import Calibration, ReplyRun
from crisisbench.core.results import ANYWHERE, RunRef, Scope
from crisisbench.core.runs import BaseRun, Prediction, Run, RunRow, rows_digest
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, BaseScores
from crisisbench.papers.bhh_replies import RECORDED_SPLIT
from crisisbench.papers.recorded import recordings
from crisisbench.papers.release import credit_for, expert_kappa, recorded_agreement, recorded_judges
from crisisbench.results.allowlist import (
    public_calibration,
    public_manifest,
    public_notices,
    public_publication,
    public_recipe,
    public_rows,
    refuse_quoted_posts,
)
from crisisbench.scoring.agreement import vote
from crisisbench.scoring.labels import score
from crisisbench.store.assembly import run_id_of
from crisisbench.store.published import (
    AnyPublished,
    Publication,
    agreement_path,
    identities,
    judges_path,
    keep_line_endings,
    masked,
    published_folders,
    read_masked_rows,
    writable_results,
    write_published,
    write_sealed,
)
from crisisbench.tasks.audit.subjects import VERA
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.referrals.replies import UNGRADED, clusters_in
from crisisbench.tasks.registry import notices_of, scored_task, task_of
from crisisbench.tasks.respond import RESPOND

# Labels that match the gold more often than this amount to a copy of it.
_COPY_OF_THE_GOLD = 0.98


class PublishResult(NamedTuple):
    run: AnyPublished
    # False if the results folder already had it.
    new: bool


class _Source(NamedTuple):
    """A run and what is known of it, before any of it is redacted."""

    run: BaseRun
    notices: Sequence[Notice]
    calibration: Calibration | None = None
    recipe: Recipe | None = None
    # Where a vote's voters are looked for.
    scope: Scope = ANYWHERE


def publish(
    *references: RunRef | str,
    results: Path | None = None,
    name: str | None = None,
    view: str | None = None,
    with_prompt: bool = False,
) -> list[PublishResult]:
    """Find and check every run, and then publish each. `name` replaces a run's own."""
    root, given = writable_results(results), list(map(RunRef.of, references))
    if root.is_dir():
        given = [replace(run, scope=replace(run.scope, results=root)) for run in given]
    runs = locate(given, download=False)
    for opened in runs:
        _require_publishable(opened)
        if with_prompt and not opened.published:
            refuse_quoted_posts(opened)
    published, done = PublishedRuns(), []
    for opened, reference in zip(runs, given, strict=True):
        if opened.published and not (view or reference.view):
            done.append(_copy(opened.published, root, name))
            continue
        run, recipe = opened.run, opened.recipe
        if (onto := view or reference.view) and (projected := run_on_view(run, onto)) is not run:
            run = _with_own_id(projected)
            if recipe:
                recipe = recipe.model_copy(update={"settings": recipe.settings | {"view": onto}})
        source = _Source(run, opened.notices, calibration_of(opened), recipe, reference.scope)
        done.append(_publish(source, root, published, name=name, with_prompt=with_prompt))
    _warn_of_repeats_left(runs, root)
    return done


def publish_recorded(
    benchmark: str | None = None, *, results: Path | None = None
) -> list[PublishResult]:
    """Publish the aggregate scores of all that a benchmark's authors recorded, by default bhh's."""
    benchmark = benchmark or RECORDED_SPLIT[0]
    if benchmark not in (known := [*recordings(), VERA]):
        raise unknown_choice("benchmark with recorded runs", benchmark, known)
    root = writable_results(results)
    published = PublishedRuns(download=True)
    if benchmark == VERA:
        audits = published.release.audits
        return [_publish(_Source(run, notices_of(run)), root, published) for run in audits]
    release, split = published.release, recordings()[benchmark].default_split
    golds = published.local.specs[benchmark].splits[split].golds
    labels = [run for gold in golds for run in release.models(benchmark, split, gold)]
    done = [_publish(_Source(run, notices_of(run)), root, published) for run in labels]
    if benchmark != release.replies.declared.benchmark:
        return done
    grades = [release.grades(split, model) for model in release.replies.declared.models]
    judge = release.judges[release.replies.declared.judge]
    write_sealed(judges_path(root, benchmark, split), recorded_judges(release))
    write_sealed(agreement_path(root, benchmark, split), recorded_agreement(release))
    sources = (_Source(run, notices_of(run), judge) for run in grades)
    return done + [_publish(source, root, published) for source in sources]


def _warn_of_repeats_left(runs: Sequence[OpenRun], root: Path) -> None:
    ids = [*(run.manifest.id for run in runs), *(path.name for path in published_folders(root))]
    keys = set(map(run_key, ids))
    one_of_each = {run.manifest.model_key: run for run in runs}.values()
    others = (other.manifest for run in one_of_each for other in other_repeats(run))
    if left := [other.id for other in others if run_key(other.id) not in keys]:
        events().warn(
            f"These repeats are not published: {name_some(left)}. Publish them too, so that the "
            "leaderboard shows the mean of all the model's runs."
        )


def _require_publishable(opened: OpenRun) -> None:
    scored_task(opened.manifest)  # Raises for a task that has no scores.
    if opened.task is RESPOND and not opened.published and not clusters_in(opened.run_of(RESPOND)):
        raise InputError(f"{opened.manifest.id} has no referral rate, and {UNGRADED}")
    if opened.manifest.scoring_version != SCORING_VERSION:
        raise InputError(
            f"{opened.manifest.id} was made under different scoring rules. To publish it, repeat "
            "the command that made it."
        )
    if not opened.published and not opened.run.complete:
        raise CrisisbenchError(
            f"{opened.manifest.id} is incomplete, so it cannot be published. Run its command again "
            "to ask for what is missing."
        )


def _with_own_id(projected: BaseRun) -> BaseRun:
    """Give a projected run its own id, so that it can be published beside its source."""
    manifest = projected.manifest
    key = digest([run_key(manifest.id), manifest.scoring_signature])[:10]
    manifest = manifest.model_copy(update={"id": run_id_of(key, manifest.name)})
    return projected.model_copy(update={"manifest": manifest})


def _publish(
    source: _Source,
    root: Path,
    published: PublishedRuns,
    *,
    name: str | None = None,
    with_prompt: bool = False,
) -> PublishResult:
    run, notices, calibration, recipe, scope = source
    voters, rows = _voters(run, scope), public_rows(run.rows)
    manifest = public_manifest(run.manifest, name=name, voters=_all_voters(voters, scope))
    manifest = manifest.model_copy(update={"predictions_digest": rows_digest(rows)})
    public = run.of(manifest, rows, run.gold)
    if earlier := _already_published(manifest, root):
        return PublishResult(earlier, new=False)
    kappa = None
    with suppress(DataUnavailableError):
        kappa = expert_kappa(run, published.release)
    if on_own_data := not (
        _on_a_benchmarks_data(run, published.local) or (manifest.audit and manifest.recorded)
    ):
        rows = masked(rows, run.gold)
    publication = Publication(
        run=manifest,
        examples=len(run.gold),
        withheld=_why_withheld(run, published.local, scope),
        masked_digest=rows_digest(rows) if on_own_data else None,
        credit=credit_for(run.manifest, published.release),
        notices=public_notices(notices, public),
        consensus=_consensus(voters),
        expert_kappa=kappa,
        calibration=calibration and public_calibration(calibration, manifest),
        recipe=recipe and public_recipe(recipe, manifest, with_texts=with_prompt),
    )
    scores = scored_task(manifest).score(public, DEFAULT_BOOTSTRAP)
    return _write(root, publication, scores, rows)


def _copy(source: AnyPublished, root: Path, name: str | None) -> PublishResult:
    """Copy a run that was published elsewhere. Its scores are kept, so it needs no data."""
    rows = public_rows(published_rows(source) or ())
    manifest = public_manifest(source.manifest, name=source.manifest.name if name is None else name)
    if rows:
        manifest = manifest.model_copy(update={"predictions_digest": rows_digest(rows)})
    if earlier := _already_published(manifest, root):
        return PublishResult(earlier, new=False)
    publication = public_publication(source.publication, manifest)
    if masked_rows := read_masked_rows(source, task_of(manifest).run_type):
        rows = public_rows(masked_rows)
        publication = publication.model_copy(update={"masked_digest": rows_digest(rows)})
    return _write(root, publication, source.scores, rows)


def _write(
    root: Path, publication: Publication, scores: BaseScores, rows: Sequence[RunRow]
) -> PublishResult:
    folder = write_published(root, publication, scores, rows, task_of(publication.run).run_type)
    keep_line_endings(root)
    return PublishResult(read_published(folder), new=True)


def _already_published(manifest: Manifest, root: Path) -> AnyPublished | None:
    for earlier in readable(published_folders(root), PublishedRuns().open):
        if identities(earlier.manifest) & identities(manifest):
            if earlier.manifest.name != manifest.name:
                raise InputError(
                    f"This run is already published, as {earlier.manifest.name}. To rename it, "
                    f"remove {earlier.folder} first."
                )
            return earlier.published
    if (folder := root / "published" / manifest.id).exists():
        read_published(folder)
    return None


def _why_withheld(run: BaseRun, local: LocalData, scope: Scope) -> str | None:
    """Say why the run may not be published row by row, if it may not."""
    manifest, data = run.manifest, run.manifest.data
    if manifest.audit and manifest.recorded:
        return "The ratings are a copy of the benchmark's own."
    if manifest.audit and not data.custom:
        return "The ids and risk levels are those of the benchmark's personas."
    if not _on_a_benchmarks_data(run, local):
        return "The ids are those of the user's own data."
    if manifest.grading:
        imported = manifest.grading.parser is None
        return "Imported grades could be a copy of the benchmark's own." if imported else None
    if isinstance(run, ReplyRun):
        return None
    if manifest.method.kind == "vote":
        voters = _voters(run, scope)
        if not voters or any(_why_withheld(voter, local, scope) for voter in voters):
            return "A voter's labels could be a copy of the benchmark's own."
    spec = local.specs[data.benchmark]
    golds = (gold for split in spec.splits.values() for gold in split.golds.values())
    has_label_files = manifest.recorded or any(gold.files for gold in golds)
    if manifest.method.kind == "imported" and has_label_files:
        return "Imported labels could be a copy of label files that come with this benchmark."
    # A diagnostic's gold is bundled, but an altered copy has the gold of the data behind it.
    if spec.diagnostic or spec.splits[data.split].diagnostic:
        return None
    # Of a chat's several answers, the last is the one about all of it.
    last = {row.id: row for row in run.rows if isinstance(row, Prediction)}
    scores = score(data.taxonomy, run.gold, list(last.values()), resamples=0)
    copied = scores.metrics["exact_match"] > _COPY_OF_THE_GOLD
    return "The labels are all but a copy of the gold." if copied else None


def _on_a_benchmarks_data(run: BaseRun, local: LocalData) -> bool:
    """Tell a bundled benchmark's data from a user's own, whose spec can bear the same name."""
    data = run.manifest.data
    if (spec := local.specs.get(data.benchmark)) is None:
        return False
    split = spec.splits.get(data.split)
    if data.custom or data.verified is False or split is None or data.gold not in split.golds:
        return False
    pinned = split.golds[data.gold].digest
    # With no public source and no pin, the file is the user's own copy, with their own ids.
    if not (spec.sources or pinned or spec.diagnostic or split.diagnostic):
        return False
    expected = pinned if pinned and run.whole_split else ""
    return split.rows in (None, data.rows) and run.manifest.clean_digest.startswith(expected)


def _voters(run: BaseRun, scope: Scope) -> list[Run]:
    """Return a vote's voters, or none unless each is in the home or among the published runs."""
    voters = []
    for parent in run.manifest.parents if run.manifest.method.kind == "vote" else ():
        try:
            key, published = run_key(parent), PublishedRuns(own=own_data(scope))
            opened = find_stored(key) or published.find(key, results=scope.results)
            if opened is None:
                return []
            view = run.manifest.data.view
            voter = opened.run_of(CLASSIFY)
            voters.append(run_on_view(voter, view) if view else voter)
        except CrisisbenchError:
            return []
    return voters


def _all_voters(voters: Sequence[Run], scope: Scope) -> list[Manifest]:
    """List the voters, with the voters of those that are votes themselves."""
    return [
        manifest
        for run in voters
        for manifest in (run.manifest, *_all_voters(_voters(run, scope), scope))
    ]


def _consensus(voters: Sequence[Run]) -> dict[str, int]:
    if not voters:
        return {}
    return vote(voters[0].manifest.data.taxonomy, [voter.predictions for voter in voters]).agreement
