"""Holds what NCCL chose in a trial against the other ranks, a golden and our prediction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from configcheck.api.collect import collect
from configcheck.api.policy import goldens_at
from configcheck.collection.fleet import Fleet
from configcheck.collection.targets import Targets
from configcheck.compare.golden import selected_checks
from configcheck.compare.peers import sides_of_job
from configcheck.compare.policy import Policy
from configcheck.compare.selection import Selection
from configcheck.compare.weighing import Scale
from configcheck.errors import ConfigcheckError, NothingCheckedError
from configcheck.evaluation import evaluate
from configcheck.golden.model import Golden
from configcheck.logs.facts import as_logged
from configcheck.logs.joining import with_logs
from configcheck.logs.reader import LogReader
from configcheck.logs.record import LogRecord
from configcheck.logs.summary import faults_of
from configcheck.model.impact import Impact
from configcheck.model.report import Finding, Status
from configcheck.model.snapshot import REVISION, NodeSnapshot, Snapshot, WorkloadSnapshot
from configcheck.nccl.decide import with_choices
from configcheck.trial.verdict import CANNOT_RUN, FAILED, PASSED, Report, Verdict, named, some

_IN_EVERY_LOG = ("ncclTransport", "ncclInterface")
"""Up to 2.21, only rank 0 logs NCCL's release."""
_CHOICES = (*_IN_EVERY_LOG, "ncclVersion", "ncclAdapters", "gpuDirectRdma", "ncclPluginVersion", "ofiNcclVersion")
_MOST_SHOWN = 3

_OfRank = tuple[Finding, Report]


def load_golden(reference: str) -> Policy:
    selection = Selection(_CHOICES)
    with Fleet(Targets(via="local")) as fleet:
        policy = Policy(goldens=goldens_at(fleet, reference), selection=selection)
    if not any(selected_checks(_golden_of(policy).check_sets, selection)):
        raise ConfigcheckError(f"the golden has no check that a trial can make; it checks only {', '.join(_CHOICES)}")
    return policy


def _golden_of(policy: Policy) -> Golden:
    (golden,) = policy.goldens_for([NodeSnapshot("this rank")])
    assert golden  # It raises if none matches.
    return golden


def probe_this_process(timeout: float) -> Snapshot:
    try:
        return collect(Targets(via="local", timeout=timeout), only=(*_CHOICES, "ncclConfigs", "ncclDataPath"))
    except ConfigcheckError as error:
        return Snapshot([NodeSnapshot("", error=str(error))])


def against_prediction(probed: Snapshot, own: Report) -> list[str]:
    """A surprise fails nothing: it may be our model's fault."""
    (node,) = probed.nodes
    if node.error or not node.workloads:
        return [f"note on {named([own])}: NCCL's choices could not be predicted: {node.error}"]
    reader = LogReader()
    reader.read(_log_of(own), f"rank {own.rank}", node.name, node.workloads[0].name)
    record = LogRecord.in_workload(as_logged(with_choices(with_logs(probed, reader))).nodes[0].workloads[0])
    surprises = record.surprises if record else ()
    return [f"warning on {named([own])}: {text}" for text in surprises if "NCCL_DEBUG" not in text]  # We set those.


def judge_logs(verdict: Verdict, reports: Sequence[Report], golden: Policy | None) -> Verdict:
    ranks = {f"rank {report.rank}": report for report in reports}
    snapshot = _snapshot_of(ranks)
    findings = list(_against_each_other(snapshot, ranks))
    if golden and verdict.status == PASSED:
        findings += _against_golden(snapshot, ranks, golden)
    status, lines = verdict.status, list(_shown(findings))
    if golden and status == PASSED:
        lines += _left_to_the_gate(golden)
    for fault in faults_of(snapshot)[:_MOST_SHOWN]:
        where = named([ranks[name] for _, name in fault.places if name in ranks])
        lines.append(f"{'warning' if status == PASSED else 'diagnosis'} on {where}: {fault.sentence}")
        lines += [f"  {label}: {text}" for label, text in (("NCCL says", fault.quote), ("fix", fault.fix)) if text]
    if status != PASSED or not (blocking := {finding.status for finding, _ in findings if finding.blocks}):
        return Verdict(status, [*verdict.lines, *lines])
    if Status.DRIFT in blocking:
        return Verdict(FAILED, ["failed: the all-reduces work, but NCCL did not choose what it should", *lines])
    return Verdict(
        CANNOT_RUN, ["failed: the all-reduces work, but no log of NCCL's shows what the golden asks", *lines]
    )


