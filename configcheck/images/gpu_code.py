"""Which GPUs a library has kernels for, from the headers in its .nv_fatbin section.

NVIDIA does not document them. tests/realtorch/test_images.py holds this reading against cuobjdump and PyTorch.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from typing import IO

_BUNDLE = struct.Struct("<IHHQ")  # Magic, version, size of this header, size of its entries.
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # Kind, size of this header, size of its code, architecture, flags.
_MAGIC = 0xBA55ED50
_PREFIXES = {1: "compute", 2: "sm"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_MAX_BUNDLES, _MAX_ENTRIES = 20_000, 256


def gpu_code(file: IO[bytes], start: int, size: int) -> tuple[str, ...]:
    """The targets of most of its bundles, by number or by size. A few kernels are built for other GPUs too."""
    try:
        bundles = list(_bundles(file, start, start + size))
    except (ValueError, struct.error):
        return ()
    numbers, sizes = Counter[str](), Counter[str]()
    for length, targets in bundles:
        numbers.update(targets)
        sizes.update(dict.fromkeys(targets, length))
    common = (name for name in numbers if 2 * numbers[name] > len(bundles) or 2 * sizes[name] > size)
    return tuple(sorted(common, key=lambda name: (name[0] != "s", len(name.rstrip("af")), name)))


def _bundles(file: IO[bytes], at: int, end: int) -> Iterator[tuple[int, set[str]]]:
    """The compiler makes one bundle for each source file."""
    for _ in range(_MAX_BUNDLES):
        file.seek(at)
        magic, version, header, size = _BUNDLE.unpack(file.read(_BUNDLE.size))
        if (magic, version) != (_MAGIC, 1) or at + header + size > end:
            break
        yield size, set(_targets(file, at + header, at + header + size))
        at += header + size + -size % 8
        if at >= end:
            return
    raise ValueError("not a list of bundles")


def _targets(file: IO[bytes], at: int, end: int) -> Iterator[str]:
    for _ in range(_MAX_ENTRIES):
        if at == end:
            return
        file.seek(at)
        kind, header, size, number, flags = _ENTRY.unpack(file.read(_ENTRY.size))
        if (at := at + header + size) > end or kind not in _PREFIXES or not 10 <= number < 1000:
            break
        yield f"{_PREFIXES[kind]}_{number}" + "".join(letter for bit, letter in _SUFFIXES.items() if flags & bit)
    raise ValueError("not a list of entries")
