"""A first evaluation that needs no key, GPU or network."""

from typing import cast

from crisisbench.benchmarks.loader import DataChoice, load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.errors import DataUnavailableError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.results import Result
from crisisbench.workflows.evaluate import EvalConfig
from crisisbench.workflows.execute import execute

# The demo has a fallback, so it waits less for the hub than other commands do.
_ANSWER_SECONDS = 5.0


def run_demo(*, events: Events = SILENT) -> Result:
    try:
        spec = load_spec("cradle")
        load_dataset(spec, on_download=events.download, answer_seconds=_ANSWER_SECONDS)
    except DataUnavailableError as error:
        reason = str(error).partition("\n")[0]
        events.warn(f"{reason} The demo uses the built-in probes.")
        return _keywords_on("probes", events)
    return _keywords_on("cradle", events)


def _keywords_on(benchmark: str, events: Events) -> Result:
    evaluation = EvalConfig(model="baseline:keywords", data=DataChoice(benchmark=benchmark))
    [evaluated] = execute([evaluation], events=events)
    if evaluated.error:
        raise evaluated.error
    return cast("Result", evaluated.results[0])
