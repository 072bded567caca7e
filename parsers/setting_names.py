"""Which variables are settings, and which names are real."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

VENDOR_PREFIXES = ("FI_", "OFI_NCCL_", "UCX_", "TORCH_NCCL_")
DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")

_PER_PROCESS = re.compile(
    r"RANK|HOST_?(ID|NAME)|NODE_?NAME|(^|_)(ID|UUID|ADDR|ADDRESS|IP|PID)$|_(DEBUG|DUMP)_FILE$|_VISIBLE_DEVICES$"
)
_RANK_COUNTS = re.compile(r"RANKS|_PER_|MULTI_RANK")


def always_collected(name: str) -> bool:
    return name.startswith("NCCL_") or name == "LD_LIBRARY_PATH"


def may_be_collected(name: str) -> bool:
    """Environments hold secrets, so a golden can ask for these names and no others."""
    known = always_collected(name) or name.startswith(VENDOR_PREFIXES) or name in DEVICE_VARIABLES
    return known and bool(re.fullmatch(r"\w+", name, re.ASCII))


def is_per_process(name: str) -> bool:
    """Whether healthy ranks differ in this setting: host names, ranks, addresses, ids and log files."""
    return bool(_PER_PROCESS.search(name)) and not _RANK_COUNTS.search(name)


@cache
def published_names() -> frozenset[str]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return frozenset(name for line in lines if not line.startswith("#") for name in line.split())


def nearest_name(name: str, real_names: Iterable[str]) -> str | None:
    """The real name that `name` is a slip of the keys away from."""
    typed = name.upper()
    # Digits tell real settings apart, as in NCCL_LL128_BUFFSIZE, so other digits are no slip.
    allowed, digits = 2 if len(typed) >= 16 else 1, re.findall(r"\d+", typed)
    near = [
        (distance, real)
        for real in real_names
        if abs(len(real) - len(typed)) <= allowed and len(set(real) ^ set(typed)) <= 2 * allowed
        if (distance := _edits(typed, real, allowed)) <= allowed
        and (distance < 2 or re.findall(r"\d+", real) == digits)
    ]
    return min(near)[1] if near else None


def _edits(first: str, second: str, most: int) -> int:
    """Letters added, dropped, changed or swapped; any count above `most` is given as most + 1."""
    if first == second:
        return 0
    if most == 0:
        return 1
    shared = next((i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    if shared is None:
        return min(abs(len(first) - len(second)), most + 1)
    first, second = first[shared:], second[shared:]
    rests = [(first[1:], second), (first, second[1:]), (first[1:], second[1:])]
    if first[:2] == second[1::-1]:
        rests.append((first[2:], second[2:]))
    return 1 + min(_edits(left, right, most - 1) for left, right in rests)
