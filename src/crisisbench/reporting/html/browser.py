"""A table of examples that the reader filters, sorts and exports. static/browser.js runs it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Column:
    # Heads the column in the CSV, and names it in a link's `data-filter`.
    name: str
    title: str
    # `choice` has a filter. `text` is a post or reply, and stays behind the content warning.
    # `hidden` is only exported.
    kind: Literal["plain", "choice", "text", "hidden"] = "plain"
    # How values are shown. The CSV has the values themselves.
    titles: Mapping[str, str] = field(default_factory=dict)
    # The decimals that its numbers are shown with.
    digits: int = 0


Value = str | int | float | tuple[str, ...]


@dataclass(frozen=True)
class Browser:
    # Names the exported file.
    name: str
    columns: Sequence[Column]
    rows: Iterable[Sequence[Value]]

    @property
    def has_text(self) -> bool:
        return any(column.kind == "text" for column in self.columns)

    def packed(self) -> dict[str, object]:
        """Each value is stored once, so that ten runs do not hold a post ten times."""
        places: dict[Value, int] = {}
        rows = [[places.setdefault(value, len(places)) for value in row] for row in self.rows]
        columns = [asdict(column) for column in self.columns]
        return {"name": self.name, "columns": columns, "values": list(places), "rows": rows}
