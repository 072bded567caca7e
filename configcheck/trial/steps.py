"""The part of a trial that runs in the job's Python. It imports nothing of ours."""

from __future__ import annotations

import gc
import importlib
import json
import os
import re
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

STEPS = ("import", "GPU", "rendezvous", "Gloo group", "NCCL start", "small all-reduce", "large all-reduce")
IMPORT, GPU, RENDEZVOUS, GLOO, NCCL, SMALL, LARGE = STEPS
LARGE_BYTES = {"nccl": 256 << 20, "gloo": 4 << 20}
STEPS_FILE = os.path.abspath(__file__)
EVENT, AS_CHILD = "\0trial ", "--as-child"
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|KEY", re.IGNORECASE)


class Place(NamedTuple):
    """What the launcher told this rank."""

    rank: int
    size: int
    local_rank: int
    node: str
    address: str
    port: int
    has_agent: bool
    """torchrun's agent serves the store. Otherwise rank 0 does, on the port that the job will use next."""


def without_secrets(text: str) -> str:
    secrets = [value for name, value in os.environ.items() if len(value) >= 8 and _SECRET_NAME.search(name)]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return re.sub(r"://[^/@\s]+@", "://***@", text)


def _tell(**event: object) -> None:
    """On the same pipe as NCCL's log, so that a warning always arrives before the error that it explains."""
    os.write(1, f"\n{EVENT}{json.dumps(event)}\n".encode())


def _fail(error: BaseException, **more: object) -> None:
    text = without_secrets(f"{type(error).__name__}: {error}").partition("Exception raised from")[0]
    _tell(state="failed", cause=" ".join(text.split())[:600], **more)


def _open_store(dist: Any, place: Place, serve: bool, limit: timedelta) -> Any:
    if not place.address:
        return dist.HashStore()
    while not serve:  # PyTorch would try again too, but more slowly, and would not say why.
        try:
            socket.create_connection((place.address, place.port), 3).close()
            break
        except OSError as error:
            _tell(unreachable=error.strerror or str(error))
            time.sleep(0.05 + place.size / 1000)
    _tell(unreachable="")
    without_libuv = os.environ.get("USE_LIBUV") == "0" and "use_libuv" in dist.TCPStore.__init__.__doc__
    more = {"use_libuv": False} if without_libuv else {}
    return dist.TCPStore(place.address, place.port, is_master=serve, timeout=limit, wait_for_workers=False, **more)


def _do_steps(torch: Any, place: Place, backend: str, limit: timedelta, wait_for_all: Callable[[], str]) -> None:
    dist, device, group = torch.distributed, "cpu", None
    torch.set_num_threads(1)

    def all_reduce(size: int, device: str, group: Any) -> float:
        values = torch.full((size // 4,), place.rank % 8 + 1, dtype=torch.float32, device=device)
        values[0].item()  # Reading a value waits for the GPU.
        started = time.perf_counter()
        dist.all_reduce(values, group=group)
        values[0].item()
        seconds = time.perf_counter() - started
        expected = sum(rank % 8 + 1 for rank in range(place.size))
        for found in (values.min().item(), values.max().item()):
            if found != expected:
                raise ValueError(f"the result is wrong: a sum is {found:g}, and must be {expected}")
        return seconds

    if backend == "nccl":
        _tell(step=GPU)
        torch.cuda.init()
        index = place.local_rank % torch.cuda.device_count()
        torch.cuda.set_device(index)
        device = f"cuda:{index}"
        torch.ones(1, device=device).add(1).item()
    _tell(step=RENDEZVOUS)
    prefix = wait_for_all()
    store = dist.PrefixStore(f"{prefix}group", _open_store(dist, place, False, limit))
    _tell(step=GLOO)
    dist.init_process_group("gloo", store=store, rank=place.rank, world_size=place.size, timeout=limit)
    dist.barrier()
    if backend == "nccl":
        _tell(step=NCCL)
        group = dist.new_group(backend="nccl", timeout=limit)
        dist.barrier(group=group, device_ids=[index])
    _tell(step=SMALL)
    all_reduce(1024, device, group)
    _tell(step=LARGE)
    if backend == "nccl":
        all_reduce(LARGE_BYTES[backend], device, group)  # NCCL opens more connections for its first large message.
    _tell(seconds=all_reduce(LARGE_BYTES[backend], device, group), state="passed")


def _be_child(given: str) -> None:
    """Starts the steps, and then answers each request on stdin, which is a socket, with a call to the store."""
    fields, backend, timeout = json.loads(given)
    place, limit = Place(*fields), timedelta(seconds=timeout + 60)  # Our own time limit must come first.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    gc.disable()  # PyTorch then loads sooner.
    try:
        torch = importlib.import_module("torch")
        if not importlib.import_module("torch.distributed").is_available():
            raise ModuleNotFoundError("this PyTorch is built without torch.distributed", name="torch")
    except Exception as error:
        _fail(error, no_torch=isinstance(error, ModuleNotFoundError) and error.name in ("torch", "torch.distributed"))
        return
    _tell(step=RENDEZVOUS)
    start, starter = os.pipe()
    if not (worker := os.fork()):
        os.dup2(start, 0)  # The first process must see stdin close when the second ends.
        try:
            _do_steps(torch, place, backend, limit, lambda: os.read(start, 256).decode())
        except Exception as error:
            _fail(error)
        time.sleep(limit.total_seconds())  # If it ended now, the others would fail too, and hide the cause.
        return
    _tell(worker=worker)
    threading.Thread(target=lambda: _tell(ended=os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))).start()
    try:
        store = _open_store(torch.distributed, place, place.rank == 0 and not place.has_agent, limit)
    except Exception as error:
        _fail(error, step=RENDEZVOUS)
        store = None
    with open(0, "w", buffering=1) as file:
        for number, method, *arguments in map(json.loads, sys.stdin):
            try:
                call = (lambda text: os.write(starter, text.encode())) if method == "start" else getattr(store, method)
                result = call(*arguments)
                answer = [number, True, result.decode() if isinstance(result, bytes) else result]
            except Exception:
                answer = [number, False, None]
            print(json.dumps(answer), file=file)


if __name__ == "__main__" and sys.argv[1:2] == [AS_CHILD]:
    _be_child(sys.argv[2])
    os._exit(1)
