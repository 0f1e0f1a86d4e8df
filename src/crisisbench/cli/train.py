"""The Train panel: label, train and curves."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crisisbench.api import train as api
from crisisbench.cli.commands import (
    AsJson,
    RunArgument,
    Settings,
    call,
    with_flags_of,
)
from crisisbench.cli.output import print_blocks, print_either, print_json, say
from crisisbench.cli.usage import INTERRUPTED
from crisisbench.settings.training import TrainSettings

if TYPE_CHECKING:
    from crisisbench.training.job import TrainingStep

_SECONDS_BETWEEN_LINES = 10.0


@with_flags_of(api.try_label)
def label_command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The corpus: CSV, JSON Lines or Parquet.")
    ],
    settings: Settings,
    as_json: AsJson = False,
) -> None:
    """Label a corpus by a vote of models, as training data."""
    from crisisbench.reporting.labelled import Labelled, labelled_blocks, labelled_object
    from crisisbench.reporting.previews import labelling_blocks, labelling_object
    from crisisbench.tasks.words import counted

    outcome, out = call(api.try_label, file, **settings), Path(settings["out"])
    if not isinstance(outcome, Labelled):
        print_either(labelling_object(outcome), labelling_blocks(outcome), as_json=as_json)
        return
    if card := outcome.card:
        print_either(
            labelled_object(outcome, card, out),
            labelled_blocks(outcome, card, out),
            as_json=as_json,
        )
    if outcome.error:
        say(f"Error: {outcome.error}", "red")
        if card:
            say(f"{counted(card.pending, 'post')} pending. Run the same command again to resume.")
        raise typer.Exit(outcome.error.exit_status)


class _StepLines:
    """Prints training progress every few seconds, and at each checkpoint."""

    def __init__(self) -> None:
        self._started = self._shown = 0.0
        self._losses: list[float] = []

    def __call__(self, step: "TrainingStep") -> None:
        now, place = time.monotonic(), f"Step {step.done:,}/{step.total:,}"
        if step.held_out_loss is not None:
            say(f"{place}: held-out loss {step.held_out_loss:.3f}")
        elif step.loss is None:
            self._started = now
            say(f"Resuming from step {step.done:,}." if step.done else place)
        else:
            self._losses.append(step.loss)
            if now - self._shown >= _SECONDS_BETWEEN_LINES:
                pace = (now - self._started) / (step.done - step.first)
                loss, left = sum(self._losses) / len(self._losses), pace * (step.total - step.done)
                say(f"{place}: loss {loss:.3f}, {pace:.1f} s each, {left / 60:,.1f} min left")
                self._shown, self._losses = now, []


@with_flags_of(api.train, TrainSettings)
def train_command(settings: Settings, as_json: AsJson = False) -> None:
    """Train a TF-IDF or encoder detector, or a LoRA adapter for a chat model."""
    from crisisbench.reporting.training_summary import training_blocks, training_object

    try:
        trained = call(api.train_in_process, _StepLines(), **settings)
    except KeyboardInterrupt:
        say("Interrupted. Run the same command again to resume from the last checkpoint.")
        raise typer.Exit(INTERRUPTED) from None
    if trained is None:
        return
    if trained.reused:
        say(f"{settings['out']} already holds this training. Add --overwrite to train again.")
    parts = trained.record, trained.folder, trained.curves
    print_either(training_object(*parts), training_blocks(*parts), as_json=as_json)


@with_flags_of(api.curves)
def curves_command(run: RunArgument, settings: Settings, as_json: AsJson = False) -> None:
    """Show precision against recall, for a run of a detector that gives scores."""
    from crisisbench.tasks.classify.curve_tables import curves_object, curves_table

    scored, by_label = call(api.curves, run, **settings)
    manifest = scored.manifest
    if as_json:
        print_json({"run": manifest.id, "curves": curves_object(by_label)})
    else:
        title = f"{manifest.name} on {manifest.data.title}, {manifest.data.split}"
        print_blocks([curves_table(title, by_label), f"Gold labels: {manifest.data.gold_by}"])
