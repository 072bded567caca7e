"""All that a job which does not run yet takes from a node's facts. Nodes of one kind give the same workloads."""

from contextlib import suppress
from dataclasses import dataclass

from configcheck.model.evidence import DamagedSnapshot
from configcheck.model.facts import Fact, Found, Unknown, text_of
from configcheck.model.image import ARCHITECTURES
from configcheck.model.observations import NETWORK
from configcheck.model.observations.network import Network
from configcheck.model.snapshot import NodeSnapshot
from configcheck.parsers.mounts.mountable import GKE_DRIVER, Kind, MountableFiles, NodeFiles

_LIBRARIES = ("driverLibraryVersion", "ncclVersion", "ncclPluginVersion")
FACTS = (MountableFiles.name, "cpuArchitecture", "gpuDriverVersion", *_LIBRARIES)


@dataclass(frozen=True)
class NodeKind:
    files: NodeFiles | None = None
    on_gke: bool = False
    architecture: str = ""
    driver: str = ""
    adapters: tuple[tuple[str, str], ...] = ()
    """One adapter's name for each kernel driver."""


class NodeKinds:
    """Equal facts are one object, so a kind is worked out once for all its nodes, and is one object too."""

    def __init__(self) -> None:
        self._by_facts: dict[tuple[object, ...], tuple[NodeKind, list[Fact | None]]] = {}
        self._distinct: dict[NodeKind, NodeKind] = {}

    def of(self, node: NodeSnapshot) -> NodeKind:
        facts = [node.facts.get(name) for name in (*FACTS, NETWORK)]
        if (key := (node.labels.get("kubernetes.io/arch"), *map(id, facts))) not in self._by_facts:
            kind = _kind_of(node)
            self._by_facts[key] = self._distinct.setdefault(kind, kind), facts  # No other object gets their IDs.
        return self._by_facts[key][0]


def _kind_of(node: NodeSnapshot) -> NodeKind:
    def text(name: str) -> str:
        return text_of(fact.value) if isinstance(fact := node.fact(name), Found) else ""

    files, adapters = None, {}
    with suppress(DamagedSnapshot):
        files = None if isinstance(fact := node.fact(MountableFiles.name), Unknown) else NodeFiles.of(fact)
        adapters = {port.driver: port.device for port in reversed(Network.of(node.fact(NETWORK)).ports)}
    if folder := files.at(f"{GKE_DRIVER}/lib64") if files else None:
        on_gke = folder.kind is not Kind.ABSENT
    else:
        on_gke = any(isinstance(fact := node.fact(name), Found) and GKE_DRIVER in fact.source for name in _LIBRARIES)
    return NodeKind(
        files,
        on_gke,
        ARCHITECTURES.get(text("cpuArchitecture")) or node.labels.get("kubernetes.io/arch", ""),
        text("gpuDriverVersion"),
        tuple(sorted((adapter, driver) for driver, adapter in adapters.items())),
    )
