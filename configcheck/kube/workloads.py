"""Finds the GPU containers that run on nodes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from configcheck.errors import ConfigcheckError
from configcheck.kube.declared_env import declared_settings
from configcheck.kube.nodes import quantity
from configcheck.kube.pod_images import RunningImage, running_image
from configcheck.kube.resources import is_gpu_resource

if TYPE_CHECKING:
    from configcheck.kube.client import Cluster

# From the widest grouping to the narrowest: a JobSet's pods also carry their Job's name.
_JOB_LABELS = (
    "jobset.sigs.k8s.io/jobset-name",
    "leaderworkerset.sigs.k8s.io/name",
    "training.kubeflow.org/job-name",
    "ray.io/cluster",
    "volcano.sh/job-name",
    "batch.kubernetes.io/job-name",
    "job-name",
)
_NOT_ENDED = "status.phase!=Succeeded,status.phase!=Failed"
_ID = re.compile(r"[\w-]+://([0-9a-f]{64})")
_SANDBOXES = re.compile(r"gvisor|runsc|kata|firecracker", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Container:
    namespace: str
    pod: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.pod}/{self.name}"


@dataclass(frozen=True, slots=True)
class Workload:
    container: Container
    node: str
    job: str
    declared: dict[str, str] = field(default_factory=dict)
    """The settings that its pod spec spells out."""
    id: str = ""
    """The runtime's ID of the container, which its cgroup is named after."""
    sandboxed: bool = False
    """Its pod asks for a runtime that keeps its processes out of the node's /proc."""
    image: RunningImage | None = None


def container_statuses(pod: dict[str, Any]) -> dict[str, dict[str, Any]]:
    status = pod.get("status", {})
    return {
        each["name"]: each for each in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", []))
    }


def running_containers(pod: dict[str, Any]) -> Iterator[dict[str, Any]]:
    statuses = container_statuses(pod)
    running = {name for name, entry in statuses.items() if "running" in entry.get("state", {})}
    if not statuses and pod.get("status", {}).get("phase") == "Running":
        running = {container["name"] for container in pod["spec"]["containers"]}
    for container in (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]):
        if container["name"] in running and pod["spec"].get("nodeName"):
            yield container


def container_ids(pod: dict[str, Any]) -> dict[str, str]:
    """The IDs of a pod's running containers, by name."""
    status = pod.get("status", {})
    kinds = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
    running = (entry for kind in kinds for entry in status.get(kind, ()) if "running" in entry.get("state", {}))
    return {entry["name"]: match[1] for entry in running if (match := _ID.fullmatch(entry.get("containerID", "")))}


def gpu_requests(container: dict[str, Any]) -> dict[str, int]:
    resources = container.get("resources") or {}
    amounts = (resources.get("requests") or {}) | (resources.get("limits") or {})
    return {name: quantity(amount) for name, amount in amounts.items() if is_gpu_resource(name) and quantity(amount)}


def uses_gpus(container: dict[str, Any]) -> bool:
    """By the device plugin's resources, or by a claim of dynamic resource allocation."""
    return bool(gpu_requests(container) or (container.get("resources") or {}).get("claims"))


def list_workloads(
    cluster: "Cluster",
    nodes: Sequence[str],
    pods: Sequence[str],
    container: str | None,
    variables: frozenset[str],
    *,
    running_ids: set[str] | None = None,
    from_cache: bool = False,
) -> dict[str, list[Workload]]:
    """The workloads by node. No `nodes` is all nodes; `pods` are NAME or NAMESPACE/NAME.

    `running_ids` is given the IDs of all running containers of those pods, with or without GPUs.
    With `from_cache` the list may lag a little, and costs etcd nothing.
    """
    from configcheck.kube.client import ApiError

    wanted_nodes = set(nodes)

    def workloads_of(pod: dict[str, Any]) -> list[Workload] | None:
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        if (nodes and pod["spec"].get("nodeName") not in wanted_nodes) or (
            pods and {name, f"{namespace}/{name}"}.isdisjoint(pods)
        ):
            return None
        running, ids = list(running_containers(pod)), container_ids(pod)
        if running_ids is not None:
            running_ids.update(ids.values())
        chosen = [entry for entry in running if (entry["name"] == container if container else uses_gpus(entry))]
        return [
            Workload(
                Container(namespace, name, entry["name"]),
                pod["spec"]["nodeName"],
                _job(pod),
                declared_settings(entry, variables).values,
                ids.get(entry["name"], ""),
                bool(_SANDBOXES.search(pod["spec"].get("runtimeClassName", ""))),
                running_image(pod, entry, container_statuses(pod).get(entry["name"], {})),
            )
            for entry in chosen or (running if pods and not container else [])
        ] or None

    fields = _NOT_ENDED + (f",spec.nodeName={nodes[0]}" if len(nodes) == 1 else "")
    try:
        listed = cluster.list(
            "/api/v1/pods", workloads_of, fieldSelector=fields, resourceVersion="0" if from_cache else None
        )
    except ApiError as error:
        if error.status != 403 or not pods:
            raise
        namespaces = {pod.rpartition("/")[0] or cluster.namespace for pod in pods}
        listed = [
            found
            for ns in namespaces
            for found in cluster.list(f"/api/v1/namespaces/{ns}/pods", workloads_of, fieldSelector=fields)
        ]
    workloads = [workload for found in listed for workload in found]
    if pods:
        workloads = [workload for pod in pods for workload in _of_pod(pod, workloads, cluster.namespace, container)]
    elif container and not workloads:
        raise ConfigcheckError(f'no container named "{container}" runs on the selected nodes')
    by_node = defaultdict(list)
    for workload in workloads:
        by_node[workload.node].append(workload)
    return dict(by_node)


def nodes_with_gpu_pods(cluster: "Cluster") -> set[str]:
    """A pod holds its GPUs from the time it is given a node, also while it is still starting."""

    def node_of(pod: dict[str, Any]) -> str | None:
        containers = (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"])
        return pod["spec"].get("nodeName") if any(map(uses_gpus, containers)) else None

    return set(cluster.list("/api/v1/pods", node_of, fieldSelector=_NOT_ENDED, resourceVersion="0"))


def _of_pod(pod: str, workloads: list[Workload], namespace: str, container: str | None) -> list[Workload]:
    """A bare name is the one in our namespace, if there is one."""
    named = [w for w in workloads if pod in (w.container.pod, f"{w.container.namespace}/{w.container.pod}")]
    if not named:
        what = f'a running container "{container}"' if container else "a running container"
        raise ConfigcheckError(f'no pod "{pod}" with {what} is on the selected nodes')
    return [workload for workload in named if workload.container.namespace == namespace] or named


def _job(pod: dict[str, Any]) -> str:
    metadata = pod["metadata"]
    names = [metadata["labels"][label] for label in _JOB_LABELS if label in metadata.get("labels", {})]
    names += [owner["name"] for owner in metadata.get("ownerReferences", [])]
    return f"{metadata['namespace']}/{names[0]}" if names else ""
