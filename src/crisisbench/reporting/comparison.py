"""Comparisons of runs and of groups, as text and JSON."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from crisisbench.core.errors import name_some
from crisisbench.core.notices import texts_of
from crisisbench.core.responses import Calibration
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import Interval, interval_caveats, repeats_note
from crisisbench.core.tables import (
    MEAN_OF_REPEATS,
    Block,
    Cell,
    Line,
    Number,
    Table,
    figure_of,
    optional_figure,
)
from crisisbench.reporting.new_misses import new_misses_block
from crisisbench.reporting.summary import scored_on
from crisisbench.scoring.comparison import Comparison, PairedComparison
from crisisbench.scoring.contrasts import GroupContrast, GroupContrasts, RunContrast, RunContrasts
from crisisbench.scoring.grades import GradeComparison
from crisisbench.scoring.labels import same_as_exact_match, same_as_exact_match_note
from crisisbench.scoring.pairing import Spread
from crisisbench.tasks.grade.calibration import calibration_notes
from crisisbench.tasks.registry import notices_of, scorer_of, task_of, warnings_of
from crisisbench.tasks.words import counted, outcome_counts

_DIFFERENCE = "Difference [95% interval]"
_DETECTABLE = (
    "Detectable: the smallest true difference that these examples would show "
    "at p < 0.05 four times in five."
)


def contrasts_object(contrasts: RunContrasts | GroupContrasts) -> dict[str, object]:
    found = (
        _runs_object(contrasts)
        if isinstance(contrasts, RunContrasts)
        else _groups_object(contrasts)
    )
    return found | calibration_object(contrasts.calibrations)


def contrasts_blocks(contrasts: RunContrasts | GroupContrasts) -> list[Block]:
    notes = calibration_notes(contrasts.calibrations)
    if isinstance(contrasts, RunContrasts):
        return [*_runs_blocks(contrasts), *notes]
    return [*(_models_blocks if contrasts.models else _groups_blocks)(contrasts), *notes]


def calibration_object(calibrations: Sequence[Calibration | None]) -> dict[str, object]:
    """The first run's judge's, for grade runs."""
    if not calibrations:
        return {}
    return {"calibration": calibrations[0] and calibrations[0].model_dump(mode="json")}


def run_titles(runs: Sequence[BaseRun]) -> dict[str, str]:
    """By id: a run's name, or its id where another of these runs has that name too."""
    names = {run.manifest.id: run.manifest.name for run in runs}
    uses = Counter(names.values())
    return {run_id: name if uses[name] == 1 else run_id for run_id, name in names.items()}


def model_title(repeats: Sequence[BaseRun]) -> str:
    manifest = repeats[0].manifest
    if len(repeats) == 1:
        return manifest.name
    return f"{manifest.model_name} (mean of {len(repeats)} repeats)"


def p_text(p: float | None) -> str | None:
    return None if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _figure_title(run: BaseRun, metric: str) -> str:
    """A label's figure keeps the spelling that it is asked for by."""
    return metric if ":" in metric else scorer_of(run.manifest).metric(metric).title


def run_warnings(runs: Sequence[BaseRun]) -> list[str]:
    titles = run_titles(runs)
    lines = (
        f"{titles[run.manifest.id]}: {warning}" for run in runs for warning in warnings_of(run)
    )
    return list(dict.fromkeys(lines))


def method_differences(runs: Sequence[BaseRun]) -> list[str]:
    """How each run was made, unless all were made alike."""
    titles = run_titles(runs)
    methods = {
        titles[run.manifest.id]: "; ".join(
            [run.manifest.method_signature, *texts_of(notices_of(run), "departure")]
        )
        for run in runs
    }
    if len(set(methods.values())) < 2:
        return []
    return [f"{title}: {method}" for title, method in methods.items()]


def _context_object(runs: Sequence[BaseRun]) -> dict[str, object]:
    data = runs[0].manifest.data
    return {
        "benchmark": data.benchmark,
        "split": data.split,
        "gold": data.gold,
        "runs": [
            {
                "run": run.manifest.id,
                "name": run.manifest.name,
                "signature": run.manifest.signature,
                "verified": run.manifest.data.verified,
                "non_answers": scorer_of(run.manifest).non_answers(run),
            }
            for run in runs
        ],
        "method_differences": method_differences(runs),
        "warnings": run_warnings(runs),
    }


