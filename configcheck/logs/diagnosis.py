"""Names the faults of one run, and tells the first from those that follow from it on other ranks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from configcheck.logs.messages import Role, all_messages
from configcheck.logs.reader import Heard, Process
from configcheck.logs.record import Fault, Topic, Weight
from configcheck.nccl.outcome import Transport
from configcheck.selectors import hostlist
from configcheck.text.display import listed

_WEIGHTS = {
    Role.FAILS: Weight.FAILS,
    Role.LOSES_PEER: Weight.LOST_PEER,
    Role.STALLS: Weight.UNFINISHED,
    Role.ECHO: Weight.SUSPECT,
    Role.TIMES_OUT: Weight.SUSPECT,
    Role.SUSPECT: Weight.SUSPECT,
    Role.WARNS: Weight.MAY_HURT,
}
_EFFECTS = (Weight.LOST_PEER, Weight.UNFINISHED)
_PEER = re.compile(r"(?:peer|[Cc]onnect to|from|to) (?:::ffff:)?([\w.:%-]+)<\d+>")
_LOCAL_INTERFACE = re.compile(r"lo|docker\d+|virbr\d+")
_UNKNOWN_WARNING = "NCCL printed a warning that configcheck does not know"
_UNKNOWN_FIX = "Look it up in NCCL's source and in its troubleshooting guide."
_TCP_FIX = (
    "Unset NCCL_NET if it is Socket. If the nodes have RDMA or EFA, configcheck explain on a live rank shows why."
)
_LIMIT = 100


class _Found(NamedTuple):
    process: Process
    fault: Fault
    line: int
    time: str = ""
    is_echo: bool = False
    is_first: bool = False
    """Whatever its line, the others of its weight wait for it."""


def diagnose(run: Sequence[Process], may_lack_lines: bool) -> Iterator[tuple[Process, Fault]]:
    found = [each for process in run for each in _of_messages(process)]
    found = [*_with_other_ends(found, run), *_of_networks(run)]
    if not may_lack_lines:
        failed = {each.process for each in found if each.fault.weight in (Weight.FAILS, Weight.LOST_PEER)}
        found += (each for each in _unfinished(run) if each.process not in failed)
    is_timed = all(each.time for each in found if each.fault.quote)
    found.sort(key=lambda each: (not each.is_first, each.time if is_timed else "", each.line))
    has_cause = any(each.fault.weight is Weight.FAILS for each in found)
    has_lost = any(each.fault.weight in _EFFECTS and each.fault.quote for each in found)
    for order, (process, fault, line, _, is_echo, _) in enumerate(found):
        is_effect = fault.weight in _EFFECTS
        if (has_cause and is_effect) or (is_echo and (has_cause or has_lost)):
            fault = replace(fault, weight=Weight.FOLLOWS, fix="Fix the first fault, which another finding names.")
        yield (
            process,
            replace(fault, source=fault.source or process.source(line), order=order, is_earlier=process.is_earlier),
        )


def cause_of_fallback(process: Process, of_plugin: bool = False) -> tuple[str, str, str] | None:
    """Why it has no fast network, the fix, and the source. The table has the most telling causes first."""
    heard = {each.message: each for each in process.heard.values()}
    for row in all_messages():
        if row.role is Role.FALLBACK and row in heard and (row.of_plugin or not of_plugin):
            return _filled(row.means, heard[row]), row.fix, process.source(heard[row].line, heard[row].origin)
    return None


def _filled(means: str, heard: Heard) -> str:
    match = re.match(heard.message.pattern, heard.text) if heard.message else None
    return means.format_map(defaultdict(str, match.groupdict("") if match else {}))


def _of_messages(process: Process) -> Iterator[_Found]:
    """Only a process's first failure counts. What it prints after that comes from the same fault."""
    has_failed = has_stalled = False
    in_order = sorted(process.heard.values(), key=lambda each: (each.role is Role.ECHO, each.line))
    for heard in in_order:
        role, row = heard.role, heard.message
        went_on = not heard.origin and heard.line < process.went_on_at
        if went_on and role in (Role.STALLS, Role.ECHO):
            continue
        if went_on and role in (Role.FAILS, Role.LOSES_PEER):
            role = Role.SUSPECT  # NCCL also warns when it only tries whether something works.
        is_failure = role in (Role.FAILS, Role.LOSES_PEER, Role.ECHO)
        if role not in _WEIGHTS or (is_failure and has_failed):
            continue
        if role in (Role.LOSES_PEER, Role.STALLS, Role.ECHO) and process.ended_cleanly:
            continue  # Ranks do not all end at the same moment.
        is_echo = role in (Role.ECHO, Role.TIMES_OUT) or (not row and (has_failed or has_stalled))
        if not heard.is_unplaced:  # Another host's failure must not hide this one's.
            has_failed, has_stalled = has_failed or is_failure, has_stalled or role is Role.STALLS
        text, fix = (_filled(row.means, heard), row.fix) if row else (_UNKNOWN_WARNING, _UNKNOWN_FIX)
        if row and row.after_fallback and (cause := cause_of_fallback(process)):
            text, fix = f"{text}: {cause[0]}", f"{cause[1]} {fix}"
        weight = _WEIGHTS[role]
        if heard.is_unplaced:
            text, weight = f"{text} (the line names no host)", Weight.SUSPECT if is_failure else weight
        source = process.source(heard.line, heard.origin)
        fault = Fault(weight, text, fix, heard.text, source, is_known=bool(row))
        yield _Found(process, fault, heard.line, heard.time, is_echo=is_echo)


