"""`leaderboard --view`: every run that can be put on one view, each once."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from crisisbench.benchmarks.views import check_view
from crisisbench.catalog.open_run import OpenRun, is_made_on, on_view
from crisisbench.catalog.scores import scores_of
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import Events
from crisisbench.store.published import identities
from crisisbench.tasks.words import counted


def candidates_on(view: str, candidates: Sequence[OpenRun], events: Events) -> list[OpenRun]:
    """A run that was published on the view needs no data. Any other needs its gold."""
    made_on = [opened for opened in candidates if is_made_on(opened.manifest, view)]
    if not made_on:
        check_view(view)
    chosen, errors = list(made_on), []
    seen: set[Hashable] = {key for opened in made_on for key in identities(opened.manifest)}
    for opened in candidates:
        if is_made_on(opened.manifest, view):
            continue
        try:
            projected = on_view(opened, view)
        except CrisisbenchError as error:
            errors.append(error)
            continue
        if seen.isdisjoint(keys := identities(projected.manifest)):
            seen |= keys
            chosen.append(_with_publication(projected, opened))
    if not chosen and errors and all(isinstance(error, InputError) for error in errors):
        raise errors[0]
    for reason, runs in Counter(str(error).rstrip(".") for error in errors).items():
        events.warn(f"Not ranked on this view: {counted(runs, 'run')}. Reason: {reason}.")
    return chosen


def _with_publication(projected: OpenRun, opened: OpenRun) -> OpenRun:
    """A published run keeps its credit and caveats, with the view's scores."""
    if opened.published is None:
        return projected
    published = replace(
        opened.published,
        publication=opened.published.publication.model_copy(update={"run": projected.manifest}),
        scores=scores_of(projected.run),
    )
    # Its rows are in hand, as a stored run's are.
    return replace(projected, source="stored", published=published)
