"""From a report and what the job needs to the gate's answer. It does no I/O."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from configcheck.gating.demand import Demand, Fit, fit
from configcheck.gating.result import GateResult
from configcheck.gating.uniform import alike_sets, differences, with_unknown_fingerprints
from configcheck.jobs.stand_ins import ANY_NODE, is_stand_in
from configcheck.kube.nodes import BARRING_TAINTS, Node
from configcheck.kube.resources import GPU
from configcheck.model.facts import Found
from configcheck.model.fingerprint import fingerprint
from configcheck.model.report import Finding, NodeReport, Report, Status, Verdict
from configcheck.model.snapshot import NodeSnapshot, Snapshot
from configcheck.model.values import whole_number
from configcheck.selectors import hostlist
from configcheck.text.display import clip, count_of

_NOTHING_DECLARED = Finding(
    "manifest", Status.MATCH, reason="it declares nothing that was to be checked", of_workloads=True
)
_NOTHING_OF_THE_IMAGE = Finding(
    "image",
    Status.UNKNOWN,
    reason="nothing could be checked with the image alone",
    hint="Name the nodes, as with --all or --from.",
    of_workloads=True,
)


def decide(report: Report, snapshot: Snapshot, demand: Demand) -> GateResult:
    nodes = [node for node in snapshot.nodes if not is_stand_in(node.name)]
    report = without_facts_of_stand_ins(report)
    if demand.uniform:
        report = with_unknown_fingerprints(report, replace(snapshot, nodes=nodes))
    verdicts = {node.name: node.verdict for node in report.nodes}
    unknown = [name for name, verdict in verdicts.items() if verdict is Verdict.UNKNOWN]
    let_through = unknown if demand.allow_unknown else []
    passing = {name for name, verdict in verdicts.items() if verdict is Verdict.PASS}.union(let_through)

    pool = _Pool(demand, nodes, stand_ins=set(filter(is_stand_in, verdicts)))
    choice = pool.choose(passing)
    uncounted = [] if demand.allow_unknown else demand.uncounted
    if choice.is_enough:
        verdict = Verdict.UNKNOWN if uncounted else Verdict.PASS
    elif Verdict.DRIFT not in verdicts.values() and pool.choose(set(verdicts)).is_enough:
        verdict = Verdict.UNKNOWN
    else:
        verdict = Verdict.DRIFT

    chosen = set(choice.nodes)
    unlike = [name for name in pool.usable if name in passing and name not in chosen]
    bad = [
        node.name
        for node in nodes
        if node.name not in passing or (node.name in pool.usable and node.name not in chosen)
    ]
    result = GateResult(
        verdict=verdict,
        report=report,
        good=choice.nodes,
        bad=bad,
        let_through=let_through,
        unlike=unlike,
        fingerprint=choice.fingerprint,
        differences=differences([node for node in nodes if node.name in passing], pool.fingerprints) if unlike else [],
        notes=[] if ANY_NODE in verdicts else _notes(demand, has_nodes=bool(nodes)) + _closed_notes(demand, nodes),
    )
    if verdict is not Verdict.PASS:
        need, shortfall = pool.shortfall(choice, passing)
        faults = _faults_of_manifest(report, snapshot, passing)
        # If the job would fit but for these, "too few good nodes" would blame nodes that are fine.
        if faults and not choice.is_enough and pool.choose(passing.union(faults)).is_enough:
            first = min(faults.values(), key=lambda finding: (finding.status is not Status.DRIFT, finding.summary))
            shortfall = f"the job's {'manifest' if demand.job else 'image'}: {clip(first.summary, 200)}"
        return replace(result, need=None if uncounted else need, shortfall=shortfall)
    result = replace(result, need=choice.need, at_risk=[name for name in bad if name in pool.usable])
    return _with_manifest(result, demand)


def _faults_of_manifest(report: Report, snapshot: Snapshot, passing: set[str]) -> dict[str, Finding]:
    """The nodes that fail only because of the job's own containers, each with its first cause."""
    planned = {workload.name for node in snapshot.nodes for workload in node.workloads if workload.planned}
    failing = (node for node in report.nodes if node.name not in passing)
    blamed = ((node, {finding.workload for finding in node.findings if finding.blocks}) for node in failing)
    return {node.name: node.causes[0] for node, workloads in blamed if workloads and workloads <= planned}


