"""Reads a library's ELF file as parsers/workload/elf.sh does, so that its stub gives the same answers."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import IO, Any

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.structs import ELFStructs

from configcheck.images.gpu_code import gpu_code
from configcheck.images.library import ELF_START, HEADER, MACHINES, READ_ONLY, SECTION, Library
from configcheck.images.roles import Role
from configcheck.text.files import MIB

_MAX_SECTIONS = _MAX_VERSIONS = _MAX_TAGS = 512
_MAX_STRINGS = 32 * MIB
_MAX_TEXTS = 500_000
_MAX_SYMBOLS = 4 * MIB
_PLUGIN = re.compile(rb"ncclNetPlugin_v[0-9]{1,6}(?=\0)")
_NCCL_WORDS = re.compile(rb"^NCCL_[A-Z0-9_]+\Z|^ncclNetPlugin_v[0-9]+\Z|NCCL version [0-9][-+.a-z0-9]*")
_TEXT = re.compile(rb"[ -~]{2}\Z|[ -~]{5}")
_COMPAT = re.compile(rb'"CUDA version":[ -~]*"driver":\[[0-9,]*\]')
_WEAK = 2
_BASE = 1


def read_library(file: IO[bytes], size: int, role: Role) -> Library | bytes:
    """The library; or, if it has a fault, a few bytes in which the probe finds that fault too."""
    file.seek(0)
    header = file.read(HEADER.size)
    if len(header) < HEADER.size or not header.startswith(ELF_START[:4]):
        return b"not ELF\n" if header else b""
    ident, kind, machine, version, _, _, table, _, _, _, segments, _, count, titles = HEADER.unpack(header)

    def bare(segments: int, count: int) -> bytes:
        return HEADER.pack(ident, kind, machine, version, 0, 0, HEADER.size, 0, 0, 0, segments, 0, count, 0)

    if not (header.startswith(ELF_START) and segments and 0 < count <= _MAX_SECTIONS):
        return bare(segments, count)
    if table + count * SECTION.size > size:
        return bare(segments, count)
    try:
        elf = _Elf(file, table, count, titles)
        if not elf.names:
            return bare(0, count)
        return elf.library(role, next((name for name, number in MACHINES.items() if number == machine), ""))
    except (ELFError, ConstructError, ValueError, OverflowError, AssertionError):
        # The loader reads no sections, and may yet accept it. Without them the probe says that it cannot tell.
        return bare(segments, 0)


@cache
def _structs() -> ELFStructs:
    structs = ELFStructs(little_endian=True, elfclass=64)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


class _Elf:
    """Uses pyelftools for single records only. Its own walks have no limits, and read far more than we need."""

    def __init__(self, file: IO[bytes], table: int, count: int, titles: int) -> None:
        self._file = file
        self._structs = _structs()
        self._sections = [self._at(self._structs.Elf_Shdr, table + index * SECTION.size) for index in range(count)]
        self._section_names = self._data(self._sections[titles % count], MIB)
        self.names = None
        for dynamic in self._of_kind("SHT_DYNAMIC"):
            if dynamic.sh_link < count and self._sections[dynamic.sh_link].sh_type == "SHT_STRTAB":
                self.names = self._sections[dynamic.sh_link]

    def library(self, role: Role, machine: str) -> Library:
        tags = list(self._tags())
        symbols = tuple(self._plugin_symbols()) if role not in (Role.NCCL, Role.TORCH) else ()
        notes = (_COMPAT.search(self._data(note, 4096)) for note in self._of_kind("SHT_NOTE"))
        return Library(
            machine=machine,
            needs=tuple(text for tag, text in tags if tag == "DT_NEEDED"),
            rpath=dict(tags).get("DT_RPATH", ""),
            runpath=dict(tags).get("DT_RUNPATH", ""),
            requires=tuple(pair for pair, is_weak in islice(self._requires(), _MAX_VERSIONS) if not is_weak),
            provides=tuple(self._provides()),
            symbols=symbols,
            strings=self._strings(role) if symbols or role in (Role.NCCL, Role.WITH_STRINGS) else (),
            note=next((match[0].decode() for match in notes if match), ""),
            gpu_code=self._gpu_code() if role in (Role.NCCL, Role.TORCH) else (),
        )

    def _at(self, record: Any, offset: int) -> Any:
        return record.parse(self._read(offset, record.sizeof()))

    def _read(self, offset: int, size: int) -> bytes:
        if offset > self._file.seek(0, 2):
            raise ValueError("past the end")
        self._file.seek(offset)
        return self._file.read(size)

    def _data(self, section: Any, most: int) -> bytes:
        return self._read(section.sh_offset, min(section.sh_size, most))

    def _of_kind(self, kind: str) -> list[Any]:
        return [section for section in self._sections if section.sh_type == kind]

    def _name(self, offset: int) -> str:
        assert self.names
        return self._read(self.names.sh_offset + offset, 4096).partition(b"\0")[0].decode(errors="replace")

    def _records(self, record: Any, section: Any, most: int) -> Iterator[Any]:
        data, size = self._data(section, most), record.sizeof()
        return (record.parse(data[at : at + size]) for at in range(0, len(data) - size + 1, size))

    def _chain(self, record: Any, offset: int, next_field: str) -> Iterator[tuple[int, Any]]:
        for _ in range(_MAX_VERSIONS):
            yield offset, (entry := self._at(record, offset))
            if not entry[next_field]:
                return
            offset += entry[next_field]

    def _tags(self) -> Iterator[tuple[str, str]]:
        for entry in self._records(self._structs.Elf_Dyn, self._of_kind("SHT_DYNAMIC")[-1], _MAX_TAGS * 16):
            if entry.d_tag == "DT_NULL":
                return
            if entry.d_tag in ("DT_NEEDED", "DT_RPATH", "DT_RUNPATH"):
                yield entry.d_tag, self._name(entry.d_val)

    def _requires(self) -> Iterator[tuple[tuple[str, str], bool]]:
        for section in self._of_kind("SHT_GNU_verneed")[-1:]:
            for at, file in self._chain(self._structs.Elf_Verneed, section.sh_offset, "vn_next"):
                for _, need in self._chain(self._structs.Elf_Vernaux, at + file.vn_aux, "vna_next"):
                    yield (self._name(file.vn_file), self._name(need.vna_name)), bool(need.vna_flags & _WEAK)

    def _provides(self) -> Iterator[str]:
        for section in self._of_kind("SHT_GNU_verdef")[-1:]:
            for at, version in self._chain(self._structs.Elf_Verdef, section.sh_offset, "vd_next"):
                if not version.vd_flags & _BASE:
                    yield self._name(self._at(self._structs.Elf_Verdaux, at + version.vd_aux).vda_name)

    def _plugin_symbols(self) -> Iterator[str]:
        matches = islice(_PLUGIN.finditer(self._data(self.names, _MAX_STRINGS)), 64)
        names = {match.start().to_bytes(4, "little"): match[0].decode() for match in matches}
        for section in self._of_kind("SHT_DYNSYM")[-1:] if names else ():
            table, size = self._data(section, _MAX_SYMBOLS), self._structs.Elf_Sym.sizeof()
            for at in range(0, len(table), size):
                if name := names.get(table[at : at + 4]):
                    symbol = self._structs.Elf_Sym.parse(table[at : at + size])
                    if symbol.st_shndx != "SHN_UNDEF" and symbol.st_info.bind != "STB_LOCAL":
                        yield name

    def _strings(self, role: Role) -> tuple[str, ...]:
        constants = (section for section in self._of_kind("SHT_PROGBITS") if section.sh_flags & 7 == READ_ONLY)
        data = next((self._data(section, _MAX_STRINGS) for section in constants), b"")
        if role is not Role.NCCL:
            found = (text for text in _each_string(data) if _TEXT.search(text))
        else:
            data = data if b"NCCL version " in data else self._read(0, _MAX_STRINGS)
            found = (match[0] for text in _each_string(data) if (match := _NCCL_WORDS.search(text)))
        return tuple(dict.fromkeys(text.decode(errors="replace") for text in islice(found, _MAX_TEXTS)))

    def _gpu_code(self) -> tuple[str, ...]:
        for section in self._sections:
            if self._section_names.startswith(b".nv_fatbin\0", section.sh_name):
                return gpu_code(self._file, section.sh_offset, section.sh_size)
        return ()


def _each_string(data: bytes) -> Iterator[bytes]:
    return (match[0] for match in re.finditer(rb"[^\0]{2,}", data))
