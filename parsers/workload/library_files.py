"""What the shell read from each library file, and where it found each copy."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from configcheck.parsers.base import Unreadable

# Files that the loader refuses.
_DAMAGE = {
    "not-elf": "is not an ELF library",
    "not-a-file": "is not a regular file",
    "truncated": "is truncated",
    "damaged": "is damaged",
    "forbidden": "cannot be read by the workload's user",
}
_PROBLEMS = _DAMAGE | {
    "other-class": "is not a 64-bit library for this CPU",
    "no-symbols": "has no table of dynamic symbols",
}
_HOW_FOUND = {
    "mapped": "mapped",
    "named": "NCCL_NET_PLUGIN",
    "pip": "pip",
    "other-pip": "pip",
    "own-path": "RPATH or RUNPATH",
    "not-cached": "in ld.so.conf, but not in ld.so.cache",
    **{origin: origin for origin in ("LD_PRELOAD", "LD_LIBRARY_PATH", "ld.so.conf", "ld.so.cache")},
}


@dataclass
class Contents:
    """What elf.sh read from a file."""

    problem: str = "unreadable"
    words: list[str] = field(default_factory=list)
    """The names of NCCL's settings and plugin interfaces."""
    banner: str = ""
    """NCCL's version, such as 2.26.2+cuda12.2."""
    release: str = ""
    """A plugin's name and version, such as "aws-ofi-nccl 1.14.2"."""
    examined: str = ""
    """For a plugin whose constant strings were read: "text", or "no-text" if there were none."""
    marks: list[str] = field(default_factory=list)
    held_names: list[str] = field(default_factory=list)
    versions: list[str] = field(default_factory=list)
    """The strings of a libfabric that look like its release."""
    compat_note: str = ""
    """What the libcuda of a forward compatibility package says about itself."""
    search_path: str = ""
    """The kind that it has: "rpath", "runpath" or none."""
    needs: list[str] = field(default_factory=list)
    requires: list[tuple[str, str]] = field(default_factory=list)
    """A library, and a symbol version that this file requires of it."""
    provides: list[str] | None = None
    """Its symbol versions; None if it has none."""
    abis: list[tuple[int, int]] = field(default_factory=list)
    """For a provider of libibverbs, each pair of numbers that looks like the range of kernel ABIs that it accepts."""

    def add(self, kind: str, words: list[str]) -> None:
        match [kind, *words]:
            case ["sound" | "not-read"]:
                self.problem = ""
            case ["problem", problem]:
                self.problem = problem
            case ["words", text]:
                self.words += text.split()
            case ["banner", text]:
                self.banner = text
            case ["release", text]:
                self.release = text
            case ["examined", result]:
                self.examined = result
            case ["mark", text]:
                self.marks.append(text)
            case ["holds-name", text]:
                self.held_names.append(text)
            case ["version", text]:
                self.versions.append(text)
            case ["compat", text]:
                self.compat_note = text
            case ["rpath" | "runpath", _]:
                self.search_path = kind
            case ["needs", name]:
                self.needs.append(name)
            case ["requires", library, version]:
                self.requires.append((library, version))
            case ["abi", lowest, highest] if re.fullmatch("[0-9]{1,10} [0-9]{1,10}", f"{lowest} {highest}"):
                self.abis.append((int(lowest), int(highest)))
            case ["provides", text]:
                self.provides = text.split()


class Copy(NamedTuple):
    origin: str
    path: str
    real_path: str
    contents: Contents

    @property
    def name(self) -> str:
        return self.path.removesuffix(" (deleted)").rpartition("/")[2]

    @property
    def real_name(self) -> str:
        return self.real_path.removesuffix(" (deleted)").rpartition("/")[2]

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def source(self) -> str:
        return f"{self.path} ({_HOW_FOUND[self.origin]})" if self.origin in _HOW_FOUND else self.path

    @property
    def damage(self) -> str:
        """Why the loader will refuse this file, if it will."""
        return f"{self.path} {_DAMAGE[self.contents.problem]}" if self.contents.problem in _DAMAGE else ""

    @property
    def closed_but_in_use(self) -> bool:
        """A deleted file is often closed to us. The process loaded it, so its name can be trusted."""
        return self.contents.problem == "unreadable" and self.origin == "mapped"

    def check_readable(self) -> None:
        if self.contents.problem:
            raise Unreadable(f"{self.path} {_PROBLEMS.get(self.contents.problem, 'cannot be read')}")

    @property
    def words(self) -> list[str]:
        self.check_readable()
        return self.contents.words

    @property
    def interfaces(self) -> list[int]:
        """The N of each ncclNetPlugin_vN that a plugin defines, or that a libnccl looks for."""
        matches = (re.fullmatch(r"ncclNetPlugin_v([0-9]{1,6})", word) for word in self.words)
        return sorted({int(match[1]) for match in matches if match})

    @property
    def nccl_version(self) -> str:
        if self.closed_but_in_use:
            if match := re.search(r"\.so\.([0-9]{1,6}\.[0-9]{1,6}\.[0-9]{1,6})$", self.real_name):
                return match[1]
            raise Unreadable(f"{self.path} is in use and cannot be read")
        self.check_readable()
        if match := re.match(r"[0-9]{1,6}\.[0-9]{1,6}\.[0-9]{1,6}(?![0-9])", self.contents.banner):
            return match[0]
        raise Unreadable(f"{self.path} holds no NCCL version, so it may be damaged")


def read_files(records: Iterable[list[str]]) -> dict[str, Contents]:
    """Each file's contents by its real path. The records about a file follow its `file` record."""
    files: dict[str, Contents] = {}
    contents = Contents()
    for kind, *words in records:
        if kind == "file" and words:
            contents = files.setdefault(decoded(words[0]), Contents())
        else:
            contents.add(kind, words)
    return files


def decoded(path: str) -> str:
    return path.replace("\x1e", "\n").replace("\x1d", "\t")