def _with_other_ends(found: list[_Found], run: Sequence[Process]) -> list[_Found]:
    """Of the peers that others lost, those that lost nobody themselves went first."""
    lost = [each for each in found if each.fault.weight is Weight.LOST_PEER]
    owners = defaultdict(set)
    for process in run:
        owners[process.value(Topic.ADDRESS)].add(process.host)
        owners[process.host].add(process.host)

    def host_of(peer: str) -> str:
        hosts = owners.get(peer) or owners.get(peer.partition(".")[0], set())
        return next(iter(hosts)) if len(hosts) == 1 else peer

    named = Counter(host_of(match[1]) for each in lost if (match := _PEER.search(each.fault.quote)))
    silent = named.keys() - {each.process.host for each in lost}
    if not (ends := silent or [host for host, _ in named.most_common(1)]):
        return found
    end = f". The other end is {hostlist.readable(ends, _LIMIT)}"
    return [
        each._replace(fault=replace(each.fault, text=each.fault.text + end))
        if each.fault.weight is Weight.LOST_PEER
        else each
        for each in found
    ]


def _of_networks(run: Sequence[Process]) -> Iterator[_Found]:
    """Faults that only a job on several nodes has."""
    if not (spanning := _spanning(run)):
        return
    fast = sorted({process.value(Topic.NETWORK) for process in spanning} - {"", Transport.SOCKET})
    for process in spanning:
        if _LOCAL_INTERFACE.fullmatch(name := process.value(Topic.INTERFACE)):
            text = f"NCCL chose the interface {name}, which other nodes cannot reach"
            fix = "Set NCCL_SOCKET_IFNAME to the interface that joins the nodes."
            yield _Found(process, Fault(Weight.SUSPECT, text, fix), process.told[Topic.INTERFACE][1])
        if process.value(Topic.NETWORK) != Transport.SOCKET:
            continue
        why, fix, source = cause_of_fallback(process) or ("", _TCP_FIX, "")
        text = "NCCL uses TCP (Socket)" + (f", because {why}" if why else "")
        if fast:
            fault = Fault(Weight.FAILS, f"{text}. Other ranks use {listed(fast)}, and the two cannot connect", fix)
        elif "NCCL_IB_HCA" in process.told:
            fault = Fault(Weight.LOSES_NETWORK, f"{text}, though NCCL_IB_HCA asks for RDMA", fix)
        else:
            fault = Fault(Weight.MAY_HURT, text, fix)
        yield _Found(process, replace(fault, source=source, is_on_tcp=True), process.told[Topic.NETWORK][1])


def _spanning(run: Sequence[Process]) -> list[Process]:
    """Where NCCL does not print the number of nodes, the logs' own hosts or a channel over the network tell."""
    several = len({process.host for process in run}) > 1
    by_host: dict[str, bool] = {}
    for process in run:
        if nodes := process.value(Topic.NODES):
            by_host[process.host] = by_host.get(process.host, False) or nodes != "1"
    on_channels = {process.host for process in run if Topic.GPU_DIRECT in process.told}
    return [
        process
        for process in run
        if by_host.get(process.host, process.host in on_channels or (several and not _is_alone(process)))
    ]


def _is_alone(process: Process) -> bool:
    return bool(process.first_step and process.first_step.size == 1)


def _unfinished(run: Sequence[Process]) -> Iterator[_Found]:
    finished = {identity for process in run for identity in process.finished}
    ends_in = {(each.host, each.pid, step): each.origin for each in run for step in each.begun_elsewhere}
    waiting = defaultdict(list)
    for process in run:
        for step, line in process.open.values():
            if ends_in.get((process.host, process.pid, step), process.origin) == process.origin:
                waiting[step.id, step.size].append((process, step.rank, line))
    for (identity, size), members in waiting.items():
        ranks = {rank for _, rank, _ in members}
        text = f"{_ranks(ranks)} of {size} never finished starting NCCL, or the log ends there"
        fix = "Check that the nodes reach each other on NCCL's interface, and that no firewall is between them."
        if identity in finished:
            fix = "Other ranks finished. Look at what this process printed last, and whether it was killed."
        elif identity and len(ranks) < size:
            missing = _ranks(set(range(min(size, len(ranks) + 100_000))) - ranks)
            text = (
                f"these logs do not show {missing} of {size} joining, so {_ranks(ranks)} never finished starting NCCL"
            )
            fix = "Give the missing ranks' logs too. Look at whether they ran at all, and at what they printed last."
            yield from _left_behind(run, f"NCCL never got as far as joining the others, who waited for {missing}")
        yield from (_Found(process, Fault(Weight.UNFINISHED, text, fix), line) for process, _, line in members)


def _left_behind(run: Sequence[Process], text: str) -> Iterator[_Found]:
    """The hosts that have lines, and no rank that began to join."""
    begun = {process.host for process in run if process.first_step}
    fix = "Look at what this host's ranks printed last, and whether they were killed."
    for process in run:
        if process.host not in begun:
            yield _Found(process, Fault(Weight.UNFINISHED, text, fix), process.last_line, is_first=True)


def _ranks(ranks: Set[int]) -> str:
    folded = hostlist.fold(map(str, ranks)).strip("[]")
    shown = folded if len(folded) <= _LIMIT else f"{folded[:_LIMIT].rpartition(',')[0]} and more"
    return f"rank{'s' if len(ranks) > 1 else ''} {shown}"
