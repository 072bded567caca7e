"""Stands for the job's Python. It runs the real PyTorch, with the fault that FAULT names.

With LIBNCCL, the CPU stands for the GPU, and Gloo carries NCCL's data. The real libnccl chooses, and logs.
"""

import gc
import os
import runpy
import signal
import sys

gc.disable()  # PyTorch then loads sooner.

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

all_reduce, barrier, new_group, ones = dist.all_reduce, dist.barrier, dist.new_group, torch.ones
FAULTS = {
    "wrong sum": lambda values: values[-1:].add_(1),
    "crash": lambda values: os.kill(os.getpid(), signal.SIGKILL),
    "kill the child": lambda values: os.killpg(0, signal.SIGKILL),
    "stop the rank": lambda values: (os.kill(RANK, signal.SIGTERM), signal.pause()),
}
RANK = os.getppid()


def faulty_all_reduce(values, group):
    all_reduce(values, group=group)
    if fault := FAULTS.get(os.environ.get("FAULT")):
        fault(values)


class KillsAfterItsReport(dist.TCPStore):
    def add(self, key, amount):
        total = super().add(key, amount)
        if key.endswith("/reported"):
            os.kill(RANK, signal.SIGKILL)
        return total


def start_nccl(backend, timeout):
    assert backend == "nccl"
    ask = runpy.run_path(os.path.join(os.path.dirname(os.path.realpath(__file__)), "../rig/nccl/ask.py"))
    nccl = ask["Nccl"](os.environ["LIBNCCL"])
    if os.environ.get("NCCL_SOCKET_IFNAME") == "eth9":
        raise RuntimeError(f"NCCL error {nccl.interface()}")
    log = ask["answer"](nccl, {"ask": "start", "env": {}, "until": r"Using network \S+\n"})["log"]
    print(log[: log.index("\n", log.index("Using network"))], flush=True)
    return new_group(backend="gloo", timeout=timeout)


dist.all_reduce = faulty_all_reduce
if os.environ.get("FAULT") == "kill the rank late":
    dist.TCPStore = KillsAfterItsReport
if "LIBNCCL" in os.environ:
    torch.cuda.init, torch.cuda.set_device, torch.cuda.device_count = lambda: None, lambda index: None, lambda: 8
    torch.ones = lambda size, device: ones(size)
    torch.full = lambda size, value, dtype, device: ones(256, dtype=dtype) * value
    dist.new_group, dist.barrier = start_nccl, lambda group=None, device_ids=None: barrier(group)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
