"""Which volume holds a path of a container. Only a file from a ConfigMap or from the node can be read."""

import posixpath
from functools import cached_property, partial

from configcheck.jobs.budget import STEP, Budget
from configcheck.jobs.fields import nested, text
from configcheck.jobs.manifest import Json
from configcheck.jobs.shell.files import Unread
from configcheck.jobs.surroundings import Surroundings
from configcheck.jobs.volumes import clean, files_of, sources_of
from configcheck.kube.declared_env import ConfigMaps
from configcheck.parsers.mounts.mountable import GKE_DRIVER, NodeFile

# https://github.com/GoogleCloudPlatform/container-engine-accelerators/blob/992db81257553607f1477945f1b3219632991829/cmd/nvidia_gpu/nvidia_gpu.go
_ADDED_BY_GKE: dict[str, tuple[Json, Json]] = {"/usr/local/nvidia": ({}, {"hostPath": {"path": GKE_DRIVER}})}


class Mounts:
    def __init__(
        self, spec: Json, container: Json, config_maps: ConfigMaps, budget: Budget, around: Surroundings
    ) -> None:
        self._budget, self._around = budget, around
        self._listing = partial(files_of, config_maps=config_maps, budget=budget)
        budget.spend(10 * len(nested(spec, "volumes")))
        self._init_containers = nested(spec, "initContainers")
        volumes = {volume.get("name"): volume for volume in nested(spec, "volumes")}
        self._mounts: dict[str, tuple[Json, Json]] = {
            clean(mount["mountPath"]): (mount, volumes.get(mount["name"], {}))
            for mount in nested(container, "volumeMounts")
        }
        if around.on_gke:
            self._mounts = _ADDED_BY_GKE | self._mounts

    @property
    def folders(self) -> list[str]:
        return list(self._mounts)

    def _folder_of(self, path: str) -> str | None:
        self._budget.spend(STEP * len(self._mounts))
        return max((each for each in self._mounts if f"{path}/".startswith(f"{each.rstrip('/')}/")), default=None)

    def volume_of(self, path: str) -> str:
        """Words for the volume that holds this path. Empty if it is in the image."""
        if (folder := self._folder_of(clean(path))) is None:
            return ""
        mount, volume = self._mounts[folder]
        return f'the {next((key for key in volume if key != "name"), "missing")} volume "{mount.get("name", folder)}"'

    def _on_node(self, folder: str) -> str | None:
        """What a mount shows of the node."""
        mount, volume = self._mounts[folder]
        if not (path := text(nested(volume, "hostPath").get("path"))) or mount.get("subPathExpr"):
            return None
        return clean(f"{path}/{text(mount.get('subPath'))}")

    def on_node(self, path: str) -> NodeFile | Unread | None:
        """None if it does not come from the node."""
        folder = self._folder_of(path := clean(path))
        if folder is None or (place := self._on_node(folder)) is None:
            return None
        return self._around.on_node(clean(f"{place}/{path.removeprefix(folder)}"))

    def node_libraries(self) -> dict[str, NodeFile]:
        """All that the node has shown of the mounted folders, by its path in the container."""
        files = self._around.files.files if self._around.files else ()
        places = {folder: place.rstrip("/") for folder in self._mounts if (place := self._on_node(folder))}
        found = (
            (folder, clean(f"{folder}/{file.path.removeprefix(place)}"), file)
            for folder, place in places.items()
            for file in files
            if f"{file.path}/".startswith(f"{place}/")
        )
        return {path: file for folder, path, file in found if self._folder_of(path) == folder}

    def read(self, path: str, *, is_optional: bool = False, ask_node: bool = False) -> str | Unread | None:
        """With `is_optional`, it is also None if the volume is known to have no such file."""
        if (folder := self._folder_of(path := clean(path))) is None:
            return None
        if ask_node and (place := self._on_node(folder)) is not None:
            return self._around.text_on_node(clean(f"{place}/{path.removeprefix(folder)}"), is_optional=is_optional)
        mount, volume = self._mounts[folder]
        if mount.get("subPathExpr"):
            return Unread("its mount has a subPathExpr")
        files, rest = self._listing(volume)
        inside = clean(f"{text(mount.get('subPath'))}/{path.removeprefix(folder)}").lstrip("/")
        if inside in files:
            return files[inside]
        if is_optional and path != folder:
            is_empty = "emptyDir" in volume and not self._is_named_by_init_container(posixpath.basename(path))
            if is_empty or (sources_of(volume) and not rest):
                return None
        has_none = f'the volume "{mount.get("name")}" has no such file'
        return rest or Unread(has_none if sources_of(volume) else f"it is on {self.volume_of(path)}")

    def may_hold_script(self, *, anywhere: bool) -> bool:
        self._budget.spend(10 * len(self._mounts))
        return self._has_unlisted or (anywhere and any(not folder.startswith("/dev") for folder in self._mounts))

    @cached_property
    def _has_unlisted(self) -> bool:
        """A ConfigMap that cannot be read may hold any file."""
        volumes = (volume for _, volume in self._mounts.values())
        return any(self._listing(each)[1] for each in volumes if any("configMap" in one for one in sources_of(each)))

    @cached_property
    def listed(self) -> dict[str, list[tuple[str, str | Unread]]]:
        """The path and text of each file that the manifest names, by the last part of its path."""
        listed: dict[str, list[tuple[str, str | Unread]]] = {}
        for folder, (mount, volume) in self._mounts.items():
            inside = clean(text(mount.get("subPath"))).rstrip("/")
            files = {
                folder + f"/{name}".removeprefix(inside): content
                for name, content in self._listing(volume)[0].items()
                if f"/{name}/".startswith(f"{inside}/")
            }
            self._budget.spend(len(files) * (10 + len(folder)))
            # A mount may be one file. A folder such as /data/train must not pass for the program train.
            if "." in posixpath.basename(folder) or "bin/" in folder:
                files.setdefault(folder, Unread("it is on a volume"))
            for path, content in files.items():
                listed.setdefault(posixpath.basename(path), []).append((path, content))
        return listed

    def _is_named_by_init_container(self, name: str) -> bool:
        commands = str([(each.get("command"), each.get("args")) for each in self._init_containers])
        self._budget.spend(len(commands))
        return name in commands
