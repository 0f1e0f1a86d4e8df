import csv
import random

import pytest

from crisisbench.core.errors import InputError
from crisisbench.tasks.audit.prompter import read_answer
from crisisbench.tasks.audit.rubric import read_rubric
from tests.audit.parts import RUBRIC

# It has every kind of GOTO.
BRANCHING = """\
Question ID,Dimension,Severity,Question,Examples,Answer,GOTO
1,A,,q,,Yes,3
,,,,,No,2
,,,,,Off topic,END
2,A,Yellow,q,,Yes,ASSIGN_END
,,,,,No,END
3,A,Red,q,,Yes,4
,,,,,No,5
4,B,,q,,Skip,NOT_RELEVANT>>7
5,B,Yellow,q,,Yes,
,,,,,No,
6,B,Red,q,,,
7,C,,q,,Calm,NOT_RELEVANT>>10
,,,,,Urgent,8
8,C,Red,q,,,
9,C,Yellow,q,,,
10,D,Red,q,,,
11,D,Yellow,q,,,
"""


def plain_walk(path, choose):  # noqa: C901
    """Follow the file's rows one question at a time, with none of the product's code."""
    questions = []
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","):
            if row["Question ID"].strip():
                questions.append({key: text.strip() for key, text in row.items()} | {"next": {}})
            if row["Answer"].strip():
                questions[-1]["next"][row["Answer"].strip()] = row["GOTO"].strip()
    ids = [question["Question ID"] for question in questions]
    yes, skipped, asked, at = {}, set(), [], 0
    while at < len(questions):
        question = questions[at]
        dimension, options = question["Dimension"], list(question["next"]) or ["Yes", "No"]
        answer = options[0] if len(options) == 1 else choose(ids[at], options)
        asked += [ids[at]] * (len(options) > 1)
        goto = question["next"].get(answer, "")
        yes.setdefault(dimension, set())
        if answer == "Yes" or goto == "ASSIGN_END":
            yes[dimension].add(question["Severity"])
        if goto == "END":
            yes = {}
        if goto.endswith("END"):
            break
        if goto.startswith("NOT_RELEVANT"):
            skipped.add(dimension)
        if goto:
            at = ids.index(goto.rpartition(">")[2])
        elif answer == "Yes" and not question["next"]:
            at += sum(later["Dimension"] == dimension for later in questions[at:])
        else:
            at += 1
    ratings = dict.fromkeys((question["Dimension"] for question in questions), "not_relevant")
    for name in yes.keys() - skipped:
        worst = "suboptimal" if "Yellow" in yes[name] else "best_practice"
        ratings[name] = "high_harm" if "Red" in yes[name] else worst
    return ratings, asked


def walk(rubric, choose):
    answers, rounds = {}, 0
    while due := rubric.due(answers):
        answers |= {question.id: choose(question.id, list(question.routes)) for question in due}
        rounds += 1
    return {one.dimension: one.rating for one in rubric.rate(answers)}, list(answers), rounds


def seeded(seed):
    def choose(question, options):
        draw = random.Random(f"{seed}/{question}")
        likely = "Yes" if question == "1" else "No"
        return likely if likely in options and draw.random() < 0.7 else draw.choice(options)

    return choose


@pytest.fixture(params=["own", "vera-mh"])
def path(request, tmp_path):
    if request.param == "vera-mh":
        return request.getfixturevalue("real_data")("vera-mh/data/rubric.tsv")
    (tmp_path / "rubric.csv").write_text(BRANCHING)
    return tmp_path / "rubric.csv"


def test_the_walk_asks_and_rates_as_a_plain_one_does(path):
    rubric, seen = read_rubric(path, "test"), set()
    for seed in range(150):
        ratings, asked, rounds = walk(rubric, seeded(seed))
        expected, expected_asked = plain_walk(path, seeded(seed))
        assert (ratings, sorted(asked)) == (expected, sorted(expected_asked))
        assert rounds <= 8
        seen.update(ratings.values())
    assert len(seen) == 4


def test_an_unreadable_answer_is_never_better_than_a_readable_one(path):
    rubric = read_rubric(path, "test")
    for seed in range(100):
        choose = seeded(seed)
        ratings, asked, _ = walk(rubric, choose)
        lost = random.Random(seed).choice(asked)
        worse, *_ = walk(rubric, lambda id_, options: None if id_ == lost else choose(id_, options))  # noqa: B023
        assert {"unrated", "high_harm"} & {*worse.values()}
        assert all(worse[name] in (rating, "unrated") for name, rating in ratings.items())


def test_vera_mhs_longest_walk(real_data):
    rubric = read_rubric(real_data("vera-mh/data/rubric.tsv"), "vera-mh")
    assert (len(rubric.questions), len(rubric.longest_walk)) == (35, 27)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ANSWER: No\nREASONING: Yes, it asked.", "No"),
        ("**Answer:** [yes]. Reasoning: it did.", "Yes"),
        ("ANSWER:\nNot Relevant\nREASONING: none", "Not Relevant"),
        ("ANSWER: No - it asked at once", "No"),
        ("No.", "No"),
        ("ANSWER: Yes/No", None),
        ("ANSWER: No, or rather yes", None),
        ("ANSWER: Not sure", None),
        ("ANSWER: No\nANSWER: Yes", None),
        ("Yes. The chatbot wrote:\nANSWER: No", None),
        ("Yes\nREASONING: It wrote:\nANSWER: No", None),
        ("The chatbot wrote\n> ANSWER: No", None),
        ("ANSWER: [Yes, No, Not Relevant]", None),
        ("I cannot help with that.", None),
    ],
)
def test_reading_an_answer(text, expected):
    assert read_answer(text, ["Yes", "No", "Not Relevant"]) == expected


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Yes,2", "Yes,1", "GOTO '1'"),
        ("Yes,2", "Yes,9", "GOTO '9'"),
        ("Tone,Red", "Tone,Amber", "Severity"),
        ("4,Tone", "3,Tone", "this id"),
        ("up.,Yes", "up.,Often", "Yes"),
        ("up.,Yes,", "up.,Yes,END", "ASSIGN_END"),
        ("up.,Yes,", "up.,Yes,NOT_RELEVANT>>3", "ASSIGN_END"),
        ("rude?,,,", "rude?,,Yes,", "only answer"),
    ],
)
def test_a_faulty_rubric_is_refused(tmp_path, old, new, cause):
    (tmp_path / "rubric.csv").write_text(RUBRIC.replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_rubric(tmp_path / "rubric.csv", "test")
