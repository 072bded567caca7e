"""The one step from what was seen to NCCL's choices, for every workload of a snapshot."""

import logging
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from configcheck.model.evidence import DamagedSnapshot
from configcheck.model.facts import Fact, Found, Unknown, readings_of, text_of
from configcheck.model.observations import LIBRARIES, NETWORK, POD
from configcheck.model.observations.libraries import NcclLibraries
from configcheck.model.observations.network import ADDRESS_SETTINGS, Network
from configcheck.model.observations.pod import PlannedPod
from configcheck.model.settings import SETTINGS, is_per_process, source_of, values_of
from configcheck.model.snapshot import NodeSnapshot, Snapshot, WorkloadSnapshot
from configcheck.nccl.facts import Ranks, path_facts, plugin_facts
from configcheck.nccl.in_image import with_image
from configcheck.nccl.older import OLDER_FACTS, UP_TO_DATE, up_to_date
from configcheck.nccl.planned import predict_planned
from configcheck.nccl.predict import Settings, predict
from configcheck.nccl.stack import nccl_stack
from configcheck.parsers.base import Observer
from configcheck.parsers.datapath.facts import HeldPorts, NcclAdapters
from configcheck.parsers.gpu.devices import GpuCount, GpuModel, gpus_of_node
from configcheck.parsers.keyed import ANY_KEY, Keys
from configcheck.parsers.registry import all_parsers

log = logging.getLogger(__name__)

T = TypeVar("T")
Facts = dict[str, Fact]


def with_choices(snapshot: Snapshot, keep_observations: bool = False) -> Snapshot:
    """Works out the nccl* facts wherever their observations are there. Elsewhere the stored ones stay.

    Judging does without the observations: nodes whose devices only have other names are then alike.
    """
    decider = _Decider(keep_observations)
    return replace(snapshot, nodes=list(map(decider.node, snapshot.nodes)))


class _Gpus(NamedTuple):
    """What the model takes from the node's own facts. It can do without."""

    number: int
    model: str

    def beside(self, network: Network) -> Network:
        return replace(network, gpu_count=self.number, gpu_model=self.model)


def _gpus_of(node: NodeSnapshot) -> _Gpus:
    count, model = node.facts.get(GpuCount.name), node.facts.get(GpuModel.name)
    try:
        number = gpus_of_node(count) if count else 0
    except DamagedSnapshot:  # The rules that read it say so.
        number = 0
    return _Gpus(number, text_of(model.value) if isinstance(model, Found) else "")


class _Decider:
    """Equal facts are one object, before and after. So the model runs once for alike workloads."""

    def __init__(self, keep_observations: bool) -> None:
        self._dropped = () if keep_observations else (NETWORK, LIBRARIES, POD)
        self._answers: dict[Hashable, Any] = {}
        self._distinct: dict[str, Any] = {}
        # A plugin that had one of these names first keeps it.
        self._made_from = {
            name: {each.name for each in parsers[-1].made_from} - {GpuCount.name, GpuModel.name}
            for name, parsers in all_parsers().items()
        }

    def node(self, node: NodeSnapshot) -> NodeSnapshot:
        workloads = [self._workload(node, workload) for workload in node.workloads]
        return replace(node, facts=self._kept(dict(node.facts)), workloads=workloads)

    def _workload(self, node: NodeSnapshot, workload: WorkloadSnapshot) -> WorkloadSnapshot:
        facts = dict(workload.facts)
        if node.revision < UP_TO_DATE:
            for name in filter(facts.__contains__, OLDER_FACTS):
                facts[name] = self._once(up_to_date, name, facts[name], node.revision)
        gpus = self._one(_gpus_of(node))
        if SETTINGS in facts and POD in facts:
            facts |= self._once(self._planned, facts[SETTINGS], facts[POD], node.facts.get(NETWORK), gpus)
            if LIBRARIES in facts:
                inputs = facts[SETTINGS], facts[LIBRARIES], facts[POD], node.facts.get(NETWORK)
                facts |= self._once(self._in_image, *inputs, gpus)
        elif SETTINGS in facts and LIBRARIES in facts:
            settings = self._once(self._without_ids, facts[SETTINGS])
            facts |= self._once(self._running, settings, facts[LIBRARIES], facts.get(NETWORK), gpus)
        return replace(workload, facts=self._kept(facts))

    def _kept(self, facts: Facts) -> Facts:
        for name in self._dropped:
            facts.pop(name, None)
        return facts

    def _once(self, work: Callable[..., T], *arguments: object) -> T:
        """The snapshot holds the arguments, so no other object gets their IDs meanwhile."""
        if (key := (work, *map(id, arguments))) not in self._answers:
            self._answers[key] = work(*arguments)
        answer: T = self._answers[key]
        return answer

    def _one(self, fact: T) -> T:
        one: T = self._distinct.setdefault(repr(fact), fact)
        return one

    def _without_ids(self, settings: Fact) -> Fact:
        """Host names and log files differ on every node, and the model does not read them."""
        if not isinstance(settings, Found) or settings.readings or not isinstance(settings.value, dict):
            return settings
        own = (name for name in settings.value if is_per_process(name) and name not in ADDRESS_SETTINGS)
        return self._one(replace(settings, value=settings.value | dict.fromkeys(own, "")))

    def _running(self, settings: Fact, libraries: Fact, network: Fact | None, gpus: _Gpus) -> Facts:
        facts = self._guarded({SETTINGS, LIBRARIES}, _plugin_of_ranks, settings, libraries)
        if network:
            work = partial(_paths_of_ranks, gpus)
            facts |= self._guarded({SETTINGS, LIBRARIES, NETWORK}, work, settings, libraries, network)
        return facts

    def _planned(self, settings: Fact, pod: Fact, network: Fact | None, gpus: _Gpus) -> Facts:
        facts = self._guarded({SETTINGS, LIBRARIES, NETWORK}, partial(_path_of_pod, gpus), settings, pod, network)
        return {name: fact for name, fact in facts.items() if not isinstance(fact, Unknown)}

    def _in_image(self, settings: Fact, libraries: Fact, pod: Fact, network: Fact | None, gpus: _Gpus) -> Facts:
        facts = self._guarded({SETTINGS, LIBRARIES}, _plugin_of_ranks, settings, libraries)
        work = partial(_path_of_pod, gpus)
        return facts | self._guarded({SETTINGS, LIBRARIES, NETWORK}, work, settings, pod, network, libraries)

    def _guarded(self, made_from: set[str], work: Callable[..., Facts], *inputs: Fact | None) -> Facts:
        """The facts that are made from these inputs. If the model cannot run, they are unknown."""
        names = [name for name, own in self._made_from.items() if own == made_from]
        try:
            facts = work(*inputs)
        except (_NotSeen, DamagedSnapshot) as error:
            facts = dict.fromkeys(names, Unknown(str(error)))
        except Exception as error:  # One odd workload must not cost the fleet's verdict.
            log.debug("the model of NCCL failed", exc_info=True)
            facts = dict.fromkeys(names, Unknown(f"the model of NCCL failed: {type(error).__name__}: {error}"))
        return {name: self._one(facts[name]) for name in names}


