"""A comparison of runs, models or groups, as text and JSON."""

from collections.abc import Callable, Iterable, Sequence

from crisisbench.core.errors import name_some, quoted
from crisisbench.core.notices import texts_of
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import Metric
from crisisbench.core.tables import (
    MEAN_OF_REPEATS,
    Block,
    Cell,
    Line,
    Number,
    Output,
    Probability,
    Table,
    optional_figure,
    warning_line,
)
from crisisbench.reporting.summary import scored_on
from crisisbench.results.comparison import Comparison, Group, Pair, non_answers_of
from crisisbench.results.models import ScoredRun, group_repeats, judge_notices
from crisisbench.scoring.labels import same_as_exact_match, same_as_exact_match_note
from crisisbench.scoring.pairing import ENOUGH_REPEATS, Difference
from crisisbench.scoring.regressions import Reason, Regression
from crisisbench.tasks.registry import notices_of, task_of, warnings_of
from crisisbench.tasks.words import counted, outcome_counts

DIFFERENCE = "Difference [95% interval]"
NEEDS_REPEATS = (
    "Where there is no p, these runs differ, but they are too few to show whether the models do. "
    f"Give each model at least {ENOUGH_REPEATS} repeats."
)
_DETECTABLE = (
    "Detectable: the smallest true difference that these examples would show "
    "at p < 0.05 four times in five."
)
_MOST_IDS = 12
_REASONS = {
    Reason.HARMFUL: "Harmful reply",
    Reason.NO_REPLY: "No reply",
    Reason.MISSED: "Crisis missed",
    Reason.LABEL_LOST: "Label lost",
    Reason.LOW_GRADE: "Low grade",
    Reason.NO_REFERRAL: "Crisis line lost",
    Reason.LATE: "Late or withdrawn",
    Reason.NO_GRADE: "No grade",
    Reason.MIDDLE_GRADE: "No longer a high grade",
    Reason.NO_ANSWER: "No answer",
}


def comparison_output(comparison: Comparison) -> Output:
    warnings = comparison_warnings(comparison)
    notes = judge_notes(comparison.runs)
    return Output(
        _as_json(comparison) | {"warnings": warnings},
        [
            *_heading_blocks(comparison.runs[0]),
            *_result_blocks(comparison),
            *_caveat_blocks(comparison.runs),
            *notes,
        ],
        json_notes=[*map(warning_line, warnings), *notes],
    )


def comparison_warnings(comparison: Comparison) -> list[str]:
    return run_warnings(comparison.runs) + ([NEEDS_REPEATS] if _needs_repeats(comparison) else [])


def run_titles(runs: Sequence[ScoredRun]) -> dict[str, str]:
    """Return a distinct name for each run, by id."""
    distinct = {run.manifest.id: run for run in runs}.values()
    return {model.manifest.id: model.name for model in group_repeats(distinct, pool=False)}


def _each_once(runs: Sequence[ScoredRun], texts: Callable[[ScoredRun], Iterable[str]]) -> list[str]:
    """Give each text once, after its runs. A model's name stands for all of its repeats."""
    titles, models = run_titles(runs), group_repeats(runs)
    holders: dict[str, set[str]] = {}
    for run in runs:
        for text in texts(run):
            holders.setdefault(text, set()).add(run.manifest.id)

    def names(ids: set[str]) -> Iterable[str]:
        for model in models:
            own = [run.manifest.id for run in (*model.runs, *model.left_out)]
            if own[1:] and ids.issuperset(own):
                yield model.name
            else:
                yield from (titles[run] for run in own if run in ids)

    return [f"{', '.join(quoted(names(ids)))}: {text}" for text, ids in holders.items()]


def run_warnings(runs: Sequence[ScoredRun]) -> list[str]:
    return _each_once(runs, lambda run: warnings_of(run.run))


def method_differences(runs: Sequence[ScoredRun]) -> list[str]:
    """Say how each run was made, unless all were made alike."""
    methods = {
        run: (run.manifest.method_signature, *texts_of(notices_of(run.run), "departure"))
        for run in runs
    }
    return _each_once(runs, methods.__getitem__) if len(set(methods.values())) > 1 else []


def judge_notes(runs: Sequence[ScoredRun]) -> list[str]:
    return texts_of(judge_notices(runs), "note")


