"""From a snapshot and a policy to a report."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial

from configcheck.compare.alike import AlikeNodes
from configcheck.compare.declared import declared_questions
from configcheck.compare.golden import golden_questions
from configcheck.compare.history import GONE, History
from configcheck.compare.logged import Leniency, as_peers, has_logs
from configcheck.compare.other_vendors import without_nvidia_advice
from configcheck.compare.peers import against_peers
from configcheck.compare.policy import GPU_FACTS, Policy
from configcheck.compare.questions import Question, unknown_workloads
from configcheck.compare.selection import is_under
from configcheck.compare.settings import NOTED_FACTS, workload_notes
from configcheck.compare.waivers import expiry_warning, waive
from configcheck.compare.weighing import Scale
from configcheck.errors import ConfigcheckError, NothingCheckedError
from configcheck.golden.model import Golden, Waiver
from configcheck.model.declared import Declarations
from configcheck.model.facts import Found, text_of
from configcheck.model.observations import LOG
from configcheck.model.report import NOTHING_CHECKED, Finding, NodeReport, Report, Status
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import NodeSnapshot, Snapshot
from configcheck.parsers.datapath.facts import NcclTransport
from configcheck.parsers.nccl.setting_names import published_names
from configcheck.rules.run import facts_needed, run_rule

_NODE_FIX = "Fix the error above, and run again. -v shows each attempt to reach the node."
_ALARMS = (Status.DRIFT, Status.WARN, Status.UNKNOWN)
_NOTHING_CHECKED = replace(NOTHING_CHECKED, of_workloads=True)
"""A check of any workload would have been enough, so it is not the node's own."""
_NO_GOLDEN = Finding(
    "golden",
    Status.UNKNOWN,
    hint="Add a golden whose match fits the node's labels, or leave the node out.",
    reason="no golden matches the node",
)
_NOTHING_DECLARED = Finding(
    "declared",
    Status.UNKNOWN,
    hint="Add a golden or --peers, or leave the node out. For --from, take the snapshot with collect --declared.",
    reason="no operator's object, GPU label or allocatable device declares anything about the node",
)
_NOTHING_MORE_DECLARED = Finding("declared", Status.SKIPPED, reason=_NOTHING_DECLARED.reason)
_ONLY_LABELS = Finding(
    "declared",
    Status.SKIPPED,
    reason="the snapshot holds only the node's labels; collect --declared adds the operators' objects and the devices",
)
_NO_GPU = Finding(
    "rule",
    Status.UNKNOWN,
    hint="Install the NVIDIA driver and nvidia-smi, or leave the node out.",
    reason="the node shows no NVIDIA GPU, so the rules have nothing to look at",
)
_NO_NETWORK_IN_LOG = Finding(
    "rule",
    Status.UNKNOWN,
    hint="Give the whole log from the job's start, with NCCL_DEBUG=INFO.",
    reason="the log does not show which network NCCL chose, so the rules have little to look at",
    of_workloads=True,
)


