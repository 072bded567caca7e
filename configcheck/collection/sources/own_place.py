"""`--via local` and `srun`. By default they read the place where they run, with the caller as its one workload."""

import os
import socket
from abc import abstractmethod

from configcheck.collection.request import Request
from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected
from configcheck.collection.sources.live import Live
from configcheck.collection.ways.probe import NodeAlone, NodeAndWorkloads
from configcheck.collection.ways.route import Survey, Way
from configcheck.errors import ConfigcheckError
from configcheck.model.snapshot import Snapshot
from configcheck.parsers.base import Wanted
from configcheck.rules.gpu.gpu_sharing import TASK_GPUS
from configcheck.selectors import hostlist
from configcheck.transports.base import Transport
from configcheck.transports.command import Local

_ALLOCATION_NODES = "SLURM_JOB_NODELIST"


class OwnPlace(Live):
    def check_options(self) -> None:
        if self.targets.workloads and self.targets.workloads_via == "exec":
            raise ConfigcheckError(
                f"--workloads-via exec reads Kubernetes pods, so it does not go with --via {self.via}"
            )

    def ways(self, survey: Survey) -> list[Way]:
        transport = survey.transport(self._open)
        if survey.workload_parsers and self.targets.workloads_via == "node":
            return [NodeAndWorkloads(survey, lambda node: transport)]
        if self.targets.workloads and not transport.caller:
            for node in survey.nodes:
                node.ignored = f"--via {self.via} with --sudo has no workload; --workloads-via node reads the node's"
        return [NodeAlone(survey, lambda node: transport, with_caller=bool(transport.caller))]

    @abstractmethod
    def _open(self) -> Transport: ...


class ViaLocal(OwnPlace):
    via = "local"

    @classmethod
    def is_implied(cls, request: Request) -> bool:
        return bool(request.root) and not request.names_nodes

    def check_options(self) -> None:
        if len(self.request.names) > 1 or self.targets.selector or self.targets.all_nodes or self.request.pods:
            raise ConfigcheckError("--via local checks this machine only, so it takes no list of nodes or pods")
        super().check_options()

    def own_nodes(self) -> list[str]:
        try:
            with open(os.path.join(self.request.root or "/", "proc/sys/kernel/hostname"), errors="replace") as file:
                return [file.readline(253).strip() or socket.gethostname()]
        except OSError:
            return [socket.gethostname()]

    def _open(self) -> Transport:
        return Local(self.request.root, self.targets.sudo)


class ViaSrun(OwnPlace):
    via = "srun"
    takes_partition = True

    @classmethod
    def is_implied(cls, request: Request) -> bool:
        return bool(request.targets.partition) or (not request.names_nodes and _ALLOCATION_NODES in os.environ)

    def check_options(self) -> None:
        super().check_options()
        if self.targets.selector or self.targets.all_nodes:
            raise ConfigcheckError(
                "--via srun takes --node, --partition, or the nodes of the allocation that it runs in"
            )

    def own_nodes(self) -> list[str]:
        return hostlist.expand([os.environ.get(_ALLOCATION_NODES, "")])

    def closed_nodes(self) -> dict[str, str]:
        """Inside an allocation, the job has its nodes already, whatever state they are in now."""
        from configcheck.transports.slurm import SlurmError, nodes_that_take_no_job

        if self.targets.partition or "SLURM_JOB_ID" in os.environ:
            return super().closed_nodes()
        try:
            return nodes_that_take_no_job(None, self.targets.timeout)
        except SlurmError:
            return {}  # Each probe is a job, so only a node that takes jobs can be read.

    def busy_nodes(self, selected: Selected) -> set[str]:
        from configcheck.transports.slurm import nodes_in_use

        is_own_allocation = "SLURM_JOB_ID" in os.environ and not self.targets.partition
        return set() if is_own_allocation else nodes_in_use(self.targets.timeout)

    def tasks_share_a_node(self) -> bool:
        from configcheck.collection.slurm_tasks import has_several_tasks_on_a_node

        return not self.targets.partition and has_several_tasks_on_a_node(os.environ)

    def observe(self, selected: Selected, wanted: Wanted, progress: Progress | None = None) -> Snapshot:
        from configcheck.collection.slurm_tasks import with_task_gpus

        snapshot = super().observe(selected, wanted, progress)
        if TASK_GPUS not in wanted.facts:
            return snapshot
        return with_task_gpus(snapshot, self.request.root, self.targets.timeout)

    def _open(self) -> Transport:
        from configcheck.transports.srun import JobsOfOurOwn, StepsOfAnotherJob, srun_transport

        how = (self.request.root, self.targets.sudo, self.targets.timeout)
        if self.request.steps_of:
            return StepsOfAnotherJob(*how, self.request.steps_of)
        return JobsOfOurOwn(*how, None) if self.request.job else srun_transport(*how, self.targets.partition)
