"""Reads text files in the encodings that editors use, and writes files atomically."""

import codecs
import io
import json
import os
import select
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from itertools import chain
from typing import NamedTuple, Self

from configcheck.errors import ConfigcheckError

MIB = 1024 * 1024
CHUNK = 96 * 1024
"""Larger pieces come fresh from the kernel each time, which makes streaming half as fast."""
_GZIP = b"\x1f\x8b"


def read_bytes(path: str, limit: int) -> bytes:
    """A file's bytes; `-` is standard input."""
    refuse_above(limit, os.path.getsize(path) if os.path.isfile(path) else 0, path)
    return joined(_raw_chunks(path), limit, path)


def joined(chunks: Iterable[bytes], limit: int, origin: str) -> bytes:
    kept, size = [], 0
    for chunk in chunks:
        kept.append(chunk)
        refuse_above(limit, size := size + len(chunk), origin)
    return b"".join(kept)


def chunks_of(path: str) -> Iterator[bytes]:
    """A file of any size in pieces, unpacked if it is gzip; `-` is standard input."""
    chunks = _raw_chunks(path)
    first = b""
    while len(first) < len(_GZIP) and (more := next(chunks, b"")):
        first += more
    whole = chain([first], chunks)
    return _unpacked(whole, path) if first.startswith(_GZIP) else whole


def _raw_chunks(path: str) -> Iterator[bytes]:
    if path == "-" and sys.stdin is None:
        raise ConfigcheckError("cannot read standard input: it is closed. Pipe the file in, or give its name")
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            while (chunk := file.read(CHUNK)) != b"":
                if chunk is None:  # A non-blocking pipe has no data yet. That is not its end.
                    select.select([file], [], [])
                else:
                    yield chunk
    except (OSError, ValueError) as error:
        raise ConfigcheckError(f"{path}: cannot read it: {getattr(error, 'strerror', None) or error}") from None


def _unpacked(chunks: Iterable[bytes], origin: str) -> Iterator[bytes]:
    import gzip
    import zlib

    try:
        with gzip.GzipFile(fileobj=_ChunkFile(chunks)) as file:
            yield from iter(lambda: file.read(CHUNK), b"")
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigcheckError(f"{origin}: the gzip file is cut or damaged: {error}") from None


class _ChunkFile(io.BytesIO):
    """Lets gzip read from pieces. It holds one at a time."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        super().__init__()
        self._chunks = iter(chunks)

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        while size and len(data) < size and (chunk := next(self._chunks, None)) is not None:
            super().__init__(chunk)
            data += super().read(size - len(data))
        return data


def refuse_above(limit: int, size: int, origin: str) -> None:
    if size > limit:
        raise ConfigcheckError(f"{origin}: too large: the limit is {limit // MIB} MiB")


def read_text(path: str, limit: int) -> str:
    return decode(read_bytes(path, limit), path)


def decode(data: bytes, origin: str) -> str:
    return Saved.of(data, origin).text.replace("\r\n", "\n").replace("\r", "\n")


class Saved(NamedTuple):
    """A file's text with its own line ends, and what is needed to save it the same way again."""

    text: str
    encoding: str
    start: str
    end: str

    @classmethod
    def of(cls, data: bytes, origin: str) -> Self:
        """JSON and YAML show their Unicode encoding in their first bytes. What Windows calls ANSI is read too."""
        detected = json.detect_encoding(data).removesuffix("-sig")
        if detected in ("utf-16", "utf-32"):  # These would drop the mark that gives the byte order.
            detected += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
        for encoding in (detected, "cp1252"):
            with suppress(UnicodeDecodeError):
                whole = data.decode(encoding)
                text = (rest := whole.lstrip("\ufeff")).rstrip("\x1a")
                if "\0" not in text:
                    return cls(text, encoding, whole[: len(whole) - len(rest)], rest[len(text) :])
        raise ConfigcheckError(f"{origin}: not text: unpack it if it is an archive, or save it as UTF-8")

    def with_text(self, text: str) -> bytes:
        return f"{self.start}{text}{self.end}".encode(self.encoding)


def write_atomically(path: str, text: str | bytes) -> None:
    """Replaces the file in one step, so that a reader or a failure never leaves half of it."""
    data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # /dev/stdout, or a named pipe.
            with open(path, "wb") as device:
                device.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise ConfigcheckError(f"{path}: cannot write it: {error.strerror}") from None


def _replace(path: str, data: bytes) -> None:
    temporary = os.path.join(os.path.dirname(path), f".configcheck-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
