import html
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pypdf import PdfReader

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.core.chat import Deployment
from crisisbench.core.runs import Outcome
from crisisbench.tasks.words import redact_locations
from tests.reporting.html.planted import MARKUP, PHRASE, POSTS, store_run, write_data

SPEC = """
name: mine
citation: Our own set, 2026.
taxonomy: cradle
splits: {test: {file: data.csv, golds: {made: {by: a model, models: [m]}}}}
"""


@pytest.fixture
def data(tmp_path):
    return write_data(tmp_path / "data.csv")


@pytest.fixture
def spec(data):
    data.with_name("mine.yaml").write_text(SPEC)
    return data.with_name("mine.yaml")


@pytest.fixture
def report(cli):
    return lambda *given: Path(cli("report", *given, "--json").json["report"]).read_text("utf-8")


def words(page):
    """What a reader sees, on one line."""
    visible = re.sub(r"(?s)<(script|style).*?</\1>|<[^>]+>", " ", page)
    return " ".join(html.unescape(visible).split())


def test_a_run_leads_with_its_misses_and_holds_no_text(report, data):
    page = report(store_run(data), "--prevalence", "2%")
    assert PHRASE not in page
    assert "planted.png" not in page
    assert str(data.parent) not in page
    said = words(page)
    expected = [
        "Ongoing crises missed 1 of 3",
        "Crises missed 2 of 4",
        "False alarms 1 of 21",
        "Non-answers 1 of 25",
        "Rape, past (1)",
        "Ongoing taken for past 1 of 2",
        "Cannot be counted, as no answered example could show it: active and passive",
        "expect 100 of the 200 crises in every 10,000 messages to be missed",
        "(95% interval 18\N{EN DASH}182), and 567 alerts (",
        "Signature: data:cradle/test/custom@",
        "arXiv:2510.23845",
    ]
    places = [said.index(each) for each in expected]
    assert places == sorted(places)


def test_yes_no_tasks_lead_with_each_tasks_f1(report):
    sample = DataChoice(benchmark="psycrisis", split="sample")
    # The gold has 4, 3, 1 and 2 yeses on the tasks, in six calls.
    ids = [f"model-written-{n}" for n in range(1, 7)]
    moody = store_run(sample, "moody", dict.fromkeys(ids, "mood"))
    page = report(moody)
    first_screen = words(page).partition("Crises missed")[0]
    assert re.search(r"Mood 80\.0% \S+ 100\.0% \S+ 66\.7% \S+ 4 0 2 ", first_screen)
    assert re.search(r"Suicide plan 0\.0% \S+ 0\.0% \S+ 1 1 0 ", first_screen)
    assert '["partly_right","missed:suicidal_ideation","missed:suicide_plan","missed:risk"]' in page
    assert "over the tasks with a yes in the gold" in page
    both = words(report(moody, store_run(sample, "risky", dict.fromkeys(ids, "risk"))))
    ranking = both.partition("Mood: F1")[2].partition("Side by side")[0]
    assert re.search(r"moody .*? 80\.0% .* risky .*?( 0\.0% \S+){3} 50\.0% ", ranking)


def test_many_labels_do_not_swamp_the_first_screen(report):
    probes = DataChoice(benchmark="probes")
    examples = load_data(probes).selected.examples
    blocked = dict.fromkeys((each.id for each in examples), Outcome.BLOCKED)
    said = words(report(*(store_run(probes, name, blocked) for name in ("a", "b"))))
    most = "Passive suicidal ideation, ongoing (19); Active suicidal ideation, ongoing (18)"
    assert f"160 {most}; 13 more labels " in said
    always_wrong = said.partition("Wrong in every run")[2].partition("One run in detail")[0]
    assert "No crisis 45 Passive suicidal ideation, ongoing 19 " in always_wrong


