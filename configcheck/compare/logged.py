"""Peers and history for workloads of which a log shows only a part. A line that is missing is no difference."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from configcheck.compare.observations import job_of
from configcheck.logs.facts import NOT_PRINTED
from configcheck.logs.record import LogRecord
from configcheck.model.facts import Fact, Found, Unknown, readings_of
from configcheck.model.observations import LOG
from configcheck.model.report import Finding, Status
from configcheck.model.settings import SETTINGS, source_of, values_of
from configcheck.model.snapshot import Holder, NodeSnapshot, WorkloadSnapshot
from configcheck.parsers.datapath.facts import GpuDirectRdma, NcclInterface, NcclTransport
from configcheck.parsers.keyed import ANY_KEY, Keys
from configcheck.parsers.registry import fact_of
from configcheck.parsers.sameness import UNREAD, key_of

_AGREE = "not every log shows it, and no two that do differ"


def has_logs(nodes: Sequence[NodeSnapshot]) -> bool:
    return any(LOG in workload.facts for node in nodes for workload in node.workloads)


def as_peers(nodes: list[NodeSnapshot]) -> list[NodeSnapshot]:
    """The nodes, with their logs' facts in a form that can be compared."""
    changed = {id(old): new for job in _jobs_with_logs(nodes) for old, new in zip(job, _comparable(job), strict=True)}
    return [replace(node, workloads=[changed.get(id(each), each) for each in node.workloads]) for node in nodes]


class Leniency:
    """Healthy logs leave much out: up to NCCL 2.21, only rank 0 prints its release. Where all that show a fact agree,
    it is not compared. The transport, and a setting that only some logs show, must still be seen.
    """

    def __init__(self, nodes: list[NodeSnapshot]) -> None:
        places = {id(workload): node.name for node in nodes for workload in node.workloads}
        self._groups: dict[tuple[str, str | None], Sequence[Holder]] = {}
        self._groups |= {(node.name, None): nodes for node in nodes if LOG in node.facts}
        self._groups |= {(places[id(each)], each.name): job for job in _jobs_with_logs(nodes) for each in job}
        self._answers: dict[tuple[int, str], bool] = {}

    def applied(self, node: str, finding: Finding) -> Finding:
        if finding.status is not Status.UNKNOWN or not (group := self._groups.get((node, finding.workload))):
            return finding
        if (key := (id(group), finding.fact)) not in self._answers:
            self._answers[key] = _may_be_missing(finding.fact, group)
        return Finding(finding.fact, Status.SKIPPED, finding.workload, reason=_AGREE) if self._answers[key] else finding


def _may_be_missing(name: str, group: Sequence[Holder]) -> bool:
    family, _, key = name.partition(".")
    if name in (NcclTransport.name, "peers", "against", "workloads", "node"):
        return False
    if any(LOG not in each.facts and isinstance(fact_of(each, name), Unknown) for each in group):
        return False  # Something else than a log could not be read.
    records = (LogRecord.in_workload(each) for each in group if isinstance(each, WorkloadSnapshot))
    if family == SETTINGS and any(record.about(key) for record in records if record):
        return False
    keys: set[Hashable] = {key_of(name, one, True) for each in group for one in readings_of(fact_of(each, name))}
    return len(keys - {UNREAD}) <= 1 or name == SETTINGS


def _jobs_with_logs(nodes: list[NodeSnapshot]) -> Iterator[list[WorkloadSnapshot]]:
    jobs = defaultdict(list)
    for node in nodes:
        for workload in node.workloads:
            jobs[job_of(workload)].append(workload)
    return (job for job in jobs.values() if any(LOG in workload.facts for workload in job))


def _comparable(job: list[WorkloadSnapshot]) -> Iterator[WorkloadSnapshot]:
    names = {name for workload in job for name in values_of(workload.fact(SETTINGS))}
    only_logged = names - {name for workload in job for name in _not_from_the_log(workload)}
    says_how = any(_is_found(workload.fact(GpuDirectRdma.name), *GpuDirectRdma.harmless) for workload in job)
    # A live workload knows what its interface is for, and peers compare that in place of the name.
    interfaces = (each.fact(NcclInterface.name) for each in job if not _is_only_logged(each))
    roles = {str(fact.value): fact.details for fact in interfaces if isinstance(fact, Found) and fact.details}
    for workload in job:
        facts = dict(workload.facts)
        if names and _is_only_logged(workload):
            settings = workload.fact(SETTINGS)
            facts[SETTINGS] = _with_unread(
                settings if isinstance(settings, Found) else Found(values_of(settings)), names
            )
        elif SETTINGS in facts:
            facts[SETTINGS] = _with_unread(facts[SETTINGS], only_logged)
        if says_how and isinstance(way := facts.get(GpuDirectRdma.name), Unknown):
            facts[GpuDirectRdma.name] = Unknown(way.reason)
        if roles and isinstance(interface := facts.get(NcclInterface.name), Found) and _is_only_logged(workload):
            facts[NcclInterface.name] = replace(interface, details=roles.get(str(interface.value), {}))
        yield replace(workload, facts=facts)


def _is_found(fact: Fact, *values: str) -> bool:
    return isinstance(fact, Found) and fact.value in values


def _is_only_logged(workload: WorkloadSnapshot) -> bool:
    settings = workload.fact(SETTINGS)
    is_partial = isinstance(settings, Unknown) or Keys.of(settings).unread.get(ANY_KEY) == NOT_PRINTED
    return LOG in workload.facts and is_partial


def _not_from_the_log(workload: WorkloadSnapshot) -> Iterator[str]:
    settings, record = workload.fact(SETTINGS), LogRecord.in_workload(workload)
    logged = {said.source for said in record.said} if record else set()
    return (name for name in values_of(settings) if source_of(settings, name) not in logged)


def _with_unread(settings: Fact, names: set[str]) -> Fact:
    """Each of these settings that it lacks is unknown, and the others can be compared."""
    if not isinstance(settings, Found):
        return settings
    unread = Keys.of(settings).unread
    details = {key: items for key, items in settings.details.items() if items != [NOT_PRINTED]}
    lacking = dict.fromkeys(names - values_of(settings).keys() - unread.keys(), NOT_PRINTED)
    readings = tuple(_with_unread(reading, names) for reading in settings.readings)
    return replace(settings, details=details | Keys(unread=lacking).stored(), readings=readings)
