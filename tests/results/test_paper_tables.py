"""A paper's tables, on a small study: two models, three repeats and a grid."""

import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from crisisbench import compare
from crisisbench.api.tables import check_tables, write_tables
from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError
from crisisbench.reporting.formats import changed_numbers
from crisisbench.reporting.paper_files import macro_words
from crisisbench.results.declarations import Declaration
from crisisbench.results.paired_tests import TESTS_FILE, StoredValues
from crisisbench.results.publish import publish
from crisisbench.store.published import read_sealed, write_sealed
from tests.publishing import PROMPTED, forget_everything, split, store  # noqa: F401

# ruff: noqa: F811

RESULTS = Path("results")
HOSTILE = r"=x_1 & 5% \input{a} <b>*|"


def add(data, name, wrong, *, model=None, repeat=0, **method):
    used = Deployment(provider="openai", model=model or re.split("[,#]", name)[0])
    method = PROMPTED.model_copy(update=method)
    publish(store(data, name, range(wrong), deployment=used, repeat=repeat, method=method))


@pytest.fixture
def data(split):
    few = split.select(limit=60)
    return few.model_copy(update={"origin": few.origin.model_copy(update={"rows": 60})})


@pytest.fixture
def study(data):
    for repeat, (name, wrong) in enumerate({"gpt-5": 3, "gpt-5#2": 6, "gpt-5#3": 9}.items()):
        add(data, name, wrong, repeat=repeat)
    add(data, "near", 7)
    add(data, "far", 45)


def write(**declarations):
    declared = {name: Declaration(**keys) for name, keys in declarations.items()}
    write_tables(declarations=declared)
    return json.loads(text("main.json")) if "main" in declared else None


def text(name):
    return (RESULTS / "tables" / name).read_text(encoding="utf-8")


def test_repeats_are_one_row_with_the_best_and_its_ties_marked(study):
    groups = {"Open": ["far"], "Closed": ["gpt-*", "near"]}
    table = write(main={"metrics": ["exact_match"], "groups": groups, "names": {"gpt-5": "GPT-5"}})
    cells = {(row["Group"], row["Model"]): row["Exact match"] for row in table["rows"]}
    assert [(*key, cell.get("standing")) for key, cell in cells.items()][:4] == [
        ("Open", "far", None),
        ("Closed", "GPT-5", "best"),
        ("Closed", "near", "tied"),
        ("Reported", "Vote of GPT-5, Claude-4-Sonnet and Gemini-2.5-Pro", None),
    ]
    best = cells["Closed", "GPT-5"]
    assert (best["value"], best["sd"], best["runs"]) == pytest.approx((0.9, 0.05, 3))
    assert "**0.900 ± 0.050**" in text("main.md")
    assert "paired test" in table["caption"]
    latex = text("main.tex")
    assert r"\textbf{0.900}" in latex
    assert r"\label{tab:main}" in latex
    assert not re.search("[0-9a-f]{8}", latex)

    table = write(main={"repeats": "separate", "metrics": ["macro_f1"], "models": ["gpt-5"]})
    names = [row["Model"] for row in table["rows"]]
    assert names == ["gpt-5", "gpt-5 (reported)", "gpt-5#2", "gpt-5#3"]


def marks(metric):
    table = write(main={"metrics": [metric], "names": {metric: "Score"}, "reported": False})
    return {row["Model"]: row["Score"] for row in table["rows"]}


def test_the_paired_test_decides_a_tie_where_intervals_overlap(data):
    for name, wrong in {"best": 6, "near": 8, "behind": 16}.items():
        add(data, name, wrong)
    cells = marks("exact_match")
    assert cells["behind"]["interval"][1] > cells["best"]["interval"][0]
    assert [cell["standing"] for cell in cells.values()] == ["best", "tied", None]


def test_without_a_test_there_is_no_mark(data, monkeypatch):
    add(data, "best", 6)
    add(data, "near", 8)
    forget_everything(monkeypatch)
    assert [cell["standing"] for cell in marks("exact_match").values()] == [None, None]


def test_a_check_repeats_the_stored_tests_and_asks_for_no_others(data, monkeypatch):
    add(data, "best", 6)
    add(data, "near", 8)
    with monkeypatch.context() as elsewhere:
        forget_everything(elsewhere)
        marks("exact_match")
    assert check_tables().problems == []

    assert marks("exact_match")["near"]["standing"] == "tied"
    stored = read_sealed(RESULTS / TESTS_FILE, StoredValues).values
    write_sealed(RESULTS / TESTS_FILE, StoredValues(values=dict.fromkeys(stored, 0.9)))
    assert [TESTS_FILE in problem for problem in check_tables().problems] == [True]


