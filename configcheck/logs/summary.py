"""A job's faults, each once for all workloads that have it."""

from dataclasses import dataclass, field

from configcheck.logs.record import Fault, LogRecord, Weight
from configcheck.model.snapshot import Snapshot


@dataclass(frozen=True)
class JobFault(Fault):
    """The quote and the source are those of its first place."""

    places: list[tuple[str, str]] = field(default_factory=list)
    """Nodes and workloads."""


def faults_of(snapshot: Snapshot) -> list[JobFault]:
    """The likeliest first cause comes first. Empty for healthy logs."""
    found = [
        (fault, (node.name, workload.name))
        for node in snapshot.nodes
        for workload in node.workloads
        if (record := LogRecord.in_workload(workload))
        for fault in record.faults
    ]
    has_failed = any(fault.weight in (Weight.FAILS, Weight.LOST_PEER, Weight.UNFINISHED) for fault, _ in found)
    found.sort(key=lambda each: (each[0].weight is Weight.SUSPECT and not has_failed, each[0].precedence()))
    folded: dict[object, JobFault] = {}
    for fault, place in found:
        folded.setdefault(fault.kind, JobFault(**vars(fault))).places.append(place)
    return list(folded.values())
