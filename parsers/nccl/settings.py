"""A workload's settings."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from configcheck.model.evidence import Evidence
from configcheck.model.facts import Absent, Fact, Found, Subject, combine, readings_of
from configcheck.model.impact import Impact
from configcheck.model.settings import (
    DEVICE_VARIABLES,
    always_collected,
    as_nccl_reads,
    is_logging,
    is_nccl_setting,
    is_per_process,
    may_be_collected,
)
from configcheck.model.values import Kind, canonical, version_numbers
from configcheck.model.vendor_settings import VENDOR_SETTINGS
from configcheck.parsers.base import Output, Parser, Scope, Unreadable, Wanted, shell_libraries
from configcheck.parsers.keyed import ANY_KEY, KeyedParser, Keys
from configcheck.parsers.nccl import releases
from configcheck.parsers.nccl.config_files import effective_settings
from configcheck.parsers.nccl.env_plugin import why_plugin_hides_settings
from configcheck.parsers.nccl.releases import Release
from configcheck.parsers.nccl.setting_names import nearest_name, published_names
from configcheck.parsers.workload.loader import LOADER_SHELL, Copy, Libraries, read_libraries
from configcheck.parsers.workload.process_views import LIBRARIES_SCRIPT, SETTINGS_SCRIPT, View, views


class WorkloadParser(Parser):
    scope = Scope.WORKLOAD
    from_node = True
    libraries = shell_libraries(
        "workload/processes.sh",
        "nccl/settings.sh",
        "launch/launch.sh",
        *LOADER_SHELL,
    )


def release_of(nccl: Copy | None) -> Release:
    with suppress(Unreadable):
        if nccl:
            return version_numbers(nccl.nccl_version)
    return releases.NEWEST


# Each rank chooses by these alone, and a rank that chooses otherwise than the rest fails to connect or hangs.
_RANKS_MUST_AGREE = (
    "NCCL_NET",
    "NCCL_NET_PLUGIN",
    "NCCL_IB_DISABLE",
    "NCCL_ALGO",
    "NCCL_PROTO",
    "FI_PROVIDER",
    "OFI_NCCL_PROTOCOL",
)
# Its ranks have these, but the entrypoint and the manifest do not: torch/distributed/elastic/agent/server/.
_SET_BY_TORCHRUN = ("TORCH_NCCL_ASYNC_ERROR_HANDLING",)


@dataclass(frozen=True)
class SettingsContext(Evidence):
    notes: tuple[str, ...] = ()
    """Config lines that NCCL will ignore or misread."""
    other_names: tuple[str, ...] = ()
    """Names of variables that look like misspelt settings."""
    library_names: tuple[str, ...] = ()
    """Settings that this libnccl reads and that our list lacks."""
    missing_files: tuple[str, ...] = ()
    interfaces: tuple[str, ...] = ()
    hcas: tuple[str, ...] = ()


@dataclass(frozen=True)
class VendorList(Evidence):
    vendor_settings: bool = False
    """The probe looked for all of VENDOR_SETTINGS. Those of releases before 0.5 did not."""


@dataclass(frozen=True)
class DeviceFiles(Evidence):
    devices: tuple[str, ...] = ()
    """The /dev/nvidiaN that the workload may open."""


class NcclConfigs(WorkloadParser, KeyedParser):
    """`NCCL_*`, `LD_LIBRARY_PATH` and the settings of libfabric, UCX and PyTorch, as NCCL will see them."""

    name = "ncclConfigs"
    since = 1
    impact = Impact.SLOWS
    kind = Kind.SETTING
    script = SETTINGS_SCRIPT
    also_reads = (LIBRARIES_SCRIPT,)

    def may_read(self, key: str) -> bool:
        return may_be_collected(key)

    def always_reads(self, key: str) -> bool:
        return is_nccl_setting(key)

    def read_unasked(self, fact: Fact, key: str) -> bool:
        return key in VENDOR_SETTINGS and all(VendorList.of(reading).vendor_settings for reading in readings_of(fact))

    def is_comparable(self, key: str) -> bool:
        return not is_per_process(key)

    def impact_of(self, key: str) -> Impact:
        if not key or key in _RANKS_MUST_AGREE:
            return Impact.BREAKS
        return Impact.DIFFERS if is_logging(key) else self.impact

    def is_captured(self, key: str) -> bool:
        return not is_logging(key)

    def captured_with(self, key: str) -> Mapping[str, str]:
        return {"optional": "true"} if key in _SET_BY_TORCHRUN else {}

    def canonical(self, key: str, value: str) -> Hashable:
        return canonical(self.kind, as_nccl_reads(key, value))

    def fix_for(self, key: str, source: str, remove: bool) -> str:
        where = source if source.startswith("/") else "the pod spec or the launcher"
        return f"Unset {key} in {where}." if remove else f"Set {key} to the expected value in {where}."

    def keys(self, wanted: Wanted) -> list[str]:
        return [key for key in super().keys(wanted) if not self.always_reads(key)]

    def shell_variables(self, wanted: Wanted) -> Mapping[str, str]:
        return {
            "NAMED_VARIABLES": "".join(f"|{name}" for name in self.keys(wanted)),
            "VENDOR_SETTINGS": "|".join(sorted(VENDOR_SETTINGS)),
        }

    def parse(self, output: Output) -> Fact:
        processes, container = views(output)
        libraries: list[Libraries] = []
        try:
            libraries = read_libraries(output.of(LIBRARIES_SCRIPT))
        except Unreadable as error:
            if any(view.values("line") for view in processes):
                raise Unreadable(f"how config files are read depends on the NCCL release: {error}") from None
        parts: list[tuple[Subject, Fact]] = []
        # Equal settings keep the first one's source, and that must say so if any of them is a parent's.
        for view in sorted(processes, key=lambda view: not view.environment_inherited):
            own = next((found for found in libraries if view.pids[0] in found.view.pids), next(iter(libraries), None))
            fact = _settings(view, container, own, self.keys(output.wanted))
            parts.append((view.subject, fact))
        return combine(parts)


def _settings(view: View, container: View, libraries: Libraries | None, named: list[str]) -> Found:
    nccl = libraries.likely_nccl() if libraries else None
    settings = effective_settings(view, release_of(nccl))
    unseen = settings.unseen or why_plugin_hides_settings(settings.values, release_of(nccl), libraries)
    values = {name: value for name, value in sorted(settings.values.items()) if always_collected(name) or name in named}
    others = [name for name in settings.values if name not in values and name not in DEVICE_VARIABLES]
    misspelt = sorted({*view.values("misspelt"), *others})
    evidence = SettingsContext(
        notes=tuple(settings.notes),
        other_names=tuple(misspelt),
        library_names=tuple(_library_names([*values, *misspelt], nccl)),
        missing_files=tuple(sorted(set(view.values("missing")))),
        interfaces=tuple(container.values("net")),
        hcas=tuple(container.values("infiniband")),
    )
    keys = Keys(unread={ANY_KEY: unseen} if unseen else {})
    return Found(
        values,
        view.environment_source,
        {name: settings.sources[name] for name in values},
        details=evidence.stored() | keys.stored() | VendorList(bool(container.values("vendor-settings"))).stored(),
    )


def _library_names(names: list[str], nccl: Copy | None) -> list[str]:
    """Of the hundreds of names in the library, those that bear on these settings and that we do not know."""
    if not nccl or nccl.contents.problem:
        return []
    newer = {word for word in nccl.words if word.startswith("NCCL_")} - published_names()
    return sorted({real for name in names if name not in published_names() and (real := nearest_name(name, newer))})


class VisibleDevices(WorkloadParser):
    """`CUDA_VISIBLE_DEVICES` and `ROCR_VISIBLE_DEVICES`, for the rules and for `gate --idle`."""

    name = "visibleDevices"
    since = 1
    impact = Impact.SLOWS
    script = SETTINGS_SCRIPT
    comparable = False

    def parse(self, output: Output) -> Fact:
        processes, container = views(output)
        details = DeviceFiles(tuple(container.values("device"))).stored()
        parts: list[tuple[Subject, Fact]] = []
        for view in processes:
            variables = dict(variable.partition("=")[::2] for variable in view.values("variable"))
            # Slurm sets both to the same list, so the second does not narrow the first.
            name = next((name for name in DEVICE_VARIABLES if name in variables), None)
            fact = Found(variables[name], name, details=details) if name else Absent("not set", details)
            parts.append((view.subject, fact))
        return combine(parts)
