"""The last way: an exec into each container whose facts the node did not show."""

from collections.abc import Callable, Sequence
from functools import cache

from configcheck.collection.request import Request
from configcheck.collection.scheduler import Job
from configcheck.collection.ways.route import Survey, Visit, Way
from configcheck.kube.workloads import Workload
from configcheck.model.facts import Fact, Unknown
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import NodeSnapshot, WorkloadSnapshot
from configcheck.parsers.base import Parser, Scope
from configcheck.parsers.runner import Probe
from configcheck.parsers.workload.from_node import NotShown, not_shown
from configcheck.transports.base import NoShell, TransportError, whole_output

_NO_HOST_POD = "no running pod that mounts the node's root was found; name one with --exec-selector, or use --via pod"


class ContainerExec(Way):
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._probe = cache(lambda parsers: Probe(parsers, survey.wanted, survey.targets.timeout))

    def fill(self, visit: Visit) -> list[Job]:
        """A node's workloads start with the listed containers."""
        survey, node, of_node = self._survey, visit.node, visit.node_facts_by_exec
        jobs = []
        for workload, snapshot in zip(survey.listing.on(node) if visit.may_exec else (), node.workloads, strict=False):
            unread = [parser for parser in survey.workload_parsers if NotShown.of(snapshot.fact(parser.name)).try_exec]
            if workload.stopped:
                continue
            if refusal := _refusal(survey.request, workload):
                snapshot.facts = snapshot.facts | {parser.name: _failed(snapshot, parser, refusal) for parser in unread}
            elif unread or of_node:
                jobs.append(self._job(node, workload, snapshot, unread, of_node))
                of_node = ()
        return jobs

    def _job(
        self,
        node: NodeSnapshot,
        workload: Workload,
        snapshot: WorkloadSnapshot,
        unread: list[Parser],
        of_node: Sequence[Parser],
    ) -> Job:
        from configcheck.transports.exec_stream import run_in_container

        probe, cluster = self._probe((*unread, *of_node)), self._survey.connection.cluster()

        def attempt(timeout: float) -> Callable[[], None]:
            output = run_in_container(cluster, workload.container, probe.script(), timeout)
            with whole_output():
                facts = probe.parse(output)

            def store() -> None:
                snapshot.facts = snapshot.facts | facts[Scope.WORKLOAD]
                node.facts |= facts[Scope.NODE]

            return store

        def give_up(error: TransportError) -> None:
            unknown: dict[str, Fact] = {parser.name: _failed(snapshot, parser, str(error)) for parser in unread}
            # Only where nothing better can ever be had: a launcher may override what the spec says.
            if isinstance(error, NoShell) and isinstance(settings := unknown.get(SETTINGS), Unknown):
                unknown[SETTINGS] = Unknown(f"{settings.reason}, so only its pod spec can be read", workload.declared)
            snapshot.facts = snapshot.facts | unknown

        return Job(snapshot.name, attempt, give_up)


class WithoutHostPod(Way):
    """No probe can run on a node that has no host pod. A container shows some of its node's facts, so exec asks one."""

    def __init__(self, survey: Survey, has_host_pod: Callable[[str], bool]) -> None:
        self._survey = survey
        self._has_host_pod = has_host_pod

    def fill(self, visit: Visit) -> list[Job]:
        survey, node = self._survey, visit.node
        if not self._has_host_pod(node.name):
            visit.probe_node = visit.probe_workloads = False
            visit.node_facts_by_exec = [parser for parser in survey.node_parsers if parser.same_in_containers]
            node.facts |= {parser.name: Unknown(_NO_HOST_POD) for parser in survey.node_parsers}
            if all(workload.stopped or _refusal(survey.request, workload) for workload in survey.listing.on(node)):
                node.error = _NO_HOST_POD
                node.workloads = survey.listing.joined(node, [], not_shown(_NO_HOST_POD))
        return []


def _refusal(request: Request, workload: Workload) -> str:
    """Which of the user's options forbids an exec into this container, if one does."""
    if request.targets.workloads_via == "node":
        return "--workloads-via node allows no exec"
    if (allowed := request.exec_namespaces) and workload.container.namespace not in allowed:
        return f'--exec-namespace allows no exec in "{workload.container.namespace}"'
    return ""


def _failed(snapshot: WorkloadSnapshot, parser: Parser, why: str) -> Unknown:
    """Says why the node did not show the fact, and why exec did not either."""
    before = snapshot.fact(parser.name)
    return Unknown(f"{before.reason}; {why}" if isinstance(before, Unknown) and before.reason else why)
