"""The narrowest check that allows some readings of one fact."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import NamedTuple

from configcheck.compare.keyed_parts import with_shared_keys
from configcheck.compare.tolerance import are_near, range_around
from configcheck.golden.checks import build_check
from configcheck.golden.writer import scalar
from configcheck.model.facts import Fact, Found, Subject, text_of
from configcheck.model.values import Kind
from configcheck.parsers.keyed import KeyedParser
from configcheck.parsers.registry import parsers_of
from configcheck.parsers.sameness import key_of, own_names, without_names
from configcheck.selectors import hostlist
from configcheck.text.display import clip, printable

_MOST_CHOICES = 8


class Sample(NamedTuple):
    node: str
    workload: str | None
    reading: Fact
    is_odd: bool
    """Its peers have another value."""

    @property
    def text(self) -> str | None:
        return text_of(self.reading.value) if isinstance(self.reading, Found) else None


class CapturedCheck(NamedTuple):
    text: str
    """As YAML."""
    taken: str
    disagreement: str
    widened: str
    """If it allows several values that nothing explains: who has which."""


Groups = dict[Hashable, list[Sample]]
"""Samples that are the same, the largest group first. The key of absent ones is None, and of unread ones UNREAD."""


def allowed(name: str, samples: list[Sample]) -> Groups:
    """All but the odd ones. In an even split all are odd, and the first side is taken."""
    return _grouped(name, [each for each in samples if not each.is_odd]) or dict([*_grouped(name, samples).items()][:1])


def check_for(name: str, samples: list[Sample], scope: str, kept: Mapping[str, str]) -> CapturedCheck | None:
    """None if there is nothing to ask for. No sample may be unknown. `kept` are the options of the old check."""
    parser, key = parsers_of(name)[0], name.partition(".")[2]
    if isinstance(parser, KeyedParser) and parser.kind is Kind.NAMES:
        shared = with_shared_keys(parser, [sample.reading for sample in samples])
        samples = [sample._replace(reading=reading) for sample, reading in zip(samples, shared, strict=True)]
    everyone, groups = _grouped(name, samples), allowed(name, samples)
    if everyone.keys() <= {None}:
        return None
    good = [sample for group in groups.values() for sample in group]
    values = [text for group in groups.values() if (text := group[0].text) is not None]
    options = {"optional": "true"} if values and None in groups else {}
    # Values that differ and count as the same hold a name or an address.
    is_own = parser.kind is Kind.SETTING and not all(_one_check_allows(key, group) for group in groups.values())
    is_wide = len(groups) > 1
    if is_own or len(values) > _MOST_CHOICES or (isinstance(parser, KeyedParser) and not parser.is_comparable(key)):
        if options or not values:
            return None
        condition, is_wide = {"present": "true"}, len(values) > _MOST_CHOICES
    elif not values:
        condition = {"absent": "true"}
    elif parser.tolerance and (near := range_around(values, parser.tolerance)):
        condition, is_wide = (
            {"value": scalar(near)},
            not are_near(name, [each.reading for each in good], parser.tolerance),
        )
    elif not all(_is_taken_literally(parser.kind, value, alone=len(values) == 1) for value in values):
        return None
    elif len(values) == 1:
        condition = {"equals" if _looks_like_a_pattern(parser.kind, values[0]) else "value": scalar(values[0])}
    elif devices := (by_model := _by_device(name, good, _model)) or _by_device(name, good, lambda it: it.names):
        is_wide = not by_model
        condition = {"devices": _as_map({scalar(device): scalar(own[0].text or "") for device, own in devices.items()})}
        nodes = {sample.node for sample in good}
        options |= {"optional": "true"} if any({each.node for each in own} != nodes for own in devices.values()) else {}
    else:
        condition = {"oneOf": f"[{', '.join(map(scalar, values))}]"}
    spec = {**condition, **options, **({"scope": scope} if scope else {}), **parser.captured_with(key), **kept}
    text = spec["value"] if spec.keys() == {"value"} else _as_map(spec)
    widened = _sides([*groups.values()]) if is_wide else ""
    return CapturedCheck(text, " or ".join(values) or "absent", _disagreement(everyone, groups), widened)


def names_of(nodes: Iterable[str]) -> str:
    return printable(clip(hostlist.fold(nodes), 80))


def _grouped(name: str, samples: list[Sample]) -> Groups:
    groups: Groups = defaultdict(list)
    for sample in samples:
        names = own_names(sample.node, sample.workload, sample.text or "") if sample.workload and "." in name else ()
        groups[without_names(key_of(name, sample.reading), names)].append(sample)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _one_check_allows(setting: str, group: list[Sample]) -> bool:
    check = build_check(setting, Kind.SETTING, {"equals": group[0].text or ""})
    return all(sample.text is None or check.holds(sample.text) for sample in group)


def _model(subject: Subject) -> list[str]:
    return [subject.model]


def _by_device(name: str, good: list[Sample], labels: Callable[[Subject], Iterable[str]]) -> dict[str, list[Sample]]:
    """Empty unless each label, a model or a device's name, stands for one value."""
    devices: dict[str, list[Sample]] = defaultdict(list)
    for sample in good:
        if not (subject := sample.reading.subject) or not subject.is_device:
            return {}
        for label in labels(subject):
            devices[label].append(sample)
    if "" in devices or any(len(_grouped(name, own)) > 1 for own in devices.values()):
        return {}
    return {label: own for label, own in sorted(devices.items()) if own[0].text is not None}


def _disagreement(everyone: Groups, groups: Groups) -> str:
    if not (others := [group for key, group in everyone.items() if key not in groups]):
        return ""
    usual, total = (sum(len(everyone[key]) for key in keys) for keys in (groups, everyone))
    how = "an even split, so check this" if len(others[0]) == usual else "the majority"
    return f"{how} ({usual} of {total}); {_sides(others)}"


def _sides(groups: list[list[Sample]]) -> str:
    sides = (f"{names_of(each.node for each in group)}: {group[0].text or 'absent'}" for group in groups[:3])
    return clip("; ".join(sides), 300)


def _looks_like_a_pattern(kind: Kind, value: str) -> bool:
    return kind is not Kind.SETTING and (value.lstrip().startswith(tuple("<>=!")) or "*" in value)


def _is_taken_literally(kind: Kind, value: str, alone: bool) -> bool:
    """Only a value that stands alone can be written with `equals`."""
    try:
        build_check("", kind, {"equals": value})
    except ValueError:
        return False
    return alone or not _looks_like_a_pattern(kind, value)


def _as_map(members: dict[str, str]) -> str:
    return f"{{{', '.join(f'{key}: {value}' for key, value in members.items())}}}"
