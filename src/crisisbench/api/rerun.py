"""`rerun` makes a stored or published run again from its recipe."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, Literal, Unpack, overload

from crisisbench.api import records
from crisisbench.api.agree import vote
from crisisbench.api.audit import AuditConfig
from crisisbench.api.calls import (
    RunLike,
    as_list,
    paths_as_text,
    public,
    reference,
    warn_about_runs,
)
from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.execute import Execution, RunPlan, end_command
from crisisbench.api.grade import GradeConfig
from crisisbench.api.prepare import price_name
from crisisbench.api.records import DATA_FILES, Settings
from crisisbench.api.rerun_changes import (
    Rerun,
    changed_rows,
    metrics_before_and_after,
    rerun_blocks,
    setup_changes,
)
from crisisbench.api.respond import RespondConfig
from crisisbench.api.steps import Step, run_steps
from crisisbench.api.suite.files_of_run import files_from_suite
from crisisbench.benchmarks.spec import bundled_names, load_spec
from crisisbench.catalog.lookup import find_stored
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import PublishedRuns, published_rows
from crisisbench.catalog.resolve import locate
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError
from crisisbench.core.events import SILENT, events, listening
from crisisbench.core.manifest import (
    ADDRESS,
    AUDIT_DECODING,
    RECORDED,
    Manifest,
    Method,
    Recipe,
    nested,
    run_key,
)
from crisisbench.core.results import AnyResult, RunRef, Scope
from crisisbench.core.runs import RunRow
from crisisbench.core.tables import Output
from crisisbench.reporting.previews import Preview, preview_blocks, preview_object
from crisisbench.reporting.suite import STAND_IN_WORDS
from crisisbench.reporting.summary import result_output
from crisisbench.results.allowlist import public_manifest, public_recipe
from crisisbench.runner.limits import Limits
from crisisbench.runner.prices import Price
from crisisbench.settings.groups import (
    DryRun,
    LimitSettings,
    RerunSettings,
    RunArgument,
    flag_for,
)
from crisisbench.settings.option import flags_of, settings_of
from crisisbench.store.upgrade import judge_recipe_from, model_recipe_from, shots_version
from crisisbench.tasks.grade import CALIBRATE
from crisisbench.tasks.prompts import is_bundled_prompt

_NEEDS = {
    "model": "the model, whose folder, function or address is private",
    "judges": "the judges, whose folders are private",
    "prompt": "the author's own prompt file",
    "system_prompt": "the author's own system prompt",
    "judge": "the judge, whose folder is private",
    "user": "the user models, whose folders are private",
    "personas": "the file of personas",
    "chats": "the file of chats",
    "prompts": "the author's own prompts for the user and the judge",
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


@overload
def rerun(
    run: RunLike, *, dry_run: Literal[False] = False, **settings: Unpack[RerunSettings]
) -> Rerun: ...
@overload
def rerun(
    run: RunLike, *, dry_run: Literal[True], **settings: Unpack[RerunSettings]
) -> list[Preview]: ...
@public
def rerun(run: RunLike, *, dry_run: DryRun = False, **settings: Unpack[RerunSettings]) -> Any:
    """Run a stored or published run's recipe again, and say how the result differs."""
    given = paths_as_text(settings)
    which = {name: given[name] for name in given.keys() & {"benchmark", "split", "gold", "results"}}
    own = given.keys() - {"split", "gold", "results"} - LimitSettings.__annotations__.keys()
    keywords: dict[str, object] = {name: given[name] for name in own}
    if "label_map" in settings:
        keywords["label_map"] = records.label_map(settings["label_map"])
    [opened] = locate([reference(run, which)])
    if opened.manifest.audit and "judges" in keywords:
        judges: list[str] = as_list(settings["judges"])
        if len(judges) != 1:
            raise InputError("An audit has one judge. Give --judge once.")
        keywords["judge"] = judges[0]
        del keywords["judges"]
    if isinstance(user := keywords.get("user"), str):
        keywords["user"] = [user]
    parts = _parts_with_flags(opened, keywords)
    executions = _run(opened, parts, records.limits(settings), dry_run=dry_run)
    if dry_run:
        return [preview for execution in executions for preview in execution.previews]
    # Replies and their grades have one source, and the grades come last.
    made = {
        part.source.manifest.id: execution.results[0]
        for (part, _), execution in zip(parts, executions, strict=True)
    }
    result = _combined(opened, made)
    warn_about_runs([result])
    differences = list(setup_changes(opened, result))
    for voter in (part.source for part, _ in parts if part.source is not opened):
        differences += [
            found._replace(what=f"{found.what} of {voter.manifest.name}")
            for found in setup_changes(voter, made[voter.manifest.id])
            if found not in differences
        ]
    return Rerun(
        result,
        opened.manifest.id,
        differences,
        metrics_before_and_after(opened, result),
        changed_rows(opened, result),
        sent=sum(execution.sent for execution in executions),
        cached=sum(execution.cached for execution in executions),
    )


