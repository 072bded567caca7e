"""The one route to a node and its workloads: through a list of ways, in order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar, cast

from configcheck.collection.listing import Listing
from configcheck.collection.scheduler import Job, Progress, run_jobs
from configcheck.collection.sources.base import Selected, Source
from configcheck.model.facts import Fact, Found, Unknown
from configcheck.model.snapshot import REVISION, NodeSnapshot, WorkloadSnapshot
from configcheck.parsers.base import Parser, Scope, Wanted
from configcheck.parsers.registry import parsers_in
from configcheck.parsers.workload.from_node import not_shown
from configcheck.transports.base import Transport

T = TypeVar("T", bound=Transport)


class Survey:
    """One reading of some nodes, and what its ways share. It starts with the facts that Node objects have."""

    def __init__(self, source: Source, selected: Selected, wanted: Wanted) -> None:
        self.request, self.targets, self.connection = source.request, source.targets, source.connection
        self.wanted = wanted
        self.kube_nodes = selected.kube_nodes
        self.nodes = [node for node in selected.nodes if not node.error]
        named_by_pods = not (self.request.names or self.targets.selector or self.targets.all_nodes)
        self._has_lost_nodes_of_pods = named_by_pods and len(self.nodes) < len(selected.nodes)
        of_nodes = parsers_in(Scope.NODE, wanted.facts)
        from_objects = [parser for parser in of_nodes if parser.node_info and self.kube_nodes]
        self.node_parsers = [parser for parser in of_nodes if parser not in from_objects]
        self.workload_parsers = parsers_in(Scope.WORKLOAD, wanted.facts) if self.targets.workloads else []
        self.listing = Listing(source, self.workload_parsers)
        self._transports: dict[Callable[[], Any], Transport] = {}
        self._closing = ExitStack()
        for node in selected.nodes:
            node.revision = REVISION
            for parser in from_objects if node.name in self.kube_nodes else ():
                node.facts[parser.name] = _from_node_object(self.kube_nodes[node.name].info[parser.node_info])
            if not (self.targets.workloads or node.error):
                node.ignored = "workloads were left out"

    def list_pods(self, *, for_node_facts: bool = False) -> None:
        """Gives each node the containers that run there now. Their facts are still missing."""
        if self.workload_parsers or (for_node_facts and self.targets.workloads):
            self.listing.read(self.nodes, self.wanted, may_miss=self._has_lost_nodes_of_pods)
            for node in self.nodes:
                node.workloads, node.unlisted = self.listing.joined(node, [], not_shown("")), self.listing.problem

    def transport(self, open_transport: Callable[[], T]) -> T:
        """Opens it on first use, and closes it with the survey."""
        if open_transport not in self._transports:
            self._transports[open_transport] = self._closing.enter_context(closing(open_transport()))
        return cast(T, self._transports[open_transport])

    def close(self) -> None:
        self._closing.close()


@lru_cache(maxsize=256)  # One object for equal facts lets alike nodes be judged once.
def _from_node_object(value: str) -> Fact:
    return Found(value, "Node object") if value else Unknown("the Node object does not say")


@dataclass(slots=True)
class Visit:
    """A node on its route, and what the next ways are still to do for it."""

    node: NodeSnapshot
    probe_node: bool = True
    """Its own facts are missing."""
    probe_workloads: bool = True
    """Its /proc may show workloads, or facts of them, that are missing."""
    complete: list[WorkloadSnapshot] = field(default_factory=list)
    """The workloads that stay as they are if that probe fails."""
    may_exec: bool = True
    node_facts_by_exec: Sequence[Parser] = ()
    """Facts of the node to ask its first container for."""


class Way(ABC):
    later_ways_wait = False
    """Whether the later ways know what is missing only after this way's jobs have ended."""

    @abstractmethod
    def fill(self, visit: Visit) -> list[Job]:
        """Fills in what it can now, and returns the jobs that will fill in more."""


def follow(survey: Survey, ways: Sequence[Way], parallel: int, progress: Progress | None = None) -> None:
    """Takes all nodes along the ways. Jobs that need not wait for each other run side by side."""
    routes = [(Visit(node), iter(ways)) for node in survey.nodes]
    earlier = 0

    def count_on(done: int, total: int) -> None:
        if progress:
            progress(earlier + done, earlier + total)

    while jobs := [job for visit, ways_left in routes for job in _next_jobs(visit, ways_left)]:
        run_jobs(jobs, parallel, survey.targets.timeout, count_on)
        earlier += len(jobs)


def _next_jobs(visit: Visit, ways_left: Iterator[Way]) -> Iterator[Job]:
    for way in ways_left:
        yield from (jobs := way.fill(visit))
        if jobs and way.later_ways_wait:
            return
