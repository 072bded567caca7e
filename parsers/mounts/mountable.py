"""The libraries, scripts and config files that a job can mount from a node."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from configcheck.model.evidence import Evidence
from configcheck.model.facts import Absent, Fact, Found
from configcheck.model.impact import Impact
from configcheck.model.vendor_settings import VENDOR_SETTINGS
from configcheck.parsers.base import Output, Parser, Wanted, shell_libraries
from configcheck.parsers.nccl.settings import WorkloadParser
from configcheck.parsers.workload.process_views import View
from configcheck.probe.snippet import Snippet

GKE_DRIVER = "/home/kubernetes/bin/nvidia"
# Where Google's installers put what its recipes mount. The sources are in workload/libraries.sh.
_USUAL_FOLDERS = (
    f"{GKE_DRIVER}/lib",
    f"{GKE_DRIVER}/lib64",
    *(
        f"{gib}/{part}"
        for gib in ("/home/kubernetes/bin/gib", "/usr/local/gib")
        for part in ("lib64", "scripts", "configs")
    ),
    "/var/lib/tcpxo/lib64",
    "/var/lib/tcpx/lib64",
)
_LISTED = re.compile(r"[\w.+-]+\.(sh|conf)|lib[\w.+-]*\.so(\.\d[\w.+-]*)?", re.ASCII)
_MAX_PATHS = 64


class Kind(StrEnum):
    ABSENT = "absent"
    CLOSED = "closed"
    CROWDED = "crowded"
    FOLDER = "folder"
    LIBRARY = "library"
    SCRIPT = "script"
    CONF = "conf"


@dataclass(frozen=True)
class NodeFile(Evidence):
    path: str = ""
    kind: Kind = Kind.ABSENT
    problem: str = ""
    lines: tuple[str, ...] = ()
    """A script's assignments to settings, or a config file's numbered lines about them."""
    doubted: tuple[str, ...] = ()
    """The settings that a script may change, in a way that was not followed."""
    sets_others: bool = False

    real_name: str = ""
    """This and the rest are a library's."""
    needs: tuple[str, ...] = ()
    rpath: str = ""
    runpath: str = ""
    requires: tuple[str, ...] = ()
    """Each is a library, a space and a symbol version."""
    provides: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    strings: tuple[str, ...] = ()


@dataclass(frozen=True)
class NodeFiles(Evidence):
    files: tuple[NodeFile, ...] = ()
    asked: tuple[str, ...] = ()
    """The paths that were looked for, beside the usual folders."""

    def at(self, path: str) -> NodeFile | None:
        """None if it was not looked for."""
        held = {file.path: file for file in self.files}
        if path in held:
            return held[path]
        folder, name = posixpath.split(path)
        is_missing = any(
            f"{path}/".startswith(f"{each}/") and each not in held for each in (*_USUAL_FOLDERS, *self.asked)
        )
        is_listed = folder in held and held[folder].kind is Kind.FOLDER and _LISTED.fullmatch(name)
        return NodeFile(path) if is_missing or is_listed else None


def is_usual(path: str) -> bool:
    """Whether it is read even if nobody asks for it."""
    folder, name = posixpath.split(path)
    return path in _USUAL_FOLDERS or (folder in _USUAL_FOLDERS and bool(_LISTED.fullmatch(name)))


class MountableFiles(Parser):
    """The folders of libraries and scripts that jobs mount from the node. `-f` and `--image` read what is in them."""

    name = "mountableFiles"
    since = 5
    impact = Impact.SLOWS
    script = Snippet("mountable_files", only_if="may_have_mounts")
    libraries = (*WorkloadParser.libraries, *shell_libraries("mounts/script_settings.sh", "mounts/mountable.sh"))
    comparable = False
    captured = False
    fix = "Run the installer of the NCCL plugin on the node again."

    def shell_variables(self, wanted: Wanted) -> Mapping[str, str]:
        return {
            "USUAL_MOUNTS": " ".join(_USUAL_FOLDERS),
            "NAMED_MOUNTS": "\n".join(self._asked(wanted)),
            "VENDOR_SETTINGS": "|".join(sorted(VENDOR_SETTINGS)),
        }

    def _asked(self, wanted: Wanted) -> list[str]:
        return sorted(filter(re.compile(r"/[ -~]*").fullmatch, wanted.keys_of(self.name)))[:_MAX_PATHS]

    def parse(self, output: Output) -> Fact:
        groups: list[list[list[str]]] = []
        for record in output.records:
            if record[0] in list(Kind) and record[1:]:
                groups.append([])
            if groups:
                groups[-1].append(record)
        files = {head[1]: _file(head, rest) for head, *rest in groups if head[0] != Kind.ABSENT}
        details = NodeFiles(tuple(files.values()), tuple(self._asked(output.wanted))).stored()
        folders = [path for path, file in files.items() if file.kind is Kind.FOLDER]
        return Found(folders, details=details) if folders else Absent("the node has no such folder", details)


def _file(head: list[str], records: list[list[str]]) -> NodeFile:
    """The probe describes a library once, under the first of its names."""
    kind, view = Kind(head[0]), View(records=records)

    def all_of(*kinds: str) -> tuple[str, ...]:
        return tuple(value for each in kinds for value in view.values(each))

    def words(kind: str) -> tuple[str, ...]:
        return tuple(" ".join(view.values(kind)).split())

    interfaces = tuple(word for word in words("words") if word.startswith("ncclNetPlugin_v"))
    banner = tuple(f"NCCL version {version}" for version in view.values("banner"))
    text = ("some text",) if "text" in view.values("examined") else ()
    return NodeFile(
        head[1],
        kind,
        problem="".join(view.values("problem")[:1]),
        lines=all_of("statement", "line"),
        doubted=tuple(sorted(view.values("doubted"))),
        sets_others=bool(view.values("sets-others")),
        real_name=head[-1] if kind is Kind.LIBRARY else "",
        needs=all_of("needs"),
        rpath="".join(view.values("rpath")),
        runpath="".join(view.values("runpath")),
        requires=tuple(pair.replace("\t", " ") for pair in view.values("requires")),
        provides=words("provides"),
        symbols=() if banner else interfaces,
        strings=(*banner, *interfaces) if banner else (*all_of("release", "mark", "version", "verbs"), *text),
    )
