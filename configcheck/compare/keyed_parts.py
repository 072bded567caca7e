"""Cuts a keyed fact into its keys."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from configcheck.compare.parts import NOT_LOOKED_FOR, Observation, Part, Parts, observation_of
from configcheck.compare.selection import Selection
from configcheck.model.facts import Fact, Found, Unknown, readings_of, text_of
from configcheck.model.snapshot import WorkloadSnapshot
from configcheck.parsers.keyed import ANY_KEY, KeyedParser, Keys
from configcheck.parsers.sameness import own_names, without_names


def with_shared_keys(parser: KeyedParser, facts: Sequence[Fact]) -> list[Fact]:
    """Sets of names, less those that not every side looked for."""
    found = [fact for fact in facts if isinstance(fact, Found) and isinstance(fact.value, list)]
    names = {name for fact in found for name in parser.entries(fact)}
    shared = {name for name in names if all(parser.looked_for(fact, name) for fact in found)}
    return [
        replace(fact, value=[name for name in fact.value if name in shared])
        if isinstance(fact, Found) and isinstance(fact.value, list)
        else fact
        for fact in facts
    ]


def by_key(parser: KeyedParser, facts: Sequence[Fact], selection: Selection) -> list[Parts]:
    """A key that some side never looked for is left out. If a newer release reads it unasked, only older sides are."""
    problems = [_why_unread(parser, fact) for fact in facts]
    readable = [fact for fact, problem in zip(facts, problems, strict=True) if not problem and isinstance(fact, Found)]
    keys = [list(_keys_of(parser, fact)) for fact in facts]
    held = {
        key
        for key in {key for own in keys for key in own}
        if parser.is_comparable(key) and selection.includes(f"{parser.name}.{key}")
    }
    shared = {key for key in held if parser.always_reads(key) or all(parser.looked_for(fact, key) for fact in readable)}
    of_newer = [key for key in sorted(held - shared) if any(parser.read_unasked(fact, key) for fact in readable)]

    def parts(fact: Fact, own: list[str]) -> Parts:
        seen = {key: _entry(parser, fact, key) for key in own if key in shared or key in of_newer}
        seen |= {key: NOT_LOOKED_FOR for key in of_newer if not parser.read_unasked(fact, key)}
        return {Part(f"{parser.name}.{key}"): entry for key, entry in seen.items()}

    return [
        {Part(parser.name): problem} if problem else parts(fact, own)
        for fact, problem, own in zip(facts, problems, keys, strict=True)
    ]


def _keys_of(parser: KeyedParser, fact: Fact) -> Iterable[str]:
    return dict.fromkeys(
        key for reading in readings_of(fact) for key in (*parser.entries(reading), *Keys.of(reading).unread)
    )


def _why_unread(parser: KeyedParser, fact: Fact) -> Unknown | None:
    for reading in readings_of(fact):
        if isinstance(reading, Unknown):
            return reading
        if why := Keys.of(reading).unread.get(ANY_KEY):
            return Unknown(why)
        if isinstance(reading, Found) and not isinstance(reading.value, dict):
            return Unknown(f"the snapshot's {parser.name} is not a map")
    return None


def _entry(parser: KeyedParser, fact: Fact, key: str) -> Observation | Unknown:
    entry = parser.entry(fact, key)
    if isinstance(seen := observation_of(f"{parser.name}.{key}", entry), Unknown):
        return seen
    readings = readings_of(entry)
    texts = dict.fromkeys(text_of(each.value) if isinstance(each, Found) else "unset" for each in readings)
    sources = (each.source for each in readings if isinstance(each, Found) and each.source)
    return Observation(seen.key, " / ".join(texts), next(sources, None))


def without_own_names(parts: Parts, node: str, workload: WorkloadSnapshot) -> Parts:
    """A workload's settings, in which its node's and its pod's name do not count. The same object if there is none."""
    texts = "\0".join(seen.text for seen in parts.values() if isinstance(seen, Observation) and seen.text)
    if not (names := own_names(node, workload.name, texts)):
        return parts

    def masked(seen: Observation | Unknown) -> Observation | Unknown:
        if isinstance(seen, Unknown) or not isinstance(seen.key, frozenset):
            return seen
        return seen._replace(key=frozenset(without_names(key, names) for key in seen.key))

    return {part: masked(seen) for part, seen in parts.items()}
