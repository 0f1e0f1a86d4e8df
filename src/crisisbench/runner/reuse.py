"""Decides when a cached answer is used again. docs/running.md gives the rule.

A pinned model's answers are always reused. Any other model's are reused only within the session
that got them, which lasts until its command has finished.
"""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from crisisbench.core.chat import Deployment
from crisisbench.core.records import digest
from crisisbench.files.disk import home, writable_home, write_text, writing
from crisisbench.models.providers import (
    Provider,
    cloud_of,
    provider_named,
    provider_of_bare_name,
    same_model,
)
from crisisbench.models.registry import listing_of
from crisisbench.runner.prices import Pricing

_FOLDER = "unfinished"


def is_pinned(deployment: Deployment) -> bool:
    """Return whether it is a public provider's model, or weights with a digest."""
    provider = cloud_of(deployment) or provider_named(deployment.provider)
    # A function's digest covers its file alone, and not what that loads.
    if provider.kind in ("function", "url", "guard"):
        return False
    if provider.kind != "hosted":
        return provider.kind == "baseline" or deployment.weights is not None
    if provider.model_id(deployment.model) is None:
        return False
    host = urlsplit(deployment.endpoint).hostname if deployment.endpoint else provider.service.host
    if provider.cloud_ids or (host and host == provider.service.host):
        return True
    # A provider's own prefix with one of its public models reaches a gateway.
    listed = listing_of(deployment.provider, deployment.model)
    if listed and (provider.service.host or listed.base_url == deployment.endpoint):
        return True
    if provider_of_bare_name(deployment.model) is provider and _is_sold(provider, deployment.model):
        return True
    # Without the prefix, a price is found only for a public reseller's address and model.
    return Pricing(deployment.model_copy(update={"provider": "compatible"}), None).is_known()


def _is_sold(provider: Provider, model: str) -> bool:
    """Return whether the price list has this very model, and not just a name that starts alike."""
    from genai_prices.data_snapshot import get_snapshot

    found = get_snapshot().find_provider(None, provider.price_source, None).find_model(model)
    return found is not None and same_model(found.id, model)


@dataclass
class Session:
    """One piece of a command's work, over however many attempts it takes to finish.

    Replies are cached with its token. A file in the home holds the token until `finish`, so the
    same command finds it after an interruption, and so does one that runs at the same time.
    """

    # What tells this work from any other. With None, it cannot be resumed.
    work: object = None
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    # The token was left by an earlier attempt.
    resumed: bool = False
    _stored: bool = False

    def look_up(self) -> None:
        """Take the token of an unfinished attempt, if there is one. Nothing is written."""
        if not self._stored and (token := self._stored_token()):
            self.token, self.resumed, self._stored = token, True, True

    def begin(self, *, resume: bool) -> None:
        """Store the token, or take that of an attempt that has just begun."""
        if self._stored or self.work is None:
            return
        from filelock import FileLock

        folder = writable_home(_FOLDER)
        with writing(folder), FileLock(folder / "guard"):
            if resume:
                self.look_up()
            if not self.resumed:
                write_text(folder / digest(self.work), self.token)
        self._stored = True

    def finish(self) -> None:
        """End the session, so that the next command asks again."""
        if not self._stored or self._stored_token() != self.token:
            return
        path = home() / _FOLDER / digest(self.work)
        with writing(path):
            path.unlink(missing_ok=True)

    def _stored_token(self) -> str | None:
        with suppress(OSError):
            return (home() / _FOLDER / digest(self.work)).read_text("ascii", "replace")
        return None
