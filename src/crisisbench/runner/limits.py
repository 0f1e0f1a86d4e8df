"""The bounds that a user can put on a run."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from crisisbench.core.chat import Deployment
from crisisbench.core.records import Record
from crisisbench.runner.prices import Price


def _name_rates(given: object) -> object:
    rates = given.split(",") if isinstance(given, str) else given
    if isinstance(rates, list | tuple) and len(rates) in (2, 3):
        return dict(zip(Price.model_fields, rates, strict=False))
    if isinstance(rates, list | tuple | int | float):
        raise ValueError("give IN,OUT or IN,OUT,CACHED in US dollars per million tokens: 1.25,10")
    return given


# A price may also be written as "3,15" or [3, 15].
GivenPrice = Annotated[Price, BeforeValidator(_name_rates)]


def price_key(deployment: Deployment) -> str:
    return f"{deployment.provider}:{deployment.model}"


class Limits(Record):
    """None leaves the pace to adapt by itself, and the cost unbounded."""

    concurrency: int | None = Field(default=None, ge=1)
    requests_per_minute: float | None = Field(default=None, gt=0)
    tokens_per_minute: float | None = Field(default=None, gt=0)
    # US dollars, over every call of one runner.
    max_cost: float | None = Field(default=None, ge=0)
    # For each model that `prices` leaves out.
    price: GivenPrice | None = None
    # By model. `assign_prices` turns the names that a user gave into those of `price_key`.
    prices: dict[str, GivenPrice] = {}
    batch: bool = False
    # True reuses any cached reply and False none. None follows the rule in `runner/reuse.py`.
    use_cache: bool | None = None
    retries: int = Field(default=5, ge=0)

    def price_of(self, deployment: Deployment) -> Price | None:
        return self.prices.get(price_key(deployment), self.price)
