"""What the rules about images share."""

from collections.abc import Iterable
from dataclasses import replace

from configcheck.model.image import IMAGE, PlannedImage
from configcheck.model.report import Finding, Status
from configcheck.model.snapshot import NodeSnapshot
from configcheck.rules.base import Rule
from configcheck.rules.inputs import FactName, Inputs


class ImageRule(Rule):
    needs: tuple[FactName, ...] = (IMAGE,)
    on_request = True

    def needs_device_ids(self, node: NodeSnapshot) -> bool:
        return False

    def check_workload(self, node: Inputs, workload: Inputs) -> Iterable[Finding]:
        return self.check_image(node, PlannedImage.of(workload.peek(IMAGE))) if workload.holds(IMAGE) else ()

    def check_image(self, node: Inputs, image: PlannedImage) -> Iterable[Finding]:
        return ()

    def cannot_tell(self, reason: str, fix: str) -> Finding:
        """It fails nothing by itself."""
        return replace(self.fired(reason, status=Status.UNKNOWN, fix=fix), required=False)
