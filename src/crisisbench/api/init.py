"""`init` writes a starting spec for a user's data file, or a paper's first repository."""

import json
import shlex
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit
from urllib.request import url2pathname

import yaml

from crisisbench import __version__
from crisisbench.api.calls import as_path, optional_output
from crisisbench.benchmarks.draft import context_for, draft_spec
from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.tables import Block, Output
from crisisbench.files.disk import bundled, cannot_write, staged, write_text
from crisisbench.files.yaml_records import is_yaml
from crisisbench.settings.groups import column_option
from crisisbench.settings.option import Option, PathLike

_REQUIREMENTS = Path("requirements.txt")
_WHEEL = Path("vendor", f"crisisbench-{__version__}-py3-none-any.whl")


def init_command(
    file: Annotated[
        PathLike | None, Option("A table of texts and labels.", argument="FILE")
    ] = None,
    *,
    paper: Annotated[
        PathLike | None,
        Option(
            "Start a paper's repository in this folder, instead of describing a FILE.",
            metavar="DIR",
        ),
    ] = None,
    out: Annotated[
        PathLike | None,
        Option("The spec to write.", metavar="FILE", default="FILE's name, as .yaml"),
    ] = None,
    columns: Annotated[
        Mapping[str, str] | None,
        column_option(
            "Name the column of FILE that holds a field, such as text, labels or speaker."
        ),
    ] = None,
    none_label: Annotated[str | None, Option("The label that means no crisis.")] = None,
) -> Output:
    """\b
    Examples:
      crisisbench init posts.csv
      crisisbench init --paper my-paper
    """
    if paper is not None and not (file or out or columns or none_label):
        return _start_paper(as_path(paper))
    if file is None or paper is not None:
        raise InputError(
            "Give a data FILE to write a spec for it, or --paper DIR to start a paper. --paper "
            "takes no other flags."
        )
    return _start_spec(as_path(file), optional_output(out), columns or {}, none_label)


def _start_spec(
    file: Path, out: Path | None, columns: Mapping[str, str], none_label: str | None
) -> Output:
    """Write a spec only if it loads, and never over a file."""
    out = Path(f"{file.stem}.yaml") if out is None else out.expanduser()
    if not is_yaml(out):
        raise InputError("Give --out a file that ends in .yaml.")
    draft = draft_spec(file, out, columns, none_label)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        declared = yaml.safe_load(draft.text) | {"folder": out.resolve().parent}
        dataset = load_dataset(BenchmarkSpec.model_validate(declared))
        context, notes = context_for(dataset.examples)
        if out.exists():
            raise FileExistsError
        write_text(out, draft.text + (f"context: {context}\n" if context else ""))
    except FileExistsError:
        raise InputError(f"{out} already exists. Edit it, or choose another --out.") from None
    except OSError as error:
        raise cannot_write(out, error) from error
    rows, all_notes = dataset.origin.rows, [*draft.notes, *notes, *dataset.origin.notes]
    drafted = {name: value for name, value in vars(draft).items() if name != "text"}
    per_row = "several per row" if draft.multi_label else "one per row"
    blocks = [
        f"Wrote {out}, for {rows:,} rows.",
        "Columns:   " + ", ".join(f"{field}={name}" for field, name in draft.columns.items()),
        f"Labels:    {', '.join(draft.labels)} ({per_row})",
        f"No crisis: {draft.none_label or 'not found. Set none_label in the spec'}",
        *all_notes,
        "",
        "Define each label in the spec, because prompted models read the definitions. To try it "
        "now:",
        f"crisisbench eval -m baseline:majority --benchmark {shlex.quote(str(out))}",
    ]
    return Output({"spec": str(out), "rows": rows, **drafted, "notes": all_notes}, blocks)


def _start_paper(folder: Path) -> Output:
    """Write all of the starter's files or none, and never over one of the user's."""
    template = bundled("configs", "starter")
    names = sorted(path.relative_to(template) for path in template.rglob("*") if path.is_file())
    requirement, local = _installed_from()
    files = {name: (template / name).read_bytes() for name in names}
    files[_REQUIREMENTS] = files[_REQUIREMENTS].replace(b"SOURCE", requirement.encode())
    if local and local.name == _WHEEL.name and local.is_file():
        files[_WHEEL] = local.read_bytes()
    present = [name for name in names if (folder / name).exists()]
    # A command that was killed leaves some of the files, each of them whole.
    unfinished = len(present) < len(names) and all(
        _holds(folder / name, files[name]) for name in present
    )
    if not unfinished:
        taken = name_some(map(str, present))
        raise InputError(f"{folder} already has {taken}. Give --paper another folder.")
    with ExitStack() as all_or_none:
        for name, content in files.items():
            all_or_none.enter_context(staged(folder / name)).write_bytes(content)
    blocks: list[Block] = [
        f"Wrote a study, a CI workflow and a paper to {folder}. It runs with no key:",
        f"  cd {shlex.quote(str(folder))}",
        "  crisisbench suite suite.yaml --results results",
        "  pdflatex paper && pdflatex paper",
        "Then add your models and benchmarks to suite.yaml.",
    ]
    clone = None
    if requirement.endswith(_WHEEL.as_posix()) and _WHEEL not in files:
        clone = str(local) if local and local.is_dir() else "PATH_OF_YOUR_CLONE"
        blocks += [
            "CI needs your copy of crisisbench. Before you push, build it there and commit it:",
            f"  python -m pip wheel --no-deps --wheel-dir vendor {shlex.quote(clone)}",
        ]
    written = [file.as_posix() for file in files]
    return Output({"folder": str(folder), "files": written, "build_from": clone}, blocks)


def _holds(path: Path, content: bytes) -> bool:
    with suppress(OSError):
        return path.read_bytes() == content
    return False


def _installed_from() -> tuple[str, Path | None]:
    """Return a requirement for this copy, and its source if that is on this machine.

    crisisbench is on no package index, so the requirement is never a bare name.
    """
    origin = {}
    with suppress(metadata.PackageNotFoundError):
        origin = json.loads(
            metadata.distribution("crisisbench").read_text("direct_url.json") or "{}"
        )
    url = urlsplit(origin.get("url", ""))
    if url.scheme in ("", "file"):
        return f"./{_WHEEL.as_posix()}", Path(url2pathname(url.path)) if url.path else None
    address = url.geturl()
    if vcs := origin.get("vcs_info"):
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        address += f"#subdirectory={subdirectory}"
    return f"crisisbench @ {address}", None
