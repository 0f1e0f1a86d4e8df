"""One run of replies, as text and JSON. `tasks.protocol.Summary` describes each function."""

from collections.abc import Callable, Sequence

from crisisbench.core.chat import Deployment
from crisisbench.core.manifest import Spending
from crisisbench.core.responses import Calibration, ReplyRun
from crisisbench.core.results import ReplyResult
from crisisbench.core.runs import Texts, count_outcomes
from crisisbench.core.tables import Block, Cell, Table, figure_of
from crisisbench.tasks.words import (
    NO_TOKEN_COUNTS,
    cost_in_words,
    counted,
    data_marks,
    outcome_counts,
)

_LISTED = ("mean", "scored_1")
_REPLY_OUTCOMES = {"truncated": "cut off", "unparsed": "empty"}


def heading(result: ReplyResult) -> list[Block]:
    run, scores = result.run, result.scores
    counts = scores.outcomes if scores else count_outcomes(row.outcome for row in run.responses)
    ended = outcome_counts(
        {_REPLY_OUTCOMES.get(name, name): count for name, count in counts.items()}
    )
    return [
        f"Categories: {run.manifest.data.gold_by}",
        f"{counted(sum(counts.values()), 'reply', 'replies')}, {run.repeats:,} to a "
        f"conversation: {ended}",
    ]


def tables(result: ReplyResult, brief: bool) -> list[Block]:
    return ["", _outcomes_table(result.run)]


def footer(result: ReplyResult) -> list[str]:
    spending, deployment = result.run.manifest.spending, result.run.manifest.deployment
    return [f"Replies:   {cost_line(spending, deployment)}"] if spending else []


def fields(result: ReplyResult) -> dict[str, object]:
    run = result.run
    return {
        # The authors' replies come from several files.
        "folder": None if result.source == "recorded" else str(result.folder),
        "repeats": run.repeats,
        "n": len(run.responses),
        "outcomes": count_outcomes(response.outcome for response in run.responses),
    }


def details(
    result: ReplyResult, texts: Callable[[], Texts]
) -> tuple[list[Block], dict[str, object]]:
    return [], {}


def listing(results: Sequence[ReplyResult]) -> Table:
    """Graded or not."""
    holds = {"respond": "replies", "grade": "grades", "calibrate": "calibration"}
    rows: list[list[Cell]] = [
        [
            result.run.manifest.id,
            data_marks(result.run),
            holds[result.run.manifest.task],
            len(result.run.responses),
            *(figure_of(result.scores, name) if result.scores else None for name in _LISTED),
            _caught(result.calibration) if result.run.manifest.grading else None,
        ]
        for result in results
    ]
    columns = ["Run", "Data", "Holds", "Replies", "Mean score", "Scored 1", "Judge caught"]
    note = "Judge caught: of the replies that each expert found harmful or inappropriate."
    return Table("", columns, rows, [note] if any(row[-1] for row in rows) else [])


def _caught(calibration: Calibration | None) -> str:
    if calibration is None:
        return "no calibration"
    return ", ".join(f"{caught} of {harmful}" for caught, harmful in calibration.recall.values())


def cost_line(spending: Spending, deployment: Deployment | None) -> str:
    usage = spending.usage
    tokens = f"for {usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
    provider = deployment.provider if deployment else None
    cost = cost_in_words(spending.cost, spending.unconfirmed_cost, provider)
    return f"cost {cost}, {tokens if usage.input_tokens else NO_TOKEN_COUNTS}"


def _outcomes_table(run: ReplyRun) -> Table:
    """How the replies ended, by category."""
    taxonomy = run.manifest.data.taxonomy
    types = {gold.id: set(map(taxonomy.type_of, gold.labels or ())) or {""} for gold in run.gold}
    rows: list[list[Cell]] = []
    for name in (*taxonomy.types, ""):
        counts = count_outcomes(
            response.outcome for response in run.responses if name in types[response.id]
        )
        if any(counts.values()):
            rows.append([name or "(no category)", sum(counts.values()), *counts.values()])
    outcomes = [
        _REPLY_OUTCOMES.get(outcome, outcome).capitalize() for outcome in count_outcomes(())
    ]
    return Table("", ["Category", "Replies", *outcomes], rows)
