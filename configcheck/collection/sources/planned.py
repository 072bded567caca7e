"""`-f`: the containers of a job that has not started, on the nodes of another source that the job could get."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected, Source
from configcheck.errors import ConfigcheckError, NoNodesError
from configcheck.jobs.candidates import is_candidate, why_no_candidate
from configcheck.jobs.claims import serves_plain_requests
from configcheck.jobs.job import Job, read_job
from configcheck.jobs.manifest import Manifest
from configcheck.jobs.node_kind import FACTS
from configcheck.jobs.planned import PlannedWorkloads
from configcheck.jobs.pods import PodGroup
from configcheck.jobs.stand_ins import stand_ins_for
from configcheck.kube.nodes import list_nodes
from configcheck.kube.resource_slices import WHOLE_GPU, is_device_resource, list_gpu_devices
from configcheck.kube.resources import GPU
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import NodeSnapshot, Snapshot
from configcheck.parsers.base import Wanted
from configcheck.parsers.datapath.facts import NcclDataPath, NcclInterface, NcclTransport
from configcheck.parsers.mounts.mountable import MountableFiles, is_usual
from configcheck.parsers.registry import wanting

if TYPE_CHECKING:
    from configcheck.collection.images.reader import ImageReader

log = logging.getLogger(__name__)

_MAX_LOOKS = 2
"""How often the nodes are asked for further files."""


@dataclass(frozen=True)
class JobPlan:
    job: Job
    selected: Selected
    """Only the nodes that are a candidate of some pod group."""
    candidates: dict[PodGroup, frozenset[str]]
    without_nodes: dict[PodGroup, str]
    """The groups that have no candidate, and why."""

    def with_workloads(
        self, snapshot: Snapshot, planned: PlannedWorkloads, stand_ins: Sequence[tuple[PodGroup, NodeSnapshot]] = ()
    ) -> Snapshot:
        nodes = []
        for node in snapshot.nodes:
            kube_node = self.selected.kube_nodes.get(node.name)
            groups = (group for group, names in self.candidates.items() if node.name in names)
            workloads = [workload for group in groups for workload in planned.of(group, node, kube_node)]
            nodes.append(replace(node, workloads=node.workloads + workloads))
        nodes += [replace(node, workloads=planned.of(group, node)) for group, node in stand_ins]
        return replace(snapshot, nodes=nodes)


class Planned(Source):
    def __init__(
        self, of_nodes: Source, manifest: Manifest, images: "ImageReader | None" = None, *, with_stand_ins: bool = False
    ) -> None:
        """It plans at once. `with_stand_ins`, a pod group that has no candidate gets a node that has no facts."""
        super().__init__(of_nodes.request, of_nodes.connection)
        self._of_nodes, self._images = of_nodes, images
        self.plan = _plan_job(of_nodes, manifest)
        self.stand_ins = stand_ins_for(self.plan.without_nodes) if with_stand_ins else []

    def select(self, may_be_gone: frozenset[str] = frozenset()) -> Selected:
        if not self.plan.selected.nodes:
            group, why = next(iter(self.plan.without_nodes.items()))
            raise NoNodesError(f"no nodes selected: no node can take the pods of {group.title}: {why}")
        return self.plan.selected

    def observe(self, selected: Selected, wanted: Wanted, progress: Progress | None = None) -> Snapshot:
        paths = self.plan.job.on_any_node[1]
        wanted = wanted_for_planned(wanted, self._images) | (_wanting_files(paths) if paths else wanting([]))
        snapshot = self._of_nodes.observe(selected, wanted, progress)
        for looks_left in reversed(range(_MAX_LOOKS + 1)):
            planned = PlannedWorkloads(self.plan.job, wanted.keys_of(SETTINGS), self._images)
            whole = self.plan.with_workloads(snapshot, planned, self.stand_ins)
            # A script from the node, or the image, can name more of the node's files.
            if not (
                looks_left and self._of_nodes.is_live and any(not is_usual(path) for path in planned.missing - paths)
            ):
                break
            paths |= planned.missing
            snapshot = self._with_files(snapshot, selected, paths)
        return whole

    def _with_files(self, snapshot: Snapshot, selected: Selected, paths: frozenset[str]) -> Snapshot:
        blank = replace(
            selected, nodes=[NodeSnapshot(node.name, node.labels) for node in snapshot.nodes if not node.error]
        )
        more = {node.name: node.facts for node in self._of_nodes.observe(blank, _wanting_files(paths)).nodes}
        return replace(
            snapshot, nodes=[replace(node, facts=node.facts | more.get(node.name, {})) for node in snapshot.nodes]
        )


def wanted_for_planned(wanted: Wanted, images: "ImageReader | None") -> Wanted:
    if images:
        images.wanted = wanted
        return wanted | wanting([NcclDataPath.name, *FACTS])
    # It brings the node's network, on which a manifest's choices rest.
    return wanted | wanting([NcclDataPath.name]) if wanted.facts & {NcclTransport.name, NcclInterface.name} else wanted


def _wanting_files(paths: frozenset[str]) -> Wanted:
    """An agent holds the usual folders, so only other paths need a probe."""
    return wanting([MountableFiles.name, *(f"{MountableFiles.name}.{path}" for path in paths if not is_usual(path))])


def _plan_job(source: Source, manifest: Manifest) -> JobPlan:
    read_job(manifest)  # A bad manifest is reported before a cluster that cannot be reached.
    try:
        selected = source.select()
    except NoNodesError:
        selected = Selected([])
    cluster = source.connection.cluster() if selected.kube_nodes or source.lists_pods else None
    namespace = cluster.namespace if cluster else source.targets.namespace or "default"
    job = read_job(manifest, namespace, cluster.find if cluster else None)
    if cluster and (claimed := _claimed_resources(job, selected)):
        selected = _with_claimable_devices(source, selected, claimed)
    return plan_on(job, selected)


def plan_on(job: Job, selected: Selected) -> JobPlan:
    """It does no I/O."""
    nodes, kube_nodes = selected.nodes, selected.kube_nodes
    candidates = {
        group: frozenset(
            node.name for node in nodes if is_candidate(group, node.name, node.labels, kube_nodes.get(node.name))
        )
        for group in job.groups
    }
    without_nodes = {group: why_no_candidate(group, nodes, kube_nodes) for group in job.groups if not candidates[group]}
    wanted = frozenset().union(*candidates.values())
    return JobPlan(
        job, replace(selected, nodes=[node for node in nodes if node.name in wanted]), candidates, without_nodes
    )


def _claimed_resources(job: Job, selected: Selected) -> dict[str, str]:
    """The job's resources that come from ResourceSlices, each with its name there."""
    requested = {name for group in job.groups for name in group.devices}
    claimed = {name: name for name in requested if is_device_resource(name)}
    # With no device plugin, Kubernetes can turn a plain request into a claim.
    has_plugin = any(node.gpus.get(GPU) for node in selected.kube_nodes.values())
    return claimed | (
        {GPU: WHOLE_GPU} if GPU in requested and not has_plugin and serves_plain_requests(job.references) else {}
    )


def _with_claimable_devices(source: Source, selected: Selected, resources: dict[str, str]) -> Selected:
    try:
        devices = list_gpu_devices(source.connection.cluster())
    except ConfigcheckError as error:
        if error.transient:
            raise
        log.warning("ResourceSlices cannot be listed, so claims are counted against each node's GPUs: %s", error)
        return selected
    nodes, kube_nodes = list(selected.nodes), dict(selected.kube_nodes)
    if source.targets.all_nodes and not source.request.names and devices.keys() - kube_nodes.keys():
        # Without a device plugin, nothing on a Node object need show that it has GPUs.
        for node in list_nodes(source.connection.cluster(), source.targets.selector):
            if node.name in devices and node.name not in kube_nodes:
                kube_nodes[node.name] = node
                nodes.append(NodeSnapshot(node.name, node.labels))
    for name, node in kube_nodes.items():
        offered = {resource: devices[name][source] if name in devices else 0 for resource, source in resources.items()}
        kube_nodes[name] = replace(node, gpus=node.gpus | offered)
    return replace(selected, nodes=nodes, kube_nodes=kube_nodes)
