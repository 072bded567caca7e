"""Passes over the records of a large log that can tell nothing new. Each host is heard on everything that it says."""

import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse

BEFORE = 700
"""How far a record can reach before the word NCCL."""
_RUN_BEGINS = ("Bootstrap: Using", "Bootstrap : Using", "cudaDriverVersion")
_RAW_RUN_BEGINS = tuple(f"NCCL INFO {text}".encode() for text in _RUN_BEGINS)
_REPEATS, _MAX_SEEN = 5000, 100_000
_BEGINS = re.compile("|".join([*_RUN_BEGINS, "Init START"]).encode())
_LONG_NUMBER = re.compile(rb"(?<![\w.])(?=[\w.]{3})[A-Za-z_.]*+\d[\w.]*")
_TIME = re.compile(rb"\[20\d\d-[\d :.-]{14,24}\] ")
_WAY = re.compile(rb" via NET[\w \\/().-]{0,80}")
_INFO, _VERSION = b"Iv"


def _start_of_header(data: bytes, at: int) -> int:
    first = at - BEFORE if at > BEFORE else 0
    first = data.rfind(b"\n", first, at) + 1 or first
    device = data.rfind(b" [", first, at)
    return (device > 3 and data.rfind(b" ", first, device - 3) + 1) or first


class Repeats:
    """A process's warning is passed over if it printed the same before, and no INFO record was read since.

    INFO records are passed over only while the log goes round in a circle. Real runs do not: each has its own IDs.
    """

    def __init__(self) -> None:
        self.has_circled = False
        self._known: set[bytes] = set()
        self._in_a_row = 0
        self._circle: set[bytes] | None = None
        self._warnings: set[bytes] = set()
        self._lines: set[bytes] = set()
        """The whole lines of records that were passed over, less NCCL's time."""
        self._has_times = False

    def new_in(self, data: bytes, start: int, end: int, wanted: re.Pattern[bytes]) -> Iterator[int]:
        if self._lines and data[end - 1 : end] == b"\n":  # A quick test of the whole block.
            lines = (_TIME.sub(b"", data[start:end]) if self._has_times else data[start:end]).split(b"\n")
            if not wanted.search(b"\n".join(filterfalse(self._lines.__contains__, lines))):
                return
        for match in wanted.finditer(data, start):
            at, stop = match.start(), match.end("text")
            if at >= end:
                return
            first, kind = _start_of_header(data, at), data[at + 5]
            record = data[first:stop]
            if kind == _VERSION or (self._is_news(record) if kind == _INFO else self._is_new(record, at - first)):
                yield at
            elif len(self._lines) < _MAX_SEEN and data[stop : stop + 1] == b"\n":
                label = data[data.rfind(b"\n", 0, at) + 1 : first]
                if len(label) < 100 and b"NCCL" not in label and record.count(b"NCCL ") <= 1 + (b"O NCCL v" in record):
                    timeless = _TIME.sub(b"", label)
                    self._has_times |= timeless != label
                    self._lines.add(timeless + record)

    def _is_news(self, record: bytes) -> bool:
        if self._circle is not None and record in self._circle:
            return False
        if record not in self._known:
            self._circle, self._in_a_row = None, 0
            if len(self._known) < _MAX_SEEN:
                self._known.add(record)
        elif self._circle is not None:
            self._circle.add(record)
        else:
            self._in_a_row += 1
            if self._in_a_row > _REPEATS + len(self._known):
                # What has begun by now must still be seen to end.
                self._circle, self.has_circled = set(filter(_BEGINS.search, self._known)), True
        if self._warnings or self._circle is None:
            self._warnings.clear()
            self._lines.clear()
        return True

    def _is_new(self, warning: bytes, header: int) -> bool:
        if warning in self._warnings:
            return False
        kind = warning[:header] + _LONG_NUMBER.sub(b"\0", warning[header:])
        is_new = kind not in self._warnings
        if len(self._warnings) < _MAX_SEEN:
            self._warnings.update((kind, warning) if is_new else ())
        return is_new


class Channels:
    """Finds the channels between nodes, until each host has shown one with GPUDirect RDMA in its last run."""

    def __init__(self) -> None:
        self._hosts: set[str] = set()
        self._with_any: set[str] = set()
        self._with_direct: set[str] = set()
        self._seen: set[tuple[bytes, bool]] = set()

    def note(self, host: str, text: str) -> None:
        self._hosts.add(host)
        if text.startswith(_RUN_BEGINS):
            self._with_any.discard(host)
            self._with_direct.discard(host)
            self._seen.clear()
        elif " via NET/" in text:
            self._with_any.add(host)
            if "/GDRDMA" in text:
                self._with_direct.add(host)

    def new_in(self, data: bytes, start: int, end: int, others: Iterable[int]) -> Iterator[int]:
        """`others` is where the block's other records are."""
        begins = not self._hosts or any(data.startswith(_RAW_RUN_BEGINS, at) for at in others)
        lacks_direct = len(self._with_direct) < len(self._hosts)
        if not (begins or len(self._with_any) < len(self._hosts) or (lacks_direct and b"GDRDMA" in data)):
            return
        for way in _WAY.finditer(data, start) if b" via NET" in data else ():
            if start <= (at := data.rfind(b"NCCL INFO ", max(way.start() - 150, 0), way.start())) < end:
                key = data[_start_of_header(data, at) : at], b"GDRDMA" in way[0]
                if begins or key not in self._seen:
                    if len(self._seen) < _MAX_SEEN:
                        self._seen.add(key)
                    yield at