def test_a_model_that_never_answers_has_no_mark_and_no_interval(data):
    add(data, "answers", 6)
    add(data, "silent", 60)
    cell = marks("false_alarm_rate")["silent"]
    assert (cell["value"], cell["interval"], cell["standing"]) == (0, None, None)


def test_a_plain_check_uses_the_kept_declarations_and_covers_every_kind(study):
    lead = {"model": "gpt-5", "minus": "far", "metric": "exact_match"}
    write(chart={"kind": "figure"}, numbers={"kind": "macros", "values": {"lead": lead}})
    assert r"\newcommand{\lead}{0.650}" in text("numbers.tex")
    assert r"\newcommand{\numbersGptFiveExactMatchSd}{0.050}" in text("numbers.tex")
    assert check_tables(strict=False).problems == []
    for name in ("numbers.tex", "chart.tex", "chart.svg"):
        (RESULTS / "tables" / name).write_text(text(name).replace("0.", "1."))
    assert len(check_tables(strict=False).problems) == 3


def test_an_ablation_is_a_grid_of_its_arms(data):
    prompts = {"long": "ab" * 32, "short": "cd" * 32}
    for wrong, (prompt, shots) in enumerate([("long", 10), ("long", 5), ("short", 10)], 1):
        add(
            data,
            f"m, {prompt}, {shots}-shot",
            6 * wrong,
            prompt_digest=prompts[prompt],
            shots=shots,
        )
    add(data, "alone", 1)

    def grid(**keys):
        table = write(main={"kind": "ablation", "metrics": ["exact_match"], **keys})
        cells = (list(row.values()) for row in table["rows"])
        return [table["columns"], *([a, *(c and c["value"] for c in rest)] for a, *rest in cells)]

    assert grid() == grid(across="shots")
    assert grid() == [
        ["Model", "5-shot", "10-shot"],
        ["m, long", 0.8, 0.9],
        ["m, short", None, 0.7],
    ]
    assert grid(across="prompt", names={"m": "M"}) == [
        ["Model", "long", "short"],
        ["M, 5-shot", 0.8, None],
        ["M, 10-shot", 0.9, 0.7],
    ]


def test_runs_of_one_name_that_differ_are_not_averaged(data):
    add(data, "m", 6)
    add(data, "m", 12, shots=5)
    table = write(main={"reported": False})
    assert [row["Model"] for row in table["rows"]] == ["m, 0-shot", "m, 5-shot"]


def test_a_run_with_no_settings_does_not_spell_out_those_of_its_namesake(data):
    add(data, "m", 6)
    add(data, "m", 12, kind="imported", prompt=None, decoding=None)
    names = {row["Model"] for row in write(main={"reported": False})["rows"]}
    assert names == {"m", "m, imported"}


def test_a_trial_on_part_of_a_split_says_so(split):
    add(split.select(limit=30), "m", 3)
    table = write(main={})
    assert table["rows"][0]["Exact match"]["value"] == 0.9
    assert "only 30 of the 600 rows" in table["caption"]


def test_a_wrong_declaration_is_refused_by_name(data):
    add(data, "a-1", 6)
    add(data, "a 1", 9, model="other")
    for keys, cause in [
        ({"metrics": ["f2"]}, "Unknown metric 'f2'"),
        ({"kind": "pie"}, "Unknown kind 'pie'"),
        ({"benchmark": "cradel"}, "Unknown benchmark 'cradel'"),
        ({"kind": "ablation"}, "no ablation"),
        ({"kind": "macros"}, "would stand for both"),
        ({"kind": "macros", "values": {"x": {"model": "b", "metric": "jaccard"}}}, "model 'b'"),
    ]:
        with pytest.raises(InputError, match=f"tables.main: .*{cause}"):
            write(main=keys)
    with pytest.raises(InputError, match="cannot be named"):
        write(**{"../main": {}})


