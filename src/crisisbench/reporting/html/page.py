"""The shell of every page: one file that can load nothing and run only its own script."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from crisisbench import __version__
from crisisbench.core.details import MetricValue, estimate_text, interval_text
from crisisbench.core.tables import Number, Table, cell_text
from crisisbench.reporting.html.drawing import Chart, Drawing
from crisisbench.reporting.ranking_table import METHODS, STANDING, STANDINGS
from crisisbench.tasks.words import counted, redact_locations

# The headings that are no metric, explained for a reader who has never met them.
TERMS = {
    STANDING: STANDINGS,
    "Non-answers": (
        "Examples for which the model refused, was blocked, failed, or gave a reply that was cut "
        "off or unreadable. They count as wrong."
    ),
    "Ungraded": "Replies that were blocked, empty or got no readable grade. They are in no figure.",
    "Gold label": "The reference answer that a model is marked against.",
    "Repeats": (
        "Passes of a model over the examples, also called runs. A model can answer differently "
        "each time, so its figures and counts are the mean of its repeats."
    ),
    "Spread over repeats": (
        "How much the first score changes from one repeat to the next, as a standard deviation."
    ),
    "Latency": "The time within which half of the answers came.",
    "Cost": "What it costs to ask the model about every example once, in US dollars.",
}
_INTERVAL = (
    "The small range with a figure is its 95% confidence interval: where the figure would "
    "plausibly fall on many more examples of the same kind."
)


@dataclass(frozen=True)
class Page:
    html: str
    charts: Sequence[Chart]


def render(template: str, **context: object) -> str:
    """Fill a file of templates/, which extends shell.html and uses the macros of parts.html."""
    style = _static("page.css")
    script = _static("page.js", "browser.js")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    shell = {"style": style, "script": script, "policy": policy, "version": __version__}
    return _environment().get_template(template).render(shell=shell, **context)


def distinct_names(names: Mapping[str, str]) -> dict[str, str]:
    """Remove paths and addresses from names, given by run id, and keep the names distinct."""
    shown = {id_: redact_locations(name) for id_, name in names.items()}
    taken = Counter(shown.values())
    return {id_: f"{name} ({id_[:6]})" if taken[name] > 1 else name for id_, name in shown.items()}


def named_warnings(warnings: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """Give each warning once, after the names of the runs that it is about."""
    names = defaultdict(list)
    for name, texts in warnings:
        for text in texts:
            names[redact_locations(text)].append(name)
    return [f"{', '.join(runs)} \N{EM DASH} {text}" for text, runs in names.items()]


def svg_of(drawing: Drawing, title: str) -> Markup:
    """Paint a drawing as markup that serves both in a page and as a file."""
    return Markup(_environment().get_template("drawing.svg").render(drawing=drawing, title=title))


def _meanings(table: Table) -> dict[str, str]:
    """Explain a table's headings and metrics, each once."""
    terms: dict[str, str] = {}
    for column, heading in enumerate(table.columns if table.rows else ()):
        cells = [row[column] for row in table.rows]
        if heading in TERMS:
            terms[TERMS[heading]] = heading
        elif heading == "Method":
            used = (f"{name} is {meaning}." for name, meaning in METHODS.values() if name in cells)
            terms[" ".join(used)] = heading
        for row, cell in zip(table.rows, cells, strict=True):
            if isinstance(cell, MetricValue) and heading not in (*TERMS, "By type alone"):
                # A metric is named by its row or its column. "Mood: F1" is explained as "F1".
                term = cell.metric.title if row[0] == cell.metric.title else heading
                terms.setdefault(cell.metric.meaning, term.rpartition(": ")[2])
    if terms and any(isinstance(one, Number) and one.interval for row in table.rows for one in row):
        terms[_INTERVAL] = "Interval"
    return {term: meaning for meaning, term in terms.items() if meaning}


def _static(*names: str) -> Markup:
    folder = files(__package__) / "static"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in names))


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "estimate": estimate_text,
        "interval": interval_text,
        "text": cell_text,
        "counted": counted,
        "svg": svg_of,
        "meanings": _meanings,
    }
    environment.tests["figure"] = lambda cell: isinstance(cell, Number)
    return environment
