"""The folder that training writes. Only files that training wrote are ever replaced."""

import shutil
from pathlib import Path

from crisisbench.core.errors import InputError, name_some
from crisisbench.files.disk import FOLDER_LOCK, is_draft, staged, write_text, writing
from crisisbench.models.trained.record import (
    RECORD_FILE,
    UNFINISHED_FOLDER,
    TrainingRecord,
    check_files,
    is_trained,
    read_record,
)

_FINGERPRINT_FILE = "fingerprint"
_TO_REPLACE = "Choose another --out, or add --overwrite to replace it."


def check_ours(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a new or empty folder.")
    if is_trained(folder):
        read_record(folder)
    elif folder.is_dir() and _unfinished(folder) is None:
        # Another process of the same launch may be making the checkpoints' folder just now.
        found = [
            path.name
            for path in folder.iterdir()
            if not is_draft(path) and path.name != FOLDER_LOCK
        ]
        if found and _unfinished(folder) is None:
            raise InputError(
                f"{folder} holds files that `train` did not write: {name_some(sorted(found))}. "
                "Give --out a new or empty folder."
            )


def already_trained(folder: Path, fingerprint: str, *, overwrite: bool) -> TrainingRecord | None:
    """Return the record if this same training has finished there, and refuse any other training."""
    unfinished = _unfinished(folder)
    if overwrite or unfinished == fingerprint:
        return None
    if is_trained(folder):
        record = read_record(folder)
        if record.fingerprint != fingerprint:
            raise InputError(
                f"{folder} already holds a model that was trained with a different base model, "
                f"data or settings. {_TO_REPLACE}"
            )
        check_files(folder, record, record.files)
        return record
    if unfinished is not None:
        raise InputError(
            f"{folder} holds unfinished training that used a different base model, data or "
            f"settings. To resume it, run the original command. {_TO_REPLACE}"
        )
    return None


def fingerprints(folder: Path) -> set[str]:
    """Return the fingerprints of the finished and the unfinished training in the folder."""
    finished = read_record(folder).fingerprint if is_trained(folder) else None
    return set(filter(None, [finished, _unfinished(folder)]))


def begin(folder: Path, fingerprint: str) -> None:
    """Set up the folder, keeping this training's checkpoints and any finished model."""
    with writing(folder):
        if _unfinished(folder) != fingerprint:
            shutil.rmtree(folder / UNFINISHED_FOLDER, ignore_errors=True)
            with staged(folder / UNFINISHED_FOLDER) as draft:
                draft.mkdir()
                (draft / _FINGERPRINT_FILE).write_text(fingerprint, encoding="ascii")
        shutil.rmtree(output_of(folder), ignore_errors=True)
        output_of(folder).mkdir()


def abandon(folder: Path) -> None:
    """Clean up after a failure that left no checkpoint, so that a corrected command can run."""
    if not any((folder / UNFINISHED_FOLDER).glob("checkpoint-*")):
        shutil.rmtree(folder / UNFINISHED_FOLDER, ignore_errors=True)


def output_of(folder: Path) -> Path:
    return folder / UNFINISHED_FOLDER / "output"


def finish(folder: Path, record: TrainingRecord) -> None:
    """Move the new model into place. The record is written last, so it marks a whole folder."""
    old = read_record(folder).files if is_trained(folder) else {}
    with writing(folder):
        if is_trained(folder) and (
            clash := [name for name in record.files.keys() - old if (folder / name).exists()]
        ):
            raise InputError(
                f"{folder} has files that `train` did not write and would overwrite: "
                f"{name_some(sorted(clash))}. Move them, and run the same command again."
            )
        for path in list(folder.iterdir()):
            if path.name in (RECORD_FILE, *old):
                path.unlink()
        for name in record.files:
            (output_of(folder) / name).replace(folder / name)
        write_text(folder / RECORD_FILE, record.model_dump_json(indent=2) + "\n")
        shutil.rmtree(folder / UNFINISHED_FOLDER)


def _unfinished(folder: Path) -> str | None:
    try:
        return (folder / UNFINISHED_FOLDER / _FINGERPRINT_FILE).read_text(encoding="utf-8")
    except (OSError, ValueError):
        return None
