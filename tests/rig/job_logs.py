"""Jobs' logs, put together from what the real libnccl wrote. Lines that need a GPU follow the formats of its source."""

import configcheck
from tests.rig.nccl import logs

RELEASE = "2.27.7"
_OF_STAND_INS = ("ibv_alloc_pd", "Failed to find CUDA library")


def real(setup, host="gpu-1", release=RELEASE):
    """One rank's log on that host, whose number is the end of its address."""
    lines = logs.written(release)[setup].splitlines(keepends=True)
    text = "".join(line for line in lines if not any(mark in line for mark in _OF_STAND_INS))
    return text.replace(f"{logs.HOST}:", f"{host}:").replace(
        f"{logs.ADDRESS}<0>", f"10.0.0.{host.rpartition('-')[2]}<0>"
    )


def job(*setups, release=RELEASE):
    """gpu-1 has the first setup, and so on. Their lines take turns, as in a launcher's output."""
    ranks = [real(setup, f"gpu-{n}", release).splitlines(keepends=True) for n, setup in enumerate(setups, 1)]
    return "".join(lines[at] for at in range(max(map(len, ranks))) for lines in ranks if at < len(lines))


def info(host, text, pid=70):
    return f"{host}:{pid}:{pid} [0] NCCL INFO {text}\n"


def warn(host, text, pid=70, time=""):
    return f"\n{time and f'[{time}] '}{host}:{pid}:99 [0] misc/socket.cc:50 NCCL WARN {text}\n"


def step(host, rank, size, event, pid=70, identity="0x5f3c"):
    comm = f"comm 0x55d0 rank {rank} nranks {size} cudaDev 0 nvmlDev 0 busId 1b000 commId {identity}"
    return info(host, f"ncclCommInitRank {comm} - Init {event}", pid)


def started(size, network="IB", pid=70, identity="0x5f3c"):
    """A rank on each of `size` hosts, up to the end of its start."""
    lines = []
    for rank in range(size):
        host = f"gpu-{rank + 1}"
        lines += [info(host, f"Bootstrap: Using eth0:10.0.0.{rank + 1}<0>", pid)]
        lines += [info(host, "NCCL version 2.27.7+cuda12.9", pid), info(host, f"Using network {network}", pid)]
        lines += [step(host, rank, size, event, pid, identity) for event in ("START", "COMPLETE")]
    return "".join(lines)


def explained(*paths):
    return configcheck.explain(configcheck.Targets(snapshot=list(paths)))


def choices(*paths):
    """By node: each choice that is known."""
    return {
        workload.node: {name: choice.value for name, choice in group.choices.items() if choice.value}
        for group in explained(*paths).groups
        for workload in group.workloads
    }


def nodes_of(lead):
    return [place.node for place in lead.where]
