"""Sends requests through a provider's batch API, without paying for any row twice."""

import itertools
import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from time import sleep
from typing import TypeVar

from crisisbench.core.chat import Reply, Request, Stop
from crisisbench.core.errors import CrisisbenchError, name_some
from crisisbench.models.protocols import (
    BatchService,
    QueueFullError,
    TransientError,
    UndecidedError,
    may_be_billed,
)
from crisisbench.runner.cache import BatchJob, BatchJobStore
from crisisbench.runner.interrupts import interrupt_deferred
from crisisbench.runner.ledger import Billing, Ledger
from crisisbench.runner.limits import Limits
from crisisbench.runner.pacing import MAX_RETRY_AFTER, backoff

_T = TypeVar("_T")
_FIRST_POLL_SECONDS = 0.2
_MAX_POLL_SECONDS = 60.0


class LostJobError(CrisisbenchError):
    """A job may have been created, and cannot be found."""


class BatchCalls:
    """Calls a batch service, retrying what is safe and recovering a job whose id was lost."""

    def __init__(
        self,
        service: BatchService,
        store: BatchJobStore,
        ledger: Ledger,
        retries: int,
        wait: Callable[[float], None],
    ) -> None:
        self._service, self._store, self._ledger = service, store, ledger
        self._retries, self._wait = retries, wait

    def start(self, job: BatchJob, requests: Mapping[str, Request]) -> BatchJob:
        """Create a job and return it with its id. Any error but LostJobError means none exists."""
        try:
            create = self._with_retries(partial(self._service.prepare, requests, job.name))
            return self._create_or_recover(job, create)
        except BaseException as error:
            # An upload holds the posts, so it stays only for a job that may exist.
            if not isinstance(error, LostJobError):
                self._service.discard()
            raise

    def _create_or_recover(self, job: BatchJob, create: Callable[[], str]) -> BatchJob:
        try:
            return self._with_retries(
                partial(self._create, job, create), retry_if=lambda error: not may_be_billed(error)
            )
        except TransientError as error:
            if not may_be_billed(error):
                raise
            cause = f"The request to create a batch job failed, but the job may exist: {error}"
        return self.recover(job, cause)

    def _create(self, job: BatchJob, create: Callable[[], str]) -> BatchJob:
        with interrupt_deferred():
            # The job is saved first, so that a kill before its id comes back is noticed.
            self._store.save(job)
            try:
                job_id = create()
            except CrisisbenchError as error:
                if not (isinstance(error, TransientError) and may_be_billed(error)):
                    self._store.forget(job)
                raise
            return self._save_id(job, job_id)

    def recover(self, job: BatchJob, cause: str) -> BatchJob:
        """Look at the provider for a job whose id never arrived."""
        try:
            if job_id := self._find(job):
                return self._save_id(job, job_id)
            cause += " It is not among the latest jobs that the provider lists for this key."
        except CrisisbenchError as error:
            cause += f" Looking for it failed: {error}"
        raise LostJobError(
            f"{cause} Its {len(job.keys):,} rows will not be submitted again. Check the provider's "
            f"console, and cancel the job if it is there. Then delete {self._store.path(job)} to "
            "submit the rows again."
        )

    def _find(self, job: BatchJob) -> str | None:
        find = partial(self._service.find, job.name, job.keys, self._store.saved_at(job))
        polls = 0
        while True:
            try:
                return self._with_retries(find)
            except UndecidedError as error:
                self._ledger.report(str(error))
                self._wait(poll_seconds(polls))
                polls += 1

    def _save_id(self, job: BatchJob, job_id: str) -> BatchJob:
        job = job.model_copy(update={"id": job_id})
        try:
            self._store.save(job)
        except CrisisbenchError as error:
            # The job is paid for, so it is still awaited.
            self._ledger.warnings.append(f"Could not save the id of batch job {job.id}. {error}")
        return job

    def ended(self, job: BatchJob) -> bool:
        return self._with_retries(partial(self._service.ended, str(job.id)))

    def failure(self, job: BatchJob) -> CrisisbenchError | None:
        requests = [self._ledger.request(key) for key in job.keys if key in self._ledger.waiting]
        return self._with_retries(partial(self._service.failure, str(job.id), requests))

    def download(self, job: BatchJob) -> tuple[list[tuple[str, Reply]], CrisisbenchError | None]:
        """Return the fullest set of rows that arrived, and the error if some did not."""
        best: list[tuple[str, Reply]] = []

        def fetch() -> None:
            nonlocal best
            rows = []
            try:
                for row in self._service.collect(str(job.id)):
                    rows.append(row)
            finally:
                best = max(rows, best, key=len)

        def is_whole() -> bool:
            return dict(best).keys() >= set(job.keys)

        try:
            self._with_retries(fetch, retry_if=lambda _: not is_whole())
            if not is_whole():
                # A file that is cut between two rows may look whole.
                self._with_retries(fetch)
        except CrisisbenchError as error:
            return best, None if is_whole() else error
        return best, None

    def _with_retries(
        self, call: Callable[[], _T], *, retry_if: Callable[[TransientError], bool] = lambda _: True
    ) -> _T:
        for failures in range(1, self._retries + 1):
            try:
                return call()
            except TransientError as error:
                if not retry_if(error) or (error.retry_after or 0) > MAX_RETRY_AFTER:
                    raise
                self._wait(max(backoff(failures + 1), error.retry_after or 0))
        return call()


