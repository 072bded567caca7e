"""The `srun` transport: one Slurm step for each node, with the GPUs that a job would get there."""

import logging
import os
import re
from abc import abstractmethod
from collections.abc import Mapping

from configcheck.model.launchers import ALLOCATED_NODES
from configcheck.model.snapshot import NodeSnapshot
from configcheck.model.vendor import NVIDIA
from configcheck.transports import slurm
from configcheck.transports.base import Script, TransportError
from configcheck.transports.command import CommandTransport

log = logging.getLogger(__name__)

# A step inherits these from its job. They would give our one task a share of the node's GPUs, or label its output.
_LAYOUT = re.compile(r"SLURM_(NTASKS.*|NPROCS|(GPUS|TRES)_PER_TASK|(GPU|TRES)_BIND|LABELIO|STD(IN|OUT|ERR)MODE)")
_GPU_REQUEST = re.compile(r"SLURM_(GPUS|GPUS_PER_(NODE|SOCKET)|GRES)")
_TO_FIND_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
_NO_GPUS_SHOWN = b"No devices were found"
_NOT_STARTED = re.compile(r"Unable to allocate resources: (?!Invalid|Access|Requested node configuration)")
_FULL_NODE_SECONDS = 5
_USE_SSH = "use --via ssh, which needs no job"


class Srun(CommandTransport):
    program = "srun"

    def __init__(self, root: str, sudo: bool) -> None:
        super().__init__(root, sudo)
        self.caller = "" if sudo else "srun"

    def _srun(self, node: NodeSnapshot, *options: str) -> list[str]:
        place = ["--nodes=1", "--ntasks=1", f"--nodelist={node.name}", "--overlap", "--job-name=configcheck"]
        return ["srun", *place, "--export=ALL", "--mpi=none", "--quiet", *options, *self._shell]

    @abstractmethod
    def _why_no_gpus(self, node: NodeSnapshot) -> str:
        """Why the probe gets none of the node's GPUs. Empty if it gets some."""

    def run(self, node: NodeSnapshot, script: Script, timeout: float) -> bytes:
        output = super().run(node, script, timeout)
        # Under ConstrainDevices=yes, a healthy node would look as if its driver had lost every GPU.
        if _NO_GPUS_SHOWN in output and (why := self._why_no_gpus(node)):
            raise TransportError(f"Slurm hides the node's GPUs from the probe: {why}")
        return output


class StepsOfThisJob(Srun):
    """Inside an allocation."""

    def __init__(self, root: str, sudo: bool, timeout: float, job: str = "") -> None:
        super().__init__(root, sudo)
        try:
            self._gpus = slurm.allocated_gpus(timeout, job)
        except slurm.SlurmError as error:
            log.info("%s; each step inherits the job's request for GPUs", error)
            self._gpus = {}
        self._is_even = len(set(self._gpus.values())) == 1

    def command(self, node: NodeSnapshot, timeout: float) -> list[str]:
        # The job's own request may be a total over all nodes (--gpus), which a one-node step cannot have.
        if not (gpus := self._gpus.get(node.name)):
            return self._srun(node)
        # Slurm refuses a count per node that some other node of the job lacks.
        return self._srun(node, f"--gres=gpu:{gpus}" if self._is_even else f"--gpus={gpus}")

    def environment(self) -> Mapping[str, str]:
        replaced = any(self._gpus.values())
        return {ALLOCATED_NODES: os.environ.get("SLURM_JOB_NUM_NODES", "")} | {
            name: value
            for name, value in os.environ.items()
            if not (_LAYOUT.fullmatch(name) or (replaced and _GPU_REQUEST.fullmatch(name)))
        }

    def _why_no_gpus(self, node: NodeSnapshot) -> str:
        return "the job has no GPU there; ask for some with --gpus-per-node" if self._gpus.get(node.name) == 0 else ""


