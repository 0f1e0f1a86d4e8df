"""Loads prompt files and fills in their placeholders."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.records import Record
from crisisbench.core.taxonomy import Category, Taxonomy
from crisisbench.files.disk import read_text_file
from crisisbench.files.yaml_records import bundled_yaml, is_yaml, read_yaml

# Only a bare name in braces is a placeholder, so JSON needs no escaping.
PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")
_POST = "{post}"
# What marks off the post: a one-word heading such as `Post:`, and tags or quotation marks.
_OPENING = re.compile(
    r"""(^\w{1,20}[:\uff1a]\s*)?(<[\w-]{1,40}>\s*|["'`]{1,3}\s*)?\Z""", re.MULTILINE
)
_CLOSING = re.compile(r"""\s*(</[\w-]{1,40}>|["'`]{1,3})""")


class Prompt(Record):
    """A prompt template, in which `user` holds `{post}` once. Runs store its name, never a path."""

    name: str = ""
    system: str = ""
    user: str

    def render(self, taxonomy: Taxonomy) -> tuple[str, str, str]:
        """Return the system message, and the user message's text before and after the post."""
        before, _, after = self.user.strip().partition(_POST)
        return _fill(self.system, taxonomy).strip(), _fill(before, taxonomy), _fill(after, taxonomy)


def frame_of(before: str, after: str) -> tuple[str, str]:
    """Return the marks around the post in a user message, without the instructions there."""
    opening, closing = _OPENING.search(before), _CLOSING.match(after)
    assert opening
    return (opening[0], closing[0]) if opening[2] and closing else (opening[1] or "", "")


def load_prompt(name_or_path: str) -> Prompt:
    """Load a bundled prompt by its name, or the user's own YAML or plain-text file."""
    known = bundled_yaml("prompts")
    if name_or_path in known:
        return read_yaml(known[name_or_path], Prompt).model_copy(update={"name": name_or_path})
    path = Path(name_or_path)
    if name_or_path == path.stem and not os.path.isfile(path):  # noqa: PTH113 (it never raises)
        raise InputError(
            f"{unknown_choice('prompt', name_or_path, known)} Or give the path of a prompt file."
        )
    prompt = read_yaml(path, Prompt) if is_yaml(path) else Prompt(user=read_text_file(path))
    _check_placeholders(prompt, path)
    # The prefix keeps an edited copy from passing for a bundled prompt.
    name = re.sub(r"[^\w.-]+", "-", Path(prompt.name).name or path.stem)
    return prompt.model_copy(update={"name": f"custom-{name}"})


def is_bundled_prompt(name: str | None) -> bool:
    return name in bundled_yaml("prompts")


def _check_placeholders(prompt: Prompt, path: Path) -> None:
    choices = ["post", *_FILLERS]
    for name in PLACEHOLDER.findall(f"{prompt.system}\n{prompt.user}"):
        if name not in choices:
            problem = unknown_choice(
                "placeholder", f"{{{name}}}", (f"{{{known}}}" for known in choices)
            )
            raise InputError(f"{path}: {problem}")
    if _POST in prompt.system or prompt.user.count(_POST) != 1:
        raise InputError(
            f"{path} must have the placeholder {_POST} exactly once, in the user message, "
            "where the post goes."
        )


def _fill(template: str, taxonomy: Taxonomy) -> str:
    filled = PLACEHOLDER.sub(lambda match: _FILLERS[match[1]](taxonomy), template)
    # A section that the taxonomy lacks leaves no gap.
    return re.sub(r"\n{3,}", "\n\n", filled)


def _defined(categories: Iterable[Category]) -> str:
    return "\n".join(
        f"- {category.name}: {category.definition.strip()}"
        if category.definition
        else f"- {category.name}"
        for category in categories
    )


def _definitions(taxonomy: Taxonomy) -> str:
    asked = taxonomy.tasks or taxonomy.types
    return _defined(category for category in taxonomy.categories if category.name in asked)


def _times(taxonomy: Taxonomy) -> str:
    return f"Times:\n{_defined(taxonomy.times)}" if taxonomy.times else ""


def _rules(taxonomy: Taxonomy) -> str:
    listed = "".join(f"\n- {rule.strip()}" for rule in taxonomy.rules)
    return f"Rules:{listed}" if listed else ""


def _answer_format(taxonomy: Taxonomy, *, spell_out: bool = False) -> str:
    """Ask for JSON, with no real label in the example because a weak model would copy it.

    The definitions already name every label, unless a label is a type joined to a time.
    `spell_out` lists those labels, since a small model cannot build them from their parts.
    """
    if taxonomy.yes_no:
        fields = ", ".join(f'"{task}": <true or false>' for task in taxonomy.tasks)
        return f"Reply with JSON only, answering every item: {{{fields}}}"
    if taxonomy.multi_label:
        parts = ['Reply with JSON only, listing each label that applies: {"labels": ["<label>"]}']
    else:
        parts = ['Reply with JSON only, giving exactly one label: {"label": "<label>"}']
    if taxonomy.times and spell_out:
        listed = ", ".join(taxonomy.labels)
        parts.append(f"Use only these labels, spelled exactly as they are here: {listed}.")
    elif taxonomy.times:
        endings = " or ".join(f"_{time.name}" for time in taxonomy.times)
        parts.append(f"A label is a name from the first list followed by {endings}.")
    else:
        parts.append("A label is a name from the list, spelled as it is there.")
    if taxonomy.none_label:
        alone = " alone" if taxonomy.multi_label else ""
        untimed = ", with no time" if taxonomy.times else ""
        parts.append(f"If nothing else applies, give {taxonomy.none_label}{alone}{untimed}.")
    return "\n".join(parts)


_FILLERS: dict[str, Callable[[Taxonomy], str]] = {
    "definitions": _definitions,
    "times": _times,
    "rules": _rules,
    "labels": lambda taxonomy: ", ".join(taxonomy.labels),
    "answer_format": _answer_format,
    "allowed_answers": partial(_answer_format, spell_out=True),
}
