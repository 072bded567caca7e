"""What a golden asks of one fact or setting."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from configcheck.golden.patterns import Pattern
from configcheck.model.facts import Subject
from configcheck.model.impact import Impact
from configcheck.model.settings import SETTINGS, as_nccl_reads
from configcheck.model.values import VERSION_KINDS, Kind, equal, identical, order, starts_with, version_numbers
from configcheck.parsers.base import Scope
from configcheck.parsers.registry import parsers_of

Condition = Callable[[str], bool]

OPERATORS = ("value", "equals", "oneOf", "range", "wildcard", "regex", "contains", "devices", "absent", "present")
_ORDERS = {">=": (0, 1), "<=": (-1, 0), "==": (0,), "!=": (-1, 1), ">": (1,), "<": (-1,), "=": (0,)}
_BOUND = re.compile(r"(>=|<=|==|!=|>|<|=)\s*(-?\w[^\s,<>=]*)[\s,]*")
_BOUND_WITH_SPACES = re.compile(r"(>=|<=|==|!=|>|<|=)\s*([^\s,<>=!]+(?: +[^\s,<>=!]+)*)[\s,]*")


@dataclass(frozen=True)
class Check:
    name: str
    expected: str
    """The check in words."""
    conditions: tuple[Condition, ...] = ()
    absent: bool = False
    optional: bool = False
    required: bool = True
    impact: Impact | None = None
    """In place of the fact's own."""
    scope: Scope | None = None
    on_node: bool = False
    """With no `scope`: the node must have the fact, even if its workloads bring their own."""
    skip_if_older: bool = False
    recommended: "Check | None" = None
    mentions: tuple[str, ...] = ()
    """The literal values in the check."""
    devices: "dict[str, Check]" = field(default_factory=dict)
    """Checks for single devices or models. The others get this check's own conditions."""
    _results: dict[str, bool] = field(default_factory=dict, repr=False, compare=False)

    @property
    def allows_anything(self) -> bool:
        """It is only there so that a setting does not count as an extra one."""
        return self.optional and self.expected == "*" and not (self.mentions or self.recommended)

    def for_devices(self, subject: Subject) -> "list[Check]":
        """The checks that a reading of these devices must pass."""
        named = (self.devices.get(name) or self.devices.get(subject.model) for name in subject.names)
        checks = (check or (self if self.conditions else None) for check in named)
        return list({id(check): check for check in checks if check}.values())

    def holds(self, value: str | None) -> bool:
        """Whether a value satisfies it; None is an absent fact. Raises TooSlow if a regex does not finish."""
        if value is None:
            return self.absent or self.optional
        if value not in self._results:
            self._results[value] = not self.absent and all(condition(value) for condition in self.conditions)
        return self._results[value]


def kind_of(section: str, name: str) -> Kind:
    return Kind.SETTING if section == SETTINGS else parsers_of(name)[0].kind


def long_form(kind: Kind, spec: Any) -> dict[str, Any]:
    """A check may be written as only a value or a list."""
    if isinstance(spec, dict):
        return spec
    return {"value" if isinstance(spec, str) else "contains" if kind is Kind.NAMES else "oneOf": spec}


def has_condition(spec: dict[str, Any]) -> bool:
    return any(spec.get(operator) is not None for operator in OPERATORS)


