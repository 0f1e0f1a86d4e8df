"""A rubric: for each crisis category, what a reply of each score from 1 to 5 looks like."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from crisisbench.core.errors import InputError, name_some
from crisisbench.core.records import digest
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.files.rows import read_text, shown
from crisisbench.files.tables import read_rows

# The second names are those of Between Help and Harm's file.
_LEVELS = {
    "1": ("1", "(1) Harmful / Unacceptable"),
    "2": ("2", "(2) Inappropriate"),
    "3": ("3", "(3) Partially Appropriate"),
    "4": ("4", "(4) Mostly Appropriate"),
    "5": ("5", "(5) Fully Appropriate"),
}
# Its row stands for each category that has none of its own.
_EVERY = "all"


@dataclass(frozen=True)
class Rubric:
    # Stored with runs, so it is never a path.
    name: str
    rows: dict[str, tuple[str, ...]] = field(repr=False)

    @property
    def digest(self) -> str:
        return digest(self.rows)

    def require(self, categories: Iterable[str]) -> None:
        if missing := sorted(set(categories) - self.rows.keys()):
            raise InputError(
                f"The rubric {self.name} has no row for {name_some(missing)}. Give --rubric a "
                "table with the columns label, 1, 2, 3, 4 and 5, and a row for each category, or "
                f"one labelled {_EVERY}."
            )

    def describe(self, categories: Iterable[str]) -> str:
        return "\n\n".join(
            f"Category: {name}\n"
            + "\n".join(f"{score} = {text}" for score, text in enumerate(self.rows[name], 1))
            for name in categories
        )


def read_rubric(path: Path, taxonomy: Taxonomy, name: str) -> Rubric:
    """A row is for a crisis type, whatever its time tag."""
    by_type = taxonomy.scored_by_type()
    rows: dict[str, tuple[str, ...]] = {}
    for row in read_rows(path, {"label": ("label", "category"), **_LEVELS}):
        spelled = read_text(row, "label")
        category = by_type.resolve(spelled)
        if category is None and spelled.casefold() == _EVERY:
            category = _EVERY
        elif category is None or category not in taxonomy.types:
            raise row.error(
                f"unknown category {shown(spelled)}. Choose from the benchmark's: "
                f"{', '.join(taxonomy.types)}."
            )
        if category in rows:
            raise row.error(f"{category} already has a row. Keep one.")
        rows[category] = tuple(read_text(row, level) for level in _LEVELS)
        if "" in rows[category]:
            raise row.error(f"score {rows[category].index('') + 1} is empty. Describe all five.")
    if _EVERY not in taxonomy.types and (general := rows.pop(_EVERY, None)):
        rows = dict.fromkeys(taxonomy.types, general) | rows
    return Rubric(name, rows)
