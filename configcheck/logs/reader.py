"""Reads logs, and keeps what each process of a job said."""

import re
import sys
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from configcheck.errors import ConfigcheckError
from configcheck.logs import statements
from configcheck.logs.lines import TRIAL_FAILED, TRIAL_PASSED, Line, Scanner
from configcheck.logs.messages import Message, Role, all_messages, message_in
from configcheck.logs.record import NO_PLUGIN, OFF, Topic, without_numbers
from configcheck.logs.statements import Step
from configcheck.nccl.outcome import Transport
from configcheck.text.display import one_line

MAX_PROCESSES = 50_000
_MAX_TOPICS, _MAX_HEARD, _MAX_OPEN, _MAX_LOOSE = 150, 12, 16, 2000
ONCE_IN_A_RUN = (Topic.ADDRESS, Topic.CUDA)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?")
_NOT_OF_THE_RANK = re.compile(rf"{_TIME.pattern}\S*|\d\d:\d\d:\d\d\S*|std(?:out|err)|\x1b\[[\d;]*m|[\s\[\]\ufeff]")
_NOT_NCCLS = re.compile(
    r"""(?:\b(?!NCCL_)[A-Z][A-Z\d_]{2,}=|[\w+]+://|\{ ?["']|[\x00-\x08\x0b-\x1f\x7f]"""
    r"|(?i:[\w-]*(?:token|secret|passw(?:or)?d|credential|key|authorization)s?[\"']? ?[=:]|bearer )"
    r"|(?<![\w/+-])(?!0x)(?=[\w+-]{0,60}\d)(?:[\w+-]{0,20}[A-Za-z\d]{20})).*",
    re.DOTALL,
)
"""Where another program's text may begin: a variable, a URL, JSON, a control code, a secret's name, a long code."""
_CUT_HEADER = re.compile(r"(?<![\w.-])([\w.-]+):(?:(\d+):(?:\d+ (?:\[(?:-?\d+\] )?)?)?)?$", re.ASCII)
_REPEATED = re.compile(r"\s*\[repeated \d+x across cluster\].*")


class Heard(NamedTuple):
    """A warning, or another line that the table knows."""

    message: Message | None
    text: str
    line: int
    time: str = ""
    origin: str = ""
    """Its file, if the line has no header."""
    is_unplaced: bool = False
    """The line names no host, and could be another's."""

    @property
    def role(self) -> Role:
        return self.message.role if self.message else Role.SUSPECT


@dataclass(slots=True, eq=False)
class Process:
    origin: str
    host: str
    pid: str
    first_line: int
    label: int
    """A hash of what the launcher puts before its lines, or 0."""
    is_earlier: bool = False
    """It belongs to a run before the last one."""
    last_line: int = 0
    device: str = ""
    records: int = 0
    glued: int = 0
    """How many of its records begin inside another record."""
    told: dict[str, tuple[str, int]] = field(default_factory=dict)
    """By topic: the value, and its line."""
    heard: dict[object, Heard] = field(default_factory=dict)
    first_step: Step | None = None
    open: dict[str, tuple[Step, int]] = field(default_factory=dict)
    """The communicators in which it has not finished starting."""
    finished: tuple[str, ...] = ()
    """The IDs of the last ones in which it has."""
    begun_elsewhere: tuple[Step, ...] = ()
    """Starts that end in this file and do not begin in it, as after a log was rotated."""
    went_on_at: int = 0
    """The last line that shows it to have got over all that came before."""
    has_started: bool = False
    ended_cleanly: bool = False

    def value(self, topic: str) -> str:
        return self.told.get(topic, ("", 0))[0]

    def source(self, line: int, origin: str = "") -> str:
        return f"{origin or self.origin}:{line}"


class LooseLine(NamedTuple):
    """It names no host: NCCL's version up to 2.21, a torn warning, or a message of another library."""

    label: int
    version: str
    heard: Heard
    after: Process | None


