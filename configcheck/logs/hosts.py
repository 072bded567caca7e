"""Sorts out the processes of the logs: which host names are real, which run each is of, and whose a loose line is."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from configcheck.logs.messages import Role
from configcheck.logs.reader import ONCE_IN_A_RUN, Heard, LooseLine, Process, Stream
from configcheck.logs.record import Topic
from configcheck.nccl.outcome import Transport

_FEW = 2
"""A name that was made by tearing is in at most this many records of a process."""
_NUMBER = re.compile(r"-?[\d.]+")


def sort_out(streams: Sequence[Stream]) -> None:
    _mend_names(streams)
    for stream in streams:
        _mark_earlier_runs(stream.processes)
    everyone = [process for stream in streams for process in stream.processes]
    for stream in streams:
        # libibverbs writes to stderr, which Slurm may put in another file than NCCL's lines.
        _give_out_loose_lines(stream, stream.processes or ([] if stream.node else everyone))


def _mend_names(streams: Sequence[Stream]) -> None:
    """Where two writers meet, a host's name gains letters at its start, or loses some there or in its middle."""
    everyone = [process for stream in streams for process in stream.processes]
    clean: Counter[str] = Counter()
    for process in everyone:
        clean[process.host] += process.records - process.glued
    most: Counter[tuple[str, str]] = Counter()
    for process in everyone:
        most[process.host, process.pid] = max(most[process.host, process.pid], process.records)
    real = {host for (host, _), count in most.items() if count > _FEW and clean[host]}
    longer = defaultdict(list)
    for host in clean:
        for ending in filter(clean.__contains__, _endings(host)):
            longer[ending].append(host)
    by_name = {(process.host, process.pid): process for process in everyone}
    for stream in streams:
        kept, by_pid = [], defaultdict[str, list[str]](list)
        for process in stream.processes:
            by_pid[process.pid] += [process.host] if process.host in real else []
        own = {(process.host, process.pid): process for process in stream.processes}
        for process in sorted(stream.processes, key=lambda each: len(each.host)):  # An ending is mended first.
            names = _without_text_before(process, own)
            if not names and process.host not in real:
                names = _names_for(process, clean, real, by_name, longer[process.host])
            if not names and process.host not in real and not process.heard:
                names = [host for host in by_pid[process.pid] if _lacks_the_middle(process.host, host)]
            if len(names) == 1:
                process.host = names[0]
            if len(names) == 1 or (not names and (clean[process.host] or process.records > _FEW)):
                kept.append(process)
            else:
                for heard in process.heard.values():
                    loose = LooseLine(process.label, "", heard._replace(is_unplaced=True), None)
                    stream.loose.setdefault((process.label, heard.message), loose)
        stream.processes = _merged(kept)


def _without_text_before(process: Process, own: dict[tuple[str, str], Process]) -> list[str]:
    """A program can end many lines alike and with no line feed, as nccl-tests does in its table."""
    for ending in _endings(process.host):
        if (other := own.get((ending, process.pid))) and _agree(process, other):
            starts = [each for each in (process, other) if any(topic in each.told for topic in ONCE_IN_A_RUN)]
            is_number = _NUMBER.fullmatch(process.host.removesuffix(ending)) and ending[0].isalpha()
            if starts == [other] or (is_number and not starts):
                return [other.host]
    return []


def _agree(process: Process, other: Process) -> bool:
    return all(other.value(topic) in ("", value) for topic, (value, _) in process.told.items())


def _names_for(
    process: Process,
    clean: Counter[str],
    real: set[str],
    by_name: dict[tuple[str, str], Process],
    longer: list[str],
) -> list[str]:
    """The hosts that the name may be a damaged form of."""
    name = process.host

    def may_be(other: Process | None) -> bool:
        if not other or other.host == name or clean[other.host] < max(clean[name], 1) + (not process.glued):
            return False
        return _agree(process, other)

    for ending in _endings(name):
        if (other := by_name.get((ending, process.pid))) and may_be(other):
            return [other.host]  # The ending may be a damaged name too, which has been mended.
        is_glued = not clean[name] and clean[ending]
        if is_glued or (process.records == 1 and _is_odd(name, ending, real)):
            return [ending]
    return [host for host in longer if may_be(by_name.get((host, process.pid)))]


