"""Wraps a dialect and its SDK as the chat model and the batch service that the runner uses."""

import asyncio
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from crisisbench.core.chat import Reply, Request, Stop
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.network import describe_network_fault
from crisisbench.models.hosted.credentials import Access
from crisisbench.models.hosted.dialect import (
    Dialect,
    IncompleteResultsError,
    Json,
    NotRunError,
    ServerError,
    upstream_of,
)
from crisisbench.models.hosted.failures import classify_failure, read_error_body, server_error
from crisisbench.models.hosted.redaction import redact_secrets
from crisisbench.models.protocols import (
    AttemptError,
    FatalError,
    QueueFullError,
    RejectedError,
    SetupError,
    TransientError,
    UndecidedError,
    may_be_billed,
)
from crisisbench.models.providers import same_model
from crisisbench.models.reply_checks import plausible

T = TypeVar("T")

_WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


def _open(opener: Callable[[Access], T], access: Access, package: str) -> T:
    try:
        import aiohttp  # noqa: F401  (without it the SDKs fail later, or fall back silently)

        return opener(access)
    except ImportError as error:
        provider = access.deployment.provider
        raise FatalError(
            f"{provider}: models need a package that is missing ({error.name or package}). "
            f"Run: pip install '{package}[aiohttp]'"
        ) from None
    except CrisisbenchError:
        raise
    except Exception as error:
        if fault := describe_network_fault(error, access.url):
            raise FatalError(fault) from None
        raise


def _outcome(
    dialect: Dialect, access: Access, answer: bytes | str | Json | Exception, sent: Request | None
) -> Reply | CrisisbenchError:
    outcome: Reply | CrisisbenchError
    try:
        if not isinstance(answer, Exception):
            body = answer if isinstance(answer, dict) else json.loads(answer, parse_int=_bounded)
            if body.get("error") or body.get("object") == "error":
                raise ServerError(None, body)
            outcome = dialect.read(body)
            if upstream := upstream_of(body):
                upstream = redact_secrets(upstream, access.long_secrets)
                outcome = outcome.model_copy(update={"upstream": upstream})
    except ServerError as error:
        answer = error
    except _WRONG_SHAPE:
        return TransientError(f"{access.server} sent something that is not a chat reply.")
    if isinstance(answer, Exception):
        outcome = classify_failure(
            answer, access, [m.content for m in sent.messages] if sent else None
        )
    return _cleaned(outcome, access) if isinstance(outcome, Reply) else outcome


def _bounded(digits: str) -> int:
    # Python refuses to read a number of thousands of digits, which would lose the whole reply.
    return int(digits[:20])


def _cleaned(reply: Reply, access: Access) -> Reply:
    model, keys = reply.model, access.long_secrets
    # A snapshot's date can share a piece with a secret, such as Azure's api-version.
    if model and ("/" in model or not same_model(access.deployment.model, model)):
        model = model if model == access.deployment.model else redact_secrets(model, keys)
    return reply.model_copy(
        update={
            "detail": reply.detail and redact_secrets(reply.detail, access.secrets),
            "model": model,
            "usage": plausible(reply.usage),
            "confirmed": reply.stop is Stop.BLOCKED,
        }
    )


def _billed(
    dialect: Dialect, access: Access, answer: bytes | str | Json | Exception
) -> Reply | None:
    """Return the token counts of a response that holds no answer, if it gives any."""
    with suppress(*_WRONG_SHAPE):
        if not isinstance(answer, Exception):
            body = answer if isinstance(answer, dict) else json.loads(answer)
            model = body.get("model") or body.get("modelVersion") or None
            if usage := dialect.usage(body):
                return _cleaned(Reply(stop=Stop.ERROR, model=model, usage=usage), access)
    return None


