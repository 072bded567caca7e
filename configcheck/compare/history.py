"""What changed since an earlier snapshot."""

from collections.abc import Iterator
from dataclasses import replace

from configcheck.compare import taken
from configcheck.compare.advice import Baseline, if_ahead
from configcheck.compare.keyed_parts import without_own_names
from configcheck.compare.observations import comparable_names, fix_for, is_too_new, job_of, observe
from configcheck.compare.old_count import counted_alike
from configcheck.compare.parts import ABSENT, NO_SUCH_DEVICE, NOT_LOOKED_FOR, Part, Parts
from configcheck.compare.questions import OLDER_THAN_FACT, unknown, unknown_workloads
from configcheck.compare.selection import Selection
from configcheck.model.facts import Fact, Found, Unknown
from configcheck.model.impact import Impact
from configcheck.model.report import Finding, Status
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import Holder, NodeSnapshot, WorkloadSnapshot
from configcheck.parsers.keyed import KeyedParser, Keys
from configcheck.parsers.rdma.adapters import RdmaPortsDown
from configcheck.parsers.registry import fact_of
from configcheck.parsers.sameness import parser_for

_NEW_BASELINE = "If that is intended, take a new snapshot with configcheck collect."
ADDED = Finding(
    "node",
    Status.DRIFT,
    None,
    "absent",
    "added",
    hint=_NEW_BASELINE,
    reason="added since the snapshot",
    rating=Impact.DIFFERS,
)
GONE = Finding("node", Status.DRIFT, None, "present", "gone", hint=_NEW_BASELINE, reason="gone since the snapshot")


class History:
    """Most nodes of a fleet change alike, so each pair of facts is compared once."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._names: dict[tuple[str, ...], list[str]] = {}
        self._compared: dict[tuple[str, bool, int, int], tuple[list[Parts], list[Finding], Fact, Fact]] = {}

    def changes(self, earlier: NodeSnapshot | None, node: NodeSnapshot) -> list[Finding]:
        if earlier is None:
            return [ADDED]
        if earlier.error and not node.error:
            reason = f"it could not be read for the earlier snapshot: {earlier.error}"
            return [
                Finding("node", Status.UNKNOWN, hint="Take a new snapshot with configcheck collect.", reason=reason)
            ]
        earlier, node = counted_alike([earlier, node])
        return [] if node.error else [*self._of_facts(earlier, node, node), *self._of_workloads(earlier, node)]

    def _of_workloads(self, earlier: NodeSnapshot, node: NodeSnapshot) -> Iterator[Finding]:
        if node.why_workloads_unknown and earlier.workloads:
            yield unknown_workloads(node.why_workloads_unknown)
        if earlier.unlisted and node.workloads:
            yield unknown_workloads(f"they were unknown in the earlier snapshot: {earlier.unlisted}")
        by_name = {workload.name: workload for workload in earlier.workloads}
        # A restarted pod has another name, and the same job.
        by_job = {job_of(by_name[name]): by_name[name] for name in sorted(by_name)}
        for workload in node.workloads:
            if before := by_name.get(workload.name) or by_job.get(job_of(workload)):
                yield from (finding.in_workload(workload.name) for finding in self._of_facts(before, workload, node))
            else:
                yield Finding("workloads", Status.SKIPPED, workload.name, reason="started since the snapshot")
        running = {job_of(workload) for workload in node.workloads}
        for job, workload in by_job.items():
            if job not in running and not node.why_workloads_unknown:
                reason = node.ignored or "ended since the snapshot"
                yield Finding("workloads", Status.SKIPPED, workload.name, reason=reason)

    def _of_facts(self, before: Holder, now: Holder, node: NodeSnapshot) -> list[Finding]:
        in_workload = now is not node
        if (held := tuple(before.facts)) not in self._names:
            self._names[held] = comparable_names([before], self._selection)
        findings = []
        for name in self._names[held]:
            if name not in now.facts and is_too_new(name, node):
                findings.append(Finding(name, Status.SKIPPED, reason=OLDER_THAN_FACT))
                continue
            old, new = before.facts[name], now.facts.get(name) or fact_of(now, name)
            if (key := (name, in_workload, id(old), id(new))) not in self._compared:
                sides = observe(name, [old, new], in_workload, self._selection)
                found = [
                    *_findings(name, sides[0], sides[1], in_workload),
                    *self._not_read_again(name, old, new, in_workload),
                ]
                self._compared[key] = sides, found, old, new  # Holding the facts keeps their ids taken.
            sides, found, _, _ = self._compared[key]
            if name == SETTINGS and isinstance(before, WorkloadSnapshot) and isinstance(now, WorkloadSnapshot):
                then, current = (
                    without_own_names(sides[0], node.name, before),
                    without_own_names(sides[1], node.name, now),
                )
                if then is not sides[0] or current is not sides[1]:
                    found = [*_findings(name, then, current, True), *self._not_read_again(name, old, new, True)]
            if isinstance(before, NodeSnapshot) and name.partition(".")[0] in taken.AFFECTED:
                found = self._of_devices(name, found, before, node)
            findings += found
        return findings

    def _of_devices(self, name: str, found: list[Finding], before: NodeSnapshot, node: NodeSnapshot) -> list[Finding]:
        """A pod may have held some of the node's devices, then or now."""
        if name not in taken.OF_ADAPTERS:
            return [each for finding in found for each in taken.of_interface(finding, node)]
        if any(finding.status is Status.UNKNOWN for finding in found):
            return found
        if taken.may_hide(before, name) != taken.may_hide(node, name) and any(each.blocks for each in found):
            return [taken.cannot_tell(name)]
        usual = taken.count(before, RdmaPortsDown.name)
        if name != taken.PORTS or usual is None or not taken.can_be_taken(node):
            return found
        old, new = observe(name, [taken.as_if_idle(each).fact(name) for each in (before, node)], False, self._selection)
        return taken.with_own_part([taken.ports_down(node, usual, [before])], _findings(name, old, new, False))

    def _not_read_again(self, name: str, old: Fact, new: Fact, in_workload: bool) -> Iterator[Finding]:
        parser = parser_for(name, in_workload)
        if "." not in name and isinstance(parser, KeyedParser) and isinstance(new, Found):
            for key in Keys.of(old).looked_for:
                if (
                    parser.may_read(key)
                    and self._selection.includes(f"{name}.{key}")
                    and not parser.looked_for(new, key)
                ):
                    yield unknown(name, None, f"the earlier snapshot looked for {key}, and this one did not")


