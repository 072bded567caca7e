"""The first way: what a node's agent has published."""

import logging
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from configcheck.collection.scheduler import Job
from configcheck.collection.ways.route import Survey, Visit, Way
from configcheck.kube.client import ApiError
from configcheck.model.facts import Fact, Unknown
from configcheck.model.snapshot import NodeSnapshot, WorkloadSnapshot
from configcheck.model.snapshot_file import node_parser
from configcheck.parsers.base import Parser, Scope, Wanted
from configcheck.parsers.keyed import KeyedParser
from configcheck.parsers.workload.from_node import not_shown
from configcheck.stores.agent_snapshots import Published, ReadAhead, read_published

log = logging.getLogger(__name__)

_FIRST_WITH_WORKLOADS = 2
_OLDER_AGENT = "the agent is of an older release, which reads no workloads"
_NOT_PUBLISHED = Unknown(
    "the agent's snapshot does not hold this container: it is newer than the snapshot, or it requests no GPU; "
    "try again in 15 s, or use --via auto"
)


class AgentSnapshot(Way):
    def __init__(self, survey: Survey, read_ahead: ReadAhead | None, probe_follows: bool) -> None:
        self._survey = survey
        self._probe_follows = probe_follows
        self._cluster = survey.connection.cluster()
        self._namespaces = survey.connection.state_namespaces()
        self._of_node = _Picker(survey.node_parsers, survey.wanted)
        self._of_workloads = _Picker(survey.workload_parsers, survey.wanted)
        self._published: dict[str, Published] = {}
        self._parse_node = node_parser()
        try:
            names = [node.name for node in survey.nodes]
            self._published = read_published(self._cluster, self._namespaces, names, read_ahead)
        except ApiError as error:
            if not probe_follows:
                raise ApiError(error.status, f"cannot read the agents' snapshots: {error}") from None
            log.info("cannot read the agents' snapshots, so every node is probed: %s", error)

    def fill(self, visit: Visit) -> list[Job]:
        node, published = visit.node, self._usable_snapshot(visit.node.name)
        if not isinstance(published, str):
            node.facts = self._of_node.pick(published.facts, published.revision) | node.facts
            node.revision, node.time = published.revision, published.time
            visit.probe_node = False
        elif self._probe_follows:
            log.debug("%s: %s", node.name, published)
            return []
        else:
            node.error, published = published, NodeSnapshot(node.name)
        if self._survey.workload_parsers and self._survey.targets.workloads_via != "exec":
            self._fill_workloads(visit, published)
        return []

    def _usable_snapshot(self, name: str) -> NodeSnapshot | str:
        """Or why there is none."""
        if not (entry := self._published.pop(name, None)):
            return f"no agent has published a snapshot of it in {' or '.join(self._namespaces)} (see --namespace)"
        if name not in self._survey.kube_nodes:
            return "its Node may not be read, so it is not known whether the agent's snapshot is of this boot"
        problem = entry.problem(self._survey.kube_nodes[name], self._cluster.now(), self._survey.targets.max_age)
        snapshot = problem or entry.parse(self._parse_node)
        if isinstance(snapshot, str):
            return snapshot
        if snapshot.error:
            return f"the agent could not probe it: {snapshot.error}"
        if self._probe_follows and self._of_node.choice(snapshot.facts, snapshot.revision).missing:
            return "the agent's snapshot lacks some facts"
        return snapshot

    def _fill_workloads(self, visit: Visit, published: NodeSnapshot) -> None:
        """The published workloads must be the ones that run now."""
        node, listing, revision = visit.node, self._survey.listing, published.revision
        # Without the right to list pods, a reader can still have what does not depend on workloads.
        must_see_all = self._survey.wanted.needs_workloads or self._probe_follows
        node.unlisted = (listing.problem if must_see_all else "") or published.unlisted
        if why_none := node.error or (_OLDER_AGENT if revision < _FIRST_WITH_WORKLOADS else published.ignored):
            self._without_workloads(visit, why_none)
            return
        running = [
            replace(workload, facts=self._of_workloads.pick(workload.facts, revision))
            for workload in published.workloads
            if not listing.has_ended(workload)
        ]
        node.workloads = listing.joined(node, running, _NOT_PUBLISHED)
        if self._probe_follows:
            incomplete = {each.id for each in node.workloads if self._probe_could_add(each, revision)}
            visit.probe_workloads = bool(incomplete)
            looked_for = incomplete.intersection(listing.ids_on(node))
            visit.complete = [each for each in node.workloads if each.id not in looked_for]

    def _without_workloads(self, visit: Visit, why: str) -> None:
        node, listing = visit.node, self._survey.listing
        if self._probe_follows:
            # An upgrade must not send a probe pod to each node with an older agent, so exec is used where it may be.
            visit.probe_workloads = self._survey.targets.workloads_via == "node"
            node.workloads = listing.joined(node, [], not_shown(why))
            node.ignored = why if visit.probe_workloads else ""
        elif self._survey.wanted.needs_workloads:
            unknown = Unknown(node.error or f"{why}; use --via auto, or --no-workloads")
            node.workloads = listing.joined(node, [], unknown)
        else:
            node.workloads, node.ignored = [], "" if node.error else why

    def _probe_could_add(self, workload: WorkloadSnapshot, revision: int) -> bool:
        facts, survey = workload.facts, self._survey
        read = [parser for parser in survey.workload_parsers if not isinstance(facts.get(parser.name), Unknown)]
        return _NOT_PUBLISHED in facts.values() or bool(_lacking(facts, revision, read, survey.wanted))