class StepsOfAnotherJob(StepsOfThisJob):
    """From outside a running job. Only its owner and root may start a step in it."""

    def __init__(self, root: str, sudo: bool, timeout: float, job_on: Mapping[str, str]) -> None:
        super().__init__(root, sudo, timeout, next(iter(job_on.values())).partition("+")[0])
        self._job_on = job_on

    def _srun(self, node: NodeSnapshot, *options: str) -> list[str]:
        job, _, part = self._job_on[node.name].partition("+")
        return super()._srun(node, f"--jobid={job}", *([f"--het-group={part}"] if part else []), *options)

    def environment(self) -> Mapping[str, str]:
        return {name: value for name, value in os.environ.items() if name in _TO_FIND_SLURM or "SLURM_" not in name}


class JobsOfOurOwn(Srun):
    """Outside an allocation, each probe is a short job that must not wait in the queue."""

    def __init__(self, root: str, sudo: bool, timeout: float, partition: str | None) -> None:
        super().__init__(root, sudo)
        self._partition = partition or os.environ.get("SLURM_PARTITION")
        self._nodes: dict[str, slurm.SlurmNode] = {}
        self._hides_gpus = False
        self._slurm_error = ""
        try:
            self._nodes = slurm.list_slurm_nodes(timeout)
            self._hides_gpus = any(node.gpus_in_use for node in self._nodes.values()) and slurm.hides_unallocated_gpus(
                timeout
            )
        except slurm.SlurmError as error:
            log.info("%s", error)
            self._slurm_error = str(error)

    def run(self, node: NodeSnapshot, script: Script, timeout: float) -> bytes:
        known = self._nodes.get(node.name)
        if known and known.state.endswith("~"):  # A job would power it up.
            raise TransportError("Slurm has powered the node down")
        if known and re.match(r"down|drain|fail|inval|future", known.state):
            raise TransportError(f"Slurm starts no job on the node, because it is {known.state}; {_USE_SSH}")
        if known and known.gpus_in_use and self._hides_gpus:
            raise TransportError(f"Slurm hides the node's GPUs from the probe: {self._why_no_gpus(node)}")
        try:
            return super().run(node, script, timeout)
        except TransportError as error:
            if not (known and _NOT_STARTED.search(str(error))):
                raise
            state = known.state if not known.takes_jobs else "busy"
            raise TransportError(
                f"the node is {state}, so Slurm did not start the probe; {_USE_SSH}, or run this inside a job there"
            ) from None

    def command(self, node: NodeSnapshot, timeout: float) -> list[str]:
        known = self._nodes.get(node.name)
        # Only a partition that shares CPUs starts a job on a full node, and it does so at once.
        is_full = known and (known.state.startswith("allocated") or not known.takes_jobs)
        patience = min(timeout / 2, _FULL_NODE_SECONDS) if is_full else timeout / 2
        options = [f"--immediate={max(1, int(patience))}", "--time=5"]
        partitions = known.partitions if known else []
        default = [name.removesuffix("*") for name in partitions if name.endswith("*")]
        own = [name for name in (self._partition or "").split(",") if name in default or name in partitions]
        if partition := ",".join(own or default or partitions) or self._partition:
            options.append(f"--partition={partition}")
        if known and known.gpus and not known.gpus_in_use:
            return self._srun(node, *options, f"--gres=gpu:{known.gpus}")
        # Slurm may mark a job without GPUs in these variables, and --idle would then look at no GPU.
        return self._srun(node, *options, "env", *(f"-u{name}" for name in NVIDIA.device_variables))

    def environment(self) -> Mapping[str, str]:
        """With --partition this may run inside another job, whose variables would make the probe one of its steps."""
        in_job = "SLURM_JOB_ID" in os.environ
        return {
            name: value
            for name, value in os.environ.items()
            if name in _TO_FIND_SLURM
            or not (name.startswith("SLURM_") if in_job else _LAYOUT.fullmatch(name) or _GPU_REQUEST.fullmatch(name))
        }

    def _why_no_gpus(self, node: NodeSnapshot) -> str:
        known = self._nodes.get(node.name)
        return (
            f"other jobs are using them; {_USE_SSH}, or try again later"
            if known and known.gpus_in_use
            else self._slurm_error
        )


def srun_transport(root: str, sudo: bool, timeout: float, partition: str | None) -> Srun:
    if "SLURM_JOB_ID" in os.environ and not partition:
        return StepsOfThisJob(root, sudo, timeout)
    return JobsOfOurOwn(root, sudo, timeout, partition)
