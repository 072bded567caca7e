"""`--via agent`, `exec`, `pod` and `auto`: nodes that are reached through the Kubernetes API."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected
from configcheck.collection.sources.live import Live
from configcheck.collection.ways.container_exec import ContainerExec, WithoutHostPod
from configcheck.collection.ways.probe import probe_way
from configcheck.collection.ways.route import Survey, Way
from configcheck.errors import ConfigcheckError
from configcheck.kube.nodes import Node
from configcheck.kube.own_labels import selector_of
from configcheck.model.snapshot import NodeSnapshot, Snapshot
from configcheck.parsers.base import Wanted
from configcheck.transports.base import Transport

if TYPE_CHECKING:
    from configcheck.stores.agent_snapshots import ReadAhead
    from configcheck.transports.host_pod import HostPods


class _Kubernetes(Live):
    @property
    def lists_pods(self) -> bool:
        return True

    def check_options(self) -> None:
        if self.targets.host_root:
            raise ConfigcheckError("--host-root goes with --via local, ssh, gcloud or srun")

    def observe(self, selected: Selected, wanted: Wanted, progress: Progress | None = None) -> Snapshot:
        for node in selected.nodes:
            if (known := selected.kube_nodes.get(node.name)) and known.not_ready:
                node.error = "the node is NotReady"
        return super().observe(selected, wanted, progress)

    def _host_pods(self) -> "HostPods":
        from configcheck.transports.host_pod import HostPods

        return HostPods(self.connection.cluster(), self.targets.exec_selector or selector_of("agent"))

    def _probe_pods(self) -> Transport:
        from configcheck.transports.probe_pod import ProbePods

        return ProbePods(self.connection.cluster(), self.targets.probe_image)


class ViaPod(_Kubernetes):
    via = "pod"

    def ways(self, survey: Survey) -> list[Way]:
        survey.list_pods()
        return [probe_way(survey, lambda node: survey.transport(self._probe_pods)), ContainerExec(survey)]


class ViaExec(_Kubernetes):
    via = "exec"

    def ways(self, survey: Survey) -> list[Way]:
        survey.list_pods(for_node_facts=True)
        pods = survey.transport(self._host_pods)
        return [WithoutHostPod(survey, pods.reaches), probe_way(survey, lambda node: pods), ContainerExec(survey)]


class _WithAgents(_Kubernetes):
    _read_ahead: "ReadAhead | None" = None

    def _node_objects(self, names: Sequence[str], may_be_gone: frozenset[str]) -> list[Node]:
        from configcheck.stores.agent_snapshots import read_ahead

        if len(names) != 1:
            self._read_ahead = read_ahead(self.connection.cluster(), self.connection.state_namespaces()[0])
        return super()._node_objects(names, may_be_gone)

    def _agent_way(self, survey: Survey, *, probe_follows: bool) -> Way:
        from configcheck.collection.ways.agent import AgentSnapshot

        read_ahead, self._read_ahead = self._read_ahead, None
        return AgentSnapshot(survey, read_ahead, probe_follows)


class ViaAgent(_WithAgents):
    via = "agent"

    def ways(self, survey: Survey) -> list[Way]:
        survey.list_pods()
        return [self._agent_way(survey, probe_follows=False), ContainerExec(survey)]


class ViaAuto(_WithAgents):
    via = "auto"

    def ways(self, survey: Survey) -> list[Way]:
        def transport_to(node: NodeSnapshot) -> Transport:
            by_exec = self.targets.exec_selector and survey.transport(self._host_pods).reaches(node.name)
            return survey.transport(self._host_pods if by_exec else self._probe_pods)

        survey.list_pods()
        return [self._agent_way(survey, probe_follows=True), probe_way(survey, transport_to), ContainerExec(survey)]
