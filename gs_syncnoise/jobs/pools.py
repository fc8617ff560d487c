"""Where steps run. Even a single worker is a process of its own, so that its death does not end the batch."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.util import find_spec
from typing import Any, Protocol

import torch

from gs_syncnoise.support.errors import InputError


class Pool(Protocol):
    deaths: tuple[type[Exception], ...]
    """What a future raises if its worker died."""

    def slots(self) -> int: ...

    def submit(self, task: Callable[[], Any]) -> Future[Any]: ...

    def close(self) -> None: ...


def count_workers(workers: int | None, address: str | None, device: str | None) -> int:
    """By default, one for each GPU."""
    if address and workers:
        raise InputError("A cluster at --address has workers of its own. Leave out --workers.")
    if workers is not None and not 1 <= workers <= 256:
        raise InputError(f"--workers {workers} is out of range. Give 1 to 256.")
    count = workers or (max(torch.cuda.device_count(), 1) if device in (None, "cuda") else 1)
    if (address or count > 1) and not (find_spec("distributed") and find_spec("cryptography")):
        raise InputError('Several workers need Dask. Run pip install "gs-syncnoise[batch]", or pass --workers 1.')
    return count


def open_pool(workers: int, address: str | None, device: str | None) -> Pool:
    if workers == 1 and not address:
        return OneWorker()
    from gs_syncnoise.jobs.cluster import Cluster

    return Cluster.at(address) if address else Cluster.local(workers, device)


class OneWorker:
    deaths: tuple[type[Exception], ...] = (BrokenProcessPool,)

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)
        self._others = set(multiprocessing.active_children())

    def slots(self) -> int:
        return 1

    def submit(self, task: Callable[[], Any]) -> Future[Any]:
        try:
            return self._executor.submit(task)
        except BrokenProcessPool:
            self._start()
            return self._executor.submit(task)

    def close(self) -> None:
        for worker in set(multiprocessing.active_children()) - self._others:
            worker.kill()  # pycolmap answers a gentler signal with a stack trace.
        self._executor.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """A worker leaves Ctrl+C to its parent, and ends with it even if that is killed."""

    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
