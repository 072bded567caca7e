"""What was kept of each layer, by its digest. Any failure here only means that the layer is read again."""

import errno
import hashlib
import logging
import os
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from configcheck.images import limits
from configcheck.images.layer import Layer
from configcheck.images.manifests import Blob

log = logging.getLogger(__name__)

_BLOCK = 4096
_ROOM = limits.CACHE_BYTES - limits.CACHE_BYTES // 16


def _folder() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        home = os.path.expanduser("~")
        if not (os.path.isabs(home) and os.path.isdir(home)):  # A service's home, such as /nonexistent, must stay so.
            raise FileNotFoundError(errno.ENOENT, "there is no such home folder", home)
        base = os.path.join(home, ".cache")
    return os.path.join(base, "configcheck", "layers")


@cache
def _edition() -> bytes:
    """What is kept depends on this code, so another release's entries are not used."""
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), *sorted(here.parent.glob("model/*settings.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _key(blob: Blob) -> bytes:
    return hashlib.sha256(_edition() + f"{blob.digest} {blob.size} {bool(blob.member)}".encode()).digest()


def _path(blob: Blob) -> str:
    return os.path.join(_folder(), _key(blob).hex())


def load(blob: Blob) -> Layer | None:
    try:
        with open(path := _path(blob), "rb") as file:
            if os.fstat(file.fileno()).st_uid not in (os.geteuid(), 0):  # Another user could make any image pass.
                return None
            data = zlib.decompress(file.read(_ROOM))  # It has a checksum.
        with suppress(OSError):
            os.utime(path)
        key, layer = msgspec.msgpack.decode(data, type=tuple[bytes, Layer])
    except (OSError, zlib.error, ValueError):
        return None
    return layer if key == _key(blob) else None


def save(blob: Blob, layer: Layer) -> None:
    data = zlib.compress(msgspec.msgpack.encode((_key(blob), layer)))
    if len(data) > _ROOM // 2:
        return
    try:
        os.makedirs(_folder(), 0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=_folder(), delete=False) as file:
            file.write(data)
        os.replace(file.name, _path(blob))
        _drop_oldest()
    except OSError as error:
        log.info("cannot write the cache of layers: %s. Set XDG_CACHE_HOME to another folder", error)


def _drop_oldest() -> None:
    files = []
    for entry in os.scandir(_folder()):
        with suppress(FileNotFoundError):  # Another run dropped it.
            status = entry.stat(follow_symlinks=False)
            files.append((status.st_mtime_ns, status.st_size, entry.path))
    room = _ROOM
    for _, size, path in sorted(files, reverse=True):
        if (room := room - size - _BLOCK) < 0:
            with suppress(FileNotFoundError):
                os.unlink(path)
