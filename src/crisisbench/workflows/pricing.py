"""Which of a command's models gets each --price."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.events import Events
from crisisbench.models.choice import ModelChoice
from crisisbench.models.hosted import prepare_hosted
from crisisbench.models.providers import kind_of, provider_named, without_secrets
from crisisbench.models.registry import resolve_name
from crisisbench.runner.limits import Limits, price_key
from crisisbench.runner.prices import Price, Pricing


def assign_prices(choices: Sequence[ModelChoice], limits: Limits, events: Events) -> Limits:
    """The limits, with each price under its model's full name.

    A price that names no model is for those with no listed price, or for all if each has one.
    """
    if limits.price is None and not limits.prices:
        return limits
    billed = _billed_deployments(choices)
    prices = _named_prices(limits.prices, choices)
    listed = [deployment for deployment in billed if Pricing(deployment, None).is_known()]
    unlisted = {price_key(deployment) for deployment in billed if deployment not in listed}
    fallback = limits.price
    if fallback and (prices or (listed and unlisted)):
        if not unlisted - prices.keys():
            raise InputError(
                "--price without a model's name is for models that have no price, and each has "
                "one. Write it as --price MODEL=IN,OUT."
            )
        prices, fallback = dict.fromkeys(unlisted, fallback) | prices, None
    assigned = limits.model_copy(update={"price": fallback, "prices": prices})
    for model, price in {
        deployment.model: assigned.price_of(deployment) for deployment in listed
    }.items():
        if price:
            events.warn(
                f"--price {price.input:g},{price.output:g} replaces the listed price of {model}."
            )
    return assigned


def _billed_deployments(choices: Sequence[ModelChoice]) -> list[Deployment]:
    deployments = []
    for choice in choices:
        if kind_of(choice.provider) == "plugin":
            deployments.append(Deployment(provider=choice.provider, model=choice.model))
        elif kind_of(choice.provider) == "hosted":
            # A model that cannot be prepared reports that when its turn comes.
            with suppress(InputError):
                deployments.append(prepare_hosted(choice).deployment)
    return deployments


def _named_prices(given: Mapping[str, Price], choices: Sequence[ModelChoice]) -> dict[str, Price]:
    prices: dict[str, Price] = {}
    for name, price in given.items():
        named = [choice for choice in choices if _is_named(choice, name)]
        if not named:
            models = dict.fromkeys(without_secrets(f"{c.provider}:{c.model}") for c in choices)
            raise InputError(
                f"--price names {without_secrets(name)}, which this command does not run. "
                f"Its models are {', '.join(models)}."
            )
        billed = (choice for choice in named if provider_named(choice.provider).billed)
        if all(kind_of(choice.provider) == "guard" for choice in billed):
            raise InputError(f"{without_secrets(name)} is not billed by token. Drop its --price.")
        for deployment in _billed_deployments(named):
            if prices.setdefault(price_key(deployment), price) != price:
                raise InputError(f"{deployment.model} is given two prices. Keep one.")
    return prices


def _is_named(choice: ModelChoice, name: str) -> bool:
    try:
        return name == choice.model or resolve_name(name)[:2] == (choice.provider, choice.model)
    except InputError:
        return False
