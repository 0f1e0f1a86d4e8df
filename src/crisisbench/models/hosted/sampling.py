"""Decides which of the requested settings a model can be sent, from configs/sampling.yaml."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.records import Record
from crisisbench.files.disk import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.models.choice import ModelChoice

# For models that take a number of thinking tokens in place of a level.
_BUDGETS = {"none": 0, "minimal": 1024, "low": 2048, "medium": 4096, "high": 8192}


class Family(Record):
    match: str = ""
    # Set where the rule is one service's, and does not follow the model to other servers.
    host: str | None = None
    # The rule is that of the maker's newest models, and is not listed for this one.
    assumed: bool = False
    sampling: Literal["accepted", "rejected", "ignored", "rerouted"] = "accepted"
    only_while_reasoning: bool = False
    one_sampler: bool = False
    reasons: bool = False
    effort: Literal["level", "budget", "switch"] = "level"
    thinking_off: str = "disabled"


class _Table(Record):
    reasoning_allowance: int
    unlisted: dict[str, Family]
    families: dict[str, tuple[Family, ...]]


@dataclass(frozen=True)
class SamplingRules:
    """The parts of configs/sampling.yaml that apply to one API."""

    # The key of its own models under `families` and `unlisted`.
    maker: str
    # Whether other makers' models are served through this API too.
    other_makers: bool = False
    # Whether it takes a number of thinking tokens.
    takes_budget: bool = False
    # Whether any base URL is a gateway to the maker's own service, whose rules then apply.
    always_own_service: bool = False


@dataclass(frozen=True)
class SamplingPlan:
    """The settings to send, before they are put in a provider's terms. None is not sent."""

    family: Family
    # Whose model it is, which for `compatible:` may be one of the other providers.
    maker: str
    temperature: float | None
    top_p: float | None
    effort: str | None
    # Stands in for the effort where the API takes a number of tokens.
    thinking_budget: int | None
    output_cap: int
    departures: tuple[str, ...]


@cache
def _table() -> _Table:
    return read_yaml(bundled("configs", "sampling.yaml"), _Table)


def _find_family(
    rules: SamplingRules, model: str, host: str | None, own_host: bool
) -> tuple[str, Family]:
    # Gateways put the maker before a slash, and a fine-tune is named ft:BASE:...
    name = model.lower().rpartition("/")[2].removeprefix("ft:").partition(":")[0]
    table = _table()
    for maker in table.families if rules.other_makers else [rules.maker]:
        for family in table.families.get(maker, ()):
            here = family.host in (None, host) or rules.always_own_service
            if here and re.match(family.match, name):
                return maker, family
    return rules.maker, table.unlisted.get(rules.maker, Family()) if own_host else Family()


def plan_sampling(
    choice: ModelChoice, name: str, rules: SamplingRules, host: str | None, *, own_host: bool
) -> SamplingPlan:
    """Decide what to send. `name` is the maker's name for the model, or "" if that is unknown."""
    decoding = choice.decoding
    maker, family = _find_family(rules, name, host, own_host)
    effort = (decoding.reasoning_effort or "").strip().lower() or None
    reasons = family.reasons if effort is None else effort not in ("none", "0")
    temperature, top_p, departures = _samplers(choice.model, decoding, family, reasons)

    takes_budget = family.effort == "budget" and rules.takes_budget
    budget = _budget(effort) if effort and takes_budget else None
    if budget and effort in _BUDGETS:
        departures.append(
            f"Reasoning effort {effort} is sent as a thinking budget of {budget:,} tokens."
        )
    allowance = _allowance(decoding, reasons, budget or 0)
    cap = decoding.max_tokens + allowance
    if allowance:
        departures.append(
            f"The output cap is {cap:,} tokens: the {decoding.max_tokens:,} requested and an "
            f"allowance of {allowance:,} for reasoning, which spends the same cap."
        )
    return SamplingPlan(family, maker, temperature, top_p, effort, budget, cap, tuple(departures))


def _budget(effort: str) -> int:
    if effort.isdecimal():
        return int(effort)
    if effort not in _BUDGETS:
        raise unknown_choice("--reasoning-effort", effort, [*_BUDGETS, "a number of tokens"])
    return _BUDGETS[effort]


def _allowance(decoding: Decoding, reasons: bool, budget: int) -> int:
    chosen = decoding.reasoning_allowance
    if chosen is None:
        return max(_table().reasoning_allowance, budget) if reasons else 0
    if chosen < budget:
        raise InputError(
            f"--reasoning-allowance {chosen} is less than the {budget:,} thinking tokens that "
            "--reasoning-effort asks for. Raise the allowance or lower the effort."
        )
    return chosen


def _samplers(
    model: str, decoding: Decoding, family: Family, reasons: bool
) -> tuple[float | None, float | None, list[str]]:
    temperature, top_p = decoding.temperature, decoding.top_p
    asked = [
        f"{name} {value:g}"
        for name, value in (("Temperature", temperature), ("Top-p", top_p))
        if value is not None
    ]
    if family.sampling in ("rejected", "ignored") and (reasons or not family.only_while_reasoning):
        verb = "rejects" if family.sampling == "rejected" else "ignores"
        when = " while it reasons" if family.only_while_reasoning else ""
        cause = f"{model} {verb} it{when}"
        if family.assumed:
            cause = f"{model} is not listed, and is treated like its maker's newest models"
        why = f"is not sent, because {cause}; the provider's default applies."
        return None, None, [f"{setting} {why}" for setting in asked]
    if family.sampling == "rerouted":
        why = f"is sent, but the newer model that now answers for {model} silently ignores it."
        return temperature, top_p, [f"{setting} {why}" for setting in asked]
    if family.one_sampler and len(asked) == 2:
        why = f"is not sent, because {model} takes temperature or top-p but not both."
        return temperature, None, [f"{asked[1]} {why}"]
    return temperature, top_p, []
