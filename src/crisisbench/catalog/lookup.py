"""Lists the stored runs, and finds one by its id, name, folder or the start of its id."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from crisisbench.benchmarks.spec import bundled_names, load_spec
from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import CrisisbenchError, InputError, did_you_mean, name_some
from crisisbench.core.events import events
from crisisbench.core.manifest import Manifest
from crisisbench.core.results import RunRef, Scope
from crisisbench.core.runs import BaseRun
from crisisbench.files.disk import home
from crisisbench.runner.reuse import is_pinned
from crisisbench.store.runs import (
    MANIFEST,
    REBUILD,
    last_made,
    load_run,
    load_texts,
    read_manifest,
    run_folders,
)
from crisisbench.tasks.registry import task_of

Opener = Callable[[Path], OpenRun]
_MOST_LISTED = 12
_FLAGS = ("--benchmark", "--split", "--gold")


def readable(folders: Iterable[Path], open_folder: Opener) -> Iterator[OpenRun]:
    """Open each folder, and skip a damaged run so that it does not hide the others."""
    for folder in folders:
        with suppress(CrisisbenchError):
            yield open_folder(folder)


def look_up(
    reference: RunRef, folders: Sequence[Path], open_folder: Opener, *, by_start: bool = True
) -> list[OpenRun]:
    """Find the runs that a reference fits. Only a name can fit several, or be narrowed by scope."""
    name, scope = reference.name, reference.scope
    if exact := [folder for folder in folders if folder.name == name]:
        return [open_folder(exact[0])]
    if named := [run for run in readable(folders, open_folder) if run.manifest.name == name]:
        admitted = [run for run in named if in_scope(run.manifest, scope)]
        return newest(admitted if admitted or scope.strict else named)
    if not (name and by_start):
        return []
    started = [folder for folder in folders if folder.name.startswith(name)]
    if len(started) > 1:
        ids = name_some(sorted(folder.name for folder in started))
        raise InputError(f"{name!r} matches {len(started)} runs. Give one of their ids: {ids}.")
    return list(map(open_folder, started))


def in_scope(manifest: Manifest, scope: Scope) -> bool:
    data = manifest.data
    loadable = (
        name
        for name in scope.benchmarks
        if name.casefold() in bundled_names() or Path(name).suffix or Path(name).is_file()
    )
    specs = {spec.name: spec for spec in map(load_spec, loadable)}
    if scope.benchmarks and data.benchmark not in (*specs, *scope.benchmarks):
        return False
    if scope.gold not in (None, data.gold):
        return False
    if scope.split in (None, data.split):
        return True
    bundled = data.benchmark in bundled_names()
    spec = specs.get(data.benchmark) or (load_spec(data.benchmark) if bundled else None)
    split = spec.splits.get(data.split) if spec else None
    return split is not None and scope.split in split.aliases


def newest(runs: Iterable[OpenRun]) -> list[OpenRun]:
    """Keep the last run of each command, which gives another after an upgrade or new replies."""
    by_command: dict[str, OpenRun] = {}
    for run in sorted(runs, key=lambda run: last_made(run.manifest)):
        command = _command(run.manifest)
        if older := by_command.get(command):
            run.earlier = (*older.earlier, older.manifest.id)
        by_command[command] = run
    return list(by_command.values())


def same_build(given: OpenRun, repeats: Sequence[OpenRun]) -> list[OpenRun]:
    """Keep those of a model's runs that were made along with `given`, if the model can change.

    A server may hold another build each time that a command starts on the first repeat. Equal
    answers are stored once, so a run may have been made by several commands.
    """
    if not _may_mix_builds(repeats):
        return list(repeats)
    firsts = [run.manifest for run in repeats if not run.manifest.repeat]
    starts = sorted((time, first.id) for first in firsts for time in _times_made(first))

    def builds(run: Manifest) -> list[str | None]:
        """Return the id of the first repeat of the command that made it first, and last."""
        if not run.repeat:
            return [run.id]
        return [
            next((first for start, first in reversed(starts) if start <= time), None)
            for time in _times_made(run)
        ]

    build = builds(given.manifest)[-1]
    return [run for run in repeats if build in builds(run.manifest)]


def newest_builds(runs: Sequence[OpenRun]) -> list[OpenRun]:
    """Leave out the runs of a model that can change, if a later command has replaced them."""
    models: dict[object, list[OpenRun]] = {}
    for run in runs:
        models.setdefault(run.manifest.model_key, []).append(run)
    replaced: set[Path] = set()
    for own in filter(_may_mix_builds, models.values()):
        build = sorted(same_build(max(own, key=_started), own), key=_started)
        # Of the runs with one repeat number, the last one made is kept.
        kept = {run.manifest.repeat: run for run in build}
        answers = {(repeat, run.manifest.predictions_digest) for repeat, run in kept.items()}
        for run in own:
            # A published run stays for as long as the model gives the same answers.
            still = (run.manifest.repeat, run.manifest.predictions_digest) in answers
            if not (still if run.published else kept.get(run.manifest.repeat) is run):
                replaced.add(run.folder)
    return [run for run in runs if run.folder not in replaced]


def _may_mix_builds(runs: Sequence[OpenRun]) -> bool:
    """Tell whether a repeat was made more than once, by a model that can change."""
    # Publishing drops the address, so only a stored run shows whether the model can change.
    used = [run.manifest.deployment for run in runs if run.source == "stored"]
    again = len({run.manifest.repeat for run in runs}) < len(runs)
    return bool(again and used) and not any(one is None or is_pinned(one) for one in used)


def _times_made(run: Manifest) -> tuple[datetime, datetime]:
    return run.created, last_made(run)


def _started(run: OpenRun) -> tuple[bool, datetime]:
    return not run.manifest.repeat, last_made(run.manifest)


def _command(run: Manifest) -> str:
    """Describe what the user chose, without what a release or a changing model decides."""
    method, used, grading = run.method, run.deployment, run.grading
    return repr(
        [
            (run.name, run.task, run.data_signature, run.data.view),
            used and (used.provider, used.model, used.adapter),
            (method.kind, re.sub(r"-v\d+$", "", method.prompt or ""), method.shots),
            (method.decoding, method.tuning.recall if method.tuning else method.threshold),
            grading and (grading.jury, grading.rubric, grading.draws, grading.decoding),
        ]
    )


def narrowed(runs: Sequence[OpenRun], prefer: Callable[[OpenRun], bool]) -> list[OpenRun]:
    """Keep the preferred runs, if there is a choice and any is preferred."""
    return (list(filter(prefer, runs)) if len(runs) > 1 else []) or list(runs)


def only(reference: str, runs: Sequence[OpenRun]) -> OpenRun | None:
    """Return the one run, or None. Refuse several, and list what differs between them."""
    if len(runs) < 2:
        return runs[0] if runs else None
    runs = sorted(runs, key=lambda run: run.manifest.created)
    facts = list(map(_facts, runs))
    differing = [name for name in facts[0] if len({fact[name] for fact in facts}) > 1]
    # Other data has other rows and prompts too, which would only hide the flag to give.
    by_flags = [name for name in differing if name in _FLAGS]
    if len({tuple(fact[name] for name in by_flags) for fact in facts}) == len(runs):
        differing = by_flags
    elif len({fact["rows"] for fact in facts}) == len(runs):
        differing = [name for name in differing if name != "data"]
    lines = [
        f"  {run.manifest.id}  "
        + (
            ", ".join(filter(None, (fact[name] for name in differing)))
            or f"made {run.manifest.created:%Y-%m-%d %H:%M:%S} UTC"
        )
        for run, fact in zip(runs, facts, strict=True)
    ]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED} more"]
    noun = "published runs" if runs[0].published else "runs"
    flags = f", or add {' or '.join(by_flags)}" if by_flags else ""
    heading = f"{reference!r} matches {len(runs)} {noun}. Give one of their ids{flags}:"
    raise InputError("\n".join([heading, *lines]))


def _facts(opened: OpenRun) -> dict[str, str]:
    manifest = opened.manifest
    data, method, used = manifest.data, manifest.method, manifest.deployment
    rows = opened.published.publication.examples if opened.published else None
    with suppress(CrisisbenchError):
        rows = rows or len(opened.run.gold)
    prompt = f"prompt {method.prompt}@{method.prompt_digest[:8]}" if method.prompt_digest else ""
    return {
        "--benchmark": data.benchmark,
        "--split": data.split,
        "--gold": f"{data.gold} gold",
        "contents": opened.task.terms.contents,
        "copy": f"{data.perturbation.kind} copy" if data.perturbation else "",
        "rows": f"{rows:,} rows" if rows else "",
        "data": f"data {manifest.data_digest[:8]}",
        "scoring": f"scoring {manifest.scoring_signature}",
        "model": f"{used.provider}:{used.model}" if used else method.kind,
        "weights": f"{used.weights_noun} {used.weights[-8:]}" if used and used.weights else "",
        "prompt": prompt,
        "shots": f"{method.shots} shots",
        **dict.fromkeys(Decoding.model_fields, ""),
        **{name: f"{name} {value}" for name, value in method.decoding or ()},
    }


def open_stored(folder: Path) -> OpenRun:
    manifest = read_manifest(folder)
    task = task_of(manifest)
    if bool(manifest.judges) != task.judged:
        raise InputError(
            f"{folder / MANIFEST} is damaged: its judges do not match its task. {REBUILD}"
        )

    def load() -> BaseRun:
        run: BaseRun = load_run(folder, manifest, task.run_type)
        if task.annotate:
            try:
                run = task.annotate(run, load_texts(folder))
            except InputError as error:
                events().warn(f"Referrals are not checked. {error}")
        return run

    return OpenRun(manifest, "stored", folder, RunRef(str(folder)), load)


def stored_runs(*, warn: bool = False) -> Iterator[OpenRun]:
    """Open every run in the home, except the damaged ones. With `warn`, name those."""
    for folder in run_folders():
        try:
            yield open_stored(folder)
        except CrisisbenchError as error:
            if warn:
                events().warn(f"Skipped a run: {error}")


def stored_matches(reference: RunRef) -> list[OpenRun]:
    """Look in the home by id, folder, name or the start of an id, in that order."""
    folders, name = run_folders(), reference.name
    is_id = any(folder.name == name for folder in folders)
    # Path.is_file raises on a name too long to be a path.
    if name and not is_id and os.path.isfile(Path(name, MANIFEST)):  # noqa: PTH113
        return [open_stored(Path(name))]
    return narrowed(look_up(reference, folders, open_stored), _is_complete)


def find_stored(reference: RunRef | str) -> OpenRun | None:
    return only(str(reference), stored_matches(RunRef.of(reference)))


def _is_complete(opened: OpenRun) -> bool:
    """Tell a finished run from the incomplete one of the same name that a stop left behind."""
    try:
        return opened.run.complete
    except CrisisbenchError:
        return False


def require_stored(reference: RunRef | str) -> OpenRun:
    if (opened := find_stored(reference)) is None:
        raise no_such_run(RunRef.of(reference))
    return opened


def no_such_run(reference: RunRef) -> InputError:
    name, scope = reference.name, reference.scope
    if os.path.isdir(name):  # noqa: PTH112 (it never raises)
        return InputError(
            f"{name} is a folder, but not a run. Give the folder of each run, such as "
            "results/published/*."
        )
    wanted = " ".join(filter(None, [" or ".join(scope.benchmarks), scope.split, scope.gold]))
    on = f" on {wanted}" if wanted and scope.strict else ""
    names = {run.manifest.name for run in readable(run_folders(), open_stored)} - {name}
    hint = did_you_mean(name, sorted(names))
    return InputError(f"No run {name!r}{on} in {home()}.{hint} `crisisbench runs` lists them.")
