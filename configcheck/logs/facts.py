"""Turns what the logs say into facts. What NCCL did outranks what we predicted."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from configcheck.logs.record import NO_PLUGIN, OFF, ON, LogRecord, Said, Topic
from configcheck.model.facts import PROCESS, Absent, Fact, Found, Subject, Unknown, combine, readings_of, text_of
from configcheck.model.observations import LOG
from configcheck.model.settings import SETTINGS, is_per_process, values_of
from configcheck.model.snapshot import Snapshot, WorkloadSnapshot
from configcheck.model.values import names_in
from configcheck.nccl.outcome import NONE, Cause, Choice, DataPath, DataPaths, Effect, Problem, Transport
from configcheck.parsers.base import Observer
from configcheck.parsers.datapath.facts import (
    Alike,
    GpuDirectRdma,
    NcclAdapters,
    NcclDataPath,
    NcclInterface,
    NcclTransport,
    Possible,
)
from configcheck.parsers.keyed import ANY_KEY, Keys
from configcheck.parsers.nccl.settings import SettingsContext
from configcheck.parsers.nccl.versions import OfiNcclVersion, WorkloadNcclVersion, WorkloadPluginVersion
from configcheck.parsers.sameness import key_of_text
from configcheck.text.display import count_of

NOT_PRINTED = "the log does not show it, and NCCL prints only some of the settings that it reads"
_NO_RDMA = "the Socket transport uses no RDMA"
_SHOWN = "the log says so"
_FACTS = {
    "library": WorkloadNcclVersion.name,
    "transport": NcclTransport.name,
    "interface": NcclInterface.name,
    "adapters": NcclAdapters.name,
    "gpu_direct": GpuDirectRdma.name,
}
"""By the field of DataPath."""
FACTS = frozenset({*_FACTS.values(), WorkloadPluginVersion.name, OfiNcclVersion.name, SETTINGS})
"""All that a log can show of a workload."""
_PRINTED_BY_NAME = ("NCCL_NET_GDR_LEVEL", "NCCL_P2P_LEVEL")
"""NCCL prints a level's name, even if it was given as a number or by another setting (src/graph/paths.cc)."""
_OF_INTERFACE = (
    Cause.NO_INTERFACE,
    Cause.BAD_COMM_ID,
    Cause.LOCAL_INTERFACE,
    Cause.SHARED_SUBNET,
    Cause.NAMED_INTERFACE,
)
_OF_TRANSPORT = (
    *(Cause.NO_VERBS_LIBRARY, Cause.NO_VERBS_PROVIDER, Cause.NO_DEVICE_FILE, Cause.NO_UVERBS_MODULE),
    *(Cause.FORCED_TRANSPORT, Cause.RDMA_TURNED_OFF, Cause.NO_EFA_PLUGIN),
)
_RESTS_ON = dict.fromkeys(_OF_INTERFACE, "interface") | dict.fromkeys(_OF_TRANSPORT, "transport")
_RESTS_ON |= {Cause.NAMED_ADAPTER: "adapters", Cause.MIXED_LINK_LAYERS: "adapters", Cause.NO_GPU_DIRECT: "gpu_direct"}
"""The choice of which a predicted problem speaks."""


def as_logged(snapshot: Snapshot) -> Snapshot:
    """Call it after `with_choices`. Calling it again changes nothing."""
    nodes = [
        replace(node, workloads=list(map(_as_logged, node.workloads)))
        if any(LOG in workload.facts for workload in node.workloads)
        else node
        for node in snapshot.nodes
    ]
    return replace(snapshot, nodes=nodes)


def logged_choices(record: LogRecord) -> dict[str, list[Said]]:
    """By the field of DataPath, in the words of our predictions. A choice that the log does not show is left out."""
    networks = record.about(Topic.NETWORK)
    on_tcp = [replace(each, why=_NO_RDMA, why_source="") for each in networks if each.value == Transport.SOCKET]
    is_all_tcp = len(on_tcp) == len(networks) == 1
    ways = record.about(Topic.GPU_DIRECT)
    way = next((each for each in ways if each.value == ON), next(iter(ways), None))  # A GPU may be far from all.
    why = f"{'a' if way and way.value == ON else 'no'} channel between nodes says GDRDMA"
    choices = {
        "library": record.about(Topic.VERSION),
        "plugin": record.about(Topic.PLUGIN)
        or [each for each in networks if _transport(each).value == Transport.PLUGIN],
        "transport": list(map(_transport, networks)),
        "interface": record.about(Topic.INTERFACE),
        "adapters": list(map(_adapters, record.about(Topic.PORTS))),
        "gpu_direct": [replace(way, why=why, pids="")] if way else [],
    }
    if is_all_tcp:
        choices |= {"adapters": [replace(on_tcp[0], value=NONE)], "gpu_direct": [replace(on_tcp[0], value=OFF)]}
    return {name: said for name, said in choices.items() if said}


