"""The opening lines of `explain` for a job: what is most likely wrong, where, and what to do."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from configcheck.compare.logged import as_peers
from configcheck.compare.observations import job_of
from configcheck.compare.peers import sides_of_job
from configcheck.compare.selection import Selection
from configcheck.compare.vote import Member, Side
from configcheck.compare.weighing import Scale
from configcheck.logs.facts import FACTS
from configcheck.logs.record import OFF, ON, LogRecord, Topic, Weight
from configcheck.logs.summary import JobFault, faults_of
from configcheck.model.explanation import Lead, Opening, WorkloadGroup, WorkloadRef
from configcheck.model.impact import Impact
from configcheck.model.report import Finding, Status
from configcheck.model.snapshot import Note, Snapshot
from configcheck.model.values import version_numbers
from configcheck.nccl.outcome import Transport
from configcheck.parsers.gpu.driver import CudaVersion
from configcheck.rules.network.nccl_log import SURPRISE_FIX
from configcheck.selectors import hostlist
from configcheck.text.display import listed

_HAS_RAS, _HAS_RAS_DIAGNOSTICS = (2, 24), (2, 32)
_TRANSPORT = "ncclTransport"
_COME_WITH_TRANSPORT = ("ncclAdapters", "gpuDirectRdma", "ncclPluginVersion", "ofiNcclVersion")
_LIMIT = 200

_Records = dict[WorkloadRef, LogRecord]


def opening_of(snapshot: Snapshot, groups: Sequence[WorkloadGroup]) -> Opening | None:
    """None if nothing tells that the workloads are one job: there is no log and no note."""
    records = {
        WorkloadRef(node.name, workload.name): record
        for node in snapshot.nodes
        for workload in node.workloads
        if (record := LogRecord.in_workload(workload))
    }
    if not records and not snapshot.notes:
        return None
    faults = faults_of(snapshot)
    leads = _leads(snapshot, groups, faults)
    remarks = [*_remarks(groups, records, faults), *(_of_note(note) for note in snapshot.notes if not note.is_fault)]
    return Opening(
        leads=leads,
        consequences=[_of_fault(fault) for fault in faults if fault.weight is Weight.FOLLOWS],
        notes=remarks,
        ruled_out=[] if leads else list(_ruled_out(groups, records)),
        next_steps=[] if leads else list(_next_steps(groups, records)),
    )


def _leads(snapshot: Snapshot, groups: Sequence[WorkloadGroup], faults: list[JobFault]) -> list[Lead]:
    """A certain cause comes before a possible one, and both before what may only be an effect."""

    def of_logs(*weights: Weight) -> list[Lead]:
        return [_of_fault(fault) for fault in faults if fault.weight in weights]

    crashes = [note for note in snapshot.notes if note.is_fault]
    predicted, odd = list(_predicted(groups)), list(_odd_ones(snapshot, faults))
    on_tcp = {place for fault in faults if fault.is_on_tcp for place in fault.places}
    has_failed = bool(crashes or of_logs(Weight.FAILS, Weight.LOST_PEER, Weight.UNFINISHED))
    suspects = of_logs(Weight.SUSPECT)
    return [
        *(_of_note(note) for note in crashes if note.is_cause),
        *of_logs(Weight.FAILS),
        *(lead for lead, finding in predicted if finding.status is Status.DRIFT),
        *(_of_note(note) for note in crashes if not note.is_cause),
        *(suspects if has_failed else ()),
        *(lead for lead, finding in odd if finding.impact is Impact.BREAKS),
        *of_logs(Weight.LOST_PEER, Weight.UNFINISHED, Weight.LOSES_NETWORK),
        # Where we have the files, they tell why NCCL uses TCP better than the log does.
        *(lead for lead, finding in predicted if finding.status is Status.WARN and _is_among(lead, on_tcp)),
        *of_logs(Weight.MAY_HURT),
        *(lead for lead, finding in odd if finding.impact is Impact.SLOWS),
        *(lead for lead, finding in predicted if finding.status is Status.WARN and not _is_among(lead, on_tcp)),
        *(() if has_failed else suspects),
    ]


def _is_among(lead: Lead, places: set[tuple[str, str]]) -> bool:
    return any((each.node, each.name) in places for each in lead.where)


def _of_fault(fault: JobFault) -> Lead:
    return Lead(fault.sentence, [WorkloadRef(*place) for place in fault.places], fault.fix, fault.quote, fault.source)


def _of_note(note: Note) -> Lead:
    return Lead(note.text, fix=note.fix)


def _predicted(groups: Sequence[WorkloadGroup]) -> Iterator[tuple[Lead, Finding]]:
    places: dict[Finding, list[WorkloadRef]] = defaultdict(list)
    for group in groups:
        for finding in group.findings:
            places[finding] += group.workloads
    for finding in sorted(places, key=lambda each: each.gravity):
        yield Lead(finding.reason or finding.summary, places[finding], finding.hint or ""), finding


def _odd_ones(snapshot: Snapshot, faults: list[JobFault]) -> Iterator[tuple[Lead, Finding]]:
    """What `diff --peers` finds among the job's workloads, unless a fault already names it."""
    jobs: dict[str, list[Member]] = defaultdict(list)
    for node in as_peers(snapshot.nodes):
        for workload in (each for each in node.workloads if not each.planned):
            # Only the node holds what its log says of the driver.
            cuda = {CudaVersion.name: node.facts[CudaVersion.name]} if CudaVersion.name in node.facts else {}
            jobs[job_of(workload)].append((node, replace(workload, facts=workload.facts | cuda)))
    places: dict[Finding, list[WorkloadRef]] = defaultdict(list)
    for side in (side for members in jobs.values() for side in _sides(members)):
        for finding in Scale().weigh(each for each in side.findings if each.status is Status.DRIFT):
            refs = (WorkloadRef(node.name, workload.name) for node, workload in side.members if workload)
            places[replace(finding, source=None)] += refs
    named = {*_COME_WITH_TRANSPORT} if any(finding.fact == _TRANSPORT for finding in places) else set()
    named |= {_TRANSPORT} if any(fault.is_on_tcp for fault in faults) else set()
    for fact in dict.fromkeys(finding.fact for finding in places if finding.fact not in named):
        sides = {finding: where for finding, where in places.items() if finding.fact == fact}
        if (first := next(iter(sides))).split:
            values = (f"{each.actual} on {_nodes(where)}" for each, where in sides.items())
            text, fix = f"the ranks differ in {fact}: {'; '.join(values)}", "Make it the same for all ranks."
            yield Lead(text, [place for where in sides.values() for place in where], fix), first
        else:
            for each, where in sides.items():
                yield Lead(f"{fact} is {each.shown_actual}, but {each.reason}", where, each.hint or ""), each


