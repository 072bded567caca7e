"""Finds the odd one among nodes of one pool, and among workloads of one job."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import nlargest

from configcheck.compare import taken
from configcheck.compare.keyed_parts import without_own_names
from configcheck.compare.observations import comparable_names, is_too_new, job_of, observe
from configcheck.compare.old_count import counted_alike
from configcheck.compare.pod_images import by_role
from configcheck.compare.pools import Pool, pools_of
from configcheck.compare.questions import OLDER_THAN_FACT, unknown, unknown_workloads
from configcheck.compare.selection import Selection
from configcheck.compare.vote import Member, Missing, Side, vote
from configcheck.errors import ConfigcheckError
from configcheck.model.facts import Fact, Unknown
from configcheck.model.pod_image import IMAGE_DIGEST
from configcheck.model.report import Finding, Status
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import NodeSnapshot
from configcheck.model.values import whole_number
from configcheck.parsers.rdma.adapters import RdmaPortsDown
from configcheck.parsers.registry import fact_of
from configcheck.parsers.workload.torch_version import TorchVersion

_NO_PEER = Finding(
    "peers",
    Status.UNKNOWN,
    hint="Select more nodes of its pool, change --group-by, or check it with a golden.",
    reason="it has no peer to compare with",
)
_NO_POOL = Finding(
    "peers",
    Status.UNKNOWN,
    hint="Make nvidia-smi work on the node, or name the pools with --group-by.",
    reason="its GPU model could not be read, so it is not known which nodes are its peers",
)
_BY_ROLE = {IMAGE_DIGEST: (), TorchVersion.name: ("master", "worker")}
"""Facts in which a job's roles may differ, and the roles that may not: a PyTorchJob's master is its first rank."""


def against_peers(nodes: list[NodeSnapshot], group_by: Sequence[str], selection: Selection) -> dict[str, list[Finding]]:
    pools = pools_of(nodes, group_by)
    if all(len(pool.nodes) + len(pool.unplaced) == 1 for pool in pools):
        alone = "each node is alone in its pool (see --group-by)"
        cause = f"only {nodes[0].name} was selected" if len(nodes) == 1 else alone
        raise ConfigcheckError(f"--peers needs at least two nodes of one pool, and {cause}")
    return among_peers(nodes, pools, selection)


def among_peers(nodes: list[NodeSnapshot], pools: list[Pool], selection: Selection) -> dict[str, list[Finding]]:
    findings: dict[str, list[Finding]] = defaultdict(list)
    for pool in pools:
        findings |= nodes_among_peers(pool, selection)
    for node in nodes:
        if node.unlisted:
            findings[node.name].append(unknown_workloads(node.unlisted))
    for members, missing in _jobs(pools):
        for side in _sides(members, missing, selection):
            for node, workload in side.members:
                findings[node.name] += (each.in_workload(workload.name) for each in side.findings if workload)
    return findings


def nodes_among_peers(pool: Pool, selection: Selection) -> dict[str, list[Finding]]:
    """The vote reads only the nodes' own facts."""
    findings: dict[str, list[Finding]] = {node.name: [] for node in pool.nodes}
    findings |= {node.name: [] if node.error else [_NO_POOL] for node in pool.unplaced}
    if len(findings) == 1:
        return {name: [_NO_PEER] for name in findings}
    read = counted_alike([node for node in pool.nodes if not node.error])
    missing = Missing(unread=len(findings) - len(read))
    for name in comparable_names(read, selection):
        if name == taken.PORTS and any(map(taken.can_be_taken, read)):
            found = _port_counts(read, missing, selection)
        else:
            found = _of_nodes(name, read, missing, selection)
        for node, own in found:
            findings[node.name] += own
    return findings


_ByNode = Iterator[tuple[NodeSnapshot, list[Finding]]]


def _of_nodes(name: str, nodes: list[NodeSnapshot], missing: Missing, selection: Selection) -> _ByNode:
    hiding = {id(node): node for node in nodes if taken.may_hide(node, name)} if name in taken.OF_ADAPTERS else {}
    if len(hiding) == len(nodes):
        hiding = {}  # Most likely the pool has no adapters.
    yield from ((node, [taken.cannot_tell(name)]) for node in hiding.values())
    members: list[Member] = [(node, None) for node in nodes if id(node) not in hiding]
    is_interface = name.partition(".")[0] in taken.OF_INTERFACES
    for side in _compare(name, members, replace(missing, out_of_view=len(hiding)), selection):
        for node, _ in side.members:
            if is_interface:
                yield node, [each for finding in side.findings for each in taken.of_interface(finding, node)]
            else:
                yield node, side.findings


