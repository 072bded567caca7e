"""Finds the GPU containers that run on nodes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from configcheck.errors import ConfigcheckError
from configcheck.kube.declared_env import declared_settings
from configcheck.kube.nodes import quantity
from configcheck.kube.pod_images import RunningImage, running_image
from configcheck.kube.pod_states import container_statuses, has_ended, why_not_running, why_unscheduled
from configcheck.kube.resources import is_gpu_resource

if TYPE_CHECKING:
    from configcheck.kube.client import Cluster

# From the widest grouping to the narrowest: a JobSet's pods also carry their Job's name.
JOB_LABELS = {
    "jobset.sigs.k8s.io/jobset-name": "JobSet",
    "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet",
    "training.kubeflow.org/job-name": "KubeflowJob",
    "ray.io/cluster": "RayCluster",
    "volcano.sh/job-name": "VolcanoJob",
    "batch.kubernetes.io/job-name": "Job",
    "job-name": "Job",
}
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
    stopped: str = ""
    """Why it does not run."""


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


def workloads_in(
    pod: dict[str, Any], container: str | None, variables: frozenset[str], *, is_named: bool
) -> list[Workload]:
    """Its GPU containers that run. A pod that the user named also gives those that do not, or else all that it has."""
    if not pod["spec"].get("nodeName"):
        return []
    running = [] if has_ended(pod) else list(running_containers(pod))
    statuses, ids = container_statuses(pod), container_ids(pod)

    def chosen(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [entry for entry in entries if (entry["name"] == container if container else uses_gpus(entry))]

    entries = chosen(running)
    if is_named:
        stopped = [entry for entry in pod["spec"]["containers"] if entry not in running]
        # The pod's init container may be the one that asks, and then the others have yet to start.
        is_starting = entries and pod.get("status", {}).get("phase") == "Pending"
        entries += [] if is_starting else chosen(stopped)
        entries = entries or ([] if container else running or stopped)
    return [
        Workload(
            Container(pod["metadata"]["namespace"], pod["metadata"]["name"], entry["name"]),
            pod["spec"]["nodeName"],
            f"{pod['metadata']['namespace']}/{job}" if (job := job_name(pod)) else "",
            declared_settings(entry, variables).values,
            ids.get(entry["name"], "") if entry in running else "",
            bool(_SANDBOXES.search(pod["spec"].get("runtimeClassName", ""))),
            running_image(pod, entry, statuses.get(entry["name"], {})),
            "" if entry in running else why_not_running(pod, entry["name"]),
        )
        for entry in entries
    ]


def list_workloads(
    cluster: "Cluster",
    nodes: Sequence[str],
    pods: Sequence[str],
    container: str | None,
    variables: frozenset[str],
    *,
    running_ids: set[str] | None = None,
    from_cache: bool = False,
    may_be_gone: bool = False,
) -> dict[str, list[Workload]]:
    """The workloads by node. No `nodes` is all nodes; `pods` are NAME or NAMESPACE/NAME.

    `running_ids` is given the IDs of all running containers of those pods, with or without GPUs.
    With `from_cache` the list may lag a little, and costs etcd nothing. With `may_be_gone`, a missing pod is no error.
    """
    from configcheck.kube.client import ApiError

    wanted_nodes, wanted_pods = set(nodes), set(pods)
    unscheduled: dict[str, str] = {}

    def workloads_of(pod: dict[str, Any]) -> list[Workload] | None:
        names = {pod["metadata"]["name"], f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"}
        if pods and names.isdisjoint(wanted_pods):
            return None
        if pods and not pod["spec"].get("nodeName"):
            unscheduled.update(dict.fromkeys(names, why_unscheduled(pod)))
        if nodes and pod["spec"].get("nodeName") not in wanted_nodes:
            return None
        if running_ids is not None:
            running_ids.update(container_ids(pod).values())
        return workloads_in(pod, container, variables, is_named=bool(pods)) or None

    fields = ",".join(([] if pods else [_NOT_ENDED]) + ([f"spec.nodeName={nodes[0]}"] if len(nodes) == 1 else []))

    def in_namespaces() -> list[list[Workload]]:
        namespaces = {pod.rpartition("/")[0] or cluster.namespace for pod in pods}
        paths = (f"/api/v1/namespaces/{quote(namespace, safe='')}/pods" for namespace in sorted(namespaces))
        return [found for path in paths for found in cluster.list(path, workloads_of, fieldSelector=fields)]

    if pods and all("/" in pod for pod in pods):
        listed = in_namespaces()
    else:
        try:
            version = "0" if from_cache else None
            listed = cluster.list("/api/v1/pods", workloads_of, fieldSelector=fields, resourceVersion=version)
        except ApiError as error:
            if error.status != 403 or not pods:
                raise
            listed = in_namespaces()
    workloads = [workload for found in listed for workload in found]
    if pods and not may_be_gone:
        workloads = [
            each for pod in pods for each in _of_pod(pod, workloads, cluster.namespace, container, unscheduled)
        ]
    elif container and not pods and not workloads:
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


def _of_pod(
    pod: str, workloads: list[Workload], namespace: str, container: str | None, unscheduled: dict[str, str]
) -> list[Workload]:
    """A bare name is a pod that runs rather than one that has ended, and the one in our namespace if there is one."""
    named = [w for w in workloads if pod in (w.container.pod, f"{w.container.namespace}/{w.container.pod}")]
    if not named and pod in unscheduled:
        raise ConfigcheckError(f'the pod "{pod}" is Pending, with no node: {unscheduled[pod]}')
    if not named:
        what = f' with a container "{container}"' if container else ""
        raise ConfigcheckError(f'no pod "{pod}"{what} is on the selected nodes')
    running = {each.container.namespace for each in named if not each.stopped}
    named = [each for each in named if each.container.namespace in running] or named
    return [workload for workload in named if workload.container.namespace == namespace] or named


def job_name(pod: dict[str, Any]) -> str:
    metadata = pod["metadata"]
    names = [metadata["labels"][label] for label in JOB_LABELS if label in metadata.get("labels", {})]
    names += [owner["name"] for owner in metadata.get("ownerReferences", [])]
    return names[0] if names else ""