def poll_seconds(polls: int) -> float:
    return min(_FIRST_POLL_SECONDS * 1.5 ** min(polls, 20), _MAX_POLL_SECONDS)


# A job can take a day, so a row gets fewer tries than a single request does.
_MAX_RESUBMISSIONS = 2
_ROW_ENVELOPE_BYTES = 512


class Batches:
    """Submits a call's requests as batch jobs, waits for them, and records their replies."""

    def __init__(self, service: BatchService, billing: Billing, limits: Limits) -> None:
        self._service, self._billing, self._limits = service, billing, limits
        self._ledger = ledger = billing.ledger
        self._store = BatchJobStore(ledger.deployment)
        self._calls = BatchCalls(service, self._store, ledger, limits.retries, sleep)
        self._running: list[BatchJob] = []
        self._submissions: Counter[str] = Counter()
        # This is set once the provider's queue has proved too small. Jobs then go one at a time.
        self._queue_rows: int | None = None

    def run(self) -> None:
        """Collect earlier jobs that hold rows of this call; with --batch, submit the rest."""
        try:
            while self._ledger.waiting and not self._ledger.stopped:
                self._reattach()
                if self._limits.batch:
                    self._submit_what_fits()
                elif not self._running:
                    return
                self._wait()
        finally:
            self._billing.abandon()

    def _reattach(self) -> None:
        for job in self._store.pending():
            keys = [key for key in job.keys if key in self._ledger.waiting]
            if not keys:
                continue
            for key in keys:
                if key not in self._billing.reserved:
                    self._billing.reserve(key, regardless=True)
            # We hold the claim on these rows, so the command that began the job has ended.
            lost = "An earlier run never got the id of its batch job, so the job may exist."
            self._running.append(job if job.id else self._calls.recover(job, lost))

    def _submit_what_fits(self) -> None:
        if self._queue_rows and self._running:
            return
        keys: list[str] = []
        for key in [key for key in self._ledger.waiting if key not in self._billing.reserved]:
            if len(keys) == self._queue_rows:
                break
            if self._ledger.load_from_cache(key):
                continue
            if not self._billing.reserve(key):
                if not self._billing.reserved:
                    raise self._billing.exhausted(key)
                break
            keys.append(key)
        unsent = set(keys)
        try:
            for chunk in list(self._split(keys)):
                if not self._submit(chunk, unsent) or self._queue_rows:
                    break
        finally:
            for key in unsent:
                self._billing.release(key)

    def _split(self, keys: Iterable[str]) -> Iterator[list[str]]:
        envelope = _ROW_ENVELOPE_BYTES + len(json.dumps(self._ledger.deployment.sent))
        chunk: list[str] = []
        size = 0
        for key in keys:
            row = envelope + len(json.dumps(self._ledger.request(key).model_dump()))
            full = len(chunk) >= self._service.max_requests or size + row > self._service.max_bytes
            if chunk and full:
                yield chunk
                chunk, size = [], 0
            chunk.append(key)
            size += row
        if chunk:
            yield chunk

    def _submit(self, keys: list[str], unsent: set[str]) -> bool:
        """Submit one job. Return False if the provider's queue is full for now."""
        job = BatchJob(name=uuid.uuid4().hex, keys=tuple(keys))
        self._ledger.report(f"submitting a batch job of {len(keys):,} rows")
        try:
            job = self._calls.start(job, {key: self._ledger.request(key) for key in keys})
        except LostJobError:
            unsent.difference_update(keys)
            raise
        except CrisisbenchError as error:
            if isinstance(error, TransientError) and self._running:
                return False
            if not _is_queue_full(error):
                raise
            self._shrink(job, error)
            return False
        self._running.append(job)
        unsent.difference_update(keys)
        self._submissions.update(keys)
        for key in keys:
            self._ledger.count_as_sent(key)
        return True

    def _shrink(self, job: BatchJob, error: CrisisbenchError) -> None:
        rows = len(job.keys)
        # Beside other jobs of ours, this one may have been small enough.
        if all(other is job for other in self._running):
            if rows == 1:
                raise CrisisbenchError(
                    f"{error} Not even one row fits. Wait for the account's other batch jobs to "
                    "end, or run without --batch."
                )
            rows = (rows + 1) // 2
        if self._queue_rows is None:
            self._ledger.warnings.append(f"{error} The rows were sent in smaller jobs instead.")
        self._queue_rows = min(rows, self._queue_rows or rows)

    def _wait(self) -> None:
        for polls in itertools.count():
            self._running = [job for job in self._running if not self._collect_if_ended(job)]
            if not self._running or self._ledger.stopped:
                return
            names = name_some((str(job.id) for job in self._running), 3)
            several = len(self._running) > 1
            self._ledger.report(
                f"batch jobs {names} are running" if several else f"batch job {names} is running"
            )
            sleep(poll_seconds(polls))

    def _collect_if_ended(self, job: BatchJob) -> bool:
        try:
            if not self._calls.ended(job):
                return False
            rows, unfetched = self._calls.download(job)
            failure = None if rows or unfetched else self._calls.failure(job)
        except CrisisbenchError as error:
            raise self._cannot_collect(job, error) from error
        if failure:
            self._drop_failed(job, failure)
            return True
        replies = self._join(job, rows)
        # Rows that this call did not ask for are stored too: they are paid for.
        keys = [key for key in job.keys if key in replies or not unfetched]
        stored = [self._settle(key, replies.get(key)) for key in keys]
        if unfetched:
            self._ledger.stop(self._cannot_collect(job, unfetched))
        elif all(stored):
            self._store.forget(job)
        return True

    def _cannot_collect(self, job: BatchJob, error: CrisisbenchError) -> CrisisbenchError:
        return CrisisbenchError(
            f"Cannot collect batch job {job.id}: {error} The next run tries again. If its results "
            f"are gone for good, delete {self._store.path(job)} to submit the missing rows again."
        )

    def _drop_failed(self, job: BatchJob, failure: CrisisbenchError) -> None:
        self._store.forget(job)
        ours = any(self._submissions[key] for key in job.keys)
        self._submissions -= Counter(job.keys)
        for key in [key for key in job.keys if key in self._billing.reserved]:
            (self._billing.failed if may_be_billed(failure) else self._billing.release)(key)
        message = f"Batch job {job.id} failed: {failure}"
        if _is_queue_full(failure) and self._limits.batch:
            self._shrink(job, failure)
        elif ours:
            # The same job would fail in the same way.
            self._ledger.stop(CrisisbenchError(message))
        else:
            self._ledger.warnings.append(message)

    def _join(self, job: BatchJob, rows: list[tuple[str, Reply]]) -> dict[str, Reply]:
        replies: dict[str, Reply] = {}
        duplicated: dict[str, None] = {}
        disputed = set()
        for key, reply in rows:
            if key in replies:
                duplicated[key] = None
            if key not in replies or replies[key].stop is Stop.ERROR:
                replies[key] = reply
            elif reply.stop is not Stop.ERROR and reply.text != replies[key].text:
                disputed.add(key)
        missing = [key for key in job.keys if key not in replies]
        failed = [key for key, reply in replies.items() if reply.stop is Stop.ERROR]
        for problem, keys in [
            ("missing", missing),
            ("duplicated", list(duplicated)),
            ("failed or expired", failed),
            ("not asked for", list(replies.keys() - set(job.keys))),
        ]:
            if keys:
                self._warn(job, problem, keys)
        # One of two different answers under a key may belong to another row.
        return {key: reply for key, reply in replies.items() if key not in disputed}

    def _warn(self, job: BatchJob, problem: str, keys: list[str]) -> None:
        waiting = self._ledger.waiting
        numbers = sorted(waiting[key][0] + 1 for key in keys if key in waiting)
        which = f" (request {name_some(map(str, numbers))})" if numbers else ""
        rows = "1 row" if len(keys) == 1 else f"{len(keys):,} rows"
        self._ledger.warnings.append(f"Batch job {job.id}: {rows} {problem}{which}.")

    def _settle(self, key: str, reply: Reply | None) -> bool:
        """Account for one row of an ended job. Return False if its reply was not stored."""
        if reply is not None and reply.stop is not Stop.ERROR:
            return self._ledger.record(key, self._billing.answered(key, reply), recoverable=True)
        if key not in self._billing.reserved:
            return True
        if reply is not None and reply.cost == 0:
            self._billing.release(key)
        else:
            self._billing.failed(key, reply)
        if self._submissions[key] > min(self._limits.retries, _MAX_RESUBMISSIONS):
            cause = reply.detail if reply else None
            self._ledger.fail(key, cause or "The batch job returned no reply to this request.")
        return True


def _is_queue_full(error: CrisisbenchError) -> bool:
    """Detect a full queue, which Anthropic and Gemini report as a lasting rate limit."""
    if isinstance(error, TransientError):
        return error.rate_limited and (error.retry_after or 0) <= MAX_RETRY_AFTER
    return isinstance(error, QueueFullError)
