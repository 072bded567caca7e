"""What the launcher and COMMAND say about this rank."""

from __future__ import annotations

import itertools
import os
import re
import shutil
import socket
import subprocess
import zlib
from collections.abc import Sequence
from contextlib import suppress

from configcheck.trial.steps import (
    Place,
)
from configcheck.trial.verdict import (
    CannotRun,
)

# The variables for a rank, the number of ranks, and the rank on its node. The launcher nearest to the rank is first.
LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
    ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
)
_RANKS_ON_NODE = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_PYTHON = re.compile(r"(.*/)?python[\d.]*")


def find_place() -> Place:
    env = {name: value.strip() for name, value in os.environ.items() if value.strip()}
    if "SLURM_JOB_ID" in env and "SLURM_STEP_ID" not in env:
        env.pop("SLURM_NTASKS", None)  # A batch script is one process, however many tasks it may start.

    def number(name: str, low: int, high: int) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", env[name]) or not low <= int(env[name]) <= high:
            raise CannotRun(f'{name} is "{env[name][:40]}", and must be a number from {low} to {high}')
        return int(env[name])

    rank, size = 0, 1
    launchers = [names for names in LAUNCHERS if names[0] in env and names[1] in env]
    if launchers:
        size = number(launchers[0][1], 1, 1 << 20)
        rank = number(launchers[0][0], 0, size - 1)
    elif env.get("WORLD_SIZE", "1") != "1" or env.get("RANK", "0") != "0":
        raise CannotRun("only one of RANK and WORLD_SIZE is set; start the trial with torchrun, srun or mpirun")
    local_rank = next((number(names[2], 0, 1 << 20) for names in launchers if names[2] in env), rank)
    by_srun = "SLURM_STEP_ID" in env and env.get("SLURM_PROCID") == str(rank)
    node = env.get("NODE_NAME") or (by_srun and env.get("SLURMD_NODENAME")) or socket.gethostname()

    address = env.get("MASTER_ADDR", "")
    is_own_step = by_srun and env.get("SLURM_STEP_NUM_TASKS") == str(size)  # And not one of mpirun's daemons.
    if not address and size > 1:
        nodes = env.get("SLURM_STEP_NODELIST" if is_own_step else "SLURM_JOB_NODELIST", "")
        if str(size) in map(env.get, _RANKS_ON_NODE) or (is_own_step and env.get("SLURM_STEP_NUM_NODES") == "1"):
            address = "127.0.0.1"
        elif nodes:
            address = _first_slurm_node(nodes)
        else:
            raise CannotRun("MASTER_ADDR is not set; set it to the host of rank 0, as in mpirun -x MASTER_ADDR=HOST")
    # Jobs that share a node get different ports, below NCCL's own 28028 and those that Linux hands out.
    job = "".join(env.get(name, "") for name in ("SLURM_JOB_ID", "SLURM_STEP_ID" if is_own_step else "PMIX_NAMESPACE"))
    port = number("MASTER_PORT", 1, 65535) if "MASTER_PORT" in env else 20000 + zlib.crc32(job.encode()) % 8000
    return Place(rank, size, local_rank, node, address, port, env.get("TORCHELASTIC_USE_AGENT_STORE") == "True")


def _first_slurm_node(hostlist: str) -> str:
    name = re.sub(r"\[(\d+)[^]]*\]", r"\1", hostlist).split(",")[0]
    with suppress(OSError, UnicodeError):
        socket.getaddrinfo(name, None)
        return name
    with suppress(OSError, subprocess.SubprocessError):  # Slurm's name for a node need not be a host's name.
        said = subprocess.run(["scontrol", "show", "node", name], input=b"", capture_output=True, timeout=10).stdout
        if found := re.search(rb"NodeAddr=(\S+)", said):
            return found[1].decode()
    return name


def find_python(command: Sequence[str], usual: str | None) -> list[str]:
    """The words that start the job's Python: the one in COMMAND, or in its script's first line, or else `usual`."""
    words = list(command)
    if words and (program := shutil.which(words[0])) and not program.endswith("/configcheck"):
        with suppress(OSError), open(program, "rb") as file:
            if (first := file.readline(256)).startswith(b"#!"):
                words += os.fsdecode(first[2:]).split()
    for index, word in enumerate(words):
        if _PYTHON.fullmatch(word) and (python := shutil.which(word)):
            return [python, *itertools.takewhile(re.compile(r"-[BEIOPSbsu]+").fullmatch, words[index + 1 :])]
    if not usual:
        raise CannotRun("the trial needs the job's Python and PyTorch, and there is no Python in COMMAND or on PATH")
    return [usual]
