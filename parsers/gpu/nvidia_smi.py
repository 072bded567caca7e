"""nvidia-smi's answers, which several facts share."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from configcheck.model.evidence import Evidence
from configcheck.model.facts import Absent, Fact, Found, Subject, Unknown
from configcheck.parsers.base import Output, Parser, Unreadable, shell_libraries
from configcheck.probe.frames import Section
from configcheck.probe.snippet import Snippet
from configcheck.text.display import one_line

# Oldest first: an old driver is asked only for the start of the list.
_FIELDS = (
    "index,uuid,driver_version,vbios_version,persistence_mode,ecc.mode.current,ecc.mode.pending,memory.used,name,"
    "mig.mode.current,mig.mode.pending,compute_mode,pci.bus_id,pcie.link.width.current,power.limit,"
    "enforced.power.limit,gsp.mode.current,compute_cap,fabric.state,fabric.status,fabric.clusterUuid"
)
QUERY: str = Snippet(f"query_gpus {_FIELDS}", name="query_gpus")
BANNER = "nvidia_smi"

_CORRUPT_INFOROM = 14  # Comes with valid data.
_GPU_IS_LOST = 15
_LIBRARY_MISMATCH = 18
_LOST = re.compile(r"GPU is lost|Unable to determine the device handle|fallen off the bus", re.IGNORECASE)
_CALL = re.compile(r"^#call (\S+)\n(.*?)\n#status (\d{1,3})$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class SmiFailure(Evidence):
    """Why a fact that comes from nvidia-smi is unknown."""

    cause: Literal["missing", "failed", "lost", "mismatch", "old"] | None = field(
        default=None, metadata={"key": "nvidiaSmi"}
    )
    """With "old", nvidia-smi works, but does not have this field."""


class MigDevice(NamedTuple):
    uuid: str
    gpu: str
    device: str


class NvidiaSmiParser(Parser):
    script = QUERY
    libraries = shell_libraries("host/programs.sh", "gpu/driver.sh")


class Gpu:
    """One row of the query."""

    def __init__(self, cells: dict[str, str]) -> None:
        self.cells = cells

    @property
    def index(self) -> str:
        return self.cells["index"]

    @property
    def subject(self) -> Subject:
        return Subject("GPU", (self.index,), self.cells["name"])

    def value(self, name: str) -> Fact:
        if name not in self.cells:
            return Unknown(f"this driver's nvidia-smi has no field {name}", details=SmiFailure("old").stored())
        # nvidia-smi 535 repeats the label in these cells: "state  Completed", "status Success".
        text = self.cells[name].removeprefix(f"{name.removeprefix('fabric.')} ").strip()
        if text.strip("[]") in ("N/A", "Not Supported"):
            return Absent("the GPU does not support it")
        if not text or re.fullmatch(r"\[.*\]|ERR!|Unknown Error", text):
            return Unknown(f"nvidia-smi: {text or 'no value'}")
        return Found(text, "nvidia-smi")


def answer(section: Section) -> str:
    """What nvidia-smi printed. Errors come on stdout too, so only its status tells them from data."""
    if section.problem:
        raise Unreadable(f"nvidia-smi: {section.problem}", SmiFailure("failed").stored())
    if section.status == 127 and section.text.strip() == "not installed":
        raise Unreadable("nvidia-smi is not installed", SmiFailure("missing").stored())
    if lost := next((line for line in section.text.splitlines() if _LOST.search(line)), None):
        raise Unreadable(f"nvidia-smi: {one_line(lost)}", SmiFailure("lost").stored())
    if section.status == _GPU_IS_LOST:
        raise Unreadable(f"nvidia-smi: a GPU is lost: {one_line(section.text)}", SmiFailure("lost").stored())
    if section.status in (0, _CORRUPT_INFOROM):
        return section.text
    mismatch = section.status == _LIBRARY_MISMATCH or "library version mismatch" in section.text
    said = one_line(section.text) or "no message"
    raise Unreadable(
        f"nvidia-smi: {said} (exit {section.status})", SmiFailure("mismatch" if mismatch else "failed").stored()
    )


def gpus(output: Output) -> list[Gpu]:
    return _gpus(output.of(QUERY).section)


@lru_cache(maxsize=8)  # A dozen parsers ask for the same answer.
def _gpus(whole: Section) -> list[Gpu]:
    argument, section = _last_call(whole, "--query-gpu=") or ("", whole)
    if section.text.strip() == "No devices were found":
        return []
    text = answer(section)
    fields = argument.partition("=")[2].split(",")
    rows = [_cells(fields, line) for line in text.splitlines() if re.match(r"\s*\d+,", line)]
    if not rows or not all(rows):
        said = one_line(text) or "no output"
        raise Unreadable(f"nvidia-smi gave no list of GPUs: {said}", SmiFailure("failed").stored())
    return [Gpu(row) for row in rows]


def _cells(fields: list[str], line: str) -> dict[str, str]:
    """Only the name may hold commas."""
    cells = line.split(",")
    if "name" not in fields or len(cells) < len(fields):
        return {}
    name = slice(fields.index("name"), fields.index("name") + 1 + len(cells) - len(fields))
    cells[name] = [",".join(cells[name])]
    return dict(zip(fields, map(str.strip, cells), strict=True))


def _last_call(whole: Section, prefix: str) -> tuple[str, Section] | None:
    calls = [call for call in _CALL.findall(whole.text) if call[0].startswith(prefix)]
    return (calls[-1][0], Section(calls[-1][1], int(calls[-1][2]))) if calls else None


def further_answer(output: Output, prefix: str) -> str | None:
    """The answer to the call after the query; None if the probe made no such call, or it failed."""
    if call := _last_call(output.of(QUERY).section, prefix):
        with suppress(Unreadable):
            return answer(call[1])
    return None


def gpus_in_kernel(output: Output) -> int | None:
    lines = output.of(QUERY).section.text.splitlines()
    # A container or a job may be given only some of the kernel's GPUs.
    allowed = lines.count("#allowed")
    return min(lines.count("#kernel"), allowed if allowed or "#limited" in lines else len(lines)) or None


def gpus_withheld(output: Output) -> int:
    """How many of the kernel's GPUs the probe may not open."""
    lines = output.of(QUERY).section.text.splitlines()
    return max(0, lines.count("#kernel") - lines.count("#allowed")) if "#limited" in lines else 0


def mig_devices(output: Output) -> list[MigDevice]:
    """Each MIG device of `nvidia-smi -L`."""
    devices, gpu = [], ""
    for line in (further_answer(output, "-L") or "").splitlines():
        if match := re.match(r"GPU (\d+):", line):
            gpu = match[1]
        elif match := re.search(r"Device\s+(\d+): \(UUID: (MIG-[^)\s]+)\)", line):
            devices.append(MigDevice(match[2], gpu, match[1]))
    return devices
