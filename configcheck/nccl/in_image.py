"""The choices of a job that has not started, once its image is known. It adds to what planned.py gives.

The pod is taken to get its node's adapters. What then goes wrong is the image's fault or the node's.
"""

from dataclasses import replace

from configcheck.model.observations.network import Network
from configcheck.model.observations.pod import PlannedPod
from configcheck.nccl.adapters import HCA
from configcheck.nccl.outcome import NONE, Cause, Choice, DataPath, Effect, Transport
from configcheck.nccl.planned import PICK_THE_PORTS, lent_by
from configcheck.nccl.predict import Settings, predict
from configcheck.nccl.stack import NcclStack

_NOT_OF_THE_POD = (
    Cause.NO_VERBS_LIBRARY,
    Cause.NO_VERBS_PROVIDER,
    Cause.NO_UVERBS_MODULE,
    Cause.FORCED_TRANSPORT,
    Cause.RDMA_TURNED_OFF,
    Cause.NO_EFA_PLUGIN,
    Cause.NO_GPU_DIRECT,
)
_OF_THE_POD = Choice(None, "it depends on the pod's network, which does not exist yet")


def with_image(
    planned: DataPath, pod: PlannedPod, node: Network | None, stack: NcclStack, settings: Settings
) -> DataPath:
    lent = lent_by(node, pod)
    network = lent or _guessed(node)
    if not lent:  # The pod's own adapters may have other names.
        settings = settings._replace(values={name: value for name, value in settings.values.items() if name != HCA})
    if unread := sorted(PICK_THE_PORTS & settings.unread):
        settings = settings._replace(unseen=settings.unseen or f"{unread[0]} is known only when the job runs")
    ports = tuple(replace(port, has_device_file=bool(port.uverbs)) for port in network.ports)
    path = predict(replace(network, ports=ports), stack, settings)
    known = {problem.cause for problem in planned.problems}
    problems = [
        problem
        for problem in path.problems
        if problem.cause in _NOT_OF_THE_POD
        and problem.cause not in known
        and (lent or problem.effect is not Effect.NOT_SEEN)
    ]
    may_get_adapters = pod.has_all_devices or pod.requests_device or pod.own_networks
    if path.uses_rdma and not may_get_adapters:
        unknown = Choice(None, "the pod requests no adapter, and without one NCCL cannot use RDMA")
        path = replace(path, transport=unknown, adapters=unknown, gpu_direct=unknown)
    elif path.uses_rdma and pod.is_assumed and path.transport.value:
        reason = f"{path.transport.reason}. The pod must be given the adapters"
        path = replace(path, transport=replace(path.transport, reason=reason))
    elif not network.ports and not lent and path.transport.value not in (Transport.SOCKET, NONE):
        path = replace(path, transport=replace(path.transport, reason=f"{path.transport.reason}; {_verbs(stack)}"))
    return replace(
        planned,
        library=path.library,
        plugin=path.plugin,
        transport=path.transport,
        interface=path.interface if lent and pod.host_network else _OF_THE_POD,
        adapters=path.adapters if lent or path.adapters.value == NONE else _OF_THE_POD,
        gids=path.gids if lent and pod.host_network else Choice(NONE, _OF_THE_POD.reason),
        gpu_direct=path.gpu_direct,
        problems=(*planned.problems, *problems),
        plugin_needs_rdma=path.plugin_needs_rdma,
        idle_rdma=path.idle_rdma,
        uses_rdma=path.uses_rdma,
    )


def _guessed(node: Network | None) -> Network:
    """A pod with adapters of its own gets some of the kind that its node shows."""
    if node is None:
        return Network(ports_doubt="it depends on the node's adapters")
    if not any(port.active for port in node.ports):
        return Network(ports_doubt="it depends on the adapters that the pod will get")
    return replace(node, interfaces=(), ports=tuple(replace(port, gids_read=False) for port in node.ports))


def _verbs(stack: NcclStack) -> str:
    verbs = stack.verbs
    if verbs.found and verbs.providers:
        return f"libibverbs has providers for {', '.join(sorted(verbs.providers))}"
    return f"InfiniBand and RoCE may not work, as {verbs.reason}"
