"""The recorded JSON of each command, and what counts as keeping it."""

import json
import math
import re
import shutil
from pathlib import Path

from tests.contract.scenario import KEYS_ONLY

FOLDER = Path(__file__).parent / "recorded"
# Stands for a message, which may be reworded, or for a version.
TEXT = "<text>"
_VERSIONS = ("crisisbench", "libraries")
# The last bits of trained weights follow the CPU, and so do these digests.
_TRAINED = re.compile(r'\w{10}-(?=tfidf-run)|(?:(?<=npz": ")|(?<=curves.json": "))\w{64}')


def _without_text(value, is_version=False):
    if isinstance(value, dict):
        return {k: _without_text(v, is_version or k in _VERSIONS) for k, v in value.items()}
    if isinstance(value, list):
        return [_without_text(item) for item in value]
    if isinstance(value, str) and (is_version or " " in value):
        return TEXT
    return float(f"{value:.10g}") if isinstance(value, float) else value


def _keys(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in _keys(item, f"{path}[]")}
    if isinstance(value, dict):
        return {path}.union(*(_keys(item, f"{path}.{key}") for key, item in value.items()))
    return {path}


def promised(name, printed):
    """The part of a step's output that scripts may rely on."""
    document = json.loads(_TRAINED.sub("", printed.out)) if printed.out else None
    if name in KEYS_ONLY:
        return {"status": printed.status, "keys": dict.fromkeys(sorted(_keys(document)), True)}
    kept = {"status": printed.status, "requests": printed.requests}
    return kept if document is None else kept | {"json": document}


def write(file, content):
    (FOLDER / file).write_text(json.dumps(content, indent=1) + "\n")


def read(file):
    return json.loads((FOLDER / file).read_text())


def write_steps(folder, steps):
    shutil.rmtree(FOLDER / folder)
    (FOLDER / folder).mkdir()
    for name, printed in steps.items():
        write(f"{folder}/{name}.json", _without_text(promised(name, printed)))


def read_steps(folder):
    return {file.stem: read(file) for file in (FOLDER / folder).glob("*.json")}


def _are_messages(items):
    return all(isinstance(item, str) and (" " in item or item == TEXT) for item in items)


def differences(old, new, path=""):
    """Where `new` breaks `old`. It may add keys, and add or reword messages."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key in new:
                yield from differences(old[key], new[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list):
        if _are_messages(old) and _are_messages(new) and (new or not old):
            return
        if len(old) != len(new):
            yield f"{path} had {len(old)} items and has {len(new)}"
        else:
            for index, pair in enumerate(zip(old, new, strict=True)):
                yield from differences(*pair, f"{path}[{index}]")
    elif not _same(old, new):
        yield f"{path} was {old!r:.80} and is {new!r:.80}"


def _same(old, new):
    if old == TEXT:
        return isinstance(new, str)
    if {type(old), type(new)} <= {int, float}:
        return math.isclose(old, new, rel_tol=1e-6, abs_tol=1e-9)
    return type(old) is type(new) and old == new