def _sides(members: list[Member]) -> Iterator[Side]:
    """A verdict must wait for the ranks that do not show a fact. A lead need not."""
    held = Counter(name for _, workload in members if workload for name in workload.facts)
    partly = [name for name in sorted({*FACTS, CudaVersion.name}) if 1 < held[name] < len(members)]
    yield from sides_of_job(members, 0, Selection((), partly))
    for name in partly:
        showing: list[Member] = [(node, workload) for node, workload in members if workload and name in workload.facts]
        yield from sides_of_job(showing, 0, Selection([name], ()))


def _nodes(places: Iterable[WorkloadRef]) -> str:
    return hostlist.readable((place.node for place in places), _LIMIT)


def _values(groups: Sequence[WorkloadGroup], choice: str) -> set[str | None]:
    return {group.choices[choice].value if choice in group.choices else None for group in groups}


def _remarks(groups: Sequence[WorkloadGroup], records: _Records, faults: list[JobFault]) -> Iterator[Lead]:
    if _values(groups, "transport") - {None} == {Transport.SOCKET}:
        which = "Every rank" if None not in _values(groups, "transport") else "Every rank that shows its transport"
        sizes = {said.value for record in records.values() for said in record.about(Topic.NODES)}
        if sizes == {"1"}:
            yield Lead(f"{which} uses TCP (Socket). That does no harm, because the job stays on one node.")
        else:
            yield Lead(f"{which} uses TCP (Socket). Between nodes, that is far slower than InfiniBand, RoCE or EFA.")
    surprises = defaultdict(list)
    for place, record in records.items():
        for text in record.surprises:
            surprises[text].append(place)
    yield from (Lead(text, where, SURPRISE_FIX) for text, where in surprises.items())
    if again := [place for place, record in records.items() if record.has_earlier_run]:
        yield Lead(f"The logs of {_nodes(again)} hold several runs. The choices are the last one's.")
    if not faults and (open_ended := [place for place, record in records.items() if not record.has_started]):
        yield Lead(f"The logs of {_nodes(open_ended)} do not show that NCCL finished starting.")


def _ruled_out(groups: Sequence[WorkloadGroup], records: _Records) -> Iterator[str]:
    """Only what every workload shows."""
    count = len({(each.node, each.name) for group in groups for each in group.workloads})
    is_whole = len(records) == count
    if records:
        yield f"a warning of NCCL's in {'the logs' if is_whole else 'the logs that were read'}"
    if records and is_whole and all(record.has_started for record in records.values()):
        yield "a rank that is stuck in NCCL's start, among those in the logs"
    if (transports := _values(groups, "transport")) and not transports & {None, Transport.SOCKET, "none"}:
        yield f"a fallback to TCP (the transport is {listed(sorted(map(str, transports)))})"
    if count > 1 and len(versions := _values(groups, "library")) == 1 and None not in versions:
        yield f"different releases of NCCL (all have {versions.pop()})"
    if (ways := _values(groups, "gpuDirectRdma")) and ways <= {ON, "peermem", "dmabuf"}:
        yield "GPUDirect RDMA that is off"


def _next_steps(groups: Sequence[WorkloadGroup], records: _Records) -> Iterator[str]:
    if OFF in _values(groups, "gpuDirectRdma") and Transport.SOCKET not in _values(groups, "transport"):
        yield "GPUDirect RDMA is off, which can slow a job. Check nvidia-peermem and NCCL_NET_GDR_LEVEL."
    if records and any(not record.about(Topic.NETWORK) for record in records.values()):
        yield "Give the whole log from the job's start, with NCCL_DEBUG=INFO. Some hosts do not show their network."
    yield "Compare the job's nodes with configcheck diff --peers. A log does not show their drivers, firmware or PCIe."
    releases = [version_numbers(one) for value in _values(groups, "library") if value for one in value.split(" / ")]
    oldest = min(releases, default=())
    if oldest >= _HAS_RAS_DIAGNOSTICS:
        yield "Let NCCL compare its ranks: run ncclras -D beside a rank, or start with NCCL_RUN_RAS_DIAGNOSTICS=1."
    elif oldest >= _HAS_RAS:
        yield "If it hangs, ask NCCL why. Beside a rank, run ncclras, or echo status | nc localhost 28028"
    yield "Look for Xid errors in dmesg, run dcgmi diag, and run nccl-tests on halves of the nodes to find a slow link."
