"""The interfaces of model adapters. They only translate: the runner caches, retries and budgets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, runtime_checkable

from crisisbench.core.chat import Deployment, Message, Reply, Request, estimate_tokens
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.examples import Example
from crisisbench.core.runs import Prediction


class AttemptError(CrisisbenchError):
    """A call to a provider gave no answer."""

    # Set where the response suggests that the model ran, with any token counts that it gave.
    billed: Reply | None = None


class TransientError(AttemptError):
    """The same request may succeed later: a rate limit, 5xx, reset, timeout or malformed body."""

    def __init__(
        self, message: str, *, rate_limited: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.rate_limited = rate_limited
        self.retry_after = retry_after


class UnreachableError(TransientError):
    """No connection was made, so nothing was billed."""


class RejectedError(AttemptError):
    """This request will never succeed, though others may. A safety block is a Reply, not this."""


class FunctionError(RejectedError):
    """The user's function raised. However many calls do so, the rest are made."""


class QueueFullError(RejectedError):
    """A batch job holds more tokens than the account may have queued. A smaller one may fit."""


class UndecidedError(CrisisbenchError):
    """A batch job may be the lost one, but only its rows can tell, once it has ended."""


class FatalError(AttemptError):
    """No request will succeed: a wrong key, an unknown model, a spent quota, a refused setting."""


class SetupError(FatalError):
    """A failure that one bad row can cause too. It stops a run only if no request succeeds."""

    def __init__(self, failure: str, fix: str) -> None:
        super().__init__(f"{failure} {fix}")
        # What to say of one row while others succeed.
        self.failure = failure


class CredentialError(FatalError):
    """The key is missing, or the server refused it."""


class UnknownModelError(FatalError):
    """The provider has no model of that name."""


def may_be_billed(error: CrisisbenchError) -> bool:
    """Return whether a failed attempt may be billed. A rejected or unsent request is not."""
    if isinstance(error, AttemptError) and error.billed:
        return True
    if not isinstance(error, TransientError):
        return False
    return not (error.rate_limited or isinstance(error, UnreachableError))


class ChatModel(Protocol):
    async def complete(self, request: Request) -> Reply:
        """Make one attempt. Raise only the errors above, whose messages hold no key or post."""

    async def close(self) -> None: ...


class BatchService(Protocol):
    max_requests: int
    max_bytes: int

    def prepare(self, requests: Mapping[str, Request], name: str) -> Callable[[], str]:
        """Upload the rows, which is free. The result starts the job and returns its id.

        Keys are 1 to 64 letters, digits, `_` or `-`.
        """

    def ended(self, job: str) -> bool:
        """Return whether the job has finished, expired, failed or been cancelled."""

    def collect(self, job: str) -> Iterator[tuple[str, Reply]]:
        """Yield each row that the job returned, with its key. A failed row has the stop ERROR.

        A failed row that was not billed has the cost 0. A download that is not whole raises
        TransientError, after the rows that it did hold.
        """

    def discard(self) -> None:
        """Delete what `prepare` last uploaded, unless a job was started from it."""

    def find(self, name: str, keys: Sequence[str], started: float) -> str | None:
        """Return the id of the job that was started at this Unix time, if it is listed."""

    def failure(self, job: str, requests: Sequence[Request]) -> CrisisbenchError | None:
        """Return why an ended job failed as a whole, if it did, without quoting `requests`."""


class BulkEngine(Protocol):
    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield each request's position and reply, in any order, as soon as it is ready."""


class Classifier(Protocol):
    def classify(self, examples: Sequence[Example]) -> Sequence[Prediction]: ...


@runtime_checkable
class BulkClassifier(Protocol):
    """A slow classifier, which works in batches and gives each batch's results at once."""

    def classify_in_batches(self, examples: Sequence[Example]) -> Iterator[dict[int, Prediction]]:
        """Yield each batch's predictions, by the position of their examples."""


TokenCounter = Callable[[Sequence[Message]], int]


@dataclass(frozen=True)
class HostedModel:
    """A model behind an API. No SDK is imported, and no key needed, before `connect`."""

    BILLED: ClassVar[bool] = True

    deployment: Deployment
    connect: Callable[[], ChatModel]
    open_batches: Callable[[], BatchService] | None = None
    count_tokens: TokenCounter = estimate_tokens
    # Raises if a key is missing. It contacts nobody.
    check_access: Callable[[], object] = field(default=lambda: None)


@dataclass(frozen=True)
class LocalModel:
    """A model in this process. No weights are read before `load`."""

    BILLED: ClassVar[bool] = False
    open_batches: ClassVar[None] = None

    deployment: Deployment
    load: Callable[[], BulkEngine]
    # Counts with the chat template applied, as the engine will.
    count_tokens: TokenCounter


@dataclass(frozen=True)
class Detector:
    """A classifier in this process, which labels a list of examples and needs no prompt."""

    deployment: Deployment
    classifier: Classifier | BulkClassifier
    # What a reader of its scores should know, such as the rows that it was fitted on.
    notes: tuple[str, ...] = ()

    def classify(self, examples: Sequence[Example]) -> Iterator[dict[int, Prediction]]:
        """Yield predictions by position, in as many batches as the classifier takes."""
        if isinstance(self.classifier, BulkClassifier):
            return self.classifier.classify_in_batches(examples)
        return iter([dict(enumerate(self.classifier.classify(examples)))])


@dataclass(frozen=True, kw_only=True)
class CallableModel:
    """The user's function or URL, which takes one request a call. The runner paces it."""

    # The word for it in messages.
    NOUN: ClassVar[str] = "chatbot"
    BILLED: ClassVar[bool] = False

    deployment: Deployment
    # Gives a blocking function that makes one attempt, and raises as `ChatModel.complete` does.
    connect: Callable[[], AbstractContextManager[Callable[[Request], Reply]]]
    # The default number of calls at once. At 1 they are made on the calling thread.
    concurrency: int
    # This tells it from others with the same deployment. Only the cache uses it.
    identity: str = ""
    # False where no call is worth trying again, so that calls made one by one need no pacing.
    retried: bool = True
    # A chatbot may ask for each chat's identity, and may keep each chat under a session id.
    takes_identity: bool = False
    keeps_state: bool = False
    check_access: Callable[[], object] = field(default=lambda: None)


@dataclass(frozen=True, kw_only=True)
class CallableDetector(CallableModel):
    """The user's function or URL that labels an example, and takes no prompt."""

    NOUN: ClassVar[str] = "detector"

    request: Callable[[Example], Request]
    read: Callable[[Example, Reply], Prediction]
    # Reads all replies again, where one alone can be ambiguous. It is given a way to warn.
    read_all: Callable[
        [Sequence[Example], Sequence[Reply], Callable[[str], None]], list[Prediction]
    ]
    notes: tuple[str, ...] = ()


AnyDetector = Detector | CallableDetector
# These answer requests, so the runner caches their replies.
ReplyingModel = HostedModel | LocalModel | CallableModel
Model = ReplyingModel | Detector