@flags_of(
    rerun,
    defaults={s.name: "the run's" for s in settings_of(RerunSettings) if s.option.default},
    omit={"show_shots"},
)
def rerun_command(run: RunArgument, **settings: Any) -> Output:
    """The run's own settings are used. Give a flag to replace one of them, or to supply one that a
    published run keeps private.
    """
    outcome = rerun(run, **settings)
    if isinstance(outcome, list):
        return Output({"previews": list(map(preview_object, outcome))}, preview_blocks(outcome))
    metrics = {
        name: {"before": before, "after": after, "delta": after - before}
        for name, (before, after) in outcome.metrics.items()
    }
    fields = {
        "requests": {"sent": outcome.sent, "cached": outcome.cached},
        "rerun": {
            "of": outcome.of,
            "same_scores": outcome.same_scores,
            "changed_rows": outcome.changed_rows,
            "metrics": metrics,
            "differences": [difference._asdict() for difference in outcome.differences],
        },
    }
    return result_output(outcome.result).plus(fields, ["", *rerun_blocks(outcome)])


@dataclass(frozen=True)
class _Part:
    """One model's, or one jury's, part of a rerun."""

    source: OpenRun
    kind: type[EvalConfig | RespondConfig | GradeConfig | AuditConfig]
    recipe: Recipe

    def given(self, keywords: Settings, *, alone: bool) -> Settings:
        """Return the given values by setting. With several parts, each gets only what it lacks."""
        needed = {*self.recipe.withheld, *(self.recipe.settings.keys() & _LOCAL)}
        if ADDRESS in needed:
            needed.add("options.api_key_env")
        return {
            path: keywords[keyword]
            for path, keyword in records.keywords_by_path(self.kind).items()
            if keyword in keywords and (alone or path in needed)
        }

    def completed(self, given: Settings) -> Settings:
        """Add what is withheld and not given, if the suite that published the run names it."""
        wanted = set(self.recipe.withheld) - given.keys()
        return {**files_from_suite(self.source, self.kind, wanted), **given}

    def keyword_of(self, path: str) -> str:
        return records.keywords_by_path(self.kind).get(path, path)

    def missing(self, given: Mapping[str, Any]) -> Iterator[str]:
        for path in self.recipe.withheld:
            if path not in given:
                flag = flag_for(self.keyword_of(path))
                was = f", which was at {old}" if (old := self.recipe.settings.get(path)) else ""
                yield f"  {flag}: {_NEEDS.get(path, 'a setting that may be private')}{was}"

    def config(
        self, given: Mapping[str, Any], scratch: Path, **fixed: object
    ) -> EvalConfig | RespondConfig | GradeConfig | AuditConfig:
        """Build the configuration. Files whose text the recipe holds are written to `scratch`."""
        settings: dict[str, object] = dict(self.recipe.settings)
        for path, text in self.recipe.texts.items():
            file = Path(mkdtemp(dir=scratch), Path(str(settings[path])).name)
            file.write_text(text, encoding="utf-8")
            settings[path] = str(file)
        if self.recipe.prices:
            # A suite's price is among these too, where a flag can replace it.
            settings.pop("price", None)
        if replicas := settings.pop("options.replicas", None):
            settings[ADDRESS] = replicas
        return self.kind.model_validate(nested({**settings, **fixed, **given}))


def _parts_with_flags(opened: OpenRun, keywords: Settings) -> list[tuple[_Part, Settings]]:
    """Return each part of the run, with the settings that the user's keywords give to it."""
    run_id = opened.manifest.id
    if keywords.get("benchmark") == opened.manifest.data.benchmark not in bundled_names():
        # The name of the user's own benchmark says which run is meant, and is not its spec.
        keywords = {name: value for name, value in keywords.items() if name != "benchmark"}
    distinct = {(part.source.folder, part.kind): part for part in _parts(opened)}.values()
    alone = len(distinct) == 1
    flagged = [(part, part.given(keywords, alone=alone)) for part in distinct]
    parts = [(part, part.completed(given)) for part, given in flagged]
    if missing := dict.fromkeys(line for part, given in parts for line in part.missing(given)):
        heading = f"{run_id} does not store everything that a rerun needs. Give these flags:"
        raise InputError("\n".join([heading, *missing]))
    used = {part.keyword_of(path) for part, given in flagged for path in given}
    # A benchmark can also just say which run is meant.
    if unused := sorted(keywords.keys() - used - {"benchmark"}):
        several = (
            ""
            if alone
            else " For a vote or grades, flags can only supply what the run keeps private."
        )
        raise InputError(
            f"{flag_for(unused[0])} does not apply to {run_id}. Leave it out.{several}"
        )
    return parts