class _Choice(NamedTuple):
    names: list[str]
    missing: dict[str, Fact]
    keyed: list[Fact | None]
    """Held so that no other object gets one of their IDs, which are in this choice's key."""


class _Picker:
    """Picks some parsers' facts out of what agents published. It works that out once for all alike nodes."""

    def __init__(self, parsers: Sequence[Parser], wanted: Wanted) -> None:
        self.parsers = parsers
        self._wanted = wanted
        self._keyed = [parser.name for parser in parsers if wanted.keys_of(parser.name)]
        self._choices: dict[Hashable, _Choice] = {}

    def choice(self, facts: Mapping[str, Fact], revision: int) -> _Choice:
        keyed = [facts.get(name) for name in self._keyed]
        if (key := (revision, tuple(facts), *map(id, keyed))) not in self._choices:
            asked = {parser.name for parser in self.parsers}
            self._choices[key] = _Choice(
                [name for name in facts if name.partition(".")[0] in asked],
                {each.name: not_published(each) for each in _lacking(facts, revision, self.parsers, self._wanted)},
                keyed,
            )
        return self._choices[key]

    def pick(self, facts: Mapping[str, Fact], revision: int) -> dict[str, Fact]:
        choice = self.choice(facts, revision)
        return choice.missing | {name: facts[name] for name in choice.names}


def not_published(parser: Parser) -> Unknown:
    advice = "use --via auto" if parser.volatile else "give it the same --golden"
    reason = f"the agent does not publish {parser.name}; {advice}"
    return not_shown(reason) if parser.scope is Scope.WORKLOAD else Unknown(reason)


def _lacking(facts: Mapping[str, Fact], revision: int, parsers: Sequence[Parser], wanted: Wanted) -> list[Parser]:
    """The parsers whose facts an agent did not read. An older agent need not have a newer fact, unless it is named."""

    def has_key(parser: Parser, key: str) -> bool:
        fact = facts.get(parser.name)
        in_map = fact is not None and isinstance(parser, KeyedParser) and parser.looked_for(fact, key)
        return in_map or f"{parser.name}.{key}" in facts

    def is_lacking(parser: Parser) -> bool:
        if keys := wanted.keys_of(parser.name):
            return not all(has_key(parser, key) for key in keys)
        return parser.name not in facts and (parser.since <= revision or parser.name in wanted.named)

    return list(filter(is_lacking, parsers))
