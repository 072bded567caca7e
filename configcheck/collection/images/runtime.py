"""Adds to an image's skeleton what a container gets as it starts: the driver, its mounts and the node's adapters."""

import glob
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from configcheck.images.library import Library, stub
from configcheck.jobs.launch_in_image import Launch
from configcheck.jobs.node_kind import NodeKind
from configcheck.model.values import version_numbers
from configcheck.parsers.mounts.mountable import Kind, NodeFile
from configcheck.rules.libraries.cuda_driver_support import LOWEST_DRIVER

_DRIVER_LIBRARIES = ("libcuda.so", "libnvidia-ml.so")
MULTIARCH = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
_COMPAT = "/usr/local/cuda/compat"
_ANY_ADAPTER = (("mlx5_0", "mlx5_core"),)
"""The probe looks for libibverbs only beside an adapter, and a pod may get one that its node does not show."""


class Root:
    """No link in a skeleton leads out of it, and none that is made here does."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def _real(self, path: str) -> Path:
        real = Path(os.path.realpath(f"{self._folder}/{os.path.normpath(f'/{path}')}"))
        if not real.is_relative_to(self._folder):
            raise OSError(f"{path} leads out of the image")
        return real

    def names(self, folder: str, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern, root_dir=self._real(folder)))

    def text(self, path: str) -> bytes:
        return real.read_bytes() if (real := self._real(path)).is_file() else b""

    def remove(self, path: str) -> Path:
        """Gives the place that is now free."""
        folder, name = os.path.split(os.path.normpath(f"/{path}"))
        place = self._real(folder) / (name or "root")
        if place.is_dir() and not place.is_symlink():
            shutil.rmtree(place)
        elif os.path.lexists(place):
            place.unlink()
        return place

    def _free(self, path: str) -> Path:
        (place := self.remove(path)).parent.mkdir(parents=True, exist_ok=True)
        return place

    def write(self, path: str, data: bytes) -> None:
        self._free(path).write_bytes(data)

    def link(self, path: str, name: str) -> None:
        self._free(path).symlink_to(name)


def add_runtime(root: Root, launch: Launch, node: NodeKind, architecture: str) -> None:
    _mount(root, launch.node_files, architecture)
    for path, text in launch.config_files.items():
        root.write(path, text.encode(errors="replace"))
    for adapter, driver in node.adapters or _ANY_ADAPTER:
        root.write(f"/sys/class/infiniband/{_plain(adapter)}/device/uevent", f"DRIVER={driver}\n".encode())
    cached = launch.cached
    if not any(file.path.endswith("/libcuda.so.1") and file.real_name for file in launch.node_files.values()):
        _add_driver(root, node.driver, architecture)
        if node.driver:
            # The toolkit runs ldconfig, and puts a newer compat package first: cudacompat/cudacompat.go.
            is_newer = _compat_version(root, _COMPAT)[:1] > version_numbers(node.driver)[:1]
            cached = (_COMPAT, *(cached or ())) if is_newer else cached or ()
    if "_CUDA_COMPAT_PATH" in launch.at_start.variables and node.driver:
        _link_compat(root, version_numbers(node.driver))
    if cached is not None:
        # Without a cache, the probe takes ld.so.conf for what ldconfig will put into one.
        root.remove("/etc/ld.so.cache")
        root.write("/etc/ld.so.conf", "".join(f"{each}\n" for each in cached).encode() + root.text("/etc/ld.so.conf"))


def _plain(name: str) -> str:
    return re.sub(r"^\.|[^\w.+-]", "_", name)


def _mount(root: Root, files: Mapping[str, NodeFile], architecture: str) -> None:
    for path, file in files.items():
        if file.kind in (Kind.FOLDER, Kind.ABSENT):
            root.remove(path)
    written = set()
    for path, file in files.items():
        if file.kind is Kind.LIBRARY:
            real = f"{os.path.dirname(path)}/{_plain(file.real_name)}"
            if real not in written:  # Only the first of a library's names has its contents.
                root.write(real, b"damaged" if file.problem else stub(_library(file, architecture)))
                written.add(real)
            if real != path:
                root.link(path, _plain(file.real_name))


def _library(file: NodeFile, architecture: str) -> Library:
    requires = tuple((library, version) for library, _, version in (pair.partition(" ") for pair in file.requires))
    return Library(
        architecture, file.needs, file.rpath, file.runpath, requires, file.provides, file.symbols, file.strings
    )


def _add_driver(root: Root, version: str, architecture: str) -> None:
    """As NVIDIA's container toolkit does: pkg/nvcdi/driver-nvml.go."""
    folder = f"/usr/lib/{MULTIARCH.get(architecture, '')}"
    for name in _DRIVER_LIBRARIES:
        real = _plain(f"{name}.{version or 1}")
        root.write(f"{folder}/{real}", stub(Library(architecture)))
        if version:
            root.link(f"{folder}/{name}.1", real)


def _compat_version(root: Root, folder: str) -> tuple[int, ...]:
    names = root.names(folder, "libcuda.so.*.*")
    return version_numbers(names[0].removeprefix("libcuda.so.")) if len(names) == 1 else ()


def _link_compat(root: Root, driver: tuple[int, ...]) -> None:
    """NVIDIA's NGC images make this link as they start, if the package works. Only a newer CUDA major depends on it."""
    if any(driver < lowest <= _compat_version(root, f"{_COMPAT}/lib.real") for lowest in LOWEST_DRIVER.values()):
        root.link(f"{_COMPAT}/lib", "lib.real")
