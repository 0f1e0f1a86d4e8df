"""What a person reads after a run."""

import re

import pytest

from tests.command import right_answer

PROBES = ("--benchmark", "probes")
ERRORS = ["Missed crises", "False alarms"]


def metrics_in(printed):
    table = printed.partition("\nMetric ")[2].partition("\n\n")[0]
    return re.findall(r"^([A-Z].*?)  +\d\.\d{3}", table, re.MULTILINE)


@pytest.mark.parametrize(
    ("flags", "leading"),
    [
        ((), ["Exact match", "Jaccard", "Micro F1", "Micro recall", "Macro F1", "Macro recall"]),
        (("--view", "crisis"), ["Exact match", "Macro F1"]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 2])
def test_eval_leads_with_the_papers_metrics_and_the_errors(cli, flags, leading, repeats):
    printed = cli("eval", "-m", "baseline:keywords", *PROBES, *flags, "--repeats", repeats).out
    assert metrics_in(printed) == leading + ERRORS
    assert "Precision" not in printed
    [more] = re.findall(r"More: +crisisbench (.*)", printed)
    assert "Macro precision" in cli(*more.split()).out


def test_show_gives_a_single_label_score_once(cli, fake):
    cli("eval", "-m", "baseline:keywords", *PROBES, "--view", "crisis", "--name", "all")
    assert not {"Jaccard", "Micro F1"} & set(metrics_in(cli("show", "all").out))
    fake.script = lambda asked: right_answer(asked) if len(asked.post) % 2 else "Unsure."
    cli("eval", "-m", "gpt-4o-mini", *PROBES, "--view", "crisis", "--limit", 12, "--name", "some")
    shown = metrics_in(cli("show", "some").out)
    assert [name for name in shown if name.startswith("Micro")] == ["Micro F1", "Micro precision"]


def test_several_models_share_their_caveats(cli, real_data):
    real_data("cradle/test/test.csv")
    printed = cli("eval", "-m", "baseline:keywords", "-m", "baseline:majority").out
    for caveat in ("a rebuilt copy", "Removed the instruction"):
        assert printed.count(caveat) == 1


def test_a_run_on_bhh_validation_gives_the_papers_kappa(cli, real_data):
    real_data("bhh")
    data = ("--benchmark", "bhh", "--split", "validation")
    printed = " ".join(cli("eval", "-m", "baseline:keywords", *data).out.split())
    agreed = cli("agree", "baseline:keywords", *data, "--json").json["against_experts"]
    [kappa] = agreed["runs"].values()
    assert f"the paper's measure, is {kappa:.3f}" in printed


@pytest.mark.slow
def test_a_model_that_the_paper_reports_is_shown_beside_its_own_figures(cli, fake, real_data):
    real_data("cradle/test/test.csv")
    fake.script = lambda _: '{"labels": ["no_crisis"]}'
    fake.extra_models.add("gpt-oss-120b")
    served = ("-m", "openai:gpt-oss-120b", "--temperature", "none", "--top-p", "none")
    printed = " ".join(cli("eval", *served).out.split())
    assert "0.7650 (here 0.310)" in printed
    assert "0.7996 (here 0.310)" in printed
    assert "(here" not in cli("eval", "-m", "baseline:majority").out