def _context_blocks(runs: Sequence[BaseRun]) -> list[Block]:
    data, titles = runs[0].manifest.data, run_titles(runs)
    terms = task_of(runs[0].manifest).terms
    missing = [
        f"{titles[run.manifest.id]}: {outcome_counts(counts)}"
        for run in runs
        if (counts := scorer_of(run.manifest).non_answers(run))
    ]
    blocks: list[Block] = [
        Line(f"{data.title}, {data.split}: {scored_on(runs[0])}", "bold"),
        f"{terms.gold}: {data.gold_by}",
        *(Line(warning, "bold yellow") for warning in run_warnings(runs)),
    ]
    for title, lines in (
        ("The methods differ", method_differences(runs)),
        (terms.non_answers_heading, missing),
    ):
        if lines:
            blocks += ["", Line(title, "bold"), *(f"- {line}" for line in lines)]
    return blocks


def _runs_object(contrasts: RunContrasts) -> dict[str, object]:
    """The first pair's keys stand at the top level too."""
    pairs = [
        {
            "first": pair.first.manifest.id,
            "second": pair.second.manifest.id,
            **pair.comparison.model_dump(mode="json"),
            "differences": {
                metric: difference.model_dump(mode="json") | {"adjusted_p": pair.adjusted_p[metric]}
                for metric, difference in pair.comparison.differences.items()
            },
            "new_misses": pair.new_misses and pair.new_misses.ids,
        }
        for pair in contrasts.pairs
    ]
    return {**pairs[0], "comparisons": pairs, **_context_object(contrasts.runs)}


def _runs_blocks(contrasts: RunContrasts) -> list[Block]:
    titles = run_titles(contrasts.runs)
    blocks = _context_blocks(contrasts.runs)
    for pair in contrasts.pairs:
        blocks += ["", *_run_pair_blocks(pair, titles, len(contrasts.pairs) > 1)]
        if pair.new_misses:
            blocks += ["", new_misses_block(pair.new_misses, pair.first, "the clean run")]
    return [*blocks, "", Line(_DETECTABLE, "dim"), *_holm_note(len(contrasts.pairs))]


def _run_pair_blocks(pair: RunContrast, titles: dict[str, str], corrected: bool) -> list[Block]:
    first, second = titles[pair.first.manifest.id], titles[pair.second.manifest.id]
    differences = pair.comparison.differences
    values = {metric: [found.first, found.second] for metric, found in differences.items()}
    same = same_as_exact_match(pair.first.manifest.data.taxonomy, values)
    rows: list[list[Cell]] = [
        [
            _figure_title(pair.first, metric),
            Number(difference.first),
            Number(difference.second),
            *_test_cells(
                difference.delta,
                difference.interval,
                difference.p,
                pair.adjusted_p[metric],
                corrected,
            ),
            optional_figure(difference.detectable),
        ]
        for metric, difference in differences.items()
        if metric not in same
    ]
    columns = ["Metric", "First", "Second", *_test_columns(corrected), "Detectable"]
    notes = _pair_notes(pair.comparison, first, second)
    return [Table(f"{first} minus {second}", columns, rows, same_as_exact_match_note(same)), *notes]


def _groups_object(contrasts: GroupContrasts) -> dict[str, object]:
    """The first pair's keys stand at the top level too."""
    pairs = [
        {
            "first": pair.first.name,
            "second": pair.second.name,
            "differences": {
                metric: test.model_dump(mode="json") | {"adjusted_p": pair.adjusted_p.get(metric)}
                for metric, test in pair.tests.items()
            },
            "new_misses": pair.new_misses and pair.new_misses.ids,
        }
        for pair in contrasts.pairs
    ]
    groups = [
        {
            "name": group.name,
            "runs": [run.manifest.id for run in group.runs],
            "metrics": {
                metric: spread.model_dump(mode="json") for metric, spread in spreads.items()
            },
            **({"intervals": model.intervals} if model else {}),
        }
        for group, spreads, model in zip_longest(
            contrasts.groups, contrasts.spreads, contrasts.models
        )
    ]
    first = pairs[0] if pairs else {}
    return {**first, "comparisons": pairs, "groups": groups, **_context_object(contrasts.runs)}


def _distinct_metrics(contrasts: GroupContrasts) -> tuple[list[str], list[str]]:
    """The metrics to show, and a note on any that are left out."""
    means = {name: [own[name].mean for own in contrasts.spreads] for name in contrasts.spreads[0]}
    same = same_as_exact_match(contrasts.runs[0].manifest.data.taxonomy, means)
    return [name for name in means if name not in same], same_as_exact_match_note(same)


