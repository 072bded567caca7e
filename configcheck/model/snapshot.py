"""The facts of some nodes at one time."""

from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Any

from configcheck import __version__
from configcheck.model.ages import AgentData
from configcheck.model.declared import Declaration, Declarations
from configcheck.model.facts import Fact, Found, NotYet, Subject, Unknown
from configcheck.model.observations import LOG, is_observation

SCHEMA_VERSION = 1
REVISION = 5
"""Goes up with each release that adds facts or rules, so that older snapshots are not asked for them."""
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
LOG_WORKLOAD = "log"
"""The name and the job of a workload that is known only by its host's lines in a log."""


@dataclass(slots=True)
class WorkloadSnapshot:
    """One GPU container, named namespace/pod/container, or the calling process, named `local`."""

    name: str
    facts: dict[str, Fact] = field(default_factory=dict)
    job: str = ""
    """The same for the workloads of one job."""
    planned: bool = False
    """Taken from a manifest: nothing runs yet."""
    id: str = ""
    """The container's ID, where it is known."""

    def fact(self, name: str) -> Fact:
        fact = self.facts.get(name)
        if not self.planned:
            return fact or _not_held(name, self.facts)
        if isinstance(fact, Unknown):
            return NotYet(fact.reason, fact.declared, fact.details)
        return fact or NotYet("it comes with the image, and cannot be known beforehand")


@dataclass(slots=True)
class NodeSnapshot:
    name: str
    labels: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Fact] = field(default_factory=dict)
    workloads: list[WorkloadSnapshot] = field(default_factory=list)
    error: str = ""
    """Why the node could not be read at all."""
    unlisted: str = ""
    """Why it is not known which workloads the node runs."""
    ignored: str = ""
    """Why its workloads were left out on purpose."""
    unsought: bool = False
    """Its workloads were never looked for, because only facts of the node were collected."""
    revision: int = 1
    """The REVISION of the release that read it."""
    time: str = ""
    """When it was read, if that was before the snapshot's own time, as with an agent."""
    declared: Declarations = ()
    """What its cluster declared about it. Empty if no cluster was asked."""

    def fact(self, name: str) -> Fact:
        return self.facts.get(name) or (Unknown(self.error) if self.error else _not_held(name, self.facts))

    def revision_of(self, workload: WorkloadSnapshot | None) -> int:
        """That of the release which read the workload, or the node. A manifest or a log may be newer than the node."""
        return REVISION if workload and (workload.planned or LOG in workload.facts) else self.revision

    def without_workloads(self) -> "NodeSnapshot":
        """The same whatever runs on the node. Everything that can mark a node is worked out from this."""
        if not (self.workloads or self.unlisted or self.ignored or self.unsought):
            return self
        return replace(self, workloads=[], unlisted="", ignored="", unsought=False)

    @property
    def why_workloads_unknown(self) -> str:
        """Empty if `workloads` holds all that the user asked about."""
        unsought = "the snapshot was taken with --only or --skip, and holds no workloads" if self.unsought else ""
        return self.error or self.unlisted or unsought

    @property
    def instance_type(self) -> str:
        return self.labels.get(INSTANCE_TYPE) or self.labels.get("beta.kubernetes.io/instance-type", "")

    def to_dict(self) -> dict[str, Any]:
        workloads = [_filled(workload) | _facts(workload.facts) for workload in self.workloads]
        stored = _filled(self) | {"labels": self.labels, **_facts(self.facts), "workloads": workloads}
        if self.declared:
            stored["declared"] = [_filled(each) | {"by": each.by.value} for each in self.declared]
        if self.revision == 1:
            del stored["revision"]
        return stored


Holder = NodeSnapshot | WorkloadSnapshot
"""What has facts."""


@dataclass(frozen=True)
class Note:
    """Something about a whole job that no fact holds. `explain` shows it, and it changes no verdict."""

    text: str
    fix: str = ""
    is_fault: bool = False
    """It may be what is wrong, as a pod that crashed."""
    is_cause: bool = False
    """The fault cannot have followed from another, as a pod that ran out of memory."""


@dataclass(slots=True)
class Snapshot:
    nodes: list[NodeSnapshot]
    time: str = ""
    version: str = field(default=__version__, compare=False)
    """That of the configcheck which made it. Empty for a file that does not say."""
    notes: list[Note] = field(default_factory=list)

    @property
    def agents(self) -> AgentData:
        return AgentData({node.name: node.time for node in self.nodes if node.time}, self.time)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, which `load_snapshot` reads."""
        agents = self.agents
        nodes = [node.to_dict() | agents.to_dict(node.name) for node in self.nodes]
        notes = {"notes": list(map(_filled, self.notes))} if self.notes else {}
        return heading(self.version) | {"time": self.time, "nodes": nodes} | notes


def heading(version: str = __version__) -> dict[str, Any]:
    """The first keys of a snapshot's or a report's JSON."""
    return {"schemaVersion": SCHEMA_VERSION} | ({"configcheckVersion": version} if version else {})


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _not_held(name: str, facts: dict[str, Fact]) -> Unknown:
    return Unknown(f"the log does not show {name}" if LOG in facts else f"the snapshot does not hold {name}")


def _filled(record: Fact | Subject | Declaration | Note | NodeSnapshot | WorkloadSnapshot) -> dict[str, Any]:
    return {member.name: value for member in fields(record) if (value := getattr(record, member.name))}


def _facts(facts: dict[str, Fact]) -> dict[str, Any]:
    """Observations stand apart. An older release would take them for facts, and compare them between peers."""
    stored: dict[str, Any] = {"facts": {}}
    for name, fact in facts.items():
        stored.setdefault("observations" if is_observation(name) else "facts", {})[name] = stored_fact(fact)
    return stored


def stored_fact(fact: Fact) -> dict[str, Any]:
    stored = {"status": fact.status} | ({"value": fact.value} if isinstance(fact, Found) else {}) | _filled(fact)
    if fact.subject:
        stored["subject"] = {"kind": fact.subject.kind} | _filled(fact.subject) | {"names": list(fact.subject.names)}
    if not isinstance(fact, Unknown) and fact.readings:
        stored["readings"] = [stored_fact(reading) for reading in fact.readings]
    return stored
