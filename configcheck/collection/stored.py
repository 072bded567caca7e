"""Reads what `--from` and `--against` name, as one snapshot. Files are told apart by their content."""

import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from configcheck.collection.targets import Stored
from configcheck.errors import ConfigcheckError
from configcheck.model.facts import Found
from configcheck.model.observations import LOG
from configcheck.model.snapshot import NodeSnapshot, Snapshot
from configcheck.model.snapshot_file import MAX_SNAPSHOT_BYTES, parse_snapshot
from configcheck.probe.saved import is_probe_output
from configcheck.text.files import MIB, chunks_of, joined, refuse_above
from configcheck.text.times import seconds_of

if TYPE_CHECKING:
    from configcheck.logs.reader import LogReader

log = logging.getLogger(__name__)

_OUR_START = re.compile(
    r'[\s\ufeff]*\{\s*(("schemaVersion":\s*\d+,\s*)?"configcheckVersion"|"nodes":\s*\[\s*\{[^{}]*"facts":)'
)
_PART_OF_OURS = re.compile(r'"(configcheckVersion|facts|workloads)":\s*["{\[]|^@\w+[:+=]', re.MULTILINE)
_SNAPSHOT_START = re.compile(r'[\s\ufeff]*\{.*?"(schemaVersion"\s*:|nodes"\s*:\s*\[)', re.DOTALL)
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\{|\[\s*[\[\]{"])')
_NCCL_RECORD = re.compile(r"\d\] (\S+ ){0,2}NCCL (INFO|WARN) ")
_PACKED = (".bz2", ".lz4", ".xz", ".zip", ".zst")
"""Told by the name, because a checkpoint beside the logs is a zip file too."""
_WHAT_TO_GIVE = "Give a snapshot, or the output of configcheck probe's script, or a job's log with NCCL_DEBUG=INFO"


def read_stored(stored: Stored) -> Snapshot:
    """Several files give all their nodes, with the time of the oldest. Logs are joined to the nodes that they name."""
    given = stored if isinstance(stored, Sequence) and not isinstance(stored, str) else [stored]
    if not given:
        raise ConfigcheckError("the list of snapshots is empty")
    files, snapshots, origins = _Files(), [], dict[str, str]()
    for origin, snapshot in (found for each in given for found in files.snapshots_in(each)):
        names = [node.name for node in snapshot.nodes]
        if twice := next((name for name in names if name in origins), None):
            raise ConfigcheckError(f'node "{twice}" is in both {origins[twice]} and {origin}; give only one of them')
        origins |= dict.fromkeys(names, origin)
        snapshots.append(snapshot)
    time = min((snapshot.time for snapshot in snapshots), key=lambda time: seconds_of(time) or float("inf"), default="")
    notes = list(dict.fromkeys(note for snapshot in snapshots for note in snapshot.notes))
    return files.with_logs(Snapshot([node for snapshot in snapshots for node in snapshot.nodes], time, notes=notes))


class _Files:
    def __init__(self) -> None:
        self._has_logs = False
        self._kinds: dict[str, set[tuple[bool, str]]] = defaultdict(set)
        """By folder: whether a file there is a log or else a snapshot, and its name's ending."""
        self._unusable: dict[str, str] = {}
        """Files that are nothing which we read, each with the error that it is if no file is a log."""

    @cached_property
    def _reader(self) -> "LogReader":
        from configcheck.logs.reader import LogReader

        return LogReader()

    def snapshots_in(self, given: Snapshot | str | os.PathLike[str]) -> Iterator[tuple[str, Snapshot]]:
        if isinstance(given, Snapshot):
            yield "a Snapshot object", given
            return
        path = os.fspath(given)
        for file in _files_under(path) if path != "-" and os.path.isdir(path) else [path]:
            snapshot = self._read(file)
            if file not in self._unusable:
                self._kinds[os.path.dirname(file)].add((not snapshot, os.path.splitext(file)[1]))
            if snapshot:
                yield file, snapshot

    def with_logs(self, snapshot: Snapshot) -> Snapshot:
        """A job's stderr may lie beside its logs. Beside snapshots, an odd file may be a node that failed."""
        for path, error in self._unusable.items():
            beside = self._kinds[os.path.dirname(path)]
            is_among_snapshots = beside and not any(is_log for is_log, _ in beside)
            if not self._has_logs or is_among_snapshots or (False, os.path.splitext(path)[1]) in beside:
                raise ConfigcheckError(error)
        if not self._has_logs:
            return snapshot
        from configcheck.logs.joining import with_logs

        if not (snapshot := with_logs(snapshot, self._reader)).nodes:
            if not any(note.is_fault for note in snapshot.notes):
                raise ConfigcheckError(f"no whole line of NCCL's names a host. {_WHAT_TO_GIVE}")
            snapshot.nodes = [NodeSnapshot("trial", facts={LOG: Found("it failed before NCCL started")})]
        return snapshot

    def _read(self, path: str) -> Snapshot | None:
        """Only a log is streamed. It can have any size."""
        rest, head = chunks_of(path), b""
        while len(head) < MIB and (chunk := next(rest, None)) is not None:
            head += chunk
        whole: Iterator[bytes] = chain([head], rest)
        text = head[: 2 * MIB].decode(json.detect_encoding(head), "replace")
        is_probes = is_probe_output(head)
        marked: list[bytes] = []
        if not is_probes and not _is_snapshot(text):
            if "\0" in text and not _has_record(text):
                whole = _up_to_a_record(whole, path)
            is_log = self._reader.read(_watched_for_probes(whole, marked), "stdin" if path == "-" else path)
            self._has_logs |= bool(is_log)
            if not marked:
                if path.lower().endswith(_PACKED) and (not is_log or "\0" in text):
                    raise ConfigcheckError(f"{path}: it is packed, and only gzip is read; unpack it, or leave it out")
                if not is_log and _PART_OF_OURS.search(text):  # What is left of a snapshot, or of a probe's output.
                    raise ConfigcheckError(_why_unusable(head, path))
                if not is_log:
                    self._unusable[path] = _why_unusable(head, path)
                return None
            if not os.path.isfile(path):
                raise ConfigcheckError(f"{path}: a probe's output follows much other text. Save it all to a file first")
            whole, is_probes = chunks_of(path), True
        refuse_above(MAX_SNAPSHOT_BYTES, os.path.getsize(path) if os.path.isfile(path) else 0, path)
        is_packed = os.path.isfile(path) and os.path.getsize(path) < len(head)
        data = joined(whole, MAX_SNAPSHOT_BYTES, f"{path}, unpacked" if is_packed else path)
        if not is_probes:
            return parse_snapshot(data, path)
        from configcheck.parsers.saved_probe import parse_probe_output

        if not marked and (
            _has_record(text) or b"] NCCL INFO " in data
        ):  # A batch script ran the probe and then the job.
            self._has_logs |= bool(self._reader.read([data], path))
        return parse_probe_output(data, path)


def _watched_for_probes(chunks: Iterator[bytes], marked: list[bytes]) -> Iterator[bytes]:
    """A batch script may run the job first, and then the probe."""
    tail = b""
    for chunk in chunks:
        if not marked and (b"@" in chunk or b"@" in tail) and is_probe_output(both := tail + chunk):
            marked.append(both)
        tail = chunk[-100:]
        yield chunk


def _up_to_a_record(chunks: Iterator[bytes], path: str) -> Iterator[bytes]:
    """A log that was cut while it was written starts with zeros. But /dev/zero has no end."""
    size = 0
    for chunk in chunks:
        yield chunk
        if b" NCCL " in chunk:
            break
        refuse_above(MAX_SNAPSHOT_BYTES, size := size + len(chunk), f"{path}, which is not text")
    yield from chunks


def _is_snapshot(text: str) -> bool:
    """A log of JSON lines can have any keys, and a snapshot of logs can quote a record."""
    return bool(_OUR_START.match(text) or (_SNAPSHOT_START.match(text) and not _has_record(text)))


def _has_record(text: str) -> bool:
    return (" NCCL INFO " in text or " NCCL WARN " in text) and bool(_NCCL_RECORD.search(text))


def _why_unusable(head: bytes, path: str) -> str:
    """For what looks like JSON, or is no text, the snapshot reader says best what is wrong."""
    problem = f"{path}: it is no snapshot, and has no line of NCCL's"
    if len(head) < MIB and (not head.strip() or b"\0" in head or _JSON_START.match(head)):
        try:
            parse_snapshot(head, path)
        except ConfigcheckError as error:
            problem = str(error)
    return f"{problem}. {_WHAT_TO_GIVE}"


def _files_under(folder: str) -> Iterator[str]:
    """Any file may be the one node that is wrong, so none is left out without a word."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise ConfigcheckError(f"{folder}: cannot read it: {error.strerror}") from None
    if all(name.startswith(".") for name in names):
        raise ConfigcheckError(f"{folder}: the folder has no file to read")
    for name in names:
        path = os.path.join(folder, name)
        if name.startswith("."):  # Such as .git, .DS_Store, or the second copy of each file in a ConfigMap's volume.
            log.warning("%s is hidden, so it was not read", path)
        elif os.path.isdir(path):
            yield from _files_under(path)
        elif os.path.isfile(path):
            yield path
        else:  # Opening a pipe could wait for ever.
            raise ConfigcheckError(f"{path}: cannot read it: it is a broken link, or not a regular file")
