"""What an ablation's caption concludes: whether the models rank alike in every arm."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from crisisbench.core.errors import name_some, quoted
from crisisbench.results.models import ARM_SEPARATOR, ModelResult
from crisisbench.results.ranking import beats, in_sentence
from crisisbench.results.table_rows import TableRows, publication_of
from crisisbench.scoring.pairing import LEVEL
from crisisbench.store.upgrade import shots_version
from crisisbench.tasks.words import and_list

_MOST_PAIRS = 3


def ranking_across_arms(
    rows: TableRows, arms: Sequence[tuple[ModelResult, list[str]]], metric: str
) -> str:
    """Say whether any two models change places, and whether the paired test bears that out."""
    by, show = rows.metric(metric), rows.declared.display_name
    scored: dict[str, dict[str, ModelResult]] = {}
    for model, (name, *parts) in arms:
        if model.estimate(metric):
            scored.setdefault(show(name), {})[ARM_SEPARATOR.join(parts)] = model
    # For each two models that share several arms, their results in each of those.
    pairs = {
        (one, other): [(scored[one][arm], scored[other][arm]) for arm in shared]
        for one, other in combinations(sorted(scored), 2)
        if len(shared := sorted(scored[one].keys() & scored[other].keys())) > 1
    }
    if not pairs:
        return ""
    subject = f"The ranking by {in_sentence(by)}"
    swapped = {
        names: own
        for names, own in pairs.items()
        if any(beats(a, b, by) for a, b in own) and any(beats(b, a, by) for a, b in own)
    }
    if not swapped:
        tied = any(beats(a, b, by) == beats(b, a, by) for own in pairs.values() for a, b in own)
        ties = ", though some have equal scores" if tied else ""
        return f"{subject} holds across the arms: no two models change places{ties}."
    gaps = iter(rows.folder.gaps([pair for own in swapped.values() for pair in own], metric))
    real, undecided = [], False
    for names, own in swapped.items():
        found = [next(gaps) for _ in own]
        undecided |= any(gap is None or gap.p is None for gap in found)
        signs = {gap.delta > 0 for gap in found if gap and gap.p is not None and gap.p < LEVEL}
        if len(signs) > 1:
            real.append(names)
    if real:
        tested = f"For {_listed(real)}, each is significantly ahead in some arm"
    elif undecided:
        tested = "Not every reversal could be tested, and none was significant in both directions"
    else:
        tested = "No reversal is significant in both directions"
    return (
        f"{subject} does not hold across the arms: {_listed(swapped)} change places. {tested} "
        "(paired tests, with Holm's correction)."
    )


def _listed(pairs: Iterable[tuple[str, str]]) -> str:
    return name_some((and_list(quoted(pair)) for pair in pairs), _MOST_PAIRS, "; ")


def shots_by_prompt(models: Sequence[ModelResult]) -> str:
    """Warn of runs from when a prompt's length decided which shots were drawn."""
    drawn = {
        (method.shots, method.prompt_digest)
        for model in models
        if (method := model.manifest.method).shots
        and shots_version(publication_of(model.runs[0]).recipe) == 1
    }
    if len(drawn) == len({count for count, _ in drawn}):
        return ""
    return "An earlier release drew the shots for each arm apart, so they may differ between arms."