def _models_blocks(contrasts: GroupContrasts) -> list[Block]:
    first, titles = contrasts.runs[0], run_titles(contrasts.runs)
    metrics, notes = _distinct_metrics(contrasts)
    rows: list[list[Cell]] = [
        [_figure_title(first, metric), *(figure_of(model, metric) for model in contrasts.models)]
        for metric in metrics
    ]
    notes += [
        f"{group.name}, {counted(len(group.runs), 'run')}: "
        + ", ".join(titles[run.manifest.id] for run in group.runs)
        for group in contrasts.groups
    ]
    notes += interval_caveats(map(scorer_of(first.manifest).metric, metrics))
    columns = ["Metric", *(group.name for group in contrasts.groups)]
    blocks = [*_context_blocks(contrasts.runs), "", Table(MEAN_OF_REPEATS, columns, rows, notes)]
    for pair in contrasts.pairs:
        blocks += ["", _model_pair_table(pair, metrics, len(contrasts.pairs) > 1)]
        if pair.new_misses:
            blocks += ["", new_misses_block(pair.new_misses, first, "the clean repeats")]
    note = repeats_note(len(group.runs) for group in contrasts.groups)
    blocks += ["", Line(f"{note} {_DETECTABLE}" if contrasts.pairs else note, "dim")]
    return [*blocks, *_holm_note(len(contrasts.pairs))]


def _model_pair_table(pair: GroupContrast, metrics: Sequence[str], corrected: bool) -> Table:
    rows: list[list[Cell]] = [
        [
            _figure_title(pair.first.runs[0], metric),
            *_test_cells(test.delta, test.interval, test.p, pair.adjusted_p[metric], corrected),
            optional_figure(test.detectable),
        ]
        for metric, test in pair.tests.items()
        if metric in metrics
    ]
    columns = ["Metric", *_test_columns(corrected), "Detectable"]
    return Table(f"{pair.first.name} minus {pair.second.name}", columns, rows)


def _groups_blocks(contrasts: GroupContrasts) -> list[Block]:
    titles = run_titles(contrasts.runs)
    metrics, notes = _distinct_metrics(contrasts)
    notes += [
        f"{group.name}, {counted(len(group.members), 'score')}: "
        + ", ".join(
            " + ".join(titles[run.manifest.id] for run in member) for member in group.members
        )
        for group in contrasts.groups
    ]
    rows: list[list[Cell]] = [
        [
            _figure_title(contrasts.runs[0], metric),
            *(_spread_text(spreads[metric]) for spreads in contrasts.spreads),
        ]
        for metric in metrics
    ]
    columns = ["Metric", *(group.name for group in contrasts.groups)]
    blocks = _context_blocks(contrasts.runs)
    blocks += ["", Table("Mean, standard deviation and range", columns, rows, notes)]
    for pair in contrasts.pairs:
        blocks += ["", _welch_table(pair, metrics, len(contrasts.pairs) > 1)]
    return [*blocks, *_holm_note(len(contrasts.pairs))]


def _spread_text(spread: Spread) -> str:
    if spread.sd is None:
        return f"{spread.mean:.3f}"
    return f"{spread.mean:.3f} ± {spread.sd:.3f} ({spread.lowest:.3f} to {spread.highest:.3f})"


def _welch_table(pair: GroupContrast, metrics: Sequence[str], corrected: bool) -> Table:
    rows: list[list[Cell]] = [
        [
            _figure_title(pair.first.runs[0], metric),
            *_test_cells(test.delta, test.interval, test.p, pair.adjusted_p.get(metric), corrected),
        ]
        for metric, test in pair.tests.items()
        if metric in metrics
    ]
    notes = ["The test covers how runs vary on these examples, not the choice of examples."]
    if len(pair.adjusted_p) < len(pair.tests):
        notes.append("There is no test where a side has one score, or neither side varies.")
    title = f"{pair.first.name} minus {pair.second.name}, by Welch's t-test"
    return Table(title, ["Metric", *_test_columns(corrected)], rows, notes)


def _test_columns(corrected: bool) -> list[str]:
    return [_DIFFERENCE, "p", "Holm p"] if corrected else [_DIFFERENCE, "p"]


def _test_cells(
    delta: float, interval: Interval | None, p: float | None, holm: float | None, corrected: bool
) -> list[Cell]:
    cells: list[Cell] = [Number(delta, interval), p_text(p)]
    return [*cells, p_text(holm)] if corrected else cells


def _holm_note(pairs: int) -> list[Block]:
    note = f"Holm p is corrected across the {pairs} pairs, for each metric by itself."
    return [Line(note, "dim")] if pairs > 1 else []


def _pair_notes(comparison: PairedComparison, first: str, second: str) -> list[str]:
    if isinstance(comparison, GradeComparison):
        paired = f"Paired on {counted(comparison.n, 'conversation')}."
        if comparison.unpaired:
            paired += f" Left out, as only one run has a grade for them: {comparison.unpaired:,}."
        return [paired]
    if isinstance(comparison, Comparison):
        return [
            f"Only {title} got right: {len(ids):,}" + (f" ({name_some(ids, 12)})" if ids else "")
            for title, ids in ((first, comparison.won), (second, comparison.lost))
        ]
    if "mean_delay" in comparison.differences:
        return ["Each run's delay is over the crises that it caught, so read it beside the misses."]
    return []