def choice_of(said: list[Said]) -> Choice:
    def reason(each: Said) -> str:
        where = [f"pid {each.pids}"] if each.pids else []
        where += [each.why_source or each.source]
        return (each.why or _SHOWN) + f" ({', '.join(where)})"

    return Choice(" / ".join(each.value for each in said), "; ".join(map(reason, said)), said[0].alike)


def _transport(said: Said) -> Said:
    if said.value in (Transport.IB, Transport.SOCKET):
        return said
    return replace(said, value=Transport.PLUGIN.value, why=f"NCCL uses the network {said.value}")


def _adapters(said: Said) -> Said:
    ports = dict.fromkeys(said.value.split())
    kinds = Counter("InfiniBand" if port.endswith("/IB") else "RoCE" for port in ports)
    counted = " and ".join(count_of(count, f"active {kind} port") for kind, count in sorted(kinds.items()))
    devices = ",".join(dict.fromkeys(port.partition(":")[0] for port in ports))
    return replace(said, value=devices, why=f"NCCL found {counted}", alike=counted)


def _as_logged(workload: WorkloadSnapshot) -> WorkloadSnapshot:
    if not (record := LogRecord.in_workload(workload)):
        return workload
    facts, surprises, refuted = dict(workload.facts), [], set()
    choices = logged_choices(record)
    for field, name in _FACTS.items():
        if said := choices.get(field):
            predicted = facts.get(name)
            known = (
                {_value(each) for each in readings_of(predicted) if not isinstance(each, Unknown)}
                if predicted
                else set()
            )
            if known and {_alike(each.value) for each in said} == set(map(_alike, known)):
                continue  # The prediction holds, and may tell more than the log.
            facts[name] = _combined(said, _fact)
            refuted.add(field)
            follows = field in ("adapters", "gpu_direct") and "transport" in refuted
            if known and not follows and not {_alike(each.value) for each in said} <= set(map(_alike, known)):
                surprises.append(_surprise(name, said, " / ".join(sorted(known))))
    for name, fact in _plugin_facts(record):
        if isinstance(facts.get(name, Unknown()), Unknown):
            facts[name] = fact
    if record.settings:
        facts[SETTINGS] = _settings(record, facts.get(SETTINGS, Unknown()), surprises)
    if isinstance(whole := facts.get(NcclDataPath.name), Found) and (paths := DataPaths.of(whole).paths):
        corrected = tuple(_corrected(path, choices, refuted, record) for path in paths)
        value = choice_of(choices["transport"]).value if "transport" in refuted else None
        facts[NcclDataPath.name] = replace(whole, value=value or whole.value, details=DataPaths(corrected).stored())
    record = replace(record, surprises=tuple(dict.fromkeys((*record.surprises, *surprises))))
    return replace(workload, facts=facts | {LOG: Observer.observed(record)})


def _value(reading: Fact) -> str:
    return text_of(reading.value) if isinstance(reading, Found) else NONE


def _alike(value: str) -> frozenset[str]:
    return names_in(ON if value in GpuDirectRdma.harmless else value)


def _surprise(name: str, said: list[Said], predicted: str) -> str:
    return f"the log shows {name} {choice_of(said).value}, but we predicted {predicted}"


def _combined(said: list[Said], fact: Callable[[Said], Fact]) -> Fact:
    return combine((Subject(PROCESS, tuple(each.pids.split(","))), fact(each)) for each in said)


def _fact(said: Said) -> Fact:
    if (said.topic, said.value) == (Topic.GPU_DIRECT, ON):
        details = Alike(ON).stored() | Possible(GpuDirectRdma.harmless).stored()
        return Unknown(
            f"it is on ({said.source}), but a log does not show whether by peermem or dmabuf", details=details
        )
    if (said.topic, said.value) == (Topic.NETWORK, NONE):
        return Absent(said.why)
    return Found(said.value, said.source, details=Alike(said.alike, said.value).stored() if said.alike else {})


