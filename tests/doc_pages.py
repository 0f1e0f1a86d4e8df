"""Follows a page of the docs as its reader would."""

import re
import shlex
import sys
from pathlib import Path


def squeezed(line):
    return " ".join(line.split())


def run_line(line, cli, monkeypatch):
    """Run one `crisisbench` or `cd` command, and return what it printed."""
    program, *arguments = shlex.split(line, comments=True)
    if program == "cd":
        monkeypatch.chdir(*arguments)
        return ""
    assert program == "crisisbench", line
    done = cli(*arguments, status=int("# exits 1" in line))
    return "\n".join(map(squeezed, (done.out + "\n" + done.err).splitlines()))


def follow(page, cli, monkeypatch):
    """Save each block that has a `title=`, check each `console` block, and yield the others.

    A console block may leave lines out, and `...` stands for any text within a line.
    """
    monkeypatch.setenv("CRISISBENCH_HOME", ".crisisbench")
    monkeypatch.setattr(sys, "path", list(sys.path))
    blocks = re.findall(r"^```(.*?)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    saved = []
    for heading, block in blocks:
        if title := re.search(r'title="(.+)"', heading):
            saved.append(file := Path(title[1]))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block, "utf-8")
            sys.modules.pop(file.stem, None)
        elif heading != "console":
            yield heading, block.replace("\\\n", " ")
        else:
            for typed in re.split(r"(?m)^\$ ", block.replace("\\\n", " "))[1:]:
                command, *shown = typed.splitlines()
                printed = run_line(command, cli, monkeypatch)
                for line in filter(None, map(squeezed, shown)):
                    # A page may show a long sentence wrapped, as a pipe or a terminal does.
                    pattern = ".*".join(map(re.escape, line.split("...")))
                    assert re.search(rf"(?m)(?<!\S){pattern}(?!\S)", printed), (
                        f"{command}\n{line}\n{printed}"
                    )
    for file in saved:
        sys.modules.pop(file.stem, None)
