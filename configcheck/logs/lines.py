"""Finds NCCL's records in a stream of bytes. Nothing else of the stream leaves this file.

A record is `HOST:PID:TID [DEV] NCCL INFO text`, with `FILE:LINE` before `NCCL WARN`. Launchers put text before it, and
log shippers wrap it in JSON.
"""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, filterfalse, islice
from typing import NamedTuple

from configcheck.text.files import CHUNK, MIB

TRIAL_FAILED = "configcheck trial: failed "
_BEFORE, _LENGTH = 700, 2200
"""How far a record can reach on each side of the word NCCL. NCCL cuts its own lines at 2,048 bytes."""
_READ_IN_FULL, _SAMPLE, _SAMPLE_OF_FILE = 20_000, 2, 30
"""Most records tell only that a rank is alive, or repeat a channel's way. Of those we read the first few thousand of a
job, and then a sample of each block."""
_FLOOD, _MAX_FLOODS = 3000, 64
"""A warning that has come this often is also only sampled from then on."""
_SEARCHED_IN_FULL = 64 * MIB
_REPEATS, _MAX_SEEN = 5000, 100_000
_BEGINS = re.compile(rb"Bootstrap ?: Using|cudaDriverVersion|Init START")

# People who share a log replace the host's name, as with <node1>.
_HEADER = re.compile(r"(.*)(?<![\w.-])(?!std(?:out|err)>)([\w.-]{1,253})>?:(\d{1,10}):\d+ +\[(-?\d{1,4})\]", re.ASCII)
_NEXT_HEADER = re.compile(r"(?<![\w.-])[\w.-]*:\d+:\d+ \[-?\d+\]", re.ASCII)
_LONG_NUMBER = re.compile(rb"(?<![\w.])(?=[\w.]{3})[A-Za-z_.]*+\d[\w.]*")
_COLOUR = re.compile(r"(?:\x1b|#033)?\[[\d;]{0,12}m|#01[25]")
_QUOTE_OR_ESCAPE = re.compile(r'"|\\.')
_REST_OF_STRING = re.compile(r'(?:[^"\\]|\\[^nr])*')
_OTHER_LIBRARIES = (b"libibverbs: ", b"libfabric:", b"Libfabric EFA provider is operating", TRIAL_FAILED.encode())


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


class _Repeats:
    """In a log that says the same over and over, a record that was read once is passed over."""

    def __init__(self) -> None:
        self._seen: set[bytes] = set()
        self._lines: set[bytes] = set()
        """The whole lines of records that were passed over."""
        self._count = 0

    def has_news(self, data: bytes, wanted: re.Pattern[bytes]) -> bool:
        """A quick test of a whole block."""
        return not self._lines or bool(
            wanted.search(b"\n".join(filterfalse(self._lines.__contains__, data.split(b"\n"))))
        )

    def new_among(self, data: bytes, matches: list[re.Match[bytes]]) -> list[int]:
        rfind, seen, new = data.rfind, self._seen, []
        is_on = self._count >= _REPEATS
        for match in matches:
            at = match.start()
            space = rfind(b" ", 0, at - 6 if at > 6 else 0)
            record = data[(rfind(b"\n", space + 1, at) + 1 or space + 1) : match.end("text")]
            if record not in seen:
                new.append(at)
                if len(seen) < _MAX_SEEN and b"NCCL INFO" in record:  # Only then does it hold the header.
                    seen.add(record)
            elif not is_on:
                new.append(at)
                self._count += 1
            elif len(self._lines) < _MAX_SEEN and data[match.end("text") : match.end("text") + 1] == b"\n":
                line = data[rfind(b"\n", 0, at) + 1 : match.end("text")]
                if len(line) - len(record) < 100 and b"NCCL" not in line[: -len(record)]:
                    self._lines.add(line)
        if not is_on and self._count >= _REPEATS:  # What has begun by now must still be seen to end.
            self._seen = {record for record in seen if _BEGINS.search(record)}
        return new


