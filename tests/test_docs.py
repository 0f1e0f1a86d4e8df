"""The docs' commands, flags and links, held against the product."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

from crisisbench.models.registry import listings
from tests import command_reference
from tests.command_reference import COMMANDS
from tests.doc_pages import follow

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
FLAGS = {
    name: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    for name, command in COMMANDS.items()
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def whole_commands():
    for page in PAGES:
        blocks = "\n".join(FENCED.findall(page.read_text("utf-8"))).replace("\\\n", " ")
        for line in re.findall(r"(?:^|\$ |-m )crisisbench (.*)", blocks, re.MULTILINE):
            yield pytest.param(shlex.split(line, comments=True), id=f"{page.name}: {line[:50]}")


@pytest.mark.parametrize("words", list(whole_commands()))
def test_each_command_in_a_code_block_parses(words):
    name, *arguments = words
    assert not COMMANDS[name].make_context(name, arguments).args


@each_page
def test_each_command_and_flag_in_the_prose_exists(page):
    every_flag = {"--help", "--version"}.union(*FLAGS.values())
    for span in re.findall(r"`([^`]+)`", prose(page)):
        words = span.removeprefix("crisisbench ").split()
        flags = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", span))
        if words[0].startswith("--"):
            assert flags <= every_flag, span
        elif span.startswith("crisisbench ") or words[0] in FLAGS:
            assert flags <= {"--help", *FLAGS[words[0]]}, span


@each_page
def test_each_make_target_exists(page):
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    named = re.findall(r"(?:^|`)make ([a-z-]+)", page.read_text("utf-8"), re.MULTILINE)
    assert set(named) <= set(targets)


@each_page
def test_each_link_leads_to_a_file_and_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{file}#{anchor}"


def examples():
    """The papers' suites are left out, since they record what those papers ran."""
    for page in PAGES:
        blocks = FENCED.findall(page.read_text("utf-8"))
        commands = re.findall(r"`((?:crisisbench |-)[^`]+)`", prose(page))
        # A console block also shows the output, which may name the papers' models.
        typed = (re.sub(r"(?m)^[^$].*", "", b) if b.startswith("```console") else b for b in blocks)
        yield page.name, "\n".join([*typed, *commands])
    for name, command in COMMANDS.items():
        helps = [command.help, command.epilog, *(getattr(p, "help", "") for p in command.params)]
        yield f"{name} --help", "\n".join(filter(None, helps))
    starter = (path for path in (ROOT / "configs" / "starter").rglob("*") if path.is_file())
    for file in [*starter, ROOT / "configs" / "suites" / "current.yaml"]:
        yield file.name, file.read_text("utf-8")


def test_examples_name_only_models_with_no_announced_shutdown():
    """It never reads the date: only a change to the catalogue or to an SDK's pin can fail it."""
    sdk = Path(find_spec("openai").origin).parent / "types" / "shared" / "chat_model.py"
    deprecated = sdk.read_text("utf-8").partition("Deprecated values")[2]
    assert '"gpt-4o-mini"' in deprecated
    served = {
        listing.name
        for listing in listings()
        if not (listing.shutdown or listing.answered_by or f'"{listing.model_id}"' in deprecated)
    }
    hosted = re.compile(r"(?<!recorded:)\b(?:gpt|claude|gemini|grok|deepseek)-(?!oss)[\w.-]*\w")
    named = {
        (place, name.partition("-replies")[0])
        for place, text in examples()
        for name in hosted.findall(text)
    }
    assert ("responses.md", "gpt-6-luna") in named
    assert sorted(pair for pair in named if pair[1] not in served) == []


def test_the_readme_lists_every_page():
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if f"({path})" not in prose(PAGES[0])] == []


def test_the_command_reference_is_current():
    assert command_reference.PAGE.read_text("utf-8") == command_reference.regenerated()


def test_the_reference_lists_the_variables_that_the_code_reads():
    files = [*(ROOT / "src").rglob("*.py"), *(ROOT / "configs" / "guards").glob("*.yaml")]
    code = "\n".join(file.read_text("utf-8") for file in files)
    owners = (
        "CRISISBENCH|OPENAI|ANTHROPIC|GOOGLE|GEMINI|AZURE|AWS|CLOUD|CLOUDSDK|CONTENT_SAFETY|SSL"
    )
    read = set(re.findall(rf'(?:"|_variable: )((?:{owners})_[A-Z_]+)\b', code))
    read |= set(re.findall(r'environ\.get\("(HF_\w+)', code))
    listed = set(re.findall(r"`([A-Z][A-Z0-9]*_\w+)`", prose(command_reference.PAGE)))
    assert read <= listed
    # The code reads each proxy's variable by its scheme.
    assert [name for name in listed if name not in code and not name.endswith("_PROXY")] == []


def test_the_python_example_gives_the_values_in_its_comments():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    code = page.partition("```python\n")[2].partition("```")[0]
    checked, count = re.subn(r"(?m)^(.+)  # (.+)$", r"assert \1 == \2", code)
    assert count
    exec(checked, {"__name__": "example"})


def console_pages():
    """Two tutorials are left out, because tests of their own follow them to the end."""
    shown = (page for page in PAGES if "```console" in page.read_text("utf-8"))
    return [page for page in shown if page.name not in ("guardrail.md", "paper.md")]


@pytest.mark.slow
@pytest.mark.parametrize("page", console_pages(), ids=lambda page: page.name)
def test_each_output_shown_is_what_its_command_prints(page, cli, request, tmp_path, monkeypatch):
    # A tutorial must work in a fresh clone.
    if page.parent.name != "tutorials":
        request.getfixturevalue("real_data")
    monkeypatch.chdir(tmp_path)
    list(follow(page, cli, monkeypatch))
