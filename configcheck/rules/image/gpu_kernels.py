"""A library runs only on GPUs that it has kernels for, or PTX that the driver can compile."""

import re
from collections.abc import Iterator

from configcheck.model.image import IMAGE, Kernels, PlannedImage
from configcheck.model.report import Finding, Status
from configcheck.model.values import version_numbers
from configcheck.parsers.gpu.devices import GpuModel
from configcheck.rules.image.base import ImageRule
from configcheck.rules.image.capability import CAPABILITY_NEEDS, capabilities_of
from configcheck.rules.inputs import Inputs

_TARGET = re.compile(r"(sm|compute)_(\d{1,3})(\d)([af]?)")


class GpuKernels(ImageRule):
    """With `--image`: PyTorch or NCCL has no kernels that the node's GPU can run. It only warns if the driver can
    compile some from PTX, or if PyTorch is built without CUDA, as it often is beside JAX.
    """

    name = "gpuKernels"
    since = 5
    needs = (IMAGE, *CAPABILITY_NEEDS)
    fix = "Install a build for this GPU in the image, or run the job on other GPUs."
    source = "https://docs.nvidia.com/cuda/cuda-c-programming-guide/#binary-compatibility"

    def check_image(self, node: Inputs, image: PlannedImage) -> Iterator[Finding]:
        for kernels in image.kernels if node.holds(GpuModel) else ():
            if kernels.lacks_cuda:
                reason = "PyTorch is built without CUDA, so it can use no GPU"
                yield self.fired(reason, expected="a build for CUDA", source=kernels.path, status=Status.WARN)
            elif not kernels.targets:
                if kernels.library == "PyTorch":
                    fix = "Run python -c 'import torch; print(torch._C._cuda_getArchFlags())' in the image."
                    yield self.cannot_tell(f"{kernels.path} does not show which GPUs it has kernels for", fix)
            elif capabilities := capabilities_of(node):
                yield from (self._judged(kernels, capability) for capability in capabilities)
            else:
                yield self.cannot_tell("the GPU's compute capability is not known", "Collect the node's facts again.")

    def _judged(self, kernels: Kernels, capability: str) -> Finding:
        usable = {target.partition("_")[0] for target in kernels.targets if _runs(target, version_numbers(capability))}
        if "sm" in usable:
            return self.held()
        reason = f"{kernels.library} has no kernels for this GPU, of compute capability {capability}"
        return self.fired(
            f"{reason}; the driver must compile them from PTX, which can take minutes" if usable else reason,
            expected=f"sm_{capability.replace('.', '')}",
            actual=" ".join(kernels.targets),
            source=kernels.path,
            status=Status.WARN if usable else Status.DRIFT,
        )


def _runs(target: str, gpu: tuple[int, ...]) -> bool:
    """A suffix ties code to one GPU (a) or to its family (f). Only PTX without one crosses to a later major."""
    if not (match := _TARGET.fullmatch(target)):
        return False
    built_for = int(match[2]), int(match[3])
    if match[4] == "a":
        return built_for == gpu
    return built_for <= gpu and (built_for[0] == gpu[0] or (match[1] == "compute" and not match[4]))
