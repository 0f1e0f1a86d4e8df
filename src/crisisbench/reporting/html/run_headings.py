"""What every report on runs says first: their names, their data and their warnings."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from crisisbench.core.examples import DataOrigin
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice, facts_of
from crisisbench.core.runs import BaseRun
from crisisbench.reporting.html.page import distinct_names, named_warnings
from crisisbench.scoring.comparison import Standing
from crisisbench.tasks.words import against_best, redact_locations

TEST_NOTE = (
    "Tied: this data cannot tell it apart from the best. Worse: the gap is larger than chance "
    "explains (a paired test, at 5% after Holm's correction)."
)


def repeat_title(manifest: Manifest, *, among_repeats: bool) -> str:
    """A run's name, with its `#2` in words."""
    number = manifest.name.removeprefix(manifest.model_name).lstrip("#")
    if number or among_repeats:
        return f"{manifest.model_name} (repeat {number or 1})"
    return manifest.name


def page_names(runs: Sequence[BaseRun]) -> Mapping[str, str]:
    """By id. An incomplete run says so wherever it is named."""
    manifests = [run.manifest for run in runs]
    repeats = Counter(key for key, _ in {(one.model_key, one.name) for one in manifests})
    names = distinct_names(
        {one.id: repeat_title(one, among_repeats=repeats[one.model_key] > 1) for one in manifests}
    )
    return {
        run.manifest.id: names[run.manifest.id] + ("" if run.complete else " (incomplete)")
        for run in runs
    }


def page_title(data: DataOrigin) -> str:
    view = f", {data.view.name} view" if data.view else ""
    view += f", {data.perturbation.kind} copy" if data.perturbation else ""
    if data.custom:
        return f"Own data in the format of {data.title}{view}"
    return f"{data.title}, {data.split} split{view}"


def gold_source(data: DataOrigin) -> str:
    """The stored words for a user's own gold name a flag, which means nothing to a reader."""
    return "supplied with the data, of unverified origin" if data.gold == "custom" else data.gold_by


def page_warnings(
    named: Sequence[tuple[str, BaseRun]], notices: Callable[[Any], list[Notice]]
) -> list[str]:
    """What must be known of comparable runs before any number is read."""
    run = named[0][1]
    data = run.manifest.data
    warnings = [(name, facts_of(notices(other), "warning")) for name, other in named]
    flags = named_warnings(warnings) if len(warnings) > 1 else warnings[0][1]
    if data.diagnostic and not data.perturbation:
        flags.append("This data is a diagnostic. Do not rank models by it.")
    if not run.whole_split:
        flags.append(f"Only {len(run.gold):,} of the data's {data.rows:,} rows were used.")
    if left_out := sum(gold.out_of_scope for gold in run.gold):
        flags.append(
            f"Examples that are out of scope in this view, and not scored: {left_out:,}. On the "
            "others, an answer that is out of scope counts as no alert."
        )
    return list(map(redact_locations, flags))


def standing_title(standing: Standing) -> str:
    return against_best(best=standing.best, tied=standing.tied_with_best)
