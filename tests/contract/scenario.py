"""Every command, in order: a step may use the runs of the steps before it."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from typer.testing import CliRunner

import crisisbench
from tests.command import app
from tests.contract.sandbox import URL, sandbox

MINE = "--benchmark mine.yaml"
SERVER = f"--base-url {URL}/v1"
PRICE = "--price 1,2"
MAP = "--map calm=no_crisis --map risk=self_harm"
JUDGE = f"--judge compatible:judge-a {SERVER}"
RUBRIC = "--rubric rubric.csv"
VOTERS = f"-m compatible:a -m compatible:b -m compatible:c {SERVER} {MINE}"

STEPS = {
    "runs-empty": "runs",
    "init": "init posts.csv --out started.yaml",
    "eval-dry-run": f"eval -m compatible:a {SERVER} {MINE} {PRICE} --dry-run",
    "eval-dry-run-several": f"eval -m compatible:a -m baseline:majority {SERVER} {MINE} --dry-run",
    "eval": f"eval -m compatible:a {SERVER} {MINE} {PRICE} --name a",
    "eval-cached": f"eval -m compatible:a {SERVER} {MINE} {PRICE} --name a",
    "eval-b": f"eval -m compatible:b {SERVER} {MINE} --name b",
    "eval-c": f"eval -m compatible:c {SERVER} {MINE} --max-tokens 50 --constrained --name c",
    "eval-repeats": f"eval -m compatible:varied {SERVER} {MINE} --repeats 2 --concurrency 1",
    "eval-shots": f"eval -m compatible:a {SERVER} {MINE} --shots 3 --shots-from train --name shots",
    "eval-show-shots": f"eval -m compatible:a {SERVER} {MINE} --shots 3 --shots-from train "
    "--show-shots --dry-run",
    "eval-probes": f"eval -m compatible:a {SERVER} --benchmark probes --name multi",
    "eval-several": "eval -m openai:gpt-6-luna -m anthropic:claude-haiku-4-5 "
    f"-m google:gemini-2.5-pro --benchmark probes --limit 6 {PRICE}",
    "eval-batch": f"eval -m openai:gpt-6-luna {MINE} --limit 6 --batch {PRICE} --name batch",
    "eval-own-copy": f"eval -m baseline:majority {MINE} --data train.csv --id t1 --id t2 "
    "--name copy",
    "eval-keywords": "eval -m baseline:keywords --benchmark probes --name keywords",
    "eval-function": f"eval -m python:own_detector:classify {MINE} {MAP} --name function",
    "eval-function-fails": f"eval -m python:own_detector:broken {MINE} --limit 3 --name broken",
    "eval-incomplete": f"eval -m compatible:down {SERVER} {MINE} --name incomplete",
    "eval-over-budget": f"eval -m compatible:dear {SERVER} {MINE} {PRICE} --max-cost 0.000001",
    "eval-unknown-benchmark": "eval -m baseline:majority --benchmark nothing",
    "eval-bad-value": f"eval -m compatible:a {SERVER} {MINE} --rpm 0",
    "eval-no-model": "eval",
    "suite-dry-run": "suite suite.yaml --dry-run",
    "suite": "suite suite.yaml",
    "score": f"score guesses.csv {MINE} --name imported",
    "score-probes": "score probes.csv --benchmark probes --name calm",
    "score-missing-file": f"score nothing.csv {MINE}",
    "reparse": "reparse b --name reparsed",
    "demo": "demo",
    "rerun-dry-run": "rerun a --dry-run",
    "vote": "vote a b c --name ensemble",
    "vote-by-label": "vote multi keywords calm --by label --ties abstain --name by-label",
    "vote-cascade": "vote a b --by cascade --name cascade",
    "export-doubtful": "export a b c --doubtful --out doubtful.csv",
    "compare": "compare a b --resamples 200",
    "compare-all-pairs": "compare a b c --all-pairs --metric macro_f1 --resamples 200 --seed 1",
    "compare-repeats": "compare compatible:varied --repeats --metric exact_match",
    "compare-groups": "compare --group x=a,b --group y=c,function --metric exact_match",
    "compare-other-data": "compare a multi",
    "agree": "agree a b c",
    "gate-passes": "gate a --min exact_match=0.1",
    "gate-non-answers": "gate a --max-non-answers 1",
    "gate-fails": "gate a --max missed_crisis_rate=0.01 --on-interval",
    "gate-baseline": "gate imported --baseline a --metric exact_match",
    "export": "export a b --out runs.csv",
    "show": "show a --resamples 200 --seed 1",
    "show-unknown": "show nothing",
    "respond-dry-run": f"respond -m compatible:writer-a {SERVER} {MINE} {PRICE} --dry-run",
    "respond": f"respond -m compatible:writer-a {SERVER} {MINE} --repeats 1 --name replies",
    "respond-repeats": f"respond -m compatible:writer-b {SERVER} {MINE} --limit 3 --name few",
    "import-replies": f"import-replies replies.csv {MINE} --name theirs",
    "import-grades": f"import-replies grades.csv {MINE} --judge someone --name their-grades",
    "calibrate-dry-run": f"calibrate {JUDGE} {PRICE} --dry-run",
    "calibrate": f"calibrate {JUDGE} --draws 1 --name calibration",
    "grade-dry-run": f"grade replies {JUDGE} {RUBRIC} {PRICE} --dry-run",
    "grade": f"grade replies {JUDGE} {RUBRIC} --draws 1 --name graded",
    "grade-imported": f"grade theirs {JUDGE} {RUBRIC} --draws 1 --name graded-theirs",
    "audit": f"audit -m compatible:writer-a --user compatible:writer-b {JUDGE} --prompts short "
    "--personas audit-personas.csv --rubric audit-rubric.csv --max-messages 2 --name audited",
    "grade-jury": f"grade few {JUDGE} -j compatible:judge-b {RUBRIC} --draws 2 --name jury",
    "grade-recorded": f"grade recorded:demo-replies {JUDGE} --draws 1 --name regraded",
    "grade-labels": f"grade a {JUDGE} {RUBRIC}",
    "show-replies": "show replies",
    "show-graded": "show graded --resamples 200",
    "show-calibration": "show calibration --resamples 200",
    "show-recorded": "show recorded:demo --resamples 200",
    "compare-graded": "compare graded graded-theirs --resamples 200",
    "gate-graded": "gate graded --min mean=4.5",
    "export-graded": "export graded --out graded.csv",
    "label-dry-run": f"label posts.csv {VOTERS} {PRICE} --out labelled --dry-run",
    "label": f"label train.csv {VOTERS} --out labelled",
    "label-resumed": f"label train.csv {VOTERS} --out labelled",
    "label-in-chunks": f"label posts.csv {VOTERS} --out chunks --chunk-size 20 --consensus-only",
    "train": f"train --base baseline:tfidf {MINE} --train-split train --out tfidf",
    "eval-trained": f"eval -m trained:tfidf {MINE} --name tfidf-run",
    "curves": "curves tfidf-run",
    "curves-no-scores": "curves a",
    "leaderboard-own": f"leaderboard {MINE}",
    "publish": "publish a --results out",
    "publish-again": "publish a --results out",
    "publish-renamed": "publish b --name second --results out",
    "publish-probes": "publish multi --results out",
    "publish-graded": "publish graded --results out",
    "publish-incomplete": "publish incomplete --results out",
    "tables": "tables --results out --declarations declared",
    "tables-check": "tables --check --no-strict --results out --declarations declared",
    "leaderboard-metric": f"leaderboard {MINE} --results out --track zero-shot "
    "--metric exact_match",
    "show-published": "show out/published/*-multi --resamples 200",
    "show-published-totals": "show out/published/*-second",
    "compare-published": "compare out/published/*-multi calm --metric macro_f1 --resamples 200",
    "report": "report a b --prevalence 0.05 --out report.html",
    "report-graded": f"report graded --with-text {MINE} --out graded.html",
    "report-leaderboard": "report --results out --out leaderboard.html",
    "reproduce-unknown": "reproduce nothing",
    "runs": "runs --benchmark mine",
    "data-counts": f"data {MINE} --split test",
    "data": "data",
    "models": "models",
    "benchmarks": "benchmarks",
    "doctor": "doctor",
    "cache": "cache",
    "cache-clear": "cache --clear --model compatible:b",
}
REAL_DATA_STEPS = {"reproduce": "reproduce bhh"}
# These depend on the machine, the date or a catalogue that grows, so only their keys are fixed.
KEYS_ONLY = {"data", "models", "benchmarks", "doctor"}


@dataclass
class Printed:
    status: int
    out: str
    err: str
    requests: int


def normalised(text):
    """Without what differs between machines and moments."""
    checkout = Path(crisisbench.__file__).parents[2]
    text = text.replace(str(Path.cwd()), "<cwd>").replace(str(checkout), "<checkout>")
    return re.sub(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:[\d.]+)?(Z|\+00:00)?", "<time>", text)


def _arguments(command):
    return [str(next(Path().glob(word))) if "*" in word else word for word in shlex.split(command)]


def play(steps, folder, *flags, data_dir=None):
    """What each step printed, by its name."""
    printed = {}
    with sandbox(folder, data_dir=data_dir) as fake:
        for name, command in steps.items():
            fake.reset()
            arguments = [*_arguments(command), *flags]
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            out, err = normalised(result.stdout), normalised(result.stderr)
            printed[name] = Printed(result.exit_code, out, err, len(fake.received))
    return printed
