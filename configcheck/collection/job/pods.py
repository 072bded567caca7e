"""Finds the pods of the Kubernetes job that `--job` names."""

import re
from collections import defaultdict
from dataclasses import dataclass

from configcheck.collection.job.owners import Owners, Ref, owners_of
from configcheck.errors import ConfigcheckError, did_you_mean
from configcheck.jobs.kinds.base import job_kinds
from configcheck.kube.client import ApiError, Cluster
from configcheck.kube.pod_states import Json, with_message
from configcheck.kube.workloads import job_name
from configcheck.text.display import listed

_SPELLING = re.compile(r"(?:([a-z0-9][a-z0-9-]{0,62})/)?(?:([a-z][a-z0-9.-]{0,252})/)?([a-z0-9][a-z0-9.-]{0,252})")
_KEPT_OF_A_NAME = 20
"""Controllers start a child's name with its parent's, and cut that if it is long."""
_MOST_OWNERS = 200


@dataclass(frozen=True)
class JobPods:
    title: str
    pods: list[Json]


def find_job(cluster: Cluster, typed: str) -> JobPods:
    if not (match := _SPELLING.fullmatch(typed.lower())):
        raise ConfigcheckError(
            f'--job takes NAME, NAMESPACE/NAME, NAMESPACE/KIND/NAME or a Slurm job ID, not "{typed}"'
        )
    namespace, kind, name = match.groups("")
    # As kubectl takes it: job/trainer. A namespace that has the name of a kind comes first.
    may_be_kind = namespace and not kind and any(Ref("", each.kind, "").is_of(namespace) for each in job_kinds())
    if may_be_kind and not _has_pods(cluster, namespace):
        namespace, kind = "", namespace
    search = _Search(cluster, namespace or cluster.namespace)
    if job := search.job(name, kind):
        return job
    elsewhere = [] if namespace else _namespaces_with(cluster, name)
    if len(elsewhere) == 1 and (job := _Search(cluster, elsewhere[0]).job(name, kind)):
        return job
    if len(elsewhere) > 1:
        choices = listed([f"{each}/{name}" for each in elsewhere])
        raise ConfigcheckError(f'several namespaces have a job "{name}": {choices}. Give one of these to --job')
    known = {job_name(pod) or pod["metadata"]["name"] for pod in search.pods}
    advice = did_you_mean(name, known - {name}) or ". If it was deleted, give its saved logs to --from"
    raise ConfigcheckError(f'the namespace "{search.namespace}" has no {kind or "job"} named "{name}"{advice}')


