"""NVIDIA's container toolkit refuses to start an image whose conditions the node does not meet."""

import operator
import re
from collections.abc import Iterator, Mapping, Sequence

from configcheck.model.facts import Found, text_of
from configcheck.model.image import IMAGE, PlannedImage
from configcheck.model.report import Finding, Status
from configcheck.model.values import version_numbers
from configcheck.parsers.gpu.devices import GpuModel
from configcheck.parsers.gpu.driver import CudaVersion, DriverLibraryVersion, GpuDriverVersion
from configcheck.parsers.mounts.mountable import GKE_DRIVER
from configcheck.rules.image.base import ImageRule
from configcheck.rules.image.capability import CAPABILITY_NEEDS, capabilities_of
from configcheck.rules.inputs import FactName, Inputs

_CONDITION = re.compile(r"(?i)(cuda|driver|arch)(<=|>=|!=|<|>|=)(\d{1,9}(?:\.\d{0,9})*)|(brand)(!?=)(\w+)", re.ASCII)
_COMPARE = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# The brands that a model's name allows, as NVIDIA_REQUIRE_CUDA of the image nvidia/cuda 12.4.1 spells them.
_BRANDS = {
    "GeForce": ("geforce", "geforcertx"),
    "TITAN": ("titan", "titanrtx"),
    "RTX|Quadro": ("nvidiartx", "quadro", "quadrortx", "nvidia"),
    "": ("nvidia", "tesla"),
}
_TOOLKIT = "containerToolkitVersion"
_USES_CDI = (1, 18)
"""From this release the toolkit's default mode is jit-cdi, in which it checks no condition: its CHANGELOG.md."""


class ImageRequirements(ImageRule):
    """With `--image`: the node does not meet the image's `NVIDIA_REQUIRE_CUDA`. It only warns where that may not be
    checked: on GKE, and with the container toolkit 1.18 or later.
    """

    name = "imageRequirements"
    since = 5
    needs = (IMAGE, CudaVersion, GpuDriverVersion, DriverLibraryVersion, _TOOLKIT, *CAPABILITY_NEEDS)
    fix = (
        "Upgrade the driver, or build the image on an older CUDA. "
        "If the job is known to work on this driver, set NVIDIA_DISABLE_REQUIRE=true."
    )
    source = "https://github.com/NVIDIA/libnvidia-container/blob/5823754b8577d16fabf25a6ef6a1d58f7ff1e5dd/src/cli/dsl.c"

    def check_image(self, node: Inputs, image: PlannedImage) -> Iterator[Finding]:
        if not image.requirements or image.is_for_another_cpu or not node.holds(GpuDriverVersion):
            return
        brands = next(brands for name, brands in _BRANDS.items() if re.search(name, _seen(node, GpuModel)))
        own = {"cuda": [_seen(node, CudaVersion)], "driver": [_seen(node, GpuDriverVersion)], "brand": list(brands)}
        own["arch"] = capabilities_of(node)[:1] or [""]
        for name, _, text in (each.partition("=") for each in image.requirements):
            choices = [
                [_CONDITION.fullmatch(part) for part in each.split(",") if part] for each in text.split(" ") if each
            ]
            if not all(map(all, choices)):
                yield self.cannot_tell(
                    f"{name} is not a list of conditions that the toolkit knows", "Correct its value."
                )
                continue
            answers = {_all_hold(list(filter(None, choice)), own) for choice in choices}
            if True in answers or not answers:
                yield self.held()
            elif None in answers:
                node.readings(CudaVersion)
                yield self.cannot_tell(f"the node's facts do not show if it meets {name}", "Collect them again.")
            else:
                yield self._unmet(node, name, text.split()[0], f"CUDA {own['cuda'][0]}, driver {own['driver'][0]}")

    def _unmet(self, node: Inputs, name: str, first: str, actual: str) -> Finding:
        libraries, toolkit = node.peek(DriverLibraryVersion), version_numbers(_seen(node, _TOOLKIT))
        on_gke = isinstance(libraries, Found) and GKE_DRIVER in libraries.source and not toolkit
        is_checked = not on_gke and toolkit < _USES_CDI
        effect = "will not start" if is_checked else "will not start if the container toolkit checks that"
        reason = f"the node does not meet the image's {name}, so the container {effect}"
        return self.fired(reason, expected=first, actual=actual, status=Status.DRIFT if is_checked else Status.WARN)


def _seen(node: Inputs, name: FactName) -> str:
    return text_of(fact.value) if isinstance(fact := node.peek(name), Found) else ""


def _all_hold(conditions: Sequence[re.Match[str]], own: Mapping[str, list[str]]) -> bool | None:
    """None if that depends on a fact that is not known."""
    answers: set[bool | None] = set()
    for condition in conditions:
        subject, sign, value = (part.lower() for part in condition.groups() if part)
        if subject == "brand":
            answers.add(any(_COMPARE[sign](brand, value) for brand in own[subject]))
        elif numbers := version_numbers(own[subject][0]):
            wanted = [int(number) for number in value.split(".") if number]
            answers.add(_COMPARE[sign]([*numbers, *[0] * len(wanted)], [*wanted, *[0] * len(numbers)]))
        else:
            answers.add(None)
    return False if False in answers else None if None in answers else True
