"""How much of an image we accept. docs/registries.md states these."""

from configcheck.text.files import MIB

GIB = 1024 * MIB

DOCUMENT_BYTES = 4 * MIB
"""An index, a manifest or a config. The distribution spec asks registries to accept manifests of this size."""
INDEX_DEPTH = 4
INDEXES = 32
LAYERS = 500
LAYER_BYTES = 128 * GIB
"""Packed or unpacked."""
GROWTH, GROWTH_ALLOWANCE = 200, GIB
"""A layer may unpack to this many times its size, plus the allowance."""
ENTRIES = 2_000_000
"""In all layers together."""
STEPS = 20_000_000
"""Of following links and whiteouts. A real image takes a few for each folder."""
SKELETON_FILES = 100_000
HEADER_BYTES = 128 * 1024
PATH_BYTES, NAME_BYTES, PATH_DEPTH = 4096, 255, 128
LIBRARY_BYTES = 8 * GIB
KEPT_BYTES = 256 * MIB
"""The names and the contents that are kept, in all layers together."""
FILE_BYTES = MIB
CACHE_BYTES = 64 * MIB


class Refused(Exception):
    """Why an image cannot be read, and what to do. `read_image` puts the image's name before it."""


def unpacked_limit(packed_size: int) -> int:
    return min(LAYER_BYTES, packed_size * GROWTH + GROWTH_ALLOWANCE)


def too_much(what: str, limit: int | str) -> Refused:
    return Refused(f"{what}: the limit is {limit}. Check the image in a running pod, with --pod")


def in_units(size: int) -> str:
    return f"{size // GIB} GiB" if size >= GIB else f"{size // MIB} MiB" if size >= MIB else f"{size // 1024} KiB"
