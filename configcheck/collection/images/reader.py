"""Reads the images that a run asks for, and gives the facts that a program would have in one."""

import re
from dataclasses import replace

from configcheck.collection.images.probing import GpuLibraries, probe_image
from configcheck.collection.scheduler import Progress
from configcheck.errors import ConfigcheckError
from configcheck.images.image import Image, read_image
from configcheck.jobs.launch_in_image import Launch
from configcheck.jobs.node_kind import NodeKind
from configcheck.jobs.shell.environment import UNKNOWN, shown
from configcheck.model.facts import Absent, Fact, Found, Unknown
from configcheck.model.image import IMAGE, Kernels, PlannedImage
from configcheck.model.settings import SETTINGS, always_collected
from configcheck.parsers.base import Wanted
from configcheck.parsers.keyed import ANY_KEY, Keys
from configcheck.parsers.nccl.settings import SettingsContext
from configcheck.parsers.workload.cuda import CudaLibraries, CudaRuntimeVersion

_GPU_SOFTWARE = ("ncclVersion", CudaRuntimeVersion.name)


class ImageReader:
    def __init__(self, reference: str | None, timeout: float, progress: Progress | None) -> None:
        """`reference` stands for every container's image. With None, each one's own is read from its registry."""
        self.reference = reference
        self.wanted = Wanted()
        self._timeout, self._progress = timeout, progress
        self._images: dict[tuple[str, str], Image] = {}

    def image(self, named: str, node: NodeKind) -> Image:
        if not (self.reference or named):
            raise ConfigcheckError("a GPU container of the manifest names no image; give --image")
        # A manifest must not make us read this machine's files, as the name oci:folder would.
        key = self.reference or f"docker://{named}", node.architecture
        if key not in self._images:
            self._images[key] = read_image(key[0], node.architecture or None, self._progress, self._timeout)
        return self._images[key]

    def facts(self, image: Image, launch: Launch, node: NodeKind) -> dict[str, Fact]:
        about = PlannedImage(
            architectures=tuple(filter(None, image.architectures or [image.architecture])),
            node_architecture=node.architecture,
            requirements=_requirements(launch),
            has_pod=launch.environment.has_image,
            unseen=launch.unseen,
            not_yet=launch.not_yet,
        )
        facts = probe_image(image, launch, node, self.wanted, self._timeout)
        unread = (fact.reason for name in (IMAGE, SETTINGS) if isinstance(fact := facts[name], Unknown))
        about = replace(about, unseen=about.unseen or next(unread, ""))
        paths, settings = GpuLibraries.of(facts.pop(IMAGE)), _settings(facts.pop(SETTINGS), launch, self.wanted)
        if hidden := next(filter(launch.hides, (paths.torch, paths.nccl)), ""):
            about = replace(about, not_yet=about.not_yet or f"a volume hides the image's {shown(hidden)}")
        if about.is_for_another_cpu or hidden or not launch.knows_python:
            facts, paths = {}, GpuLibraries()
        elif about.unseen or about.not_yet:
            facts = _of_wheels(facts)
            paths = replace(paths, nccl=paths.nccl if "ncclVersion" in facts else "")
        elif not paths.torch and all(isinstance(facts[name], Absent) for name in _GPU_SOFTWARE):
            # A program may have them linked in. With no node either, nothing is left to judge.
            why = "the loader finds no NCCL, CUDA runtime or PyTorch for GPUs in the image"
            about = replace(about, unseen=why) if node == NodeKind() else replace(about, not_yet=why)
        about = _with_kernels(about, image, launch, paths)
        if launch.knows_python and not (paths.torch or launch.not_yet):
            about = _with_other_pytorch(about, image, launch)
        return facts | {SETTINGS: settings, IMAGE: Found(image.reference, details=about.stored())}


