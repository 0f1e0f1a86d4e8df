"""Enforces --max-cost by reserving each attempt's maximum cost before it is sent."""

from crisisbench.core.chat import Deployment, Request
from crisisbench.core.errors import BudgetError, InputError, name_some
from crisisbench.runner.prices import Pricing

_GIVE_A_PRICE = "Give it with --price MODEL=IN,OUT in $ per million tokens, or drop --max-cost."


class Budget:
    def __init__(self, limit: float | None) -> None:
        self.limit = limit
        self._spent = 0.0
        # The worst case of attempts that may have been billed without our learning the amount.
        self._unconfirmed = 0.0
        self._held = 0.0

    def require_price(self, deployment: Deployment, pricing: Pricing) -> None:
        if self.limit is None:
            return
        if not pricing.is_known():
            raise InputError(
                f"Cannot enforce --max-cost, because the price of {deployment.model} is unknown. "
                + _GIVE_A_PRICE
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
                f"Stopped to keep --max-cost: {name_some(pricing.unpriced_models())} answers in "
                f"this model's place, and its price is unknown. {_GIVE_A_PRICE}"
            )
        if self.limit is not None and self._spent > self.limit:
            return BudgetError(
                f"Stopped, but --max-cost {self.limit:g} was passed: ${self._spent:.4f} is spent. "
                "The provider answered with a costlier model or billed past the output cap, or an "
                "earlier command had already started a batch job."
            )
        unsure = self._unconfirmed + self._held
        doubt = f", up to ${unsure:.4f} more may have been billed" if unsure > 1e-9 else ""
        return BudgetError(
            f"Stopped to keep --max-cost {self.limit:g}: ${self._spent:.4f} is spent{doubt}, and "
            f"the next request could cost ${ceiling:.4f}. Raise --max-cost to go further."
        )
