"""`doctor` says what this machine is ready for.

It uses no network, imports no extra and shows no key.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Literal

from crisisbench.benchmarks.loader import data_status
from crisisbench.benchmarks.spec import bundled_specs
from crisisbench.core.errors import CrisisbenchError, name_some
from crisisbench.core.records import Record
from crisisbench.core.tables import Cell, Output, Table
from crisisbench.files.disk import data_dir, home
from crisisbench.models.providers import PROVIDERS, Service
from crisisbench.models.registry import listings

_GPU_QUERY = ("nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader")
_GPU_SECONDS = 5


class Check(Record):
    area: Literal["home", "key", "data", "extra", "gpu"]
    name: str
    # What is absent is needed only for some work. What is broken must be put right.
    status: Literal["ok", "absent", "broken"]
    detail: str


def doctor_command() -> Output:
    checks = [_home(), *_keys(), *_data(), *_extras(), _gpu()]
    ok = all(check.status != "broken" for check in checks)
    rows: list[list[Cell]] = [[c.area, c.name, c.status, c.detail] for c in checks]
    note = "What is absent is needed only by the work that uses it. No key was tried."
    return Output(
        {"ok": ok, "checks": [check.model_dump() for check in checks]},
        [Table("", ["Check", "For", "Status", "Detail"], rows, [note])],
        status=0 if ok else 1,
    )


def _home() -> Check:
    folder = home().absolute()
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        detail = f"Cannot write {folder}: {error.strerror}. Set CRISISBENCH_HOME to another folder."
        return Check(area="home", name="writable", status="broken", detail=detail)
    return Check(area="home", name="writable", status="ok", detail=str(folder))


def _keys() -> Iterator[Check]:
    services = {prefix: provider.service for prefix, provider in PROVIDERS.items()}
    keys = {name: (*s.key_variables, *s.sign_in_variables) for name, s in services.items()}
    keys["gated hub models"] = ("HF_TOKEN",)
    listed = {listing.api_key_env: listing.name for listing in listings() if listing.api_key_env}
    keys |= {name: (variable,) for variable, name in listed.items()}
    for name, variables in keys.items():
        if not variables:
            continue
        service = services.get(name, Service())
        found = [variable for variable in variables if os.environ.get(variable, "").strip()]
        address = None if service.host else service.url_variable
        if not found:
            detail = service.sign_in or f"Set {' or '.join(variables)}"
            detail += ". A saved sign-in is not checked here" if service.sign_in else ""
            yield Check(area="key", name=name, status="absent", detail=detail)
        elif address and not os.environ.get(address):
            detail = f"{found[0]} is set, but {address} is not"
            yield Check(area="key", name=name, status="absent", detail=detail)
        else:
            yield Check(area="key", name=name, status="ok", detail=f"{found[0]} is set")


def _data() -> Iterator[Check]:
    if (root := data_dir()) and not os.path.isdir(root):  # noqa: PTH112 (it never raises)
        detail = f"{root} is not a folder. Correct it, or unset it."
        yield Check(area="data", name="CRISISBENCH_DATA_DIR", status="broken", detail=detail)
    for spec in bundled_specs():
        for split in spec.splits:
            name = f"{spec.name} {split}"
            try:
                found = data_status(spec, split)
            except CrisisbenchError as error:
                yield Check(area="data", name=name, status="broken", detail=str(error))
                continue
            if found.available:
                yield Check(area="data", name=name, status="ok", detail=str(found.folder))
            elif found.folder:
                detail = (
                    f"In {found.folder}, missing or changed: {name_some(found.missing, most=10)}"
                )
                yield Check(area="data", name=name, status="absent", detail=detail)
            else:
                detail = "Downloaded on first use" if spec.sources else "Give your copy with --data"
                yield Check(area="data", name=name, status="absent", detail=detail)


def _extras() -> Iterator[Check]:
    extras = {prefix: provider.extra_packages for prefix, provider in PROVIDERS.items()}
    extras["train"] = (*extras["hf"], "bitsandbytes")
    for name, packages in [*sorted(extras.items()), ("ray", ("ray",))]:
        if not packages:
            continue
        if missing := [package for package in packages if find_spec(package) is None]:
            detail = f'Lacks {", ".join(missing)}: pip install ".[{name}]" in the checkout'
            yield Check(area="extra", name=name, status="absent", detail=detail)
        else:
            yield Check(area="extra", name=name, status="ok", detail="Installed")


def _gpu() -> Check:
    """Ask the driver, because importing torch takes seconds."""
    try:
        listed = subprocess.run(
            _GPU_QUERY, capture_output=True, text=True, timeout=_GPU_SECONDS, check=True
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        listed = []
    if not listed:
        detail = "nvidia-smi finds none. Hosted models need none"
        return Check(area="gpu", name="NVIDIA", status="absent", detail=detail)
    return Check(area="gpu", name="NVIDIA", status="ok", detail="; ".join(listed))
