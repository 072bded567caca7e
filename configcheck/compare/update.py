"""`golden update`: what one golden of a file must say, so that it accepts what some nodes have now."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from configcheck.compare.accepting import Acceptance, Member, Undecided, Unseen, Waived
from configcheck.compare.old_count import counted_for
from configcheck.compare.selection import Selection
from configcheck.compare.settings import extra_settings
from configcheck.golden import names
from configcheck.golden.checks import OPERATORS, kind_of, long_form
from configcheck.golden.model import Golden
from configcheck.golden.terms import Spec, alternatives_of, place_of, specs_of
from configcheck.model.pod_image import IMAGE_DIGEST
from configcheck.model.report import NOT_IN_GOLDEN, Verdict
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import NodeSnapshot
from configcheck.model.values import Kind
from configcheck.parsers.registry import families, parsers_of

_GOES_WITH_THE_CONDITION = (*OPERATORS, "recommended", "skipIfOlder")
"""A child that writes a new condition inherits none of these."""


@dataclass
class Outcome:
    notes: list[str] = field(default_factory=list)
    """What was left as it is and why, and warnings."""
    verdicts: set[Verdict] = field(default_factory=set)

    def leave(self, name: str, why: Undecided, *, may_stay: bool = False) -> None:
        self.notes.append(f"{name} was not changed: {why}")
        if not (may_stay or isinstance(why, Waived)):
            self.verdicts.add(Verdict.UNKNOWN if isinstance(why, Unseen) else Verdict.DRIFT)

    @property
    def verdict(self) -> Verdict:
        return next((each for each in (Verdict.DRIFT, Verdict.UNKNOWN) if each in self.verdicts), Verdict.PASS)


def names_to_add(selection: Selection) -> list[str]:
    """The facts and settings after --only that a golden can have a check for."""
    named = (name for name in sorted(selection.only) if name not in families() and selection.includes(name))
    return [name for name in named if parsers_of(name) and not parsers_of(name)[0].volatile]


class Update:
    """`document` is the golden as it was typed, with nothing inherited."""

    def __init__(
        self, golden: Golden, document: dict[str, Any], selection: Selection, outcome: Outcome, *, keep_old: bool
    ) -> None:
        self._golden, self._selection, self._outcome, self._keep_old = golden, selection, outcome, keep_old
        self._document = deepcopy(document)
        self._members: list[Member] = []

    def accept(self, nodes: Sequence[NodeSnapshot], today: date) -> dict[str, Any]:
        """The new document."""
        waivers = [waiver for waiver in self._golden.waivers if waiver.expires >= today]
        self._members = [
            Member(counted_for(self._golden, node), [waiver for waiver in waivers if waiver.is_for(node)])
            for node in nodes
        ]
        always, alternatives = specs_of(self._golden.document), alternatives_of(self._golden)
        known = {*always, *(name for _, specs in alternatives for name in specs)}
        new: dict[str, Spec] = {name: {} for name in (*names_to_add(self._selection), *self._forbidden())}
        for name, spec in (always | {name: spec for name, spec in new.items() if name not in known}).items():
            if self._selection.includes(name) and (changed := self._changed(name, spec)) not in (None, spec):
                _write(self._document, name, spec, changed or {})
                self._warn_of_harm(name, spec)
        if alternatives:
            self._accept_into(alternatives)
        return self._document

    def _forbidden(self) -> Iterator[str]:
        """The settings that are drift only because the golden does not name them."""
        for node, waivers in self._members if self._golden.extra_settings == "fail" else ():
            extras = (
                each.fact for each in extra_settings(node, set(), "fail", False) if each.expected == NOT_IN_GOLDEN
            )
            yield from (name for name in extras if not any(waiver.covers(name) for waiver in waivers))

    def _acceptance(self, name: str, members: Sequence[Member], keep_old: bool = False) -> Acceptance:
        return Acceptance(name, members, name in self._selection.only, keep_old)

    def _changed(self, name: str, spec: Spec) -> Spec | None:
        try:
            return self._acceptance(name, self._members, self._keep_old).changed(spec)
        except Undecided as why:
            only_warns = spec.get("severity") == "warn" and name not in self._selection.only
            self._outcome.leave(name, why, may_stay=name == IMAGE_DIGEST and only_warns)
            return None

    def _warn_of_harm(self, name: str, old: Spec) -> None:
        if old and (warning := self._acceptance(name, self._members).harm(old)):
            self._outcome.notes.append(warning)

    def _accept_into(self, alternatives: list[tuple[str, dict[str, Spec]]]) -> None:
        """Other nodes may need each entry of anyOf, so the nodes get a new one: a changed copy of the nearest."""

        def failed(specs: dict[str, Spec], member: Member) -> set[str]:
            return {name for name, spec in specs.items() if self._acceptance(name, ()).fails(spec, member)}

        failures = [[failed(specs, member) for member in self._members] for _, specs in alternatives]
        is_met = all(not all(of_node) for of_node in zip(*failures, strict=True))
        to_change = [set[str]().union(*own) for own in failures]
        outside = [{name for name in own if not self._selection.includes(name)} for own in to_change]
        nearest = min(reversed(range(len(failures))), key=lambda i: (len(outside[i]), len(to_change[i])))
        title, specs = alternatives[nearest]
        changes = {}
        try:
            for name, spec in specs.items():
                if self._selection.includes(name):
                    changes[name] = self._acceptance(name, self._members).changed(spec)
        except Undecided as why:
            if not is_met or isinstance(why, Unseen):
                self._outcome.leave("anyOf", type(why)(f"for {name}, {why}"))
            return
        changes = {name: spec for name, spec in changes.items() if spec != specs[name]}
        if is_met or not changes:
            return
        if outside[nearest]:
            also = ",".join(sorted(outside[nearest]))
            self._outcome.leave("anyOf", Undecided(f"an entry must be met whole. Let it change {also} too."))
            return
        if isinstance(entries := self._document.get(_typed(self._document, "anyOf")), list):
            entries.append(entry := deepcopy(entries[nearest]))
            self._fill(entry, specs, changes)
            self._outcome.notes.append(f'no entry of anyOf fits, so a changed copy of "{title}" was added')
        elif self._keep_old:
            self._outcome.leave("anyOf", Undecided("it is inherited. Update the golden that has it."))
            return
        else:  # A child's check replaces that check in each inherited alternative.
            for name, spec in changes.items():
                _write(self._document, name, {}, spec)
        for name in changes:
            self._warn_of_harm(name, specs[name])

    def _fill(self, entry: dict[str, Any], specs: dict[str, Spec], changes: dict[str, Spec]) -> None:
        for name, spec in changes.items():
            _write(entry, name, specs[name], spec)
        name, spec = next(iter(changes.items()))
        value = spec.get("value")
        entry[_typed(entry, "name")] = f"{name} {value}" if value else f"another {name}"


def _typed(holder: dict[str, Any], name: str, spell: Callable[[str], str] | None = None) -> str:
    """The key as the file spells it."""
    return next((key for key in holder if (spell(key) == name if spell else key.lower() == name.lower())), name)


def _write(holder: dict[str, Any], name: str, old: Spec, new: Spec) -> None:
    """Puts a check into a document or an alternative, in the form that it had. `old` may be inherited."""
    section, key = place_of(name)
    kind, spell = kind_of(section, key), names.setting if section == SETTINGS else names.fact
    checks = holder[_typed(holder, section)] = holder.get(_typed(holder, section)) or {}
    typed = checks.get(key := _typed(checks, key, spell))
    own = dict(long_form(kind, typed)) if typed is not None else {}
    for option in (*old, *new, *OPERATORS):
        if option not in new:
            own.pop(_typed(own, option), None)
        elif new[option] != old.get(option) or (option in _GOES_WITH_THE_CONDITION and _typed(own, option) not in own):
            own[_typed(own, option)] = str(new[option]).lower() if isinstance(new[option], bool) else new[option]
    short = own.get("value", own.get("contains" if kind is Kind.NAMES else "oneOf"))
    is_short = not isinstance(typed, dict) and short is not None and long_form(kind, short) == own
    checks[key] = short if is_short else own
