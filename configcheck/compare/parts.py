"""The pieces in which peers and history compare a fact."""

from collections.abc import Hashable
from typing import NamedTuple, TypeAlias

from configcheck.model.facts import Absent, Fact, Found, Unknown, readings_of, text_of
from configcheck.parsers.datapath.facts import Alike, Possible
from configcheck.parsers.sameness import UNREAD, key_of


class Observation(NamedTuple):
    key: Hashable
    """The same for values that are alike."""
    text: str | None
    source: str | None


class Part(NamedTuple):
    name: str
    """What its findings are called: FACT or FACT.KEY."""
    devices: str = ""
    """Which devices, if it is not about all."""


Parts: TypeAlias = dict[Part, Observation | Unknown]
"""A part that is not there is absent."""

ABSENT = Observation(frozenset({None}), None, None)
NO_SUCH_DEVICE = Observation("no such device", None, None)
"""A pod may take an adapter away. That is no difference in this fact: how many there are is a fact of its own."""
NOT_LOOKED_FOR = Observation("not looked for", None, None)
"""The release that read this side did not look for the key."""


def observation_of(name: str, fact: Fact, in_workload: bool = False) -> Observation | Unknown:
    """Of FACT, or of one entry FACT.KEY."""
    keys: set[Hashable] = set()
    for reading in readings_of(fact):
        if (key := key_of(name, reading, in_workload)) is UNREAD and isinstance(reading, Unknown):
            return reading
        keys.add(key)
    if isinstance(fact, Found):
        return Observation(frozenset(keys), text_of(fact.value), fact.source or None)
    if isinstance(fact, Absent):
        return Observation(frozenset(keys), None, None)
    # Where the value is one of a few, the words that they share say more than why it is not known.
    shared = Alike.of(fact).alike if Possible.of(fact).possible else ""
    return Observation(frozenset(keys), shared or fact.reason, None)