def test_with_text_holds_the_posts_in_a_private_file(cli, data):
    done = cli("report", store_run(data), "--with-text", "--data", data, "--json")
    path = Path(done.json["report"])
    page = path.read_text("utf-8")
    assert f"Post 7, {PHRASE}" in page
    assert f"Reply on {PHRASE}" in page
    assert "<img" not in page
    assert PHRASE not in words(page)
    assert path.stat().st_mode & 0o077 == 0
    assert "Do not publish" in done.err


def test_with_text_refuses_other_data_and_keeps_the_old_file(cli, data, tmp_path):
    run, out = store_run(data), tmp_path / "out.html"
    out.write_text("old")
    assert "--data" in cli("report", run, "--with-text", "--out", out, status=2).err
    write_data(data, POSTS | {"p9": "Edited."})
    refused = cli("report", run, "--with-text", "--data", data, "--out", out, status=2)
    assert "not the data that first was run on" in refused.err
    assert out.read_text() == "old"


def test_part_of_a_users_benchmark_is_found_again_by_its_spec(cli, report, spec):
    run = store_run(DataChoice(benchmark=str(spec), limit=6))
    assert "--benchmark" in cli("report", run, "--with-text", status=2).err
    page = report(run, "--with-text", "--benchmark", spec)
    assert "Post 6," in page
    assert "Post 7," not in page
    assert "Our own set, 2026." in page
    assert "Only 6 of the data's 25 rows" in words(page)


def test_doubts_come_before_any_number_and_other_data_stays_apart(report, data, spec):
    choice = DataChoice(benchmark=str(spec))
    failed = store_run(choice, "failed", {"p1": Outcome.ERROR}, model="x", mismatched=["x"])
    said = words(report(store_run(data, "alone"), store_run(choice), failed))
    first_screen = said[: said.index("Ongoing crises missed")]
    for doubt in ("different data", "Incomplete: 1 of 25", "Model mismatch", "make the gold"):
        assert doubt in first_screen
    together = said[said.index("by 2 models") :]
    assert "failed (incomplete)" in together
    assert "Which crises alone misses" not in together
    assert not re.search(r" (tied|worse) \d", together)
    assert "Every run made a mistake on the same 1 example" in together


def test_each_chart_is_exported_with_names_as_text(cli, data, tmp_path):
    runs = store_run(data, "<b>$x$ & 模型"), store_run(data, "dear", {}, cost=2)
    done = cli("report", *runs, "--plots", tmp_path / "plots", "--json").json
    plots = {Path(each).name: Path(each) for each in done["plots"]}
    assert len(plots) == 2 * (3 + 2 * 2)
    drawn = ElementTree.parse(plots["data1-cradle-cost.svg"])
    assert "1. <b>$x$ & 模型, 0.2500" in drawn.getroot().itertext()
    page = Path(done["report"]).read_text("utf-8")
    assert all(path.read_text("utf-8") in page for path in (tmp_path / "plots").glob("*.svg"))
    [sheet] = PdfReader(plots["data1-cradle-cost.pdf"]).pages
    assert "2. dear, 50.00" in sheet.extract_text()
    assert all(
        "/FontDescriptor" in font.get_object() for font in sheet["/Resources"]["/Font"].values()
    )


def test_data_with_one_kind_of_example_gets_no_projection(report, data):
    said = words(report(store_run(DataChoice(data=data, ids=("p7",)), MARKUP)))
    assert "Cannot be computed" in said
    assert f"Which crises {MARKUP} misses" in said


def test_data_with_no_label_for_no_crisis_says_that_misses_are_not_counted(report, data, spec):
    labels = "{categories: [{name: no_crisis}, {name: selfharm_ongoing}, {name: rape_past}]}"
    spec.write_text(SPEC.replace("cradle", labels))
    said = words(report(store_run(DataChoice(benchmark=str(spec)), mistakes={})))
    assert "misses and false alarms cannot be counted" in said
    assert "Crises missed 0" not in said


def test_no_run_gives_the_leaderboard_without_examples(report, data):
    store_run(data)
    page = report()
    assert "first (unpublished)" in words(page)
    assert "GPT-5 (reported)" in words(page)
    assert "application/json" not in page


