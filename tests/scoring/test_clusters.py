import json
from pathlib import Path

import pytest

from crisisbench.core.scores import KAPPA
from crisisbench.scoring.cases import cases_of, rate_of
from crisisbench.scoring.intervals import share_interval
from crisisbench.scoring.labels import score
from crisisbench.scoring.pairing import mcnemar
from tests.scoring.samples import compare_labels as compare
from tests.scoring.samples import gold_of, run_of
from tests.scoring.simulate import LEVELS, in_clusters, of_personas

# Nine copies of each of ten examples say no more than the ten do.
GOLD = in_clusters(gold_of(*["high"] * 90))
SIX = run_of(*["high"] * 54, *["none"] * 36)
THREE = run_of(*["high"] * 27, *["none"] * 63)


def test_copies_do_not_narrow_an_interval():
    scores = score(LEVELS, GOLD, SIX)
    rate = rate_of(cases_of(LEVELS, GOLD, SIX), lambda case: case.right)
    assert scores.clusters == 10
    assert scores.intervals["exact_match"] == rate.interval == share_interval(0.6, 10)


@pytest.mark.parametrize("repeats", [[SIX], [SIX, run_of(*["high"] * 53, *["none"] * 37)]])
def test_copies_do_not_make_a_gap_significant(repeats):
    found = compare(LEVELS, GOLD, repeats, [THREE], metrics=["exact_match"])
    assert (found.n, len(found.lost)) == (90, 0)
    assert found.differences["exact_match"].p == pytest.approx(mcnemar(3, 0), abs=0.03)
    apart = compare(LEVELS, gold_of(*["high"] * 90), repeats, [THREE], metrics=["exact_match"])
    assert apart.differences["exact_match"].lowest_p < 0.05


def test_clusters_of_one_and_the_order_of_rows_change_nothing():
    _, gold, [first], [second] = of_personas(0)
    assert score(LEVELS, in_clusters(gold, 1), first).clusters is None
    assert score(LEVELS, gold[::-1], first) == score(LEVELS, gold, first)
    forward, backward = (compare(LEVELS, rows, [first], [second]) for rows in (gold, gold[::-1]))
    assert forward == backward


def test_one_cluster_claims_no_certainty():
    _, gold, [first], [second] = of_personas(0)
    gold = in_clusters(gold, 90)
    intervals = score(LEVELS, gold, first).intervals
    for name in ("exact_match", "macro_f1", KAPPA):
        assert intervals[name][1] - intervals[name][0] > 0.5
    differences = compare(LEVELS, gold, [first], [second]).differences.values()
    assert {(found.p, found.detectable) for found in differences} == {(1, None)}


@pytest.mark.slow
def test_every_command_resamples_the_clusters(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, rows):
        Path(name).write_text("\n".join(map(json.dumps, rows)))

    labels = ["risk", "risk", "safe"] * 30
    rows = [{"id": n, "text": f"Post {n}.", "label": labels[n], "who": n // 9} for n in range(90)]
    write("data.jsonl", rows)
    cli("init", "data.jsonl", "--column", "cluster=who")
    spec, runs = ("--benchmark", "data.yaml"), {}
    for name, right in (("six", 54), ("three", 27)):
        alerts = [(label == "risk") == (n < right) for n, label in enumerate(labels)]
        write(f"{name}.jsonl", ({"id": n, "score": int(hit)} for n, hit in enumerate(alerts)))
        options = ("--name", name, "--threshold", 0.5, "--json")
        runs[name] = cli("score", f"{name}.jsonl", *spec, *options).json
    assert runs["six"]["intervals"]["exact_match"][0] < 0.32
    assert runs["six"]["intervals"]["auroc"][0] < 0.32
    differences = cli("compare", "six", "three", "--json").json["differences"]
    assert min(differences[name]["p"] for name in ("exact_match", "auroc")) > 0.05
    cli("gate", "three", "--baseline", "six", "--allow-new-misses")
    cli("gate", "six", "--min", "exact_match=0.4", "--on-interval", status=1)
    [board] = cli("leaderboard", *spec, "--json").json["rankings"]
    assert [entry["tied_with_best"] for entry in board["models"]] == [True, True]
    cli("publish", "six", "--results", "results")
    [folder] = Path("results/published").iterdir()
    assert cli("show", folder, *spec, "--json").json["intervals"] == runs["six"]["intervals"]
