"""Finds, in the suite beside a results folder, the author's files that a published run needs."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from crisisbench.api.audit import AuditConfig
from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.grade import GradeConfig
from crisisbench.api.records import DATA_FILES, TEXT_FILES
from crisisbench.api.respond import RespondConfig
from crisisbench.api.suite.entries import SuiteFolder, data_name, grade_name
from crisisbench.api.suite.file import Suite, load_suite
from crisisbench.api.suite.grid import flatten, name_of
from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.events import SILENT, listening
from crisisbench.core.manifest import Manifest

_Config = EvalConfig | RespondConfig | GradeConfig | AuditConfig


def files_from_suite(
    run: OpenRun, kind: type[_Config], wanted: Collection[str]
) -> dict[str, object]:
    """Return those of the `wanted` settings that name the project's own files.

    The suite may be a stranger's, so it never gives an address, a key, code or another file.
    """
    if not (run.published and wanted):
        return {}
    folder = SuiteFolder(run.folder.parent.parent)
    entry = folder.entry_of(run.manifest.id)
    for path in folder.suite_files() if entry else ():
        with suppress(CrisisbenchError), listening(SILENT):
            suite = load_suite(str(path), published=True)
            for config in _configs(suite, run.manifest, entry or ""):
                if isinstance(config, kind):
                    files = _files(config, folder.project)
                    return {name: value for name, value in files.items() if name in wanted}
    return {}


def _configs(suite: Suite, run: Manifest, entry: str) -> Iterator[_Config]:
    def on_its_data(config: EvalConfig | RespondConfig) -> bool:
        # The command's --limit is not in the file.
        whole = data_name(config.data.model_copy(update={"limit": None}))
        return entry.partition("/first ")[0] == f"{run.name} on {whole}"

    for config in filter(on_its_data, suite.evaluations):
        if name_of(config) == run.model_name:
            yield config
    yield from (audit for audit in suite.audits if audit.run_name == run.name)
    for replies in filter(on_its_data, suite.replies):
        for grade in suite.grades:
            if grade_name(replies, grade) == run.name:
                yield from (replies, grade)


def _files(config: _Config, project: Path) -> dict[str, object]:
    settings = flatten(config.model_dump(mode="json"))
    files: dict[str, object] = {
        name: value
        for name in (*TEXT_FILES, *DATA_FILES)
        if isinstance(value := settings.get(name), str)
        and Path(value).resolve().is_relative_to(project)
        and Path(value).exists()
    }
    return (
        files
        if isinstance(config, GradeConfig | AuditConfig)
        else files | {"data.columns": config.data.columns}
    )