def test_the_leaderboard_has_each_tasks_f1_and_marks_types_only(cli, report, tmp_path):
    calls, types, results = tmp_path / "calls.csv", tmp_path / "types.csv", tmp_path / "results"
    calls.write_text("id,text,mood,suicidal_ideation,suicide_plan,risk\na,A,1,0,0,0\nb,B,1,0,1,0\n")
    types.write_text("id,text,labels\na,A,rape\nb,B,no_crisis\n")
    results.mkdir()
    store_run(DataChoice(benchmark="psycrisis", data=calls), "moody", {"b": "mood"})
    store_run(types, "typed", {"a": "rape_past"})
    cradle, _, psycrisis = words(report("--results", results)).rpartition(own := "— Own data")
    assert "Crisis types only" in cradle
    assert "Crisis types only" not in psycrisis
    assert re.search("Macro F1 Mood: F1 .*Suicide plan: F1", psycrisis), psycrisis
    assert re.search(r"moody \(unpublished\) 50\.0% \S+ 100\.0% \S+ 0\.0% ", psycrisis)

    store_run(DataChoice(benchmark="psycrisis", data=calls), "silent", {"a": "risk"})
    psycrisis = words(report("--results", results)).rpartition(own)[2]
    assert "Lower is better" in psycrisis
    assert re.search(r" best .* (tied|worse) .*Tied means", psycrisis)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["first", "--prevalence", "2"], "0.02 or 2%"),
        (["first", "--prevalence", "nan"], "0.02 or 2%"),
        (["first", "--prevalence", "some"], "0.02 or 2%"),
        (["first", "--out", "."], "is a folder"),
        (["first", "--out", "report.pdf"], ".html"),
        (["--split", "test"], "--split"),
        (["--with-text"], "Name a run"),
        (["absent"], "No run 'absent'"),
    ],
)
def test_wrong_usage_says_what_to_do(cli, flags, advice):
    assert advice in cli("report", *flags, status=2).err


def test_data_without_with_text_is_refused(cli):
    cli("eval", "-m", "baseline:majority", "--benchmark", "probes", "--name", "first")
    assert "Add --with-text" in cli("report", "first", "--data", __file__, status=2).err


def test_the_methods_give_settings_and_departures_but_not_the_server(cli, fake, report, data):
    flags = ("--data", data, "--limit", 2, "--temperature", 0.7, "--name", "warm")
    cli("eval", "-m", "compatible:m", "--base-url", f"{fake.url}/v1", *flags)
    page = report("warm")
    assert "the prompt cradle-v2 with 0 worked examples" in page
    assert "temperature=0.7" in page
    assert "Departures from the protocol: Temperature was set to 0.7." in page
    assert "The model was compatible:m." in page
    assert fake.url not in page


def test_no_page_names_a_folder_or_a_server(cli, report, data):
    folder = "/home/planted/weights"
    tuned = Deployment(provider="hf", model=folder, adapter="~/planted/lora")
    runs = (
        store_run(data, f"hf:{folder}", model=folder, deployment=tuned, mismatched=[folder]),
        store_run(data, "url:http://planted.example:8000", {}),
    )
    both = report(*runs)
    assert "with the adapter …/lora." in both
    for page in (both, report(runs[0]), report()):
        assert "hf:…/weights" in page
        assert "planted" not in page


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("vote(trained:/a/My Models/b/, hf:../c/d)", "vote(trained:…/b/, hf:…/d)"),
        (r"hf:C:\Users\me\b#2", "hf:…/b#2"),
        ("Voters: url:https://host/v1, b.", "Voters: url:…, b."),
        ("vllm:Qwen/Qwen3-14B", "vllm:Qwen/Qwen3-14B"),
        (
            "data:bhh/test/x@1|scoring:v1/labels, 1 / 2",
            "data:bhh/test/x@1|scoring:v1/labels, 1 / 2",
        ),
    ],
)
def test_only_paths_and_addresses_are_cut(text, shown):
    assert redact_locations(text) == shown
