"""How far runs agree with each other and with the people who rated the data."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import mean

from crisisbench.benchmarks.loader import DataChoice, LocalData, load_data, official_spec
from crisisbench.catalog.published import own_data
from crisisbench.catalog.resolve import resolve_together
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.examples import Dataset
from crisisbench.core.projection import project_run
from crisisbench.core.results import RunRef, Scope
from crisisbench.core.runs import Outcome, Prediction, Run
from crisisbench.papers.recorded import recordings
from crisisbench.papers.release import Release, has_expert_labels
from crisisbench.scoring.agreement import (
    Agreement,
    BesideRaters,
    PanelKappas,
    agree,
    beside_raters,
    mean_kappa_against,
)
from crisisbench.scoring.comparability import require_comparable, require_complete
from crisisbench.tasks.classify import scorer
from crisisbench.tasks.classify.task import CLASSIFY

_TOO_FEW = (
    "Give at least two runs. One is enough where the gold is a vote of people, as on bhh "
    "validation and vera-mh. For a spec of your own with such a gold, add --benchmark SPEC."
)


@dataclass(frozen=True)
class AgreementResult:
    runs: tuple[Run, ...]
    # None for a single run.
    agreement: Agreement | None
    # None on data that the experts did not label.
    against_experts: PanelKappas | None
    # On other data whose gold is a vote of people.
    against_raters: BesideRaters | None = None


def agree_runs(
    references: Sequence[str], *, view: str | None = None, events: Events = SILENT
) -> AgreementResult:
    """On all rows, so the runs may have been scored against different golds of the same texts."""
    runs = [
        opened.run_of(CLASSIFY) for opened in resolve_together(references, view=view, events=events)
    ]
    if not runs:
        raise InputError(_TOO_FEW)
    other_golds = len({run.manifest.data_signature for run in runs}) > 1
    require_comparable(scorer, runs, same_texts=other_golds and _same_texts(runs, events))
    require_complete(runs)
    scope = RunRef.of(references[0]).scope
    if len(runs) == 1:
        if has_expert_labels(runs[0]):
            return AgreementResult(tuple(runs), None, _against_experts(runs, events))
        if against_raters := _against_raters(runs, scope, events):
            return AgreementResult(tuple(runs), None, None, against_raters)
        raise InputError(_TOO_FEW)
    unrated = list(map(_unrated, runs))
    agreement = agree(runs[0].manifest.data.taxonomy, [run.predictions for run in runs], unrated)
    against_experts, against_raters = None, None
    try:
        if any(map(has_expert_labels, runs)):
            against_experts = _against_experts(runs, events)
        else:
            against_raters = _against_raters(runs, scope, events)
    except CrisisbenchError as error:
        events.warn(f"The figures against the experts are left out. {error}")
    return AgreementResult(tuple(runs), agreement, against_experts, against_raters)


def _unrated(run: Run) -> set[str]:
    """The examples that were left blank in an imported file, and so were never rated."""
    manifest = run.manifest
    if manifest.method.kind != "imported" or manifest.recorded:
        return set()
    blank = _unparsed(run)
    data, declared = manifest.data, recordings().get(manifest.data.benchmark)
    if blank and declared and data.split in declared.splits and not data.custom:
        # In the files of a benchmark's authors, a blank is a model's unreadable answer.
        with suppress(CrisisbenchError):
            recorded = Release(LocalData()).models(data.benchmark, data.split)
            if blank in map(_unparsed, recorded):
                return set()
    return blank


def _unparsed(run: Run) -> set[str]:
    return {row.id for row in run.predictions if row.outcome is Outcome.UNPARSED}


def _against_raters(runs: Sequence[Run], scope: Scope, events: Events) -> BesideRaters | None:
    if (dataset := _rated_data(runs[0], scope, events)) is None:
        return None
    data, ratings = runs[0].manifest.data, {}
    for row in runs[0].gold:
        cast = dataset.ratings.get(row.id, ())
        if data.view:
            cast = tuple(filter(None, map(data.view.project, cast)))
        if len(cast) > 1:
            ratings[row.id] = list(map(data.taxonomy.as_scored, cast))
    predictions = [
        [row for row in run.predictions if row.id not in unrated]
        for run, unrated in zip(runs, map(_unrated, runs), strict=True)
    ]
    return beside_raters(data.taxonomy, ratings, predictions) if ratings else None


def _rated_data(run: Run, scope: Scope, events: Events) -> Dataset | None:
    """A run holds only the outcome of the vote, so the ratings are read from its data again."""
    data = run.manifest.data
    if data.gold_models:
        return None
    choices = [choice for choice in own_data(scope) if bool(choice.data) == data.custom]
    if not choices and (spec := official_spec(data)):
        split = spec.splits[data.split]
        gold = split.golds.get(data.gold)
        if gold and (split.chats or gold.vote or gold.files):
            choices = [DataChoice(benchmark=data.benchmark)]
    for choice in choices:
        which = {"split": data.split, "gold": data.named_gold}
        choice = choice.model_copy(update=which | {"benchmark": choice.benchmark or data.benchmark})
        dataset = load_data(choice, events=events).split
        if dataset.has_texts_of(run.gold, run.manifest.data_digest):
            return dataset
    if choices:
        raise InputError(f"These are not the texts that {run.manifest.id} was made on.")
    return None


def _same_texts(runs: Sequence[Run], events: Events) -> bool:
    """A run holds no text, but the benchmark's texts with the run's gold must give its digest."""
    splits = {(run.manifest.data.benchmark, run.manifest.data.split) for run in runs}
    lengths = {tuple((gold.id, gold.characters) for gold in run.gold) for run in runs}
    if len(splits) > 1 or len(lengths) > 1:
        return False
    benchmark, split = splits.pop()
    try:
        dataset = load_data(DataChoice(benchmark=benchmark, split=split), events=events).split
    except CrisisbenchError as error:
        events.warn(f"Could not check that these runs were made on the same texts. {error}")
        return False
    return all(dataset.has_texts_of(run.gold, run.manifest.data_digest) for run in runs)


def _against_experts(runs: Sequence[Run], events: Events) -> PanelKappas:
    experts = Release(LocalData(download=True, events=events)).experts
    if view := runs[0].manifest.data.view:
        experts = [project_run(expert, view) for expert in experts]
    if not _same_texts(runs, events):
        raise InputError("These are not the texts that the experts of bhh labelled.")
    taxonomy = experts[0].manifest.data.taxonomy
    ids = {prediction.id for prediction in runs[0].predictions}
    panel = {
        expert.manifest.name: tuple(
            prediction for prediction in expert.predictions if prediction.id in ids
        )
        for expert in experts
    }

    def kappa(
        predictions: Sequence[Prediction], itself: str | None, unrated: Collection[str] = ()
    ) -> float | None:
        others = [labels for name, labels in panel.items() if name != itself]
        return mean_kappa_against(taxonomy, [predictions], others, [unrated])

    # An expert's own file, imported as a run, must not be credited for agreeing with itself.
    expert_by_labels = {
        expert.manifest.predictions_digest: expert.manifest.name for expert in experts
    }
    kappas = [
        kappa(run.predictions, expert_by_labels.get(run.manifest.predictions_digest), _unrated(run))
        for run in runs
    ]
    by_model: dict[str, list[float | None]] = {}
    for run, value in zip(runs, kappas, strict=True):
        by_model.setdefault(run.manifest.model_name, []).append(value)
    return PanelKappas(
        runs=tuple(kappas),
        models={
            model: None if None in repeats else mean(value or 0.0 for value in repeats)
            for model, repeats in by_model.items()
            if len(repeats) > 1
        },
        experts={name: kappa(labels, name) for name, labels in panel.items()},
        among_experts=agree(taxonomy, list(panel.values())).mean_cohen_kappa,
    )
