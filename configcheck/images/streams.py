"""A layer's bytes as they pass: checked against their digest, and unpacked."""

import hashlib
import io
import sys
from collections.abc import Generator, Iterator
from itertools import chain
from typing import IO, cast

from configcheck.images.limits import Refused
from configcheck.text.files import MIB

Chunks = Iterator[bytes]

CHUNK = MIB
DAMAGED = "Build, push or save the image again"
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_ZSTD_SKIPPABLE = b"\x2a\x4d\x18"  # After one byte that varies.


class Stream:
    """Chunks as a file that moves only forwards."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._chunk = b""
        self._used = 0
        self._position = 0

    def read1(self, size: int) -> bytes:
        if self._used == len(self._chunk) and size:
            self._chunk, self._used = next(self._chunks, b""), 0
        data = self._chunk[self._used : self._used + size]
        self._used += len(data)
        self._position += len(data)
        return data

    def peek(self, size: int) -> bytes:
        while len(self._chunk) - self._used < size and (more := next(self._chunks, b"")):
            self._chunk, self._used = self._chunk[self._used :] + more, 0
        return self._chunk[self._used : self._used + size]

    def pieces(self, size: int) -> Generator[bytes, None, None]:
        while size > 0 and (data := self.read1(size)):
            size -= len(data)
            yield data

    def read(self, size: int) -> bytes:
        return b"".join(self.pieces(size))

    def readinto(self, buffer: memoryview) -> int:
        data = self.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> int:
        if position < self._position:
            raise Refused(f"its tar file is damaged: an entry has a wrong size. {DAMAGED}")
        for _ in self.pieces(position - self._position):
            pass
        return self._position

    def seekable(self) -> bool:
        return False


def chunks_of(file: IO[bytes] | io.BufferedIOBase | Stream) -> Chunks:
    return iter(lambda: file.read(CHUNK), b"")


def is_packed(start: bytes) -> bool:
    return start.startswith((_GZIP, _ZSTD)) or start[1:4] == _ZSTD_SKIPPABLE


def unpacked(chunks: Chunks) -> Chunks:
    """As Docker does, it goes by the first bytes and not by the media type."""
    from isal import igzip, isal_zlib

    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    first = next(chunks, b"")
    chunks = chain([first], chunks)
    if not is_packed(first):
        yield from chunks
        return
    packed = cast(IO[bytes], Stream(chunks))
    try:
        with igzip.IGzipFile(fileobj=packed, mode="rb") if first.startswith(_GZIP) else zstd.ZstdFile(packed) as file:
            yield from chunks_of(file)
    except (OSError, EOFError, isal_zlib.error, zstd.ZstdError) as error:
        raise Refused(f"it is cut or damaged, and cannot be unpacked: {error}. {DAMAGED}") from None


def check_digest(found: str, digest: str) -> None:
    if found != digest.partition(":")[2]:
        raise Refused(f"it is damaged: its content does not match its digest. {DAMAGED}")


def checked(chunks: Chunks, digest: str, marks: bytearray) -> Chunks:
    """Fails at the end unless the bytes match the digest.

    `marks` holds the hash of all bytes so far, after each chunk. An empty one is filled. With those of an earlier
    reading each chunk is checked before it is passed on, so the reader may stop early.
    """
    state = hashlib.new(digest.partition(":")[0])
    known = bytes(marks)
    for number, chunk in enumerate(chunks_of(Stream(chunks))):
        state.update(chunk)
        if known:
            check_digest(state.hexdigest()[:32], ":" + known[number * 16 :][:16].hex())
        else:
            marks += state.digest()[:16]
        yield chunk
    check_digest(state.hexdigest(), digest)
