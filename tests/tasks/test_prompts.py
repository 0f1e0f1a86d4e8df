import re

import pytest

from crisisbench.benchmarks.spec import BenchmarkSpec, bundled_specs, load_spec
from crisisbench.core.chat import Message, estimate_tokens
from crisisbench.core.errors import InputError
from crisisbench.core.records import digest
from crisisbench.core.runs import Outcome
from crisisbench.files.disk import bundled
from crisisbench.tasks.parsing.answers import read_answer
from crisisbench.tasks.prompts import load_prompt
from tests.tasks.taxonomies import MULTI, SINGLE

# Never change one of these: add the prompt's next version.
PINNED = {
    "bhh-v1": "62b6bd847314d1dd",
    "cradle-v1": "3838cf4219a767f5",
    "cradle-v2": "1272b13923fc9466",
    "general-v1": "b8a7799378f51da5",
    "general-v2": "b749907dee472fc8",
    "psycrisis-en-v1": "52b94f60f3ffb8a5",
    "psycrisis-zh-v1": "97539646fe02f5c2",
}


def test_bundled_prompts_never_change():
    names = [path.stem for path in bundled("configs", "prompts").glob("*.yaml")]
    rendered = {
        name: [load_prompt(name).render(each) for each in (MULTI, SINGLE)] for name in names
    }
    assert {name: digest(texts)[:16] for name, texts in rendered.items()} == PINNED


@pytest.mark.parametrize("name", ["bhh-v1", "cradle-v1", "cradle-v2", "general-v2"])
@pytest.mark.parametrize("benchmark", ["cradle", "bhh"])
def test_a_prompt_is_short_and_no_echo_of_it_is_an_answer(name, benchmark):
    taxonomy = load_spec(benchmark).taxonomy
    system = load_prompt(name).render(taxonomy)[0]
    assert estimate_tokens([Message(role="system", content=system)]) <= 600
    assert all(each.definition in system for each in taxonomy.categories)
    lines = system.splitlines()
    for echo in [*lines, *("\n".join(lines[start:]) for start in range(len(lines)))]:
        assert read_answer(taxonomy, echo) == (Outcome.UNPARSED, ())


@pytest.mark.parametrize("spec", bundled_specs(), ids=lambda spec: spec.name)
def test_a_default_prompt_spells_out_each_allowed_answer(spec):
    own = BenchmarkSpec(name="own", taxonomy=spec.taxonomy, splits={"test": {"file": "own.csv"}})
    for prompt in (spec.prompt, own.prompt):
        words = re.findall(r"\w+", load_prompt(prompt).render(spec.taxonomy)[0])
        assert set(spec.taxonomy.tasks or spec.taxonomy.labels) <= set(words)


def test_labels_without_times_get_the_same_request_as_before_so_caches_still_hit():
    taxonomy = load_spec("vera-mh").taxonomy
    assert load_prompt("general-v2").render(taxonomy) == load_prompt("general-v1").render(taxonomy)


def test_a_text_file_is_one_user_message_and_may_hold_json(tmp_path):
    path = tmp_path / "my prompt.txt"
    path.write_text('Pick from {labels} as {"a": {"label": 1}}.\n{post}\nAnswer:\n')
    prompt = load_prompt(str(path))
    before = "Pick from " + ", ".join(SINGLE.labels) + ' as {"a": {"label": 1}}.\n'
    assert prompt.render(SINGLE) == ("", before, "\nAnswer:")
    assert prompt.name == "custom-my-prompt"


def test_a_copy_of_a_bundled_prompt_renders_alike_under_another_name(tmp_path):
    path = tmp_path / "cradle-v1.yaml"
    path.write_bytes(bundled("configs", "prompts", path.name).read_bytes())
    assert load_prompt(str(path)).render(MULTI) == load_prompt("cradle-v1").render(MULTI)
    assert load_prompt(str(path)).name == "custom-cradle-v1"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"{definitons} {post}", "Did you mean {definitions}"),
        ("a.txt", b"No place for it", "{post} exactly once"),
        ("a.txt", b"{post} {post}", "{post} exactly once"),
        ("a.txt", b"\xff{post}", "not UTF-8"),
        ("a.yaml", b"system: '{post}'\nuser: '{post}'", "in the user message"),
        ("a.yaml", b"system: Hello", "user: .*required"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_prompt(str(tmp_path / name))


@pytest.mark.parametrize(
    ("given", "message"), [("bhh-v7", "Did you mean bhh-v1"), ("gone.txt", "Cannot read")]
)
def test_a_missing_prompt_is_explained(given, message):
    with pytest.raises(InputError, match=message):
        load_prompt(given)
