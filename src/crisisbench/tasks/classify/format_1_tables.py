"""Table format 1, kept so that folders written in it pass their check. Its bytes never change."""

from collections.abc import Callable, Sequence

from crisisbench.core.errors import unknown_choice
from crisisbench.core.scores import Scores
from crisisbench.core.tables import Cell, Footnotes, Number, Table, figure_of, optional_figure
from crisisbench.models.providers import same_model
from crisisbench.render.reported import reported_figures, reported_note
from crisisbench.scoring.label_metrics import PAPER_METRICS, label_metric
from crisisbench.scoring.voting import CONSENSUS
from crisisbench.store.published import PublishedRun
from crisisbench.tasks.classify.scorer import DEFAULT_METRIC
from crisisbench.tasks.classify.tracks import base_model, is_tuned, track
from crisisbench.tasks.declarations import NO_RUN, Declaration, Sources, marked_names
from crisisbench.tasks.notices import rebuilt_notes

_LabelRun = PublishedRun[Scores]


def format_1_table(declared: Declaration, sources: Sources[Scores]) -> Table:
    for metric in (*_metrics(declared), declared.sort_by or DEFAULT_METRIC):
        if sources.runs and not any(_has(run, metric) for run in sources.runs):
            raise unknown_choice("metric", metric, sources.runs[0].scores.metrics)
    runs = _chosen(declared, sources.runs)
    footnotes = Footnotes()
    named = dict(zip(marked_names(runs, footnotes), runs, strict=True))
    table = _KINDS[declared.kind](declared, named, sources)
    notes = [
        *([] if runs or (declared.kind == "agreement" and sources.agreement) else [NO_RUN]),
        *declared.notes,
        *sources.notes,
        *_data_notes(runs),
        *table.notes,
        *footnotes.lines(),
        *sorted({run.publication.credit for run in runs if run.publication.credit}),
    ]
    return Table(declared.title, table.columns, table.rows, list(dict.fromkeys(notes)))


def _metrics(declared: Declaration) -> Sequence[str]:
    return declared.metrics or PAPER_METRICS


def _has(run: _LabelRun, metric: str) -> bool:
    measure, _, label = metric.partition(":")
    known = label in run.scores.labels | run.scores.types
    return metric in run.scores.metrics or (known and measure in ("precision", "recall", "f1"))


def _chosen(declared: Declaration, runs: Sequence[_LabelRun]) -> list[_LabelRun]:
    if declared.kind == "ensembles":
        runs = [run for run in runs if run.manifest.method.kind == "vote"]
    if declared.kind == "agreement":
        runs = [run for run in runs if track(run.manifest).name != "recorded"]
    if declared.kind == "tuning":
        bases = {base_model(run.manifest) for run in runs if is_tuned(run.manifest)}
        runs = [
            run
            for run in runs
            if any(same_model(base, base_model(run.manifest)) for base in bases)
            or _is_named(declared, run)
        ]
    elif declared.models:
        runs = [run for run in runs if _is_named(declared, run)]
    sort_by = declared.sort_by or DEFAULT_METRIC

    def order(run: _LabelRun) -> tuple[object, ...]:
        figure = figure_of(run.scores, sort_by)
        value = label_metric(sort_by).sort_key(figure.value) if figure else 1
        return track(run.manifest).order, value, run.manifest.name, run.manifest.id

    return sorted(runs, key=order)


def _model(run: _LabelRun) -> str:
    return run.manifest.deployment.model if run.manifest.deployment else run.manifest.name


def _is_named(declared: Declaration, run: _LabelRun) -> bool:
    return declared.matches(run.manifest.name, _model(run))


def _data_notes(runs: Sequence[_LabelRun]) -> list[str]:
    notes = [
        f"Gold labels: {run.manifest.data.gold_by}. Data: {run.manifest.data_signature}, "
        f"{run.scores.n:,} scored examples. Scoring: {run.manifest.scoring_signature}."
        for run in runs[:1]
    ]
    if runs and all(run.manifest.data.identity == "rebuilt" for run in runs):
        notes += rebuilt_notes(runs[0].manifest.data)
    if any(run.manifest.method.kind == "prompted" for run in runs):
        notes.append("Prompted runs do not use a paper's own prompt.")
    return notes


