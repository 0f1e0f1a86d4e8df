"""The same runs have the same figures in the terminal, JSON, the pages, LaTeX and the gate."""

import re
from pathlib import Path

import pytest

from tests.cli.test_report import words
from tests.publishing import split, store  # noqa: F401

# ruff: noqa: F811

METRICS = ("macro_f1", "exact_match", "missed_crisis_rate", "false_alarm_rate")
DECLARATION = f"""
kind: scores
benchmark: cradle
split: test
metrics: [{", ".join(METRICS)}]
spread: interval
"""


def printed(value, low, high):
    return f"{value:.3f}", f"[{low:.3f}, {high:.3f}]"


def on_a_page(value, low, high):
    return f"{value:.1%} {100 * low:.1f}\N{EN DASH}{high:.1%}"


@pytest.mark.parametrize("repeats", [1, 3])
def test_every_output_shows_one_figure_and_one_interval(cli, split, tmp_path, repeats):
    names = ["llm", "llm#2", "llm#3"][:repeats]
    runs = [store(split, name, range(40 + 9 * n), repeat=n) for n, name in enumerate(names)]
    runs.append(store(split, "poor", range(300)))
    [ranking] = cli("leaderboard", "--json").json["rankings"]
    best, poor = ranking["models"]
    assert (best["model"], poor["tied_with_best"]) == ("llm", False)
    figures = {name: (best["metrics"][name], *best["intervals"][name]) for name in METRICS}

    results, declarations = tmp_path / "results", tmp_path / "declared"
    declarations.mkdir()
    (declarations / "main.yaml").write_text(DECLARATION)
    cli("publish", *runs, "--results", results)
    cli("tables", "--results", results, "--declarations", declarations)
    latex = (results / "tables" / "main.tex").read_text()
    values, intervals = latex[latex.index("\nllm ") :].splitlines()[1:3]
    in_latex = zip(re.findall(r"\d\.\d{3}", values), re.findall(r"\[\d\.\d+, [^]]+\]", intervals))  # noqa: B905
    assert list(in_latex) == [printed(*figure) for figure in figures.values()]
    assert "dagger" not in latex.partition("\\end{tabular}}}")[0].partition("\npoor ")[2]

    pages = [
        words(Path(cli("report", *given, "--json").json["report"]).read_text("utf-8"))
        for given in (runs, ["--results", results])
    ]
    limits = [part for name in METRICS[:2] for part in ("--min", f"{name}=0")]
    limits += [part for name in METRICS[2:] for part in ("--max", f"{name}=1")]
    gate = (
        "gate",
        runs[0],
        "--max-non-answers",
        600,
        *limits,
        *(["--repeats"] if repeats > 1 else []),
    )
    gated = {check["metric"]: check for check in cli(*gate, "--json").json["thresholds"]}
    gate_text = cli(*gate).out
    for name, figure in figures.items():
        value, interval = printed(*figure)
        assert (gated[name]["value"], *gated[name]["interval"]) == pytest.approx(figure)
        assert f"{value} {interval}" in gate_text
        board = cli("leaderboard", "--benchmark", "cradle", "--metric", name).out
        assert re.search(rf"llm .* {value}( ± \S+)? {re.escape(interval)}", board)
        for page in pages:
            assert (
                on_a_page(*figure) in page.partition("Against the best")[2].partition(" poor ")[0]
            )
    for page in pages:
        assert re.search(r" poor 2 [^a-z]*worse ", page)

    if repeats == 1:
        shown, text = cli("show", runs[0], "--json").json, cli("show", runs[0]).out
        for name, figure in figures.items():
            assert (shown["metrics"][name], *shown["intervals"][name]) == pytest.approx(figure)
            assert " ".join(printed(*figure)) in text
