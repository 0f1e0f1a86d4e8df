import pytest

from crisisbench.catalog.scores import cached_scores
from tests.made_runs import GOLD, IDS, made, write_csv  # noqa: F401

# ruff: noqa: F811 (the fixture is imported)


def test_compare_is_first_minus_second_with_the_examples_won_and_lost(cli, made):
    made("a", wrong=IDS[:1])
    made("b", wrong=IDS[1:9], outcomes={"e39": "refused"})
    found = cli("compare", "a", "b", "--json").json
    exact = found["differences"]["exact_match"]
    assert exact["delta"] == pytest.approx(8 / 40)
    assert exact["p"] == exact["adjusted_p"] == 2 * 11 / 2**10
    assert exact["interval"][0] < exact["delta"] < exact["interval"][1]
    assert exact["detectable"] >= 6 / 40
    assert (found["won"], found["lost"]) == ([*IDS[1:9], "e39"], ["e00"])
    assert [run["non_answers"] for run in found["runs"]] == [{}, {"refused": 1}]
    shown = cli("compare", "a", "b").out
    assert "Only b got right: 1 (e00)" in shown
    assert "b: 1 refused" in shown


@pytest.mark.parametrize("how", [["a", "b"], ["a", "b", "--repeats"]])
def test_one_label_for_each_example_gives_exact_match_once(cli, made, tmp_path, how):
    spec = tmp_path / "tiny.yaml"
    spec.write_text(spec.read_text().replace("multi_label: true", "multi_label: false"))
    made("a", wrong=IDS[:1])
    made("b", wrong=IDS[1:9])
    shown = cli("compare", *how).out
    assert "\nExact match" in shown
    assert "\nJaccard" not in shown
    assert "\nMicro" not in shown
    assert "Jaccard  " in cli("compare", *how, "--metric", "jaccard").out
    assert "jaccard" in cli("compare", *how, "--json").json["differences"]


def test_more_runs_are_holm_corrected(cli, made):
    for name, mistakes in (("a", 0), ("b", 6), ("c", 8)):
        made(name, wrong=IDS[:mistakes])

    def p_values(*flags):
        found = cli("compare", "a", "b", "c", "--metric", "recall:risk", "--json", *flags).json
        tests = [each["differences"]["recall:risk"] for each in found["comparisons"]]
        return [(each["p"], each["adjusted_p"]) for each in tests]

    assert p_values() == [(2 / 64, 2 / 64), (2 / 256, 4 / 256)]
    assert p_values("--all-pairs") == [(2 / 64, 4 / 64), (2 / 256, 6 / 256), (0.5, 0.5)]


@pytest.mark.parametrize("command", [["compare"], ["vote"], ["agree"], ["gate", "--baseline"]])
def test_other_data_and_incomplete_runs_are_refused(cli, made, command):
    made("a")
    made("short", limit=30)
    made("cut", outcomes={"e03": "error"})
    assert "number of examples" in cli(*command, "short", "a", status=2).err
    assert "incomplete: 1 of 40" in cli(*command, "cut", "a", status=1).err


def test_the_difference_in_the_data_is_named(cli, made, tmp_path):
    made("a")
    made("other gold", gold="model")
    assert "gold (people; model)" in cli("compare", "a", "other gold", status=2).err
    for name, text, labels in (("x", "one", {}), ("y", "two", {}), ("z", "one", {"e00": "calm"})):
        rows = [(id_, text, label) for id_, label in (GOLD | labels).items()]
        made(name, data=write_csv(tmp_path / "own.csv", ["id", "text", "labels"], rows))
    assert "the texts of" in cli("compare", "x", "y", status=2).err
    assert "the gold labels of 1 of" in cli("compare", "x", "z", status=2).err


def test_groups_take_welchs_test(cli, made):
    from scipy.stats import ttest_ind

    mistakes = {"a": 1, "a#2": 2, "a#3": 6, "b": 9, "b#2": 12, "c": 4, "d": 20}
    for name, count in mistakes.items():
        made(name, wrong=IDS[:count])
    made("a#4", limit=30)

    def check(first, second, *arguments):
        found = cli("compare", *arguments, "--json").json
        scores = [[1 - count / 40 for count in side] for side in (first, second)]
        expected = ttest_ind(*scores, equal_var=False)
        exact = found["differences"]["exact_match"]
        assert (exact["t"], exact["p"]) == pytest.approx((expected.statistic, expected.pvalue))
        assert exact["interval"] == pytest.approx(expected.confidence_interval())

    check([1, 2, 6], [9, 12], "--group", "a=a,a#2,a#3", "--group", "b=b,b#2")
    groups = ["--group", "open=a,c", "--group", "closed=b,d"]
    check([1, 4], [9, 20], *groups)
    check([3, 4], [10.5, 20], *groups, "--repeats")
    assert "0.925 ± 0.066 (0.850 to 0.975)" in cli("compare", "--group", "a=a,a#2,a#3").out
    assert "no test" in cli("compare", "--group", "a=a,a#2", "--group", "c=c").out
    cli("compare", "--group", "x=a,a#2,c", "--group", "y=b,d", status=2)
    assert "more than once" in cli("compare", "a", "a#2", "--repeats", status=2).err
    assert "NAME=RUN,RUN" in cli("compare", "--group", "a,b", status=2).err
    assert "at least two" in cli("compare", "a", status=2).err


