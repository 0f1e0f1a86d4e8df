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
from crisisbench.core.tables import Number, cell_text
from crisisbench.reporting.html.drawing import Chart, Drawing
from crisisbench.reporting.html.numbers import estimate_text, interval_text
from crisisbench.reporting.html.terms import TERMS
from crisisbench.tasks.words import counted, redact_locations


@dataclass(frozen=True)
class Page:
    html: str
    charts: Sequence[Chart]


def render(template: str, **context: object) -> str:
    """`template` is in templates/, extends shell.html and uses the macros of parts.html."""
    style = _static("page.css", "leaderboard.css")
    script = _static("page.js", "address.js", "controls.js", "browser.js")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    shell = {"style": style, "script": script, "policy": policy, "version": __version__}
    return _environment().get_template(template).render(shell=shell, **context)


def distinct_names(names: Mapping[str, str]) -> dict[str, str]:
    """Runs' names by id, as a page shows them."""
    shown = {id_: redact_locations(name) for id_, name in names.items()}
    taken = Counter(shown.values())
    return {id_: f"{name} ({id_[:6]})" if taken[name] > 1 else name for id_, name in shown.items()}


def named_warnings(warnings: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """From each run's name and warnings: each warning once, after the runs that it is about."""
    names = defaultdict(list)
    for name, texts in warnings:
        for text in texts:
            names[redact_locations(text)].append(name)
    return [f"{', '.join(runs)} \N{EM DASH} {text}" for text, runs in names.items()]


def svg_of(drawing: Drawing, title: str) -> Markup:
    """The same markup serves in a page and as a file."""
    return Markup(_environment().get_template("drawing.svg").render(drawing=drawing, title=title))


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
    }
    environment.globals["meanings"] = TERMS
    environment.tests["figure"] = lambda cell: isinstance(cell, Number)
    return environment