class Scanner:
    """`wanted` are patterns for the texts of INFO records that are always read, and `sampled` for the others."""

    def __init__(self, wanted: Sequence[str], sampled: Sequence[str]) -> None:
        self._wanted = _either(wanted)
        self._full = re.compile(
            rb"NCCL (?:INFO (?:(?=%b)|(?P<other>))|WARN |ATTN |version \d)" % _either([*wanted, *sampled])
        )
        self._sampled = re.compile(rb"NCCL INFO (?=%b)" % _either(sampled))
        self._allowance = _READ_IN_FULL
        self._size = 0
        self._warnings: Counter[bytes] = Counter()
        self._floods: list[bytes] = []
        self._lean = self._lean_pattern()

    def lines(self, chunks: Iterable[bytes]) -> Iterator[Line]:
        kept, start, number, quiet_blocks, samples_left = b"", 0, 1, 0, _SAMPLE_OF_FILE
        repeats = _Repeats()
        for index, block in enumerate(chain(_with_line_feeds(_blocks(_as_utf8(chunks))), [b"\n"])):
            data = kept + block
            end = max(data.rfind(b"\n", start) + 1, len(data) - _LENGTH, start)
            found, has_news = self._records(data, start, end, repeats)
            if samples_left and index < 8:  # The file may be a host's only one.
                sample = [match.start() for match in islice(self._sampled.finditer(data, start, end), samples_left)]
                found = sorted((dict(found) | dict.fromkeys(sample, True)).items())
                samples_left -= len(sample)
            # A search of every block for the other libraries would double the time. They speak when NCCL does.
            quiet_blocks = 0 if has_news or len(block) < CHUNK else quiet_blocks + 1
            self._size += len(block)
            if quiet_blocks <= 1 or self._size < _SEARCHED_IN_FULL:
                found = sorted([*found, *_of_other_libraries(data, start, end)])
            counted = start
            for at, tells in found:
                number += _line_ends(data[counted:at])
                counted = at
                if line := _line_at(data, at, number, tells):
                    yield line
            number += _line_ends(data[counted:end])
            start = min(end, _BEFORE)
            kept = data[end - start :]

    def _records(self, data: bytes, start: int, end: int, repeats: _Repeats) -> tuple[list[tuple[int, bool]], bool]:
        """Where each begins, and whether its text matters. Then whether any of them is one that is always read."""
        first_line = start
        if (start := data.find(b"NCCL ", start)) < 0:
            return [], False
        first = list(islice(self._full.finditer(data, start), self._allowance + _SAMPLE))
        self._allowance = max(self._allowance - len(first), 0)
        lean = self._lean  # Another thread may replace it.
        matches = list(lean.finditer(data, start)) if repeats.has_news(data[first_line:end], lean) else []
        while matches and matches[-1].start() >= end:
            matches.pop()
        wanted = repeats.new_among(data, matches)
        for at in wanted:
            if data[at + 5 : at + 9] in (b"WARN", b"ATTN"):
                self._count_warning(data[at + 10 : at + 130].partition(b"\n")[0])
        sampled = (match for match in first if match.start() < end and not lean.match(data, match.start()))
        found = {match.start(): match["other"] is None for match in sampled}
        return sorted((found | dict.fromkeys(wanted, True)).items()), bool(wanted)

    def _count_warning(self, text: bytes) -> None:
        if len(self._warnings) > 10 * _FLOOD:
            self._warnings.clear()
        self._warnings[kind := _LONG_NUMBER.sub(b"\0", text)] += 1
        if self._warnings[kind] == _FLOOD and len(self._floods) < _MAX_FLOODS and len(kind) > 12:
            self._floods.append(rb"[\w.]++".join(map(re.escape, kind.split(b"\0"))))
            self._lean = self._lean_pattern()

    def _lean_pattern(self) -> re.Pattern[bytes]:
        floods = b"(?!%b)" % b"|".join(self._floods) if self._floods else b""
        # The first test only saves time: channels and collectives are most of a large log.
        kinds = rb"INFO (?!Cha|All)(?=%b)|(?:WARN|ATTN) %b|version \d" % (self._wanted, floods)
        return re.compile(rb"NCCL (?:%b)(?=(?P<text>.{0,250}))" % kinds)


def _either(patterns: Sequence[str]) -> bytes:
    """Without their groups, whose names may clash. Some programs write a slash in JSON as \\/."""
    return re.sub(r"(?<!\\)\((?!\?)|\(\?P<\w+>", "(?:", "|".join(patterns)).replace("NET/", r"NET\\?/").encode()


def _line_ends(data: bytes) -> int:
    return len(data) - len(data.replace(b"\n", b""))  # Twice as fast as count().


def _of_other_libraries(data: bytes, start: int, end: int) -> Iterator[tuple[int, bool]]:
    for mark in _OTHER_LIBRARIES:
        at = start
        for _ in range(_FLOOD):
            if not 0 <= (at := data.find(mark, at)) < end:
                break
            yield at, True
            at += len(mark)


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
            for at in range(0, len(chunk), CHUNK):
                pending.append(chunk[at : at + CHUNK])
                if (size := size + len(pending[-1])) >= CHUNK:
                    yield b"".join(pending)
                    pending, size = [], 0
    except Exception:
        yield b"".join(pending)
        raise
    yield b"".join(pending)


def _with_line_feeds(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Progress bars print carriage returns too, so those end lines only in a log that has no line feed."""
    first = next(blocks)
    whole = chain([first], blocks)
    return whole if b"\n" in first else (block.replace(b"\r", b"\n") for block in whole)


def _as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """PowerShell saves a command's output as UTF-16."""
    rest = filter(None, chunks)
    first = next(rest, b"")
    if (encoding := json.detect_encoding(first)).startswith("utf-8") or first.startswith(b"\0\0"):
        return chain([first], rest)
    return (text.encode() for text in codecs.iterdecode(chain([first], rest), encoding, "replace"))
