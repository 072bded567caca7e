"""Reads one layer as a stream, into the little that we keep of it."""

import re
import tarfile
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from enum import IntEnum

import msgspec

from configcheck.images import limits
from configcheck.images.kept import Kept, keep
from configcheck.images.limits import Refused
from configcheck.images.manifests import Blob, Store
from configcheck.images.roles import Role, role_of
from configcheck.images.streams import DAMAGED, Chunks, Stream, checked, unpacked
from configcheck.images.tar import Members, damaged, members, path_of, raw

_SHELL_SCRIPT = re.compile(rb"#![^\n]*\b(ba|da|a|z|k|c|tc|fi)?sh\b(?!\S*/)")
_FIRST_LINE = 256  # As much as Linux reads.


class Kind(IntEnum):
    FILE = 0
    FOLDER = 1
    SYMLINK = 2
    HARD_LINK = 3
    SPECIAL = 4
    """A device or a pipe."""


class Layer(msgspec.Struct):
    """An entry's number is its place in the tar file. Paths are bytes, since they need not be UTF-8."""

    kinds: bytes
    paths: bytes
    """Each ends in a zero byte."""
    targets: dict[int, bytes]
    kept: dict[int, dict[Role, Kept]]
    large: set[int]
    """The files that are too large to be read on demand."""
    shell_scripts: set[int]
    marks: bytes
    """See `checked`."""
    weight: int
    """About how many bytes all this is."""


class Reading:
    """What the layers that are read side by side have in common."""

    def __init__(self, store: Store, total: int = 0, progress: Callable[[int, int], None] | None = None) -> None:
        self.store = store
        self.stopped = False
        self._progress, self._total = progress, total
        self._lock = threading.Lock()
        self._done = self._entries = self._weight = 0

    def advance(self, size: int) -> None:
        with self._lock:
            if self.stopped:
                raise Refused("interrupted")
            self._done += size
            if self._progress:
                self._progress(self._done, self._total)

    def hold(self, entries: int, weight: int) -> int:
        with self._lock:
            self._entries += entries
            self._weight += weight
        if self._entries > limits.ENTRIES:
            raise limits.too_much("the image has too many files", f"{limits.ENTRIES:,}")
        if self._weight > limits.KEPT_BYTES:
            raise limits.too_much("the image's names and settings are too large", limits.in_units(limits.KEPT_BYTES))
        return weight

    def scan(self, blob: Blob) -> Layer:
        kinds, paths, marks = bytearray(), bytearray(), bytearray()
        layer = Layer(b"", b"", {}, {}, set(), set(), b"", 0)
        with self._opened(blob, marks) as chunks:
            stream = Stream(chunks)
            for number, (entry, read) in enumerate(self._members(blob, stream)):
                path, kind = path_of(entry.name), _kind_of(entry)
                kinds.append(kind)
                paths += raw(path) + b"\0"
                layer.weight += self.hold(1, len(path) + len(entry.linkname))
                if kind in (Kind.SYMLINK, Kind.HARD_LINK):
                    layer.targets[number] = raw(entry.linkname)
                elif kind is Kind.FILE:
                    if entry.size > limits.FILE_BYTES:
                        layer.large.add(number)
                    if _is_shell_script(entry, stream.peek(min(entry.size, _FIRST_LINE))):
                        layer.shell_scripts.add(number)
                    if role := role_of(path):
                        self._add(layer, number, role, keep(role, read(), entry.size))
            for _ in chunks:  # The digest covers what follows the last entry too.
                pass
        return msgspec.structs.replace(layer, kinds=bytes(kinds), paths=bytes(paths), marks=bytes(marks))

    def check(self, blob: Blob, layer: Layer) -> None:
        with self._opened(blob, bytearray(layer.marks), unpack=False) as chunks:
            for _ in chunks:
                pass

    def complete(self, blob: Blob, layer: Layer, roles: dict[int, Role]) -> None:
        """Keeps more files of a layer that was read before."""
        with self._again(blob, layer, roles) as found:
            for (number, role), (entry, read) in zip(sorted(roles.items()), found, strict=False):
                self._add(layer, number, role, keep(role, read(), entry.size))

    def file(self, blob: Blob, layer: Layer, number: int) -> bytes:
        with self._again(blob, layer, [number]) as found:
            return next(found)[1]().read(limits.FILE_BYTES)

    def _add(self, layer: Layer, number: int, role: Role, kept: Kept) -> None:
        layer.kept.setdefault(number, {})[role] = kept
        layer.weight += self.hold(0, len(msgspec.msgpack.encode(kept)))

    @contextmanager
    def _again(self, blob: Blob, layer: Layer, numbers: Collection[int]) -> Iterator[Members]:
        with self._opened(blob, bytearray(layer.marks)) as chunks:
            yield (each for number, each in enumerate(self._members(blob, Stream(chunks))) if number in numbers)

    def _members(self, blob: Blob, stream: Stream) -> Members:
        size = 0
        for entry, read in members(stream):
            _refuse_growth(blob, size := size + entry.size)  # A sparse file is larger than its place in the tar file.
            if "\0" in entry.name + entry.linkname or len(entry.linkname) > limits.PATH_BYTES:
                raise damaged()
            yield entry, read

    @contextmanager
    def _opened(self, blob: Blob, marks: bytearray, unpack: bool = True) -> Iterator[Chunks]:
        with about(blob), closing(self.store.open(blob)) as stored:
            chunks = self._counted(blob, stored)
            if blob.member:
                chunks = checked(self._limited(blob, unpacked(chunks)), blob.digest, marks)
            else:
                chunks = checked(chunks, blob.digest, marks)
                chunks = self._limited(blob, unpacked(chunks)) if unpack else chunks
            try:
                yield chunks
            except tarfile.TarError:
                raise damaged() from None

    def _counted(self, blob: Blob, chunks: Chunks) -> Chunks:
        size = 0
        for chunk in chunks:
            if (size := size + len(chunk)) > blob.size:
                break
            self.advance(len(chunk))
            yield chunk
        if size != blob.size:
            raise Refused(f"it is cut or damaged: it does not have the {blob.size} bytes that it should. {DAMAGED}")

    def _limited(self, blob: Blob, chunks: Chunks) -> Chunks:
        size = 0
        for chunk in chunks:
            _refuse_growth(blob, size := size + len(chunk))
            if self.stopped:
                raise Refused("interrupted")
            yield chunk


@contextmanager
def about(blob: Blob) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise Refused(f"layer {blob.digest[:19]}: {error}") from None


def _refuse_growth(blob: Blob, size: int) -> None:
    if size > (most := limits.unpacked_limit(blob.size)):
        raise limits.too_much("it is too large when unpacked", f"{limits.in_units(most)} for a layer of its size")


def _is_shell_script(entry: tarfile.TarInfo, start: bytes) -> bool:
    """A shell also runs executable text that has no #! line."""
    if start.startswith(b"#!"):
        return bool(_SHELL_SCRIPT.match(start))
    return bool(entry.mode & 0o111 and start) and b"\0" not in start


def _kind_of(entry: tarfile.TarInfo) -> Kind:
    if entry.isreg():
        return Kind.FILE
    kinds = {tarfile.DIRTYPE: Kind.FOLDER, tarfile.SYMTYPE: Kind.SYMLINK, tarfile.LNKTYPE: Kind.HARD_LINK}
    return kinds.get(entry.type, Kind.SPECIAL)
