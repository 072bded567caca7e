"""Brings one fact of several nodes or workloads into parts that can be compared, for peers and for history."""

from collections.abc import Sequence

from configcheck.compare.device_parts import by_devices
from configcheck.compare.keyed_parts import by_key, with_shared_keys
from configcheck.compare.parts import Part, Parts, observation_of
from configcheck.compare.pod_images import by_image
from configcheck.compare.selection import Selection
from configcheck.compare.tolerance import near_ones_alike
from configcheck.model.facts import Fact
from configcheck.model.observations import is_observation
from configcheck.model.pod_image import IMAGE_DIGEST
from configcheck.model.snapshot import Holder, NodeSnapshot, WorkloadSnapshot
from configcheck.model.values import Kind
from configcheck.parsers.base import Parser
from configcheck.parsers.gpu.devices import GpuCount, comparable_counts
from configcheck.parsers.keyed import KeyedParser
from configcheck.parsers.registry import families, parsers_of
from configcheck.parsers.sameness import parser_for


def comparable_names(holders: Sequence[Holder], selection: Selection) -> list[str]:
    names = dict.fromkeys(name for holder in holders for name in holder.facts)
    return [
        name
        for name in names
        if not is_observation(name)
        if selection.reaches_into(name) and all(parser.comparable for parser in parsers_of(name))
        # An entry that is also stored apart is compared with the rest of its map.
        if "." not in name or not all(name.partition(".")[0] in holder.facts for holder in holders)
    ]


def is_too_new(name: str, node: NodeSnapshot) -> bool:
    """Whether the release that read the node did not know this fact."""
    parser = parser_for(name)
    return "." not in name and parser is not None and parser.since > node.revision


def fix_for(name: str, in_workload: bool, source: str | None, remove: bool) -> str:
    parser, key = parser_for(name, in_workload), name.partition(".")[2]
    if key and isinstance(parser, KeyedParser):
        return parser.fix_for(key, source or "", remove)
    return parser.fix if parser else Parser.fix


def observe(name: str, facts: Sequence[Fact], in_workload: bool, selection: Selection) -> list[Parts]:
    """The parts of each fact. How they are cut depends on all the facts, so that the parts correspond."""
    parser = parser_for(name, in_workload)
    if name in families():
        return by_key(families()[name], facts, selection)
    if name == IMAGE_DIGEST:
        return by_image(facts)
    if isinstance(parser, KeyedParser) and parser.kind is Kind.NAMES:
        facts = with_shared_keys(parser, facts)
    if name == GpuCount.name:
        facts = comparable_counts(facts)
    if parser and parser.tolerance:
        return [{Part(name): seen} for seen in near_ones_alike(name, facts, parser.tolerance)]
    return by_devices(name, facts) or [{Part(name): observation_of(name, fact, in_workload)} for fact in facts]


def job_of(workload: WorkloadSnapshot) -> str:
    """Workloads with the same key are meant to be alike. Without a recorded job, the pod's name less its ordinal."""
    if "/" not in workload.name:
        return workload.job or workload.name
    pod, _, container = workload.name.rpartition("/")
    return f"{workload.job or pod.rpartition('-')[0] or pod}/{container}"
