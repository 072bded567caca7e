"""Finds NCCL's records in a stream of bytes. Nothing else of the stream leaves this file.

A record is `HOST:PID:TID [DEV] NCCL INFO text`, with `FILE:LINE` before `NCCL WARN`. Launchers put text before it, and
log shippers wrap it in JSON.
"""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from configcheck.logs.thinning import BEFORE, Channels, Repeats
from configcheck.text.files import CHUNK

TRIAL_FAILED, TRIAL_PASSED = "configcheck trial: failed", "configcheck trial: passed"
_LENGTH = 2200
"""How far a record can reach after the word NCCL. NCCL cuts its own lines at 2,048 bytes."""
_READ_IN_FULL, _SAMPLE = 20_000, 2
"""Most records tell only that a rank is alive. Of those we read the first few thousand of a job, and then a sample of
each block."""
_MOST_WRAPPINGS = 3
"""A shipper may put Docker's JSON into a string of its own JSON."""

# People who share a log replace the host's name, as with <node1>.
_HEADER = re.compile(r"(.*)(?<![\w.-])(?!std(?:out|err)>)([\w.-]{1,253})>?:(\d{1,10}):\d+ +\[(-?\d{1,10})\]", re.ASCII)
_NEXT_HEADER = re.compile(r"(?<![\w.-])[\w.-]*:\d+:\d+ \[-?\d+\]", re.ASCII)
_PLACE = re.compile(r"\b\w+\.(?:cc?|cpp|cu|h):\d+(?= (?:\(\w+\) )?$)", re.ASCII)
_COLOUR = re.compile(r"(?:\x1b|#033)?\[[\d;]{0,12}m|#01[25]")
_QUOTE_OR_ESCAPE = re.compile(r'"|\\.')
_REST_OF_STRING = re.compile(r'(?:[^"\\]|\\[^nr])*')
_TIMED_OUT = b"Watchdog caught collective operation timeout: "
_OTHER_LIBRARIES = {
    b"libibverbs: Warning: ": re.compile(rb"libibverbs: Warning: "),
    b"ibfabric": re.compile(rb"libfabric:\d+:.{0,120}?(?:<|\\u003[cC])warn|Libfabric EFA provider is operating"),
    _TIMED_OUT: re.compile(_TIMED_OUT),
    b"configcheck trial: ": re.compile(f"(?:{TRIAL_FAILED}|{TRIAL_PASSED})[ :]".encode()),
}
"""By a text that is quicker to look for."""


class Line(NamedTuple):
    number: int
    level: str
    """INFO, WARN or ATTN. Empty for a line with no header, such as one of libibverbs or a torn warning."""
    text: str
    """Empty if it tells only that the process is there."""
    label: str
    """What stands before it. It may be anyone's text, so it must not be kept."""
    host: str = ""
    pid: str = ""
    device: str = ""
    place: str = ""
    """The file and line of NCCL's source, for a warning."""
    is_torn: bool = False
    """Another record begins before this one has ended."""
    follows_a_gap: bool = False
    """The start of its run may have been passed over, as a repeat."""


class Scanner:
    """`wanted` are patterns for the texts of INFO records that are always read, and `sampled` for the others."""

    def __init__(self, wanted: Sequence[str], sampled: Sequence[str]) -> None:
        # The first test only saves time: channels and collectives are most of a large log.
        kinds = rb"INFO (?!Cha|All)(?=%b)|WARN |ATTN |(?<!INFO NCCL )version \d" % _either(wanted)
        self._wanted = re.compile(rb"NCCL (?:%b)(?=(?P<text>.{0,250}))" % kinds)
        self._others = re.compile(rb"NCCL INFO (?!%b)(?P<tells>(?=%b))?" % (_either(wanted), _either(sampled)))
        self._allowance = _READ_IN_FULL

    def lines(self, chunks: Iterable[bytes]) -> Iterator[Line]:
        kept, start, number = b"", 0, 1
        repeats, channels = Repeats(), Channels()
        for block in chain(_with_line_feeds(_blocks(_as_utf8(chunks))), [b"\n"]):
            data = kept + block
            end = max(data.rfind(b"\n", start) + 1, len(data) - _LENGTH, start)
            found = dict.fromkeys(_of_other_libraries(data, start, end), True)
            if b"NCCL " in data:
                wanted = list(repeats.new_in(data, start, end, self._wanted))
                found |= self._sample(data, start, end)
                found |= dict.fromkeys(chain(wanted, channels.new_in(data, start, end, wanted)), True)
            counted = start
            for at in sorted(found):
                number += _line_ends(data[counted:at])
                counted = at
                if line := _line_at(data, at, number, found[at]):
                    if line.host:
                        channels.note(line.host, line.text)
                    yield line._replace(follows_a_gap=True) if repeats.has_circled else line
            number += _line_ends(data[counted:end])
            start = min(end, BEFORE)
            kept = data[end - start :]

    def _sample(self, data: bytes, start: int, end: int) -> dict[int, bool]:
        """Where each begins, and whether its text matters."""
        first = list(islice(self._others.finditer(data, start), self._allowance + _SAMPLE))
        self._allowance = max(self._allowance - len(first), 0)
        return {match.start(): match["tells"] is not None for match in first if match.start() < end}