def without_facts_of_stand_ins(report: Report) -> Report:
    return replace(report, nodes=[_job_only(node) if is_stand_in(node.name) else node for node in report.nodes])


def _job_only(stand_in: NodeReport) -> NodeReport:
    """A stand-in has no facts of its own. The user chose to go on without them."""
    findings = [finding for finding in stand_in.findings if not finding.is_nodes_own or finding.fact == "golden"]
    if not any(finding.is_evidence for finding in findings):
        findings.append(_NOTHING_OF_THE_IMAGE if stand_in.name == ANY_NODE else _NOTHING_DECLARED)
    return replace(stand_in, findings=findings)


class _Choice(NamedTuple):
    nodes: list[str]
    fingerprint: str | None
    is_enough: bool
    need: int | None


class _Pool:
    """The nodes that were checked, apart from their verdicts."""

    def __init__(self, demand: Demand, nodes: list[NodeSnapshot], stand_ins: set[str]) -> None:
        self._demand = demand
        self._stand_ins = stand_ins
        self._has_count = bool(demand.need or demand.job)
        self._capacities = {node.name: _capacity(node, demand) for node in nodes} if demand.job else {}
        self.fingerprints = {node.name: fingerprint(node) if demand.uniform else None for node in nodes}
        self.usable = dict.fromkeys(node.name for node in nodes if self._is_usable(node.name))
        """The nodes that could take the job, in the order of the report."""

    def _is_usable(self, name: str) -> bool:
        demand = self._demand
        if name in demand.closed:
            return False
        if demand.job:
            return any(name in names for names in demand.candidates.values())
        return not demand.need or name not in demand.kube_nodes or _is_schedulable(demand.kube_nodes[name])

    def choose(self, passing: set[str]) -> _Choice:
        """The largest set of alike, passing nodes that is enough for the job. If none is, the largest.

        A set in which the job can start now comes before one in which it must wait.
        """
        sets = alike_sets([name for name in self.usable if name in passing], self.fingerprints)
        choices = [self._choice(names, mark) for mark, names in sets.items()]
        enough = [choice for choice in choices if choice.is_enough]
        best = next(chain(filter(self._is_free, enough), enough, choices))
        return best if self._stand_ins <= passing else best._replace(is_enough=False)

    def _is_free(self, choice: _Choice) -> bool:
        busy = self._demand.busy
        return not busy or self._choice([name for name in choice.nodes if name not in busy], None).is_enough

    def _choice(self, names: list[str], mark: str | None) -> _Choice:
        if not self.fingerprints:  # There is no node at all.
            return _Choice([], None, self._demand.allow_no_nodes, None)
        if not self._has_count:
            return _Choice(names, mark, len(names) == len(self.usable), None)
        answer = self._fit(names)
        return _Choice(names, mark, answer.is_enough, answer.need)

    def _fit(self, names: list[str]) -> Fit:
        return fit(self._demand, set(names), self._capacities)

    def shortfall(self, choice: _Choice, passing: set[str]) -> tuple[int | None, str]:
        """How many nodes the job needs, and why it cannot have them. No text if the findings say it all."""
        demand = self._demand
        if choice.is_enough:
            return None, f"{demand.uncounted[0].title} is an unknown kind, so its pods cannot be counted; give --need N"
        if not self._stand_ins <= passing or not self.fingerprints:
            return None, ""
        good = [name for name in self.usable if name in passing]
        if not self._has_count:
            return None, "the nodes are not alike" if len(good) == len(self.usable) else ""
        on_all, on_good = self._fit(list(self.usable)), self._fit(good)
        needs = f"the job needs {count_of(on_all.need, 'node')}"
        candidates = count_of(len(self.usable), "schedulable candidate")
        if on_all.stranded:
            why = demand.without_nodes.get(on_all.stranded, "its candidates have too few GPUs")
            return on_all.need, f"too few nodes: no node can take the pods of {on_all.stranded.title}: {why}"
        if not on_all.is_enough:
            if len(self.usable) >= on_all.need:
                return on_all.need, f"too few nodes: the job's pods do not fit on the {candidates}"
            return (
                on_all.need,
                f"too few nodes: {needs}, and there {'is' if len(self.usable) == 1 else 'are'} only {candidates}",
            )
        if on_good.is_enough:
            alike = f"{len(good)} passed, but at most {len(choice.nodes)} of them are alike"
            return on_all.need, f"too few alike nodes: {needs}; {alike}"
        text = f"too few good nodes: {needs}, and {len(good)} of {candidates} passed"
        if len(good) >= on_all.need:
            pods = f"the pods of {on_good.stranded.title}" if on_good.stranded else "its pods"
            text += f"; {pods} do not fit on those"
        return on_all.need, text


