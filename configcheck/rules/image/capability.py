"""The compute capabilities of a node's GPUs."""

import re

from configcheck.model.facts import Found, readings_of, text_of
from configcheck.model.values import version_numbers
from configcheck.parsers.gpu.devices import ComputeCapability, GpuModel
from configcheck.rules.inputs import Inputs

CAPABILITY_NEEDS = (ComputeCapability, GpuModel)
# For snapshots of 0.4.0 and before, and drivers before 510: https://developer.nvidia.com/cuda-gpus
_BY_MODEL = {
    "V100S?": "7.0",
    "T4": "7.5",
    "A(100|800|30)": "8.0",
    "A(10G?|16|40)": "8.6",
    "L(4|40S?)": "8.9",
    "G?H200|H(100|800)": "9.0",
    "G?B200": "10.0",
    "G?B300": "10.3",
}


def capabilities_of(node: Inputs) -> list[str]:
    """Empty if they are not known."""
    seen = readings_of(node.peek(ComputeCapability))
    if all(isinstance(each, Found) and len(version_numbers(text_of(each.value))) == 2 for each in seen):
        return sorted({text_of(each.value) for each in seen if isinstance(each, Found)})
    by_model = {
        next((number for name, number in _BY_MODEL.items() if re.search(rf"\b({name})\b", text_of(model.value))), "")
        for model in node.found(GpuModel)
    }
    return [] if "" in by_model else sorted(by_model)
