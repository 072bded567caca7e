"""What a parser is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from configcheck.model.evidence import DamagedSnapshot, Evidence
from configcheck.model.facts import Details, Fact, Found
from configcheck.model.impact import LESS, MORE, Impact
from configcheck.model.values import Kind, equal, side_of
from configcheck.probe.frames import Section
from configcheck.text.display import one_line


class Scope(StrEnum):
    NODE = "node"
    WORKLOAD = "workload"


@dataclass(frozen=True)
class Wanted:
    """What a run is to collect."""

    facts: frozenset[str] = frozenset()
    keys: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each keyed fact, the keys that a golden or an earlier snapshot names."""
    named: frozenset[str] = frozenset()
    """The facts that the user asked for by name. An older agent that lacks one of these is not enough."""
    needs_workloads: bool = True
    """False if only rules would look at workloads, so that no verdict depends on seeing them."""

    def keys_of(self, fact: str) -> frozenset[str]:
        return self.keys.get(fact, frozenset())

    def __or__(self, other: "Wanted") -> "Wanted":
        keys = {fact: self.keys_of(fact) | other.keys_of(fact) for fact in (*self.keys, *other.keys)}
        needs_workloads = self.needs_workloads or other.needs_workloads
        return Wanted(self.facts | other.facts, keys, self.named | other.named, needs_workloads)


class Unreadable(Exception):
    """Raised while parsing, this makes the fact unknown."""

    def __init__(self, reason: str, details: Details | None = None) -> None:
        super().__init__(reason)
        self.details = details or {}


class Output:
    """What a parser's snippet printed, stderr included."""

    def __init__(self, script: str, sections: Mapping[str, Section], wanted: Wanted) -> None:
        self.section = sections[script]
        self.wanted = wanted
        self._sections = sections

    @property
    def text(self) -> str:
        """The text of a snippet that ended with status 0. For any other, asking makes the fact unknown."""
        if self.section.problem:
            raise Unreadable(self.section.problem)
        if self.section.status:
            raise Unreadable(one_line(self.section.text) or f"the command ended with status {self.section.status}")
        return self.section.text

    @property
    def file(self) -> tuple[str, str] | None:
        """The path and the text that `show` printed; None if there is no such file."""
        path, _, text = self.text.partition("\n")
        return (path, text) if path else None

    @property
    def records(self) -> list[list[str]]:
        """The lines that `record` printed."""
        return [line.split("\t") for line in self.text.split("\n") if line]

    def of(self, script: str) -> "Output":
        """The output of one of the parser's `also_reads`."""
        return Output(script, self._sections, self.wanted)


class Parser(ABC):
    """A fact: a POSIX sh snippet that gathers, and a pure function that decides. The docstring describes the fact."""

    name: str
    scope: Scope = Scope.NODE
    kind: Kind = Kind.TEXT
    script: str
    fix: str = "Change it to the expected value."
    impact: Impact = Impact.SLOWS
    """What another value than the expected one does to jobs, at worst. Each of ours states it."""
    harmless: tuple[str, ...] = ()
    """Values that only differ, whatever was expected. MORE and LESS stand for all on that side of the expected one."""

    also_reads: tuple[str, ...] = ()
    """Other snippets whose output `parse` needs."""
    does_without: tuple[str, ...] = ()
    """Those of `also_reads` that a later release added. An older saved probe is read without them."""
    libraries: tuple[Path, ...] = ()
    """Files of shell functions that the snippets call."""
    same_in_containers: bool = False
    """A node fact that any container on the node shows as well."""
    node_info: str = ""
    """The field of a Kubernetes Node's status.nodeInfo that holds the fact, where there is a Node."""
    comparable: bool = True
    """False if healthy nodes differ in it, so that peers, history and captured goldens leave it out."""
    tolerance: float = 0
    """For a size: the fraction by which healthy nodes differ. Peers, history and captured goldens allow it."""
    volatile: bool = False
    """It changes from second to second, and is read only when a check asks for it."""
    best_effort: bool = False
    """Healthy nodes may not show it, as without root. If it is unknown on all sides, peers and history still pass."""
    captured: bool = True
    """False if `golden capture` leaves it out, to keep the golden short."""
    from_node: bool = False
    """A workload fact whose snippet can read a container from the node."""
    since: int = 1
    """The snapshot REVISION that added it. Older snapshots and agents are not asked for it. Each of ours states it."""
    made_from: "tuple[Parser, ...]" = ()
    """For a fact that is worked out later: what must be collected for it."""
    probed_as: "Parser | None" = None
    """For a fact that a source adds to workloads: the parser that a probe runs in its place, to find them."""

    def impact_of(self, key: str) -> Impact:
        """For a keyed fact whose entries differ in their impact."""
        return self.impact

    def is_harmless(self, actual: str | None, expected: str | None) -> bool:
        if actual is None or expected is None or not self.harmless:
            return False
        side = {1: MORE, -1: LESS}.get(side_of(self.kind, actual, expected))
        return any(value == side or equal(self.kind, actual, value) for value in self.harmless)

    def compared_by(self, reading: Fact) -> Hashable | None:
        """What peers and history compare in place of the value, for a value that differs between healthy nodes."""
        return None

    def captured_with(self, key: str) -> Mapping[str, str]:
        """Options that `golden capture` adds to its check."""
        return {}

    def other_spellings(self, reading: Fact) -> tuple[str, ...]:
        """Other values that stand for the same thing. A golden may name any of them."""
        return ()

    def shell_variables(self, wanted: Wanted) -> Mapping[str, str]:
        """Variables to set for the snippet."""
        return {}

    @abstractmethod
    def parse(self, output: Output) -> Fact: ...


class Observer(Parser):
    """Gives an observation: an input of the model of NCCL, which users do not name."""

    comparable = False

    @staticmethod
    def observed(evidence: Evidence) -> Found:
        details = evidence.stored()
        return Found("seen" if details else "nothing", details=details)

    @staticmethod
    def why_unusable(reading: Fact) -> str:
        """Empty if it is what `observed` gives."""
        if not isinstance(reading, Found):
            return reading.reason or "it was not seen"
        whole = reading.details or reading.value != "seen"
        return "" if whole else str(DamagedSnapshot('an observation has lost its "details"'))


def shell_libraries(*names: str) -> tuple[Path, ...]:
    return tuple(Path(__file__).parent / name for name in names)