def judge(snapshot: Snapshot, policy: Policy, today: date) -> Report:
    nodes, selection = snapshot.nodes, policy.selection
    goldens = policy.goldens_for(nodes)
    compared, leniency = [*nodes, *(policy.earlier.nodes if policy.earlier else ())], None
    if (policy.peers or policy.earlier) and has_logs(compared):
        leniency = Leniency(compared := as_peers(compared))
    among_peers = against_peers(compared[: len(nodes)], policy.group_by, selection) if policy.peers else {}
    earlier = {node.name: node for node in compared[len(nodes) :]}
    history, alike = History(selection), AlikeNodes(nodes)
    questions: dict[tuple[object, ...], list[Question]] = {}
    causes = {r.finding_name: {f"rule.{name}" for name in r.explained_by} for r in policy.rules if r.explained_by}
    scales = {id(golden): Scale.of(golden, policy.fail_on) for golden in {id(g): g for g in goldens}.values()}
    reports = []
    for node, comparable, golden in zip(nodes, compared[: len(nodes)], goldens, strict=True):
        own_waivers = [waiver for waiver in golden.waivers if waiver.is_for(node)] if golden else []
        waivers = [waiver for waiver in own_waivers if waiver.expires >= today]
        findings = [Finding("node", Status.UNKNOWN, hint=_NODE_FIX, reason=node.error)] if node.error else []
        if policy.peers:
            findings += _answered("peers", among_peers.get(node.name, []), node, policy)
        if policy.earlier:
            findings += _answered("against", history.changes(earlier.pop(node.name, None), comparable), node, policy)
        if leniency:
            findings = [leniency.applied(node.name, finding) for finding in findings]
        findings = scales[id(golden)].weigh(findings)
        declared = policy.declarations_for(node)
        if not (asked := questions.get(key := (id(golden), declared, *map(id, waivers)))):
            asked = questions[key] = _questions(policy, golden, declared, waivers, scales[id(golden)])
        findings += _undeclared(node, declared, policy)
        findings += alike.ask(asked, node)
        findings = without_nvidia_advice(_one_for_each_cause(waive(findings, waivers), causes), node)
        findings += [expiry_warning(waiver) for waiver in own_waivers if waiver.expires < today]
        report = NodeReport(node.name, findings, golden.name if golden else None, node.time)
        if report.causes == [NOTHING_CHECKED]:
            findings.append(_NOTHING_CHECKED)
        reports.append(report)
    reports += [NodeReport(name, [GONE]) for name in earlier]
    _refuse_an_empty_run(reports, policy)
    return Report(reports, snapshot.time)


def _questions(
    policy: Policy, golden: Golden | None, declared: Declarations, waivers: list[Waiver], scale: Scale
) -> list[Question]:
    """Everything that is asked of a node with this golden, apart from peers and history."""
    asked = golden_questions(golden, waivers, policy.selection, policy.require_workload, scale) if golden else []
    others = (*declared_questions(declared, policy.selection), *_other_questions(policy, golden))
    return [*asked, *map(scale.weighing, others)]


def _undeclared(node: NodeSnapshot, declared: Declarations, policy: Policy) -> list[Finding]:
    """Says so where nothing, or only labels, could be held against the node."""
    if node.error or not (policy.declarable and (policy.declared or policy.is_of_declarations_only)):
        return []
    if not declared:
        return [_NOTHING_DECLARED if policy.is_of_declarations_only else _NOTHING_MORE_DECLARED]
    return [_ONLY_LABELS] if policy.declared and not node.declared else []


def _other_questions(policy: Policy, golden: Golden | None) -> Iterator[Question]:
    if policy.has_goldens and not golden:
        yield Question("golden", frozenset(), lambda node: [_NO_GOLDEN])
    elif policy.rules_only or policy.is_of_declarations_only:
        yield Question("rule", GPU_FACTS | {LOG}, _lacks_a_gpu, may_be_silent=True)
    levels = golden.rules if golden else {}
    rules = [rule for rule in policy.rules if levels.get(rule.name) != "ignore"]
    for rule in rules:
        needs = facts_needed(rule)
        reads = needs | {name.partition(".")[0] for name in needs}
        answer = partial(run_rule, rule, level=levels.get(rule.name))
        yield Question(rule.finding_name, reads, answer, needs_device_ids=rule.needs_device_ids)
    # For each rule that looks at workloads, whether it can fail the node.
    can_fail = [
        levels.get(r.name, "fail" if r.status is Status.DRIFT else "") == "fail" for r in rules if r.reads_workloads
    ]

    def workloads_seen(node: NodeSnapshot) -> list[Finding]:
        if node.unlisted and can_fail and not policy.peers:
            return [unknown_workloads(node.unlisted, required=any(can_fail))]
        if policy.require_workload and not golden and not node.workloads and not node.error:
            return [unknown_workloads(node.why_workloads_unknown or node.ignored or "the node runs no GPU workload")]
        return []

    def notes(node: NodeSnapshot) -> list[Finding]:
        return [note for note in workload_notes(node) if policy.selection.includes(note.fact)]

    yield Question("workloads", frozenset(), workloads_seen, may_be_silent=True)
    yield Question("notes", NOTED_FACTS, notes, may_be_silent=True)


