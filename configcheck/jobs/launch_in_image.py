"""What a program starts with in its image: its variables, and the files that its volumes put over the image's."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from configcheck.jobs.budget import Budget
from configcheck.jobs.command import environment_of
from configcheck.jobs.mounts import Mounts
from configcheck.jobs.node_kind import NodeKind
from configcheck.jobs.shell.environment import FOLDER, LOADER_VARIABLES, PYTHON_FOLDER, UNKNOWN, Environment, shown
from configcheck.jobs.shell.files import Unread
from configcheck.jobs.surroundings import Surroundings
from configcheck.parsers.mounts.mountable import Kind, NodeFile

if TYPE_CHECKING:
    from configcheck.images.image import Image

_SYSTEM_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/local/lib")
_FOR_A_MOUNT = re.compile(r"/(usr/local|var/lib)/(gib|tcpxo?)/")
_NAMES_A_PATH = re.compile(r"NCCL_\w+_(FILE|PATH|PLUGIN|LIB)|LD_PRELOAD")
_FILE_SETTINGS = re.compile(r"LD_PRELOAD|NCCL_(NET|ENV)_PLUGIN|NCCL_IBVERBS_LIB")


@dataclass
class Launch:
    environment: Environment
    at_start: Environment = field(default_factory=Environment)
    """Before the command changes it. The container runtime reads this one."""
    user: str = ""
    """Empty for the image's own."""
    volumes: tuple[str, ...] = ()
    written: frozenset[str] = frozenset()
    """The last part of each path that the command may write."""
    node_files: dict[str, NodeFile] = field(default_factory=dict)
    """By their paths in the container. A folder among them hides the image's."""
    config_files: dict[str, str] = field(default_factory=dict)
    cached: tuple[str, ...] | None = None
    """The folders that the command gives to ldconfig. None if it does not run that."""
    unseen: str = ""
    """Why the libraries that it gets from the node are not known."""
    not_yet: str = ""
    """Why only the running pod will show its libraries."""
    knows_python: bool = True
    """It is known which Python runs, and its packages are those of the image."""

    @property
    def named_paths(self) -> list[str]:
        names = filter(_NAMES_A_PATH.fullmatch, self.environment.variables)
        return [path for name in names for path in _paths(self.environment, name) if not self.is_mounted(path)]

    def is_mounted(self, path: str) -> bool:
        return any(f"{posixpath.normpath(path)}/".startswith(f"{each.rstrip('/')}/") for each in self.volumes)

    def hides(self, path: str) -> bool:
        """Whether a volume lies over this library, and does not bring it from the node."""
        from_node = {posixpath.dirname(each) for each, file in self.node_files.items() if file.kind is Kind.LIBRARY}
        return self.is_mounted(path) and posixpath.dirname(path) not in from_node

    def may_have(self, path: str) -> bool:
        """Whether the running container may have a file that its image lacks."""
        whole = posixpath.join(self.environment.value(FOLDER), path)
        return self.is_mounted(whole) or UNKNOWN in whole or posixpath.basename(path) in self.written


def launch_without_pod(image: "Image", node: NodeKind) -> Launch:
    environment = environment_of(image, Environment(), is_whole=False)
    mounts = Mounts({}, {}, lambda name: None, Budget(), Surroundings(node.files, on_gke=node.on_gke))
    launch = launch_of(environment, mounts)
    launch.at_start = environment
    mounted = [path for path in _paths(environment, "LD_LIBRARY_PATH") if _FOR_A_MOUNT.match(path)]
    if mounted and not any(image.is_file(f"{path}/libnccl-net.so") for path in mounted):
        launch.not_yet = f"LD_LIBRARY_PATH has {shown(mounted[0])}, which a pod must mount; add -f MANIFEST"
    return launch


def launch_of(environment: Environment, mounts: Mounts, cached: tuple[str, ...] | None = None) -> Launch:
    launch = Launch(environment, volumes=tuple(mounts.folders), node_files=mounts.node_libraries(), cached=cached)
    if own := environment.variables.pop(PYTHON_FOLDER, None):
        folder = posixpath.join(environment.value(FOLDER), own.value)
        environment.assign("PATH", ":".join([folder, *_paths(environment, "PATH")]))
    if "PYTHONPATH" in environment.variables:  # As in /opt/site:$PYTHONPATH, a part of it may be known.
        known = (path for path in environment.value("PYTHONPATH").split(":") if UNKNOWN not in path)
        environment.assign("PYTHONPATH", ":".join(known))
    launch.knows_python = UNKNOWN not in environment.value("PATH") or "PATH" not in environment.variables
    for name in LOADER_VARIABLES:
        if variable := environment.variables.get(name):
            why = UNKNOWN in variable.value and (variable.why_unknown or "it is known only when the container runs")
        else:
            why = environment.why_changed
        if why:
            launch.not_yet = launch.not_yet or f"{name} is not known: {why}"
    if UNKNOWN in "".join(cached or ()):
        launch.not_yet = launch.not_yet or "the command gives ldconfig a folder that is known only when it runs"
    for path in _places_of_libraries(environment, mounts, cached or ()):
        match file := mounts.on_node(path):
            case Unread(why=why):
                launch.unseen = launch.unseen or why
            case NodeFile():
                launch.node_files.setdefault(path, file)
            case None if volume := mounts.volume_of(path):
                launch.not_yet = launch.not_yet or f"the loader looks in {shown(path)}, which is on {volume}"
    for index, path in enumerate(_paths(environment, "PATH")):
        if ((own and not index) or re.search(r"env|conda", path)) and (volume := mounts.volume_of(path)):
            launch.knows_python = False
            launch.not_yet = launch.not_yet or f"Python may come from {shown(path)}, which is on {volume}"
    if verbs := next((folder for folder in mounts.folders if "libibverbs" in folder), None):
        launch.not_yet = launch.not_yet or f"the pod mounts {shown(verbs)}, which changes what libibverbs loads"
    launch.node_files = {path: file for path, file in launch.node_files.items() if file.kind is not Kind.SCRIPT}
    return launch


def _places_of_libraries(environment: Environment, mounts: Mounts, cached: tuple[str, ...]) -> list[str]:
    names = ("LD_LIBRARY_PATH", *filter(_FILE_SETTINGS.fullmatch, environment.variables))
    single = (folder for folder in mounts.folders if re.search(r"/lib[^/]*\.so[.0-9]*$", folder))
    paths = (*(path for name in names for path in _paths(environment, name)), *cached, *_SYSTEM_FOLDERS, *single)
    return list(
        dict.fromkeys(posixpath.normpath(path) for path in paths if path.startswith("/") and UNKNOWN not in path)
    )


def _paths(environment: Environment, name: str) -> Iterator[str]:
    for path in re.split("[:;, ]", environment.value(name)):
        if "/" in path and UNKNOWN not in path:
            yield posixpath.join(environment.value(FOLDER) or "/", path)