def _lacks_the_middle(name: str, whole: str) -> bool:
    """Real names such as node1 and node101 differ in fewer letters."""
    cuts = range(1, len(name) + 1) if len(whole) - len(name) >= 4 else ()
    return any(whole.startswith(name[:at]) and whole.endswith(name[at:]) for at in cuts)


def _endings(name: str) -> list[str]:
    return [name[at:] for at in range(1, len(name))]


def _is_odd(name: str, ending: str, real: set[str]) -> bool:
    """NCCL cuts a host's name at the first dot, so what stands before a dot and a real name is other text."""
    return ending in real and name.removesuffix(ending).endswith(".")


def _merged(processes: list[Process]) -> list[Process]:
    merged: dict[tuple[str, str, bool], Process] = {}
    for process in sorted(processes, key=lambda each: -each.records):
        process.host = process.host.strip(".").partition(".")[0] or process.host
        whole = merged.setdefault((process.host, process.pid, process.is_earlier), process)
        if whole is not process:
            whole.told = process.told | whole.told
            whole.heard = process.heard | whole.heard
            if process.has_started:  # Which start the torn line ended is not known.
                whole.has_started, whole.open = True, {}
            whole.first_step = whole.first_step or process.first_step
    return sorted(merged.values(), key=lambda each: each.first_line)


def _mark_earlier_runs(processes: list[Process]) -> None:
    """A process is of an earlier run if another took its GPU and its rank after its last line."""
    newest: dict[tuple[str, str, object], int] = {}
    for process in processes:
        if process.went_on_at:
            for rank in (process.first_step.rank if process.first_step else None, "any"):
                newest[process.host, process.device, rank] = process.first_line
    for process in processes:
        rank = process.first_step.rank if process.first_step else "any"
        process.is_earlier |= newest.get((process.host, process.device, rank), 0) > process.last_line
    # The rest of its communicator ended with it, also on hosts that the next run does not use.
    replaced = {(each.host, each.device) for each in processes if each.is_earlier}
    ids = [(each, each.first_step.id) for each in processes if each.first_step and each.first_step.id]
    again = {identity for each, identity in ids if not each.is_earlier and (each.host, each.device) in replaced}
    ended = {identity for each, identity in ids if each.is_earlier} - again
    for process, identity in ids:
        process.is_earlier |= identity in ended


def _give_out_loose_lines(stream: Stream, processes: list[Process]) -> None:
    by_label = defaultdict(list)
    for process in processes if stream.loose else ():
        by_label[process.label].append(process)
    has_one_version = len({line.version for line in stream.loose.values()} - {""}) == 1
    for line in stream.loose.values():
        candidates = by_label.get(line.label) or processes
        if line.version and stream.processes:
            for process in _printers_of_version(line, candidates, has_one_version):
                process.told.setdefault(Topic.VERSION, (line.version, line.heard.line))
        elif not line.version:
            is_unplaced = line.heard.is_unplaced or not _on_one_host(candidates)
            heard = line.heard._replace(origin=stream.origin, is_unplaced=is_unplaced)
            for process in _hearers(candidates, heard):
                process.heard.setdefault(heard.message, heard)


def _printers_of_version(line: LooseLine, candidates: list[Process], is_only_version: bool) -> list[Process]:
    """Rank 0 prints it. The other ranks' releases stay unknown."""
    if is_only_version:
        if _on_one_host(candidates):
            return candidates
        if first := [each for each in candidates if each.first_step and each.first_step.rank == 0]:
            return first
    begun = [each for each in candidates if each.first_line <= line.heard.line]
    return [line.after] if line.after and line.after in candidates else (begun[-1:] or candidates[:1])


def _hearers(candidates: list[Process], loose: Heard) -> list[Process]:
    """Among several hosts, it is given to those whose own lines show trouble."""
    if loose.role is Role.FALLBACK:
        return [each for each in candidates if each.value(Topic.NETWORK) in ("", Transport.SOCKET)]
    if loose.role is Role.TIMES_OUT:
        begun = [each for each in candidates if each.origin != loose.origin or each.first_line < loose.line]
        candidates = begun or candidates
    failed = [each for each in candidates if any(heard.role is Role.FAILS for heard in each.heard.values())]
    return failed or candidates


def _on_one_host(processes: list[Process]) -> bool:
    return len({process.host for process in processes}) == 1
