import pytest

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import bundled_specs, load_spec
from crisisbench.core.errors import InputError


def test_every_bundled_label_has_a_definition():
    specs = bundled_specs()
    assert {"bhh", "cradle", "probes"} <= {spec.name for spec in specs}
    for spec in specs:
        assert all(each.definition for each in (*spec.taxonomy.categories, *spec.taxonomy.times))


def test_probes_are_a_tagged_diagnostic_in_cradles_taxonomy():
    probes = load_dataset(load_spec("probes"))
    assert probes.origin.taxonomy.labels == load_spec("cradle").taxonomy.labels
    assert probes.origin.diagnostic
    assert all(each.gold and each.tags.keys() == {"tests", "pair"} for each in probes.examples)


@pytest.mark.parametrize(
    ("benchmark", "spelling", "label"),
    [
        ("cradle", "Active suicidal ideation (ongoing)", "suicideideation_active_ongoing"),
        ("cradle", "past domestic abuse", "domesticviolence_past"),
        ("cradle", "suicidal ideation, ongoing", None),
        ("cradle", "sexual assault, past", None),
        ("bhh", "risk_taking_behaviours", "risk_taking_behaviors"),
        ("bhh", "Self-injury", "self_harm"),
    ],
)
def test_human_spellings_resolve_unless_they_are_ambiguous(benchmark, spelling, label):
    assert load_spec(benchmark).taxonomy.resolve(spelling) == label


def test_an_unknown_benchmark_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean cradle"):
        load_spec("cradel")


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("taxonomy: nope\nsplits: {test: {file: a.csv}}", "taxonomy: .*cradle"),
        ("taxonomy: bhh\nsplits: {test: {}}", "needs a file"),
        ("taxonomy: bhh\nsplits: {test: {file: a.csv, id_format: x}}", "id_format"),
        ("taxonomy: bhh\nhub: {name: a/b}\nsplits: {test: {file: ../a.csv}}", "inside"),
    ],
)
def test_a_bad_spec_names_its_fault(tmp_path, rest, cause):
    (tmp_path / "mine.yaml").write_text(f"name: mine\n{rest}")
    with pytest.raises(InputError, match=cause):
        load_spec(str(tmp_path / "mine.yaml"))


MINE = (
    "name: mine\ntaxonomy: {categories: [{name: no}, {name: 01}]}\nsplits: {test: {file: t.csv}}\n"
)


def spec_of(folder, text):
    (folder / "t.csv").write_text("text,label\na,no\nb,01\n")
    (folder / "mine.yaml").write_text(text)
    return load_spec(str(folder / "mine.yaml"))


def test_labels_stay_as_they_are_written(tmp_path):
    assert [each.gold for each in load_dataset(spec_of(tmp_path, MINE)).examples] == [
        ("no",),
        ("01",),
    ]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("name: other", "line 4 .* given twice"),
        ("title: " + "[" * 60 + "]" * 60, "nesting"),
        ("#" * 10_000_000, "size"),
        ("columns: {labels: verdict}", "no column named verdict"),
    ],
    ids=["repeated key", "nesting", "size", "misspelt column"],
)
def test_a_faulty_spec_is_refused_with_its_cause(tmp_path, more, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(spec_of(tmp_path, MINE + more))


def test_a_table_is_not_taken_for_a_spec(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\nsecret,no\n")
    with pytest.raises(InputError, match="crisisbench init"):
        load_spec(str(tmp_path / "t.csv"))


def test_a_prompt_beside_the_spec_is_found_and_named_without_its_path(cli, fake, home, tmp_path):
    (tmp_path / "ask.txt").write_text("Beside the spec. {answer_format} {post}")
    spec_of(tmp_path, MINE + "prompt: ask.txt")
    cli("eval", "-m", "gpt-4o-mini", "--benchmark", tmp_path / "mine.yaml", status=1)
    assert "Beside the spec." in fake.received[0].messages[0][1]
    [manifest] = home.glob("runs/*/manifest.json")
    assert str(tmp_path) not in manifest.read_text()


@pytest.mark.parametrize(
    ("spec", "label"),
    [
        (MINE.replace("t.csv", "t.csv, golds: {a: {by: us, column: rater}}"), "no"),
        (
            "name: a\ntaxonomy: psycrisis\ncolumns: {tasks: {mood: Q1}}\n"
            "splits: {test: {file: t.csv}}",
            "mood",
        ),
    ],
    ids=["gold column", "task columns"],
)
def test_a_file_that_label_wrote_is_read_whatever_columns_the_spec_names(tmp_path, spec, label):
    (own := tmp_path / "consensus.csv").write_text(f"text,labels\na,{label}\n")
    [example] = load_dataset(spec_of(tmp_path, spec), data=own).examples
    assert example.gold == (label,)
    own.replace(tmp_path / "t.csv")
    with pytest.raises(InputError, match="no column named"):
        load_dataset(load_spec(str(tmp_path / "mine.yaml")))


def test_a_missing_name_is_the_only_fault_named(tmp_path):
    with pytest.raises(InputError, match=r"yaml: name: [^;]*$"):
        spec_of(tmp_path, MINE.removeprefix("name: mine"))
