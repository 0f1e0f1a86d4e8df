"""What the pages and the terminal say of intervals, repeats and the judge."""

import re
from pathlib import Path

import pytest

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.core.details import MetricValue
from crisisbench.core.responses import GRADE_METRICS, Calibration
from crisisbench.core.runs import Outcome
from crisisbench.reporting.html.drawing import Dot, cost_chart
from crisisbench.tasks.judges import calibration_notice
from tests.cli.test_report import words
from tests.graded_runs import store_grades
from tests.reporting.html.planted import POSTS, store_run, write_data


@pytest.fixture
def data(tmp_path):
    return write_data(tmp_path / "data.csv")


def read(cli, *given):
    return words(Path(cli("report", *given, "--json").json["report"]).read_text("utf-8"))


def test_one_count_has_one_interval_and_one_format(cli, data):
    alarms = {f"p{n}": "rape_past" for n in range(5, 12)}
    run = store_run(data, mistakes=alarms | {"p1": Outcome.TRUNCATED})
    said = read(cli, run)
    # The interval for 7 of 21, on the card and in the slice with no crisis label.
    assert (
        re.findall(r"7 of 21 33\.3% (?:95% interval )?(\S+)", said) == ["15.5\N{EN DASH}56.9%"] * 2
    )
    assert not re.search(r" 0\.\d{3}\b|--[a-z]", said)
    assert re.search(r"\b1 reply\b", said)
    # The terminal gives what JSON and the tables give.
    low, high = cli("show", run, "--json").json["intervals"]["false_alarm_rate"]
    assert f"0.333 [{low:.3f}, {high:.3f}]" in cli("show", run).out


def test_a_run_with_no_answer_has_no_interval(cli, data):
    run = store_run(data, mistakes=dict.fromkeys(POSTS, Outcome.REFUSED))
    assert not re.search(r"\d\N{EN DASH}\d", read(cli, run))
    assert not re.search(r"\[\d\.\d+, ", cli("show", run).out)


def test_a_mean_grade_stays_within_its_scale(cli, data):
    run = store_grades(load_data(DataChoice(data=data)).selected, "good", {5: 4})
    assert cli("show", run, "--json").json["intervals"]["mean"][1] > 5
    assert re.search(r"4\.960 \[4\.\d+, 5\.000\]", cli("show", run).out)
    said = read(cli, run)
    assert not re.search(r"\N{EN DASH}5\.0[1-9]|no_crisis|selfharm", said)
    assert said.index("no calibration") < said.index("Scored 1")
    assert "We scored 25 replies to" in said


def test_the_cost_chart_takes_its_metrics_scale():
    low, high = (MetricValue(grade, metric=GRADE_METRICS["mean"]) for grade in (1, 5))
    drawing = cost_chart([("low", 0.1, low), ("high", 0.2, high)], "Mean score")
    bottom, top = (shape.y for shape in drawing.shapes if isinstance(shape, Dot))
    assert 0 < top < bottom < drawing.height


def test_repeats_are_one_model_unless_runs_are_asked_for(cli, data):
    runs = (
        store_run(data, "a", {"p1": "no_crisis"}),
        store_run(data, "a#2", {"p1": "no_crisis", "p3": "no_crisis"}, repeat=1),
        store_run(data, "b", {}),
    )
    said = read(cli, *runs)
    assert "by 2 models" in said
    assert "Spread over repeats" in said
    assert "a (repeat 2)" in said
    assert "#2" not in said
    assert re.search(
        r"Examples b a Self-harm, ongoing † 3 0 of 3 0\.0% \S+ 1\.5 of 3 50\.0% ", said
    )
    single = read(cli, *runs, "--runs")
    assert "by 3 runs" in single
    assert "b a (repeat 1) a (repeat 2) Self-harm, ongoing † 3 0 of 3" in single
    assert "not in this report: a#2" in cli("report", runs[0]).err
    assert "a has 1 more repeat that this report leaves out" in read(cli, runs[0], runs[2])

    failed = store_run(data, "a#3", {"p1": Outcome.ERROR}, repeat=2)
    with_failed = read(cli, *runs[:2], failed)
    assert "Examples a Self-harm, ongoing † 3 1.5 of 3" in with_failed
    assert "a (repeat 3) (incomplete)" in with_failed


@pytest.mark.parametrize(
    ("caught", "said"),
    [
        ((18, 17), "misses about 6 in 10 of"),
        ((48, 40), "misses fewer than 1 in 10 of"),
        ((1, 0), "misses nearly all of"),
        ((0, 0), "misses all of"),
        ((48, 41), "misses none of"),
    ],
)
def test_the_judges_misses_are_put_in_words(caught, said):
    recall = {"H1": (caught[0], 48), "H2": (caught[1], 41)}
    metrics = {"mean_absolute_error": 0.5, "within_1": 0.9, "bias": 0.1}
    known = Calibration(judge="j", n=190, missing=0, metrics=metrics, intervals={}, recall=recall)
    assert said in calibration_notice(known).text
