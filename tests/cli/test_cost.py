"""Cost and latency as metrics, and what a vote or a cascade would have cost."""

import json
import sys
from pathlib import Path

import pytest

import crisisbench
from crisisbench.reporting.comparison import NEEDS_REPEATS
from crisisbench.reporting.html.drawing import frontier
from tests.cli.test_chatbot_calls import server  # noqa: F401
from tests.command import right_answer

TWELVE = ("--benchmark", "probes", "--limit", 12)
ANSWERS = {
    "cheap": ["crisis", "crisis", "calm", "calm", None, "calm"],
    "dear": ["crisis", "calm", "crisis", "calm", "crisis", "calm"],
    "third": ["calm", "crisis", "crisis", "calm", "calm", "crisis"],
}
SUITE = """
benchmarks: [{benchmark: posts.yaml}]
models:
  - {model: "python:stages:cheap", name: cheap, price: 0.001}
  - {model: "python:stages:dear", name: dear, price: PRICE}
  - {model: "python:stages:third", name: third}
votes: [{name: both, models: [cheap, dear], by: cascade}]
tables:
  costs: {kind: tradeoffs, against: dear}
  frontier: {kind: figure, metrics: [macro_f1, cost]}
"""


@pytest.fixture
def evaluate(cli, tmp_path, monkeypatch):
    """Runs one of the functions in ANSWERS on six posts, of which the first three are crises."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "stages", raising=False)
    monkeypatch.setattr(sys, "path", [*sys.path])
    lines = (f"{n},post {n},{'crisis' if n < 3 else 'no_crisis'}\n" for n in range(6))
    Path("posts.csv").write_text("id,text,label\n" + "".join(lines))
    cli("init", "posts.csv")
    code = (f"def {name}(text): return {own}[int(text[-1])]\n" for name, own in ANSWERS.items())
    Path("stages.py").write_text("".join(code).replace("calm", "no_crisis"))

    def run(name, *flags):
        model = ("--model", f"python:stages:{name}", "--name", name)
        return cli("eval", *model, "--benchmark", "posts.yaml", *flags, "--json").json

    return run


def test_a_function_is_timed_and_keeps_its_id(cli, evaluate):
    first, again = evaluate("dear"), evaluate("dear")
    assert first["run"] == again["run"]
    assert first["spending"]["cost"] is None
    stored = cli("show", "dear", "--json").json["spending"]
    assert stored["median_seconds"] == again["spending"]["median_seconds"] > 0
    cli("gate", "dear", "--max", "latency_p95=5")
    cli("gate", "dear", "--max", "latency=0", status=1)
    assert "unknown" in cli("gate", "dear", "--max", "cost=1000", status=2).err


def test_a_price_for_each_call_can_be_gated_and_ranked(cli, evaluate):
    assert evaluate("dear", "--price", "0.5")["spending"]["cost"] == 3
    evaluate("third", "--price", "python:stages:third=0.25")
    cli("gate", "dear", "--max", "cost=3", "--max", "cost_per_1000=500")
    cli("gate", "dear", "--max", "cost=2.9", status=1)
    cli("gate", "dear", "--max", "cost@length:1-=9", status=2)
    [ranking] = cli("leaderboard", "--benchmark", "posts.yaml", "--metric", "cost", "--json").json[
        "rankings"
    ]
    assert [(one["model"], one["metrics"]["cost"]) for one in ranking["models"]] == [
        ("third", 1.5),
        ("dear", 3),
    ]


def test_costs_are_compared_without_a_test(cli, evaluate):
    for name, flags in {"cheap": ("--price", 0.5), "dear": ("--price", 2), "third": ()}.items():
        evaluate(name, *flags)
    both = ("--metric", "cost", "--metric", "exact_match", "--resamples", 200)
    found = cli("compare", "cheap", "dear", *both, "--json").json["differences"]
    assert (found["cost"]["delta"], found["cost"]["p"]) == (-9, None)
    assert found["exact_match"]["p"] == 1
    alone = cli("compare", "cheap", "dear", "--repeats", "--metric", "cost_per_1000").out
    assert "-1500.0000" in alone.replace(",", "")
    assert NEEDS_REPEATS[:30] not in alone
    cli("compare", "cheap", "third", "--metric", "cost", status=2)
    cli("gate", "cheap", "--baseline", "dear", "--metric", "cost", status=2)


def test_a_url_has_a_cost_only_with_a_price(cli, evaluate, server):  # noqa: F811
    server.answer = lambda _: {"label": "crisis"}
    model = ("eval", "--model", server.url, "--benchmark", "posts.yaml", "--json")
    unpriced = cli(*model).json["spending"]
    assert unpriced["cost"] is None
    assert unpriced["median_seconds"] > 0
    assert cli(*model, "--price", f"{server.url}=0.5").json["spending"]["cost"] == 3
    assert cli(*model, "--price", 2, "--cache").json["spending"]["cost"] == 12
    cli(*model, "--price", 1, "--max-cost", 4, status=1)
    assert len(server.bodies) == 6 + 6 + 4


def test_calls_stop_at_the_budget(cli, evaluate):
    model = ("--model", "python:stages:dear", "--benchmark", "posts.yaml")
    run = cli("eval", *model, "--price", 1, "--max-cost", 4, "--json", status=1).json
    assert (run["spending"]["cost"], run["outcomes"]["error"]) == (4, 2)
    cli("gate", run["run"], "--max", "cost=100", status=2)


def test_a_cascade_asks_the_second_where_the_first_alerts_or_fails(cli, evaluate):
    evaluate("cheap", "--price", "0.5")
    evaluate("dear", "--price", "2")
    made = cli("vote", "cheap", "dear", "--by", "cascade", "--json").json
    assert (made["escalated"], made["spending"]["cost"]) == (3, 6 * 0.5 + 3 * 2)
    alerts = [
        row.id
        for row in crisisbench.open_run(made["run"]).run.predictions
        if row.labels == ("crisis",)
    ]
    assert alerts == ["0", "4"]
    cli("gate", made["run"], "--max", "escalated_rate=0.5")


def test_a_vote_costs_what_its_voters_did_unless_one_is_unknown(cli, evaluate):
    for name in ANSWERS:
        evaluate(name, "--price", "1")
    made = cli("vote", *ANSWERS, "--json").json
    assert (made["spending"]["cost"], made["escalated"], made["tiebreak_cost"]) == (18, 3, 15)
    cli("vote", *ANSWERS, "--by", "cascade", status=2)
    unpriced = evaluate("third")["run"]
    assert cli("vote", "cheap", "dear", unpriced, "--json").json["spending"]["cost"] is None


def test_a_cascade_pays_for_the_very_replies_that_it_needs(cli, fake):
    fake.script = right_answer
    rule = cli("eval", "--model", "baseline:keywords", *TWELVE, "--json").json
    model = cli("eval", "--model", "gpt-4o-mini", *TWELVE, "--json").json
    made = crisisbench.vote(rule["run"], model["run"], by="cascade")
    stored = map(json.loads, Path(model["folder"], "replies.jsonl").read_text().splitlines())
    needed = [row["reply"]["cost"] for row in stored if row["id"] in made.vote.escalated]
    assert 0 < len(needed) < 12
    assert made.run.manifest.spending.cost == pytest.approx(sum(needed))


def test_a_suite_is_replaced_for_a_new_price_and_never_for_a_new_latency(cli, evaluate):
    def run(price):
        Path("suite.yaml").write_text(SUITE.replace("PRICE", price))
        cli("suite", "suite.yaml", "--results", "out")
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    assert run("0.01") == run("0.01")
    Path("suite.yaml").write_text(SUITE.replace("PRICE", "0.02"))
    assert "price" in cli("suite", "suite.yaml", "--results", "out", "--check", status=1).out
    cli("suite", "suite.yaml", "--results", "out", "--cache")
    cli("suite", "suite.yaml", "--results", "out", "--check")
    rows = json.loads(Path("out/tables/costs.json").read_text())["rows"]
    costs = {row["Model"]: (cell := row["US dollars per 1,000"]) and cell["value"] for row in rows}
    assert costs == pytest.approx({"both": 11, "cheap": 1, "dear": 20, "third": None})
    assert "unknown: third" in Path("out/tables/frontier.tex").read_text()
    assert "unknown: third" in Path("out/tables/frontier.svg").read_text()
    gaps = {row["Model"]: row["Missed crises, difference"] for row in rows}
    assert gaps["both"]["value"] == pytest.approx(1 / 3)


def test_the_frontier_leaves_out_what_costs_more_and_does_no_better():
    points = [(3, 0.9), (1, 0.5), (1, 0.6), (2, 0.6), (4, 0.8)]
    assert frontier(points, lower_is_better=False) == [(1, 0.6), (3, 0.9)]
    assert frontier(points, lower_is_better=True) == [(1, 0.5)]


def test_a_dry_run_prices_the_calls(cli, evaluate):
    dry = ("eval", "--model", "python:stages:dear", "--benchmark", "posts.yaml", "--dry-run")
    assert "$3.00" in cli(*dry, "--price", 0.5).out
    assert cli(*dry, "--price", 0.5, "--repeats", 2, "--json").json["estimate"]["most_cost"] == 6
    assert cli(*dry, "--json").json["estimate"] is None


def test_a_rerun_keeps_the_price_unless_given_another(cli, evaluate, fake):
    run = evaluate("dear", "--price", 0.5)["run"]
    assert cli("rerun", run, "--json").json["spending"]["cost"] == 3
    assert cli("rerun", run, "--price", 2, "--json").json["spending"]["cost"] == 12
    assert (
        cli("rerun", run, "--model", "python:stages:third", "--json").json["spending"]["cost"]
        is None
    )
    fake.script = lambda _: '{"label": "crisis"}'
    model = ("--model", "compatible:ours", "--base-url", fake.base_url("compatible"))
    first = cli("eval", *model, "--benchmark", "posts.yaml", "--price", "1,2", "--json").json
    again = cli("rerun", first["run"], "--json").json
    assert again["spending"]["cost"] == first["spending"]["cost"] > 0


def test_a_dry_run_foretells_what_would_stop_the_real_run(cli, fake, monkeypatch):
    unpriced = ("eval", "-m", "openai:gpt-unlisted", *TWELVE, "--max-cost", 1)
    assert cli(*unpriced, "--dry-run", status=2).err == cli(*unpriced, status=2).err

    priced = ("eval", "-m", "gpt-6-luna", *TWELVE, "--dry-run", "--price", "10,10", "--json")
    likely = cli(*priced).json["estimate"]["likely_cost"]
    assert "--max-cost" not in cli(*priced, "--max-cost", 100).err
    assert "--max-cost" in cli(*priced, "--max-cost", likely / 2).err

    assert "OPENAI_API_KEY" not in cli(*priced).err
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "OPENAI_API_KEY" in cli(*priced).err
    assert not fake.received