def _port_counts(nodes: list[NodeSnapshot], missing: Missing, selection: Selection) -> _ByNode:
    """Where pods can take adapters, only the ports that are down are the node's own matter."""
    idle = _of_nodes(taken.PORTS, list(map(taken.as_if_idle, nodes)), missing, selection)
    as_idle = {node.name: findings for node, findings in idle}
    fullest = nlargest(2, nodes, key=taken.ports_in_view)
    for node, (down, *_) in _of_nodes(RdmaPortsDown.name, nodes, missing, selection):
        if isinstance(count := node.fact(taken.PORTS), Unknown):
            own = [unknown(taken.PORTS, None, count.reason)]
        elif down.status is Status.UNKNOWN:
            own = [replace(down, fact=taken.PORTS)]
        elif (usual := whole_number(down.expected or "")) is not None:
            own = [taken.ports_down(node, usual, fullest)]
        else:
            own = [taken.cannot_tell(taken.PORTS)] if down.split else []
        yield node, taken.with_own_part(own, as_idle[node.name])


def sides_of_job(members: list[Member], blind: int, selection: Selection) -> list[Side]:
    """A job's findings, once for all members that share them. `blind` nodes may run more of its members."""
    return _sides(members, Missing(possible=blind), selection)


def _sides(members: list[Member], missing: Missing, selection: Selection) -> list[Side]:
    if len(members) == 1:
        return [Side({}, members, [Finding("peers", Status.SKIPPED, reason="no other workload of its job was seen")])]
    names = comparable_names([workload for _, workload in members if workload], selection)
    return [side for name in names for side in _compare_in_job(name, members, missing, selection)]


def _compare_in_job(name: str, members: list[Member], missing: Missing, selection: Selection) -> Iterator[Side]:
    for group in by_role(members, _BY_ROLE[name]) if name in _BY_ROLE else [members]:
        if len(group) > 1:
            yield from _compare(name, group, missing, selection)
        else:
            yield Side({}, group, [Finding(name, Status.SKIPPED, reason="no other pod of its job has its role")])


def _jobs(pools: list[Pool]) -> Iterator[tuple[list[Member], Missing]]:
    """The members of each job, and how many nodes could hide another."""
    jobs: dict[tuple[str, int | None], list[Member]] = defaultdict(list)
    pool_of = {node.name: (node, number) for number, pool in enumerate(pools) for node in (*pool.nodes, *pool.unplaced)}
    for node, number in pool_of.values():
        for workload in (workload for workload in node.workloads if not workload.planned):
            jobs[job_of(workload), None if "/" in workload.name else number].append((node, workload))
    unread: Counter[int] = Counter()
    possible: Counter[int] = Counter()
    for number, pool in enumerate(pools):
        for node in (
            node for node in (*pool.nodes, *pool.unplaced) if node.why_workloads_unknown and not node.workloads
        ):
            # Kubernetes lists a job's pods even on a node that cannot be read, so such a node most likely has none.
            (possible if node.labels and not node.unlisted else unread)[number] += 1
    for members in jobs.values():
        own = {pool_of[node.name][1] for node, _ in members}
        yield members, Missing(unread=sum(unread[each] for each in own), possible=sum(possible[each] for each in own))


def _compare(name: str, members: list[Member], missing: Missing, selection: Selection) -> list[Side]:
    in_workload = members[0][1] is not None
    too_old = Side({}, [], [Finding(name, Status.SKIPPED, reason=OLDER_THAN_FACT)])
    alike: dict[int, tuple[Fact, list[Member]]] = {}
    for node, workload in members:
        holder = workload or node
        if name not in holder.facts and is_too_new(name, node):
            too_old.members.append((node, workload))
        else:
            fact = fact_of(holder, name)
            alike.setdefault(id(fact), (fact, []))[1].append((node, workload))
    observed = observe(name, [fact for fact, _ in alike.values()], in_workload, selection)
    sides = [Side(parts, own) for parts, (_, own) in zip(observed, alike.values(), strict=True)]
    if name == SETTINGS:
        sides = [masked for side in sides for masked in _masked(side)]
    vote(name, sides, replace(missing, too_old=len(too_old.members)), in_workload)
    return [*sides, too_old]


def _masked(side: Side) -> Iterator[Side]:
    unchanged = Side(side.parts, [])
    for node, workload in side.members:
        if workload and (parts := without_own_names(side.parts, node.name, workload)) is not side.parts:
            yield Side(parts, [(node, workload)])
        else:
            unchanged.members.append((node, workload))
    if unchanged.members:
        yield unchanged
