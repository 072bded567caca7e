"""Puts what the logs say into a snapshot, with the workloads and nodes that they are about."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from configcheck.logs.diagnosis import cause_of_fallback, diagnose
from configcheck.logs.hosts import sort_out
from configcheck.logs.reader import LogReader, Process, Stream
from configcheck.logs.record import NO_PLUGIN, Fault, LogRecord, Said, Topic
from configcheck.model.facts import PROCESS, Fact, Found, Subject, combine
from configcheck.model.observations import LOG
from configcheck.model.snapshot import LOG_WORKLOAD, REVISION, NodeSnapshot, Note, Snapshot, WorkloadSnapshot
from configcheck.nccl.outcome import Transport
from configcheck.parsers.base import Observer
from configcheck.parsers.gpu.driver import CudaVersion
from configcheck.selectors import hostlist

TURN_ON_THE_LOG = "Run the job with NCCL_DEBUG=INFO, and without NCCL_DEBUG_FILE or with those files given to --from."
_MAX_FAULTS = 12
_NAMED_BY_SLOT = re.compile(r"(en|ib)[opsxP][0-9a-f]")

Place = tuple[str, str]
"""A node and a workload."""


def with_logs(snapshot: Snapshot, reader: LogReader) -> Snapshot:
    """Call it once, after the last `read`."""
    streams = sorted(reader.streams, key=lambda stream: hostlist.natural_order(stream.origin))
    sort_out(streams)
    directory, places = _Directory(snapshot.nodes), defaultdict[Place, list[Process]](list)
    for stream in streams:
        has_one_host = len({process.host for process in stream.processes}) == 1
        for process in stream.processes:
            places[directory.place_of(process.host, stream, has_one_host)].append(process)
    everyone = [process for processes in places.values() for process in processes]
    faults = defaultdict(list)
    for is_earlier in (False, True):
        run = [process for process in everyone if process.is_earlier == is_earlier]
        for process, fault in diagnose(run, any(stream.drops_repeats for stream in streams)):
            faults[process].append(fault)
    subnet = _shared_subnet(everyone)
    nodes = {node.name: replace(node, facts=dict(node.facts), workloads=[*node.workloads]) for node in snapshot.nodes}
    for (name, workload), processes in places.items():
        record = _record(processes, [fault for process in processes for fault in faults[process]], subnet)
        _add(nodes.setdefault(name, NodeSnapshot(name)), workload, record)
    return replace(snapshot, nodes=list(nodes.values()), notes=[*snapshot.notes, *_notes(streams)])


class _Directory:
    """NCCL prints the host's name up to its first dot. In a pod, that is mostly the pod's name."""

    def __init__(self, nodes: Sequence[NodeSnapshot]) -> None:
        self._pods: dict[str, set[Place]] = defaultdict(set)
        self._nodes: dict[str, set[Place]] = defaultdict(set)
        for node in nodes:
            running = [workload.name for workload in node.workloads if not workload.planned]
            for name in {node.name, node.labels.get("kubernetes.io/hostname", node.name)}:
                self._nodes[name.partition(".")[0].lower()].add(
                    (node.name, running[0] if len(running) == 1 else LOG_WORKLOAD)
                )
            for workload in running:
                if workload.count("/") == 2:
                    pod = workload.split("/")[1]
                    # An indexed Job names the host as the pod, less the pod's random ending.
                    for name in {pod.partition(".")[0][:63].rstrip("-"), re.sub(r"(?<=\d)-[a-z0-9]{5}$", "", pod)}:
                        self._pods[name].add((node.name, workload))

    def place_of(self, host: str, stream: Stream, is_only_host: bool) -> Place:
        """A launcher's log holds the lines of other pods."""
        own = (stream.node, stream.workload or LOG_WORKLOAD) if stream.node else None
        pods, nodes = self._pods.get(host.lower(), set()), self._nodes.get(host.lower(), set())
        if own in pods or len(pods) == 1:
            return own if own and own in pods else min(pods)
        if own and (is_only_host or stream.node in {node for node, _ in nodes}):
            return own
        return min(nodes) if len(nodes) == 1 else (host, LOG_WORKLOAD)


