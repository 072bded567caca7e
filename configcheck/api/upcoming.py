"""What `-f`, `--image` and `--read-images` change about a run. `diff`, `gate` and `explain` share it."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from configcheck.collection.fleet import narrows_nodes
from configcheck.collection.request import Request
from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Source
from configcheck.collection.targets import PathLike, Targets
from configcheck.compare.policy import Policy
from configcheck.errors import ConfigcheckError, NoNodesError
from configcheck.jobs.manifest import Manifest, load_manifest
from configcheck.jobs.stand_ins import ANY_NODE
from configcheck.model.image import IMAGE
from configcheck.model.snapshot import REVISION, NodeSnapshot, Snapshot, timestamp
from configcheck.rules.registry import all_rules

if TYPE_CHECKING:
    from configcheck.collection.images.reader import ImageReader

log = logging.getLogger(__name__)


class Upcoming:
    """A job that has not started. It is false if the run is about none."""

    def __init__(
        self,
        targets: Targets,
        manifest: PathLike | Manifest | None,
        image: str | None,
        read_images: bool,
        progress: Progress | None,
    ) -> None:
        if image is not None and (read_images or not image):
            raise ConfigcheckError("--image needs the name of an image, and goes without --read-images")
        if read_images and manifest is None:
            raise ConfigcheckError("--read-images needs -f MANIFEST. For one image, give --image")
        self.manifest = None if manifest is None else load_manifest(manifest)
        self.images: ImageReader | None = None
        if image or read_images:
            from configcheck.collection.images import reader

            self.images = reader.ImageReader(image, targets.timeout, progress)
        if self and targets.job is not None:
            raise ConfigcheckError("--job is for a job that has started, so it goes without -f and --image")
        self._targets = targets
        self.is_image_alone = bool(image) and manifest is None and not _names_a_place(targets)

    def __bool__(self) -> bool:
        return bool(self.manifest or self.images)

    def targets(self, *, require_workload: bool = False) -> Targets:
        """For a manifest with no other target, all GPU nodes. What runs there now belongs to other jobs."""
        targets = self._targets
        if self.is_image_alone:
            targets = replace(targets, snapshot=Snapshot([NodeSnapshot(ANY_NODE, revision=REVISION)], timestamp()))
        elif self.manifest and not narrows_nodes(targets):
            targets = replace(targets, all_nodes=True)
        return (
            replace(targets, workloads=False) if self and not asks_for_workloads(targets, require_workload) else targets
        )

    def with_rules(self, policy: Policy) -> Policy:
        if self and policy.earlier:
            raise ConfigcheckError("--against cannot be used with -f or --image, because the job has no past")
        if self.is_image_alone and (policy.peers or policy.declared):
            raise ConfigcheckError("--peers and --declared are about nodes; name some, as with --all or --from")
        rules = (rule for rule in all_rules().values() if self.images and IMAGE in rule.needs)
        # Whatever --only asks about an image, it must not pass if the image's libraries were not seen.
        asked = (rule for rule in rules if policy.selection.includes(rule.finding_name) or rule.name == "imageSeen")
        return replace(policy, requested_rules=[*policy.requested_rules, *asked])

    def source(self, of_nodes: Source) -> Source:
        """With a manifest, each of its pods must have a node."""
        if not self.manifest:
            if not self.images:
                return of_nodes
            from configcheck.collection.sources.with_image import WithImage  # The local gate must start quickly.

            return WithImage(of_nodes, self.images)
        from configcheck.collection.sources.planned import Planned

        source = Planned(of_nodes, self.manifest, self.images)
        source.select()  # If no pod has a node, that is the plainer error.
        for note in source.plan.job.notes:
            log.warning("%s", note)
        if source.plan.without_nodes:
            group, why = next(iter(source.plan.without_nodes.items()))
            raise NoNodesError(f"no node can take the pods of {group.title}, so they cannot be checked: {why}")
        return source


def _names_a_place(targets: Targets) -> bool:
    """An option that is about other machines means that the user forgot to name them, which stays an error."""
    remote = targets.kubeconfig or targets.context or targets.ssh_config or targets.project or targets.host_root
    return bool(Request.of(targets).names_nodes or targets.snapshot is not None or targets.via != "auto" or remote)


def asks_for_workloads(targets: Targets, require_workload: bool) -> bool:
    return bool(targets.pods or targets.container or require_workload)
