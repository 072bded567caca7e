"""A job's GPU containers, as workloads that do not run yet. It does no I/O of its own."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Protocol

from configcheck.jobs.environments import Program
from configcheck.jobs.fields import text
from configcheck.jobs.job import Job
from configcheck.jobs.launch import span_facts
from configcheck.jobs.launch_in_image import Launch
from configcheck.jobs.manifest import Json, well_formed
from configcheck.jobs.node_kind import NodeKind, NodeKinds
from configcheck.jobs.pod_limits import (
    gpus_of,
    has_all_devices,
    has_own_networks,
    may_reach_rdma,
    mounts_node_devices,
    requests_device,
    shm_size,
)
from configcheck.jobs.pods import PodGroup
from configcheck.jobs.shell.environment import UNKNOWN, Environment
from configcheck.jobs.surroundings import Surroundings
from configcheck.kube.declared_env import Declared
from configcheck.kube.nodes import Node
from configcheck.model.facts import Fact, Unknown
from configcheck.model.observations import POD
from configcheck.model.observations.pod import PlannedPod
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import NodeSnapshot, WorkloadSnapshot
from configcheck.parsers.base import Observer
from configcheck.parsers.keyed import ANY_KEY, Keys
from configcheck.parsers.nccl.settings import SettingsContext

if TYPE_CHECKING:
    from configcheck.images.image import Image

_ANY_KIND = NodeKind()
_UNDECLARED = "the manifest does not declare it; what the image or the launcher sets cannot be known beforehand"


class Images(Protocol):
    def image(self, named: str, node: NodeKind) -> "Image": ...

    def facts(self, image: "Image", launch: Launch, node: NodeKind) -> dict[str, Fact]: ...


class PlannedWorkloads:
    """`variables` are the settings other than NCCL_* that the golden names."""

    def __init__(self, job: Job, variables: frozenset[str], images: Images | None = None) -> None:
        self._job = job
        self._variables = variables
        self._images = images
        self._kinds = NodeKinds()
        self._programs: dict[int, dict[PodGroup, list[Program]]] = {}
        self._cache: dict[tuple[object, ...], list[WorkloadSnapshot]] = {}
        self.missing: set[str] = set()
        """The paths that the job needs from its nodes, and that were not looked for there."""

    def kind_of(self, snapshot: NodeSnapshot) -> NodeKind:
        """The same for all nodes, unless the job has an image or takes a file from its node."""
        return self._kinds.of(snapshot) if self._images or self._job.on_any_node[1] else _ANY_KIND

    def _programs_on(self, kind: NodeKind) -> dict[PodGroup, list[Program]]:
        if kind is _ANY_KIND:
            return self._job.on_any_node[0]
        if id(kind) not in self._programs:
            around = Surroundings(kind.files, lambda container: self._image(container, kind), missing=self.missing)
            around.on_gke = kind.on_gke and bool(self._images)
            self._programs[id(kind)] = self._job.programs_in(around)
        return self._programs[id(kind)]

    def _image(self, container: Json, kind: NodeKind) -> "Image | None":
        return self._images.image(text(container.get("image")), kind) if self._images else None

    def of(self, group: PodGroup, snapshot: NodeSnapshot, node: Node | None = None) -> list[WorkloadSnapshot]:
        """The group's workloads on this node. Nodes of one kind that offer the same devices share one list."""
        kind = self.kind_of(snapshot)
        offered = {name: amount for name, amount in node.rdma.items() if amount} if node else {}
        node_gpus = max(node.gpus.values(), default=0) if node else 0
        if (key := (group, id(kind), node_gpus, *offered.items())) not in self._cache:
            with well_formed(self._job.manifest.origin):
                self._cache[key] = list(self._workloads(group, kind, offered, node_gpus))
        return self._cache[key]

    def _workloads(
        self, group: PodGroup, kind: NodeKind, offered: Mapping[str, int], node_gpus: int
    ) -> Iterator[WorkloadSnapshot]:
        groups = self._job.groups
        has_one_pod = len(groups) == 1 and group.count == 1 and not group.pods.is_elastic
        gpus_of_job = sum(each.count * each.gpus.total() for each in groups if each.owner is group.owner)
        of_containers: dict[int, list[dict[str, Fact]]] = {}
        for container, program, environment, launch in self._programs_on(kind)[group]:
            # NVIDIA's container runtime adds the adapters for this variable.
            may_reach = may_reach_rdma(group, container) or environment.value("NVIDIA_MOFED") == "enabled"
            resource = "" if may_reach else min(offered, default="")
            pod = PlannedPod(
                gpus=gpus_of(group, container),
                several_pods=not has_one_pod,
                too_large_for_one_node=0 < node_gpus < gpus_of_job,
                host_network=bool(group.spec.get("hostNetwork")),
                own_networks=has_own_networks(group),
                requests_device=requests_device(container),
                has_all_devices=has_all_devices(container),
                only_mounts_devices=not may_reach
                and not requests_device(container)
                and mounts_node_devices(group, container),
                rdma_not_requested=resource,
                rdma_offered=offered.get(resource, 0),
                asks_for_efa=bool(resource) and environment.value("FI_PROVIDER") == "efa",
            )
            facts = {SETTINGS: self._settings(environment), POD: Observer.observed(pod)}
            if self._images and launch and (image := self._image(container, kind)):
                facts |= self._images.facts(image, launch, kind)
            facts |= span_facts(group, groups, environment, fits_one_node=not pod.too_large_for_one_node)
            if size := shm_size(group, container):
                facts["shmSize"] = size
            seen = of_containers.setdefault(id(container), [])
            if facts not in seen:
                name = f"{group.references.namespace}/{group.name}/{container.get('name', '')}"
                yield WorkloadSnapshot(f"{name} ({program})" if seen else name, facts, planned=True)
                seen.append(facts)

    def _settings(self, environment: Environment) -> Fact:
        opaque = environment.why_any_is_set
        everything = Declared(opaque=opaque)
        for name, variable in environment.variables.items():
            if UNKNOWN in variable.value:
                everything.lose(name, variable.why_unknown or "it is known only when the container runs")
            else:
                everything.set(name, variable.value)
        declared = everything.settings(self._variables)
        unread = declared.unknowable | ({ANY_KEY: opaque} if opaque else {})
        keys = Keys(unread={name: f"cannot be known beforehand: {why}" for name, why in unread.items()})
        context = SettingsContext(other_names=tuple(declared.other_names))
        reason = _UNDECLARED
        if environment.why_changed:
            reason = f"it cannot be known beforehand: the manifest does not declare it, and {environment.why_changed}"
        return Unknown(reason, declared.values, keys.stored() | context.stored())
