"""A comparison of runs, models or groups, as text and JSON."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from crisisbench.core.errors import name_some, quoted
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import Metric, Role
from crisisbench.core.spending import SPENDING_METRICS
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
from crisisbench.reporting.caveats import (
    each_once,
    judge_notes,
    method_differences,
    methods_sentence,
    run_titles,
    run_warnings,
)
from crisisbench.reporting.summary import scored_on
from crisisbench.results.comparison import Comparison, Group, Pair, non_answers_of
from crisisbench.results.models import ScoredRun, judge_notices
from crisisbench.results.ranking import in_sentence
from crisisbench.scoring.pairing import ENOUGH_REPEATS, LEVEL
from crisisbench.scoring.regressions import Reason, Regression
from crisisbench.tasks.registry import task_of
from crisisbench.tasks.words import and_list, counted, outcome_counts

DIFFERENCE = "Difference [95% interval]"
NEEDS_REPEATS = (
    "Where p is empty, the runs differ, but they are too few to show whether the models do. "
    f"Give each model at least {ENOUGH_REPEATS} repeats."
)
_DETECTABLE = (
    "Detectable is the smallest true difference that would give p < 0.05 four times in five."
)
_MOST_IDS = 3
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
    """Give the result first. Only the main metrics are printed."""
    warnings, notes = comparison_warnings(comparison), judge_notes(comparison.runs)
    metrics, run = comparison.main, comparison.runs[0]
    data, terms = run.manifest.data, task_of(run.manifest).terms
    blocks: list[Block] = [
        *(Line(sentence, "bold") for sentence in _verdict(comparison, metrics)),
        f"{data.title}, {data.split}: {scored_on(run.run)}. {terms.gold}: {data.gold_by}.",
        *(Line(warning, "bold yellow") for warning in warnings),
        *_result_blocks(comparison, metrics),
        "",
        *_caveats(comparison.runs),
        *notes,
        *(Line(note, "dim") for note in _legend(comparison, metrics)),
    ]
    return Output(
        _as_json(comparison) | {"warnings": warnings},
        blocks,
        json_notes=[*map(warning_line, warnings), *notes],
    )


def comparison_warnings(comparison: Comparison) -> list[str]:
    return run_warnings(comparison.runs) + ([NEEDS_REPEATS] if _needs_repeats(comparison) else [])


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
    terms = task_of(run.manifest).terms
    reasons = {**_REASONS, **terms.reasons}
    rows: list[list[Cell]] = [
        [case.id, reasons[case.reason], gold[case.id], case.answer] for case in cases
    ]
    return Table(title, ["Id", "What went wrong", terms.gold, terms.answer], rows)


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


def _winner(pair: Pair, metric: Metric) -> Group | None:
    """Return the side that is better by more than chance would explain, if either is."""
    if pair.adjusted_p.get(metric.name, 1) >= LEVEL:
        return None
    delta = pair.comparison.differences[metric.name].delta
    return pair.first if metric.sort_key(delta) < 0 else pair.second


def _sort_key(group: Group, metric: Metric) -> float:
    values = group.values(metric.name)
    return metric.sort_key(fmean(values)) if values else math.inf


def _verdict(comparison: Comparison, metrics: Sequence[Metric]) -> Iterator[str]:
    """Say who wins on the first metric."""
    lead, pairs = metrics[0], comparison.pairs
    if not pairs:
        return
    subject = pairs[0].first
    name = subject.name
    if any(pair.first is not subject for pair in pairs):
        # Of all the pairs, those of the best one answer the question.
        subject = min(comparison.groups, key=lambda group: _sort_key(group, lead))
        name = f"{subject.name} has the best score. It"
    outcomes = defaultdict[str, list[str]](list)
    for pair in (pair for pair in pairs if subject is pair.first or subject is pair.second):
        if winner := _winner(pair, lead):
            verb = "beats" if winner is subject else "loses to"
        else:
            tested = lead.name in pair.adjusted_p
            verb = "cannot be told apart from" if tested else "could not be tested against"
        outcomes[verb].append((pair.second if subject is pair.first else pair.first).name)
    clauses = [f"{verb} {name_some(quoted(names))}" for verb, names in outcomes.items()]
    sentence = f"On {in_sentence(lead)}, {name} {'. It '.join(clauses)}."
    yield " ".join([sentence, *(_other_wins(pairs[0], metrics) if len(pairs) == 1 else ())])


def _other_wins(pair: Pair, metrics: Sequence[Metric]) -> Iterator[str]:
    """Name the loser's gains, and the winner's on the error that does the most harm."""
    lead, *others = metrics
    winner = _winner(pair, lead)
    for side in sorted((pair.first, pair.second), key=lambda side: side is not winner):
        won = [metric for metric in others if _winner(pair, metric) is side]
        if side is winner:
            won = [metric for metric in won if metric.role is Role.WORST_ERROR]
        if won:
            better = "also better" if side is winner else "better"
            yield f"{side.name} is {better} on {and_list(list(map(in_sentence, won)))}."


def _caveats(runs: Sequence[ScoredRun]) -> list[str]:
    heading = task_of(runs[0].manifest).terms.non_answers_heading
    missing = each_once(runs, lambda run: map(outcome_counts, filter(None, [non_answers_of(run)])))
    sentences = [f"{heading}. {'. '.join(missing)}." if missing else None, methods_sentence(runs)]
    return list(filter(None, sentences))


def _result_blocks(comparison: Comparison, metrics: Sequence[Metric]) -> list[Block]:
    pairs = comparison.pairs
    blocks: list[Block] = []
    if len(pairs) == 1:
        rows = {_title(metric): (pairs[0], metric) for metric in metrics}
        table = _differences_table(comparison, _pair_name(pairs[0]), "Metric", rows)
        blocks += ["", table, *_pair_notes(pairs[0])]
    elif pairs:
        for metric in metrics:
            rows = {_pair_name(pair): (pair, metric) for pair in pairs}
            blocks += ["", _differences_table(comparison, "", _title(metric), rows)]
        blocks += [
            f"{_pair_name(pair)}: {_unpaired_note(pair)}"
            for pair in pairs
            if pair.comparison.unpaired
        ]
    for pair in pairs:
        if pair.new_misses is not None:
            run = comparison.runs[0].run
            blocks += ["", new_misses_block(pair.new_misses, run, "the clean data")]
    if comparison.pooled:
        blocks += ["", _scores_table(comparison, metrics)]
    return blocks


def _legend(comparison: Comparison, metrics: Sequence[Metric]) -> Iterator[str]:
    pairs, names = comparison.pairs, {metric.name for metric in metrics}
    if pairs and comparison.by_welch:
        yield (
            "Welch's t-test covers how the scores vary on these examples, not the choice of "
            "examples. There is no test where a side has one score, or neither side varies."
        )
    elif pairs:
        yield _DETECTABLE
    if len(pairs) > 1:
        yield f"Holm p is corrected across the {len(pairs)} pairs, for each metric by itself."
    if pairs and names & SPENDING_METRICS.keys():
        yield "A cost or latency is known only for a whole run, so it has no test."
    if pairs and "mean_delay" in names:
        yield "Each run's delay is over the crises that it caught, so read it beside the misses."
    if hidden := len(comparison.metrics) - len(metrics):
        yield f"--json has {counted(hidden, 'more metric')}, and --metric NAME prints any of them."


def _scores_table(comparison: Comparison, metrics: Sequence[Metric]) -> Table:
    titles, groups = run_titles(comparison.runs), comparison.groups

    def cell(group: Group, name: str) -> Cell:
        if not comparison.by_welch:
            return group.models[0].number(name)
        _, mean, sd, lowest, highest = comparison.spread(group, name)
        return f"{mean:.3f}" + (
            "" if sd is None else f" ± {sd:.3f} ({lowest:.3f} to {highest:.3f})"
        )

    rows: list[list[Cell]] = [
        [_title(metric), *(cell(group, metric.name) for group in groups)] for metric in metrics
    ]
    columns = ["Metric", *(f"{one.name}, {counted(len(one.runs), 'run')}" for one in groups)]
    if not comparison.by_welch:
        return Table(MEAN_OF_REPEATS, columns, rows)
    members = [
        f"{group.name}: {', '.join(titles[run.manifest.id] for run in group.runs)}"
        for group in groups
    ]
    return Table("Mean, standard deviation and range", columns, rows, members)


def _pair_name(pair: Pair) -> str:
    return f"{pair.first.name} minus {pair.second.name}"


def _differences_table(
    comparison: Comparison, title: str, heading: str, rows: Mapping[str, tuple[Pair, Metric]]
) -> Table:
    def cells(pair: Pair, metric: Metric) -> dict[str, Cell]:
        if (found := pair.comparison.differences.get(metric.name)) is None:
            return {}
        return {
            "First": Number(found.first, digits=metric.digits),
            "Second": Number(found.second, digits=metric.digits),
            DIFFERENCE: Number(found.delta, found.interval, metric.digits),
            "p": p_text(found.p),
            "Holm p": p_text(pair.adjusted_p.get(metric.name)),
            "Detectable": optional_figure(found.detectable),
        }

    columns = [*([] if comparison.pooled else ["First", "Second"]), DIFFERENCE]
    columns += ["Holm p" if len(comparison.pairs) > 1 else "p"]
    columns += [] if comparison.by_welch else ["Detectable"]
    listed: list[list[Cell]] = [
        [name, *map(cells(*row).get, columns)] for name, row in rows.items()
    ]
    return Table(title, [heading, *columns], listed)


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
        notes.append(_unpaired_note(pair))
    return notes


def _unpaired_note(pair: Pair) -> str:
    conversations = counted(pair.comparison.unpaired or 0, "conversation")
    return f"The test leaves out {conversations} for which only one run has a grade."


def _title(metric: Metric) -> str:
    """Keep, for one label's figure, the spelling that it is asked for by."""
    return metric.name if ":" in metric.name else metric.title
