"""Writing a starting spec for a user's data file, or a paper's first repository."""

import json
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import yaml

from crisisbench import __version__
from crisisbench.benchmarks.draft import context_for, draft_spec
from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.errors import InputError, name_some
from crisisbench.files.atomic import staged, write_text
from crisisbench.files.locations import bundled, cannot_write
from crisisbench.files.yaml_records import is_yaml
from crisisbench.reporting.setup import StarterPaper, StarterSpec

_REQUIREMENTS = Path("requirements.txt")
_WHEEL = Path("vendor", f"crisisbench-{__version__}-py3-none-any.whl")


def start_spec(
    file: Path,
    *,
    out: Path | None = None,
    columns: Mapping[str, str] | None = None,
    none_label: str | None = None,
) -> StarterSpec:
    """It writes only a spec that loads, and never over a file."""
    file = file.expanduser()
    out = Path(f"{file.stem}.yaml") if out is None else out.expanduser()
    if not is_yaml(out):
        raise InputError("Give --out a file that ends in .yaml.")
    draft = draft_spec(file, out, columns or {}, none_label)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        declared = yaml.safe_load(draft.text) | {"folder": out.resolve().parent}
        dataset = load_dataset(BenchmarkSpec.model_validate(declared))
        context, notes = context_for(dataset.examples)
        if out.exists():
            raise FileExistsError
        write_text(out, draft.text + (f"context: {context}\n" if context else ""))
    except FileExistsError:
        raise InputError(f"{out} exists, and is left as it is. Give another with --out.") from None
    except OSError as error:
        raise cannot_write(out, error) from error
    origin = dataset.origin
    return StarterSpec(out, draft, origin.rows, (*draft.notes, *notes, *origin.notes))


def start_paper(folder: Path) -> StarterPaper:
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
    lacks_wheel = requirement.endswith(_WHEEL.as_posix()) and _WHEEL not in files
    clone = str(local) if local and local.is_dir() else "PATH_OF_YOUR_CLONE"
    return StarterPaper(folder, list(files), clone if lacks_wheel else None)


def _holds(path: Path, content: bytes) -> bool:
    with suppress(OSError):
        return path.read_bytes() == content
    return False


def _installed_from() -> tuple[str, Path | None]:
    """A requirement for this copy, and its source if that is on this machine.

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
