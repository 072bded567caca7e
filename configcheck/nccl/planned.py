"""The choices of a job that has not started: its manifest's settings, with its node's devices.

The image is not known, nor which adapters a device plugin will give. So the model runs with the best of both, and only
what goes wrong even then, because of what the manifest itself says, is kept.
"""

from collections.abc import Iterator
from dataclasses import replace

from configcheck.model.observations.libraries import NcclLibraries, PluginFile
from configcheck.model.observations.network import Network
from configcheck.model.observations.pod import PlannedPod
from configcheck.nccl.adapters import HCA, hca_list
from configcheck.nccl.gids import GID_INDEX
from configcheck.nccl.interface import COMM_ID, IFNAME
from configcheck.nccl.outcome import NONE, Cause, Choice, DataPath, Effect, Mnnvl, Problem, Transport
from configcheck.nccl.plugin import PluginChoice, choose_plugins
from configcheck.nccl.predict import Settings, predict
from configcheck.nccl.stack import NcclStack
from configcheck.nccl.syntax import number
from configcheck.nccl.transport import IB_DISABLE, NET
from configcheck.nccl.verbs import PROVIDERS, Verbs
from configcheck.parsers.nccl.releases import NEWEST
from configcheck.parsers.nccl.versions import PluginState

_PLUGIN = "NCCL_NET_PLUGIN"
PICK_THE_PORTS = frozenset({NET, IB_DISABLE, HCA, _PLUGIN})
_NOT_YET = Choice(None, "it is not known before the job runs")


def predict_planned(pod: PlannedPod, node: Network | None, settings: Settings) -> DataPath:
    """`node` is None if its network was not collected."""
    values, lent = settings.values, lent_by(node, pod)
    network = lent or Network(ports_doubt=_NOT_YET.reason)
    stack = _ideal_stack(network, settings)
    paths = (predict(each, stack, settings._replace(unseen="")) for each in _handouts(network, pod, settings))
    path = min((replace(each, problems=tuple(filter(_is_of_manifest, each.problems))) for each in paths), key=_harm)
    problems = list(path.problems)
    if settings.unseen or not PICK_THE_PORTS.isdisjoint(settings.unread):
        problems = [replace(p, effect=Effect.MAY_HURT) if p.effect is Effect.LOSES_NETWORK else p for p in problems]
    # Whether RDMA or a plugin works depends on the image.
    transport_is_known = NET in values and path.transport.value in (Transport.SOCKET, NONE)
    return DataPath(
        transport=path.transport if transport_is_known else _NOT_YET,
        interface=path.interface if IFNAME in values and COMM_ID not in settings.unread else _NOT_YET,
        problems=(
            *problems,
            *_not_requested(pod, node, settings),
            *(_not_seen(lent, pod, path, settings) if lent else ()),
        ),
        runs_nccl=True,
        forced=path.forced,
        gpus=None if pod.is_assumed else pod.gpus,
        several_pods=pod.several_pods,
        shm_disabled=path.shm_disabled,
        mnnvl=Mnnvl.NOT_KNOWN,
    )


def lent_by(node: Network | None, pod: PlannedPod) -> Network | None:
    """What the pod will see of its node. Without the host's network, a network plugin makes its interfaces."""
    if node is None or pod.own_networks:
        return None
    if pod.host_network:
        may_be_taken = node.exclusive_adapters and not node.ports
        return replace(node, ports_doubt="a running pod may have taken them") if may_be_taken else node
    if node.exclusive_adapters:  # The pod sees only those that a network plugin moves into it.
        return None
    if pod.requests_device:  # A webhook may give it an interface on the adapter, and with it GIDs of its own.
        node = replace(node, ports=tuple(replace(port, gids_read=False) for port in node.ports), gids_doubt="")
    return replace(node, interfaces=())