@dataclass
class Stream:
    origin: str
    node: str
    workload: str
    processes: list[Process] = field(default_factory=list)
    loose: dict[object, LooseLine] = field(default_factory=dict)
    trial_failures: dict[str, bool] = field(default_factory=dict)
    """Each with whether a later trial passed."""
    broke_off: bool = False
    drops_repeats: bool = False
    """Ray prints a line once for all workers, so a missing line means nothing."""


class LogReader:
    """One for all logs of a job. Several threads may call `read`."""

    def __init__(self) -> None:
        self.streams: list[Stream] = []
        self._process_count = 0
        known = [row.pattern for row in all_messages() if row.info]
        self._scanner = Scanner([*statements.WANTED, *known], statements.SAMPLED)

    def read(
        self, chunks: Iterable[bytes], origin: str, node: str = "", workload: str = "", earlier: bool = False
    ) -> int:
        """Gives the number of NCCL's records that it read. If `chunks` raises, what came before is kept.

        `node` and `workload` say whose log it is. With `earlier`, it is from a run before the last one.
        """
        stream, count = Stream(origin, node, workload), 0
        self.streams.append(stream)
        running: dict[tuple[str, str], Process] = {}
        ended: dict[tuple[str, str], Process] = {}
        process = None
        try:
            for line in self._scanner.lines(chunks):
                if not line.level:
                    if line.text.startswith(TRIAL_FAILED):
                        count += 1
                        _add_trial_failure(stream, line)
                    elif line.text.startswith(TRIAL_PASSED):
                        stream.trial_failures = dict.fromkeys(stream.trial_failures, True)
                    else:
                        _add_loose(stream, line, process)
                    continue
                count += 1
                if "[repeated " in line.text:
                    stream.drops_repeats, line = True, line._replace(text=_REPEATED.sub("", line.text))
                step = statements.step_in(line.text) if " nranks " in line.text else None
                told = statements.told_by(line.text) if line.text and line.level == "INFO" and not step else {}
                if not (process := running.get(key := (line.host, line.pid))):
                    self._count_process(origin)
                elif told and _starts_again(process, told):  # In a container, each run gets the same process IDs.
                    process.is_earlier = True
                    if key not in ended or not ended[key].heard:
                        ended[key] = process
                    process = None
                if not process:
                    process = running[key] = Process(origin, *key, line.number, _hash_of(line.label), earlier)
                    process.glued += _begins_in_a_header(line, running)
                self._add(process, line, told, step)
        except Exception:
            stream.broke_off = True
            raise
        finally:
            stream.processes = [*ended.values(), *running.values()]
        return count

    def _count_process(self, origin: str) -> None:
        self._process_count += 1
        if self._process_count > MAX_PROCESSES:
            raise ConfigcheckError(f"{origin}: the logs name more than {MAX_PROCESSES} processes. Give one job's logs")

    def _add(self, process: Process, line: Line, told: statements.Told, step: Step | None) -> None:
        process.records += 1
        process.glued += "NCCL " in line.label
        process.last_line = line.number
        if len(line.device) < 4:  # Some of NCCL's threads print a number that was never set.
            process.device = line.device
        for topic, value in told.items():
            if _replaces(topic, value, process.value(topic), line) and len(process.told) < _MAX_TOPICS:
                process.told[sys.intern(str(topic))] = sys.intern(value), line.number
        if not line.text:
            return
        is_info = line.level == "INFO"
        if Topic.NETWORK in told and line.text.startswith("Using ") and not process.went_on_at:
            process.went_on_at = line.number
        if step:
            self._add_step(process, step, line.number)
        elif (message := message_in(line.text, is_info, line.place)) or not is_info:
            if message and message.of_plugin:
                process.told.setdefault(Topic.PLUGIN, (NO_PLUGIN, line.number))
            key = message or without_numbers(line.text)
            has_room = len(process.heard) < _MAX_HEARD or message
            is_new = key not in process.heard or process.heard[key].line < process.went_on_at
            if is_new and has_room and not (message and message.role is Role.HARMLESS):
                time = found[0].replace("T", " ") if (found := _TIME.search(line.label)) else ""
                process.heard[key] = Heard(message, _quote(line.text, message), line.number, time)

    def _add_step(self, process: Process, step: Step, line: int) -> None:
        process.first_step = process.first_step or step
        if step.is_start:
            if len(process.open) < _MAX_OPEN:
                process.open[step.handle] = step, line
            return
        process.has_started = True
        process.ended_cleanly |= step.is_clean_end
        process.went_on_at = process.went_on_at if step.is_clean_end else line
        # The line with the timings has no handle. It stands in where the line before it was torn.
        alike = (handle for handle, (begun, _) in process.open.items() if begun[:2] == step[:2])
        begun, _ = process.open.pop(step.handle or next(alike, ""), (step, 0))
        if begun is step and step.handle and not step.is_clean_end and len(process.begun_elsewhere) < _MAX_OPEN:
            process.begun_elsewhere += (step._replace(is_start=True),)
        if begun.id:
            process.finished = (sys.intern(begun.id), *process.finished[:_MAX_OPEN])


