"""The commands of docs/tutorials/guardrail.md, and what it says of their results."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.doc_pages import follow

TUTORIAL = Path(__file__).parent.parent / "docs" / "tutorials" / "guardrail.md"


@pytest.mark.slow
def test_the_tutorials_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _, block in follow(TUTORIAL, cli, monkeypatch):
        subprocess.run(["bash", "-ec", block], check=True)
    assert "ROC curve" in Path("guardrail.html").read_text("utf-8")
    assert "time-" in Path("gate.md").read_text("utf-8")

    assert run_workflow(tmp_path / "unchanged") == 0
    Path("guard.py").write_text(
        Path("guard.py").read_text("utf-8").replace("found + 1", "found + 2"), "utf-8"
    )
    assert run_workflow(tmp_path / "weakened") == 1
    assert "FAILED" in (tmp_path / "weakened" / "summary.md").read_text("utf-8")


def run_workflow(temp):
    """Run the last shell step of each job as a runner would, and return the gate's status."""
    temp.mkdir()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RUNNER_TEMP": str(temp),
        "GITHUB_STEP_SUMMARY": str(temp / "summary.md"),
    }
    jobs = yaml.safe_load(Path(".github/workflows/guardrail.yml").read_text("utf-8"))["jobs"]
    assert "base.sha" in jobs["gate"]["steps"][0]["with"]["ref"]
    evaluate, gate = ([s["run"] for s in job["steps"] if "run" in s][-1] for job in jobs.values())
    subprocess.run(["bash", "-ec", evaluate], env=environment, check=True)
    return subprocess.run(["bash", "-ec", gate], env=environment, check=False).returncode
