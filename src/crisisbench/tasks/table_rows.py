"""The rows of a paper's table: one for each model, named, grouped and marked against the best."""

import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.manifest import Manifest
from crisisbench.core.scores import Metric
from crisisbench.core.tables import Number
from crisisbench.scoring.intervals import pooled_scores
from crisisbench.scoring.protocol import Scorer
from crisisbench.store.published import PublishedRun
from crisisbench.tasks.declarations import Declaration, any_match
from crisisbench.tasks.tracks import GRADED, TRACKS, Track
from crisisbench.tasks.words import label_title

# Between the parts of an arm's name, as in `gpt-5, short, 5-shot`.
ARM_SEPARATOR = ", "
OTHER_GROUP = "Other"
_PROMPTED_TRACKS = ("zero-shot", "few-shot", GRADED)


@dataclass(frozen=True)
class ModelRow:
    # As published, and as printed. Each is unique among a table's rows.
    name: str
    title: str
    track: Track
    # Its repeats.
    runs: Sequence[PublishedRun[Any]]

    @property
    def manifest(self) -> Manifest:
        return self.runs[0].manifest

    @property
    def model(self) -> str:
        used = self.manifest.deployment
        return used.model if used else self.manifest.model_name

    @property
    def aliases(self) -> tuple[str, ...]:
        """What a declaration's patterns are matched against."""
        base = self.name.partition(ARM_SEPARATOR)[0]
        return self.name, self.title, self.manifest.model_name, base, self.model


@dataclass(frozen=True)
class RowBuilder:
    """Makes rows and cells for one declaration, from the runs of one task."""

    declared: Declaration
    scorer: Scorer[Any]
    track_of: Callable[[Manifest], Track]

    def all_rows(self, runs: Sequence[PublishedRun[Any]]) -> list[ModelRow]:
        """Best first within each track, whatever `models` says."""
        pooled = self.declared.repeats == "pooled"
        repeats: dict[Hashable, list[PublishedRun[Any]]] = {}
        for run in sorted(runs, key=_publication_order):
            key: Hashable = run.manifest.id
            if pooled:
                # A repeat that was added after an upgrade joins those that an older parser read.
                method = run.manifest.method.model_copy(update={"parser": None})
                key = run.manifest.model_copy(update={"method": method}).model_key
                if any(_reread(run.manifest, other.manifest) for other in repeats.get(key, ())):
                    key = run.manifest.model_key
            repeats.setdefault(key, []).append(run)
        firsts = [group[0].manifest for group in repeats.values()]
        names = [first.model_name if pooled else first.name for first in firsts]
        marks = list(map(_mark, firsts))
        titles = _told_apart(
            list(map(partial(display_name, self.declared.names), names, marks)), firsts
        )
        names = [name + mark for name, mark in zip(names, marks, strict=True)]
        rows = [
            ModelRow(name, title, self.track_of(group[0].manifest), group)
            for name, title, group in zip(
                _told_apart(names, firsts), titles, repeats.values(), strict=True
            )
        ]
        if not rows:
            return []
        metric = self.declared.sort_by or self.default_metric(rows)
        self.require(rows, [metric])
        return sorted(rows, key=lambda row: self._order(row, metric))

    def rows(self, runs: Sequence[PublishedRun[Any]]) -> list[ModelRow]:
        """Those that `models` asks for, in the order of their groups."""
        rows = [
            row
            for row in self.all_rows(runs)
            if not self.declared.models or self.declared.matches(*row.aliases)
        ]
        order = list(dict.fromkeys([*self.declared.groups, *map(self.group, rows)]))
        return sorted(rows, key=lambda row: order.index(self.group(row)))

    def default_metric(self, rows: Sequence[ModelRow]) -> str:
        headline = self.scorer.headline_metrics(rows[0].manifest)[0]
        shown = self.declared.metrics or [headline]
        return headline if headline in shown else shown[0]

    def require(self, rows: Sequence[ModelRow], metrics: Sequence[str]) -> None:
        """A misspelt metric would otherwise give an empty column."""
        scores = [run.scores for row in rows for run in row.runs]
        for metric in metrics:
            if scores and not any(score.estimate(metric) for score in scores):
                error = self.scorer.why_unrankable(scores[0], metric)
                headline = self.scorer.headline_metrics(rows[0].manifest)
                raise error or unknown_choice("metric", metric, headline)

    def group(self, row: ModelRow) -> str:
        for heading, patterns in self.declared.groups.items():
            if any_match(patterns, row.aliases):
                return heading
        if self.declared.groups and row.track.name in _PROMPTED_TRACKS:
            return OTHER_GROUP
        return TRACKS[row.track.name]

    def groups(self, rows: Sequence[ModelRow]) -> list[str]:
        """Empty where a heading would say nothing."""
        headings = [self.group(row) for row in rows]
        return headings if self.declared.groups or len(set(headings)) > 1 else []

    def score(self, row: ModelRow, name: str, *, digits: int = 3) -> Number | None:
        pooled = pooled_scores([run.scores for run in row.runs], [name])
        if (estimate := pooled.estimate(name)) is None:
            return None
        scale, digits = (100, 1) if _in_percent(self.scorer.metric(name)) else (1, digits)
        ends, sd = estimate.interval, pooled.sd.get(name)
        return Number(
            scale * estimate.value,
            ends and (scale * ends[0], scale * ends[1]),
            digits if self.declared.digits is None else self.declared.digits,
            sd=None if sd is None else scale * sd,
            runs=pooled.repeats,
            shown=self.declared.spread,
        )

    def ranked(
        self, rows: Sequence[ModelRow | None], name: str, *, digits: int = 3
    ) -> list[Number | None]:
        """Each row's score, marked against the best of the rows that were scored as it was."""
        scores = [self.score(row, name, digits=digits) if row else None for row in rows]
        rivals: dict[Hashable, list[Number]] = {}
        for row, score in zip(rows, scores, strict=True):
            if row and score:
                rivals.setdefault(row.manifest.comparable_key, []).append(score)
        metric = self.scorer.metric(name)
        return [
            replace(score, standing=_standing(score, rivals[row.manifest.comparable_key], metric))
            if row and score
            else None
            for row, score in zip(rows, scores, strict=True)
        ]

    def metric_title(self, name: str, rows: Sequence[ModelRow]) -> str:
        if name in self.declared.names:
            return self.declared.names[name]
        overall, _, label = name.partition(":")
        metric = self.scorer.metric(overall)
        title = metric.title
        if label:
            title += f": {self.label_title(label, rows)}"
        return f"{title}, %" if _in_percent(metric) else title

    def label_title(self, label: str, rows: Sequence[ModelRow]) -> str:
        title = label_title(rows[0].manifest.data.taxonomy, label) if rows else label
        return self.declared.names.get(label, title)

    def _order(self, row: ModelRow, metric: str) -> tuple[object, ...]:
        score = self.score(row, metric)
        value = (0, self.scorer.metric(metric).sort_key(score.value)) if score else (1, 0)
        # A declared group is sorted as a whole, across tracks.
        declared = self.group(row) in self.declared.groups
        return -1 if declared else row.track.order[0], row.manifest.comparable_key, value, row.name