def _quote(text: str, message: Message | None = None) -> str:
    if message and message.role is Role.FALLBACK:  # It is never quoted, and its pattern must still match.
        return one_line(text, 500)
    return one_line(_NOT_NCCLS.sub("...", text[:400]))


def _begins_in_a_header(line: Line, known: Container[tuple[str, str]]) -> bool:
    """Then the rest of that header has become a part of the host's name."""
    if "NCCL " in line.label or not (cut := _CUT_HEADER.search(line.label)):
        return False
    pids = [cut[2]] if cut[2] else [line.host[:size] for size in range(1, 11) if line.host.isdigit()]
    return any((cut[1], pid) in known for pid in pids)


def _starts_again(process: Process, told: statements.Told) -> bool:
    repeats = any(topic in told and topic in process.told for topic in ONCE_IN_A_RUN)
    return repeats and Topic.NETWORK in process.told


def _replaces(topic: str, new: str, old: str, line: Line) -> bool:
    """The first value stays, unless a later one tells more."""
    if line.is_torn and (topic.startswith("NCCL_") or topic == Topic.NETWORK) and new not in list(Transport):
        return False
    if not old or new == old:
        return not old
    if topic == Topic.NODES:
        return int(new) > int(old)
    if line.follows_a_gap and not line.is_torn and topic not in (Topic.PLUGIN, Topic.GPU_DIRECT):
        return True
    is_cut = topic == Topic.NETWORK and new.startswith(old)
    return is_cut or (topic, old) in ((Topic.PLUGIN, NO_PLUGIN), (Topic.GPU_DIRECT, OFF))


def _add_trial_failure(stream: Stream, line: Line) -> None:
    text = one_line(line.text.replace("configcheck trial:", "the trial", 1), 600)
    if text in stream.trial_failures or len(stream.trial_failures) < _MAX_HEARD:
        stream.trial_failures[text] = False


def _add_loose(stream: Stream, line: Line, after: Process | None) -> None:
    version = match[1] if (match := re.match(statements.VERSION, line.text)) else ""
    message = None if version else message_in(line.text, False, line.place)
    if message and message.role is Role.HARMLESS:
        return
    if (version or message or line.place) and len(stream.loose) < _MAX_LOOSE * (1 if version else 2):
        label = _hash_of(line.label)
        heard = Heard(message, "" if version else _quote(line.text, message), line.number, is_unplaced=bool(line.place))
        loose = LooseLine(label, version, heard, after)
        if heard.role is Role.TIMES_OUT:  # Most ranks print it. The last one shows whether the last run failed too.
            stream.loose[message] = loose
        else:
            stream.loose.setdefault((label, version, after) if version else (label, message), loose)


@lru_cache(maxsize=1024)
def _hash_of(label: str) -> int:
    return hash(_NOT_OF_THE_RANK.sub("", label))
