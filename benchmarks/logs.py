"""Reading the log of a large job."""

import json
import random
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from benchmarks.measure import Row, measure, within
from tests.rig import cli

RANKS, GPUS, SIZE = 1024, 8, 10**9
ODD_HOST = "gpu-0077"


def _start(rank: int) -> Iterator[str]:
    """What a rank of NCCL 2.27 prints as it starts, with the formats of its source."""
    node, gpu = divmod(rank, GPUS)
    comm = f"comm 0x55d0{rank:04x}a0 rank {rank} nranks {RANKS} cudaDev {gpu} nvmlDev {gpu} busId 1b000 commId 0x5f3c"
    is_odd = _host(rank) == ODD_HOST
    ports = " ".join(f"[{n}]mlx5_{n}:1/IB" for n in range(GPUS - is_odd))
    yield "NCCL_SOCKET_IFNAME set by environment to eth0"
    yield f"Bootstrap: Using eth0:10.0.0.{node}<0>"
    yield "cudaDriverVersion 12080"
    yield "NCCL version 2.27.7+cuda12.9"
    yield "NET/Plugin: Could not find: libnccl-net.so. "
    yield f"NET/IB : Using {ports} [RO]; OOB eth0:10.0.0.{node}<0>"
    yield "Using network IB"
    yield f"ncclCommInitRankConfig {comm} - Init START"
    yield f"comm 0x55d0{rank:04x}a0 rank {rank} nRanks {RANKS} nNodes {RANKS // GPUS} localRanks 8 localRank {gpu}"
    yield f"ncclCommInitRankConfig {comm} - Init COMPLETE"


def _host(rank: int) -> str:
    return f"gpu-{rank // GPUS:04}"


def _record(rank: int, text: str, level: str = "NCCL INFO") -> str:
    pid = 4000 + rank % GPUS
    return f"{rank:4}: {_host(rank)}:{pid}:{pid + 90} [{rank % GPUS}] {level} {text}\n"


def _usual(chance: random.Random, rank: int, step: int) -> str:
    """A third each: collectives as NCCL_DEBUG_SUBSYS=COLL logs them, channels, and the program's own lines."""
    if (kind := chance.randrange(3)) == 0:
        buffers = f"sendbuff 0x7f{step:010x} recvbuff 0x7f{step:010x}"
        return _record(
            rank, f"AllReduce: opCount {step:x} {buffers} count 1048576 datatype 7 op 0 root 0 [nranks=1024]"
        )
    if kind == 1:
        ends = f"{rank}[{rank % GPUS}] -> {chance.randrange(RANKS)}[{rank % GPUS}]"
        return _record(rank, f"Channel {step % 16:02}/0 : {ends} [send] via NET/IB/{rank % GPUS}/GDRDMA")
    return f"{rank:4}: step {step} | loss {chance.random():.6f} | lr 3.0e-04 | grad norm {chance.random():.4f}\n"


def _flood(chance: random.Random, rank: int, step: int) -> str:
    text = f"NET/IB : mlx5_{rank % GPUS}:1 Got non-fatal async event: port error(10)"
    return _record(rank, text, "transport/net_ib.cc:230 NCCL WARN")


def _restarts(chance: random.Random, rank: int, step: int) -> str:
    """One line in five is of a rank's start, as in the public logs that we have."""
    if step % 50:
        return _usual(chance, rank, step)
    return "".join(_record(rank, text) for text in _start(rank))


def _communicators(chance: random.Random, rank: int, step: int) -> str:
    """A rank joins a new communicator in every hundred lines."""
    if step % 100:
        return _usual(chance, rank, step)
    lines = (text.replace("0x5f3c", f"0x{step:x}") for text in list(_start(rank))[-4:])
    return "".join(_record(rank, text).replace(" [", f"{step} [", 1) for text in lines)


def _write(path: Path, line: Callable[[random.Random, int, int], str]) -> Path:
    chance = random.Random(0)
    starts = zip(*([_record(rank, text) for text in _start(rank)] for rank in range(RANKS)), strict=True)
    with path.open("w") as file:
        size = file.write("".join(record for records in starts for record in records))
        for step in count():
            if (size := size + file.write(line(chance, chance.randrange(RANKS), step))) >= SIZE:
                break
    return path


def one_gigabyte(folder: Path) -> Iterator[Row]:
    kinds = {
        "a log of 1 GB from 1,024 ranks": _usual,
        "1 GB in which they keep making communicators": _communicators,
        "1 GB in which they start again and again": _restarts,
        "1 GB of one warning from each": _flood,
    }
    for work, line in kinds.items():
        log, answer = _write(folder / "job.log", line), folder / "answer.json"
        # Given /dev/null as its output, grep stops at the first match.
        grep = ["sh", "-c", f"grep -c NCCL {log} > {folder}/count"]
        ours, greps = measure([cli.PROGRAM, "explain", "--from", log, "-o", answer], grep)
        leads = json.loads(answer.read_text())["opening"]["leads"]
        if not any([place["node"] for place in lead["where"]] == [ODD_HOST] for lead in leads):
            raise RuntimeError(f"{ODD_HOST} lacks an adapter, and was not named: {leads}")
        yield within(f"`explain --from` on {work}, beside `grep -c NCCL`", ours, greps, 10)
        yield Row("its memory", f"{ours.mebibytes:.0f} MiB", "", "", "200 MiB or less", ours.mebibytes <= 200)
