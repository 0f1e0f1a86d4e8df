"""What a suite takes over from its results folder: prompts, and runs published by hand."""

from collections.abc import Iterator, Sequence

from crisisbench.benchmarks.spec import default_prompts, load_spec
from crisisbench.catalog.published import read_published
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.events import SILENT
from crisisbench.core.manifest import Manifest
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.runner.limits import Limits
from crisisbench.store.published import UNNAMED
from crisisbench.workflows.evaluate import EvalConfig
from crisisbench.workflows.execute import RunPlan
from crisisbench.workflows.jobs import Answers
from crisisbench.workflows.publish.allowlist import public_manifest
from crisisbench.workflows.suite.entries import Entry, data_name
from crisisbench.workflows.suite.folder import SuiteFolder
from crisisbench.workflows.suite.load import name_of, takes_benchmark_prompt


def with_kept_prompts(configs: Sequence[EvalConfig], folder: SuiteFolder) -> list[EvalConfig]:
    """Keep the default prompt that the folder's runs were made with, whatever it is today.

    A model that has no run yet gets the prompt of the others that name none.
    """
    by_name = {(run.name, run.data.benchmark): run for run in folder.manifests.values()}
    specs = {name: load_spec(name) for name in {config.data.benchmark for config in configs}}

    def run_of(config: EvalConfig) -> Manifest | None:
        locked = folder.manifest(Entry(name_of(config), data_name(config.data)))
        return locked or by_name.get((name_of(config), specs[config.data.benchmark].name))

    runs = list(map(run_of, configs))
    named = {
        run.model_key for config, run in zip(configs, runs, strict=True) if run and config.prompt
    }
    # A locked run counts even if the suite has since renamed or dropped its entry.
    by_hand = {path.name for path in folder.unlocked()} - {run.id for run in runs if run}
    used = {
        run.method.prompt
        for run in folder.manifests.values()
        if run.id not in by_hand and run.model_key not in named
    }

    def kept(config: EvalConfig, run: Manifest | None) -> EvalConfig:
        defaults = default_prompts(specs[config.data.benchmark])
        if config.prompt or not (run or takes_benchmark_prompt(config)):
            return config
        prompt = run.method.prompt if run else None
        if not run or (prompt and prompt not in defaults and takes_benchmark_prompt(config)):
            prompt = next((name for name in defaults if name in used), None)
        return config.model_copy(update={"prompt": prompt}) if prompt in defaults[1:] else config

    return list(map(kept, configs, runs))


def published_by_hand(
    config: EvalConfig, entries: Sequence[Entry], folder: SuiteFolder, limits: Limits
) -> Iterator[tuple[Entry, str]]:
    """Each entry that has no run yet, with the id of one that is provably of its configuration."""
    wanted = {entry.name: n for n, entry in enumerate(entries) if not folder.run_id(entry)}
    runs = [read_published(path).manifest for path in folder.unlocked()] if wanted else []
    if not (runs := [run for run in runs if run.name in wanted]):
        return
    try:
        plans = config.plan(limits, SILENT)
    except CrisisbenchError:
        return  # The run reports this when its turn comes.
    for name, repeat in wanted.items():
        expected = _expected(plans[repeat], name)
        for run in runs if expected else ():
            if expected and _configuration(run) == _configuration(expected):
                yield entries[repeat], run.id
                break


def _expected(plan: RunPlan, name: str) -> Manifest | None:
    """What the plan would publish. None if that leaves out a part of its configuration."""
    ids = dict.fromkeys(example.id for example, _ in plan.jobs[0].items)
    unanswered = [Prediction(id=example_id, outcome=Outcome.ERROR) for example_id in ids]
    private = plan.assemble([Answers(unanswered, [])])[0].manifest
    public = public_manifest(private, name=name)
    assert private.deployment
    assert public.deployment
    hidden = public.deployment.sent != private.deployment.sent or public.deployment.model == UNNAMED
    return None if hidden else public


def _configuration(run: Manifest) -> tuple[object, ...]:
    """A run that an earlier release's parser read is still a run of its configuration."""
    method = run.method.model_copy(update={"parser": None})
    return run.name, run.repeat, run.comparable_key, method, run.deployment