class HostedChatModel:
    def __init__(self, dialect: Dialect, access: Access) -> None:
        self._dialect = dialect
        self._access = access
        self._transport = _open(dialect.open_transport, access, dialect.package)

    async def complete(self, request: Request) -> Reply:
        body = self._dialect.write(self._access.deployment, request)
        answer: bytes | str | Exception
        try:
            # The SDKs time each read, which a server that trickles its answer never trips.
            async with asyncio.timeout(self._access.timeout):
                answer = await self._transport.send(body)
        except Exception as error:
            answer = error
        # Errors are raised outside the `except`, so that no traceback leads to the SDK's error and
        # its echoes.
        outcome = _outcome(self._dialect, self._access, answer, request)
        if isinstance(outcome, Reply):
            return outcome
        if isinstance(outcome, AttemptError):
            outcome.billed = outcome.billed or _billed(self._dialect, self._access, answer)
        raise outcome

    async def close(self) -> None:
        await self._transport.close()


class HostedBatchService:
    def __init__(self, dialect: Dialect, access: Access) -> None:
        assert dialect.open_batch_api is not None
        self._dialect = dialect
        self._access = access
        self._api = _open(dialect.open_batch_api, access, dialect.package)
        self.max_requests = self._api.max_requests
        self.max_bytes = self._api.max_bytes
        self._settings_work = False

    def prepare(self, requests: Mapping[str, Request], name: str) -> Callable[[], str]:
        deployment = self._access.deployment
        bodies = {key: self._dialect.write(deployment, asked) for key, asked in requests.items()}
        with self._translating(None):
            create = self._api.prepare(bodies, name)

        def start() -> str:
            with self._translating(None):
                job = create()
            if not job or not isinstance(job, str):
                raise TransientError(f"{self._access.server} gave the batch job no id.")
            return job

        return start

    def discard(self) -> None:
        self._api.discard()

    def find(self, name: str, keys: Sequence[str], started: float) -> str | None:
        with self._translating(None):
            return self._api.find(name, keys, started)

    def failure(self, job: str, requests: Sequence[Request]) -> CrisisbenchError | None:
        with self._translating(job):
            error = self._api.failure(job)
        if error is None:
            return None
        texts = {message.content for request in requests for message in request.messages}
        return self._classify_failure(error, list(texts))

    def ended(self, job: str) -> bool:
        with self._translating(job):
            return self._api.ended(job)

    def collect(self, job: str) -> Iterator[tuple[str, Reply]]:
        rows, unfetched = [], None
        try:
            with self._translating(job):
                for key, answer in self._api.rows(job):
                    rows.append((key, answer, _outcome(self._dialect, self._access, answer, None)))
        except CrisisbenchError as error:
            # The rows that did come are paid for, so they go out first.
            unfetched = error
        self._settings_work |= any(isinstance(outcome, Reply) for _, _, outcome in rows)
        for key, answer, outcome in rows:
            yield key, outcome if isinstance(outcome, Reply) else self._failed_row(answer, outcome)
        if unfetched:
            raise unfetched

    def _failed_row(self, answer: Json | ServerError, error: CrisisbenchError) -> Reply:
        cause = error.failure if isinstance(error, SetupError) and self._settings_work else error
        billed = _billed(self._dialect, self._access, answer)
        free = isinstance(answer, NotRunError) or not (billed or may_be_billed(error))
        failure = {"detail": str(cause), "cost": 0.0 if free else None}
        return (billed or Reply(stop=Stop.ERROR)).model_copy(update=failure)

    @contextmanager
    def _translating(self, job: str | None) -> Iterator[None]:
        try:
            yield
        except UndecidedError:
            raise
        except IncompleteResultsError:
            raise TransientError(f"{self._access.server} sent incomplete results.") from None
        except Exception as error:
            server, failure = self._access.server, server_error(error)
            if job is not None and failure is not None and failure.status == 404:
                raise RejectedError(
                    f"{server} no longer has batch job {job}, or it belongs to another key."
                ) from None
            raise self._classify_failure(error, None) from None

    def _classify_failure(self, error: Exception, texts: Sequence[str] | None) -> CrisisbenchError:
        server, failure = self._access.server, server_error(error)
        if failure and "token_limit_exceeded" in read_error_body(failure, ()).codes.split(", "):
            return QueueFullError(
                f"{server} says that the account's limit of enqueued tokens is reached "
                "(token_limit_exceeded)."
            )
        outcome = classify_failure(error, self._access, texts)
        if isinstance(outcome, Reply):
            return RejectedError(f"{server} rejected the batch ({outcome.stop}).")
        return outcome