def _parts(opened: OpenRun) -> Iterator[_Part]:
    manifest = opened.manifest
    if manifest.method.kind == "vote":
        for voter in _voters(opened):
            yield from _parts(voter)
    elif manifest.audit and opened.recipe:
        recipe = _trusted(opened.recipe, opened)
        moved = _moved(recipe.settings)
        yield _Part(
            opened, AuditConfig, recipe.model_copy(update={"withheld": (*recipe.withheld, *moved)})
        )
    elif manifest.grading:
        if manifest.grading.parser is None:
            raise _made_elsewhere(manifest, "grades")
        if opened.published and not manifest.recorded:
            yield _model_part(opened, "replies")
        yield _Part(opened, GradeConfig, _judge_recipe(opened))
    else:
        yield _model_part(opened, opened.task.terms.contents)


def _model_part(opened: OpenRun, contents: str) -> _Part:
    manifest = opened.manifest
    if manifest.method.kind == "imported" or manifest.provider in (None, RECORDED):
        raise _made_elsewhere(manifest, contents)
    kind = RespondConfig if opened.task.run_type.HOLDS_REPEATS else EvalConfig
    return _Part(opened, kind, _model_recipe(opened))


def _made_elsewhere(manifest: Manifest, contents: str) -> InputError:
    return InputError(
        f"{manifest.id} cannot be rerun, because its {contents} were imported and it does not "
        "record how they were made."
    )


_COMMIT = re.compile(r"[0-9a-f]{40}")


def _model_recipe(opened: OpenRun) -> Recipe:
    """Return the recipe of the run's labels or replies, even if they were graded afterwards."""
    manifest, stored = opened.manifest, opened.recipe
    recipe = (stored and stored.parent) if manifest.grading else stored
    data, used, rows = manifest.data, manifest.deployment, _rows(opened)
    if recipe is None:
        examples = (
            opened.published.publication.examples if opened.published else len(opened.run.gold)
        )
        recipe = model_recipe_from(
            manifest, examples, len(rows), of_replies=opened.task.run_type.HOLDS_REPEATS
        )
    recipe = _trusted(recipe, opened)
    assert used
    known: dict[str, Any] = {"data.split": data.split}
    if data.named_gold:
        known["data.gold"] = data.named_gold
    known |= _decoding(manifest.method.decoding)
    if opened.task.run_type.HOLDS_REPEATS and not manifest.method.each_turn:
        known["last_turn"] = True
    if manifest.method.shots:
        known["shots.version"] = shots_version(recipe)
    if used.weights and _COMMIT.fullmatch(used.weights):
        known["options.engine.revision"] = used.weights
    if "map" in used.sent:
        known["label_map"] = used.sent["map"]
    if data.view and ("view" in recipe.withheld or "view" not in recipe.settings):
        known["view"] = data.view.model_dump(mode="json")
    if rows and "data.ids" in recipe.withheld:
        known["data.ids"] = sorted({row.id for row in rows})
    settings = recipe.settings | known
    moved = _moved(settings)
    withheld = [*(name for name in recipe.withheld if name not in known), *moved]
    return recipe.model_copy(update={"settings": settings, "withheld": tuple(withheld)})


def _moved(settings: Mapping[str, object]) -> list[str]:
    """Name the settings whose files are no longer where they were."""
    return [
        name
        for name in DATA_FILES
        if os.path.isabs(path := str(settings.get(name))) and not os.path.exists(path)  # noqa: PTH110, PTH117
    ]


def _judge_recipe(opened: OpenRun) -> Recipe:
    grading = opened.manifest.grading
    assert grading
    recipe = _trusted(opened.recipe or judge_recipe_from(grading), opened)
    return recipe.model_copy(update={"settings": recipe.settings | _decoding(grading.decoding)})


def _trusted(recipe: Recipe, opened: OpenRun) -> Recipe:
    """Strip someone else's recipe of all that could redirect your key and posts, or run code."""
    if opened.in_home:
        return recipe
    public = opened.manifest if opened.published else public_manifest(opened.manifest, name="run")
    return public_recipe(recipe, public, with_texts=True)


def _decoding(decoding: Decoding | None) -> dict[str, Any]:
    return {f"decoding.{name}": value for name, value in decoding or ()}


def _rows(opened: OpenRun) -> Sequence[RunRow]:
    return (published_rows(opened.published) or ()) if opened.published else opened.run.rows


