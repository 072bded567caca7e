"""Facts of each GPU."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from configcheck.model.evidence import Evidence
from configcheck.model.facts import Absent, Fact, Found, Subject, Unknown, combine, text_of
from configcheck.model.impact import MORE, Impact
from configcheck.model.values import Kind, whole_number
from configcheck.parsers.base import Output, Unreadable
from configcheck.parsers.gpu import nvidia_smi
from configcheck.parsers.gpu.nvidia_smi import Gpu, NvidiaSmiParser
from configcheck.parsers.host.pci import PCI, PCI_SHELL, is_width, pci_gpus

SEE_ALL_GPUS = "Check from a job that has all the GPUs, or from outside it, as with --via agent or --via pod."
REPAIR_GPU = (
    "Look for Xid errors with dmesg | grep Xid. Reboot the node, and have it repaired if a GPU is still missing."
)


@dataclass(frozen=True)
class GpuInventory(Evidence):
    uuids: tuple[str, ...] = ()
    in_kernel: int | None = None
    """How many GPUs the kernel has given to whoever ran the probe."""
    withheld: int = 0
    """How many more the kernel has, which a cgroup or a container keeps from the probe."""
    mig_devices: tuple[nvidia_smi.MigDevice, ...] = ()
    partitioned: tuple[str, ...] = ()
    """The indexes of the GPUs in MIG mode."""


def gpus_of_node(count: Fact) -> int:
    """With those that the probe may not open. 0 if it is not known."""
    listed = whole_number(text_of(count.value)) if isinstance(count, Found) else None
    return 0 if listed is None else listed + GpuInventory.of(count).withheld


def why_limited(count: Found | Absent) -> str:
    total = gpus_of_node(count)
    listed = total - GpuInventory.of(count).withheld
    return f"this process may open only some of the node's {total} GPUs, so nvidia-smi lists {listed}"


def comparable_counts(counts: Sequence[Fact]) -> Sequence[Fact]:
    """The kernel also lists a GPU that failed, so one that is withheld cannot stand for one that works elsewhere."""
    if not any(withheld := [GpuInventory.of(count).withheld for count in counts]):
        return counts
    listed = [gpus_of_node(count) - hidden for count, hidden in zip(counts, withheld, strict=True)]
    most = max(listed)
    whole = {own for own, hidden in zip(listed, withheld, strict=True) if not hidden}

    def comparable(count: Fact, own: int, hidden: int) -> Fact:
        if not hidden or not isinstance(count, Found):
            return count
        if own < most <= own + hidden:
            return Unknown(why_limited(count))
        # Release 0.3.0 did not note what was withheld.
        return replace(count, details={}) if own in whole else Found(own + hidden, "the kernel's GPUs")

    return list(map(comparable, counts, listed, withheld))


class GpuCount(NvidiaSmiParser):
    """How many GPUs nvidia-smi lists."""

    name = "gpuCount"
    since = 1
    impact = Impact.BREAKS
    harmless = (MORE,)
    kind = Kind.NUMBER
    fix = REPAIR_GPU

    def compared_by(self, reading: Fact) -> Hashable | None:
        return gpus_of_node(reading) if GpuInventory.of(reading).withheld else None

    def parse(self, output: Output) -> Fact:
        gpus = nvidia_smi.gpus(output)
        in_kernel, withheld = nvidia_smi.gpus_in_kernel(output), nvidia_smi.gpus_withheld(output)
        inventory = GpuInventory(
            uuids=tuple(gpu.cells["uuid"] for gpu in gpus),
            in_kernel=in_kernel,
            withheld=withheld if len(gpus) <= (in_kernel or 0) else 0,
            mig_devices=tuple(nvidia_smi.mig_devices(output)),
            partitioned=tuple(gpu.index for gpu in gpus if gpu.cells.get("mig.mode.current") == "Enabled"),
        )
        return Found(len(gpus), "nvidia-smi", details=inventory.stored())


class EachGpu(NvidiaSmiParser):
    """A fact with one reading for each GPU."""

    field: str
    """The field of `nvidia-smi --query-gpu`."""

    def parse(self, output: Output) -> Fact:
        parts = [(self.subject(gpu), self.reading(gpu, output)) for gpu in nvidia_smi.gpus(output)]
        return combine(parts) if parts else Absent("nvidia-smi lists no GPU")

    def subject(self, gpu: Gpu) -> Subject:
        return gpu.subject

    def reading(self, gpu: Gpu, output: Output) -> Fact:
        return gpu.value(self.field)


class GpuModel(EachGpu):
    """Each GPU's product name."""

    name = "gpuModel"
    since = 1
    impact = Impact.SLOWS
    field = "name"
    fix = "Move the node to the pool for its GPU model."

    def subject(self, gpu: Gpu) -> Subject:
        return Subject("GPU", (gpu.index,))


class ComputeCapability(EachGpu):
    """Each GPU's compute capability, such as 9.0. It decides which kernels the GPU can run."""

    name = "computeCapability"
    since = 5
    impact = Impact.SLOWS
    kind = Kind.VERSION
    field = "compute_cap"
    comparable = False  # It follows from gpuModel.
    captured = False
    fix = GpuModel.fix


