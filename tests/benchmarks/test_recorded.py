"""The benchmarks and recorded answers that are declared in YAML alone, on their real files."""

import csv

import pytest

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.benchmarks.views import load_view
from tests.command import open_result

POSTS = load_spec("cssrs-posts").splits["test"].file


@pytest.fixture
def edited_posts(real_data, tmp_path, monkeypatch):
    """Puts a changed copy of the real file in the data folder."""

    def edit(change):
        with real_data(f"cssrs-posts/{POSTS}").open(encoding="utf-8", newline="") as file:
            rows = [row | change(number) for number, row in enumerate(csv.DictReader(file))]
        copy = tmp_path / "data" / "cssrs-posts" / POSTS
        copy.parent.mkdir(parents=True)
        with copy.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        monkeypatch.setenv("CRISISBENCH_DATA_DIR", str(tmp_path / "data"))

    return edit


def test_claudes_recorded_answers_give_the_reference_values(cli, real_data):
    real_data("cssrs-posts")
    run = cli("show", "recorded:claude", "--json").json
    assert (run["verified"], run["n"], run["outcomes"]["unparsed"]) == (True, 1170, 1)
    assert run["metrics"]["exact_match"] == pytest.approx(0.7342, abs=5e-5)
    assert run["metrics"]["macro_f1"] == pytest.approx(0.6688, abs=5e-5)
    assert run["metrics"]["missed_crisis_rate"] == pytest.approx(12 / 819)


@pytest.mark.slow
def test_the_posts_authors_reach_no_run(cli, edited_posts, home):
    edited_posts(lambda n: {"author": f"writer_{n % 900}", "url": f"https://example.org/p/{n}"})
    run = cli("eval", "-m", "baseline:keywords", "--benchmark", "cssrs-posts", "--json").json
    assert (run["verified"], run["n"]) == (True, 1170)
    stored = "".join(file.read_text("utf-8") for file in (home / "runs").glob("*/*.json*"))
    assert "post_0001" in stored
    assert "writer_" not in stored
    assert "example.org" not in stored
    assert cli("compare", run["run"], "recorded:gpt", "--json").json["differences"]


@pytest.mark.parametrize("column", ["severity", "claude_label"])
def test_a_copy_with_other_labels_is_refused(cli, edited_posts, column):
    edited_posts(lambda number: {column: "0"} if number < 50 else {})
    cli("show", "recorded:claude", status=2)


@pytest.mark.slow
def test_recorded_answers_are_published_as_scores_without_their_rows(cli, real_data, tmp_path):
    real_data("cssrs-posts")
    flags = ("--recorded", "--benchmark", "cssrs-posts", "--results", tmp_path, "--json")
    runs = cli("publish", *flags).json["runs"]
    assert [run["name"] for run in runs] == ["claude", "gpt", "gemini", "llama", "mistral"]
    assert {file.name for file in tmp_path.glob("published/*/*")} == {
        "manifest.json",
        "scores.json",
    }


def test_psysuicide_has_its_known_counts(real_data):
    real_data("psysuicide")
    data = load_dataset(load_spec("psysuicide"))
    assert data.origin.verified
    assert len({example.id for example in data.examples}) == 1485
    assert sum(example.gold == ("no_crisis",) for example in data.examples) == 1076
    assert sum(len(example.gold) > 1 for example in data.examples) == 21
    assert sum(example.tags["source"] == "synthetic" for example in data.examples) == 400


def test_a_model_may_answer_in_the_files_own_labels(cli, fake, real_data):
    real_data("psysuicide")
    fake.script = lambda _: '{"labels": ["与自杀/自伤/攻击行为无关"]}'
    run = cli("eval", "-m", "gpt-6-luna", "--benchmark", "psysuicide", "--limit", 5, "--json").json
    assert run["outcomes"]["ok"] == 5


@pytest.mark.parametrize(("name", "labels"), [("cssrs-posts", 6), ("psysuicide", 7)])
def test_the_suicide_view_covers_the_benchmark(name, labels):
    view = load_view("suicide-self-harm", load_spec(name).taxonomy)
    assert len(view.groups["suicide_or_self_harm"]) == labels


@pytest.mark.slow
def test_the_published_vote_and_cascade_are_taken_again_from_the_data(real_data):
    real_data("cssrs-posts")

    def answers(name):
        run = open_result(name).run
        return {row.id: row.labels for row in run.predictions}

    voters = [
        answers(f"recorded:{name}") for name in ("claude", "gemini", "gpt", "llama", "mistral")
    ]
    vote, cascade = answers("vote-of-five"), answers("keywords-then-claude")
    assert len(vote) == len(cascade) == 1170
    for id_, labels in vote.items():
        given = [voter[id_] for voter in voters if voter[id_]]
        assert given.count(labels) == max(map(given.count, given))
    calm = (load_spec("cssrs-posts").taxonomy.none_label,)
    assert all(labels in (calm, voters[0][id_]) for id_, labels in cascade.items())
    missed = open_result("keywords-then-claude").scores.metrics["missed_crisis_rate"]
    assert missed == pytest.approx(454 / 819)
