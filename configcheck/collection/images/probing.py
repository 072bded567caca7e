"""Runs the usual probe on an image's skeleton, so that the same parsers read it. Nothing of the image runs."""

import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from configcheck.collection.images.runtime import MULTIARCH, Root, add_runtime
from configcheck.errors import ConfigcheckError
from configcheck.images.image import Image
from configcheck.images.library import MACHINES
from configcheck.jobs.launch_in_image import Launch
from configcheck.jobs.node_kind import NodeKind
from configcheck.jobs.shell.environment import FOLDER, UNKNOWN
from configcheck.model.evidence import Evidence
from configcheck.model.facts import Fact
from configcheck.model.image import IMAGE
from configcheck.model.snapshot import NodeSnapshot
from configcheck.parsers.base import Observer, Output, Parser, Scope, Wanted, shell_libraries
from configcheck.parsers.nccl.candidates import WorkloadLibraries
from configcheck.parsers.nccl.libfabric import LibfabricVersion
from configcheck.parsers.nccl.settings import NcclConfigs, WorkloadParser
from configcheck.parsers.nccl.versions import WorkloadNcclVersion
from configcheck.parsers.runner import Probe
from configcheck.parsers.workload.cuda import CudaRuntimeVersion
from configcheck.parsers.workload.loader import read_libraries
from configcheck.parsers.workload.process_views import LIBRARIES_SCRIPT
from configcheck.parsers.workload.torch_version import TorchVersion
from configcheck.transports.base import TransportError, whole_output
from configcheck.transports.command import Local

_OF_FILES = (NcclConfigs, WorkloadLibraries, WorkloadNcclVersion, CudaRuntimeVersion, LibfabricVersion, TorchVersion)
"""The other facts of a workload come from its processes."""


@dataclass(frozen=True)
class GpuLibraries(Evidence):
    nccl: str = ""
    torch: str = ""


class _InImage(WorkloadParser):
    name = IMAGE
    script = LIBRARIES_SCRIPT
    libraries = (*WorkloadParser.libraries, *shell_libraries("workload/image.sh"))

    def __init__(self, image: Image, launch: Launch) -> None:
        variables = launch.environment.variables.items()
        known = (f"{name}={each.value}" for name, each in variables if UNKNOWN not in each.value)
        self._variables = {
            "IMAGE_VARIABLES": "\n".join(line.replace("\n", "\x1e").partition("\0")[0] for line in known),
            "IMAGE_FOLDER": launch.environment.value(FOLDER).replace("\0", ""),
            "IMAGE_USER": (launch.user or image.user).partition(":")[0].replace("\0", ""),
            "IMAGE_MACHINE": str(MACHINES.get(_cpu_of_loader(image), "")),
        }

    def shell_variables(self, wanted: Wanted) -> dict[str, str]:
        return self._variables

    def parse(self, output: Output) -> Fact:
        (libraries,) = read_libraries(output)
        nccl, torch = libraries.nccl(), [copy for copy in libraries.copies if copy.origin == "torch"]
        return Observer.observed(GpuLibraries(*(copies[0].real_path if copies else "" for copies in (nccl, torch))))


def _cpu_of_loader(image: Image) -> str:
    """It skips a library that was built for another. Empty if the image has no glibc."""
    folders = (f"/lib/{MULTIARCH.get(image.architecture)}", f"/usr/lib/{MULTIARCH.get(image.architecture)}", "/lib64")
    return next((libc.machine for folder in folders if (libc := image.library(f"{folder}/libc.so.6"))), "")


def probe_image(image: Image, launch: Launch, node: NodeKind, wanted: Wanted, timeout: float) -> dict[str, Fact]:
    """The fact IMAGE holds `GpuLibraries`."""
    parsers: list[Parser] = [*(parser() for parser in _OF_FILES), _InImage(image, launch)]
    probe = Probe(parsers, wanted, timeout)
    with tempfile.TemporaryDirectory(prefix="configcheck-") as folder:
        image.lay_out(folder, [path for path in launch.named_paths if path not in launch.config_files])
        try:
            add_runtime(Root(Path(folder)), launch, node, image.architecture)
            with closing(Local(folder, sudo=False)) as shell, whole_output():
                output = shell.run(NodeSnapshot(image.reference), lambda root: probe.script(root, "image"), timeout)
                return probe.parse(output)[Scope.WORKLOAD]
        except (OSError, ValueError, TransportError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ConfigcheckError(f"image {image.reference}: its files could not be examined: {cause}") from None