def _with_kernels(about: PlannedImage, image: Image, launch: Launch, paths: GpuLibraries) -> PlannedImage:
    """Where they are not read, it says why."""
    for name, path in (("PyTorch", paths.torch), ("NCCL", paths.nccl)):
        if not path or launch.is_mounted(path):
            continue
        if library := image.library(path):
            about = replace(about, kernels=(*about.kernels, Kernels(name, path, library.gpu_code)))
        else:
            about = replace(about, unseen=about.unseen or f"{shown(path)} is damaged, or has no table of sections")
    return about


def _with_other_pytorch(about: PlannedImage, image: Image, launch: Launch) -> PlannedImage:
    """What the image has instead, where the job's Python has no PyTorch for GPUs."""
    if others := image.folders_with("libtorch_cuda.so"):
        why = f"the Python on PATH has no PyTorch for GPUs, and the job may use the one in {shown(others[0])}"
        return replace(about, not_yet=about.not_yet or why)
    if for_cpus := [folder for folder in image.folders_with("libtorch_cpu.so") if not launch.is_mounted(folder)]:
        return replace(about, kernels=(*about.kernels, Kernels("PyTorch", for_cpus[0], lacks_cuda=True)))
    return about


def _of_wheels(facts: dict[str, Fact]) -> dict[str, Fact]:
    """PyTorch links to the wheels beside it, whatever the loader's path turns out to hold. That path finds libcuda."""
    kept = {name: fact for name, fact in facts.items() if isinstance(fact, Found) and "-packages/" in fact.source}
    if runtime := kept.get(CudaRuntimeVersion.name):
        seen = CudaLibraries.of(runtime)
        certain = CudaLibraries(compat=seen.compat, compat_serves=seen.compat_serves, uncertain=seen.uncertain)
        kept[CudaRuntimeVersion.name] = replace(runtime, details=certain.stored())
    return dict(kept)


def _requirements(launch: Launch) -> tuple[str, ...]:
    """As the toolkit collects them: internal/config/image/cuda_image.go."""
    variables = {name: each.value for name, each in launch.at_start.variables.items()}
    if variables.get("NVIDIA_DISABLE_REQUIRE") in ("1", "t", "T", "true", "True", "TRUE"):
        return ()
    found = {
        name: value for name, value in variables.items() if re.match(r"NVIDIA_REQUIRE_(?!JETPACK)", name) and value
    }
    if "NVIDIA_REQUIRE_CUDA" not in found and (cuda := re.match(r"\d+\.\d+", variables.get("CUDA_VERSION", ""))):
        found["CUDA_VERSION"] = f"cuda>={cuda[0]}"
    return tuple(f"{name}={value}" for name, value in sorted(found.items()) if UNKNOWN not in value)


def _settings(probed: Fact, launch: Launch, wanted: Wanted) -> Fact:
    """The probe was given only the values that are known, and saw none of the pod's volumes."""
    if not isinstance(probed, Found) or not isinstance(probed.value, dict):
        return probed
    environment, keys, context = launch.environment, Keys.of(probed), SettingsContext.of(probed)
    unread = {
        name: each.why_unknown or "it is known only when the container runs"
        for name, each in environment.variables.items()
        if UNKNOWN in each.value and (always_collected(name) or name in wanted.keys_of(SETTINGS))
    }
    sources = {
        name: "the image's ENV" if each.in_image else "pod spec"
        for name, each in environment.variables.items()
        if name in probed.value
    }
    if why := environment.why_any_is_set or environment.why_changed:
        # The environment wins over a config file.
        unread |= dict.fromkeys([ANY_KEY, *probed.value.keys() - sources.keys()], why)
    unread = keys.unread | {name: f"cannot be known beforehand: {why}" for name, why in unread.items()}
    missing = tuple(path for path in context.missing_files if environment.has_image and not launch.may_have(path))
    dropped = context.stored().keys() | keys.stored().keys()
    details = {key: value for key, value in probed.details.items() if key not in dropped}
    details |= replace(keys, unread=unread).stored() | replace(context, missing_files=missing, hcas=()).stored()
    values = {name: value for name, value in probed.value.items() if name not in unread}
    return replace(probed, value=values, source="the image", sources=probed.sources | sources, details=details)
