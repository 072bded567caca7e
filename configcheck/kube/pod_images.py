"""The images that containers run, as pods and nodes report them."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from configcheck.kube.api_error import ApiError
from configcheck.model.facts import Found
from configcheck.model.pod_image import PodImage

if TYPE_CHECKING:
    from configcheck.kube.client import Cluster

log = logging.getLogger(__name__)

_DIGEST = re.compile(r"(@?)((?:sha256:)?[0-9a-f]{64}|sha512:[0-9a-f]{128})$")
# The pods that share the first of these labels that they have are made from one template.
_ROLE_LABELS = (
    "training.kubeflow.org/replica-type",
    "training.kubeflow.org/job-role",
    "jobset.sigs.k8s.io/replicatedjob-name",
    "ray.io/group",
    "ray.io/node-type",
    "volcano.sh/task-spec",
    "batch.kubernetes.io/job-name",
    "job-name",
)
_LWS_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
_NODES_FOR_A_DIGEST = 3
_MOST_NODES = 48


class RunningImage(NamedTuple):
    digest: str
    about: PodImage

    def fact(self, links: Mapping[str, set[str]]) -> Found:
        same_as = sorted({*self.about.same_as, *links.get(self.digest, ())} - {self.digest})
        about = PodImage(self.about.requested, self.about.role, tuple(same_as), self.about.is_local)
        return Found(self.digest, "pod status", details=about.stored())


def running_image(pod: dict[str, Any], container: dict[str, Any], status: dict[str, Any]) -> RunningImage | None:
    """`imageID` is NAME@DIGEST, or the runtime's own ID of an image that came from no registry."""
    if not (reported := _DIGEST.search(status.get("imageID") or "")):
        return None
    name, _, pinned = str(container.get("image", "")).partition("@")
    digest = reported[2] if ":" in reported[2] else f"sha256:{reported[2]}"
    requested = name.rpartition("/")[2]
    about = PodImage(requested, _role(pod) or requested.partition(":")[0], (pinned,) if pinned else (), not reported[1])
    return RunningImage(digest, about)


def _role(pod: dict[str, Any]) -> str:
    labels: dict[str, str] = pod["metadata"].get("labels", {})
    if _LWS_INDEX in labels:
        return "leader" if labels[_LWS_INDEX] == "0" else "worker"
    return next((labels[label].lower() for label in _ROLE_LABELS if label in labels), "")


def linked_digests(cluster: "Cluster", held: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    """For each (digest, node), all digests that the node lists for that image. It asks a few nodes for each digest."""
    nodes_of: dict[str, dict[str, None]] = defaultdict(dict)
    for digest, node in held:
        nodes_of[digest][node] = None
    asked = dict.fromkeys(node for nodes in nodes_of.values() for node in list(nodes)[:_NODES_FOR_A_DIGEST])
    links: dict[str, set[str]] = defaultdict(set)
    try:
        for name in list(asked)[:_MOST_NODES]:
            item = cluster.find(f"/api/v1/nodes/{quote(name, safe='')}?resourceVersion=0") or {}
            for image in item.get("status", {}).get("images") or ():
                digests = {each.partition("@")[2] for each in image.get("names") or ()} - {""}
                for digest in digests & nodes_of.keys():
                    links[digest] |= digests
    except ApiError as error:
        log.info("cannot read the images that nodes list: %s", error)
    return links
