"""An image starts only on the CPU that it was built for."""

from collections.abc import Iterator

from configcheck.model.image import IMAGE, PlannedImage
from configcheck.model.report import Finding
from configcheck.parsers.host.machine import CpuArchitecture
from configcheck.rules.image.base import ImageRule
from configcheck.rules.inputs import Inputs


class ImageArchitecture(ImageRule):
    """With `--image`: the image is not built for the node's CPU architecture."""

    name = "imageArchitecture"
    since = 5
    needs = (IMAGE, CpuArchitecture)
    fix = "Build the image for the node's architecture too, or keep the job off these nodes with kubernetes.io/arch."
    source = "https://github.com/opencontainers/image-spec/blob/main/image-index.md"

    def check_image(self, node: Inputs, image: PlannedImage) -> Iterator[Finding]:
        if image.is_for_another_cpu:
            built_for = " and ".join(image.architectures)
            reason = f"the image is built for {built_for}, and cannot start on this {image.node_architecture} node"
            yield self.fired(reason, expected=image.node_architecture, actual=built_for)
        elif image.node_architecture and image.architectures:
            yield self.held()
        else:
            node.readings(CpuArchitecture)  # Notes why it is unknown.