class _NotSeen(Exception):
    """An input of the model is unknown."""


def _plugin_of_ranks(*inputs: Fact) -> Facts:
    ranks = []
    for pids, (settings, libraries) in _alike_ranks(inputs):
        values = values_of(settings)
        ranks.append((pids, nccl_stack(NcclLibraries.of(libraries), values), values.get("NCCL_NET_PLUGIN", "")))
    return plugin_facts(ranks)


def _paths_of_ranks(gpus: _Gpus, *inputs: Fact) -> Facts:
    ranks, held = [], HeldPorts()
    for pids, (settings, libraries, seen) in _alike_ranks(inputs):
        stack, network = nccl_stack(NcclLibraries.of(libraries), values_of(settings)), gpus.beside(Network.of(seen))
        ranks.append((pids, predict(network, stack, _settings(settings))))
        if network.exclusive_adapters:
            held = HeldPorts(tuple(port.name for port in network.ports if port.active))
    facts = path_facts(ranks)
    adapters = facts[NcclAdapters.name]
    return facts | {NcclAdapters.name: replace(adapters, details=adapters.details | held.stored())}


def _path_of_pod(gpus: _Gpus, settings: Fact, pod: Fact, network: Fact | None, libraries: Fact | None = None) -> Facts:
    of_node = gpus.beside(_of_node(network)) if network else None
    if of_node:  # A manifest does not show whether a device plugin will hand these out.
        of_node = replace(of_node, switch_ports=tuple(replace(p, has_device_file=False) for p in of_node.switch_ports))
    planned, configured = PlannedPod.of(pod), _settings(settings)
    path = predict_planned(planned, of_node, configured)
    if libraries:
        if why := Observer.why_unusable(libraries):
            raise _NotSeen(why)
        path = with_image(
            path, planned, of_node, nccl_stack(NcclLibraries.of(libraries), configured.values), configured
        )
    return path_facts([((), path)])


def _of_node(network: Fact) -> Network:
    """Whatever is wrong with it, the manifest's settings are still judged."""
    try:
        return Network(ports_doubt=why) if (why := Observer.why_unusable(network)) else Network.of(network)
    except DamagedSnapshot as error:
        return Network(ports_doubt=str(error))


def _settings(reading: Fact) -> Settings:
    values, unread = values_of(reading), Keys.of(reading).unread
    sources = {name: source_of(reading, name).removesuffix(f" ({reading.subject})") for name in values}
    return Settings(values, sources, unread.get(ANY_KEY, ""), frozenset(unread))


def _alike_ranks(inputs: tuple[Fact, ...]) -> Iterator[tuple[Ranks, list[Fact]]]:
    """Each input sorts the ranks into groups of its own. This gives the ranks that share a reading of each."""
    readings = [readings_of(fact) for fact in inputs]
    for why in filter(None, (Observer.why_unusable(one) for each in readings for one in each)):
        raise _NotSeen(why)
    places = [{pid: at for at, one in enumerate(each) if one.subject for pid in one.subject.names} for each in readings]
    groups: dict[tuple[int, ...], list[str]] = {}
    for pid in sorted({pid for place in places for pid in place}, key=lambda pid: (len(pid), pid)):
        groups.setdefault(tuple(place.get(pid, 0) for place in places), []).append(pid)
    for key, pids in groups.items() or [((0,) * len(inputs), [])]:
        yield tuple(pids), [each[at] for each, at in zip(readings, key, strict=True)]
