"""An image must not pass on libraries that were not seen."""

from collections.abc import Iterator

from configcheck.model.image import PlannedImage
from configcheck.model.report import Finding, Status
from configcheck.rules.image.base import ImageRule
from configcheck.rules.inputs import Inputs


class ImageSeen(ImageRule):
    """With `--image`: it is unknown if the libraries of the image or of a mounted folder could not be read. If only
    the running pod will show them, it is unknown and fails nothing.
    """

    name = "imageSeen"
    since = 5
    fix = f"Fix the cause above, or leave this check out with --skip rule.{name}."

    def check_image(self, node: Inputs, image: PlannedImage) -> Iterator[Finding]:
        if image.is_for_another_cpu:
            return
        if image.unseen:
            yield self.fired(f"the job's libraries were not seen: {image.unseen}", status=Status.UNKNOWN)
        elif image.not_yet:
            fix = "To check them, run configcheck gate --via local or configcheck trial in the job's entrypoint."
            yield self.cannot_tell(f"the job's libraries are not known before it runs: {image.not_yet}", fix)
