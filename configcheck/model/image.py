"""What an image shows beside the facts of any workload. Only the rules about images read it."""

from dataclasses import dataclass

from configcheck.model.evidence import Evidence

IMAGE = "image"
"""The fact that holds a `PlannedImage`. It has no parser."""
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
"""An image's names for the values of cpuArchitecture."""


@dataclass(frozen=True)
class Kernels(Evidence):
    library: str = ""
    """PyTorch or NCCL."""
    path: str = ""
    targets: tuple[str, ...] = ()
    """Such as sm_90, sm_90a or compute_120. Empty if they could not be read."""
    lacks_cuda: bool = False


@dataclass(frozen=True)
class PlannedImage(Evidence):
    architectures: tuple[str, ...] = ()
    node_architecture: str = ""
    """Empty if it is not known."""
    requirements: tuple[str, ...] = ()
    """NAME=VALUE for each condition that NVIDIA's container toolkit would check."""
    kernels: tuple[Kernels, ...] = ()
    has_pod: bool = False
    """The pod's whole spec is known, so a setting that was not seen is unset."""
    unseen: str = ""
    """Why its libraries could not be read."""
    not_yet: str = ""
    """Why only the running pod will show them."""

    @property
    def is_for_another_cpu(self) -> bool:
        return bool(self.node_architecture and self.architectures) and self.node_architecture not in self.architectures
