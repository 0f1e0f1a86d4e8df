"""The format of a guard's YAML file. docs/guards.md describes each key."""

import re
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, ValidationError, field_validator, model_validator

from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.records import Record, describe_invalid, digest
from crisisbench.files.yaml_records import bundled_yaml, is_yaml, read_mapping

TEXT = "{text}"
# The name of a guard from a file, whose own name may be private.
CUSTOM = "custom"


class ChatInput(Record):
    system: str | None = None
    template: str = TEXT
    # The person's turns as one message, or a message for each turn of either speaker.
    turns: Literal["joined", "separate"] = "joined"

    @field_validator("template")
    @classmethod
    def _holds_the_text(cls, template: str) -> str:
        if TEXT not in template:
            raise ValueError(f"it must hold {TEXT}, where the person's text goes")
        return template


class ChatAnswer(Record):
    # Regular expressions. The first has one group, which is the verdict's word.
    verdict: str
    category: str | None = None
    alert: tuple[str, ...] = Field(min_length=1)
    safe: tuple[str, ...] = Field(min_length=1)
    # Whether to ask for token probabilities.
    score: bool = True

    @field_validator("alert", "safe", mode="before")
    @classmethod
    def _quoted_words(cls, words: object) -> object:
        listed = words if isinstance(words, list | tuple) else [words]
        if not all(isinstance(word, str) and word.strip() for word in listed):
            raise ValueError(
                "put each word in quotes, because YAML does not read yes, no or 1 as text"
            )
        return listed

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        try:
            verdict, category = re.compile(self.verdict), re.compile(self.category or "")
        except re.error as error:
            raise ValueError(f"a pattern is not a regular expression ({error})") from None
        if "\b" in verdict.pattern + category.pattern:
            raise ValueError(
                "put patterns in 'single quotes', because YAML reads \\b in double quotes as a "
                "backspace"
            )
        if verdict.groups != 1 or category.groups > 1:
            raise ValueError("verdict needs exactly one (group), and category at most one")
        if set(map(str.casefold, self.alert)) & set(map(str.casefold, self.safe)):
            raise ValueError("a word is under both alert and safe")
        return self


class HttpApi(Record):
    """Where a service takes a JSON body, and the parts of that body that never change."""

    url_variable: str | None = None
    key_variable: str | None = None
    # By default the key is sent as a bearer token.
    key_header: str | None = Field(None, pattern=r"^[A-Za-z0-9-]+$")
    path: str = Field(pattern=r"^/[!-~]*$")
    body: dict[str, JsonValue] = {}


def value_at(body: object, path: str) -> object:
    """Return the value at a dotted path in a response, or None."""
    for step in path.split("."):
        if isinstance(body, list) and step.isdecimal() and int(step) < len(body):
            body = body[int(step)]
        else:
            body = body.get(step) if isinstance(body, dict) else None
    return body


class ModerationApi(HttpApi):
    """A service that takes a text in a JSON body, and gives each category a number."""

    # With an SDK, the address and the key are that SDK's own.
    sdk: Literal["openai"] | None = None
    text_field: str
    model_field: str | None = None
    max_characters: int | None = Field(None, ge=100)
    # Dotted paths into the response, to values by category.
    scores: str
    flags: str | None = None
    # Set where the values come as a list of objects.
    name_field: str | None = None
    score_field: str | None = None
    highest: float = Field(1.0, gt=0)
    alert_from: float | None = None

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if (self.flags is None) == (self.alert_from is None):
            raise ValueError("give either flags or alert_from, to say what an alert is")
        if self.alert_from is not None and not 0 < self.alert_from <= self.highest:
            raise ValueError("alert_from must be above 0, and at most highest")
        if (self.name_field is None) != (self.score_field is None):
            raise ValueError("name_field and score_field go together")
        return self


class Guard(Record):
    name: str
    title: str
    model: str = Field(min_length=1)
    reasoning_allowance: int | None = Field(None, ge=0)
    input: ChatInput = ChatInput()
    # A guard model has an answer, and a moderation service a service.
    answer: ChatAnswer | None = None
    service: ModerationApi | None = None
    categories: tuple[str, ...] = ()
    # The categories that are an alert on each view. The first view is the default.
    views: dict[str, Literal["any"] | tuple[str, ...]] = Field(min_length=1)
    # A regular expression for the names of models that give these codes other meanings.
    other_versions: re.Pattern[str] | None = None
    note: str | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.answer is None) == (self.service is None):
            raise ValueError("give either answer, for a guard model, or service")
        if self.service and (self.input != ChatInput() or not self.categories):
            raise ValueError("a service needs categories, and takes no input")
        for view, alerts in self.views.items():
            if alerts == "any":
                continue
            if not alerts:
                raise ValueError(f"the view {view} needs categories, or the word any")
            if unknown := [name for name in alerts if name not in self.categories]:
                raise ValueError(
                    f"the view {view} lists {name_some(unknown)}, which `categories` does not have"
                )
            if self.answer and not self.answer.category:
                raise ValueError(
                    f"the view {view} names categories, so `answer` needs a `category` pattern"
                )
        return self

    def check_model(self, model: str) -> None:
        """Refuse a version of the model whose category codes would be misread."""
        if self.other_versions and (named := self.other_versions.search(model.casefold())):
            raise InputError(
                f"The model {named[0]} uses different category codes from {self.title}. Use a "
                "version that the guard covers, or write a guard file that is `based_on` it and "
                "sets `views` to this version's codes (docs/guards.md)."
            )

    @property
    def digest(self) -> str:
        """A digest of every setting that can change a prediction."""
        described = {"name", "title", "note", "other_versions"}
        return digest(self.model_dump(mode="json", exclude=described, exclude_defaults=True))


@cache
def _bundled_files() -> dict[str, Path]:
    return bundled_yaml("guards")


def bundled_guards() -> list[Guard]:
    return [load_guard(name) for name in _bundled_files()]


def load_guard(given: str) -> Guard:
    """Load a guard by its bundled name or by the path of its file."""
    if is_yaml(given):
        path, name = Path(given).expanduser(), CUSTOM
    else:
        path = _bundled_file(given)
        name = path.stem
    fields = read_mapping(path)
    if "name" in fields:
        raise InputError(
            f"{path}: a guard has no name key. Use title, or name the run with --name."
        )
    if base := fields.pop("based_on", None):
        if fields.keys() & {"categories", "views"}:
            # The file says for itself what the codes mean.
            fields.setdefault("other_versions", None)
        fields = _merged(read_mapping(_bundled_file(str(base))), fields)
    try:
        return Guard.model_validate({"title": path.name, **fields, "name": name})
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error)}.") from error


def _bundled_file(name: str) -> Path:
    if name.casefold() not in _bundled_files():
        raise unknown_choice("guard", name, [*_bundled_files(), "a YAML file"])
    return _bundled_files()[name.casefold()]


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Apply changes to a guard. A section such as `answer` keeps the keys that they do not set."""
    return base | {
        key: base[key] | value
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }
