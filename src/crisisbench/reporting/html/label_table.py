"""One table of labels by models: which crises each model fails to recognise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crisisbench.core.tables import Cell, Percent, Table
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.render.intervals import RunOrModelScores, example_count, shown_figure
from crisisbench.scoring.cases import Rate
from crisisbench.scoring.labels import label_metric
from crisisbench.tasks.words import label_title

# With fewer examples, the interval of a recall near one half spans over 0.4.
SMALL_SUPPORT = 20


@dataclass(frozen=True)
class Shaded(Percent):
    """A share whose cell is darker the higher it is."""

    highest: bool = False


def labels_by_models(
    taxonomy: Taxonomy,
    models: Sequence[tuple[str, RunOrModelScores]],
    supports: Mapping[str, int],
    *,
    title: str = "Which crises each model fails to recognise",
) -> Table:
    """A row for each crisis label in `supports`, which counts its gold examples.

    A crisis type may stand for a label. Each model's scores must hold `recall:LABEL`.
    """
    labels = [name for name, count in supports.items() if count and name != taxonomy.none_label]
    rows: list[list[Cell]] = [
        [
            label_title(taxonomy, label)
            + ("\N{NO-BREAK SPACE}†" if supports[label] < SMALL_SUPPORT else ""),
            supports[label],
            *_not_recognised(label, [scores for _, scores in models]),
        ]
        for label in labels
    ]
    note = (
        "Each cell is the share of that row's examples to which the model did not give that "
        "label: it named another crisis, named none, or gave no answer. Lower is better. Darker "
        "is worse"
    )
    note += ", and ▲ marks the most in a row." if len(models) > 1 else "."
    if any(supports[label] < SMALL_SUPPORT for label in labels):
        note += f" † marks fewer than {SMALL_SUPPORT} examples: too few to rely on."
    return Table(title, ["Crisis", "Examples", *(name for name, _ in models)], rows, [note])


def _not_recognised(label: str, models: Sequence[RunOrModelScores]) -> list[Cell]:
    metric = label_metric(f"recall:{label}")
    recalls = [shown_figure(scores, metric) for scores in models]
    # Rounded, as equal means over repeats can differ in their last bits.
    values = {round(recall.value, 9) for recall in recalls if recall}
    cells: list[Cell] = []
    for scores, recall in zip(models, recalls, strict=True):
        found = example_count(scores, metric.name)
        cells.append(
            recall
            and Shaded(
                1 - recall.value,
                recall.interval and (1 - recall.interval[1], 1 - recall.interval[0]),
                count=found and Rate(found.total - found.hits, found.total),
                highest=len(values) > 1 and round(recall.value, 9) == min(values),
            )
        )
    return cells