class VbiosVersion(EachGpu):
    """Each GPU's VBIOS."""

    name = "vbiosVersion"
    since = 1
    impact = Impact.DIFFERS
    kind = Kind.FIRMWARE
    field = "vbios_version"
    fix = "Ask the server vendor or the cloud provider to update the GPU's firmware."


class PersistenceMode(EachGpu):
    """Each GPU's persistence mode: Enabled or Disabled."""

    name = "persistenceMode"
    since = 1
    impact = Impact.SLOWS
    harmless = ("Enabled",)
    field = "persistence_mode"
    fix = "Start nvidia-persistenced, or run nvidia-smi -pm 1 (on) or -pm 0 (off)."


class EccMode(EachGpu):
    """Each GPU's current ECC mode: Enabled or Disabled."""

    name = "eccMode"
    since = 1
    impact = Impact.SLOWS
    field = "ecc.mode.current"
    fix = "Run nvidia-smi -e 1 (on) or -e 0 (off), then reboot."


class MigMode(EachGpu):
    """Each GPU's current MIG mode: Enabled or Disabled."""

    name = "migMode"
    since = 1
    impact = Impact.BREAKS
    field = "mig.mode.current"
    fix = "Run nvidia-smi -mig 1 (on) or -mig 0 (off), then reset the GPU with nvidia-smi -r."


class EccModePending(EachGpu):
    """The ECC mode that each GPU will have after the next reboot."""

    name = "eccModePending"
    since = 4
    impact = Impact.DIFFERS
    field = "ecc.mode.pending"
    fix = "Run nvidia-smi -e 1 (on) or -e 0 (off) before the next reboot."
    best_effort = True


class MigModePending(EachGpu):
    """The MIG mode that each GPU will have after its next reset."""

    name = "migModePending"
    since = 4
    impact = Impact.DIFFERS
    field = "mig.mode.pending"
    fix = "Run nvidia-smi -mig 1 (on) or -mig 0 (off) before the next reset or reboot."
    best_effort = True


class GspFirmware(EachGpu):
    """Whether each GPU runs GSP firmware: Enabled or Disabled. Its version is always the driver's."""

    name = "gspFirmware"
    since = 4
    impact = Impact.SLOWS
    field = "gsp.mode.current"
    fix = "Set NVreg_EnableGpuFirmware in /etc/modprobe.d as on the other nodes, rebuild the initramfs, and reboot."
    best_effort = True


class ComputeMode(EachGpu):
    """Each GPU's compute mode: Default, Exclusive_Process or Prohibited."""

    name = "computeMode"
    field = "compute_mode"
    fix = "Set it with nvidia-smi -c MODE, for example nvidia-smi -c DEFAULT."
    best_effort = True
    since = 2
    impact = Impact.BREAKS
    harmless = ("Default",)


class GpuPowerLimit(EachGpu):
    """Each GPU's power limit in watts: the software limit, or the enforced one if that is lower."""

    name = "gpuPowerLimit"
    kind = Kind.NUMBER
    field = "power.limit"
    fix = "Set it with nvidia-smi -pl WATTS. If it stays low, check the power supplies and the BMC's power cap."
    best_effort = True
    since = 2
    impact = Impact.SLOWS
    harmless = (MORE,)

    def reading(self, gpu: Gpu, output: Output) -> Fact:
        software, enforced = (_number(gpu.value(field)) for field in (self.field, "enforced.power.limit"))
        limits = [limit for limit in (software, enforced) if isinstance(limit, Found)]
        return min(limits, key=lambda limit: int(str(limit.value)), default=software)


class GpuPcieWidth(EachGpu):
    """The number of lanes of each GPU's PCIe link. The link's speed is left out, because it drops when idle."""

    name = "gpuPcieWidth"
    kind = Kind.NUMBER
    field = "pcie.link.width.current"
    also_reads = (PCI,)
    libraries = EachGpu.libraries + PCI_SHELL
    fix = "Power-cycle the node. If the link is still narrow, have the GPU and its riser reseated or replaced."
    best_effort = True
    since = 2
    impact = Impact.SLOWS
    harmless = (MORE,)

    def reading(self, gpu: Gpu, output: Output) -> Fact:
        if not isinstance(width := _number(gpu.value(self.field)), Found):
            with suppress(Unreadable):
                for device in pci_gpus(output):
                    if gpu.cells.get("pci.bus_id", "").lower().endswith(device.address) and is_width(device.width):
                        return Found(int(device.width), "/sys/bus/pci/devices/*/current_link_width")
        return width


def _number(fact: Fact) -> Fact:
    if not isinstance(fact, Found):
        return fact
    if not (match := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?[Wx]?", str(fact.value))):
        return Unknown(f"nvidia-smi gave no number: {str(fact.value)[:40]}")
    number = round(float(match[1]))
    return Found(number, fact.source) if number else Absent("the GPU does not support it")