def _method(run: _LabelRun) -> str:
    own = track(run.manifest)
    return f"{own.name}, {own.method}" if own.method else own.name


def _interval_notes(runs: dict[str, _LabelRun]) -> list[str]:
    return ["Each score has its 95% interval. A non-answer counts as wrong."] if runs else []


def _scores(declared: Declaration, runs: dict[str, _LabelRun], sources: Sources[Scores]) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            _method(run),
            *(figure_of(run.scores, metric) for metric in _metrics(declared)),
            run.scores.non_answers,
        ]
        for name, run in runs.items()
    ]
    notes = _interval_notes(runs)
    everything = declared.kind == "scores" and not declared.models
    if reported := sources.reported:
        for row in reported.rows:
            figures = reported_figures(reported, row, _metrics(declared))
            if any(figures) and (everything or declared.matches(row.name)):
                rows.append([row.name, "reported", *figures, None])
                notes.append(reported_note(reported))
    columns = [
        "Model",
        "Method",
        *(label_metric(name).title for name in _metrics(declared)),
        "Non-answers",
    ]
    return Table("", columns, rows, notes)


def _labels(declared: Declaration, runs: dict[str, _LabelRun], _: Sources[Scores]) -> Table:
    labels = next((run.scores.labels for run in runs.values()), {})
    rows: list[list[Cell]] = [
        [
            label,
            counts.support,
            *(
                figure_of(run.scores, f"{declared.measure}:{label}", digits=2)
                for run in runs.values()
            ),
        ]
        for label, counts in labels.items()
    ]
    titles = [f"{name}, {track(run.manifest).name}" for name, run in runs.items()]
    return Table("", ["Label", "Gold", *titles], rows, _interval_notes(runs))


def _ensembles(_: Declaration, runs: dict[str, _LabelRun], sources: Sources[Scores]) -> Table:
    def shares(counts: Sequence[float]) -> list[Cell]:
        return [Number(count / sum(counts), digits=4) if any(counts) else None for count in counts]

    rows: list[list[Cell]] = [
        [
            name,
            "ensemble",
            run.publication.examples,
            *shares([run.publication.consensus.get(level, 0) for level in CONSENSUS]),
        ]
        for name, run in runs.items()
    ]
    notes = ["Shares of the examples on which all voters, at least two, or no two gave one answer."]
    if sources.reported and sources.reported.consensus:
        rows += [
            [row.name, "reported", row.examples, *shares([row.unanimous, row.partial, row.split])]
            for row in sources.reported.consensus
        ]
        notes.append(reported_note(sources.reported))
    return Table("", ["Voters", "Method", "Examples", "Unanimous", "Partial", "Split"], rows, notes)


def _agreement(_: Declaration, runs: dict[str, _LabelRun], sources: Sources[Scores]) -> Table:
    rows: list[list[Cell]] = []
    notes = []
    if recorded := sources.agreement:
        rows += [
            [
                group.name,
                group.raters,
                optional_figure(group.fleiss_kappa),
                optional_figure(group.expert_kappa),
            ]
            for group in recorded.groups
        ]
        notes += [
            f"Kappas cover all {recorded.examples:,} rows, with gold or without, and a non-answer "
            "is a class of its own. The experts' last column is the mean over their own pairs.",
            recorded.credit,
        ]
    rows += [
        [name, 1, None, optional_figure(run.publication.expert_kappa)] for name, run in runs.items()
    ]
    columns = ["Raters", "Count", "Fleiss' kappa", "Mean Cohen's kappa against the experts"]
    return Table("", columns, rows, notes)


_KINDS: dict[str, Callable[[Declaration, dict[str, _LabelRun], Sources[Scores]], Table]] = {
    "scores": _scores,
    "tuning": _scores,
    "labels": _labels,
    "ensembles": _ensembles,
    "agreement": _agreement,
}
