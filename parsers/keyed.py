"""Facts that map keys to values: settings, kernel modules, sysctls and MTUs."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from configcheck.model.evidence import Evidence
from configcheck.model.facts import Absent, Fact, Found, Unknown, readings_of
from configcheck.model.values import canonical
from configcheck.parsers.base import Parser, Wanted

ANY_KEY = "*"


@dataclass(frozen=True)
class Keys(Evidence):
    """A key that is not in the fact is absent only if it was looked for."""

    looked_for: tuple[str, ...] = field(default=(), metadata={"key": "named"})
    unread: dict[str, str] = field(default_factory=dict, metadata={"key": "unknowable"})
    """Keys whose value could not be read, and why. ANY_KEY stands for all that have no value in the fact."""


class KeyedParser(Parser):
    """`parse` gives a dict, and goldens name its entries as FACT.KEY. It reads the keys in `self.keys(wanted)`.

    A fact of the kind NAMES gives a list instead, of the keys that are there.
    """

    default_keys: frozenset[str] = frozenset()
    """Read even if no golden names them."""
    also_stored_apart: bool = False
    """Snapshots also hold each key that a golden names as a fact of its own, FACT.KEY."""

    def keys(self, wanted: Wanted) -> list[str]:
        return sorted(key for key in self.default_keys | wanted.keys_of(self.name) if self.may_read(key))

    def may_read(self, key: str) -> bool:
        """Whether a golden may name this key."""
        return bool(re.fullmatch(r"\w[\w/.@-]{0,200}", key, re.ASCII)) and ".." not in key

    def always_reads(self, key: str) -> bool:
        """Whether every release reads this key without being asked."""
        return False

    def read_unasked(self, fact: Fact, key: str) -> bool:
        """Whether the release that gave this fact read the key without being asked, which older ones do not."""
        return False

    def is_comparable(self, key: str) -> bool:
        """False for a key in which healthy nodes or ranks differ."""
        return True

    def is_captured(self, key: str) -> bool:
        """Whether `golden capture` writes this key down."""
        return True

    def canonical(self, key: str, value: str) -> Hashable:
        """The same for all spellings of one value."""
        return canonical(self.kind, value)

    def fix_for(self, key: str, source: str, remove: bool) -> str:
        return self.fix.replace("KEY", key)

    def entries(self, reading: Fact) -> dict[str, str]:
        """The keys that have a value."""
        if isinstance(reading, Found):
            if isinstance(reading.value, list):
                return dict.fromkeys(reading.value, "present")
            return reading.value if isinstance(reading.value, dict) else {}
        return reading.declared if isinstance(reading, Unknown) else {}

    def looked_for(self, fact: Fact, key: str) -> bool:
        if self.always_reads(key) or self.read_unasked(fact, key):
            return True
        return all(key in self.entries(reading) or key in Keys.of(reading).looked_for for reading in readings_of(fact))

    def entry(self, fact: Fact, key: str) -> Fact:
        """One key as a fact, with a reading for each of the whole fact's."""
        first, *others = readings = tuple(self._entry(reading, key) for reading in readings_of(fact))
        if not others:
            return first
        shown = next((reading for reading in readings if not isinstance(reading, Unknown)), None)
        return replace(shown, readings=readings) if shown else first

    def _entry(self, reading: Fact, key: str) -> Fact:
        if (value := self.entries(reading).get(key)) is not None:
            source = reading.sources.get(key, reading.source) if isinstance(reading, Found) else "pod spec"
            return Found(value, source)
        unread, unknown = Keys.of(reading).unread, type(reading) if isinstance(reading, Unknown) else Unknown
        if why := unread.get(key) or unread.get(ANY_KEY):
            return unknown(why, details=Keys(unread={key: why}).stored())
        if isinstance(reading, Unknown):
            return unknown(reading.reason)
        if isinstance(reading, Found) and not isinstance(reading.value, dict | list):
            return Unknown(f"the snapshot's {self.name} is not a map")
        if isinstance(reading, Found) and not self.looked_for(reading, key):
            cause = "collect it with the same --golden" if self.may_read(key) else "it is never collected"
            return Unknown(f"{key} was not read: {cause}")
        return Absent()

    def recording_keys(self, fact: Fact, wanted: Wanted) -> Fact:
        """The fact that `parse` gave, with the keys that were looked for."""
        if not isinstance(fact, Found):
            return fact
        looked_for = Keys(tuple(self.keys(wanted))).stored()
        readings = tuple(self.recording_keys(reading, wanted) for reading in fact.readings)
        return replace(fact, details=looked_for | fact.details, readings=readings)
