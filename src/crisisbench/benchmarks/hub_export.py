"""Saves tables of a hub data set as JSON Lines, through `datasets`.

That library reads its settings once, on import, and keeps them for the whole process. So it
runs in a child, which leaves the caller's own use of it alone and can be timed out.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from crisisbench.benchmarks.download import FetchError, OnDownload, check_hub, hub_endpoint
from crisisbench.core.network import describe_network_fault
from crisisbench.files.disk import staged

_EXPORT_SECONDS = 1800
_DEFAULT_CONFIG = "default"


def table_file(config: str | None, split: str) -> str:
    return f"hub/{config or _DEFAULT_CONFIG}/{split}.jsonl"


def export_tables(
    name: str, revision: str, tables: Sequence[str], folder: Path, on_download: OnDownload | None
) -> None:
    """Save each table under `folder`, at the path that `table_file` gave it."""
    check_hub("GET", f"{hub_endpoint()}/api/datasets/{name}/revision/{quote(revision, safe='')}")
    settings = {
        "HF_ENDPOINT": hub_endpoint(),
        "HF_HUB_ETAG_TIMEOUT": "10",
        "HF_HUB_DOWNLOAD_TIMEOUT": "10",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    }
    # The scratch folder is in the private home, so that no posts stay in a shared cache.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        settings |= {"HF_HUB_CACHE": f"{scratch}/files", "HF_DATASETS_CACHE": f"{scratch}/arrow"}
        if on_download:
            on_download(name, 0, None)
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", __name__, name, revision, str(folder), *tables],
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_EXPORT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise FetchError(
                f"the `datasets` library did not finish in {_EXPORT_SECONDS} seconds"
            ) from None
    if child.returncode:
        raise FetchError(
            child.stdout.strip() or f"the `datasets` library exited with status {child.returncode}"
        )
    if on_download:
        size = sum((folder / table).stat().st_size for table in tables)
        on_download(name, size, size)


def _save(name: str, revision: str, table: PurePosixPath, folder: Path) -> None:
    import datasets

    # Read the pinned files themselves, not the viewer's conversion of the latest ones.
    datasets.config.USE_PARQUET_EXPORT = False
    config = None if table.parent.name == _DEFAULT_CONFIG else table.parent.name
    rows = datasets.load_dataset(name, config, split=table.stem, revision=revision)
    # Class labels are stored as numbers, and -1 stands for none.
    classes = {
        column: dict(enumerate(names))
        for column, feature in rows.features.items()
        if (names := getattr(getattr(feature, "feature", feature), "names", None))
    }
    with staged(folder / table) as draft, draft.open("w", encoding="utf-8") as file:
        for row in rows:
            for column, named in classes.items():
                cell = row[column]
                row[column] = (
                    list(map(named.get, cell)) if isinstance(cell, list) else named.get(cell)
                )
            file.write(json.dumps(row, default=str) + "\n")


def _describe(error: Exception) -> str:
    from huggingface_hub import get_token

    if fault := describe_network_fault(error, hub_endpoint()):
        return f"the `datasets` library failed. {fault.rstrip('.')}"
    line = str(error).partition("\n")[0]
    if token := get_token():
        line = line.replace(token, "[token]")
    return f"the `datasets` library failed with {type(error).__name__}: {line[:200].rstrip('.')}"


def _main(name: str, revision: str, folder: str, *tables: str) -> int:
    for table in tables:
        try:
            _save(name, revision, PurePosixPath(table), Path(folder))
        except Exception as error:
            sys.stdout.write(_describe(error))
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
