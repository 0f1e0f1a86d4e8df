"""`demo` is a first evaluation, which needs no key, GPU or network."""

import shlex
import sys

from crisisbench.api.evaluate import evaluate
from crisisbench.api.placement import new_run_output
from crisisbench.api.report import report
from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.errors import DataUnavailableError
from crisisbench.core.events import events
from crisisbench.core.results import Result
from crisisbench.core.tables import Block, Line, Output

# The demo has a fallback, so it waits less for the hub than other commands do.
_ANSWER_SECONDS = 5.0


def demo_command() -> Output:
    result = run_demo()
    page = report(result).resolve()
    data = result.run.manifest.data
    where = "" if data.benchmark == "cradle" else f" --benchmark {data.benchmark}"
    # `make demo` runs crisisbench from an environment that is not on the PATH.
    program = "crisisbench" if sys.argv[0].endswith("__main__.py") else shlex.quote(sys.argv[0])
    blocks: list[Block] = [
        Line(f"The report on its missed crises: {page}", verbatim=True),
        "Next, set OPENAI_API_KEY and try a real model:",
        f"  {program} eval --model gpt-6-luna{where}",
    ]
    return new_run_output(result).plus({"report": str(page)}, blocks)


def run_demo() -> Result:
    """Evaluate the keyword baseline on cradle, or on the built-in probes if that cannot be had."""
    try:
        spec = load_spec("cradle")
        load_dataset(spec, on_download=events().download, answer_seconds=_ANSWER_SECONDS)
    except DataUnavailableError as error:
        reason = str(error).partition("\n")[0]
        events().warn(f"{reason} The demo uses the built-in probes.")
        spec = load_spec("probes")
    return evaluate("baseline:keywords", benchmark=spec.name)
