"""Decides what to tell Kueue about one Workload."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from configcheck.compare.policy import Policy
from configcheck.errors import ConfigcheckError
from configcheck.evaluation import evaluate
from configcheck.gating.placement import place
from configcheck.jobs.candidates import is_candidate
from configcheck.jobs.job import Job
from configcheck.jobs.planned import PlannedWorkloads
from configcheck.jobs.pods import PodGroup
from configcheck.jobs.stand_ins import stand_ins_for
from configcheck.kube.nodes import BARRING_TAINTS, VERDICT_LABEL, Node
from configcheck.model.report import Finding, Status, Verdict
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import REVISION, NodeSnapshot, Snapshot
from configcheck.nccl.decide import with_choices
from configcheck.parsers.datapath.facts import NcclDataPath
from configcheck.selectors import hostlist
from configcheck.services.controller.judging import Judged
from configcheck.text.display import clip, count_of


@dataclass(frozen=True)
class Answer:
    state: Literal["Ready", "Pending", "Rejected"]
    message: str
    steered: list[str] = field(default_factory=list)
    """The pod sets that get the node selector for nodes that pass."""


# Controllers for different pools answer the same check. Where more than one may speak, all use the same words.
UNCLAIMED = Answer(
    "Pending",
    "Waiting for the configcheck controller of its pool. If this stays, no controller's --selector covers the pool. "
    "For a pool with no node, the ResourceFlavor or the pods must name the labels of that selector.",
)
_SHARED = Answer(
    "Pending",
    "No single configcheck controller watches all the nodes that its pods select. "
    "Narrow its node selector or its ResourceFlavor to one controller's nodes.",
)


@dataclass(frozen=True, kw_only=True)
class Admission:
    nodes: Mapping[str, Judged]
    unwatched: Collection[Node]
    """The GPU nodes that --selector or --node leaves out."""
    would_watch: Callable[[Mapping[str, str]], bool]
    """Whether every future node with these labels is ours."""
    policy: Policy
    startup_taints: Collection[str]
    always_steer: bool
    now: datetime

    def answer(self, job: Job) -> Answer | None:
        """None if the job's pool is another controller's."""
        if not (gpu_groups := [group for group in job.groups if group.uses_gpus]):
            return Answer("Ready", "It requests no GPU, so there is nothing to check.")
        pools = {
            group: [each for each in self.nodes.values() if self._is_in_pool(group, each.node)] for group in job.groups
        }
        others = {group: [node for node in self.unwatched if self._is_in_pool(group, node)] for group in gpu_groups}
        is_ours = [bool(pools[group]) or (not others[group] and self._would_watch(group)) for group in gpu_groups]
        # Our node selector keeps the pods off a node with no label, but not off one that someone else lets pass.
        is_shared = any(VERDICT_LABEL in node.labels for nodes in others.values() for node in nodes)
        if not any(is_ours):
            return None if is_shared else UNCLAIMED
        if is_shared or not all(is_ours):
            return _SHARED

        objections = [answer for group, pool in pools.items() if (answer := self._objection(job, group, pool))]
        if objections:
            gravest = next((answer for answer in objections if answer.state == "Rejected"), objections[0])
            # A rejection is final, and the job may be right for the nodes that we do not watch.
            return replace(gravest, state="Pending") if any(others.values()) else gravest

        usable = {
            group: {each.node.name for each in pool if _passes(each) and _can_take(group, each.node)}
            for group, pool in pools.items()
            if pool
        }
        capacities = {
            name: self.nodes[name].node.gpus | self.nodes[name].node.rdma for names in usable.values() for name in names
        }
        pods_left = place(usable, capacities).pods_left if usable else 0
        failing = {each.node.name: each for pool in pools.values() for each in pool if not _passes(each)}
        # If no node fails, the pool is only too small. It can grow only once the pods exist, so they must not wait.
        if pods_left and failing:
            return Answer("Pending", _why_waiting(pods_left, failing))
        if pods_left and any(others.values()):
            return _SHARED
        # An autoscaler adds a node only if its template fits the pods, and an empty pool's template lacks our label.
        steered = [group.role for group, pool in pools.items() if pool or self.always_steer]
        if len(steered) < len(pools):
            message = (
                "Its pool has no node now, so its pods get no node selector. Only a startup taint holds new nodes back."
            )
            return Answer("Ready", message, steered)
        return Answer("Ready", f"Its pods may run only on nodes with the label {VERDICT_LABEL}=pass.", steered)

    def _would_watch(self, group: PodGroup) -> bool:
        return all(self.would_watch(stand_in.labels) for _, stand_in in stand_ins_for([group]))

    def _is_in_pool(self, group: PodGroup, node: Node) -> bool:
        """Whether the pods could go to the node if it were healthy. A cordoned node is in no pool."""
        taints = [
            taint
            for taint in node.taints
            if not (taint["key"] in BARRING_TAINTS or taint["key"] in self.startup_taints)
            and not taint["key"].startswith("node.kubernetes.io/")
        ]
        # A node offers no device until its driver and its device plugin run.
        gpus = node.gpus if any(node.gpus.values()) else dict(group.devices)
        healthy = replace(node, taints=taints, not_ready=False, gpus=gpus)
        return not node.cordoned and is_candidate(group, node.name, node.labels | {VERDICT_LABEL: "pass"}, healthy)

    def _objection(self, job: Job, group: PodGroup, pool: list[Judged]) -> Answer | None:
        """Judges what the pods declare, on one node of each kind that they could go to."""
        kinds = {(self._kind_of(each), path): each for each, path in zip(pool, _paths(job, group, pool), strict=True)}
        # A node that fails gets no pod until it is mended, and is then taken to have the files of one that passes.
        good = next((each.snapshot for each in pool if _passes(each)), None)
        outcomes = [
            self._findings(job, group, each.snapshot, each.node, each.snapshot)
            if _passes(each)
            else self._findings(job, group, _bare(each.snapshot), each.node, good or each.snapshot)
            for each in kinds.values()
        ] or [self._findings(job, group, _bare(stand_in), None, stand_in) for _, stand_in in stand_ins_for([group])]
        drifts = [[finding for finding in findings if finding.status is Status.DRIFT] for findings in outcomes]
        if all(drifts):
            return Answer("Rejected", f'Pod set "{group.role}": {_listed(drifts[0])}')
        if any(drifts):
            return Answer(
                "Pending",
                f'Pod set "{group.role}" breaks the golden of some of the nodes that it selects: '
                f"{_listed(max(drifts, key=len))} Or narrow its node selector.",
            )
        if any(outcomes):
            return Answer("Pending", f'Pod set "{group.role}" cannot be checked: {_listed(max(outcomes, key=len))}')
        return None

    def _kind_of(self, judged: Judged) -> object:
        golden = None
        with suppress(ConfigcheckError):  # Two goldens match it, so the node is unknown.
            golden = self.policy.goldens.for_node(judged.snapshot) if self.policy.goldens else None
        waivers = [id(waiver) for waiver in golden.waivers if waiver.is_for(judged.snapshot)] if golden else []
        node = judged.node
        return id(golden), *waivers, _passes(judged) and judged.fingerprint, *node.gpus.items(), *node.rdma.items()

    def _findings(
        self, job: Job, group: PodGroup, snapshot: NodeSnapshot, node: Node | None, with_files: NodeSnapshot
    ) -> list[Finding]:
        """What stands against the pods themselves on this node."""
        policy = replace(self.policy, declared=False, peers=False, group_by=())
        try:
            variables = policy.wanted([snapshot]).keys_of(SETTINGS)
        except ConfigcheckError:  # No golden is for such a node, so such a node never passes.
            return []
        planned = replace(
            snapshot, workloads=PlannedWorkloads(job, variables).of(group, with_files, node), unlisted="", ignored=""
        )
        try:
            (report,) = evaluate(Snapshot([planned]), policy, None, self.now).report.nodes
        except ConfigcheckError:  # The golden asks nothing of these pods.
            return []
        return [
            finding
            for finding in report.findings
            # Without the node's facts, a rule may be unknown through no fault of the pods.
            if finding.workload
            and finding.blocks
            and (snapshot.facts or finding.status is Status.DRIFT or finding.fact.startswith(SETTINGS))
        ]


def _paths(job: Job, group: PodGroup, pool: list[Judged]) -> list[tuple[int, ...]]:
    """For each node, a key that is the same where NCCL would make the same choices for these pods."""
    planned = PlannedWorkloads(job, frozenset())
    nodes = [replace(each.snapshot, workloads=planned.of(group, each.snapshot, each.node)) for each in pool]
    decided = with_choices(Snapshot(nodes)).nodes
    return [
        (
            id(planned.kind_of(each.snapshot)),
            *(id(workload.facts.get(NcclDataPath.name)) for workload in node.workloads),
        )
        for each, node in zip(pool, decided, strict=True)
    ]


def _passes(judged: Judged) -> bool:
    """The scheduler goes by the label, so the label must have been written too."""
    return judged.marks.verdict is Verdict.PASS and judged.node.labels.get(VERDICT_LABEL) == Verdict.PASS


def _can_take(group: PodGroup, node: Node) -> bool:
    return is_candidate(group, node.name, node.labels, node)


def _bare(snapshot: NodeSnapshot) -> NodeSnapshot:
    """Only the node's name and labels, which choose its golden. A job is never rejected for a node's own fault."""
    return NodeSnapshot(snapshot.name, snapshot.labels, revision=REVISION)


def _listed(findings: list[Finding]) -> str:
    findings = sorted(findings, key=lambda finding: finding.gravity)
    summaries = list(dict.fromkeys(clip(finding.summary, 250) for finding in findings))
    more = f"; and {len(summaries) - 5} more" if len(summaries) > 5 else ""
    return f"{'; '.join(summaries[:5])}{more}. {findings[0].hint or ''}".strip()


def _why_waiting(pods_left: int, failing: Mapping[str, Judged]) -> str:
    by_cause: dict[str, list[str]] = {}
    for name, each in failing.items():
        cause = "it has just passed" if each.marks.verdict is Verdict.PASS else each.marks.condition["message"]
        by_cause.setdefault(cause, []).append(name)
    commonest = sorted(by_cause.items(), key=lambda item: (-len(item[1]), item[0]))[:3]
    causes = " ".join(f"{hostlist.readable(names, 150)}: {cause}." for cause, names in commonest)
    return (
        f"Waiting for nodes that pass: there is no room for {count_of(pods_left, 'pod')}. {causes} "
        "Fix these nodes, or cordon them so that the pool can grow without them."
    )
