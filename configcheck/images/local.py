"""Images in files: an OCI layout as a folder or a tar file, and what `docker save` writes."""

import os
import posixpath
import tarfile
from abc import abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import IO, NamedTuple

import msgspec

from configcheck.images import limits
from configcheck.images.limits import Refused
from configcheck.images.manifests import (
    Blob,
    Config,
    Contents,
    Descriptor,
    Manifest,
    Store,
    choose,
    contents_of,
    diff_ids,
    digest_of,
    is_image,
    parsed,
    verified,
    whole,
)
from configcheck.images.streams import CHUNK, DAMAGED, Stream, chunks_of, is_packed, unpacked
from configcheck.images.tar import Members, members
from configcheck.text.display import listed, one_line
from configcheck.text.files import MIB, decode

_CHEAP = 8 * MIB
_MAX_MEMBERS = 10_000
_ALIKE = "it holds several images that cannot be told apart. Delete it and write one, or give each a name"
_NAMES = ("io.containerd.image.name", "org.opencontainers.image.ref.name")


class _Saved(msgspec.Struct, rename="pascal"):
    config: str
    layers: list[str] | None = None
    repo_tags: list[str] | None = None


class _Files(Store):
    _is_dockers = False

    def __init__(self, path: str, name: str) -> None:
        self._path = os.path.abspath(path)
        self._name = name

    @abstractmethod
    def _size(self, member: str) -> int | None:
        """None if it is not there."""

    @abstractmethod
    def _chunks(self, member: str) -> Generator[bytes, None, None]: ...

    def open(self, blob: Blob) -> Generator[bytes, None, None]:
        self._check_size(blob)
        return self._chunks(_member_of(blob))

    def is_cheap_to_check(self, blob: Blob) -> bool:
        self._check_size(blob)
        return blob.size <= _CHEAP and self.readers > 1

    def contents(self, architecture: str | None) -> Contents:
        # A new `docker save` writes both. Its index may list architectures that it did not save.
        has_index = self._size("index.json") is not None
        is_saved = isinstance(self, Archive) and self._size("manifest.json") is not None
        if is_saved and (self._is_dockers or not has_index):
            return self._saved(architecture)
        if not has_index:
            raise Refused("it holds no image: it has no index.json. Write one with `docker save` or `skopeo copy`")
        data = self._document("index.json")
        index = parsed(data, Manifest, "index.json")
        images = [each for each in index.manifests or () if is_image(each)]
        images = list({images[at].digest: images[at] for at in self._choose(list(map(_names_of, images)))}.values())
        if len({each.platform for each in images}) < len(images):
            raise Refused(_ALIKE)
        return contents_of(self, Manifest(manifests=images), digest_of(data), architecture)

    def _saved(self, architecture: str | None) -> Contents:
        images = parsed(self._document("manifest.json"), list[_Saved], "manifest.json")
        if not (chosen := self._choose([image.repo_tags or [] for image in images])):
            raise Refused(f"its manifest.json lists no image. {DAMAGED}")
        found = [self._saved_image(images[at]) for at in chosen[: limits.INDEXES]]
        architectures, contents = choose([(each.config.architecture, each) for each in found], architecture)
        if len(architectures) < len({each.digest for each in found}):
            raise Refused(_ALIKE)
        return replace(contents, architectures=architectures)

    def _saved_image(self, image: _Saved) -> Contents:
        self._size_of(image.config)
        digest = "sha256:" + posixpath.basename(image.config).removesuffix(".json").removeprefix("sha256:")
        config = parsed(verified(self._chunks(image.config), digest, "its config"), Config, "its config")
        digests = diff_ids(config, len(names := image.layers or []))
        layers = [Blob(each, self._size_of(name), name) for each, name in zip(digests, names, strict=True)]
        return Contents(digest, config, layers, ())

    def _choose(self, names: list[list[str]]) -> list[int]:
        """The places of the images that the reference means, from each image's names."""
        known = one_line(listed(list(dict.fromkeys(each[0] for each in names if each))))
        if not self._name:
            if len({tuple(each) for each in names}) > 1:
                raise Refused(f"it holds several images: {known}. Add a colon and the name of one")
            return list(range(len(names)))
        ends = (f"/{self._name}", f":{self._name}")
        if chosen := [at for at, each in enumerate(names) if any(f"/{name}".endswith(ends) for name in each)]:
            return chosen
        raise Refused(f"it holds no image of that name. It holds {known or 'only images without a name'}")

    def _document(self, member: str) -> bytes:
        with closing(self._chunks(member)) as chunks:
            return decode(whole(chunks, member), f"{self._path}: {member}").encode()

    def _size_of(self, member: str) -> int:
        if (size := self._size(member)) is None:
            raise Refused(f"{one_line(member, 100)} is missing, or is not a plain file in the image. {DAMAGED}")
        return size

    def _check_size(self, blob: Blob) -> None:
        if (size := self._size_of(_member_of(blob))) != blob.size:
            raise Refused(f"it is cut or damaged: {_member_of(blob)} has {size} bytes, not {blob.size}. {DAMAGED}")


