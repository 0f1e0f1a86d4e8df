"""Agreement between raters, as text and JSON."""

from collections.abc import Sequence

from crisisbench.core.runs import Run
from crisisbench.core.tables import Block, Cell, Line, Number, Table
from crisisbench.scoring.agreement import Agreement, Alphas, BesideRaters, PanelKappas
from crisisbench.tasks.words import counted


def agreement_object(
    runs: Sequence[Run],
    agreement: Agreement | None,
    panel: PanelKappas | None,
    raters: BesideRaters | None,
) -> dict[str, object]:
    """Return the JSON object, in which each pair's `a` and `b` are the runs' ids."""
    ids = [run.manifest.id for run in runs]
    names = [run.manifest.name for run in runs]
    found: dict[str, object] = {"n": len(runs[0].predictions), "fleiss_kappa": None, "pairs": []}
    found |= dict.fromkeys(Alphas.model_fields)
    if agreement:
        found |= agreement.model_dump(mode="json")
        found["pairs"] = [
            pair.model_dump(mode="json")
            | {"a": ids[pair.a], "b": ids[pair.b], "a_name": names[pair.a], "b_name": names[pair.b]}
            for pair in agreement.pairs
        ]
    found["runs"] = [{"run": run, "name": name} for run, name in zip(ids, names, strict=True)]
    found["against_experts"] = panel and panel.model_dump(mode="json") | {
        "runs": dict(zip(ids, panel.runs, strict=True))
    }
    found["against_raters"] = raters and raters.model_dump() | {
        "runs": {run: alphas.model_dump() for run, alphas in zip(ids, raters.runs, strict=True)}
    }
    return found


def agreement_blocks(
    runs: Sequence[Run],
    titles: Sequence[str],
    agreement: Agreement | None,
    panel: PanelKappas | None,
    raters: BesideRaters | None,
) -> list[Block]:
    data = runs[0].manifest.data
    view = f", on the view {data.view.name}" if data.view else ""
    blocks: list[Block] = [
        Line(
            f"{data.title}, {data.split}: {counted(len(runs[0].predictions), 'row')}{view}", "bold"
        ),
        "Rows with no gold label count too.",
    ]
    if agreement:
        blocks += ["", _overall_table(agreement, len(runs)), "", _pairs_table(agreement, titles)]
        blocks += ["", _labels_table(agreement)]
    if panel:
        blocks += ["", _panel_table(panel, titles)]
    if raters:
        blocks += ["", _raters_table(raters, titles, data.gold_by)]
    return blocks


def _figures(*values: float | None) -> list[Cell]:
    return ["undefined" if value is None else Number(value) for value in values]


def _overall_table(overall: Agreement, raters: int) -> Table:
    columns = ["Agreement", "Fleiss' kappa", "Mean Cohen's kappa", "Gwet's AC1", "Jaccard"]
    row = _figures(
        overall.agreement,
        overall.fleiss_kappa,
        overall.mean_cohen_kappa,
        overall.gwet_ac1,
        overall.jaccard,
    )
    alphas = _alphas(overall)
    note = (
        f"Over the {counted(overall.n, 'row')} with at least two ratings. A blank in an imported "
        "file is no rating. Other non-answers form a class, except in alpha, which leaves them out."
    )
    return Table(f"All {raters} raters", [*columns, *alphas], [[*row, *alphas.values()]], [note])


def _alphas(found: Agreement | Alphas) -> dict[str, Cell]:
    nominal, ordinal = _figures(found.krippendorff_alpha, found.ordinal_alpha)
    levels = {} if found.ordinal_alpha is None else {"Ordinal alpha": ordinal}
    return {"Krippendorff's alpha": nominal, **levels}


def _raters_table(raters: BesideRaters, titles: Sequence[str], gold_by: str) -> Table:
    named = [*zip(titles, raters.runs, strict=True), ("The raters themselves", raters.among_raters)]
    cells = [(title, _alphas(alphas)) for title, alphas in named]
    columns = max((list(found) for _, found in cells), key=len)
    rows: list[list[Cell]] = [[title, *map(found.get, columns)] for title, found in cells]
    note = (
        f"The gold is {gold_by}. A run is paired with each of their ratings of "
        f"{counted(raters.n, 'row')}, and a non-answer counts as the worst disagreement."
    )
    return Table("Beside the raters", ["Rater", *columns], rows, [note])


def _pairs_table(agreement: Agreement, titles: Sequence[str]) -> Table:
    rows: list[list[Cell]] = [
        [
            titles[pair.a],
            titles[pair.b],
            f"{pair.n:,}",
            *_figures(pair.agreement, pair.cohen_kappa, pair.gwet_ac1, pair.jaccard),
        ]
        for pair in agreement.pairs
    ]
    columns = ["Rater", "Rater", "Rows", "Agreement", "Cohen's kappa", "Gwet's AC1", "Jaccard"]
    return Table("By pair", columns, rows)


def _labels_table(agreement: Agreement) -> Table:
    rows: list[list[Cell]] = [
        [label, *_figures(rates.agreement, rates.fleiss_kappa, rates.gwet_ac1)]
        for label, rates in agreement.labels.items()
    ]
    columns = ["Label", "Agreement", "Fleiss' kappa", "Gwet's AC1"]
    return Table("On whether each label applies", columns, rows)


def _panel_table(panel: PanelKappas, titles: Sequence[str]) -> Table:
    kappas = [
        *zip(titles, panel.runs, strict=True),
        *((f"{model}, over its repeats", kappa) for model, kappa in panel.models.items()),
        *((f"Expert {name}, against the others", kappa) for name, kappa in panel.experts.items()),
        ("The experts among themselves", panel.among_experts),
    ]
    rows: list[list[Cell]] = [[title, *_figures(kappa)] for title, kappa in kappas]
    return Table("Against the four experts", ["Rater", "Mean Cohen's kappa"], rows)
