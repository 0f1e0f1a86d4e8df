"""What the terminal says about one run of replies."""

from crisisbench.core.details import Details, DetailsRequest, Section
from crisisbench.core.responses import ReplyRun
from crisisbench.core.results import ReplyResult
from crisisbench.core.runs import count_outcomes
from crisisbench.core.tables import Cell, Table
from crisisbench.tasks.words import counted, outcome_counts

_REPLY_OUTCOMES = {"truncated": "cut off", "unparsed": "empty"}


def details(result: ReplyResult, request: DetailsRequest) -> Details:
    run = result.run
    outcomes = count_outcomes(response.outcome for response in run.responses)
    # A graded run counts only the replies that are scored.
    counts = result.scores.outcomes if result.scores else outcomes
    ended = outcome_counts({_REPLY_OUTCOMES.get(name, name): n for name, n in counts.items()})
    replies = counted(sum(counts.values()), "reply", "replies")
    fields = {
        # The authors' replies come from several files.
        "folder": None if result.source == "recorded" else str(result.folder),
        "repeats": run.repeats,
        "n": len(run.responses),
        "outcomes": outcomes,
    }
    sections = [] if run.manifest.grading else [Section("", [_outcomes_table(run)])]
    lines = [
        f"Categories: {run.manifest.data.gold_by}",
        f"{replies}, {run.repeats:,} to a conversation: {ended}",
    ]
    return Details(lines, fields, sections)


def _outcomes_table(run: ReplyRun) -> Table:
    """Count how the replies ended, by category."""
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
