"""Help in titled sections. Typer's own panels take longer to import than all the rest."""

from collections import defaultdict
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

_Sections = dict[str, list[tuple[str, str]]]


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        write_sections(parameter_sections(self, ctx), formatter)


def _panel(entry: object) -> str | None:
    return getattr(entry, "rich_help_panel", None)


def parameter_sections(command: TyperCommand | TyperGroup, ctx: Any) -> _Sections:
    sections: _Sections = defaultdict(list, Arguments=[], Options=[])
    for parameter in command.get_params(ctx):
        if row := parameter.get_help_record(ctx):
            kind = "Arguments" if parameter.param_type_name == "argument" else "Options"
            sections[_panel(parameter) or kind].append(row)
    return sections


def write_sections(sections: _Sections, formatter: Any, *, aligned: bool = False) -> None:
    width = max(len(name) for rows in sections.values() for name, _ in rows) if aligned else 0
    for title, rows in sections.items():
        if rows:
            with formatter.section(typer.style(title, bold=True)):
                named = [(typer.style(name.ljust(width), fg="cyan"), text) for name, text in rows]
                formatter.write_dl(named)