def _is_schedulable(node: Node) -> bool:
    """For a job whose tolerations are not known. It is taken to tolerate its pool's taints, but not these."""
    keys = (taint["key"] for taint in node.taints if taint["effect"] != "PreferNoSchedule")
    is_barred = any(key in BARRING_TAINTS or key.startswith("node.kubernetes.io/") for key in keys)
    return not (node.cordoned or node.not_ready or is_barred)


def _capacity(node: NodeSnapshot, demand: Demand) -> dict[str, int]:
    if kube_node := demand.kube_nodes.get(node.name):
        return kube_node.gpus | kube_node.rdma
    count = node.fact("gpuCount")
    gpus = whole_number(str(count.value)) if isinstance(count, Found) else None
    return {} if gpus is None else {GPU: gpus}


def _notes(demand: Demand, *, has_nodes: bool) -> list[str]:
    notes = list(demand.job.notes) if demand.job else []
    if demand.allow_no_nodes:
        advice = "To check each node when it starts, add the gate's init container to the job (docs/gate.md)."
        if not has_nodes:
            notes.append(
                f"there is no node yet, so {'only the manifest' if demand.job else 'nothing'} was checked. {advice}"
            )
            notes += [
                f"no node can take the pods of {group.title}: {why}" for group, why in demand.without_nodes.items()
            ]
        else:
            notes += [
                f"no node was checked for {group.title}, only its manifest. {advice}" for group in demand.without_nodes
            ]
    if demand.allow_unknown:
        notes += [f"the pods of {group.title} were not counted; give --need N" for group in demand.uncounted]
    return notes


def _closed_notes(demand: Demand, nodes: list[NodeSnapshot]) -> list[str]:
    closed = [node.name for node in nodes if node.name in demand.closed]
    if not closed:
        return []
    states = ", ".join(dict.fromkeys(demand.closed[name] for name in closed))
    return [f"not counted, because Slurm starts no job there ({states}): {hostlist.readable(closed, 200)}"]


def _with_manifest(result: GateResult, demand: Demand) -> GateResult:
    if not demand.job:
        return result
    from configcheck.jobs.steering import steered  # Not every gate has a manifest, and start-up time matters.

    # Nodes that join later could not be named, so a group that waits for them is not tied to the present ones.
    only = result.good if demand.uniform and not demand.without_nodes else []
    fixed = [group.title for group in demand.job.groups if not group.pods.can_be_steered] if result.bad else []
    notes = [f"--print manifest cannot keep {title} off the bad nodes: it has no pod template" for title in fixed]
    return replace(result, manifest=steered(demand.job, result.bad, only), notes=result.notes + notes)
