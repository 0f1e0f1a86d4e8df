"""From a recipe and the user's flags to a configuration that can be run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.errors import InputError
from crisisbench.core.events import Events
from crisisbench.core.manifest import Method, Recipe, nested
from crisisbench.core.records import Record
from crisisbench.runner.limits import Limits
from crisisbench.settings.names import flag_for, keywords_for
from crisisbench.workflows.evaluate import EvalConfig
from crisisbench.workflows.execute import RunPlan
from crisisbench.workflows.grade import GradeConfig
from crisisbench.workflows.recipes import DATA_FILES
from crisisbench.workflows.rerun.recipes import ADDRESS
from crisisbench.workflows.respond import RespondConfig

_NEEDS = {
    "model": "the model, whose folder, function or address is private",
    "judges": "the judges, whose folders are private",
    "prompt": "the author's own prompt file",
    "system_prompt": "the author's own system prompt",
    "rubric": "the author's own rubric",
    "data.benchmark": "the YAML spec of its benchmark",
    "data.data": "the data file",
    "data.columns": "the names of that file's columns",
    "shots.source": "the file of shots",
    "options.header_env": "the headers that the detector's URL was sent",
    ADDRESS: "the address of the model's server",
}
# These differ between machines, so a flag replaces them in each step that has them.
_LOCAL = (ADDRESS, *DATA_FILES)


class LastRepeat(EvalConfig):
    """Each repeat is a run, and only one is made again."""

    def plan(self, limits: Limits, events: Events) -> list[RunPlan]:
        return super().plan(limits, events)[-1:]


@dataclass(frozen=True)
class Step:
    """One model's, or one jury's, part of a rerun."""

    source: OpenRun
    kind: type[LastRepeat | RespondConfig | GradeConfig]
    recipe: Recipe

    def given(self, keywords: Mapping[str, Any], *, alone: bool) -> dict[str, Any]:
        """By setting. Among several steps, a flag goes only to those that need it."""
        needed = {*self.recipe.withheld, *(self.recipe.settings.keys() & _LOCAL)}
        if ADDRESS in needed:
            needed.add("options.api_key_env")
        return {
            path: keywords[keyword]
            for path, keyword in _keywords(self.kind)
            if keyword in keywords and (alone or path in needed)
        }

    def keyword_of(self, path: str) -> str:
        return dict(_keywords(self.kind)).get(path, path)

    def missing(self, given: Mapping[str, Any]) -> Iterator[str]:
        for path in self.recipe.withheld:
            if path not in given:
                flag = flag_of(self.keyword_of(path))
                was = f", which was at {old}" if (old := self.recipe.settings.get(path)) else ""
                yield f"  {flag}: {_NEEDS.get(path, 'a setting that may be private')}{was}"

    def config(
        self, given: Mapping[str, Any], scratch: Path, **fixed: object
    ) -> LastRepeat | RespondConfig | GradeConfig:
        """`scratch` gets the files whose text the recipe holds."""
        settings: dict[str, object] = dict(self.recipe.settings)
        for path, text in self.recipe.texts.items():
            file = Path(mkdtemp(dir=scratch), Path(str(settings[path])).name)
            file.write_text(text, encoding="utf-8")
            settings[path] = str(file)
        if replicas := settings.pop("options.replicas", None):
            settings[ADDRESS] = replicas
        return self.kind.model_validate(nested({**settings, **fixed, **given}))


def flag_of(keyword: str) -> str:
    return "--judge" if keyword == "judges" else flag_for(keyword)


def require_everything(run_id: str, missing: Sequence[str]) -> None:
    if missing:
        heading = f"{run_id} needs what it does not hold. Give it with:"
        raise InputError("\n".join([heading, *dict.fromkeys(missing)]))


def require_same_shots(config: LastRepeat, method: Method, plan: RunPlan) -> None:
    """Without a recipe, only the prompt's digest shows whether the shots are the same."""
    prompter: Any = plan.jobs[0].prompter
    if prompter and prompter.method.prompt_digest != method.prompt_digest:
        raise InputError(
            f"This run does not hold the seed and source of its {config.shots.count} shots, and "
            f"seed {config.shots.seed} gives another prompt than it had. Give --shots-seed and "
            "--shots-from as they were. `crisisbench show` has them on its author's machine."
        )


def _keywords(record: type[Record], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each setting of a configuration, with the keyword that gives it."""
    renamed = keywords_for(record.__name__)
    for name, field in record.model_fields.items():
        if isinstance(field.default, Record):
            yield from _keywords(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, renamed.get(name, name)