class _Search:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self.namespace = namespace
        self._owners = Owners(cluster, namespace)
        try:
            self.pods = cluster.list(f"/api/v1/namespaces/{namespace}/pods", _without_history)
        except ApiError as error:
            advice = ". If the job is elsewhere, give NAMESPACE/NAME to --job" if error.status == 403 else ""
            raise ApiError(error.status, f"cannot look for the job's pods: {error}{advice}") from None

    def job(self, name: str, kind: str) -> JobPods | None:
        """None if there is no such job. One that has no pods is an error."""
        groups = self._groups(name, kind, name[:_KEPT_OF_A_NAME])
        objects = [] if groups else list(self._owners.named(name, kind))
        for ref, item in objects:
            if pods := self._through(ref, item):
                groups[ref] = pods
        if len(groups) > 1:
            kinds = [ref.kind.lower() for ref in groups]
            shown = kinds if len(set(kinds)) == len(kinds) else [ref.long_kind for ref in groups]
            choices = listed(sorted(f"{self.namespace}/{each}/{name}" for each in shown))
            raise ConfigcheckError(f'jobs of several kinds are named "{name}": {choices}. Give one of these to --job')
        for ref, pods in groups.items():
            return JobPods(self._title(ref), self._completed(ref, pods))
        for ref, item in objects:
            raise ConfigcheckError(f"{self._title(ref)} has no pods: {_why_no_pods(item)}")
        # Pods that a script made, or that a deleted StatefulSet left.
        numbered = re.compile(rf"{re.escape(name)}-[0-9]+")
        pods = [pod for pod in self.pods if not job_name(pod) and numbered.fullmatch(pod["metadata"]["name"])]
        return JobPods(f"the job {self.namespace}/{name}", pods) if pods and not kind else None

    def _title(self, ref: Ref) -> str:
        return f"the {ref.kind} {self.namespace}/{ref.name}"

    def _groups(self, name: str, kind: str, follows: str) -> dict[Ref, list[Json]]:
        """The pods of each job of this name. Where a job and its child share the name, they are one job."""
        groups: dict[Ref, list[Json]] = defaultdict(list)
        by_hint: dict[Ref, list[Json]] = defaultdict(list)
        stands_for: dict[Ref, Ref] = {}
        for pod in self.pods:
            chain = self._owners.above(pod, follows)
            hinted = (ref for ref in self._owners.hinted(pod, chain) if ref.name == name)
            hints = [ref for ref in hinted if ref.is_of(kind) or ref.may_stand_for(kind)]
            if owners := [ref for ref in chain if ref.name == name and ref.is_of(kind)]:
                groups[owners[-1]].append(pod)
                stands_for |= dict.fromkeys(hints, owners[-1])
            elif hints and not any(ref.name == name and hints[0].may_stand_for(ref.kind) for ref in chain):
                by_hint[hints[0]].append(pod)
        for hint, pods in by_hint.items():
            # A RayJob submits its work by a Job of its own name.
            alike = (ref for ref in groups if ref.kind == hint.kind or (hint.kind, ref.kind) == ("RayJob", "Job"))
            groups[stands_for.get(hint) or next(alike, hint)] += pods
        return dict(groups)

    def _through(self, ref: Ref, item: Json) -> list[Json]:
        """For a job that no pod is named after."""
        if ref.kind == "Workload":  # Kueue's belongs to the job, or to each pod of a group.
            groups = (self._groups(each.name, each.kind, each.name[:_KEPT_OF_A_NAME]) for each in owners_of(item))
            return [pod for group in groups for owner, pods in group.items() for pod in self._completed(owner, pods)]
        if len({owner for pod in self.pods for owner in owners_of(pod)}) > _MOST_OWNERS:
            return self._of_ray_cluster(ref)
        return self._groups(ref.name, ref.kind, "").get(ref) or self._of_ray_cluster(ref)

    def _completed(self, ref: Ref, pods: list[Json]) -> list[Json]:
        if ref.kind == "CronJob":  # Its runs are jobs of their own, and the last one is meant.
            last = max(pods, key=lambda pod: (pod["metadata"]["creationTimestamp"], owners_of(pod)))
            return [pod for pod in pods if owners_of(pod) == owners_of(last)]
        return list({pod["metadata"]["name"]: pod for pod in (*pods, *self._of_ray_cluster(ref))}.values())

    def _of_ray_cluster(self, ref: Ref) -> list[Json]:
        """A RayJob may run in a cluster that it does not own."""
        item = self._owners.get(ref) if ref.kind == "RayJob" and ref.api_version else None
        name = (item or {}).get("status", {}).get("rayClusterName")
        return [pod for pod in self.pods if name and pod["metadata"].get("labels", {}).get("ray.io/cluster") == name]


def _without_history(pod: Json) -> Json:
    pod["metadata"].pop("managedFields", None)
    pod["metadata"].pop("annotations", None)
    return pod


def _has_pods(cluster: Cluster, namespace: str) -> bool:
    try:
        return bool(cluster.send("GET", f"/api/v1/namespaces/{namespace}/pods?limit=1")["items"])
    except ApiError as error:
        if error.status != 403:
            raise
        return False


def _namespaces_with(cluster: Cluster, name: str) -> list[str]:
    def namespace_of(pod: Json) -> str | None:
        names = (job_name(pod), pod["metadata"]["name"], *(owner.name for owner in owners_of(pod)))
        return pod["metadata"]["namespace"] if name in names else None

    try:
        return sorted(set(cluster.list("/api/v1/pods", namespace_of, resourceVersion="0")))
    except ApiError as error:
        if error.status != 403:
            raise
        return []


def _why_no_pods(item: Json) -> str:
    spec = item.get("spec", {})
    if spec.get("suspend") or (spec.get("runPolicy") or {}).get("suspend"):
        return "it is suspended, as while it waits in a queue"
    conditions = [each for each in item.get("status", {}).get("conditions") or () if each.get("status") == "True"]
    state = (
        f" Its last condition is {conditions[-1].get('type')} ({with_message(conditions[-1])})." if conditions else ""
    )
    return f"they were deleted, or have not been made.{state} Give its saved logs to --from"
