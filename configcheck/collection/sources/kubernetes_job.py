"""`--job [NS/]NAME`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from configcheck.collection.job.pod_logs import PodLog, logs_of, read_logs
from configcheck.collection.job.pod_notes import is_replaced, notes_on
from configcheck.collection.job.pods import JobPods, find_job
from configcheck.collection.request import Request
from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected
from configcheck.collection.sources.job import EARLIER_TRY, OfJob
from configcheck.collection.sources.live import NODE_IS_GONE
from configcheck.errors import ConfigcheckError, NoNodesError
from configcheck.kube.pod_states import Json, container_statuses, is_sidecar, last_failure
from configcheck.kube.workloads import Workload, uses_gpus, workloads_in
from configcheck.logs.joining import with_logs
from configcheck.logs.reader import LogReader
from configcheck.model.facts import Fact, Unknown
from configcheck.model.snapshot import Snapshot, WorkloadSnapshot
from configcheck.parsers.base import Scope, Wanted
from configcheck.parsers.registry import parsers_in
from configcheck.selectors import hostlist


class KubernetesJob(OfJob):
    @property
    def lists_pods(self) -> bool:
        return True

    @cached_property
    def _job(self) -> JobPods:
        if self.targets.via in ("local", "srun"):
            raise ConfigcheckError(
                f'--via {self.targets.via} cannot reach pods, and "{self.request.job}" is no Slurm job ID'
            )
        return find_job(self.connection.cluster(), self.request.job)

    @cached_property
    def _newest(self) -> str:
        return max(str(pod["metadata"]["creationTimestamp"]) for pod in self._job.pods)

    @cached_property
    def _ranks(self) -> list[Workload]:
        """A launcher or a head that asks for no GPU is no rank, unless no pod of the job asks for one."""
        pods, container = self._job.pods, self.targets.container
        if container and not any(each["name"] == container for pod in pods for each in pod["spec"]["containers"]):
            raise ConfigcheckError(f'no pod of {self._job.title} has a container "{container}"')
        with_gpus = [pod for pod in pods if container or any(map(uses_gpus, pod["spec"]["containers"]))]
        return [each for pod in with_gpus or pods for each in workloads_in(pod, container, frozenset(), is_named=True)]

    def _request_for_nodes(self) -> Request:
        if not self._ranks:
            why = "".join(f" {note.text}" for note in notes_on(self._job.pods, self._newest)[:2])
            raise NoNodesError(f"no rank of {self._job.title} has a node, so there is nothing to read.{why}")
        names = sorted({each.node for each in self._ranks}, key=hostlist.natural_order)
        pods = sorted({f"{each.container.namespace}/{each.container.pod}" for each in self._ranks})
        return replace(self.request, names=names, pods=pods)

    def observe(self, selected: Selected, wanted: Wanted, progress: Progress | None = None) -> Snapshot:
        snapshot = self._observe_nodes(selected, wanted, progress)
        gone = {node.name for node in snapshot.nodes if node.error == NODE_IS_GONE}
        not_ready = {name for name, node in selected.kube_nodes.items() if node.not_ready}
        notes = notes_on(self._job.pods, self._newest, gone, not_ready)
        if not (self.targets.workloads and (parsers := parsers_in(Scope.WORKLOAD, wanted.facts))):
            return replace(snapshot, notes=notes)
        nodes = {node.name: node for node in snapshot.nodes}
        for rank in self._ranks:  # A node that is gone or NotReady was not asked for its pods.
            node, name = nodes[rank.node], str(rank.container)
            if all(workload.name != name for workload in node.workloads):
                unknown: Fact = Unknown(rank.stopped or node.why_workloads_unknown or "the pod has just been deleted")
                node.workloads.append(WorkloadSnapshot(name, {each.name: unknown for each in parsers}, rank.job))
        earlier = {pod["metadata"]["name"] for pod in self._job.pods if is_replaced(pod, self._newest)}
        names = {str(rank.container) for rank in self._ranks if rank.job and rank.container.pod in earlier}
        for node in snapshot.nodes:
            node.workloads = [replace(w, job=w.job + EARLIER_TRY) if w.name in names else w for w in node.workloads]
        reader = LogReader()
        logs = [
            log for pod in self._job.pods if pod["spec"].get("nodeName") not in (None, *gone) for log in self._logs(pod)
        ]
        notes += read_logs(self.connection.cluster(), logs, reader, self.targets.parallel)
        return with_logs(replace(snapshot, notes=notes), reader)

    @cached_property
    def _ranks_in(self) -> dict[str, list[str]]:
        containers: dict[str, list[str]] = {}
        for rank in self._ranks:
            containers.setdefault(rank.container.pod, []).append(rank.container.name)
        return containers

    def _logs(self, pod: Json) -> Iterator[PodLog]:
        """An init container that has failed may be a test of NCCL, such as the trial."""
        names = ranks = self._ranks_in.get(pod["metadata"]["name"], [])
        if not self.targets.container:
            statuses = container_statuses(pod)
            steps = (each["name"] for each in pod["spec"].get("initContainers", ()) if not is_sidecar(each))
            failed = [name for name in steps if name not in ranks and last_failure(statuses.get(name, {}))]
            names = failed + (ranks or [each["name"] for each in pod["spec"]["containers"]])
        for name in names:
            yield from logs_of(pod, name, is_rank=name in ranks, is_replaced=is_replaced(pod, self._newest))
