"""`--image` with no manifest: the image as the one workload of each node, in a pod that is not known."""

from dataclasses import replace

from configcheck.collection.images.reader import ImageReader
from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected, Source
from configcheck.collection.sources.planned import wanted_for_planned
from configcheck.jobs.launch_in_image import launch_without_pod
from configcheck.jobs.node_kind import NodeKind, NodeKinds
from configcheck.model.observations import POD
from configcheck.model.observations.pod import PlannedPod
from configcheck.model.snapshot import Snapshot, WorkloadSnapshot
from configcheck.parsers.base import Observer, Wanted

_POD = Observer.observed(PlannedPod(is_assumed=True, requests_device=True, has_all_devices=True))


class WithImage(Source):
    def __init__(self, of_nodes: Source, images: ImageReader) -> None:
        super().__init__(of_nodes.request, of_nodes.connection)
        self._of_nodes, self._images = of_nodes, images

    def select(self, may_be_gone: frozenset[str] = frozenset()) -> Selected:
        return self._of_nodes.select(may_be_gone)

    def observe(self, selected: Selected, wanted: Wanted, progress: Progress | None = None) -> Snapshot:
        snapshot = self._of_nodes.observe(selected, wanted_for_planned(wanted, self._images), progress)
        kinds, workloads = NodeKinds(), dict[int, WorkloadSnapshot]()
        nodes = []
        for node in snapshot.nodes:
            if id(kind := kinds.of(node)) not in workloads and not node.error:
                workloads[id(kind)] = self._workload(kind)
            nodes.append(node if node.error else replace(node, workloads=[*node.workloads, workloads[id(kind)]]))
        return replace(snapshot, nodes=nodes)

    def _workload(self, node: NodeKind) -> WorkloadSnapshot:
        image = self._images.image("", node)
        facts = self._images.facts(image, launch_without_pod(image, node), node)
        return WorkloadSnapshot(f"image {image.reference}", facts | {POD: _POD}, planned=True)
