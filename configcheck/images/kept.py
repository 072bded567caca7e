"""What we keep of one file: no more than the probe reads, because the rest can hold secrets."""

import codecs
import re
import shutil
import tempfile
from collections.abc import Callable
from typing import IO

import msgspec

from configcheck.images import limits
from configcheck.images.library import ELF_START, Library, stub
from configcheck.images.roles import LIBRARIES, Role
from configcheck.model.settings import always_collected, may_be_collected
from configcheck.text.files import MIB

# A little more than the probe accepts, so that it still finds a file too large.
_MAX_XML = 96 * 1024
_MAX_SETTINGS = MIB + 2
_MAX_TEXT = 8 * MIB
_MAX_PROVIDER = 4 * MIB
_IN_MEMORY = 8 * MIB
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SETTING = re.compile(rb"(?:\xef\xbb\xbf)?[ \t]*(?:(?:export|setenv|set)[ \t]+)?(\w+)([ \t=\r]|$)")
_NEXT_VARIABLE = re.compile(rb"[ \t\r;&][A-Za-z_]\w*=")
_MISSPELT = re.compile(rb"(?i)n{0,2}v?[cl]{2,4}\w*")


class Kept(msgspec.Struct, array_like=True, frozen=True):
    library: Library | None = None
    data: bytes | None = None
    """What stands for the file, where that is not the library's stub."""
    is_partial: bool = False
    """Whether it lacks a setting that only a golden can ask for. That may be a secret, so it is not cached."""

    def content(self) -> bytes:
        return self.data or (stub(self.library) if self.library else b"")


def keep(role: Role, file: IO[bytes], size: int) -> Kept:
    if role in LIBRARIES:
        return _library(role, b"", file, size)
    if role is Role.SETTINGS:
        return _config_file(file.read(_MAX_SETTINGS), b"")
    if role is not Role.NAMED:
        most, reduce = _TEXTS[role]
        return Kept(data=reduce(file.read(most)))
    start = file.read(_MAX_SETTINGS)
    if start.startswith(ELF_START[:4]):
        return _library(Role.WITH_STRINGS, start, file, size)
    if not start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<"):
        return _config_file(start, start and b"\n#")  # With the comment, it is still text that is not XML.
    if re.search(rb"<(system|graphs)\b", start):
        return Kept(data=start[:_MAX_XML])
    element = re.search(rb"<\w{1,64}", start)
    return Kept(data=element[0] + b"/>" if element else b"<")


def _library(role: Role, start: bytes, file: IO[bytes], size: int) -> Kept:
    from configcheck.images.elf import read_library

    if size > limits.LIBRARY_BYTES:
        raise limits.too_much("a library is too large", limits.in_units(limits.LIBRARY_BYTES))
    # The table that says where the parts lie comes last, and a layer cannot be read backwards.
    with tempfile.SpooledTemporaryFile(_IN_MEMORY) as copy:
        try:
            if size > _IN_MEMORY:
                copy.rollover()
            copy.write(start)
            shutil.copyfileobj(file, copy, MIB)
            library = read_library(copy, size, role)
        except OSError as error:
            raise limits.Refused(
                f"cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder with more room"
            ) from None
        if isinstance(library, bytes):
            return Kept(data=library)
        # The probe finds a verbs provider's ABI through a pointer, which a stub does not have.
        if size <= _MAX_PROVIDER and any(version.startswith("IBVERBS_PRIVATE") for _, version in library.requires):
            copy.seek(0)
            return Kept(library, copy.read())
        return Kept(library)


def _each_line(reduce: Callable[[bytes], bytes]) -> Callable[[bytes], bytes]:
    """Lines keep their numbers."""
    return lambda data: b"\n".join(map(reduce, data.split(b"\n")))


def _config_file(data: bytes, end: bytes) -> Kept:
    usual = _settings(data, always_collected)
    return Kept(data=usual + end, is_partial=usual != _settings(data, may_be_collected))


def with_all_settings(data: bytes) -> Kept:
    """A config file for one run, with each setting that a golden can ask for."""
    return Kept(data=_settings(data, may_be_collected))


def _settings(data: bytes, is_kept: Callable[[str], bool]) -> bytes:
    if data.startswith(_UTF16):
        return data[:2]
    if len(data) >= _MAX_SETTINGS - 1:
        return b"\n" * len(data)
    return _each_line(lambda line: _setting(line, is_kept))(data)


def _setting(line: bytes, is_kept: Callable[[str], bool]) -> bytes:
    if not (match := _SETTING.match(line)):
        return b""
    if not is_kept(match[1].decode()):
        return match[0] if _MISSPELT.fullmatch(match[1]) else b""
    other = _NEXT_VARIABLE.search(line, match.end(1))
    return line[: other.end()] + b"(hidden)" if other else line


def _user(line: bytes) -> bytes:
    match line.split(b":"):
        case [name, _, user, group, _, home, *_]:
            return b":".join((name, b"x", user, group, b"", home, b""))
    return b""


def _topology(data: bytes) -> bytes | None:
    return data if re.search(rb"<(system|graphs)\s+version=", data[:4096]) else None


_TEXTS: dict[Role, tuple[int, Callable[[bytes], bytes | None]]] = {
    Role.TEXT: (_MAX_TEXT, bytes),
    Role.USERS: (_MAX_TEXT, _each_line(_user)),
    Role.PYTHON_PATHS: (65536, _each_line(lambda line: line if line.lstrip().startswith(b"/") else b"")),
    Role.TORCH_METADATA: (65536, lambda data: b"".join(re.findall(rb"(?m)^Requires-Dist: *nvidia.*\n?", data))),
    Role.TOPOLOGY: (_MAX_XML, _topology),
}
