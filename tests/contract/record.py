"""Records what the contract tests expect: `python -m tests.contract.record`.

Do it to add a step, or after correcting a wrong result, and read the diff: any other change to a
recorded value breaks users' scripts. real-data/ needs CRISISBENCH_DATA_DIR.
"""

import os
import tempfile
from pathlib import Path

import crisisbench
from tests.contract import expected, interface
from tests.contract.scenario import REAL_DATA_STEPS, STEPS, play


def record(scratch):
    expected.write_steps("commands", play(STEPS, scratch / "commands", "--json"))
    if data_dir := os.environ.get("CRISISBENCH_DATA_DIR"):
        data_dir = Path(data_dir).resolve()
        steps = play(REAL_DATA_STEPS, scratch / "real", "--json", data_dir=data_dir)
        expected.write_steps("real-data", steps)
    functions = interface.functions()
    sections = {
        "commands": {name: interface.flags(p) for name, p in interface.commands().items()},
        "names": {"crisisbench": crisisbench.__all__},
        "positions": {name: interface.positions(f) for name, f in functions.items()},
        "keywords": {name: sorted(interface.keywords(f)) for name, f in functions.items()},
    }
    expected.write("interface.json", sections)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder).resolve())