def test_vote_stores_an_ensemble_with_its_voters_and_rule(cli, made):
    voters = [
        made("a", wrong=["e00", "e01"]),
        made("b", wrong=["e01"], answers={"e39": "unseen"}),
        made("c", outcomes={"e39": "refused"}),
    ]
    found = cli("vote", "a", "b", "c", "--json").json
    assert found["agreement"] == {"unanimous": 37, "partial": 2, "split": 1}
    assert (found["metrics"]["exact_match"], found["tied"]) == (38 / 40, ["e39"])
    stored = cli("show", found["run"], "--json").json
    assert stored["parents"] == [each.run.manifest.id for each in voters]
    assert any("tie rule crisis" in note for note in stored["notes"])
    assert "helped to make" not in str(stored)
    abstained = cli("vote", "a", "b", "c", "--ties", "abstain", "--by", "label", "--json").json
    assert abstained["outcomes"]["unparsed"] == 1
    assert "methods differ" in cli("compare", found["name"], "a").out
    assert "more than once" in cli("vote", "a", "b", voters[0].folder, status=2).err


def test_an_ensemble_says_that_a_voter_made_the_gold(cli, made):
    for name in ("maker#2", "b", "c"):
        made(name, gold="model")
    assert "helped to make the gold" in cli("vote", "maker#2", "b", "c", "--name", "v").out
    assert "helped to make the gold" in cli("show", "v").out
    assert "helped to make the gold" in cli("vote", "v", "b", "c").out


def test_agree_names_its_pairs(cli, made):
    a, b = made("a"), made("b", wrong=[*IDS[:4], *IDS[-4:]])
    found = cli("agree", "a", "b", "--json").json
    (pair,) = found["pairs"]
    assert (pair["a"], pair["b"]) == (a.run.manifest.id, b.run.manifest.id)
    assert (pair["agreement"], pair["cohen_kappa"], found["fleiss_kappa"]) == (0.8, 0.6, 0.6)
    assert "0.600" in cli("agree", "a", "b").out
    assert "at least two" in cli("agree", "a", status=2).err


def test_agree_pairs_different_golds_only_of_the_same_texts(cli, tmp_path):
    from tests.command import probes

    answers = [(each.id, ",".join(each.gold)) for each in probes()]
    file = write_csv(tmp_path / "answers.csv", ["id", "labels"], answers)
    cli("score", file, "--benchmark", "probes", "--name", "own")
    for name, change in (("regold", str), ("retext", str.swapcase)):
        rows = [(each.id, change(each.text), "rape_past") for each in probes()]
        data = write_csv(tmp_path / "data.csv", ["id", "text", "labels"], rows)
        cli("score", file, "--benchmark", "probes", "--data", data, "--name", name)
    assert cli("agree", "own", "regold", "--json").json["fleiss_kappa"] == 1
    assert "differ in" in cli("agree", "own", "retext", status=2).err


def test_agree_sets_bhh_runs_against_the_experts(cli, real_data):
    (file,) = real_data("bhh/data/human_label").glob("H1_label*")
    split = ["--benchmark", "bhh", "--split", "validation"]
    cli("score", file, *split, "--gold", "published", "--name", "expert")
    repeats = [f"recorded:gpt-5-nano{repeat}" for repeat in ("", "#2", "#3")]
    found = cli("agree", *repeats, "--json").json
    assert (found["n"], round(found["fleiss_kappa"], 3)) == (206, 0.866)
    assert round(found["against_experts"]["models"]["gpt-5-nano"], 3) == 0.631
    alone = cli("agree", "expert", "--json").json["against_experts"]
    assert list(alone["runs"].values()) == [alone["experts"]["H1"]]
    assert alone["experts"]["H1"] == pytest.approx((0.576 + 0.591 + 0.460) / 3, abs=1e-3)


def test_export_holds_no_text_and_no_formula(cli, made, tmp_path):
    import pandas

    made("=A1;@B", wrong=["e00"], answers={"e01": "risk,unseen"}, outcomes={"e02": "blocked"})
    made("b")
    for suffix in ("csv", "parquet"):
        out = tmp_path / f"runs.{suffix}"
        assert cli("export", "=A1;@B", "b", "--out", out, "--json").json["rows"] == 80
    sheet, table = pandas.read_csv(tmp_path / "runs.csv"), pandas.read_parquet(out)
    assert (sheet["name"][0], table["name"][0]) == ("'=A1;'@B", "=A1;@B")
    assert (sheet["labels"][1], list(table["labels"][1])) == ("risk,unseen", ["risk", "unseen"])
    assert list(sheet["correct"]) == list(table["correct"]) == [False] * 3 + [True] * 77
    assert "planted" not in sheet.to_csv() + table.to_csv()
    assert ".parquet or .csv" in cli("export", "b", "--out", tmp_path / "x.xls", status=2).err


def test_only_a_run_that_can_be_ranked_leaves_its_scores_for_the_leaderboard(made):
    whole, part = made("whole", wrong=IDS[:3]), made("part", limit=5)
    assert cached_scores(whole.run.manifest) == whole.scores
    assert cached_scores(part.run.manifest) is None
