"""Calls to a batch service: which may be repeated, and what to do when an answer is lost."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from crisisbench.core.chat import Reply, Request
from crisisbench.core.errors import CrisisbenchError
from crisisbench.models.protocols import (
    BatchService,
    TraceableBatchService,
    TransientError,
    UndecidedError,
    may_be_billed,
)
from crisisbench.runner.batch_jobs import BatchJob, BatchJobStore
from crisisbench.runner.health import MAX_RETRY_AFTER, backoff
from crisisbench.runner.interrupts import interrupt_deferred
from crisisbench.runner.ledger import Ledger

_T = TypeVar("_T")
_FIRST_POLL_SECONDS = 0.2
_MAX_POLL_SECONDS = 60.0


class LostJobError(CrisisbenchError):
    """A job may have been created, and cannot be found."""


class BatchCalls:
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
        self._traceable = service if isinstance(service, TraceableBatchService) else None

    def start(self, job: BatchJob, requests: Mapping[str, Request]) -> BatchJob:
        """The job with its id. Any error but LostJobError means that no job was created."""
        create: Callable[[], str] = partial(self._service.submit, requests)
        try:
            if self._traceable:
                create = self._with_retries(partial(self._traceable.prepare, requests, job.name))
            return self._create_or_recover(job, create)
        except BaseException as error:
            # An upload holds the posts, so it stays only for a job that may exist.
            if self._traceable and not isinstance(error, LostJobError):
                self._traceable.discard()
            raise

    def _create_or_recover(self, job: BatchJob, create: Callable[[], str]) -> BatchJob:
        try:
            return self._with_retries(
                partial(self._create, job, create), retry_if=lambda error: not may_be_billed(error)
            )
        except TransientError as error:
            if not may_be_billed(error):
                raise
            cause = f"Creating a batch job failed in a way that may still have created it: {error}"
        return self.recover(job, cause)

    def _create(self, job: BatchJob, create: Callable[[], str]) -> BatchJob:
        with interrupt_deferred():
            # Saved first, so that a kill before the id comes back does not go unnoticed.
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
        if self._traceable:
            try:
                if job_id := self._find(self._traceable, job):
                    return self._save_id(job, job_id)
                cause += " It is not among the latest jobs that the provider lists for this key."
            except CrisisbenchError as error:
                cause += f" Looking for it failed: {error}"
        raise LostJobError(
            f"{cause} Its {len(job.keys):,} rows will not be submitted again. Check the provider's "
            f"console, and cancel the job if it is there. Then delete {self._store.path(job)} to "
            "submit the rows again."
        )

    def _find(self, service: TraceableBatchService, job: BatchJob) -> str | None:
        find = partial(service.find, job.name, job.keys, self._store.saved_at(job))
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
            self._ledger.warnings.append(f"The id of batch job {job.id} is not saved. {error}")
        return job

    def ended(self, job: BatchJob) -> bool:
        return self._with_retries(partial(self._service.ended, str(job.id)))

    def failure(self, job: BatchJob) -> CrisisbenchError | None:
        if not self._traceable:
            return None
        requests = [self._ledger.request(key) for key in job.keys if key in self._ledger.waiting]
        return self._with_retries(partial(self._traceable.failure, str(job.id), requests))

    def download(self, job: BatchJob) -> tuple[list[tuple[str, Reply]], CrisisbenchError | None]:
        """The fullest set of rows that came, and the error if some could not be fetched."""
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
