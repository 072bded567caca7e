"""Asks Slurm about its nodes and about the current allocation."""

import os
import re
from dataclasses import dataclass, field

from configcheck.errors import ConfigcheckError, did_you_mean
from configcheck.selectors import hostlist
from configcheck.system.programs import ProgramError, Programs
from configcheck.text.display import one_line
from configcheck.text.files import MIB

_GPUS = re.compile(r"(?:^|,)(?:gres[:/])?gpu(?::[^:,()]+)?:([0-9]{1,6})(?=[,(]|$)|(?:^|,)gpu\(CNT:([0-9]{1,6})\)")
_ALLOCATED = re.compile(r"\sNodes=(\S+) CPU_IDs=\S* Mem=\S* GRES=(\S*)")
# NODE STATE CODES in https://slurm.schedmd.com/sinfo.html. A busy node takes a job in its turn, and Slurm powers a
# node up (~ and #) for one. Any other state or suffix, such as * for a node that does not respond, takes none.
_TAKES_JOBS = re.compile(r"(idle|mixed|allocated|completing|planned|powered_down|powering_up|power_up)[-+~#]*")
_RESERVED = re.compile(r"(reserved|maint|(idle|mixed|allocated|completing)\$)[-+~#]*")
_RESERVATION_VARIABLES = ("SLURM_RESERVATION", "SBATCH_RESERVATION", "SALLOC_RESERVATION")


class SlurmError(ConfigcheckError):
    """One of Slurm's programs failed."""


@dataclass
class SlurmNode:
    gpus: int
    gpus_in_use: int
    state: str
    partitions: list[str] = field(default_factory=list)
    """The name of the default partition ends with *."""
    closed_partitions: list[str] = field(default_factory=list)
    """Those of them that are down, drained or inactive. Their nodes still show as idle."""

    @property
    def takes_jobs(self) -> bool:
        """A reserved node counts only for a caller who has named a reservation."""
        if _RESERVED.fullmatch(self.state):
            return any(map(os.environ.get, _RESERVATION_VARIABLES))
        return bool(_TAKES_JOBS.fullmatch(self.state))


def list_slurm_nodes(timeout: float) -> dict[str, SlurmNode]:
    columns = "--Format=NodeList:|,Partition:|,Gres:|,GresUsed:|,StateLong:|,Available:|"
    nodes: dict[str, SlurmNode] = {}
    for line in ask(["sinfo", "--noheader", "--Node", "--all", columns], timeout).splitlines():
        if len(cells := [cell.strip() for cell in line.split("|")]) >= 6:
            name, partition, offered, used, state, available = cells[:6]
            node = nodes.setdefault(name, SlurmNode(_gpus(offered), _gpus(used), state.lower()))
            node.partitions.append(partition)
            if available.startswith(("down", "drain", "inact")):
                node.closed_partitions.append(partition)
    return nodes


def nodes_in_partitions(partitions: str, timeout: float) -> list[str]:
    """The GPU nodes of a comma list of partitions. If Slurm lists no GPUs there, all of their nodes."""
    nodes, wanted = list_slurm_nodes(timeout), set(partitions.split(","))
    known = {name.removesuffix("*") for node in nodes.values() for name in node.partitions}
    if (missing := min(wanted - known, default=None)) is not None:
        raise ConfigcheckError(f'Slurm has no partition "{missing}" with nodes{did_you_mean(missing, known)}')
    members = [
        name for name, node in nodes.items() if any(each.removesuffix("*") in wanted for each in node.partitions)
    ]
    return [name for name in members if nodes[name].gpus] or members


def nodes_that_take_no_job(partitions: str | None, timeout: float) -> dict[str, str]:
    """Each with the reason. `partitions` is the comma list that the job goes to, if that is known."""
    closed = {}
    for name, node in list_slurm_nodes(timeout).items():
        usable = {each.removesuffix("*") for each in node.partitions if each not in node.closed_partitions}
        if not node.takes_jobs:
            closed[name] = node.state
        elif not usable or (partitions and usable.isdisjoint(partitions.split(","))):
            closed[name] = "its partition is not up"
    return closed


def nodes_in_use(timeout: float) -> set[str]:
    """Those on which jobs hold a GPU, or all CPUs."""
    nodes = list_slurm_nodes(timeout)
    return {name for name, node in nodes.items() if node.gpus_in_use or node.state.startswith("allocated")}


def allocated_gpus(timeout: float, job: str = "") -> dict[str, int]:
    """How many GPUs a job has on each of its nodes. The default is the current job."""
    details = ask(["scontrol", "--details", "--oneliner", "show", "job", job or os.environ["SLURM_JOB_ID"]], timeout)
    return {node: _gpus(gres) for nodes, gres in _ALLOCATED.findall(details) for node in hostlist.expand([nodes])}


def hides_unallocated_gpus(timeout: float) -> bool:
    return bool(re.search(r"(?im)^ConstrainDevices\s*=\s*yes", ask(["scontrol", "show", "config"], timeout)))


def _gpus(gres: str) -> int:
    """Counts the GPUs in a text such as gpu:h100:8(S:0-1),shard:32."""
    return sum(int(plain or counted) for plain, counted in _GPUS.findall(gres))


def ask(command: list[str], timeout: float) -> str:
    # These variables would change what the programs list, or how.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SINFO_", "SACCT_"))}
    try:
        result = Programs(64 * MIB).run(command, "", timeout, environment)
    except ProgramError as error:
        raise SlurmError(f"{command[0]} failed: {error}") from None
    if result.returncode:
        raise SlurmError(f"{command[0]} failed: {one_line(result.stderr.decode(errors='replace'))}")
    return result.stdout.decode(errors="replace")
