"""Which jobs a pod belongs to. Its owners say so, and where they cannot be read, its labels and their names do."""

import logging
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self
from urllib.parse import quote

from configcheck.jobs.kinds.base import job_kinds
from configcheck.kube.client import ApiError, Cluster
from configcheck.kube.pod_states import Json
from configcheck.kube.workloads import JOB_LABELS

log = logging.getLogger(__name__)

_MOST_LEVELS = 6
# How controllers name what they make: by the child's kind, the kind of its parent and the ending of the name.
_NAMED_AFTER = {
    "ReplicaSet": ("Deployment", re.compile(r"-[0-9bcdfghjklmnpqrstvwxz]{5,10}$")),
    "Job": ("CronJob", re.compile(r"-[0-9]{8,}$")),
    "RayCluster": ("RayJob", re.compile(r"(-raycluster)?-[a-z0-9]{5}$")),
}
_LABELS = JOB_LABELS | {"workload.codeflare.dev/appwrapper": "AppWrapper"}
_SHARE_A_LABEL = {
    "JobSet": ["TrainJob"],
    "RayJob": ["RayService"],
    "VolcanoJob": ["Job"],
    "KubeflowJob": [each.kind for each in job_kinds() if each.group == "kubeflow.org"],
}


class Ref(NamedTuple):
    api_version: str
    kind: str
    name: str

    @classmethod
    def to(cls, owner: Json) -> Self:
        return cls(owner["apiVersion"], owner["kind"], owner["name"])

    @property
    def long_kind(self) -> str:
        """As kubectl takes it. Volcano and Kubernetes each have a Job."""
        return f"{self.kind}.{self.api_version.rpartition('/')[0]}".rstrip(".").lower()

    def is_of(self, kind: str) -> bool:
        return kind.lower() in ("", self.kind.lower(), f"{self.kind.lower()}s", self.long_kind)

    def may_stand_for(self, kind: str) -> bool:
        """For a label, which jobs of several kinds give their pods."""
        return any(Ref("", other, "").is_of(kind.partition(".")[0]) for other in _SHARE_A_LABEL.get(self.kind, ()))


class Owners:
    """The objects of one namespace. Each is asked for once, and one that may not be read counts as missing."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._objects: dict[Ref, Json | None] = {}

    def get(self, ref: Ref) -> Json | None:
        if ref not in self._objects:
            api = f"/apis/{quote(ref.api_version)}" if "/" in ref.api_version else "/api/v1"
            place = f"{quote(ref.kind.lower(), safe='')}s/{quote(ref.name, safe='')}"
            self._objects[ref] = self._find(f"{api}/namespaces/{self._namespace}/{place}")
        return self._objects[ref]

    def above(self, pod: Json, follows: str) -> list[Ref]:
        """The pod, its owner, that one's owner, and so on. It reads only owners whose names start with `follows`."""
        chain = [Ref("v1", "Pod", pod["metadata"]["name"])]
        found: Json | None = pod
        while found and (owners := owners_of(found)) and len(chain) < _MOST_LEVELS:
            chain.append(owners[0])
            found = self.get(owners[0]) if owners[0].name.startswith(follows) and _is_job(owners[0]) else None
        return chain

    def hinted(self, pod: Json, chain: list[Ref]) -> Iterator[Ref]:
        """The jobs that its labels name, and the likely parent of an owner that was not read."""
        labels = pod["metadata"].get("labels", {})
        yield from (Ref("", kind, labels[label]) for label, kind in _LABELS.items() if label in labels)
        if (top := chain[-1]).kind in _NAMED_AFTER and not self._objects.get(top):
            kind, ending = _NAMED_AFTER[top.kind]
            if ending.search(top.name):
                yield Ref("", kind, ending.sub("", top.name))

    def named(self, name: str, kind: str) -> Iterator[tuple[Ref, Json]]:
        """The objects of this name among all kinds of job that we know and the cluster serves."""
        for known in job_kinds():
            refs = (Ref(version, known.kind, name) for version in self._versions.get(known.group, ()))
            if found := next(((ref, item) for ref in refs if ref.is_of(kind) and (item := self.get(ref))), None):
                yield found

    @cached_property
    def _versions(self) -> dict[str, list[str]]:
        groups = (self._find("/apis") or {}).get("groups", ())
        return {group["name"]: [each["groupVersion"] for each in group["versions"]] for group in groups}

    def _find(self, path: str) -> Json | None:
        try:
            return self._cluster.find(path)
        except ApiError as error:
            if error.transient:
                raise
            log.debug("%s", error)
            return None


def owners_of(item: Json) -> list[Ref]:
    """Its controller comes first."""
    owners = item["metadata"].get("ownerReferences") or []
    return [Ref.to(each) for each in sorted(owners, key=lambda each: not each.get("controller"))]


def _is_job(ref: Ref) -> bool:
    """A pod can name any object as its owner, such as a Secret, and those are never read."""
    return any((known.group, known.kind) == (ref.api_version.rpartition("/")[0], ref.kind) for known in job_kinds())