def _plugin_facts(record: LogRecord) -> Iterator[tuple[str, Fact]]:
    """A plugin's file can define a higher interface than NCCL took, so these never outrank the file."""
    if said := record.about(Topic.PLUGIN_INTERFACE):
        yield (
            WorkloadPluginVersion.name,
            _combined(said, lambda each: Found(f"ncclNetPlugin_v{each.value}", each.source)),
        )
    elif (said := record.about(Topic.PLUGIN)) and all(each.value == NO_PLUGIN for each in said):
        yield WorkloadPluginVersion.name, Absent(f"NCCL loaded no net plugin ({said[0].source})")
    if said := record.about(Topic.OFI):
        yield OfiNcclVersion.name, _combined(said, _fact)


def _settings(record: LogRecord, read: Fact, surprises: list[str]) -> Fact:
    logged = record.settings
    if not isinstance(read, Found):
        return _only_logged(logged, values_of(read))
    may_be_plugins = any(each.value != NO_PLUGIN for each in logged_choices(record).get("plugin", ()))
    changed = {}
    for name, said in logged.items():
        values = {values_of(reading).get(name) for reading in readings_of(read)}
        if name in _PRINTED_BY_NAME or is_per_process(name) or any(_is_same(name, said, value) for value in values):
            continue
        changed[name] = said[0]
        if values != {None} or not may_be_plugins:  # Plugins make settings of their own.
            surprises.append(_surprise(name, said, " / ".join(sorted(value or "it unset" for value in values))))

    def corrected(reading: Fact) -> Fact:
        if not isinstance(reading, Found):
            return reading
        values = values_of(reading) | {name: said.value for name, said in changed.items()}
        sources = reading.sources | {name: said.source for name, said in changed.items()}
        return replace(reading, value=values, sources=sources, readings=tuple(map(corrected, reading.readings)))

    return corrected(read) if changed else read


def _is_same(name: str, said: list[Said], value: str | None) -> bool:
    """NCCL prints a number as it understood it."""
    spellings = [] if value is None else [value, *value.split()[:1]]
    if value and value.lower().startswith("0x") and set(value[2:].lower()) <= set("0123456789abcdef") and value[2:]:
        spellings.append(str(int(value, 16)))
    keys = {key_of_text(f"{SETTINGS}.{name}", each, True) for each in spellings}
    return any(key_of_text(f"{SETTINGS}.{name}", each.value, True) in keys for each in said)


def _only_logged(logged: dict[str, list[Said]], declared: dict[str, str]) -> Fact:
    """With a reading for each value of the setting in which the ranks differ most."""
    details = Keys(unread={ANY_KEY: NOT_PRINTED}).stored() | SettingsContext(library_names=tuple(logged)).stored()
    parts = []
    most: list[Said] = max(logged.values(), key=len)
    for index, ranks in enumerate(most):
        own = {name: said[min(index, len(said) - 1)] for name, said in logged.items()}
        values = declared | {name: said.value for name, said in own.items()}
        sources = dict.fromkeys(declared, "pod spec") | {name: said.source for name, said in own.items()}
        fact = Found(values, ranks.source.rpartition(":")[0], sources, details=details)
        parts.append((Subject(PROCESS, tuple(ranks.pids.split(","))), fact))
    return combine(parts)


def _corrected(path: DataPath, choices: dict[str, list[Said]], refuted: set[str], record: LogRecord) -> DataPath:
    """A problem goes if the log shows another choice than the one that it speaks of."""

    def stands(problem: Problem) -> bool:
        field = _RESTS_ON.get(problem.cause) if problem.cause else None
        return field not in refuted and not (problem.effect is Effect.FAILS and record.has_started)

    changes = {field: choice_of(choices[field]) for field in refuted}
    path = replace(path, problems=tuple(filter(stands, path.problems)), **changes)  # type: ignore[arg-type]
    if "transport" in refuted and path.transport.value != Transport.SOCKET:
        return replace(path, idle_rdma=False)
    return replace(path, uses_rdma=False) if "transport" in refuted else path