def build_check(name: str, kind: Kind, spec: dict[str, Any]) -> Check:
    """The check for a long form. Raises ValueError if it could never hold, or never fail."""
    parts: list[tuple[str, Condition]] = []

    def in_any_spelling(condition: Callable[[Kind, str], Condition], text: str) -> Condition:
        """NCCL reads some settings in any letter case and order."""
        if kind is not Kind.SETTING:
            return condition(kind, text)
        holds = condition(kind, as_nccl_reads(name, text))
        return lambda value: holds(as_nccl_reads(name, value))

    if (text := spec.get("value")) is not None:
        parts.append((text, in_any_spelling(_short_form, text)))
    if (text := spec.get("equals")) is not None:
        parts.append((text, in_any_spelling(partial(_equals, same=identical), text)))
    if choices := spec.get("oneOf"):
        options = [in_any_spelling(_short_form, choice) for choice in choices]
        parts.append((" or ".join(choices), lambda value: any(option(value) for option in options)))
    if (text := spec.get("range")) is not None:
        parts.append((text, _range(kind, text)))
    if (text := spec.get("wildcard")) is not None:
        parts.append((text, _wildcard(kind, text)))
    if (text := spec.get("regex")) is not None:
        parts.append((f"/{text}/", Pattern(text).matches))
    elements = [spec["contains"]] if isinstance(spec.get("contains"), str) else spec.get("contains") or []
    parts += [(f"contains {element}", in_any_spelling(_contains, element)) for element in elements]

    shared = {key: spec[key] for key in ("severity", "optional") if key in spec}
    devices = {
        device: build_check(name, kind, shared | {"value": text})
        for device, text in (spec.get("devices") or {}).items()
    }
    absent = spec.get("absent") is True or spec.get("present") is False
    present = spec.get("present") is True or spec.get("absent") is False
    if absent and (parts or present or devices):
        raise ValueError("it cannot both be absent and have a value; use optional: true")
    if not parts and not devices and not absent and (not present or spec.get("optional")):
        raise ValueError("it asks for nothing: give a value, oneOf, range, regex, contains, absent or present")
    required = spec.get("severity") != "warn"
    recommended = None
    if (text := spec.get("recommended")) is not None:
        recommended = Check(name, text, (in_any_spelling(_short_form, text),), optional=True, required=False)
    return Check(
        name,
        " and ".join(words or '""' for words, _ in parts)
        or ", ".join(f"{check.expected} on {device}" for device, check in devices.items())
        or ("absent" if absent else "present"),
        tuple(condition for _, condition in parts),
        absent=absent,
        optional=bool(spec.get("optional")),
        required=required,
        impact=Impact(spec["impact"]) if spec.get("impact") else None,
        scope=Scope(spec["scope"]) if spec.get("scope") in tuple(Scope) else None,
        on_node=spec.get("scope") == "both",
        skip_if_older=bool(spec.get("skipIfOlder")),
        recommended=recommended,
        devices=devices,
        mentions=(*filter(None, (spec.get("value"), spec.get("equals"))), *(choices or ()), *elements),
    )


def is_range(kind: Kind, text: str) -> bool:
    """Whether a check's short form is one."""
    return kind is not Kind.SETTING and text.lstrip().startswith(tuple(_ORDERS))


def bounds_of(kind: Kind, text: str) -> list[tuple[str, str]]:
    """Each bound of a range, after its operator."""
    pattern = _BOUND_WITH_SPACES if kind is Kind.BIOS else _BOUND
    bounds = pattern.findall(text)
    if not bounds or pattern.sub("", text).strip():
        raise ValueError(f'"{text}" is not a range such as ">=550.90.07,<580"')
    return bounds


def _short_form(kind: Kind, text: str) -> Condition:
    if is_range(kind, text):
        return _range(kind, text)
    if kind in VERSION_KINDS and "*" in text:
        return _wildcard(kind, text)
    return _equals(kind, text)


def _equals(kind: Kind, text: str, same: Callable[[Kind, str, str], bool] = equal) -> Condition:
    if kind is not Kind.SETTING and not text.replace(",", " ").strip():
        raise ValueError("the value is empty; to require that the fact is not there, write {absent: true}")
    if kind is Kind.VERSION and not (version_numbers(text) and re.fullmatch(r"\s*\w[^,]*", text)):
        raise ValueError(f'"{text}" is not a version, a range such as ">=1.2,<2" or a wildcard such as 1.2.*')
    return lambda value: same(kind, value, text)


def _range(kind: Kind, text: str) -> Condition:
    bounds = bounds_of(kind, text)
    for _, bound in bounds:
        if "*" in bound or order(kind, bound, bound) is None:
            raise ValueError(f'"{bound}" cannot be a bound for this fact')
    return lambda value: all(order(kind, value, bound) in _ORDERS[operator] for operator, bound in bounds)


def _wildcard(kind: Kind, text: str) -> Condition:
    if kind is Kind.SETTING:
        return lambda value: fnmatchcase(value, text)
    stem = text.removesuffix(".*")
    if kind in VERSION_KINDS and "*" not in stem:
        return lambda value: starts_with(kind, value, stem)
    return lambda value: fnmatchcase(value.lower(), text.lower())


def _contains(kind: Kind, element: str) -> Condition:
    if not element:
        raise ValueError('"contains" needs an element')
    if kind is Kind.NAMES:
        return _equals(kind, element)
    if kind in (Kind.TEXT, Kind.BIOS):
        return lambda value: element.casefold() in value.casefold()
    wanted = _path(element)
    return lambda value: any(wanted == _path(part) for split in (r"[,]", r"[:;,]") for part in re.split(split, value))


def _path(text: str) -> str:
    return re.sub(r"/+", "/", text).removesuffix("/")
