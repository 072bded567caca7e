"""What NCCL will do in each workload, and why."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from configcheck.model.ages import AgentData
from configcheck.model.report import Finding

SCHEMA_VERSION = 1
NOT_IN_LOG = "the log does not show it"


class Prediction(NamedTuple):
    value: str | None
    """None if it cannot be told, and "none" if NCCL has nothing to choose from."""
    reason: str


class WorkloadRef(NamedTuple):
    node: str
    name: str
    ranks: str = ""
    """Process IDs, if only some ranks of the workload are meant."""


@dataclass(frozen=True)
class WorkloadGroup:
    """Workloads in which NCCL will do the same. Their own device names may differ: those shown are the first's."""

    workloads: list[WorkloadRef]
    choices: Mapping[str, Prediction]
    """By name: library, plugin, transport, interface, adapters, gids and gpuDirectRdma; then PyTorch's gloo and
    rendezvous, where they apply. Empty if there is an error.
    """
    findings: list[Finding] = field(default_factory=list)
    """What the rules that read these choices found wrong."""
    error: str = ""
    """Why the workloads could not be read."""
    names_differ: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {
            "workloads": [{"node": node, "name": name, "ranks": ranks or None} for node, name, ranks in self.workloads],
            "choices": {name: choice._asdict() for name, choice in self.choices.items()},
            "findings": [
                {"fact": each.fact, "status": each.status.value, "reason": each.reason, "hint": each.hint}
                for each in self.findings
            ],
            "error": self.error or None,
            "namesDiffer": self.names_differ,
        }


@dataclass(frozen=True)
class Lead:
    """Something that is wrong with a job, or worth knowing."""

    text: str
    where: list[WorkloadRef] = field(default_factory=list)
    fix: str = ""
    quote: str = ""
    """NCCL's own words."""
    source: str = ""
    """The file and line of its first place."""

    def to_dict(self) -> dict[str, Any]:
        where = [{"node": each.node, "name": each.name} for each in self.where]
        texts = {"fix": self.fix or None, "quote": self.quote or None, "source": self.source or None}
        return {"text": self.text, "where": where} | texts


@dataclass(frozen=True)
class Opening:
    leads: list[Lead]
    """The likeliest cause first."""
    consequences: list[Lead]
    """Faults that follow from a lead, on other ranks."""
    notes: list[Lead]
    ruled_out: list[str]
    """Only if there is no lead."""
    next_steps: list[str]

    def to_dict(self) -> dict[str, Any]:
        lists = {"leads": self.leads, "consequences": self.consequences, "notes": self.notes}
        stored = {name: [lead.to_dict() for lead in leads] for name, leads in lists.items()}
        return {**stored, "ruledOut": self.ruled_out, "nextSteps": self.next_steps}


@dataclass(frozen=True)
class Explanation:
    groups: list[WorkloadGroup]
    """The largest first."""
    unread: Mapping[str, str] = field(default_factory=dict)
    """For each node that could not be read, or whose workloads could not be listed: why."""
    idle: Mapping[str, str] = field(default_factory=dict)
    """For each other node that shows no workload: why."""
    time: str = ""
    agents: AgentData = field(default_factory=AgentData)
    opening: Opening | None = None
    """What is most likely wrong. Only for a job or for logs."""

    @property
    def exit_code(self) -> int:
        """As for `collect`: 3 if a node could not be read. What NCCL will do makes no difference."""
        return 3 if self.unread else 0

    def to_dict(self) -> dict[str, Any]:
        agents = {node: self.agents.to_dict(node) for node in self.agents.times}
        return {
            "schemaVersion": SCHEMA_VERSION,
            "time": self.time,
            **({"opening": self.opening.to_dict()} if self.opening else {}),
            "groups": [group.to_dict() for group in self.groups],
            "unread": dict(self.unread),
            "idle": dict(self.idle),
        } | ({"agents": agents} if agents else {})
