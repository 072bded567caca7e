"""What the sources of each `--via` share: they find the nodes, and then follow their ways to read them."""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import closing

from configcheck.collection.connection import Connection
from configcheck.collection.request import Request
from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected, Source
from configcheck.collection.ways.route import Survey, Way, follow
from configcheck.defaults import PARALLEL
from configcheck.errors import ConfigcheckError
from configcheck.kube.api_error import ApiError
from configcheck.kube.nodes import Node, check_names, list_nodes, named_nodes
from configcheck.kube.workloads import list_workloads, nodes_with_gpu_pods
from configcheck.model.snapshot import NodeSnapshot, Snapshot, timestamp
from configcheck.parsers.base import Wanted
from configcheck.selectors import hostlist
from configcheck.selectors.labels import selects

log = logging.getLogger(__name__)

NODE_IS_GONE = "the node is no longer in the cluster"


class Live(Source):
    via: str
    parallel = PARALLEL
    """The default of `--parallel`."""
    takes_partition = False

    def __init__(self, request: Request, connection: Connection) -> None:
        super().__init__(request, connection)
        self.check_options()
        if self.targets.partition and not self.takes_partition:
            raise ConfigcheckError("--partition goes with --via srun, ssh or gcloud")
        if not (request.names_nodes or self.own_nodes()):
            raise ConfigcheckError(
                "no nodes selected: give --node, --selector, --all, --partition, --from or --via local"
            )

    @classmethod
    def is_asked_for(cls, request: Request) -> bool:
        return request.targets.via == cls.via or (request.targets.via == "auto" and cls.is_implied(request))

    @classmethod
    def is_implied(cls, request: Request) -> bool:
        """Whether the other options choose this source, if `--via` does not."""
        return False

    def check_options(self) -> None:
        """Raises ConfigcheckError for options that do not go with this source."""

    def own_nodes(self) -> list[str]:
        """What it reads if the user names no nodes."""
        return []

    @abstractmethod
    def ways(self, survey: Survey) -> list[Way]:
        """The ways to read a node and its workloads, the cheapest first."""

    def select(self, may_be_gone: frozenset[str] = frozenset()) -> Selected:
        names = self._nodes_of_partition() or self.request.names
        if self.lists_pods and (of_pods := names if self.request.job else () if names else self._nodes_of_pods()):
            return self._select_for_pods(of_pods)
        if not (self._needs_node_objects() or (self.targets.all_nodes and not names)):
            return self._selected(names, [NodeSnapshot(name) for name in names or self.own_nodes()])
        objects = self._node_objects(names, may_be_gone)
        return self._selected(names, [NodeSnapshot(node.name, node.labels) for node in objects], objects)

    def _select_for_pods(self, names: Sequence[str]) -> Selected:
        """A pod's node may be gone, and a pod's owner may have no right to read Nodes."""
        try:
            objects = {node.name: node for node in self._node_objects(names, frozenset(names))}
        except ApiError as error:
            if error.status != 403:
                raise
            log.info("going on without the nodes' labels: %s", error)
            return self._selected(names, [NodeSnapshot(name) for name in names])
        nodes = [
            NodeSnapshot(name, objects[name].labels) if name in objects else NodeSnapshot(name, error=NODE_IS_GONE)
            for name in names
        ]
        return self._selected(names, nodes, list(objects.values()))

    def observe(self, selected: Selected, wanted: Wanted, progress: Progress | None = None) -> Snapshot:
        started = timestamp()
        with closing(Survey(self, selected, wanted)) as survey:
            if survey.nodes:
                follow(survey, self.ways(survey), self.targets.parallel or self.parallel, progress)
        return Snapshot(selected.nodes, started)

    def closed_nodes(self) -> dict[str, str]:
        if not (partition := self.targets.partition):
            return {}
        from configcheck.transports.slurm import nodes_that_take_no_job

        return nodes_that_take_no_job(partition, self.targets.timeout)

    def busy_nodes(self, selected: Selected) -> set[str]:
        if self.targets.partition:
            from configcheck.transports.slurm import nodes_in_use

            return nodes_in_use(self.targets.timeout)
        return nodes_with_gpu_pods(self.connection.cluster()) if selected.kube_nodes else set()

    def _needs_node_objects(self) -> bool:
        return self.lists_pods or bool(self.targets.selector)

    def _node_objects(self, names: Sequence[str], may_be_gone: frozenset[str]) -> list[Node]:
        cluster = self.connection.cluster()
        if names:
            nodes = named_nodes(cluster, names, may_be_gone)
            return [node for node in nodes if selects(self.request.requirements, node.labels)]
        nodes = list_nodes(cluster, self.targets.selector, from_cache=True)
        return [node for node in nodes if node.has_gpus] if self.targets.all_nodes else nodes

    def _nodes_of_partition(self) -> list[str]:
        """With `--node` as well, the named nodes. They must be in the partition."""
        if not (partition := self.targets.partition):
            return []
        from configcheck.transports.slurm import nodes_in_partitions

        members = sorted(nodes_in_partitions(partition, self.targets.timeout), key=hostlist.natural_order)
        check_names(self.request.names, set(members), f'the partition "{partition}"')
        return list(self.request.names or members)

    def _nodes_of_pods(self) -> list[str]:
        """With `--pod` and no other target, the nodes are those that run the pods."""
        pods, targets = self.request.pods, self.targets
        if not pods or targets.selector or targets.all_nodes:
            return []
        return sorted(list_workloads(self.connection.cluster(), (), pods, targets.container, frozenset()))