def _one_for_each_cause(findings: list[Finding], causes: dict[str, set[str]]) -> list[Finding]:
    """A finding gives way only to one that fails the node, so leaving out or waiving the cause hides nothing."""
    drift = Status.DRIFT  # Looking a member up is slow, and a fleet has a million findings.
    failed = {finding.fact for finding in findings if finding.status is drift and finding.is_nodes_own}
    if not failed:
        return findings
    return [
        Finding(finding.fact, Status.SKIPPED, finding.workload, reason=f"{min(named)} names the cause")
        if finding.status in _ALARMS and (named := failed.intersection(causes.get(finding.fact, ())))
        else finding
        for finding in findings
    ]


def _lacks_a_gpu(node: NodeSnapshot) -> list[Finding]:
    count = node.fact("gpuCount")
    has_gpu = (
        text_of(count.value) != "0" if isinstance(count, Found) else isinstance(node.fact("gpuDriverVersion"), Found)
    )
    if LOG in node.facts:
        shown = any(NcclTransport.name in workload.facts for workload in node.workloads)
        return [] if shown else [_NO_NETWORK_IN_LOG]
    return [] if has_gpu or node.error else [_NO_GPU]


def _answered(option: str, findings: list[Finding], node: NodeSnapshot, policy: Policy) -> list[Finding]:
    """--peers and --against were asked for, so they need an outcome even where they found no fact to compare."""
    if node.error or (findings and LOG in node.facts):
        return findings
    if any(finding.workload is None and finding.fact != "workloads" for finding in findings):
        return findings
    if policy.selection.is_everything:
        fix = "Take the snapshot again with configcheck collect."
        return [Finding(option, Status.UNKNOWN, hint=fix, reason=f"--{option} found no fact to compare"), *findings]
    reason = "--only and --skip leave no fact of this node to compare"
    return findings or [Finding(option, Status.SKIPPED, reason=reason, of_workloads=True)]


def _refuse_an_empty_run(reports: list[NodeReport], policy: Policy) -> None:
    """Rules come on top of a comparison that was asked for. They do not make up for one of which nothing applied."""
    on_request = {rule.finding_name for rule in policy.requested_rules}
    rules_count = policy.rules_only or any(is_under(name, "rule") for name in policy.selection.only)

    def findings() -> Iterator[Finding]:
        for report in reports:
            for finding in report.findings:
                is_rule = finding.fact.startswith("rule.") or finding.fact in on_request
                if finding is not _NOTHING_CHECKED and (rules_count or not is_rule):
                    yield finding

    if reports and not any(finding.is_evidence or finding.status is Status.UNKNOWN for finding in findings()):
        skipped = next((finding for finding in findings() if finding.status is Status.SKIPPED), None)
        cause = f"every check was skipped ({skipped.reason})" if skipped else "--only and --skip leave no check"
        raise NothingCheckedError(f"nothing was checked, so nothing can pass: {cause}")
    for name in sorted(policy.selection.only) if policy.peers or policy.earlier else ():
        family, _, key = name.partition(".")
        # A real setting that is unset everywhere is alike everywhere. Any other key that nobody has is misspelt.
        if key and family != "rule" and not (family == SETTINGS and key in published_names()):
            seen = (f for f in findings() if is_under(f.fact, name) or f.status is Status.UNKNOWN)
            if next(seen, None) is None:
                raise ConfigcheckError(f"nothing was checked for --only {name}: no node or workload has it")
