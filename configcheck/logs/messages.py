"""The table of messages that name a failure or a fallback."""

import re
from enum import StrEnum
from functools import cache, lru_cache
from pathlib import Path

import msgspec
import yaml


class Role(StrEnum):
    FAILS = "fails"
    """The cause is in this process."""
    LOSES_PEER = "losesPeer"
    """The other end is gone or cannot be reached. That is the first fault only if no log shows another."""
    STALLS = "stalls"
    """NCCL tries again. It counts only if the rank gets no further."""
    ECHO = "echo"
    """NCCL prints it after some other fault."""
    TIMES_OUT = "timesOut"
    """The process waited for others. That is never the cause, and never harmless."""
    SUSPECT = "suspect"
    """Jobs can live with it, but it can also be why one failed."""
    WARNS = "warns"
    FALLBACK = "fallback"
    """Why a fast network is not used. It counts only where NCCL then takes TCP, or finds no network."""
    HARMLESS = "harmless"


class Message(msgspec.Struct, frozen=True, cache_hash=True, forbid_unknown_fields=True):
    """A row of messages.yaml, which describes the fields."""

    pattern: str
    role: Role
    source: str
    releases: str
    examples: tuple[str, ...]
    means: str = ""
    fix: str = ""
    place: str = ""
    info: bool = False
    of_plugin: bool = False
    after_fallback: bool = False


@cache
def all_messages() -> tuple[Message, ...]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return msgspec.convert(yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), loader), tuple[Message, ...])


@cache
def _patterns(only_info: bool) -> list[tuple[re.Pattern[str], Message]]:
    return [(re.compile(row.pattern), row) for row in all_messages() if row.info or not only_info]


@lru_cache(maxsize=4096)
def message_in(text: str, is_info: bool, place: str = "") -> Message | None:
    """NCCL turns a warning that it expects into an INFO line, so such a line means nothing unless its row says so."""
    return next((row for pattern, row in _patterns(is_info) if pattern.match(text) and row.place in place), None)
