"""Balances requests over a hosted model's replicas, which share one cache."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from crisisbench.core.chat import Deployment, Reply, Request, Stop
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.records import Record, digest
from crisisbench.files.disk import home, writable_home, write_text
from crisisbench.models.choice import ModelChoice
from crisisbench.models.hosted import prepare_hosted
from crisisbench.models.protocols import ChatModel, HostedModel, TransientError, UnreachableError

_MAX_COOLDOWN = 30.0


def prepare_replicated(choice: ModelChoice, *_: object) -> HostedModel:
    """Prepare a hosted model at however many addresses were given."""
    if not choice.options.base_urls:
        return prepare_hosted(choice)
    replicas = {}
    for url in choice.options.base_urls:
        options = choice.options.model_copy(update={"base_url": url, "replicas": ()})
        replica = prepare_hosted(choice.model_copy(update={"options": options}))
        replicas[str(replica.deployment.endpoint)] = replica
    first, *others = replicas.values()
    urls = tuple(sorted(replicas))
    endpoint = _read_groups(first.deployment).endpoint_of(urls)

    def connect() -> ChatModel:
        chats = [replica.connect() for replica in replicas.values()]
        _save_group(first.deployment, endpoint, urls)
        return _LoadBalancer(chats) if others else chats[0]

    return replace(
        first,
        deployment=first.deployment.model_copy(update={"endpoint": endpoint}),
        connect=connect,
        # A batch job lives on one server.
        open_batches=None if others else first.open_batches,
    )


class _Groups(Record):
    """One model's cache endpoints, each with the URLs that last served it.

    A URL that is left out loses its place, so two servers that are used apart never share replies.
    """

    format: Literal[1] = 1
    urls: dict[str, tuple[str, ...]] = {}

    def endpoint_of(self, urls: Sequence[str]) -> str:
        for endpoint, members in self.urls.items():
            if set(members).intersection(urls):
                return endpoint
        return f"{urls[0]}#{len(self.urls) + 1}" if urls[0] in self.urls else urls[0]


def _groups_file(deployment: Deployment) -> Path:
    return home() / "replicas" / f"{digest([deployment.provider, deployment.model])[:16]}.json"


def _read_groups(deployment: Deployment) -> _Groups:
    path = _groups_file(deployment)
    try:
        return _Groups.model_validate_json(path.read_bytes())
    except OSError:
        # A home that cannot be read is reported by the cache, with better advice.
        return _Groups()
    except ValidationError:
        raise CrisisbenchError(
            f"{path} is damaged, or was written by a newer crisisbench. It records which servers "
            "are replicas. Upgrade crisisbench, or delete the file. If you delete it, some "
            "requests may be sent again."
        ) from None


def _save_group(deployment: Deployment, endpoint: str, urls: tuple[str, ...]) -> None:
    known = _read_groups(deployment).urls
    if known.get(endpoint) != urls:
        writable_home()
        groups = _Groups(urls=known | {endpoint: urls})
        write_text(_groups_file(deployment), groups.model_dump_json())


@dataclass(eq=False)
class _Replica:
    chat: ChatModel
    in_flight: int = 0
    asked: int = 0
    # Consecutive cooldowns, with no answer between them.
    cooldowns: int = 0
    cooldown_until: float = 0.0


class _LoadBalancer:
    """Sends each request to the least busy replica that is not cooling down after a failure."""

    def __init__(
        self, chats: Sequence[ChatModel], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._replicas = [_Replica(chat) for chat in chats]
        self._clock = clock
        # By the request's id(): the runner retries with the same object, and keeps it alive.
        self._failed_on: dict[int, list[_Replica]] = {}

    async def complete(self, request: Request) -> Reply:
        """Ask a replica, and move on to the next only if no connection was made.

        Any other attempt may have been billed, so the runner must count and retry it.
        """
        failed_on = self._failed_on.setdefault(id(request), [])
        left = list(self._replicas)
        while True:
            replica = min(
                left, key=lambda candidate: (failed_on.count(candidate), *self._load(candidate))
            )
            left.remove(replica)
            try:
                reply = await self._ask(replica, request)
            except TransientError as error:
                failed_on.append(replica)
                self._cool_down(replica)
                if left and isinstance(error, UnreachableError):
                    continue
                raise
            if reply.stop is Stop.ERROR:
                failed_on.append(replica)
                self._cool_down(replica)
            else:
                self._failed_on.pop(id(request), None)
                replica.cooldowns, replica.cooldown_until = 0, 0.0
            return reply

    async def close(self) -> None:
        for replica in self._replicas:
            await replica.chat.close()

    def _load(self, replica: _Replica) -> tuple[bool, int, int]:
        # After its cooldown, a replica gets one request at a time until it has answered.
        on_trial = replica.cooldowns > 0 and replica.in_flight > 0
        return on_trial or self._clock() < replica.cooldown_until, replica.in_flight, replica.asked

    async def _ask(self, replica: _Replica, request: Request) -> Reply:
        replica.asked += 1
        replica.in_flight += 1
        try:
            return await replica.chat.complete(request)
        finally:
            replica.in_flight -= 1

    def _cool_down(self, replica: _Replica) -> None:
        # Requests that were in flight together fail together, and count once.
        if (now := self._clock()) >= replica.cooldown_until:
            replica.cooldown_until = now + min(2.0 ** min(replica.cooldowns, 8), _MAX_COOLDOWN)
            replica.cooldowns += 1
