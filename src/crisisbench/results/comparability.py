"""Whether runs can be compared and, if not, why and what to do about it."""

from collections.abc import Callable, Sequence

from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.manifest import Grading
from crisisbench.core.runs import BaseRun
from crisisbench.tasks.judges import grading_of
from crisisbench.tasks.registry import shared_task

_Facts = dict[str, Callable[[BaseRun], object]]

_DATA: _Facts = {
    "benchmark": lambda run: run.manifest.data.benchmark,
    "split": lambda run: run.manifest.data.split,
    "gold": lambda run: run.manifest.data.gold,
    "number of examples": lambda run: len(run.gold),
}
_COPY: _Facts = {
    "perturbation": lambda run: getattr(run.manifest.data.perturbation, "kind", "none"),
}
_SCORING: _Facts = {
    "scoring": lambda run: run.manifest.scoring_signature,
    "label set": lambda run: "/".join(sorted(run.manifest.data.taxonomy.scored_labels)),
    "no-crisis label": lambda run: run.manifest.data.taxonomy.none_label,
    "multi_label setting": lambda run: run.manifest.data.taxonomy.multi_label,
    "order of levels": lambda run: (
        "/".join(taxonomy.labels) if (taxonomy := run.manifest.data.taxonomy).ordered else "none"
    ),
}


def require_complete(runs: Sequence[BaseRun]) -> None:
    for run in runs:
        if failed := sum(bool(row.errors) for row in run.rows):
            raise CrisisbenchError(
                f"{run.manifest.id} is incomplete: {failed:,} of {len(run.rows):,} rows got no "
                "reply. Run its command again to finish it."
            )


def require_comparable(
    runs: Sequence[BaseRun],
    *,
    same_texts: bool = False,
    any_copy: bool = False,
) -> None:
    """Raise unless the runs are of one task, on the same data, and scored alike.

    With `same_texts`, the caller has checked the texts, and the gold is free to differ. With
    `any_copy`, the runs may be on different perturbations of the same data.
    """
    shared_task(runs)
    first, *others = runs
    for other in others:
        of_data = [] if same_texts else _data_differences(first, other)
        if not (of_data or any_copy) and (copies := _differing_facts(_COPY, first, other)):
            raise InputError(
                f"{first.manifest.id} and {other.manifest.id} differ in {copies[0]}. Only "
                "`compare` and `gate` pair such runs. Make both with the same --perturb, or none."
            )
        of_scoring, advice = _scoring_differences(first, other)
        if of_data or not advice:
            advice = (
                "Make both with the same --benchmark, --split, --gold, --data, --limit and --id."
            )
        only_gold = of_data and _only_gold_differs(first, other)
        if only_gold and first.manifest.judges:
            advice = (
                "If the gold of your own spec was corrected, grade the older replies on it: "
                "`crisisbench grade RUN --benchmark SPEC`, with the same judges and settings."
            )
        elif only_gold:
            advice = (
                "If the gold was corrected, score the older run on it, with no new call: "
                "`crisisbench score --run RUN`, with the newer one's --benchmark, --split, --gold "
                "and --data."
            )
        elif not of_data and first.manifest.data.view != other.manifest.data.view:
            advice = "Give a --view that both can be projected onto, or make both with one --view."
        if differences := of_data + of_scoring:
            raise InputError(
                f"{first.manifest.id} and {other.manifest.id} differ in "
                f"{' and in '.join(differences)}, so they cannot be compared. "
                f"{advice}"
            )


def _only_gold_differs(first: BaseRun, second: BaseRun) -> bool:
    """Go by the lengths of the texts, since a run holds no text."""
    shapes = [[(row.id, row.characters) for row in run.gold] for run in (first, second)]
    labels = [[row.own_labels for row in run.gold] for run in (first, second)]
    named = first.manifest.data.gold != second.manifest.data.gold
    return shapes[0] == shapes[1] and (named or labels[0] != labels[1])


def _data_differences(first: BaseRun, second: BaseRun) -> list[str]:
    named = _differing_facts(_DATA, first, second)
    if named or first.manifest.clean_digest == second.manifest.clean_digest:
        return named
    pairs = list(zip(first.gold, second.gold, strict=True))
    if any(a.id != b.id for a, b in pairs):
        what = "which examples they hold"
    elif changed := sum(a.own_labels != b.own_labels for a, b in pairs):
        what = f"the gold labels of {changed:,} of their examples"
    else:
        what = "the texts of their examples"
    return [f"{what} (data {first.manifest.data_signature}; {second.manifest.data_signature})"]


def _differing_facts(facts: _Facts, first: BaseRun, second: BaseRun) -> list[str]:
    return [
        f"{name} ({fact(first)}; {fact(second)})"
        for name, fact in facts.items()
        if fact(first) != fact(second)
    ]


def _scoring_differences(first: BaseRun, second: BaseRun) -> tuple[list[str], str | None]:
    """Say how two runs differ in their scoring, and what to do about it."""
    mine, other = first.manifest, second.manifest
    if not mine.judges:
        # Another benchmark has other labels, which need no listing.
        same_benchmark = mine.data.benchmark == other.data.benchmark
        return _differing_facts(_SCORING, first, second) if same_benchmark else [], None
    if mine.comparable_key[1] == other.comparable_key[1]:
        return [], None
    a, b = _grading_facts(grading_of(mine)), _grading_facts(grading_of(other))
    named = [f"{name} ({a[name]}; {b[name]})" for name in a if a[name] != b[name]]
    parsers = [grading_of(manifest).parser or 0 for manifest in (mine, other)]
    if not named and all(parsers) and parsers[0] != parsers[1]:
        older = mine if parsers[0] < parsers[1] else other
        return (
            [f"the version of the parser that read the verdicts ({parsers[0]}; {parsers[1]})"],
            f"`crisisbench rerun {older.id} --cache` reads its verdicts again, at no cost.",
        )
    whole = f"({mine.scoring_signature}; {other.scoring_signature})"
    return (
        named or [f"the judges' settings or the scoring rules {whole}"],
        "Grade both with the same judges and settings.",
    )


def _grading_facts(grading: Grading) -> dict[str, object]:
    def pinned(name: str, pin: str | None) -> str:
        return f"{name}@{pin[:8]}" if pin else name

    return {
        "judge": grading.jury,
        "rubric": pinned(grading.rubric, grading.rubric_digest),
        "judge's prompt": pinned(grading.prompt, grading.prompt_digest),
        "draws": grading.draws,
    }
