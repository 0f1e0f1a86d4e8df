"""Spreads work over a Ray cluster with Ray Data. Ray is imported only when it is used."""

import importlib.util
import logging
import os
import pickle
import re
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TypeVar

from pydantic import Field, field_validator

from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.records import Record

_Result = TypeVar("_Result")
_LOOPBACK = "127.0.0.1"
# A job that kills every worker that takes it must end the work, not loop.
_MAX_TRIES = 3


class Cluster(Record):
    workers: int = Field(ge=1, le=1000)
    # HOST:PORT of a running cluster. None starts one on this machine, for this command alone.
    address: str | None = None
    # None gives a worker the GPUs that its model wants, where the cluster has any.
    gpus_per_worker: float | None = Field(None, ge=0)

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: str | None) -> str | None:
        if address is not None and not re.fullmatch(r"[^/\s]+:\d+", address):
            raise ValueError("give the Ray head's HOST:PORT, such as head:6379, with no ray://")
        return address


def require_ray() -> None:
    if importlib.util.find_spec("ray") is None:
        raise InputError('--ray-workers needs Ray. Run pip install ".[ray]" in the checkout.')


def on_workers(
    start: Callable[[], Callable[[int], _Result]],
    jobs: Sequence[int],
    cluster: Cluster,
    *,
    gpus: int = 0,
) -> Generator[_Result, None, None]:
    """Yield each job's result, in any order. Each worker calls `start` once to get its function.

    The jobs of a worker that dies are done again, so doing one twice must be harmless.
    """
    # Ray reports a worker's death on stdout, which is kept for results.
    with redirect_stdout(sys.stderr), _connected(cluster) as ray:
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.execution_options.preserve_order = False
        workers = min(cluster.workers, len(jobs))
        tries = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(
            _AttemptCounter
        ).remote()
        results = ray.data.from_items(
            [{"job": job} for job in jobs], override_num_blocks=len(jobs)
        ).map_batches(
            _Actor,
            fn_constructor_args=(start, tries),
            batch_size=None,
            compute=ray.data.ActorPoolStrategy(size=workers),
            **_resources(ray.cluster_resources(), cluster, workers, gpus),
        )
        try:
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for packed in batch["result"]:
                    if isinstance(result := pickle.loads(bytes.fromhex(packed)), CrisisbenchError):
                        raise result
                    yield result
        except ray.exceptions.RayError as error:
            raise CrisisbenchError(
                f"Ray gave up with {type(error).__name__}. Its logs, under ray/ in the temporary "
                "folder, say why."
            ) from error


class _AttemptCounter:
    """Counts each job's attempts outside the workers, since Ray Data retries without end."""

    def __init__(self) -> None:
        self._tries: Counter[int] = Counter()

    def begin(self, job: int) -> int:
        self._tries[job] += 1
        return self._tries[job]


class _Actor:
    def __init__(self, start: Callable[[], Callable[[int], object]], tries: Any) -> None:
        self._start, self._tries = start, tries
        self._work: Callable[[int], object] | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        return {"result": [pickle.dumps(self._do(int(job))).hex() for job in batch["job"]]}

    def _do(self, job: int) -> object:
        import ray

        if ray.get(self._tries.begin.remote(job)) > _MAX_TRIES:
            return CrisisbenchError(
                f"Workers died {_MAX_TRIES} times on the same rows, as when memory runs out. "
                "Try fewer --ray-workers or a lower --batch-size."
            )
        # Errors go back as values: Ray would log a traceback, and its message may quote a post.
        try:
            self._work = self._work or self._start()
            return self._work(job)
        except CrisisbenchError as error:
            return error
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            return CrisisbenchError(
                f"A worker raised {type(error).__name__} at {place.filename}, line {place.lineno}. "
                "Check that every node has the same packages, or drop --ray-workers to see more."
            )


def _resources(
    present: dict[str, float], cluster: Cluster, workers: int, gpus_wanted: int
) -> dict[str, float]:
    gpus = cluster.gpus_per_worker
    if gpus is None:
        gpus = gpus_wanted if present.get("GPU") else 0
    if cluster.address:
        # That cluster may grow to fit.
        return {"num_cpus": 1, "num_gpus": gpus}
    if gpus * workers > present.get("GPU", 0):
        raise InputError(
            f"The workers need {gpus * workers:g} GPUs, and this machine has "
            f"{present.get('GPU', 0):g}. Lower --ray-workers or --gpus-per-worker."
        )
    # Ray holds a worker's threads to its share of the CPUs.
    return {"num_cpus": max(1, present["CPU"] // workers), "num_gpus": gpus}


@contextmanager
def _connected(cluster: Cluster) -> Iterator[Any]:
    host = (cluster.address or f"{_LOOPBACK}:0").rpartition(":")[0]
    on_this_machine = host in (_LOOPBACK, "localhost")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if on_this_machine:
        # Despite its name it holds on Linux too. Without it, Ray swaps 127.0.0.1 for the address
        # that faces a public DNS server, and listens there.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    if ray.is_initialized():
        yield ray
        return
    settings: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if on_this_machine:
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        settings["_node_ip_address"] = _LOOPBACK
    try:
        _start(ray, cluster, settings)
        yield ray
    finally:
        ray.shutdown()


def _start(ray: Any, cluster: Cluster, settings: dict[str, Any]) -> None:
    from unittest.mock import patch

    try:
        if cluster.address:
            ray.init(cluster.address, **settings)
            return
        cpus = max(cluster.workers, int(ray._private.utils.get_num_cpus()))
        # Even with the dashboard and usage statistics off, Ray's API server asks the metadata
        # services of three clouds where it is. Nothing here needs it, and no option leaves it out.
        with patch("ray._private.node.Node.start_api_server"):
            ray.init("local", num_cpus=cpus, include_dashboard=False, **settings)
    except (OSError, RuntimeError, ValueError, AttributeError) as error:
        what = f"reach the cluster at {cluster.address}" if cluster.address else "start a cluster"
        raise CrisisbenchError(f"Ray could not {what}: {error}") from error
