"""Joins the GPU containers that the API server lists with the workloads that a node shows."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from configcheck.collection.sources.base import Source
from configcheck.kube.pod_images import RunningImage, linked_digests
from configcheck.kube.workloads import Workload, list_workloads
from configcheck.model.facts import Fact, Unknown
from configcheck.model.pod_image import IMAGE_DIGEST
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import NodeSnapshot, WorkloadSnapshot
from configcheck.parsers.base import Parser, Wanted
from configcheck.parsers.workload.from_node import NO_POD, NodeReading, not_shown
from configcheck.parsers.workload.image_digest import ImageDigest
from configcheck.parsers.workload.torch_version import TorchVersion

_SANDBOXED = "it runs in a sandbox, whose processes the node cannot see"
_NO_PROCESS = "the node's /proc shows no process of this container"


class Listing:
    """The workloads that the user's options pick. It is empty until `read` is called, and without Kubernetes."""

    def __init__(self, source: Source, parsers: Sequence[Parser]) -> None:
        self._source = source
        self._names = [parser.name for parser in parsers]
        self._by_node: dict[str, list[Workload]] = {}
        self._running_ids: set[str] | None = None
        self._wanted = Wanted()
        self.problem = ""
        """Why the pods could not be listed."""
        self.takes_others = not (source.request.pods or source.targets.container)
        """Whether GPU processes outside the listed containers count too."""

    def read(
        self, nodes: Sequence[NodeSnapshot], wanted: Wanted, from_cache: bool = False, may_miss: bool = False
    ) -> None:
        """With `may_miss`, a named pod may be on a node that is not among these."""
        from configcheck.kube.client import ApiError

        source, running_ids, self._wanted = self._source, set[str](), wanted
        try:
            self._by_node = list_workloads(
                source.connection.cluster(),
                [node.name for node in nodes],
                source.request.pods,
                source.targets.container,
                wanted.keys_of(SETTINGS),
                running_ids=running_ids,
                from_cache=from_cache,
                may_be_gone=may_miss or bool(source.request.job),
            )
            self._running_ids = running_ids
        except ApiError as error:
            self.problem = f"the node's pods could not be listed: {error}; --no-workloads leaves them out"

    def on(self, node: NodeSnapshot) -> list[Workload]:
        return self._by_node.get(node.name, [])

    def ids_on(self, node: NodeSnapshot) -> list[str]:
        """The containers to look for in the node's /proc."""
        return [workload.id for workload in self.on(node) if workload.id and not workload.sandboxed]

    def join(self, node: NodeSnapshot, reading: NodeReading) -> None:
        """Sets the node's workloads from a probe's."""
        missing = not_shown(reading.blind or reading.unlisted or _NO_PROCESS)
        node.workloads = self.joined(node, reading.workloads, missing)
        node.unlisted = self.problem or reading.unlisted
        node.ignored = reading.blind if self._running_ids is None and not self.problem else ""

    def joined(self, node: NodeSnapshot, shown: list[WorkloadSnapshot], missing: Unknown) -> list[WorkloadSnapshot]:
        """The listed containers, then the other workloads. One that `shown` lacks has `missing` for each fact."""
        by_id = {workload.id: workload for workload in shown if workload.id}
        listed = []
        for workload in self.on(node):
            if workload.stopped:
                facts = dict.fromkeys(self._names, self._stopped(workload))
            elif workload.id in by_id and not workload.sandboxed:
                facts = by_id[workload.id].facts
            else:
                facts = dict.fromkeys(self._names, not_shown(_SANDBOXED) if workload.sandboxed else missing)
            if workload.image and self._adds_image(node):
                facts = facts | {IMAGE_DIGEST: self._image_facts[workload.image]}
            listed.append(WorkloadSnapshot(str(workload.container), facts, workload.job, id=workload.id))
        taken = {key for workload in listed for key in (workload.name, workload.id) if key}
        others = [workload for workload in shown if taken.isdisjoint((workload.name, workload.id))]
        return listed + others if self.takes_others else listed

    def _stopped(self, workload: Workload) -> Fact:
        return Unknown(workload.stopped + ("" if self._source.request.job else "; --job reads its log"))

    def _adds_image(self, node: NodeSnapshot) -> bool:
        """An upgrade changes no verdict on a node that has an older agent. PyTorch is compared by the pods' roles."""
        is_known = node.revision >= ImageDigest.since or IMAGE_DIGEST in self._wanted.named
        return is_known and not self._wanted.facts.isdisjoint((IMAGE_DIGEST, TorchVersion.name))

    @cached_property
    def _image_facts(self) -> dict[RunningImage, Fact]:
        """Nodes are asked for an image's other digests only if those can change a verdict."""
        running = [(each.image, each) for own in self._by_node.values() for each in own if each.image]
        digests: dict[str, set[str]] = defaultdict(set)
        for image, workload in running:
            digests[workload.job].add(image.digest)
        is_judged_elsewhere = len(self._by_node) == 1 or IMAGE_DIGEST in self._wanted.named
        held = [
            (image.digest, each.node) for image, each in running if is_judged_elsewhere or len(digests[each.job]) > 1
        ]
        links = linked_digests(self._source.connection.cluster(), held)
        return {image: image.fact(links) for image in {image for image, _ in running}}

    def has_ended(self, workload: WorkloadSnapshot) -> bool:
        """Whether it is a pod's container that the API server no longer lists."""
        of_a_pod = bool(workload.id) and not workload.name.startswith(NO_POD)
        return of_a_pod and self._running_ids is not None and workload.id not in self._running_ids