@pytest.mark.parametrize(
    ("name", "words"),
    [("gpt-4.1", "GptFourPointOne"), ("m, 5-shot", "MFiveShot"), ("é中", "EUTwoZeroZeroOneThree")],
)
def test_a_macro_name_holds_letters_alone(name, words):
    assert macro_words(name) == words


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_every_kind_compiles_within_the_page_and_names_stay_text(study, data, layout):
    add(data, "gpt-5, 5-shot", 12, shots=5)
    shared = {"title": HOSTILE, "names": {"gpt-5": HOSTILE}, "groups": {HOSTILE: ["far"]}}
    kinds = ["scores", "labels", "tuning", "ensembles", "agreement", "benchmarks", "ablation"]
    kinds += ["grades", "grades_by_category", "calibration", "figure"]
    write(numbers={"kind": "macros"}, **{kind: {"kind": kind, **shared} for kind in kinds})
    assert "'" + HOSTILE in [row[1] for row in csv.reader(text("scores.csv").splitlines())]
    assert "<b>" not in text("scores.md") + text("figure.svg")
    inputs = "".join(rf"\input{{results/tables/{kind}}}" for kind in kinds)
    Path("paper.tex").write_text(
        rf"\documentclass[{layout}]{{article}}\usepackage{{booktabs,color,graphicx}}"
        rf"\input{{results/tables/numbers}}\begin{{document}}\numbersFarMacroFOne{inputs}"
        r"\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-1000:]
    assert "Float too large" not in done.stdout
    assert not re.search(r"Overfull \\hbox \(\d{2,}", done.stdout)


def test_differences_and_p_values_are_those_of_compare_and_are_checked(data, monkeypatch):
    for name, wrong in {"best": 4, "near": 10, "behind": 30}.items():
        add(data, name, wrong)
    lead = {"model": "best", "minus": "behind", "metric": "exact_match"}
    keys = {"metrics": ["exact_match"], "reported": False}
    table = write(
        main=keys | {"against": "near"},
        numbers=keys
        | {"kind": "macros", "values": {"lead": lead, "gap": lead | {"minus": "near"}}},
    )
    rows = {row["Model"]: row for row in table["rows"]}
    # McNemar's test: 6 and 20 discordant examples, all one way. Holm doubles the smaller p.
    assert rows["best"]["Exact match, Holm p"]["value"] == pytest.approx(2 / 2**6)
    assert rows["behind"]["Exact match, Holm p"]["value"] == pytest.approx(4 / 2**20)
    assert rows["near"]["Exact match, difference"] is None
    gap = rows["best"]["Exact match, difference"]
    compared = (
        compare("best", "near", metrics=["exact_match"])
        .pairs[0]
        .comparison.differences["exact_match"]
    )
    assert [gap["value"], *gap["interval"]] == pytest.approx([0.1, *compared.interval])
    macros = dict(re.findall(r"newcommand\{.(\w+)\}\{(.*)\}%", text("numbers.tex")))
    assert (macros["gap"], macros["gapP"]) == ("0.100", "0.031")
    assert macros["gapLow"] == f"{gap['interval'][0]:.3f}"
    assert macros["leadTest"] == r"\ensuremath{p<0.001}"
    forget_everything(monkeypatch)
    assert check_tables(strict=False, download=False).problems == []
    (RESULTS / "tables" / "numbers.tex").write_text(text("numbers.tex").replace("0.031", "0.013"))
    assert len(check_tables(strict=False, download=False).problems) == 1


@pytest.mark.parametrize(
    ("wrong", "said"),
    [(40, "holds across"), (19, "No reversal is significant"), (2, "each is significantly ahead")],
)
def test_an_ablation_says_whether_the_ranking_holds(data, wrong, said):
    for name, errors in {"a, x": 3, "a, y": 20, "b, x": 30, "b, y": wrong}.items():
        add(data, name, errors)
    assert said in write(main={"kind": "ablation", "metrics": ["exact_match"]})["caption"]


def test_a_row_shows_its_prompt_and_service_under_the_authors_own_caption(data):
    add(data, "plain", 5)
    add(data, "own", 6, prompt="custom-mine", prompt_digest="abcdef12")
    stand_in = Deployment(provider="compatible", model="gpt-5", endpoint="http://127.0.0.1:1")
    publish(store(data, "gpt-5", range(2), deployment=stand_in, method=PROMPTED))
    keys = {"metrics": ["exact_match"], "reported": False, "caption": "Ours."}
    table = write(main=keys, chart=keys | {"kind": "figure"}, numbers={"kind": "macros"})
    assert "custom address: gpt-5" in text("chart.svg")
    assert "custom address: gpt-5" in text("chart.tex")
    served = re.findall(r"(\w+)ServedBy\}\{(.*)\}%", text("numbers.tex"))
    assert served == [("numbersGptFive", "custom address")]
    assert "% gpt-5 (custom address): runs" in text("numbers.tex")
    # A figure from before that footnote still passes its check.
    shorter = re.sub('height="[^"]*"', 'height="12345"', text("chart.svg"), count=1)
    assert changed_numbers(shorter, text("chart.svg"), ".svg") == []
    assert [(row["Prompt"], row["Served by"]) for row in table["rows"]] == [
        (PROMPTED.prompt, "custom address"),
        (PROMPTED.prompt, "its maker"),
        ("custom abcdef", "its maker"),
    ]
    assert table["caption"] == "Ours."
    assert any("in bold" in note for note in table["notes"])
    for suffix in ("md", "csv", "tex"):
        assert re.search("(?m)^[^%]*?gpt-5.*custom address", text(f"main.{suffix}"))
        # A table from before these columns still passes its check.
        older = re.sub(r"( & |,| \| )(its maker|custom address)", "", text(f"main.{suffix}"))
        assert changed_numbers(older, text(f"main.{suffix}"), f".{suffix}") == []
