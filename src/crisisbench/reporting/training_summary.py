"""A trained folder, as text and JSON."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from crisisbench.core.tables import Block, Cell, Line, Number, Table
from crisisbench.models.trained.record import RowCounts, TrainingRecord
from crisisbench.scoring.curves import Curve
from crisisbench.scoring.label_metrics import label_metric
from crisisbench.tasks.classify.curve_tables import curves_object, curves_table
from crisisbench.tasks.words import counted

_METHODS = {"tfidf": "a TF-IDF detector", "encoder": "an encoder", "lora": "a LoRA adapter"}
_SHOWN = ("loss", "exact_match", "micro_f1", "macro_f1", "missed_crisis_rate", "false_alarm_rate")


def training_object(
    record: TrainingRecord, folder: Path, curves: Mapping[str, Curve]
) -> dict[str, object]:
    """What `--json` prints. Keys may be added, but none renamed or removed."""
    return {
        "model": f"trained:{folder}",
        "folder": str(folder),
        "benchmark": record.data.benchmark,
        "labels": record.labels,
        "dropped": sum(record.rows.in_evaluation.values()),
        **record.model_dump(mode="json"),
        "curves": curves_object(curves),
    }


def training_blocks(
    record: TrainingRecord, folder: Path, curves: Mapping[str, Curve]
) -> list[Block]:
    data = record.data
    source = "your own data" if data.custom else f"{data.title}, {data.split}"
    base = "" if record.method == "tfidf" else f" from {record.base}"
    settings = {"seed": record.seed, **record.settings}
    blocks: list[Block] = [
        Line(f"Trained {_METHODS[record.method]}{base} on {source}", "bold"),
        f"Training labels: {data.gold_by}",
        *_row_lines(record.rows),
        "Settings: " + ", ".join(f"{name} {value}" for name, value in settings.items()),
        *_choice_lines(record),
        "",
        _held_out_table(record),
    ]
    if curves:
        blocks += ["", curves_table("Precision against recall, on the held-out rows", curves)]
    if notes := (*record.data.notes, *record.notes):
        blocks += ["", Line("Notes", "bold"), *(f"- {note}" for note in notes)]
    return [*blocks, "", f"Run it with --model {shlex.quote(f'trained:{folder}')}"]


def _row_lines(rows: RowCounts) -> list[Block]:
    parts = [f"{rows.trained:,} trained on", f"{rows.held_out:,} held out"]
    parts += [f"{count:,} dropped as also in {name}" for name, count in rows.in_evaluation.items()]
    for count, why in ((rows.unlabelled, "with no label"), (rows.beyond_limit, "beyond --limit")):
        parts += [f"{count:,} {why}"] if count else []
    lines: list[Block] = [f"{counted(rows.read, 'row')}: {', '.join(parts)}"]
    if rows.unchecked:
        missing = ", ".join(rows.unchecked)
        lines.append(
            Line(f"Not checked against {missing}, which could not be loaded.", "bold yellow")
        )
    return lines


def _choice_lines(record: TrainingRecord) -> list[str]:
    held_out, thresholds = record.held_out, record.thresholds
    lines = []
    if losses := list(held_out.training_losses.values()):
        lines.append(
            f"Training loss went from {losses[0]:.3f} to {losses[-1]:.3f}. Kept step "
            f"{held_out.step:,} of {max(held_out.training_losses):,}, the best on held-out rows."
        )
    if thresholds.labels:
        listed = ", ".join(f"{label} {value:.3f}" for label, value in thresholds.labels.items())
        lines.append(f"Thresholds: {listed}")
    elif thresholds.crisis is not None:
        lines.append(f"A crisis is flagged from a probability of {thresholds.crisis:.3g}.")
    elif "recall_target" in record.settings:
        lines.append("The likeliest label already meets the recall target on the held-out rows.")
    return lines


def _held_out_table(record: TrainingRecord) -> Table:
    scores = record.held_out
    rows: list[list[Cell]] = [
        [label_metric(name).title, Number(scores.metrics[name], scores.intervals.get(name))]
        for name in _SHOWN
        if name in scores.metrics
    ]
    note = "Checkpoints and thresholds are chosen on these rows, so expect less from `eval`."
    return Table("On the held-out rows", ["Metric", "Score [95% interval]"], rows, notes=[note])
