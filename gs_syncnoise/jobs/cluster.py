"""Several workers, on Dask's `distributed`."""

import logging
import os
import signal
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dask.config
import torch
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, Nanny, Scheduler, Security, SpecCluster, Worker

from gs_syncnoise.support.errors import InputError, RunError, first_line

_LOOPBACK = "127.0.0.1"
_CONFIG: dict[str, Any] = {
    "distributed.scheduler.allowed-failures": 0,  # The runner tries again itself, and says so.
    "distributed.scheduler.worker-ttl": None,  # A long call into a library can hold back a heartbeat.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ": {},  # It would give each worker one thread, and a slow malloc.
}


class _NoPages:
    """Even with no dashboard, every Dask server opens a port for plain HTTP."""

    http_server: Any

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        super().start_http_server(*arguments, **options)  # type: ignore[misc]
        self.http_server.stop()


class _Scheduler(_NoPages, Scheduler):
    pass


class _Worker(_NoPages, Worker):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl+C, the batch closes the cluster.
        super().__init__(*arguments, **options)


class Cluster:
    deaths: tuple[type[Exception], ...] = (KilledWorker,)

    def __init__(self, client: Client, closing: ExitStack) -> None:
        self._client, self._closing = client, closing
        self._executor = client.get_executor(pure=False)

    @staticmethod
    def at(address: str) -> "Cluster":
        """Someone's running cluster, by its address or scheduler file. Its keys come from Dask's own configuration."""
        closing = ExitStack()
        try:
            if "://" not in address and address.endswith(".json"):
                Path(address).stat()  # Dask would wait for it for ever.
                return Cluster(closing.enter_context(Client(scheduler_file=address, set_as_default=False)), closing)
            return Cluster(closing.enter_context(Client(address, set_as_default=False)), closing)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {first_line(error)}. Check --address, and the TLS keys in "
                "Dask's configuration."
            ) from error

    @staticmethod
    def local(count: int, device: str | None) -> "Cluster":
        """On loopback alone, with keys that exist only in memory. Given no host, Dask would probe an outside one."""
        with ExitStack() as closing:
            closing.enter_context(dask.config.set(_CONFIG))
            security = Security.temporary()
            server = {"host": _LOOPBACK, "protocol": "tls", "security": security, "dashboard": False}
            server["dashboard_address"] = f"{_LOOPBACK}:0"
            worker = server | {
                "worker_class": _Worker,
                "nthreads": 1,
                "memory_limit": 0,
                "silence_logs": logging.CRITICAL,
            }
            cluster = SpecCluster(
                {
                    number: {"cls": Nanny, "options": worker | {"env": worker_environment(number, count, device)}}
                    for number in range(count)
                },
                {"cls": _Scheduler, "options": server | {"port": 0}},
                security=security,
                silence_logs=logging.CRITICAL,
            )
            client = closing.enter_context(Client(closing.enter_context(cluster), set_as_default=False))
            return Cluster(client, closing.pop_all())

    def slots(self) -> int:
        """A cluster's workers come and go. With none, one step waits for the first."""
        try:
            return max(len(self._client.nthreads()), 1)
        except Exception as error:
            raise RunError(f"The scheduler was lost: {first_line(error)}. Run the batch again to go on.") from error

    def submit(self, task: Callable[[], Any]) -> Future[Any]:
        return self._executor.submit(task)

    def close(self) -> None:
        self._closing.close()


def worker_environment(number: int, count: int, device: str | None) -> dict[str, str]:
    """Each worker gets its share of the cores, and sees one GPU unless --device names which."""
    threads = str(max(CPU_COUNT // count, 1))
    environment = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
    environment["NUMBA_NUM_THREADS"] = threads
    if device in (None, "cuda") and (gpus := torch.cuda.device_count()):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = (
            visible.split(",")[number % gpus].strip() if visible else str(number % gpus)
        )
    return environment
