"""Writes the commands' part of docs/reference.md: `python -m tests.command_reference`."""

import re
from collections import defaultdict
from pathlib import Path

import typer

from crisisbench.cli.app import app

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
COMMANDS = typer.main.get_command(app).commands


def flags_by_panel(command):
    panels = defaultdict(list)
    for each in command.params:
        if each.param_type_name == "option" and not each.hidden and each.name != "as_json":
            panels[each.rich_help_panel].append(
                "/".join([max(each.opts, key=len), *each.secondary_opts])
            )
    return panels


def generated():
    shared = {panel: flags for panel, flags in flags_by_panel(COMMANDS["eval"]).items() if panel}
    lines = []
    for name, command in COMMANDS.items():
        own = [flag for flags in flags_by_panel(command).values() for flag in flags]
        groups = [panel for panel, flags in shared.items() if set(flags) <= set(own)]
        own = [flag for flag in own if not any(flag in shared[panel] for panel in groups)]
        arguments = command.collect_usage_pieces(None)[1:]
        summary = re.split(r"(?<=\.)\s", command.help)[0]
        takes = [f"`{' '.join(own)}`"] * bool(own) + [f"*{panel}*" for panel in groups]
        usage = " ".join([name, *arguments])
        lines.append(f"- **`{usage}`**: {summary} {', '.join(takes)}".rstrip())
    lines += ["", "The groups in italics:", ""]
    return "\n".join(lines + [f"- *{name}*: `{' '.join(own)}`" for name, own in shared.items()])


def regenerated():
    before, start, _, end, after = re.split("(<!-- /?commands -->)", PAGE.read_text("utf-8"))
    return f"{before}{start}\n\n{generated()}\n\n{end}{after}"


if __name__ == "__main__":
    PAGE.write_text(regenerated(), "utf-8")