def _log_of(report: Report) -> Iterator[bytes]:
    return (f"{line}\n".encode(errors="replace") for line in report.log)


def _snapshot_of(ranks: dict[str, Report]) -> Snapshot:
    """Each rank is a workload."""
    nodes = {report.node: NodeSnapshot(report.node, revision=REVISION) for report in ranks.values()}
    reader = LogReader()
    for name, report in ranks.items():
        nodes[report.node].workloads.append(WorkloadSnapshot(name, job="trial"))
        reader.read(_log_of(report), name, report.node, name)
    return as_logged(with_logs(Snapshot(list(nodes.values())), reader))


def _against_each_other(snapshot: Snapshot, ranks: dict[str, Report]) -> Iterator[_OfRank]:
    """The ranks have just worked together, so only a difference that breaks jobs can stop this one."""
    members = [(node, workload) for node in snapshot.nodes for workload in node.workloads]
    for side in sides_of_job([*members], 0, Selection(_CHOICES)):
        for finding in Scale(Impact.BREAKS).weigh(each for each in side.findings if each.status is Status.DRIFT):
            yield from ((finding, ranks[workload.name]) for _, workload in side.members if workload)


def _against_golden(snapshot: Snapshot, ranks: dict[str, Report], policy: Policy) -> Iterator[_OfRank]:
    """Every check on NCCL's choices ends as seen or as `unknown`. Only some of the unknown ones stop the job."""
    try:
        nodes = evaluate(snapshot, policy, None, datetime.now(UTC)).report.nodes
    except NothingCheckedError:
        nodes = []
    found: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in (each for node in nodes for each in node.findings if each.status is not Status.SKIPPED):
        found[finding.workload].append(finding)
    golden = _golden_of(policy)
    always = dict(selected_checks([golden.always], policy.selection))
    essential = {name for name, _ in selected_checks(golden.check_sets, Selection(_IN_EVERY_LOG))}
    is_seen = any(finding.is_evidence for name in ranks for finding in found[name])
    for name, report in ranks.items():
        facts = {finding.fact for finding in found[name]}
        lacking = [fact for fact in always if fact not in facts] or ([] if facts else ["anyOf"])
        unasked = [
            Finding(fact, Status.UNKNOWN, reason="the golden asks it of the node; use the gate") for fact in lacking
        ]
        # Healthy logs are silent about the rest. But no unseen alternative may excuse a wrong transport.
        may_go_on = is_seen and essential <= facts
        for finding in (*found[name], *unasked):
            if finding.status is Status.UNKNOWN and may_go_on and finding.fact not in _IN_EVERY_LOG:
                finding = replace(finding, required=False)
            if finding.status in (Status.DRIFT, Status.WARN, Status.UNKNOWN):
                yield finding, report


def _left_to_the_gate(policy: Policy) -> Iterator[str]:
    checks = selected_checks(_golden_of(policy).check_sets, Selection())
    if names := [name for name, _ in checks if not policy.selection.includes(name)]:
        yield f"not checked: {some(names)}; use the gate for these"


def _shown(findings: Iterable[_OfRank]) -> Iterator[str]:
    alike: dict[tuple[object, ...], list[_OfRank]] = defaultdict(list)
    for finding, report in sorted(findings, key=lambda each: (not each[0].blocks, each[0].gravity)):
        alike[finding.status, finding.fact, finding.actual, finding.expected].append((finding, report))
    for number, group in enumerate(alike.values()):
        finding, where = group[0][0], named([report for _, report in group])
        if number >= 2 * _MOST_SHOWN and finding.status is not Status.UNKNOWN:
            continue
        label = {Status.DRIFT: "drift", Status.WARN: "warning", Status.UNKNOWN: "not checked"}[finding.status]
        yield f"{label} on {where}: {finding.summary}"
        if finding.status is not Status.UNKNOWN:
            why = "" if (finding.reason or "") in finding.summary else finding.reason
            yield from (f"  {name}: {text}" for name, text in (("why", why), ("source", finding.source)) if text)