def _record(processes: list[Process], faults: list[Fault], subnet: str) -> LogRecord:
    latest = [process for process in processes if not process.is_earlier] or processes
    values: dict[str, dict[str, list[Process]]] = defaultdict(lambda: defaultdict(list))
    for process in latest:
        for topic, (value, _) in process.told.items():
            values[str(topic)][value].append(process)
    said = [
        _said(topic, value, tellers, len(values[topic]) > 1, subnet)
        for topic in sorted(values)
        if topic != Topic.ADDRESS
        for value, tellers in sorted(values[topic].items(), key=lambda item: -len(item[1]))
    ]
    distinct: dict[object, Fault] = {}
    for fault in sorted(faults, key=Fault.precedence):
        distinct.setdefault(fault.kind, fault)
    return LogRecord(
        said=tuple(said),
        faults=tuple(distinct.values())[:_MAX_FAULTS],
        has_started=any(process.has_started for process in latest),
        has_earlier_run=any(process.is_earlier for process in processes),
    )


def _said(topic: str, value: str, tellers: list[Process], is_mixed: bool, subnet: str) -> Said:
    first = tellers[0]
    pids = ",".join(dict.fromkeys(process.pid for process in tellers)) if is_mixed else ""
    said = Said(topic, value, first.source(first.told[topic][1]), pids=pids)
    if (topic, value) in ((Topic.NETWORK, Transport.SOCKET), (Topic.PLUGIN, NO_PLUGIN)):
        for process in tellers:
            if cause := cause_of_fallback(process, of_plugin=topic == Topic.PLUGIN):
                return replace(said, why=cause[0], why_source=cause[2])
    return replace(said, alike=f"an interface in {subnet}") if topic == Topic.INTERFACE and subnet else said


def _shared_subnet(processes: list[Process]) -> str:
    """Names such as enp129s0 come from the slot, so healthy hosts differ in them. Then the addresses must tell."""
    names = {process.value(Topic.INTERFACE) for process in processes} - {""}
    subnets = {process.value(Topic.ADDRESS).rsplit(".", 2)[0] for process in processes} - {""}
    is_shared = len(names) > 1 and len(subnets) == 1 and all(map(_NAMED_BY_SLOT.match, names))
    return f"{subnets.pop()}.0.0/16" if is_shared else ""


def _add(node: NodeSnapshot, name: str, record: LogRecord) -> None:
    if not node.error and (not node.facts or LOG in node.facts):
        node.revision = REVISION
        node.facts[LOG] = Found("nothing else was read")
        if cuda := record.about(Topic.CUDA):
            readings = ((Subject(PROCESS, (each.pids,)), Found(each.value, each.source)) for each in cuda)
            node.facts[CudaVersion.name] = combine(readings)
    observed: dict[str, Fact] = {LOG: Observer.observed(record)}
    for index, workload in enumerate(node.workloads):
        if workload.name == name:
            node.workloads[index] = replace(workload, facts=workload.facts | observed)
            return
    node.workloads.append(WorkloadSnapshot(name, observed, job=LOG_WORKLOAD))


def _notes(streams: list[Stream]) -> Iterator[Note]:
    whole = [stream for stream in streams if not stream.broke_off]  # The caller says why the others are not.
    if failures := dict.fromkeys(each for stream in streams for each in stream.trial_failures.items()):
        for text, is_earlier in sorted(failures, key=lambda each: each[1]):
            yield Note(f"in an earlier run, {text}" if is_earlier else text, is_fault=True)
    elif whole and not any(stream.processes for stream in streams):
        yield Note(
            f"No log {'' if len(whole) == len(streams) else 'that was read '}has a line of NCCL's.", TURN_ON_THE_LOG
        )
    elif silent := [stream.origin for stream in whole if not (stream.processes or stream.loose)]:
        yield Note(f"No line of NCCL's is in {hostlist.readable(silent, 200)}.")
