"""Runs one rule on a node and its workloads."""

import logging
from dataclasses import replace
from functools import cache

from configcheck.model.evidence import DamagedSnapshot
from configcheck.model.observations import LOG
from configcheck.model.report import Finding, Status
from configcheck.model.snapshot import NodeSnapshot, WorkloadSnapshot
from configcheck.parsers.registry import added_in
from configcheck.rules.base import Rule
from configcheck.rules.inputs import Gaps, Inputs, name_of

log = logging.getLogger(__name__)


@cache
def facts_needed(rule: Rule) -> frozenset[str]:
    return frozenset(map(name_of, rule.needs))


def run_rule(rule: Rule, node: NodeSnapshot, level: str | None) -> list[Finding]:
    """What it found wrong or could not see; else that it held or was skipped. `level` is the golden's warn or fail."""
    gaps = Gaps()
    if rule.since > node.revision and not (level or rule.on_request):
        newer = (each for each in node.workloads if rule.reads_workloads and rule.since <= node.revision_of(each))
        fired = [finding for workload in newer for finding in _outcome(rule, node, workload, level, gaps)]
        # Any other rule is unknown for want of a fact that is newer than the node.
        shown = (Status.DRIFT, Status.WARN, *([Status.UNKNOWN] if LOG in facts_needed(rule) else []))
        fired = [finding for finding in fired if finding.status in shown]
        return fired or [_skipped(rule, "the snapshot or the agent is older than this rule", gaps)]
    own = _outcome(rule, node, None, level, gaps)
    in_workloads = [
        finding
        for workload in (node.workloads if rule.reads_workloads else ())
        for finding in _outcome(rule, node, workload, level, gaps)
    ]
    if not own and not in_workloads:
        lacking = "is not in the log" if LOG in node.facts else "was not collected"
        reason = f"{gaps.not_held[0]} {lacking}" if gaps.not_held else "it does not apply here"
        return [_skipped(rule, reason, gaps)]
    findings = list(dict.fromkeys([*own, *in_workloads]))
    return [finding for finding in findings if finding.status is not Status.MATCH] or findings[:1]


def _outcome(
    rule: Rule, node: NodeSnapshot, workload: WorkloadSnapshot | None, level: str | None, all_gaps: Gaps
) -> list[Finding]:
    gaps, needs = Gaps(), facts_needed(rule)
    inputs = Inputs(node, needs, gaps)
    try:
        findings = list(rule.check_workload(inputs, Inputs(workload, needs, gaps)) if workload else rule.check(inputs))
        if not all(isinstance(finding, Finding) for finding in findings):
            raise TypeError("it gave something that is not a finding")
    except DamagedSnapshot as error:
        findings, gaps.unknown = [], [str(error)]
    except Exception as error:  # One rule, perhaps a user's, must not cost the others' results.
        log.debug("rule %s failed", rule.name, exc_info=True)
        findings, gaps.unknown = [], [f"the rule failed: {type(error).__name__}: {error}"]
    all_gaps.not_held += gaps.not_held
    if level:  # The golden asks for this rule, even of an older snapshot.
        newer = (name for name in gaps.not_held if added_in(name) > node.revision_of(workload))
        gaps.unknown += [f"the snapshot or the agent is too old to hold {name}" for name in newer]
    if gaps.unknown and not any(finding.status in (Status.DRIFT, Status.UNKNOWN) for finding in findings):
        fix = f"Fix the error above, or leave this check out with --skip {rule.finding_name}."
        findings.append(rule.fired(min(gaps.unknown), status=Status.UNKNOWN, fix=fix))
    if LOG in node.facts and LOG not in needs and not level:  # Most rules ask for more than any log holds.
        findings = [finding for finding in findings if finding.status is not Status.UNKNOWN]
    all_gaps.read_workloads |= gaps.read_workloads
    if gaps.read_workloads and not workload:
        findings = [replace(finding, of_workloads=True) for finding in findings]
    return [_placed(_at_level(finding, rule, level), workload) for finding in findings]


def _at_level(finding: Finding, rule: Rule, level: str | None) -> Finding:
    if finding.status is Status.UNKNOWN and level == "fail":  # Some rules that warn can find what breaks jobs.
        finding = replace(finding, rating=finding.rating or rule.impact_at(Status.DRIFT))
    elif finding.status not in (Status.MATCH, Status.SKIPPED):
        # A golden that turns a warning into drift does not make it hurt more.
        finding = replace(finding, rating=finding.rating or rule.impact_at(finding.status))
    fails = level == "fail" if level else rule.status is Status.DRIFT
    if finding.status is Status.UNKNOWN:
        return replace(finding, required=fails and (finding.required or bool(level and not finding.entry)))
    if level and finding.status in (Status.DRIFT, Status.WARN):
        return replace(finding, status=Status.DRIFT if fails else Status.WARN)
    return finding


def _placed(finding: Finding, workload: WorkloadSnapshot | None) -> Finding:
    if workload is None:
        return finding
    if finding.status is Status.MATCH:
        return replace(finding, of_workloads=True)
    return replace(finding, workload=workload.name)


def _skipped(rule: Rule, reason: str, gaps: Gaps) -> Finding:
    return Finding(
        rule.finding_name, Status.SKIPPED, reason=reason, of_workloads=rule.reads_workloads or gaps.read_workloads
    )
