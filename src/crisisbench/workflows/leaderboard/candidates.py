"""The runs that could be ranked: the published ones and the user's own, each once."""

from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path

from crisisbench.catalog.lookup import open_stored
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import PublishedRuns, published_rows
from crisisbench.catalog.scores import cached_scores, scores_of
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.manifest import Manifest
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, BaseScores, Bootstrap
from crisisbench.store.published import identities, published_folders, results_folders
from crisisbench.store.runs import run_folders
from crisisbench.tasks.registry import reporter_of
from crisisbench.tasks.tracks import Track, is_rankable, why_unranked


def gather(
    wanted: Callable[[Manifest], bool],
    published: PublishedRuns,
    *,
    results: Path | None = None,
    quick: bool = False,
    events: Events = SILENT,
) -> tuple[list[OpenRun], list[OpenRun]]:
    """Those that can be ranked, and those that are incomplete or on part of a split.

    A damaged or edited run is left out, with a warning. `quick` reads no rows where the scores
    are already known.
    """
    ranked: list[OpenRun] = []
    unranked: list[OpenRun] = []
    seen: dict[Hashable, OpenRun] = {}
    folders = [folder for root in results_folders(results) for folder in published_folders(root)]
    for open_folder, places in ((published.open, folders), (open_stored, run_folders())):
        for folder in places:
            try:
                opened = open_folder(folder)
                if opened.task.scorer is None or not wanted(opened.manifest):
                    continue
                rankable = _is_rankable(opened, quick)
            except CrisisbenchError as error:
                events.warn(f"Left out: {error}")
                continue
            keys = identities(opened.manifest)
            if same := next((seen[key] for key in keys if key in seen), None):
                if (same.source, opened.source) == ("published", "stored"):
                    # The user's own copy has the rows and the gold, with no data to load.
                    same.source = "stored"
                    same.load = partial(_with_manifest, opened, same.manifest)
            else:
                seen |= dict.fromkeys(keys, opened)
                (ranked if rankable else unranked).append(opened)
    return ranked, unranked


def _with_manifest(opened: OpenRun, manifest: Manifest) -> BaseRun:
    return opened.run.model_copy(update={"manifest": manifest})


def _is_rankable(opened: OpenRun, quick: bool) -> bool:
    if opened.published is None:
        return bool(quick and cached_scores(opened.manifest)) or is_rankable(opened.run)
    if not quick:
        published_rows(opened.published)
    return not why_unranked(opened.manifest, examples=opened.published.publication.examples)


def track_beside(manifest: Manifest, first: Manifest) -> Track:
    """A run's track among runs that compare with `first`.

    These share any judge, which is one track though it was published under another name.
    """
    return reporter_of(manifest).track(first if first.judges else manifest)


def known_scores(opened: OpenRun, bootstrap: Bootstrap = DEFAULT_BOOTSTRAP) -> BaseScores:
    """Published or cached where possible. With no resamples asked for, any intervals will do."""
    if opened.published:
        return opened.published.scores
    cached = None if bootstrap.resamples else cached_scores(opened.manifest)
    return cached or scores_of(opened.run, bootstrap)
