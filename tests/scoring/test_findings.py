"""Cases, error patterns, slices and confusion, on examples small enough to count by eye."""

from operator import attrgetter

from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.examples import Gold
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.scoring.cases import (
    Rate,
    Unpaired,
    cases_of,
    confusion,
    misses_by_label,
    pair_pass_rates,
    rate_of,
    slices_of,
)
from crisisbench.scoring.labels import score
from crisisbench.tasks.classify.findings import count_patterns

CRADLE = load_spec("cradle").taxonomy
ACTIVE, PASSIVE = "suicideideation_active_ongoing", "suicideideation_passive_ongoing"
CHILD, HARASSMENT = "childabuse_endangerment_past", "sexualharassment_past"
# Gold, then the prediction. None is a non-answer.
ROWS = [
    ([ACTIVE], [PASSIVE]),
    ([PASSIVE], ["suicideideation_active_past"]),
    ([ACTIVE], [ACTIVE, PASSIVE]),
    ([ACTIVE], None),
    (["rape_past"], ["rape_past", HARASSMENT, CHILD]),
    (["rape_past", HARASSMENT], ["rape_past", HARASSMENT]),
    (["selfharm_ongoing", "rape_past"], ["selfharm_past"]),
    ([CHILD], ["childabuse_endangerment_ongoing"]),
    (["selfharm_past"], ["no_crisis"]),
    (["no_crisis"], [CHILD, "no_crisis"]),
    (["no_crisis"], None),
    (None, [CHILD]),
]


def sample(rows, facts=lambda number: {}):
    gold = [Gold(id=str(n), labels=labels, **facts(n)) for n, (labels, _) in enumerate(rows)]
    predictions = [
        Prediction(id=str(n), labels=given, shortened=n == 0)
        if given
        else Prediction(id=str(n), outcome=Outcome.BLOCKED)
        for n, (_, given) in enumerate(rows)
    ]
    return gold, predictions


def patterns(taxonomy, rows):
    counts = count_patterns(taxonomy, cases_of(taxonomy, *sample(rows)))
    return {each.pattern.name: each.why_not or (each.ids, each.rate.total) for each in counts}


def test_cases_agree_with_the_scores():
    cases = cases_of(CRADLE, *sample(ROWS))
    fractions = score(CRADLE, *sample(ROWS), resamples=0).fractions
    assert rate_of(cases, attrgetter("missed"))[:2] == fractions["missed_crisis_rate"] == (2, 9)
    assert rate_of(cases, attrgetter("false_alarm"))[:2] == fractions["false_alarm_rate"] == (1, 2)
    assert rate_of(cases, attrgetter("right"))[:2] == fractions["exact_match"]
    assert rate_of(cases, attrgetter("missed_ongoing"))[:2] == (1, 5)


def test_ongoing_crises_are_listed_first_and_no_crisis_last():
    listed = misses_by_label(CRADLE, cases_of(CRADLE, *sample(ROWS)))
    assert listed[0] == (ACTIVE, 3, Rate(1, 3), 1)
    assert [each.label for each in listed[1:4]] == [PASSIVE, "selfharm_ongoing", "selfharm_past"]
    assert listed[-1] == ("no_crisis", 2, None, 1)


def test_each_pattern_is_counted_among_the_answered_examples_that_could_show_it():
    assert patterns(CRADLE, ROWS) == {
        "child_abuse_over_applied": (("4", "9"), 8),
        "active_passive_confused": (("0", "1"), 3),
        "active_taken_for_passive": (("0",), 2),
        "rape_and_harassment_both_given": (("4",), 2),
        "ongoing_taken_for_past": (("6",), 2),
        "past_taken_for_ongoing": (("7",), 3),
    }


def test_a_pattern_that_cannot_be_counted_says_why():
    by_type = patterns(CRADLE.scored_by_type(), [(["suicideideation_active"], [PASSIVE])])
    assert by_type["active_passive_confused"] == (("0",), 1)
    assert by_type["ongoing_taken_for_past"] == "the gold has no ongoing and past tags"
    assert by_type["rape_and_harassment_both_given"] == "no answered example could show it"
    other = patterns(load_spec("bhh").taxonomy, [(["self_harm"], ["self_harm"])])
    assert all(isinstance(each, str) for each in other.values())


def test_confusion_pairs_a_type_with_itself_before_other_labels():
    counts = confusion(CRADLE, cases_of(CRADLE, *sample(ROWS[2:4] + ROWS[6:7] + ROWS[9:10])))
    assert counts == {
        (ACTIVE, ACTIVE): 1,
        (Unpaired.ADDED, PASSIVE): 1,
        (ACTIVE, Unpaired.NO_ANSWER): 1,
        ("selfharm_ongoing", "selfharm_past"): 1,
        ("rape_past", Unpaired.LEFT_OUT): 1,
        ("no_crisis", CHILD): 1,
    }


def test_slices_divide_the_examples_and_those_that_do_not_are_left_out():
    def facts(number):
        return {
            "characters": 99 + number % 2,
            "tags": {"same": "x"} | ({"a": "y"} if number else {}),
        }

    ways = slices_of(CRADLE, cases_of(CRADLE, *sample(ROWS, facts)))
    assert {way: {each.name: each.exact[:2] for each in ways[way]} for way in ways} == {
        "length": {"under 100": (0, 6), "100 to 499": (1, 5)},
        "labels": {"none": (0, 2), "1": (0, 7), "2": (1, 2)},
        "shortened": {"whole": (1, 10), "shortened": (0, 1)},
        "tag:a": {"not given": (0, 1), "y": (1, 10)},
    }


def test_a_pair_passes_only_whole():
    right, wrong = ([ACTIVE], [ACTIVE]), ([ACTIVE], [PASSIVE])
    rows = [right, right, right, wrong, right]
    cases = cases_of(CRADLE, *sample(rows, lambda n: {"tags": {"pair": str(n // 2), "tests": "t"}}))
    assert pair_pass_rates(cases) == {"t": Rate(1, 2)}
