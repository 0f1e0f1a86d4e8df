"""The limits that a user can put on a run, and the budget that enforces --max-cost."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from crisisbench.core.chat import Deployment, Request
from crisisbench.core.errors import BudgetError, InputError, name_some
from crisisbench.core.events import events
from crisisbench.core.records import Record
from crisisbench.models.providers import kind_of
from crisisbench.runner.prices import Price, Pricing

PRICE_FORMS = (
    "give IN,OUT or IN,OUT,CACHED in US dollars per million tokens, as in 1.25,10. For a function, "
    "a URL or a guard service, give US dollars for each call, as in 0.001"
)


def _name_rates(given: object) -> object:
    rates = given.split(",") if isinstance(given, str) else given
    if isinstance(rates, int | float) and not isinstance(rates, bool):
        rates = [rates]
    if isinstance(rates, list | tuple) and len(rates) == 1:
        return {"input": 0, "output": 0, "per_call": rates[0]}
    if isinstance(rates, list | tuple) and len(rates) in (2, 3):
        return dict(zip(Price.model_fields, rates, strict=False))
    if isinstance(rates, list | tuple | int | float):
        raise ValueError(PRICE_FORMS)
    return given


# A price may also be written as "3,15" or [3, 15]. One number is the price of a call.
GivenPrice = Annotated[Price, BeforeValidator(_name_rates)]


def price_key(deployment: Deployment) -> str:
    return f"{deployment.provider}:{deployment.model}"


class Limits(Record):
    """The user's limits. None lets the pace adapt by itself, and leaves the cost unbounded."""

    concurrency: int | None = Field(default=None, ge=1)
    requests_per_minute: float | None = Field(default=None, gt=0)
    tokens_per_minute: float | None = Field(default=None, gt=0)
    # US dollars, over every call of one runner.
    max_cost: float | None = Field(default=None, ge=0)
    # This applies to each model that `prices` leaves out.
    price: GivenPrice | None = None
    # By model. `assign_prices` turns the names that a user gave into those of `price_key`.
    prices: dict[str, GivenPrice] = {}
    batch: bool = False
    # True reuses any cached reply and False none. None follows the rule in `runner/reuse.py`.
    use_cache: bool | None = None
    retries: int = Field(default=5, ge=0)

    def price_of(self, deployment: Deployment) -> Price | None:
        price = self.prices.get(price_key(deployment), self.price)
        return price if price and fits(price, deployment.provider) else None


def fits(price: Price, provider: str) -> bool:
    """Tell whether the price is in the provider's unit, which is either calls or tokens."""
    return (price.per_call is not None) == (kind_of(provider) in ("url", "function", "guard"))


_GIVE_A_PRICE = (
    "Add --price MODEL=IN,OUT, in US dollars per million tokens, or leave out --max-cost."
)
_PRICE_A_CALL = "Give the price of one call with --price, or leave out --max-cost."


class Budget:
    def __init__(self, limit: float | None) -> None:
        self.limit = limit
        self._spent = 0.0
        # The worst case of attempts that may have been billed without our learning the amount.
        self._unconfirmed = 0.0
        self._held = 0.0
        # The likely cost of all that a dry run has estimated.
        self._foreseen = 0.0

    def foresee(self, likely: float | None, reserve: float) -> None:
        """Warn in a dry run if the limit is below the cost, or one request's `reserve`."""
        self._foreseen += likely or 0.0
        if self.limit is not None and max(self._foreseen, reserve) > self.limit:
            events().warn(
                f"--max-cost {self.limit:g} is likely to stop this command before it finishes."
            )

    def require_price(self, deployment: Deployment, pricing: Pricing) -> None:
        if self.limit is None or pricing.per_call is not None:
            return
        if not pricing.is_known():
            raise InputError(
                f"Cannot enforce --max-cost, because the price of {deployment.model} is unknown. "
                + (_PRICE_A_CALL if deployment.provider == "guard" else _GIVE_A_PRICE)
            )
        if not deployment.output_cap:
            raise InputError(
                f"Cannot enforce --max-cost, because {deployment.model} has no output cap."
            )

    def reserve(
        self, pricing: Pricing, request: Request, *, regardless: bool = False
    ) -> float | None:
        """Reserve the request's maximum cost and return it, or None if it does not fit."""
        if self.limit is None:
            return 0.0
        ceiling = pricing.ceiling(request)
        if ceiling is None:
            return None
        if not regardless and self._spent + self._unconfirmed + self._held + ceiling > self.limit:
            return None
        self._held += ceiling
        return ceiling

    def settle(self, reserved: float, cost: float, unconfirmed: float) -> None:
        self._held = max(0.0, self._held - reserved)
        self._spent += cost
        self._unconfirmed += unconfirmed

    def exhausted(self, pricing: Pricing, request: Request) -> BudgetError:
        ceiling = pricing.ceiling(request)
        if ceiling is None:
            return BudgetError(
                "Stopped because --max-cost cannot be enforced: the provider answered with "
                f"{name_some(pricing.unpriced_models())}, whose price is unknown. {_GIVE_A_PRICE}"
            )
        if self.limit is not None and self._spent > self.limit:
            return BudgetError(
                f"Stopped after spending ${self._spent:.4f}, which is over --max-cost "
                f"{self.limit:g}. The provider answered with a costlier model or billed past the "
                "output cap, or an earlier command had already started a batch job."
            )
        unsure = self._unconfirmed + self._held
        doubt = f", up to ${unsure:.4f} more may have been billed" if unsure > 1e-9 else ""
        return BudgetError(
            f"Stopped to stay within --max-cost {self.limit:g}: ${self._spent:.4f} has been "
            f"spent{doubt}, and the next request could cost ${ceiling:.4f}. Raise --max-cost to "
            "continue."
        )