def _member_of(blob: Blob) -> str:
    return blob.member or f"blobs/{blob.digest.replace(':', '/')}"


def _names_of(descriptor: Descriptor) -> list[str]:
    return [name for key in _NAMES if (name := (descriptor.annotations or {}).get(key))]


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None


class Folder(_Files):
    def __init__(self, path: str, name: str) -> None:
        super().__init__(path, name)
        if not os.path.isdir(path):
            raise Refused("it is a file: name it as oci-archive:FILE" if os.path.exists(path) else "no such folder")

    def _size(self, member: str) -> int | None:
        path = os.path.join(self._path, member)
        return os.path.getsize(path) if os.path.isfile(path) else None

    def _chunks(self, member: str) -> Generator[bytes, None, None]:
        with _opened(os.path.join(self._path, member)) as file:
            yield from chunks_of(file)


class _Member(NamedTuple):
    offset: int
    size: int
    data: bytes | None


class Archive(_Files):
    def __init__(self, path: str, name: str, is_dockers: bool) -> None:
        super().__init__(path, name)
        self._is_dockers = is_dockers
        if os.path.isdir(path):
            raise Refused("it is a folder: name it as oci:DIR")
        if not os.path.isfile(path):
            raise Refused("it is a pipe or a device: save it to a file" if os.path.exists(path) else "no such file")
        self._members: dict[str, _Member] = {}
        self._links: dict[str, str] = {}
        self._unpacked: Stream | None = None
        with _opened(self._path) as file:
            self._is_packed = is_packed(file.read(4))
            file.seek(0)
            self._list(members(Stream(unpacked(chunks_of(file))) if self._is_packed else file))
        if self._is_packed:
            self.readers = 1

    def position(self, blob: Blob) -> int:
        member = self._find(_member_of(blob))
        return member.offset if member and self._is_packed else super().position(blob)

    def _list(self, found: Members) -> None:
        room = 8 * limits.DOCUMENT_BYTES
        for count, (entry, read) in enumerate(found):
            if count >= _MAX_MEMBERS:
                raise Refused("it has too many files for an image. Write it with `docker save`, not `docker export`")
            if entry.offset_data + entry.size > (most := limits.unpacked_limit(os.path.getsize(self._path))):
                raise limits.too_much("it is too large when unpacked", limits.in_units(most))
            name = posixpath.normpath(entry.name)
            if entry.issym() or entry.islnk():  # An old `docker save` links the layers that are the same.
                self._links[name] = posixpath.join(posixpath.dirname(name) if entry.issym() else "", entry.linkname)
            elif entry.type in (tarfile.REGTYPE, tarfile.AREGTYPE):
                # Going back in a packed file means starting again, so its small files are kept.
                is_kept = self._is_packed and entry.size <= min(room, limits.DOCUMENT_BYTES // 16)
                room -= entry.size if is_kept else 0
                self._members[name] = _Member(entry.offset_data, entry.size, read().read() if is_kept else None)

    def _find(self, name: str) -> _Member | None:
        name = posixpath.normpath(name)
        return self._members.get(posixpath.normpath(self._links.get(name, name)))

    def _size(self, member: str) -> int | None:
        return found.size if (found := self._find(member)) else None

    def _chunks(self, member: str) -> Generator[bytes, None, None]:
        found = self._find(member)
        assert found
        if found.data is not None:
            yield found.data
        elif self._is_packed:
            if not self._unpacked or self._unpacked.tell() > found.offset:
                self._unpacked = Stream(self._unpack())
            self._unpacked.seek(found.offset)
            yield from self._unpacked.pieces(found.size)
        else:
            with _opened(self._path) as file:
                file.seek(found.offset)
                for done in range(0, found.size, CHUNK):
                    yield file.read(min(CHUNK, found.size - done))

    def _unpack(self) -> Iterator[bytes]:
        with _opened(self._path) as file:
            yield from unpacked(chunks_of(file))
