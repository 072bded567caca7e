"""What Kubernetes says about the image of a container."""

from dataclasses import dataclass

from configcheck.model.evidence import Evidence

IMAGE_DIGEST = "imageDigest"


@dataclass(frozen=True)
class PodImage(Evidence):
    requested: str = ""
    """The image's name in the pod spec, less its registry and folders."""
    role: str = ""
    """Which of its job's templates the pod is made from, such as worker or head."""
    same_as: tuple[str, ...] = ()
    """Other digests of this image. One image has that of its manifest, and that of each index that lists it."""
    is_local: bool = False
    """The runtime gave its own ID of the image, which no digest from a registry ever equals."""
