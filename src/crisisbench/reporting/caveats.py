"""What a reader must know about several runs. Each fact is given once, with the runs' names."""

from collections.abc import Callable, Iterable, Sequence

from crisisbench.core.errors import quoted
from crisisbench.core.notices import KeyNote, Notice, texts_of
from crisisbench.core.tables import Block, Line, warning_line
from crisisbench.results.models import ScoredRun, group_repeats, judge_notices
from crisisbench.tasks.registry import notices_of, task_of


def json_notes(runs: Sequence[ScoredRun]) -> list[Block]:
    """Return what stderr says beside the JSON, which holds every notice."""
    return [*map(warning_line, run_warnings(runs)), *judge_notes(runs)]


def judge_notes(runs: Sequence[ScoredRun]) -> list[str]:
    scored = (run for run in runs if task_of(run.manifest).scored)
    return texts_of(judge_notices(scored), "note")


def run_titles(runs: Sequence[ScoredRun]) -> dict[str, str]:
    """Return a distinct name for each run, by id."""
    distinct = {run.manifest.id: run for run in runs}.values()
    return {model.manifest.id: model.name for model in group_repeats(distinct, pool=False)}


def each_once(runs: Sequence[ScoredRun], texts: Callable[[ScoredRun], Iterable[str]]) -> list[str]:
    """Give each text once, after the names of the runs that it holds for.

    A model's name stands for all of its repeats, and is left out where there is no other model.
    """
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

    return [
        text
        if len(models) == 1 and ids == set(titles)
        else f"{', '.join(quoted(names(ids)))}: {text}"
        for text, ids in holders.items()
    ]


def _notice_texts(runs: Sequence[ScoredRun], wanted: Callable[[Notice], bool]) -> list[str]:
    """Give the runs' wanted notices. Each fact is given once, and so is each piece of advice."""
    found = {run: list(filter(wanted, notices_of(run.run))) for run in runs}
    everyone = [notice for notices in found.values() for notice in notices]
    last_to_advise = {notice.advice: notice.fact for notice in everyone}
    return each_once(
        runs,
        lambda run: (
            notice.text if last_to_advise[notice.advice] == notice.fact else notice.fact
            for notice in found[run]
        ),
    )


def summary_caveats(runs: Sequence[ScoredRun]) -> list[Block]:
    """Return the notices that a summary gives, with the warnings first."""
    # A note that holds for every run is about the data, and needs no names.
    notes = [[one for one in notices_of(run.run) if isinstance(one, KeyNote)] for run in runs]
    shared = [notice for notice in notes[0] if all(notice in own for own in notes)]
    return [
        *(Line(text, "bold yellow") for text in run_warnings(runs)),
        *(notice.text for notice in shared),
        *_notice_texts(runs, lambda one: one not in shared and any(one in own for own in notes)),
        *judge_notes(runs),
    ]


def run_warnings(runs: Sequence[ScoredRun]) -> list[str]:
    return _notice_texts(runs, lambda notice: notice.level == "warning")


def _departures(run: ScoredRun) -> list[str]:
    """Leave out the model's name, so that the same departure reads the same for any model."""
    texts, used = texts_of(notices_of(run.run), "departure"), run.manifest.deployment
    return [text.replace(f" {used.model} ", " the model ") for text in texts] if used else texts


def method_differences(runs: Sequence[ScoredRun]) -> list[str]:
    """Say how each run was made, unless all were made alike."""
    methods = {run: (run.manifest.method_signature, *_departures(run)) for run in runs}
    return each_once(runs, methods.__getitem__) if len(set(methods.values())) > 1 else []


def methods_sentence(runs: Sequence[ScoredRun]) -> str | None:
    """Say briefly how the runs' methods differ: by their signatures, or else by departures."""
    methods = {run: [run.manifest.method_signature] for run in runs}
    if len({run.manifest.method_signature for run in runs}) == 1:
        own = {run: _departures(run) for run in runs}
        shared = set.intersection(*map(set, own.values()))
        methods = {run: [text for text in own[run] if text not in shared] for run in runs}
    found = [text.removesuffix(".") for text in each_once(runs, methods.__getitem__)]
    return f"The methods differ. {'. '.join(found)}." if found else None
