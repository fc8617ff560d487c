"""Batches on real worker processes, which get killed."""

import json
import os
import shutil
import sys
import time
from concurrent.futures import wait
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch

from gs_syncnoise import batch
from gs_syncnoise.jobs.cluster import worker_environment
from gs_syncnoise.jobs.pools import OneWorker
from tests.batches import QUICK, rows, scene, stamps

OUT = Path("out")
WATCH = """
import json, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    with open("sockets.log", "a") as log:
        print(json.dumps([event, host]), file=log)
    if host not in ("127.0.0.1", "::1"):
        raise PermissionError(host)

sys.addaudithook(watch)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, rabbit_file):
    """Every process started from here logs the addresses that it uses, and is kept from all but loopback."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(rabbit_file, "rabbit.ply")
    Path("sitecustomize.py").write_text(WATCH)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    Path("jobs.toml").write_text("seeds = [0, 1, 2, 3]\n" + QUICK + scene("a", "rabbit.ply", "red", "blue"))


@contextmanager
def started(*flags):
    command = [sys.executable, "-m", "gs_syncnoise.batch", "jobs.toml", "--device", "cpu", *flags]
    with Path("errors.log").open("w") as errors, psutil.Popen(command, stderr=errors) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, Path("errors.log").read_text()
        time.sleep(0.01)


def workers(process):
    return [child for child in process.children() if "spawn_main" in " ".join(child.cmdline())]


def scored():
    return list(OUT.glob("a/*.scores.json"))


@pytest.mark.slow
def test_a_cluster_on_loopback_loses_a_worker_and_ends_with_every_result():
    with started("--workers", "2") as process:
        until(scored, process)
        pair = workers(process)
        ports = [link.laddr for part in (process, *pair) for link in part.net_connections() if link.status == "LISTEN"]
        # The scheduler, and a nanny and a worker twice over. Any more would be HTTP.
        assert len(pair) == 2 and len(ports) == 5 and {address.ip for address in ports} == {"127.0.0.1"}
        pair[0].suspend()  # Whenever this catches it, it soon holds a step that it cannot finish.
        until(lambda: len(scored()) >= 7, process)
        pair[0].kill()
        assert process.wait(300) == 0
    assert [row["status"] for row in rows(OUT)] == ["done"] * 8 and len(list(OUT.glob("a/*.ply"))) == 8
    used = [json.loads(line) for line in Path("sockets.log").read_text().splitlines()]
    assert {host for _, host in used} <= {"127.0.0.1", "::1"} and ["socket.connect", "127.0.0.1"] in used


@pytest.mark.slow
def test_a_killed_batch_takes_its_worker_along_and_resumes_on_a_running_cluster():
    from distributed import LocalCluster

    with started() as process:
        until(lambda: len(scored()) >= 2, process)
        (worker,) = workers(process)
        process.kill()
    deadline = time.monotonic() + 60
    while worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    finished = {file: stamp for file, stamp in stamps(OUT).items() if file.suffix == ".ply" or file in scored()}
    assert 4 <= len(finished) < 16

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, memory_limit=0, **local) as cluster:
        assert batch.main(["jobs.toml", "--address", cluster.scheduler_address, "--device", "cpu", "--quiet"]) == 0
    assert [row["status"] for row in rows(OUT)] == ["done"] * 8 and finished.items() <= stamps(OUT).items()


def test_a_single_worker_that_dies_is_replaced():
    with closing(OneWorker()) as pool:
        wait([death := pool.submit(partial(os._exit, 1))])
        assert isinstance(death.exception(), pool.deaths)
        assert pool.submit(os.getpid).result() != os.getpid()


def test_each_worker_sees_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 5")
    assert [worker_environment(number, 3, None)["CUDA_VISIBLE_DEVICES"] for number in range(3)] == ["3", "5", "3"]
    assert "CUDA_VISIBLE_DEVICES" not in worker_environment(1, 2, "cuda:1")
