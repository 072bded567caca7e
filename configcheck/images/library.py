"""What we keep of a library, and a tiny ELF file that gives the probe the same answers. It cannot be loaded."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

MACHINES = {"amd64": 62, "arm64": 183, "ppc64le": 21, "riscv64": 243}
"""An image's names for the values of e_machine."""

# The System V ABI's numbers, and GNU's for symbol versions.
ELF_START = b"\x7fELF\x02\x01"
HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
READ_ONLY = 2
_PROGBITS, _STRTAB, _DYNAMIC, _NOTE, _DYNSYM, _VERDEF, _VERNEED = 1, 3, 6, 7, 11, 0x6FFFFFFD, 0x6FFFFFFE
_NEEDED, _RPATH, _RUNPATH = 1, 15, 29
_PROGRAM_HEADER = 56
_BLOCK = 4096


@dataclass(frozen=True)
class Library:
    machine: str = ""
    """A key of MACHINES, or empty for another."""
    needs: tuple[str, ...] = ()
    rpath: str = ""
    runpath: str = ""
    requires: tuple[tuple[str, str], ...] = ()
    """A library, and a symbol version that this file requires of it. Weak ones are left out."""
    provides: tuple[str, ...] = ()
    """Its own symbol versions."""
    symbols: tuple[str, ...] = ()
    """Each ncclNetPlugin_vN that it defines."""
    strings: tuple[str, ...] = ()
    """Constant strings, only of NCCL, net plugins, libibverbs and libfabric."""
    note: str = ""
    """What the libcuda of a forward compatibility package says about itself."""
    gpu_code: tuple[str, ...] = ()
    """The GPUs that NCCL or PyTorch has kernels for, such as sm_90, sm_90a or compute_120. Empty if not known."""


class _Section(NamedTuple):
    kind: int
    data: bytes
    entries: int = 0


class _Names:
    """A table of strings that grows as it is asked."""

    def __init__(self) -> None:
        self.data = bytearray(1)

    def offset(self, name: str) -> int:
        self.data += (added := _terminated([name]))
        return len(self.data) - len(added)


def stub(library: Library) -> bytes:
    names = _Names()
    tags = [(_NEEDED, name) for name in library.needs] + [(_RPATH, library.rpath), (_RUNPATH, library.runpath)]
    dynamic = b"".join(struct.pack("<QQ", tag, names.offset(text)) for tag, text in tags if text)
    # Each is a global object in the first section.
    symbols = b"".join(struct.pack("<IBBHQQ", names.offset(name), 0x11, 0, 1, 0, 0) for name in library.symbols)
    versions = [_required(library.requires, names), _provided(library.provides, names)]
    sections = [_Section(0, b""), _Section(_STRTAB, bytes(names.data)), _Section(_DYNAMIC, dynamic + bytes(16))]
    sections += [_Section(_DYNSYM, bytes(24) + symbols), *(section for section in versions if section.data)]
    if library.note:
        text = _terminated([library.note]).ljust(64, b"\0")
        sections.append(_Section(_NOTE, struct.pack("<III", 0, len(text), 0) + text))
    if library.strings:
        sections.append(_Section(_PROGBITS, _terminated(library.strings)))
    return _file(MACHINES.get(library.machine, 0), sections)


def _terminated(texts: Iterable[str]) -> bytes:
    return "".join(f"{text}\0" for text in texts).encode(errors="replace")


def _required(pairs: tuple[tuple[str, str], ...], names: _Names) -> _Section:
    data = b""
    for left, (library, version) in enumerate(pairs, 1 - len(pairs)):
        data += struct.pack("<HHIII", 1, 1, names.offset(library), 16, 32 if left else 0)
        data += struct.pack("<IHHII", 0, 0, 0, names.offset(version), 0)
    return _Section(_VERNEED, data, len(pairs))


def _provided(versions: tuple[str, ...], names: _Names) -> _Section:
    data = b""
    for left, version in enumerate(versions, 1 - len(versions)):
        data += struct.pack("<HHHHIIIII", 1, 0, 0, 1, 0, 20, 28 if left else 0, names.offset(version), 0)
    return _Section(_VERDEF, data, len(versions))


def _file(machine: int, sections: list[_Section]) -> bytes:
    table_at = HEADER.size + _PROGRAM_HEADER
    table, body = b"", bytearray(table_at + len(sections) * SECTION.size)
    for kind, data, entries in sections:
        # The probe reads whole blocks, so constant strings must share none with the names.
        body += bytes(-len(body) % _BLOCK + 2 * _BLOCK if kind == _PROGBITS else -len(body) % 8)
        table += SECTION.pack(0, kind, READ_ONLY, 0, len(body), len(data), 1, entries, 1, 24 * (kind == _DYNSYM))
        body += data
    sizes = (HEADER.size, _PROGRAM_HEADER, 1, SECTION.size, len(sections))
    HEADER.pack_into(body, 0, ELF_START + b"\x01", 3, machine, 1, 0, HEADER.size, table_at, 0, *sizes, 1)
    body[table_at : table_at + len(table)] = table
    return bytes(body)
