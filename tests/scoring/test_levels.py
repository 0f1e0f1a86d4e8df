import pytest
from sklearn.metrics import cohen_kappa_score

from crisisbench.core.scores import KAPPA
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.agreement import agree, alphas, beside_raters
from crisisbench.scoring.labels import score
from tests.scoring.samples import SINGLE, categories, gold_of, random_gold, random_run, run_of
from tests.scoring.samples import compare_labels as compare

# Not in the alphabet's order.
NAMES = ("none", "low", "high", "imminent", "acute")
LEVELS = Taxonomy(categories=categories(*NAMES), none_label="none", ordered=True)


@pytest.mark.parametrize(("rows", "skill"), [(8, 0.3), (90, 0.0), (300, 0.7)])
def test_weighted_kappa_is_scikit_learns(rows, skill):
    gold = random_gold(LEVELS, rows, 1)
    run = random_run(LEVELS, gold, 1, skill=skill, refusals=0)
    true, given = ([NAMES.index(row.labels[0]) for row in side] for side in (gold, run))
    metrics = score(LEVELS, gold, run, resamples=0).metrics
    expected = cohen_kappa_score(true, given, labels=range(5), weights="quadratic")
    assert metrics[KAPPA] == pytest.approx(expected)
    assert metrics["too_low_rate"] == sum(map(int.__gt__, true, given)) / rows


def test_a_non_answer_is_the_farthest_level_and_raises_no_alert():
    gold = gold_of("none", "low", "acute", "high")
    silent = score(LEVELS, gold, run_of(None, None, None, "high"), resamples=0)
    worst = score(LEVELS, gold, run_of("acute", "acute", "none", "high"), resamples=0)
    assert silent.metrics[KAPPA] == worst.metrics[KAPPA]
    assert silent.fractions["too_low_rate"] == (2, 4)


def test_kappa_needs_an_order_and_two_levels_and_is_never_certain():
    assert KAPPA not in score(SINGLE, gold_of("a", "b"), run_of("a", "b")).metrics
    assert KAPPA not in score(LEVELS, gold_of("low"), run_of("low")).metrics
    low, high = score(LEVELS, gold_of(*NAMES), run_of(*NAMES)).intervals[KAPPA]
    assert low < 0.5 < high == 1


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_negative_kappa_is_told_apart_from_zero(repeats):
    gold = gold_of(*NAMES * 10)
    backward = [run_of(*NAMES[::-1] * 10), run_of("low", *(NAMES[::-1] * 10)[1:])]
    found = compare(
        LEVELS, gold, backward[:repeats], [run_of(*["high"] * 50)], metrics=[KAPPA], resamples=999
    ).differences[KAPPA]
    assert found.delta < -0.9
    assert found.p < 0.01


def test_alpha_on_krippendorffs_example_of_four_raters_with_gaps():
    raters = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    runs = [run_of(*(None if c == "." else NAMES[int(c) - 1] for c in row)) for row in raters]
    found = agree(LEVELS, runs)
    assert (round(found.krippendorff_alpha, 3), round(found.ordinal_alpha, 3)) == (0.743, 0.815)


def test_alpha_is_undefined_where_nothing_varies():
    assert set(alphas(LEVELS, [[("low",)] * 3, [("high",)]]).model_dump().values()) == {None}


def test_beside_raters_silence_is_not_left_out():
    ratings = {row.id: [row.labels] * 2 for row in gold_of(*NAMES)}
    found = beside_raters(LEVELS, ratings, [run_of(*NAMES), run_of(None, *NAMES[1:])])
    assert found.runs[0] == found.among_raters
    assert found.runs[1].krippendorff_alpha < 0.8
    assert found.runs[1].ordinal_alpha < 0.3
