"""`models`, `benchmarks`, `data`, `cache` and `doctor` list what this machine has and can run."""

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Annotated, Literal

from crisisbench.benchmarks.loader import data_status, load_dataset
from crisisbench.benchmarks.spec import BenchmarkSpec, bundled_specs, load_spec
from crisisbench.core.errors import CrisisbenchError, InputError, name_some
from crisisbench.core.events import events
from crisisbench.core.records import Record
from crisisbench.core.tables import Block, Cell, Output, Table
from crisisbench.files.disk import data_dir, home
from crisisbench.models.guard_declaration import bundled_guards
from crisisbench.models.guards import PREFIX, guard_named
from crisisbench.models.providers import PROVIDERS, Service
from crisisbench.models.registry import listing_named, listings
from crisisbench.runner.cache import cache_summary, clear_cache
from crisisbench.settings.option import Option
from crisisbench.tasks.words import cost_on, counted


def models_command() -> Output:
    today = datetime.now(UTC).date()
    objects: list[dict[str, object]] = []
    rows: list[list[Cell]] = []
    for listing in listings():
        name, provider, model = listing.name, listing.provider, listing.model_id
        status, presets = listing.status(today), list(listing.presets)
        objects.append(
            {"name": name, "provider": provider, "model": model, "papers": listing.papers}
            | {"status": status, "successor": listing.successor, "presets": presets, "views": []}
        )
        runs_as = provider if model == name else f"{provider}:{model}"
        papers = ", ".join(listing.papers)
        rows.append([name, runs_as, papers, status, listing.successor, ", ".join(presets)])
    guards: list[list[Cell]] = []
    for guard in bundled_guards():
        # The first view is the guard's default.
        name, views = f"{PREFIX}:{guard.name}", list(guard.views)
        objects.append(
            {"name": name, "provider": PREFIX, "model": guard.model, "papers": []}
            | {"status": None, "successor": None, "presets": [], "views": views}
        )
        guards.append([name, guard.model, ", ".join(views)])
    note = "Any other model works as provider:model, such as openai:NAME, vllm:HUB_ID or hf:FOLDER."
    tables = [
        Table("", ["Name", "Runs as", "Paper", "Status", "Successor", "Presets"], rows, [note]),
        Table("Guards", ["Name", "Model", "Views"], guards, ["Any other is guard:FILE.yaml."]),
    ]
    return Output({"models": objects}, tables)


def benchmarks_command() -> Output:
    objects: list[dict[str, object]] = []
    blocks: list[Block] = []
    for spec in bundled_specs():
        splits: list[dict[str, object]] = []
        rows: list[list[Cell]] = []
        for name, split in spec.splits.items():
            # The first gold is the split's default.
            golds = {gold: made.by for gold, made in split.golds.items()}
            splits.append({"name": name, "rows": split.rows, "golds": golds})
            rows += [[name, split.rows, gold, by] for gold, by in golds.items()]
        about = spec.model_dump(include={"name", "title", "summary", "citation", "licence"})
        objects.append(about | {"labels": spec.taxonomy.labels, "splits": splits})
        notes = [text for text in (spec.summary, spec.citation, spec.licence) if text]
        title = f"{spec.name}: {spec.title}, {len(spec.taxonomy.labels)} labels"
        blocks += [Table(title, ["Split", "Rows", "Gold", "Labelled by"], rows, notes), ""]
    return Output({"benchmarks": objects}, blocks)


class SplitOnDisk(Record):
    """What this machine has of one split. `problem` says why its counts are missing."""

    benchmark: str
    split: str
    folder: str | None = None
    missing: tuple[str, ...] = ()
    problem: str | None = None
    rows: int | None = None
    scored: int | None = None
    gold_by: str | None = None
    verified: bool | None = None
    labels: dict[str, int] = {}


def data_command(
    *,
    benchmark: Annotated[str | None, Option("Show only this benchmark.")] = None,
    split: Annotated[str | None, Option("Show only this split.")] = None,
    gold: Annotated[
        str | None, Option("The gold labels to count, if the split has several sets of them.")
    ] = None,
    download: Annotated[bool, Option("Download and verify what is missing.")] = False,
) -> Output:
    if (split or gold) and not benchmark:
        raise InputError("--split and --gold need --benchmark.")
    surveyed = [
        _survey(spec, name, gold, download)
        for spec in ([load_spec(benchmark)] if benchmark else bundled_specs())
        for name in ([spec.split_name(split)] if split else spec.splits)
    ]
    rows: list[list[Cell]] = [
        [found.benchmark, found.split, found.rows, found.scored, found.problem or found.folder]
        for found in surveyed
    ]
    blocks: list[Block] = [Table("", ["Benchmark", "Split", "Rows", "With gold", "Where"], rows)]
    for found in surveyed:
        if benchmark and found.labels:
            title = f"Gold labels of {found.split}: {found.gold_by}"
            blocks += ["", Table(title, ["Label", "Examples"], list(found.labels.items()))]
    failed = download and any(found.problem for found in surveyed)
    objects = [found.model_dump(mode="json") for found in surveyed]
    return Output({"data": objects}, blocks, status=1 if failed else 0)


def _survey(spec: BenchmarkSpec, split: str, gold: str | None, download: bool) -> SplitOnDisk:
    status = data_status(spec, split)
    absent = SplitOnDisk(benchmark=spec.name, split=split, missing=status.missing)
    if not (status.available or download):
        advice = "add --download" if spec.sources else "give your copy with --data"
        return absent.model_copy(update={"problem": f"not here; {advice}"})
    try:
        dataset = load_dataset(spec, split, gold=gold, on_download=events().download)
    except CrisisbenchError as error:
        events().warn(str(error))
        return absent.model_copy(update={"problem": "could not be loaded"})
    golds = [example.gold for example in dataset.examples if example.gold is not None]
    folder = data_status(spec, split).folder
    return SplitOnDisk(
        benchmark=spec.name,
        split=split,
        folder=folder and str(folder),
        rows=len(dataset.examples),
        scored=len(golds),
        gold_by=dataset.origin.gold_by,
        verified=dataset.origin.verified,
        labels=dict(Counter(label for labels in golds for label in labels).most_common()),
    )


def cache_command(
    *,
    model: Annotated[str | None, Option("Show or clear only this model's replies.")] = None,
    clear: Annotated[bool, Option("Remove the cached replies. Your stored runs are kept.")] = False,
) -> Output:
    if clear:
        listing = listing_named(model) if model else None
        name = f"{listing.provider}:{listing.model_id}" if listing else model
        if model and (guard := guard_named(model)):
            name = guard.model
        removed = clear_cache(model=name, warn=events().warn)
        line = f"Removed {counted(removed, 'reply', 'replies')} from the cache."
        return Output({"removed": removed}, [line])
    cached = [entry for entry in cache_summary() if model in (None, entry.model)]
    rows: list[list[Cell]] = [
        [entry.provider, entry.model, entry.replies, cost_on(entry.provider, entry.cost)]
        for entry in cached
    ]
    table = Table("", ["Provider", "Model", "Replies", "Cost"], rows)
    return Output({"cache": [entry._asdict() for entry in cached]}, [table])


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
    note = "A missing item matters only to the commands that use it. No key was tested."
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