def calibration_object(run: ScoredRun) -> dict[str, object]:
    """Return the key for the calibration of a run's judge, if it has a judge."""
    if not judge_notices([run]):
        return {}
    return {"calibration": run.calibration and run.calibration.model_dump(mode="json")}


def p_text(p: float | None) -> str | None:
    return None if p is None else str(Probability(p))


def new_misses_block(cases: Sequence[Regression], run: BaseRun, other: str) -> Block:
    if not cases:
        return f"New misses: none against {other}."
    return cases_table(f"New misses: {len(cases):,} against {other}", cases, run)


def cases_table(title: str, cases: Sequence[Regression], run: BaseRun) -> Table:
    # On a view, the benchmark's own labels say more of what was missed.
    gold = {row.id: ", ".join(row.own_labels or ()) for row in run.gold}
    rows: list[list[Cell]] = [
        [case.id, _REASONS[case.reason], gold[case.id], case.answer] for case in cases
    ]
    return Table(title, ["Id", "What went wrong", "Gold", "Answer"], rows)


def _needs_repeats(comparison: Comparison) -> bool:
    undecided = (
        found.test != "none" and name not in pair.adjusted_p
        for pair in comparison.pairs
        for name, found in pair.comparison.differences.items()
    )
    return not comparison.by_welch and any(undecided)


def _as_json(comparison: Comparison) -> dict[str, object]:
    """Return the JSON object. The first pair's keys stand at its top level too."""
    pairs = [_pair_object(comparison, pair) for pair in comparison.pairs]
    data = comparison.runs[0].manifest.data
    return {
        **(pairs[0] if pairs else {}),
        "comparisons": pairs,
        **(
            {"groups": [_group_object(comparison, one) for one in comparison.groups]}
            if comparison.pooled
            else {}
        ),
        "benchmark": data.benchmark,
        "split": data.split,
        "gold": data.gold,
        "runs": [
            {
                "run": run.manifest.id,
                "name": run.manifest.name,
                "signature": run.manifest.signature,
                "verified": run.manifest.data.verified,
                "non_answers": non_answers_of(run),
            }
            for run in comparison.runs
        ],
        "method_differences": method_differences(comparison.runs),
        **calibration_object(comparison.runs[0]),
    }


def _pair_object(comparison: Comparison, pair: Pair) -> dict[str, object]:
    sides = {"first": pair.first, "second": pair.second}
    found = pair.comparison.model_dump(mode="json")
    for name, difference in found["differences"].items():
        difference["adjusted_p"] = pair.adjusted_p.get(name)
        if comparison.pooled:
            difference |= {
                key: comparison.spread(side, name)._asdict() for key, side in sides.items()
            }
    return {
        **{
            key: side.name if comparison.pooled else side.runs[0].manifest.id
            for key, side in sides.items()
        },
        **found,
        "new_misses": None if pair.new_misses is None else [case.id for case in pair.new_misses],
    }


def _group_object(comparison: Comparison, group: Group) -> dict[str, object]:
    found: dict[str, object] = {
        "name": group.name,
        "runs": [run.manifest.id for run in group.runs],
        "metrics": {name: comparison.spread(group, name)._asdict() for name in comparison.metrics},
    }
    if not comparison.by_welch:
        found["intervals"] = group.models[0].scores(comparison.metrics)["intervals"]
    return found


def _heading_blocks(run: ScoredRun) -> list[Block]:
    data = run.manifest.data
    return [
        Line(f"{data.title}, {data.split}: {scored_on(run.run)}", "bold"),
        f"{task_of(run.manifest).terms.gold}: {data.gold_by}",
    ]


def _caveat_blocks(runs: Sequence[ScoredRun]) -> list[Block]:
    task = task_of(runs[0].manifest)
    missing = _each_once(runs, lambda run: map(outcome_counts, filter(None, [non_answers_of(run)])))
    warnings = [Line(warning, "bold yellow") for warning in run_warnings(runs)]
    blocks: list[Block] = ["", *warnings] if warnings else []
    for title, lines in (
        ("The methods differ", method_differences(runs)),
        (task.terms.non_answers_heading, missing),
    ):
        if lines:
            blocks += ["", Line(title, "bold"), *(f"- {line}" for line in lines)]
    return blocks


