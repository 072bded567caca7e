"""The questions that a golden asks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from configcheck.compare import taken
from configcheck.compare.advice import Baseline, if_ahead
from configcheck.compare.checks import apply_check, keys_named, parsers_for
from configcheck.compare.old_count import OF_PORTS, counted_for, with_doubt
from configcheck.compare.questions import Question
from configcheck.compare.selection import Selection
from configcheck.compare.settings import extra_settings
from configcheck.compare.waivers import waive
from configcheck.compare.weighing import Scale
from configcheck.golden.checks import Check
from configcheck.golden.model import CheckSet, Golden, Waiver
from configcheck.model.image import IMAGE
from configcheck.model.report import Finding, Status
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import NodeSnapshot
from configcheck.parsers.base import Scope, Wanted
from configcheck.parsers.registry import wanting


def selected_checks(sets: Iterable[CheckSet], selection: Selection) -> Iterator[tuple[str, Check]]:
    """Each check, with the name that its findings have."""
    return ((name, check) for checks in sets for name, check in checks.named if selection.includes(name))


def wanted_by(goldens: Iterable[Golden], selection: Selection) -> Wanted:
    """The facts and keys that these goldens name."""
    names: set[str] = set()
    dispensable: set[str] = set()
    needs_workloads = False
    for golden in goldens:
        if golden.extra_settings != "ignore" and selection.reaches_into(SETTINGS):
            names.add(SETTINGS)
            needs_workloads |= golden.extra_settings == "fail"
        for name, check in selected_checks(golden.check_sets, selection):
            parsers = parsers_for(name, check)
            keys = {f"{name}.{key}" for parser in parsers.values() for key in keys_named(check, parser)}
            (dispensable if check.skip_if_older else names).update({name}, keys)
            needs_workloads |= Scope.WORKLOAD in parsers
    return replace(wanting(names | dispensable), named=wanting(names).facts, needs_workloads=needs_workloads)


def golden_questions(
    golden: Golden, waivers: Sequence[Waiver], selection: Selection, require_workload: bool, scale: Scale
) -> list[Question]:
    """One for each check that always holds, and one for the alternatives with the extra settings."""

    def questions_of(checks: CheckSet) -> list[Question]:
        questions = (
            Question(name, _facts_read_for(name), partial(_advised, golden, name, check, require_workload))
            for name, check in selected_checks([checks], selection)
        )
        return list(map(scale.for_alternative(checks).weighing, questions))

    def outcome(checks: CheckSet, questions: list[Question], node: NodeSnapshot) -> _Outcome:
        named = {check.name for check in (*golden.always.settings, *checks.settings)}
        extras = extra_settings(node, named, golden.extra_settings, require_workload)
        return _Outcome(
            checks.name,
            waive([finding for question in questions for finding in question.ask(node)], waivers),
            waive(scale.weigh(extra for extra in extras if selection.includes(extra.fact)), waivers),
        )

    alternatives = [(checks, questions_of(checks)) for checks in golden.alternatives or [CheckSet("", (), ())]]
    asked = [question for _, questions in alternatives for question in questions]
    any_of = Question(
        "anyOf",
        frozenset({SETTINGS}).union(*(question.reads for question in asked)),
        lambda node: _nearest([outcome(checks, questions, node) for checks, questions in alternatives]),
        may_be_silent=not asked,
    )
    return [*questions_of(golden.always), any_of]


def _advised(golden: Golden, name: str, check: Check, require_workload: bool, node: NodeSnapshot) -> list[Finding]:
    def advised(finding: Finding) -> Finding:
        is_allowed = check.recommended and finding.expected == check.recommended.expected
        if finding.status not in (Status.DRIFT, Status.WARN) or is_allowed:  # golden update leaves those as they are.
            return finding
        ahead = if_ahead(name, finding.actual, finding.expected, bool(finding.workload), Baseline.GOLDEN)
        return replace(finding, hint=ahead or finding.hint)

    node = counted_for(golden, node) if name in OF_PORTS else node
    return [advised(with_doubt(each, check, node)) for each in apply_check(name, check, node, require_workload)]


def _facts_read_for(name: str) -> frozenset[str]:
    fact = name.partition(".")[0]
    return frozenset({name, fact, IMAGE, *(taken.READS if fact in taken.AFFECTED | OF_PORTS else ())})


class _Outcome(NamedTuple):
    """How a node fares against one alternative."""

    name: str
    findings: list[Finding]
    extras: list[Finding]

    def facts_with(self, *statuses: Status) -> set[str]:
        return {finding.fact for finding in self.findings if finding.status in statuses}

    @property
    def own(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_nodes_own]

    @property
    def own_fault(self) -> int:
        """2 if the node itself has drifted from it, 1 if that is not known, else 0."""
        return max((1 + (finding.status is Status.DRIFT) for finding in self.own if finding.blocks), default=0)


def _nearest(outcomes: list[_Outcome]) -> list[Finding]:
    nearest = min(outcomes, key=lambda outcome: (_rests_on_the_unseen(outcome, outcomes), *_distance(outcome)))
    findings = nearest.findings + nearest.extras
    if len(outcomes) == 1:
        return findings
    allowing = min(outcomes, key=lambda outcome: outcome.own_fault)
    if allowing.own_fault < nearest.own_fault:  # The node is not at fault: another alternative allows it.
        findings = allowing.own + [replace(each, of_workloads=True) if each.is_nodes_own else each for each in findings]
    note = f'nearest of {len(outcomes)} alternatives: "{nearest.name}"'
    return [
        replace(finding, reason=f"{finding.reason}; {note}" if finding.reason else note)
        if finding.status is Status.DRIFT
        else finding
        for finding in findings
    ]


def _rests_on_the_unseen(outcome: _Outcome, rivals: list[_Outcome]) -> bool:
    """Skipped checks must not excuse a node that failed another alternative.

    An alternative with skipped checks still counts if it allows a value that the failed one does not, as when it pairs
    a version with settings and the node runs no workload.
    """
    skipped = {finding.fact for finding in outcome.findings if finding.status is Status.SKIPPED and finding.required}
    judged = outcome.facts_with(*(status for status in Status if status is not Status.SKIPPED))
    if not judged:
        return True
    seen_whole = (rival for rival in rivals if not rival.facts_with(Status.SKIPPED))
    failures = (rival.facts_with(Status.DRIFT, Status.UNKNOWN) for rival in seen_whole)
    return bool(skipped - judged) and any(failed and not failed & judged for failed in failures)


def _distance(outcome: _Outcome) -> tuple[int, ...]:
    """The node's own drift counts first, so that a workload's settings cannot put the blame on the node."""
    findings = outcome.findings + outcome.extras
    drifted = [finding for finding in findings if finding.status is Status.DRIFT]
    counts = Counter(finding.status for finding in findings if finding.required)
    return (
        len({finding.fact for finding in drifted if finding.is_nodes_own}),
        len({finding.fact for finding in drifted}),
        counts[Status.UNKNOWN],
        counts[Status.WAIVED],
        counts[Status.WARN],
        -counts[Status.MATCH],
    )
