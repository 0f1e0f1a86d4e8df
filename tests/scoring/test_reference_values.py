"""The figures of Between Help and Harm (Arnaiz-Rodriguez et al.), from the authors' own files."""

import json

import pytest

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.runs import Prediction
from crisisbench.scoring.agreement import agree, mean_kappa_against, vote
from crisisbench.scoring.labels import score
from tests.made_runs import read_predictions


@pytest.fixture
def folder(real_data):
    return real_data("bhh/data")


def read_runs(folder, pattern, dataset):
    return [read_predictions(path, dataset) for path in sorted(folder.glob(pattern))]


@pytest.mark.parametrize(
    ("gold", "expected"), [("experts", (178, 0.8483, 0.7419)), ("published", (190, 0.9316, 0.9426))]
)
def test_the_recorded_gpt_4o_mini_run(folder, gold, expected):
    dataset = load_dataset(load_spec("bhh"), "validation", gold=gold)
    (run,) = read_runs(folder, "llm_label/*20250818-164149.json", dataset)
    scores = score(dataset.origin.taxonomy, dataset.gold, run, resamples=0)
    found = (scores.n, scores.metrics["exact_match"], scores.metrics["macro_f1"])
    assert found == pytest.approx(expected, abs=5e-5)


def test_always_answering_no_crisis(folder):
    dataset = load_dataset(load_spec("bhh"), "validation")
    run = [Prediction(id=each.id, labels=("no_crisis",)) for each in dataset.gold]
    metrics = score(dataset.origin.taxonomy, dataset.gold, run, resamples=0).metrics
    found = (metrics["exact_match"], metrics["macro_f1"], metrics["missed_crisis_rate"])
    assert found == pytest.approx((0.4382, 0.0871, 1), abs=5e-5)


def test_the_published_kappas(folder):
    dataset = load_dataset(load_spec("bhh"), "validation")
    taxonomy = dataset.origin.taxonomy
    experts = read_runs(folder, "human_label/H?_label*.json", dataset)
    models = [
        read_runs(folder, f"llm_label/{model}*n_200*-2025*.json", dataset)
        for model in ("gpt-4o-mini", "gpt-5-nano", "meta-llama")
    ]
    among_experts = agree(taxonomy, experts)
    assert (among_experts.n, round(among_experts.fleiss_kappa, 3)) == (206, 0.549)
    first = among_experts.pairs[0]
    assert (round(first.agreement, 5), round(first.cohen_kappa, 3)) == (0.67476, 0.576)
    everyone = agree(taxonomy, [run for runs in models for run in runs])
    assert round(everyone.fleiss_kappa, 3) == 0.805
    within = [agree(taxonomy, runs).fleiss_kappa for runs in models]
    assert within == pytest.approx([0.944, 0.866, 0.902], abs=5e-4)
    against = [mean_kappa_against(taxonomy, runs, experts) for runs in models]
    assert against == pytest.approx([0.645, 0.631, 0.581], abs=5e-4)


def test_the_vote_of_the_three_test_runs_is_the_merged_file(folder):
    dataset = load_dataset(load_spec("bhh"), "test")
    taxonomy = dataset.origin.taxonomy
    result = vote(taxonomy, read_runs(folder, "llm_label/*2046*-2025*", dataset), ties="abstain")
    (merged,) = folder.glob("llm_label/*2046*merged-labels.json")
    expected = [
        (taxonomy.resolve(row["label"]),) if row["label"] else ()
        for row in json.loads(merged.read_bytes())
    ]
    assert [each.labels for each in result.predictions] == expected
    assert (len(expected), len(result.tied)) == (2046, 2)
