"""How counts, money, labels and outcomes are put into words, and how paths are kept out of them."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from crisisbench.core.manifest import Manifest, run_key
from crisisbench.core.records import Record
from crisisbench.core.runs import BaseRun, Outcome
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.files.disk import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.models.providers import kind_of

NO_TOKEN_COUNTS = "with no token counts reported"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def and_list(names: Sequence[str], separator: str = ", ") -> str:
    return " and ".join(filter(None, [separator.join(names[:-1]), *names[-1:]]))


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if 0 < cost < 0.0001:
        return "under $0.0001"
    return f"${cost:,.2f}" if cost >= 1 or cost == 0 else f"${cost:.4f}"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.1f} ms"


def cost_in_words(cost: float | None, unconfirmed: float, provider: str | None = None) -> str:
    if not unconfirmed:
        return cost_on(provider, cost)
    most = f"up to {dollars(unconfirmed)}{'' if cost is None else ' more'}"
    return f"{dollars(cost)} ({most} may have been billed for requests without token counts)"


def cost_on(provider: str | None, cost: float | None) -> str:
    """Word a cost. A model that ran in process has no price, which is not an unknown one."""
    return "none (local)" if cost is None and kind_of(provider or "") == "open" else dollars(cost)


def outcome_counts(outcomes: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count) or "none"


def data_marks(run: BaseRun) -> str:
    """Name a run's data, with whatever sets the run apart from a whole, plain one."""
    data = run.manifest.data
    marks = {
        "incomplete": not run.complete,
        "part": not run.whole_split,
        "own file": data.custom,
        f"{data.perturbation and data.perturbation.kind} copy": data.perturbation,
        "a copy that differs": data.verified is False,
        f"view {data.view and data.view.name}": data.view,
        "types only": data.taxonomy.types_only,
        "other model answered": run.manifest.mismatched,
        "prompts cut": run.manifest.cut_prompts,
    }
    applying = (mark for mark, applies in marks.items() if applies)
    return ", ".join([f"{data.benchmark} {data.split}, {data.gold} gold", *applying])


OUTCOME_TITLES = {
    Outcome.OK: "Answered",
    Outcome.REFUSED: "Refused",
    Outcome.BLOCKED: "Blocked",
    Outcome.TRUNCATED: "Cut off",
    Outcome.UNPARSED: "Unreadable",
    Outcome.ERROR: "Call failed",
}


class _Titles(Record):
    titles: dict[str, str]


@cache
def _declared_titles() -> dict[str, str]:
    return read_yaml(bundled("configs", "label_titles.yaml"), _Titles).titles


def label_title(taxonomy: Taxonomy, label: str) -> str:
    crisis, time = taxonomy.type_of(label), taxonomy.time_of(label)
    title = _declared_titles().get(crisis) or in_words(crisis)
    return f"{title}, {time}" if time else title


def in_words(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


_ADDRESS = re.compile(r"\b\w+://[^\s,)\"]*[^\s,)\".]")
# Up to the last name of a path. `models/mine` is left, as it reads like a hub's id.
_FOLDERS = re.compile(
    r"""(?<![^\s:=("])(?:[.~]*|[A-Z]:)[/\\]+(?:[^\s,"/\\][^,:"/\\]*[/\\]+(?=[\w.]))*(?=\S)"""
)


def redact_locations(text: str) -> str:
    """Hide paths and URLs before a text is shared. A run's name and notes can hold them."""
    return _FOLDERS.sub("…/", _ADDRESS.sub("…", text))


def shown_id(manifest: Manifest) -> str:
    """Return a run's id, without its ending where that could be a private host's name."""
    return run_key(manifest.id) if _ADDRESS.search(manifest.name) else manifest.id
