"""Finds NCCL's records in a stream of bytes. Nothing else of the stream leaves this file.

A record is `HOST:PID:TID [DEV] NCCL INFO text`, with `FILE:LINE` before `NCCL WARN`. Launchers put text before it, and
log shippers wrap it in JSON.
"""

import codecs
import heapq
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

_BEFORE, _LENGTH = 700, 2200
"""How far a record can reach on each side of the word NCCL. NCCL cuts its own lines at 2,048 bytes."""
_BLOCK = 1 << 20
_READ_IN_FULL, _SAMPLE = 30_000, 100
"""Most records tell only that a rank is alive, or repeat a channel's way. Of those we read the first few thousand of a
job, and then a sample of each block."""

_HEADER = re.compile(r"(.*)(?<![\w.-])([\w.-]{1,253}):(\d{1,10}):\d+ +\[(-?\d{1,4})\]", re.ASCII)
_NEXT_HEADER = re.compile(r"(?<![\w.-])[\w.-]*:\d+:\d+ \[-?\d+\]", re.ASCII)
_COLOUR = re.compile(r"(?:\x1b|#033)?\[[\d;]{0,12}m|#01[25]")
_QUOTE_OR_ESCAPE = re.compile(r'"|\\.')
_REST_OF_STRING = re.compile(r'(?:[^"\\]|\\[^nr])*')
_OTHER_LIBRARIES = (b"libibverbs: ", b"libfabric:", b"Libfabric EFA provider is operating")


class Line(NamedTuple):
    number: int
    level: str
    """INFO, WARN or ATTN. Empty for a line with no header, such as one of libibverbs."""
    text: str
    """Empty if it tells only that the process is there."""
    label: str
    """What stands before it. It may be anyone's text, so it must not be kept."""
    host: str = ""
    pid: str = ""
    device: str = ""
    is_torn: bool = False
    """Another record begins before this one has ended."""


class Scanner:
    """`wanted` are patterns for the texts of INFO records that are always read, and `sampled` for the others."""

    def __init__(self, wanted: Sequence[str], sampled: Sequence[str]) -> None:
        def either(patterns: Sequence[str]) -> str:
            return re.sub(r"(?<!\\)\((?!\?)|\(\?P<\w+>", "(?:", "|".join(patterns))

        start = r"NCCL (?:version \d|WARN |ATTN |INFO "
        self._lean = re.compile(rf"{start}(?={either(wanted)}))".encode())
        self._full = re.compile(rf"{start}(?:(?={either([*wanted, *sampled])})|(?P<other>)))".encode())
        self._allowance = _READ_IN_FULL

    def lines(self, chunks: Iterable[bytes]) -> Iterator[Line]:
        kept, start, number = b"", 0, 1
        for block in chain(_blocks(_as_utf8(chunks)), [b"\n"]):
            data = kept + block
            end = max(data.rfind(b"\n", start) + 1, len(data) - _LENGTH, start)
            counted = start
            for at, tells in heapq.merge(self._records(data, start, end), *_of_other_libraries(data, start, end)):
                number += data.count(b"\n", counted, at)
                counted = at
                if line := _line_at(data, at, number, tells):
                    yield line
            number += data.count(b"\n", counted, end)
            start = min(end, _BEFORE)
            kept = data[end - start :]

    def _records(self, data: bytes, start: int, end: int) -> Iterator[tuple[int, bool]]:
        """Where each begins, and whether its text matters."""
        self._allowance = max(self._allowance, 0)
        left = self._allowance + _SAMPLE
        for match in self._full.finditer(data, start):
            if match.start() >= end:
                return
            yield match.start(), match["other"] is None
            self._allowance -= 1
            if not (left := left - 1):
                rest = (each.start() for each in self._lean.finditer(data, match.end()))
                yield from ((at, True) for at in rest if at < end)
                return


def _of_other_libraries(data: bytes, start: int, end: int) -> list[list[tuple[int, bool]]]:
    found = []
    for mark in _OTHER_LIBRARIES:
        places, at = list[tuple[int, bool]](), start
        while 0 <= (at := data.find(mark, at)) < end and len(places) < 10 * _SAMPLE:
            places.append((at, True))
            at += len(mark)
        found += [places] if places else []
    return found


def _line_at(data: bytes, at: int, number: int, tells: bool) -> Line | None:
    first = max(at - _BEFORE, 0)
    before = data[data.rfind(b"\n", first, at) + 1 or first : at].rpartition(b"\r")[2].decode(errors="replace")
    end = data.find(b"\n", at, at + _LENGTH)
    text = data[at : end if end >= 0 else at + _LENGTH].partition(b"\r")[0].decode(errors="replace")
    if '"' in before or "\\n" in before:
        before, text = _out_of_string(before, text)
    if not text.startswith(("NCCL INFO ", "NCCL WARN ", "NCCL ATTN ")):
        return None if before.endswith("NCCL INFO ") else Line(number, "", _plain(text), before)
    if not (header := _header(before)):
        return None
    level, text = text[5:9], text[10:] if tells else ""
    following = _NEXT_HEADER.search(text) if " [" in text and ":" in text and "NCCL " in text else None
    return Line(number, level, _plain(text[: following.start()] if following else text), *header, bool(following))


@lru_cache(maxsize=8192)
def _header(before: str) -> tuple[str, str, str, str] | None:
    match = _HEADER.match(text := _COLOUR.sub(" ", before))
    # If another record's level stands in between, this one has lost its header.
    return (match[1], match[2], match[3], match[4]) if match and "NCCL " not in text[match.end() :] else None


def _plain(text: str) -> str:
    return (_COLOUR.sub("", text) if "\x1b" in text or "#0" in text else text).partition("\0")[0].strip()


def _out_of_string(before: str, text: str) -> tuple[str, str]:
    """In JSON, logfmt or CSV, a record ends where its string does. The other fields may hold secrets."""
    marks = list(_QUOTE_OR_ESCAPE.finditer(before))
    if not (starts := [mark.end() for mark in marks if mark[0] in ('"', "\\n", "\\r")]):
        return before, text
    rest = _REST_OF_STRING.match(text)
    return _unescaped(before[starts[-1] :]), _unescaped(rest[0] if rest else "")


def _unescaped(text: str) -> str:
    with suppress(ValueError):
        if "\\" in text:
            return str(json.loads(f'"{text}"', strict=False)).encode(errors="replace").decode()
    return text


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Pieces of about one size, however the stream was cut. If it breaks off, what came before is still given."""
    pending, size = [], 0
    try:
        for chunk in chunks:
            for at in range(0, len(chunk), _BLOCK):
                pending.append(chunk[at : at + _BLOCK])
                if (size := size + len(pending[-1])) >= _BLOCK:
                    yield b"".join(pending)
                    pending, size = [], 0
    except Exception:
        yield b"".join(pending)
        raise
    yield b"".join(pending)


def _as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """PowerShell saves a command's output as UTF-16."""
    rest = filter(None, chunks)
    first = next(rest, b"")
    if (encoding := json.detect_encoding(first)).startswith("utf-8") or first.startswith(b"\0\0"):
        return chain([first], rest)
    return (text.encode() for text in codecs.iterdecode(chain([first], rest), encoding, "replace"))
