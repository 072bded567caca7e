"""The image that a pod's container runs. A node's /proc does not show it, so `collection.listing` adds this fact."""

from collections.abc import Mapping

from configcheck.model.facts import Fact, Unknown
from configcheck.model.impact import Impact
from configcheck.model.pod_image import IMAGE_DIGEST, PodImage
from configcheck.parsers.base import Output, Parser, Scope
from configcheck.parsers.nccl.settings import VisibleDevices


class ImageDigest(Parser):
    """The digest of the image that a pod's container runs, from the pod's status."""

    name = IMAGE_DIGEST
    since = 5
    scope = Scope.WORKLOAD
    impact = Impact.SLOWS
    script = ""
    probed_as = VisibleDevices()
    best_effort = True
    fix = "Name the image by its digest in the pod spec, and restart the pod. A node keeps an old image under its tag."

    def captured_with(self, key: str) -> Mapping[str, str]:
        """A pool's next job has another image, and an entrypoint or a login cannot see this fact at all."""
        return {"severity": "warn"}

    def other_spellings(self, reading: Fact) -> tuple[str, ...]:
        return PodImage.of(reading).same_as

    def parse(self, output: Output) -> Fact:
        return Unknown("only the pod's status names its image")
