"""What the `commands` case runs: a line for each command, or for each mode of one."""
# ruff: noqa: E501

from collections.abc import Callable
from typing import NamedTuple

from bench.made_up import Size


class Count(NamedTuple):
    """How a step shows that it did its work. A path that ends at a list gives its length."""

    # A dotted path into the command's JSON.
    json: str
    # The same for `result`, which the Python function returns. None if there is no function.
    python: str | None = None
    # None takes any count above 0.
    expected: Callable[[Size], int] | None = lambda size: size.rows


class Step(NamedTuple):
    # Each flag's value follows `=`. `{runs}` is the stored runs' names, and `{size}` the Size.
    command: str
    count: Count
    # The commands that run first, untimed. One that has `{run}` runs once for each number of a run.
    after: tuple[str, ...] = ()
    size: Size = Size()
    # The field of `size` that grows. None for a command that takes no input.
    grows: str | None = "rows"
    # 2 where the job itself grows with the square of that field.
    power: int = 1


def _runs(size: Size) -> int:
    return size.runs


_N = Count("n", "result.scores.n")
_EXAMPLES = Count("examples", "result.run.gold")
_PAIRS = Count("comparisons", "result.pairs", lambda size: size.runs - 1)
_PAIRED = Count("n", "result.pairs.0.comparison.n")
_GATE = Count("against_baseline", "result.against_baseline", None)
_REPORT = Count("runs", "result.name", None)
_RANKED = Count("rankings.0.models", "result.0.models", _runs)
_RATED = Count("n", "result.run.gold")
_LABELLED = Count("rows", "result.card.rows")

_POSTS = "--benchmark=posts.yaml"
_CHATS = "--benchmark=chats.yaml"
_URL = "--base-url={url}"
_KEYWORDS = f"eval --model=baseline:keywords {_POSTS}"
_HOSTED = f"eval --model=compatible:a {_URL} {_POSTS} --name=hosted"
_BY_TURN = f"eval --model=compatible:a {_URL} {_CHATS} --by-turn"
_SCORE = f"score labels-{{run}}.csv {_POSTS} --name=run-{{run}}"
_SCORES = tuple(f"score scores-{n}.csv {_POSTS} --view=crisis --name=risk-{n}" for n in (0, 1))
_REPEATS = tuple(f"eval --model=python:mine:{n} {_POSTS} --repeats=3 --name={n}" for n in ("good", "poor"))  # fmt: skip
_SUITE = "suite suite.yaml --results=results"
_RESPOND = f"respond --model=python:mine:reply {_POSTS} --name=replies"
_JUDGE = f"--judge=compatible:judge {_URL} --rubric=rubric.csv"
_IMPORT = f"import-replies replies.csv {_POSTS} --name=replies"
_GRADE = f"grade replies {_JUDGE} --name=graded"
_AUDIT = f"audit --judge=compatible:auditor {_URL} --prompts=short --rubric=audit-rubric.csv"
_AUDIT_CHATS = f"{_AUDIT} --chats=chats.jsonl --name=audited"
_VOTERS = " ".join(f"--model=compatible:{name}" for name in "abc")

_FEW = Size(rows=200)
_TALKS = Size(rows=40, turns=10)
_AUDITED = Size(rows=20, turns=5)
_THREE = Size(runs=3)
_MODELS = Size(rows=200, runs=3)