def display_name(names: Mapping[str, str], name: str, mark: str = "") -> str:
    """`names` may rename the whole, or the model and each part of its arm."""
    parts = (names.get(part, part) for part in name.split(ARM_SEPARATOR))
    return names.get(name + mark) or (names.get(name) or ARM_SEPARATOR.join(parts)) + mark


def mean_of(values: Sequence[float], digits: int, declared: Declaration) -> Number:
    """For a count or a kappa, which is stored beside a run's scores."""
    sd = statistics.stdev(values) if len(values) > 1 else None
    mean = float(statistics.mean(values))
    return Number(mean, None, digits, sd=sd, runs=len(values), shown=declared.spread)


def find_row(rows: Sequence[ModelRow], name: str) -> ModelRow:
    found = [row for row in rows if name in (row.name, row.title)]
    found = found or [row for row in rows if name in row.aliases]
    if not found:
        raise unknown_choice("model", name, [row.name for row in rows])
    if len(found) > 1:
        raise InputError(f"{name!r} fits several rows: {'; '.join(row.name for row in found)}.")
    return found[0]


def settings_of(manifest: Manifest) -> dict[str, str]:
    """What may set a run apart from others of its model, in words."""
    method = manifest.method
    decoding: Mapping[str, object] = dict(method.decoding or {})
    return {
        "prompt": f"{method.prompt or 'no'} prompt",
        "shots": f"{method.shots}-shot",
        **{
            name: f"{name.replace('_', ' ')} {'default' if value is None else value}".lower()
            for name, value in decoding.items()
        },
        "judge": f"graded by {manifest.grading.jury}" if manifest.grading else "",
    }


def _reread(run: Manifest, other: Manifest) -> bool:
    return run.name == other.name and run.method.parser != other.method.parser


def _mark(manifest: Manifest) -> str:
    """So that a recorded run never shares a row or a macro with the user's own run of its model."""
    return " (recorded)" if manifest.recorded else ""


def _told_apart(names: Sequence[str], manifests: Sequence[Manifest]) -> list[str]:
    """Equal names get the settings that differ and, if that is not enough, a number."""
    settings = [settings_of(manifest) for manifest in manifests]
    described = []
    for name, own in zip(names, settings, strict=True):
        others = [other for same, other in zip(names, settings, strict=True) if same == name]
        differing = [
            text
            for key, text in own.items()
            if any(other.get(key, text) != text for other in others)
        ]
        described.append(ARM_SEPARATOR.join([name, *differing]))
    return [
        f"{name}{ARM_SEPARATOR}variant {described[: index + 1].count(name)}"
        if described.count(name) > 1
        else name
        for index, name in enumerate(described)
    ]


def _publication_order(run: PublishedRun[Any]) -> tuple[object, ...]:
    manifest = run.manifest
    return manifest.model_name, manifest.signature, manifest.repeat, manifest.name, manifest.id


def _in_percent(metric: Metric) -> bool:
    return metric.rare and metric.scale == (0, 1)


def _standing(score: Number, rivals: Sequence[Number], metric: Metric) -> Any:
    """Scores that print alike share the bold. A tie is an overlap of the two intervals."""
    if len({rival.rounded(rival.value) for rival in rivals}) == 1:
        return None
    best = min(rivals, key=lambda rival: metric.sort_key(rival.value))
    if score.rounded(score.value) == best.rounded(best.value):
        return "best"
    if score.interval and best.interval:
        low, high = zip(score.interval, best.interval, strict=True)
        return "tied" if max(low) <= min(high) else None
    return None