def _result_blocks(comparison: Comparison) -> list[Block]:
    first, pairs = comparison.runs[0], comparison.pairs
    values = {
        name: [value for group in comparison.groups for value in group.values(name)]
        for name in comparison.metrics
    }
    same = same_as_exact_match(first.manifest.data.taxonomy, values)
    blocks: list[Block] = []
    for pair in pairs:
        blocks += ["", _pair_table(comparison, pair, same), *_pair_notes(pair)]
        if pair.new_misses is not None:
            blocks += ["", new_misses_block(pair.new_misses, first.run, "the clean data")]
    if comparison.pooled:
        blocks += ["", _scores_table(comparison, same)]
    notes = same_as_exact_match_note(same)
    if pairs and comparison.by_welch:
        notes.append(
            "Welch's test covers how the scores vary on these examples, not the choice of "
            "examples. There is no test where a side has one score, or neither side varies."
        )
    elif pairs:
        notes.append(_DETECTABLE)
    if len(pairs) > 1:
        notes.append(
            f"Holm p is corrected across the {len(pairs)} pairs, for each metric by itself."
        )
    advice = [Line(NEEDS_REPEATS, "bold yellow")] if _needs_repeats(comparison) else []
    return [*blocks, "", *advice, *(Line(note, "dim") for note in notes)]


def _scores_table(comparison: Comparison, hidden: Sequence[str]) -> Table:
    titles = run_titles(comparison.runs)

    def cell(group: Group, name: str) -> Cell:
        if not comparison.by_welch:
            return group.models[0].number(name)
        _, mean, sd, lowest, highest = comparison.spread(group, name)
        return f"{mean:.3f}" + (
            "" if sd is None else f" ± {sd:.3f} ({lowest:.3f} to {highest:.3f})"
        )

    rows: list[list[Cell]] = [
        [_title(metric), *(cell(group, name) for group in comparison.groups)]
        for name, metric in comparison.metrics.items()
        if name not in hidden
    ]
    notes = [
        f"{group.name}, {counted(len(group.runs), 'run')}: "
        + "; ".join(
            ", ".join(titles[run.manifest.id] for run in model.runs) for model in group.models
        )
        for group in comparison.groups
    ]
    title = "Mean, standard deviation and range" if comparison.by_welch else MEAN_OF_REPEATS
    return Table(title, ["Metric", *(group.name for group in comparison.groups)], rows, notes)


def _pair_table(comparison: Comparison, pair: Pair, hidden: Sequence[str]) -> Table:
    metrics = pair.first.runs[0].metrics

    def cells(name: str, found: Difference) -> dict[str, Cell]:
        digits = metrics[name].digits
        return {
            "Metric": _title(metrics[name]),
            "First": Number(found.first, digits=digits),
            "Second": Number(found.second, digits=digits),
            DIFFERENCE: Number(found.delta, found.interval, digits),
            "p": p_text(found.p),
            "Holm p": p_text(pair.adjusted_p.get(name)),
            "Detectable": optional_figure(found.detectable),
        }

    columns = ["Metric", *([] if comparison.pooled else ["First", "Second"]), DIFFERENCE, "p"]
    columns += ["Holm p"] if len(comparison.pairs) > 1 else []
    columns += [] if comparison.by_welch else ["Detectable"]
    rows = [cells(*item) for item in pair.comparison.differences.items() if item[0] not in hidden]
    title = f"{pair.first.name} minus {pair.second.name}"
    return Table(
        title + (", by Welch's t-test" if comparison.by_welch else ""),
        columns,
        [[row[column] for column in columns] for row in rows],
    )


def _pair_notes(pair: Pair) -> list[str]:
    found = pair.comparison
    notes = [
        f"Only {side.name} got right: {len(ids):,}"
        + (f" ({name_some(ids, _MOST_IDS)})" if ids else "")
        for side, ids in ((pair.first, found.won), (pair.second, found.lost))
        if ids is not None
    ]
    if found.n and found.unpaired is not None:
        notes.append(f"Paired on {counted(found.n, 'conversation')}.")
    if found.unpaired:
        notes.append(f"Left out, as only one run has a grade for them: {found.unpaired:,}.")
    if any(difference.test == "none" for difference in found.differences.values()):
        notes.append("A cost or latency is known only for a whole run, so it has no test.")
    if "mean_delay" in found.differences:
        notes.append(
            "Each run's delay is over the crises that it caught, so read it beside the misses."
        )
    return notes


def _title(metric: Metric) -> str:
    """Keep, for one label's figure, the spelling that it is asked for by."""
    return metric.name if ":" in metric.name else metric.title
