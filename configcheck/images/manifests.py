"""From an index to one architecture's config and layers: https://github.com/opencontainers/image-spec"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, TypeVar

import msgspec

from configcheck.images import limits
from configcheck.images.limits import Refused
from configcheck.images.streams import DAMAGED, Chunks, Stream, check_digest
from configcheck.text.display import one_line

T = TypeVar("T")
DIGEST = "sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}"
Digest = Annotated[str, msgspec.Meta(pattern=rf"\A({DIGEST})\Z")]


class Platform(msgspec.Struct, frozen=True):
    architecture: str = ""
    os: str = ""
    variant: str = ""


class Descriptor(msgspec.Struct, frozen=True, rename="camel"):
    digest: Digest
    size: Annotated[int, msgspec.Meta(ge=0)]
    media_type: str = ""
    artifact_type: str = ""
    platform: Platform | None = None
    annotations: dict[str, str] | None = None


class Manifest(msgspec.Struct, rename="camel"):
    """An index if it has `manifests`."""

    schema_version: int = 2
    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: list[Descriptor] | None = None


class Process(msgspec.Struct, rename="pascal"):
    env: list[str] | None = None
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None
    working_dir: str | None = None
    user: str | None = None


class Root(msgspec.Struct):
    diff_ids: list[Digest] | None = None


class Config(msgspec.Struct):
    rootfs: Root
    architecture: str = ""
    os: str = ""
    config: Process | None = None


@dataclass(frozen=True)
class Blob:
    digest: str
    size: int
    member: str = ""
    """Its name in a `docker save` file, whose digests are those of the unpacked layers."""


@dataclass(frozen=True)
class Contents:
    digest: str
    config: Config
    layers: list[Blob]
    architectures: tuple[str, ...]


class Store(ABC):
    """Where an image lies."""

    readers = 4
    """How many layers it can give at once."""

    @abstractmethod
    def contents(self, architecture: str | None) -> Contents: ...

    @abstractmethod
    def open(self, blob: Blob) -> Generator[bytes, None, None]:
        """Its bytes as they are stored, not yet checked."""

    def open_manifest(self, blob: Blob) -> Generator[bytes, None, None]:
        return self.open(blob)

    def is_cheap_to_check(self, blob: Blob) -> bool:
        return False

    def position(self, blob: Blob) -> int:
        """Layers are read in this order. The largest starts first, so that the others fit beside it."""
        return -blob.size


def whole(chunks: Chunks, what: str) -> bytes:
    data = Stream(chunks).read(limits.DOCUMENT_BYTES + 1)
    if len(data) > limits.DOCUMENT_BYTES:
        raise limits.too_much(f"{what} is too large", limits.in_units(limits.DOCUMENT_BYTES))
    return data


def verified(chunks: Generator[bytes, None, None], digest: str, what: str) -> bytes:
    with closing(chunks):
        data = whole(chunks, what)
    try:
        check_digest(hashlib.new(digest.partition(":")[0], data).hexdigest(), digest)
    except Refused as error:
        raise Refused(f"{what}: {error}") from None
    return data


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def parsed(data: bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError) as error:  # msgspec names places and types, and quotes no value.
        raise Refused(f"{what} is not valid: {one_line(str(error), 160)}. {DAMAGED}") from None


def contents_of(store: Store, top: Manifest, digest: str, architecture: str | None) -> Contents:
    architectures: tuple[str, ...] = ()
    if top.manifests is not None:
        images = list(_Walk(store).images(top, 1))
        if not images:
            raise Refused("its index lists no image for Linux. Name an image that a GPU node can run")
        # Of several builds for one architecture, every node can run the plainest.
        images.sort(key=lambda image: bool(image[1].platform and image[1].platform.variant not in ("", "v1", "v8")))
        architectures, chosen = choose(images, architecture)
        top, digest = _manifest(store, chosen), chosen.digest
    config = _config(store, top)
    diff_ids(config, len(top.layers or ()))
    layers = [Blob(layer.digest, layer.size) for layer in top.layers or ()]
    if any("encrypted" in layer.media_type for layer in top.layers or ()):
        raise Refused("its layers are encrypted. Decrypt it into a folder with skopeo, and name that as oci:DIR")
    return Contents(digest, config, layers, architectures or (architecture_of(config.architecture),))


def diff_ids(config: Config, layers: int) -> list[str]:
    """The digests of its layers when they are unpacked."""
    if len(digests := config.rootfs.diff_ids or []) != layers:
        raise Refused(f"its config lists {len(digests)} layers, but its manifest lists {layers}. {DAMAGED}")
    return digests


def architecture_of(name: str) -> str:
    """containerd takes the kernel's names too."""
    return {"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64"}.get(name.lower(), one_line(name, 40))


def choose(images: list[tuple[str, T]], architecture: str | None) -> tuple[tuple[str, ...], T]:
    """The architectures of these images, and the image that fits best."""
    first: dict[str, T] = {}
    for name, image in images:
        first.setdefault(architecture_of(name), image)
    return tuple(first), next(first[name] for name in (architecture, "amd64", *first) if name in first)


def is_image(descriptor: Descriptor) -> bool:
    """Signatures and attestations lie in an index too."""
    if "vnd.docker.reference.type" in (descriptor.annotations or {}):
        return False
    is_linux = not descriptor.platform or descriptor.platform.os in ("linux", "")
    return is_linux and (not descriptor.artifact_type or _is_image_config(descriptor.artifact_type))


def _is_image_config(media_type: str) -> bool:
    return media_type.endswith((".oci.image.config.v1+json", ".docker.container.image.v1+json"))


def _manifest(store: Store, descriptor: Descriptor) -> Manifest:
    data = verified(store.open_manifest(Blob(descriptor.digest, descriptor.size)), descriptor.digest, "its manifest")
    return parsed(data, Manifest, "its manifest")


def _config(store: Store, manifest: Manifest) -> Config:
    if manifest.schema_version == 1:
        raise Refused("its manifest has Docker's old schema 1. Push it again with a newer Docker")
    if not (blob := manifest.config) or (blob.media_type and not _is_image_config(blob.media_type)):
        raise Refused("it is not a container image. It may be a chart, a signature or a model: check the name")
    data = verified(store.open(Blob(blob.digest, blob.size)), blob.digest, "its config")
    return parsed(data, Config, "its config")


class _Walk:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._read = 0

    def images(self, index: Manifest, depth: int) -> Iterator[tuple[str, Descriptor]]:
        """Each image with its architecture."""
        if depth > limits.INDEX_DEPTH:
            raise limits.too_much("its indexes are nested too deeply", limits.INDEX_DEPTH)
        for descriptor in filter(is_image, index.manifests or ()):
            is_index = descriptor.media_type.endswith(("index.v1+json", "list.v2+json"))
            if descriptor.platform and descriptor.platform.architecture and not is_index:
                yield descriptor.platform.architecture, descriptor
                continue
            self._read += 1
            if self._read > limits.INDEXES:
                raise limits.too_much("its index has too many entries without a platform", limits.INDEXES)
            manifest = _manifest(self._store, descriptor)
            if manifest.manifests is not None:
                yield from self.images(manifest, depth + 1)
            else:
                yield _config(self._store, manifest).architecture, descriptor