def _findings(name: str, old: Parts, new: Parts, in_workload: bool) -> list[Finding]:
    parser = parser_for(name, in_workload)
    whole = Part(name)
    unread = isinstance(old.get(whole), Unknown) or isinstance(new.get(whole), Unknown)
    parts = [whole] if unread else list(dict.fromkeys([*old, *new]))
    findings, skipped = [], []
    for part in parts:
        was, now = old.get(part, ABSENT), new.get(part, ABSENT)
        if NOT_LOOKED_FOR in (was, now):
            skipped.append(Finding(part.name, Status.SKIPPED, reason=OLDER_THAN_FACT))
        elif isinstance(now, Unknown):
            never_seen = isinstance(was, Unknown) and parser is not None and parser.best_effort
            findings.append(replace(unknown(part.name, None, now.reason), required=not never_seen))
        elif isinstance(was, Unknown):
            findings.append(unknown(part.name, None, f"it was unknown in the earlier snapshot: {was.reason}"))
        elif NO_SUCH_DEVICE not in (was, now):
            expected = "absent" if was.text is None else was.text
            finding = Finding(part.name, Status.MATCH, None, expected, now.text, now.source)
            if was.key != now.key:
                reason = f"changed since the snapshot{f' on {part.devices}' if part.devices else ''}"
                ahead = if_ahead(part.name, now.text, was.text, in_workload, Baseline.SNAPSHOT)
                fix = ahead or fix_for(part.name, in_workload, now.source, was.text is None)
                finding = replace(finding, status=Status.DRIFT, hint=fix, reason=reason)
            findings.append(finding)
    return (list(dict.fromkeys(findings)) or [Finding(name, Status.MATCH)]) + skipped
