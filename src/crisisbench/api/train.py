"""Labelling a corpus, and training a detector."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, overload

from crisisbench.api.calls import (
    RunLike,
    as_list,
    as_path,
    events,
    optional_output,
    paths_as_text,
    public,
    reference,
)
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.settings.groups import DryRun, LabelSettings
from crisisbench.settings.option import Option, PathLike
from crisisbench.settings.runs import RunSettings

if TYPE_CHECKING:
    from crisisbench.core.runs import Run
    from crisisbench.reporting.labelled import Labelled
    from crisisbench.reporting.previews import LabellingPreview
    from crisisbench.scoring.curves import Curve
    from crisisbench.training.job import TrainingStep
    from crisisbench.workflows.train import Trained


@overload
def label(
    file: PathLike,
    models: str | Sequence[str],
    *,
    out: PathLike,
    dry_run: Literal[False] = False,
    **settings: Unpack[LabelSettings],
) -> "Labelled": ...
@overload
def label(
    file: PathLike,
    models: str | Sequence[str],
    *,
    out: PathLike,
    dry_run: Literal[True],
    **settings: Unpack[LabelSettings],
) -> "LabellingPreview": ...
@public
def label(
    file: PathLike,
    models: str | Sequence[str],
    *,
    out: PathLike,
    dry_run: bool = False,
    **settings: Unpack[LabelSettings],
) -> "Labelled | LabellingPreview":
    """Have models label a file of posts, into the folder `out`."""
    from crisisbench.reporting.labelled import Labelled

    outcome = try_label(file, as_list(models), out=out, dry_run=dry_run, **settings)
    if isinstance(outcome, Labelled) and outcome.error:
        raise outcome.error
    return outcome


def try_label(
    file: PathLike,
    models: Annotated[Sequence[str], Option("A model that votes. Repeatable.", flags="--model -m")],
    *,
    out: Annotated[PathLike, Option("The folder to write, or to resume in.", metavar="DIR")],
    dry_run: DryRun = False,
    **settings: Unpack[LabelSettings],
) -> "Labelled | LabellingPreview":
    """If posts are left pending, this returns what was labelled, with the error."""
    from crisisbench.api import records
    from crisisbench.runner.cluster import Cluster
    from crisisbench.workflows.label.corpus import Corpus
    from crisisbench.workflows.label.ensemble import Labelling, label_corpus, preview_labelling

    cluster = None
    if settings.get("ray_workers") is not None:
        cluster = records.build(Cluster, settings)
    elif settings.get("ray_address") is not None or settings.get("gpus_per_worker") is not None:
        raise InputError("--ray-address and --gpus-per-worker need --ray-workers.")
    labelling = records.build(
        Labelling,
        settings,
        corpus=records.build(Corpus, settings, file=as_path(file)),
        models=models,
        out=out,
        decoding=records.benchmark_decoding(settings),
        label_map=records.label_map(settings.get("label_map")),
        cluster=cluster,
    )
    if dry_run:
        return preview_labelling(labelling, limits=records.limits(settings), events=events())
    return label_corpus(labelling, limits=records.limits(settings), events=events())


@public
def train(
    *,
    out: Annotated[
        PathLike, Option("The folder to write, which trained:DIR then runs.", metavar="DIR")
    ],
    config: Annotated[
        PathLike | None, Option("A shipped config's name, or a YAML file. Flags win over it.")
    ] = None,
    overwrite: Annotated[bool, Option("Replace what `train` wrote there before.")] = False,
    **settings: object,
) -> "Trained":
    """Train a detector into the folder `out`. `settings` are the keys of a training config."""
    trained = train_in_process(
        lambda _: None, out=out, config=config, overwrite=overwrite, **settings
    )
    if trained is None:
        raise CrisisbenchError("To train on several processes, launch `crisisbench train`.")
    return trained


def train_in_process(
    on_step: "Callable[[TrainingStep], None]",
    /,
    *,
    out: PathLike,
    config: PathLike | None,
    overwrite: bool,
    **settings: Any,
) -> "Trained | None":
    """This process's part of a training. Of several, all but the first get None."""
    from crisisbench.workflows.train import plan_training, train

    plan = plan_training(None if config is None else str(config), paths_as_text(settings), events())
    return train(plan, Path(out), overwrite=overwrite, events=events(), on_step=on_step)


def curves(
    run: RunLike,
    *,
    out: Annotated[
        PathLike | None, Option("Write every point to this CSV file.", metavar="FILE")
    ] = None,
    **settings: Unpack[RunSettings],
) -> "tuple[Run, dict[str, Curve]]":
    """The run, and each label's precision-recall curve."""
    from crisisbench.tasks.registry import warnings_of
    from crisisbench.workflows.curves import run_curves

    scored, by_label = run_curves(reference(run, settings), out=optional_output(out))
    for warning in warnings_of(scored):
        events().warn(warning)
    return scored, by_label
