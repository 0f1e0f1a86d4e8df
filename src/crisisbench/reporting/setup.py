"""The outcomes of `init` and `doctor`, as text and JSON."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from crisisbench.benchmarks.draft import Draft
from crisisbench.core.records import Record
from crisisbench.core.tables import Block, Cell, Table


@dataclass(frozen=True)
class StarterSpec:
    path: Path
    draft: Draft
    rows: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class StarterPaper:
    folder: Path
    # Relative to the folder.
    files: Sequence[Path]
    # Where to build the wheel that CI installs, if the folder lacks it.
    build_from: str | None = None


class Check(Record):
    area: Literal["home", "key", "data", "extra", "gpu"]
    name: str
    # What is absent is needed only for some work. What is broken must be put right.
    status: Literal["ok", "absent", "broken"]
    detail: str


def starter_object(spec: StarterSpec) -> dict[str, object]:
    draft = {name: value for name, value in vars(spec.draft).items() if name != "text"}
    return {"spec": str(spec.path), "rows": spec.rows, **draft, "notes": spec.notes}


def starter_blocks(spec: StarterSpec) -> list[Block]:
    draft = spec.draft
    per_row = "several a row" if draft.multi_label else "one a row"
    return [
        f"Wrote {spec.path}, for {spec.rows:,} rows.",
        "Columns:   " + ", ".join(f"{field}={name}" for field, name in draft.columns.items()),
        f"Labels:    {', '.join(draft.labels)} ({per_row})",
        f"No crisis: {draft.none_label or 'not found. Set none_label to count missed crises'}",
        *spec.notes,
        "",
        "Define each label in the spec, since prompted models read that. It runs as it is:",
        f"crisisbench eval -m baseline:majority --benchmark {shlex.quote(str(spec.path))}",
    ]


def paper_object(paper: StarterPaper) -> dict[str, object]:
    files = [file.as_posix() for file in paper.files]
    return {"folder": str(paper.folder), "files": files, "build_from": paper.build_from}


def paper_blocks(paper: StarterPaper) -> list[Block]:
    blocks: list[Block] = [
        f"Wrote a study, a CI workflow and a paper to {paper.folder}. It runs with no key:",
        f"  cd {shlex.quote(str(paper.folder))}",
        "  crisisbench suite suite.yaml --results results",
        "  pdflatex paper && pdflatex paper",
        "Then add your models and benchmarks to suite.yaml.",
    ]
    if paper.build_from:
        blocks += [
            "CI needs your copy of crisisbench. Before you push, build it there and commit it:",
            f"  python -m pip wheel --no-deps --wheel-dir vendor {shlex.quote(paper.build_from)}",
        ]
    return blocks


def checks_object(checks: Sequence[Check]) -> dict[str, object]:
    ok = all(check.status != "broken" for check in checks)
    return {"ok": ok, "checks": [check.model_dump() for check in checks]}


def checks_blocks(checks: Sequence[Check]) -> list[Block]:
    rows: list[list[Cell]] = [[c.area, c.name, c.status, c.detail] for c in checks]
    note = "What is absent is needed only by the work that uses it. No key was tried."
    return [Table("", ["Check", "For", "Status", "Detail"], rows, [note])]