def _either(patterns: Sequence[str]) -> bytes:
    """Without their groups, whose names may clash. In JSON, some programs write / as \\/, and Go writes > as a code."""
    joined = re.sub(r"(?<!\\)\((?!\?)|\(\?P<\w+>", "(?:", "|".join(patterns))
    return joined.replace("NET/", r"NET\\*/").replace(" -> ", r" -(?:>|\\+u003[eE]) ").encode()


def _line_ends(data: bytes) -> int:
    return len(data) - len(data.replace(b"\n", b""))  # Twice as fast as count().


def _of_other_libraries(data: bytes, start: int, end: int) -> Iterator[int]:
    for mark, pattern in _OTHER_LIBRARIES.items():
        if mark in data:
            yield from (match.start() for match in pattern.finditer(data, start) if match.start() < end)


def _line_at(data: bytes, at: int, number: int, tells: bool) -> Line | None:
    first = max(at - BEFORE, 0)
    before = data[data.rfind(b"\n", first, at) + 1 or first : at].rpartition(b"\r")[2].decode(errors="replace")
    end = data.find(b"\n", at, at + _LENGTH)
    text = data[at : end if end >= 0 else at + _LENGTH].partition(b"\r")[0].decode(errors="replace")
    for _ in range(_MOST_WRAPPINGS):
        if '"' not in before and "\\n" not in before:
            break
        before, text = _out_of_string(before, text)
    if not text.startswith(("NCCL INFO ", "NCCL WARN ", "NCCL ATTN ")):
        return None if before.endswith("NCCL INFO ") else Line(number, "", _plain(text), before)
    if not (header := _header(before)):
        place = None if text.startswith("NCCL INFO ") else _PLACE.search(before)
        return Line(number, "", _plain(_NEXT_HEADER.split(text[10:])[0]), before, place=place[0]) if place else None
    level, text = text[5:9], text[10:] if tells else ""
    following = _NEXT_HEADER.search(text) if " [" in text and ":" in text and "NCCL " in text else None
    return Line(number, level, _plain(text[: following.start()] if following else text), *header, bool(following))


@lru_cache(maxsize=8192)
def _header(before: str) -> tuple[str, str, str, str, str] | None:
    match = _HEADER.match(text := _COLOUR.sub(" ", before))
    # If another record's level stands in between, this one has lost its header.
    if not match or "NCCL " in (place := text[match.end() :]):
        return None
    return match[1], match[2], match[3], match[4], place.strip()


def _plain(text: str) -> str:
    """A table's next column, or the frame that k9s draws, may follow a record."""
    text = _COLOUR.sub("", text) if "\x1b" in text or "#0" in text else text
    return text.partition("\0")[0].strip().partition("\t")[0].partition("│")[0].rstrip()


def _out_of_string(before: str, text: str) -> tuple[str, str]:
    """In JSON, logfmt or CSV, a record ends where its string does. The other fields may hold secrets."""
    marks = list(_QUOTE_OR_ESCAPE.finditer(before))
    start = max((mark.end() for mark in marks if mark[0] in ('"', "\\n", "\\r")), default=0)  # It may be far back.
    rest = _REST_OF_STRING.match(text)
    return _unescaped(before[start:]), _unescaped(rest[0] if rest else "")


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
