"""The entries of a tar file that we do not trust. Nothing is extracted."""

import os
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, cast

from configcheck.images import limits
from configcheck.images.limits import Refused
from configcheck.images.streams import DAMAGED, Stream

Members = Iterator[tuple[tarfile.TarInfo, Callable[[], IO[bytes]]]]

_MAX_GLOBAL_FIELDS = 64


class _Watched:
    """tarfile reads a header of any size into memory, and takes a damaged one for the end."""

    def __init__(self, file: IO[bytes] | Stream) -> None:
        self._file = file
        self.tell, self.seek, self.seekable = file.tell, file.seek, file.seekable
        self.room: int | None = limits.HEADER_BYTES
        self.last = b""

    def read(self, size: int) -> bytes:
        if self.room is not None:
            self.room -= size
            if self.room < 0 or size < 0:
                raise limits.too_much("an entry's header is too large", limits.in_units(limits.HEADER_BYTES))
        self.last = self._file.read(size)
        return self.last


def members(file: IO[bytes] | Stream) -> Members:
    """Each entry, and a function that opens it. That is good only until the next entry."""
    watched = _Watched(file)
    try:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], watched), encoding="utf-8")
        is_empty = not archive.members  # type: ignore[attr-defined]  # It has read the first entry already.
        while not is_empty and (entry := archive.next()):
            if entry.size < 0 or len(archive.pax_headers) > _MAX_GLOBAL_FIELDS:
                raise ValueError
            archive.members.clear()  # type: ignore[attr-defined]
            watched.room = None
            yield entry, partial(tarfile.ExFileObject, archive, entry)
            watched.room = limits.HEADER_BYTES
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError):
        if file.tell():  # No bytes at all are an empty layer.
            raise damaged() from None
    if (watched.last + file.read(tarfile.BLOCKSIZE)).strip(b"\0"):  # Two blocks of zeros end it.
        raise damaged()


def damaged() -> Refused:
    return Refused(f"it is cut or damaged, or is not a tar file. {DAMAGED}")


def path_of(name: str) -> str:
    """An entry's path from the image's root. As in a container, ".." stops there."""
    path = os.path.normpath("/" + name.lstrip("/"))
    if len(path) > limits.NAME_BYTES // 4:
        parts = raw(path).split(b"/")
        if len(parts) > limits.PATH_DEPTH + 1:
            raise limits.too_much("a path has too many folders", limits.PATH_DEPTH)
        if len(path) > limits.PATH_BYTES or max(map(len, parts)) > limits.NAME_BYTES:
            raise limits.too_much("a path is too long", f"{limits.PATH_BYTES} bytes, and {limits.NAME_BYTES} a name")
    return path


def raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
