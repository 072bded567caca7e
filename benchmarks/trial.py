"""What a trial costs beside a bare init_process_group and all-reduce. The ranks use Gloo, on loopback."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, measure, within
from tests.rig import cli, tools

# It skips garbage collection and PyTorch's teardown, as the trial does. Both take time.
BARE = """
import gc
gc.disable()
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1))
dist.barrier()
os._exit(0)
"""
# PyTorch looks up a name for each connection, and a lost query costs 5 s. With only loopback, there is no name server.
ALONE = ["unshare", "--map-root-user", "--net", "sh", "-c"]
LAUNCHER = """
ip link set lo up
pids=
for rank in $(seq 0 $((WORLD_SIZE - 1))); do
  RANK=$rank LOCAL_RANK=$rank "$@" &
  pids="$pids $!"
done
for pid in $pids; do wait "$pid" || exit; done
"""


def beside_bare_ranks(folder: Path) -> Iterator[Row]:
    script = folder / "trial.py"
    script.write_bytes(subprocess.check_output([cli.PROGRAM, "trial", "--script"]))
    commands = (["python", "-c", BARE], [cli.PROGRAM, "trial", "--backend=gloo"], ["python", script, "--backend=gloo"])
    env = {"PATH": f"{tools.small_torch()}:{cli.ENV['PATH']}", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    measure(["python", "-c", "import torch"], runs=1, env=env)  # The first import compiles PyTorch's files.
    for size in (2, 16):
        env |= {"WORLD_SIZE": str(size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
        bare, full, alone = measure(*([*ALONE, LAUNCHER, "sh", *command] for command in commands), env=env)
        yield within(f"`trial`, {size} ranks", full, bare, 1.3)
        yield within(f"`trial --script`'s file, {size} ranks", alone, bare, 1.3)