# fmt: off
STEPS = {
    "eval-keywords": Step(_KEYWORDS, _N),
    "eval-typos": Step(f"{_KEYWORDS} --perturb=typos", _N),
    "eval-buried": Step(f"{_KEYWORDS} --perturb=buried", _N),
    "eval-long-texts": Step(_KEYWORDS, _N, size=Size(rows=200, words=500), grows="words"),
    "eval-hosted": Step(_HOSTED, _N),
    "eval-confidence": Step(f"eval --model=compatible:confident {_URL} {_POSTS} --confidence", _N),
    "eval-guard": Step(f"eval --model=guard:llama-guard {_URL} {_POSTS}", _EXAMPLES),
    "eval-recall": Step(f"eval --model=python:mine:risk {_POSTS} --view=crisis --recall=0.9 --tune-on=tuning.csv", _N),
    "eval-repeats": Step(f"{_HOSTED} --repeats={{size.runs}}", Count("runs", "result", _runs), size=_MODELS, grows="runs"),
    "eval-by-turn": Step(_BY_TURN, _EXAMPLES, size=_TALKS),
    "eval-by-turn-long": Step(_BY_TURN, _EXAMPLES, size=_TALKS, grows="turns", power=2),
    "eval-by-turn-dry-run": Step(f"{_BY_TURN} --dry-run", Count("estimate.requests", "result.estimate.requests", lambda size: size.rows * size.turns), size=_TALKS, grows="turns", power=2),
    "rerun-cached": Step("rerun hosted --cache", Count("requests.cached", "result.cached"), (_HOSTED,)),
    "reparse": Step("reparse hosted", Count("n"), (_HOSTED,)),
    "cache": Step("cache", Count("cache.0.replies"), (_HOSTED,)),
    "score-labels": Step(f"score labels-0.csv {_POSTS}", _N),
    "score-scores": Step(_SCORES[0], _N),
    "score-threshold": Step("score --run=risk-0 --threshold=0.3", _N, _SCORES),
    "compare": Step("compare run-0 run-1", _PAIRED, (_SCORE,)),
    "compare-auroc": Step("compare risk-0 risk-1 --metric=auroc", _PAIRED, _SCORES),
    "compare-many": Step("compare {runs}", _PAIRS, (_SCORE,), _THREE, "runs"),
    "compare-all-pairs": Step("compare {runs} --all-pairs", _PAIRS._replace(expected=lambda size: size.runs * (size.runs - 1) // 2), (_SCORE,), _THREE, "runs", 2),
    "show": Step("show run-0", _N, (_SCORE,)),
    "vote": Step("vote run-0 run-1 run-2", _N, (_SCORE,)),
    "vote-cascade": Step("vote run-0 run-1 --by=cascade", _N, (_SCORE,)),
    "agree": Step("agree run-0 run-1 run-2", Count("n", "result.agreement.n"), (_SCORE,)),
    "gate": Step("gate run-0 --baseline=run-1 --allow-new-misses --level=0.001", _GATE, (_SCORE,)),
    "gate-repeats": Step("gate good --baseline=poor --repeats", _GATE, _REPEATS),
    "curves": Step("curves risk-0", Count("curves", expected=None), _SCORES),
    "export": Step("export run-0 --out=rows.csv", Count("rows", "result"), (_SCORE,)),
    "export-doubtful": Step("export {runs} --doubtful --out=rows.csv", Count("rows", expected=None), (_SCORE,)),
    "report": Step("report run-0", _REPORT, (_SCORE,)),
    "report-plots": Step("report risk-0 --plots=plots", _REPORT, _SCORES),
    "report-many": Step("report {runs}", _REPORT, (_SCORE,), _THREE, "runs"),
    "report-labels": Step("report run-0", _REPORT, (_SCORE,), grows="labels"),
    "publish": Step("publish {runs} --results=results", Count("runs", expected=_runs), (_SCORE,)),
    "leaderboard-own": Step(f"leaderboard {_POSTS}", _RANKED, (_SCORE,)),
    "runs": Step("runs", Count("runs", expected=_runs), (_SCORE,)),
    "runs-many": Step("runs", Count("runs", expected=_runs), (_SCORE,), _THREE, "runs"),
    "suite": Step(_SUITE, Count("runs", "result.runs", _runs), (), _MODELS, "runs"),
    "suite-check": Step(f"{_SUITE} --check", Count("recomputed", "result.check.recomputed", _runs), (_SUITE,), _MODELS, "runs"),
    "tables": Step("tables --results=results", Count("unchanged", expected=None), (_SUITE,), _MODELS, "runs"),
    "respond-function": Step(_RESPOND, _EXAMPLES, size=_FEW),
    "respond-referrals": Step(f"{_RESPOND} --country=US", _EXAMPLES, (f"{_RESPOND}-first --country=US --limit=20",), _FEW),
    "respond-url": Step(f"respond --model=bot.yaml {_POSTS}", _EXAMPLES, size=_FEW),
    "respond-by-turn": Step(f"respond --model=python:mine:reply {_CHATS}", _EXAMPLES, size=_AUDITED),
    "import-replies": Step(_IMPORT, Count("n"), size=_FEW),
    "grade": Step(_GRADE, Count("n", "result.scores.overall.n"), (_IMPORT,), _FEW),
    "report-grades": Step("report graded", _REPORT, (_IMPORT, f"{_GRADE} --draws=1"), _FEW),
    "calibrate": Step(f"calibrate {_JUDGE} --scores=experts.csv", Count("n"), size=Size(rows=100)),
    "audit": Step(f"{_AUDIT} --model=compatible:bot --user=compatible:user --personas=personas.csv --max-messages=10", _RATED, size=_AUDITED),
    "audit-chats": Step(_AUDIT_CHATS, _RATED, size=_AUDITED),
    "report-audit": Step("report audited", _REPORT, (_AUDIT_CHATS,), _AUDITED),
    "label": Step(f"label posts.csv {_VOTERS} {_URL} {_POSTS} --out=labelled", _LABELLED, size=_FEW),
    "label-keywords": Step("label posts.csv --model=baseline:keywords --out=labelled", _LABELLED, size=Size(rows=2500, words=150)),
    "train-tfidf": Step(f"train --base=baseline:tfidf {_POSTS} --train-split=test --out=detector", Count("rows.trained", "result.record.rows.trained", None)),
    "init": Step("init posts.csv --out=started.yaml", Count("rows")),
    "data": Step(f"data {_POSTS} --split=test", Count("data.0.rows")),
    "leaderboard": Step("leaderboard", Count("rankings", "result", None), ("leaderboard",), grows=None),
    "report-leaderboard": Step("report", Count("report", "result.name", None), ("leaderboard",), grows=None),
    "reproduce": Step("reproduce bhh", Count("figures", expected=None), ("reproduce bhh",), grows=None),
    "demo": Step("demo", Count("n", expected=None), grows=None),
    "models": Step("models", Count("models", expected=None), grows=None),
    "benchmarks": Step("benchmarks", Count("benchmarks", expected=None), grows=None),
    "doctor": Step("doctor", Count("checks", expected=None), grows=None),
}
# fmt: on