def _handouts(network: Network, pod: PlannedPod, settings: Settings) -> Iterator[Network]:
    """The network with the device files that the pod may get: all, any one, or none."""
    choices = [network.ports]
    if not pod.has_all_devices:
        names = hca_list(settings.values)
        choices += [(port,) for port in network.ports if port.active and names.allows(port.device, port.number)]
        choices += [] if pod.requests_device else [()]
    for given in choices:
        files = {port.uverbs for port in given if port.uverbs}
        yield replace(network, ports=tuple(replace(p, has_device_file=p.uverbs in files) for p in network.ports))


def _is_of_manifest(problem: Problem) -> bool:
    """Whether a setting of the manifest has a part in it. NCCL_IB_HCA has in a network that is lost for a module."""
    if problem.cause is Cause.NO_UVERBS_MODULE:
        return problem.effect is not Effect.MAY_HURT
    return problem.effect is Effect.FAILS or (problem.value is not None and problem.effect is not Effect.NOT_SEEN)


def _harm(path: DataPath) -> list[int]:
    effects = [problem.effect for problem in path.problems]
    return [effects.count(effect) for effect in (Effect.FAILS, Effect.LOSES_NETWORK, Effect.MAY_HURT)]


def _not_seen(node: Network, pod: PlannedPod, path: DataPath, settings: Settings) -> Iterator[Problem]:
    """What the manifest's settings name, and the node did not show."""
    values = settings.values
    if node.ports_doubt and path.transport.value is None and values.keys() & {NET, HCA, GID_INDEX}:
        yield Problem(Cause.FORCED_TRANSPORT, Effect.NOT_SEEN, f"the node's ports were not seen: {node.ports_doubt}")
    if node.gids_doubt and path.gids.value is None and GID_INDEX in values:
        yield Problem(Cause.EMPTY_GID, Effect.NOT_SEEN, "the node's GIDs were not seen")
    if pod.host_network and not node.interfaces and IFNAME in values:
        yield Problem(Cause.NAMED_INTERFACE, Effect.NOT_SEEN, "the node's interfaces were not seen")


def _ideal_stack(network: Network, settings: Settings) -> NcclStack:
    """It has a plugin, unless NCCL's own transports are all that the job needs on this node."""
    libraries, values = NcclLibraries(), settings.values
    named = values.get(_PLUGIN) or None  # Older releases ignore an empty value.
    (plugin,) = choose_plugins(libraries, {_PLUGIN: named} if named else {}, NEWEST)
    has_verbs_ports = any(port.speaks_verbs for port in network.ports) and not any(p.is_efa for p in network.ports)
    if plugin.state is not PluginState.TURNED_OFF and (named or NET in values or not has_verbs_ports):
        plugin = PluginChoice(PluginState.LOADS, "the image may have one", PluginFile())
    return NcclStack(libraries, NEWEST, plugin, Verbs(True, frozenset(PROVIDERS.values())))


def _not_requested(pod: PlannedPod, node: Network | None, settings: Settings) -> list[Problem]:
    forced = settings.values.get(NET, "").lower()
    uses_sockets = number(settings.values, IB_DISABLE, 0) or forced == "socket"
    lacks_devices = pod.rdma_not_requested or (pod.only_mounts_devices and node and node.ports)
    if not lacks_devices or uses_sockets or not (pod.several_pods or forced == "ib"):
        return []
    asks_for_rdma = hca_list(settings.values).names_devices or forced == "ib" or pod.asks_for_efa
    effect = Effect.LOSES_NETWORK if asks_for_rdma and pod.too_large_for_one_node else Effect.MAY_HURT
    causes, fix = [], "Request the adapters from an RDMA device plugin, or make the container privileged."
    if pod.only_mounts_devices:
        causes.append("a hostPath does not let a container without privilege open /dev/infiniband")
    if pod.rdma_not_requested:
        causes.append(f"the node offers {pod.rdma_not_requested} and the pod requests none")
        fix = f"Add {pod.rdma_not_requested} to the container's resources.limits. The node offers {pod.rdma_offered}."
    text = f"{'; '.join(causes)}, so NCCL will have no RDMA device"
    return [Problem(Cause.NO_DEVICE_FILE, effect, text, source="pod spec", fix=fix)]