def _voters(vote: OpenRun) -> Iterator[OpenRun]:
    results = (
        vote.folder.resolve().parent.parent if vote.published else vote.reference.scope.results
    )
    for key in map(run_key, vote.manifest.parents):
        if (voter := find_stored(key) or PublishedRuns().find(key, results=results)) is None:
            raise InputError(
                f"{vote.manifest.id} cannot be rerun without its voter {key}, which is neither "
                "stored nor published. Its author can publish it beside the vote."
            )
        yield voter


def _replies_of(graded: OpenRun) -> RunRef | None:
    manifest = graded.manifest
    if graded.task is CALIBRATE:
        return None
    if manifest.deployment and manifest.recorded:
        recorded = f"{RECORDED}:{manifest.deployment.model}-replies"
        return RunRef(recorded, Scope(split=manifest.data.split))
    with suppress(InputError):
        if parent := find_stored(manifest.parents[0]):
            return parent.reference
    return RunRef(str(graded.folder))


def _run(
    opened: OpenRun, parts: Sequence[tuple[_Part, Settings]], limits: Limits, *, dry_run: bool
) -> list[Execution]:
    """Run a step for each part, and stop at the first that fails."""
    steps: list[Step] = []
    executions: list[Execution] = []
    with TemporaryDirectory() as scratch:
        for part, given in parts:
            steps.append(_step(part, given, Path(scratch), limits, steps[-1] if steps else None))
        if not (limits.price or limits.prices):
            with listening(SILENT):
                prices = {
                    choice.model: Price.model_validate(price)
                    for (part, _), step in zip(parts, steps, strict=True)
                    for choice in (step.choices() if part.recipe.prices else ())
                    if (price := part.recipe.prices.get(price_name(choice)))
                }
            limits = limits.model_copy(update={"prices": prices})
        if dry_run and steps[-1].replies:
            events().warn(f"The cost of grading assumes replies of {STAND_IN_WORDS} words.")
        command = opened.manifest.id
        for execution in run_steps(steps, limits, command=command, dry_run=dry_run):
            executions.append(execution)
            if execution.error:
                if not execution.unfinished:
                    end_command(executions)
                raise execution.error
    return executions


def _step(
    part: _Part, given: Settings, scratch: Path, limits: Limits, previous: Step | None
) -> Step:
    manifest = part.source.manifest
    if part.kind is GradeConfig:
        # A stored run's own replies are graded again. A published one has none, so they are new.
        run = None if previous else _replies_of(part.source)
        return Step(part.config(given, scratch, run=run, name=manifest.name), replies=previous)
    if part.kind is AuditConfig:
        decoding = _decoding(manifest.method.decoding or AUDIT_DECODING)
        own = {name: value for name, value in decoding.items() if name not in part.recipe.settings}
        return Step(part.config(given, scratch, name=manifest.name, **own))
    if part.kind is RespondConfig:
        return Step(part.config(given, scratch, name=None if manifest.grading else manifest.name))
    name = manifest.model_name if manifest.repeat else manifest.name
    config = part.config(given, scratch, name=name, repeats=manifest.repeat + 1)
    assert isinstance(config, EvalConfig)
    if (
        config.prompt is None
        and is_bundled_prompt(manifest.method.prompt)
        and load_spec(config.data.benchmark).name == manifest.data.benchmark
    ):
        # The benchmark's default prompt may have changed since the run was made.
        config = config.model_copy(update={"prompt": manifest.method.prompt})
    if config.shots.count and part.source.recipe is None:
        with listening(SILENT):
            _require_same_shots(config, manifest.method, config.plan(limits)[0])
    # Each repeat is a run, and only the last is made again.
    return Step(config, [config.repeats - 1])


def _require_same_shots(config: EvalConfig, method: Method, plan: RunPlan) -> None:
    """Check by the prompt's digest that a run without a recipe would get the same shots."""
    prompter: Any = plan.jobs[0].prompter
    if prompter and prompter.method.prompt_digest != method.prompt_digest:
        raise InputError(
            f"This run does not store the seed and source of its {config.shots.count} shots, and "
            f"seed {config.shots.seed} gives a different prompt. Give the original --shots-seed "
            "and --shots-from. The run's author can find them with `crisisbench show`."
        )


def _combined(opened: OpenRun, made: Mapping[str, AnyResult]) -> AnyResult:
    """Return the new run of `opened`, taking a vote again if it was one."""
    manifest = opened.manifest
    if manifest.method.kind != "vote":
        return made[manifest.id]
    voters = [_combined(voter, made).reference for voter in _voters(opened)]
    rule = manifest.voting.model_dump(include={"by", "ties"}) if manifest.voting else {}
    view = manifest.data.view.name if manifest.data.view else None
    return vote(*voters, name=manifest.name, view=view, **rule)
