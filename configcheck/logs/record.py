"""What the logs say about one workload, as a snapshot stores it."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from configcheck.model.evidence import Evidence
from configcheck.model.observations import LOG
from configcheck.model.snapshot import WorkloadSnapshot
from configcheck.parsers.base import Observer

NO_PLUGIN = "none"
ON, OFF = "on", "disabled"


def without_numbers(text: str) -> str:
    return re.sub(r"0x\w+|\d+", "", text[:120])


class Topic(StrEnum):
    """What a line can tell. A setting's topic is its own name."""

    VERSION = "version"
    CUDA = "cuda"
    PLUGIN = "plugin"
    PLUGIN_INTERFACE = "pluginInterface"
    OFI = "ofi"
    NETWORK = "network"
    INTERFACE = "interface"
    ADDRESS = "address"
    PORTS = "ports"
    GPU_DIRECT = "gpuDirect"
    NODES = "nodes"


class Weight(StrEnum):
    """How a fault bears on the job. The likeliest first cause comes first."""

    FAILS = "fails"
    SUSPECT = "suspect"
    """Jobs can live with it. If this one failed and no cause is certain, it is the best lead."""
    LOST_PEER = "lostPeer"
    """The job failed, and no log shows why the other end was gone."""
    UNFINISHED = "unfinished"
    LOSES_NETWORK = "losesNetwork"
    MAY_HURT = "mayHurt"
    FOLLOWS = "follows"
    """From a fault that is named elsewhere."""


@dataclass(frozen=True)
class Said(Evidence):
    topic: str = ""
    value: str = ""
    source: str = ""
    """FILE:LINE."""
    why: str = ""
    """The cause, if another line gives one."""
    why_source: str = ""
    alike: str = ""
    """What healthy peers share, where they may differ in the value."""
    pids: str = ""
    """Only if other processes say otherwise."""


@dataclass(frozen=True)
class Fault(Evidence):
    weight: Weight = Weight.MAY_HURT
    text: str = ""
    """The same on all hosts that have this fault."""
    fix: str = ""
    quote: str = ""
    source: str = ""
    order: int = 0
    """Its place in time among the job's faults, as far as the logs show that."""
    is_earlier: bool = False
    """It is from a run before the last one."""
    is_on_tcp: bool = False
    """It is that NCCL uses TCP."""
    is_known: bool = True
    """False for a warning that our table lacks."""

    @property
    def kind(self) -> tuple[object, ...]:
        """The same for faults that differ only in their numbers and addresses."""
        return self.weight, self.text, self.is_earlier, "" if self.is_known else without_numbers(self.quote)

    @property
    def sentence(self) -> str:
        after = "after another fault, " if self.weight is Weight.FOLLOWS else ""
        return f"{'in an earlier run, ' if self.is_earlier else ''}{after}{self.text}"

    def precedence(self) -> tuple[int, bool, int]:
        return list(Weight).index(self.weight), self.is_earlier, self.order

    @property
    def is_certain(self) -> bool:
        return not self.is_earlier and self.weight in (Weight.FAILS, Weight.LOST_PEER, Weight.LOSES_NETWORK)


@dataclass(frozen=True)
class LogRecord(Evidence):
    said: tuple[Said, ...] = ()
    faults: tuple[Fault, ...] = ()
    has_started: bool = False
    """Some rank finished starting."""
    has_earlier_run: bool = False
    surprises: tuple[str, ...] = ()
    """Where NCCL did not do what the workload's files and settings made us predict."""

    @classmethod
    def in_workload(cls, workload: WorkloadSnapshot) -> Self | None:
        fact = workload.facts.get(LOG)
        return cls.of(fact) if fact and not Observer.why_unusable(fact) else None

    def about(self, topic: str) -> list[Said]:
        """One for each value."""
        return [each for each in self.said if each.topic == topic]

    @property
    def settings(self) -> dict[str, list[Said]]:
        return {each.topic: self.about(each.topic) for each in self.said if each.topic.startswith("NCCL_")}
