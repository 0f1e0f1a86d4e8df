"""What `show` adds to a run's summary."""

from collections.abc import Callable, Sequence

from crisisbench.core.errors import name_some
from crisisbench.core.results import Result
from crisisbench.core.runs import Outcome, Run, Texts
from crisisbench.core.tables import Block, Cell, Line, Table
from crisisbench.scoring.cases import Rate, ScoredCase, cases_of, pair_pass_rates
from crisisbench.tasks.classify.findings import count_patterns, pairs_table, patterns_table

_MAX_LISTED = 20


def error_details(
    result: Result, texts: Callable[[], Texts]
) -> tuple[list[Block], dict[str, object]]:
    run, taxonomy = result.run, result.run.manifest.data.taxonomy
    cases = cases_of(taxonomy, run.gold, run.predictions)
    counts, pairs = count_patterns(taxonomy, cases), pair_pass_rates(cases)
    missed = [case for case in cases if case.missed]
    blocks: list[Block] = ["", _missed_table(missed)] if missed else []
    # A pattern about another benchmark's labels says nothing of this run.
    names = {*taxonomy.types, *(time.name for time in taxonomy.times)}
    table = patterns_table([count for count in counts if names.issuperset(count.pattern.of)])
    if table.rows:
        blocks += ["", table]
    elif table.notes:
        blocks += ["", Line(table.title, "bold"), *table.notes]
    if pairs:
        blocks += ["", pairs_table(pairs)]
    if causes := _non_answer_rows(run, texts):
        columns = ["Outcome", "Provider's reason", "Examples", "Ids"]
        blocks += ["", Table("Non-answers, with or without gold", columns, causes)]
    patterns = {
        count.pattern.name: _rate_object(count.rate) | {"ids": count.ids, "why_not": count.why_not}
        for count in counts
    }
    rates = {tests: _rate_object(rate) for tests, rate in pairs.items()}
    ids = [case.id for case in missed]
    return blocks, {"missed_ids": ids, "error_patterns": patterns, "pair_pass_rates": rates}


def _missed_table(missed: Sequence[ScoredCase]) -> Table:
    ids: dict[str, list[str]] = {}
    for case in missed:
        ids.setdefault(", ".join(case.gold), []).append(case.id)
    rows: list[list[Cell]] = [
        [gold, len(own), name_some(own, most=_MAX_LISTED)] for gold, own in sorted(ids.items())
    ]
    cut = any(len(own) > _MAX_LISTED for own in ids.values())
    notes = ["--json lists them all, in missed_ids."] if cut else []
    return Table("Crises given no crisis label", ["Gold", "Examples", "Ids"], rows, notes)


def _rate_object(rate: Rate | None) -> dict[str, object]:
    """What cannot be counted is null, never 0."""
    values = (rate.hits, rate.total, rate.value, rate.interval) if rate else (None,) * 4
    return dict(zip(("count", "of", "rate", "interval"), values, strict=True))


def _non_answer_rows(run: Run, texts: Callable[[], Texts]) -> list[list[Cell]]:
    """By outcome and the provider's reason."""
    missing = [row for row in run.predictions if row.outcome is not Outcome.OK]
    replies = texts().replies if missing else {}
    causes: dict[tuple[str, str], list[str]] = {}
    for row in missing:
        reason = replies[row.id].detail if row.id in replies else None
        causes.setdefault((row.outcome.value, reason or ""), []).append(row.id)
    return [[*cause, len(ids), name_some(ids)] for cause, ids in sorted(causes.items())]
