"""Results to stdout; progress and logs to stderr."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Never, TextIO

import click

from configcheck.errors import ConfigcheckError
from configcheck.text.display import printable
from configcheck.text.files import write_atomically


def emit(text: str, path: str | None = None) -> None:
    """Writes a result. Colour codes stay only on a terminal."""
    if path and path != "-":
        write_atomically(path, click.unstyle(text))
        return
    if sys.stdout is None and text:
        raise ConfigcheckError("cannot write the output: standard output is closed")
    colour = not os.environ.get("NO_COLOR") and bool(os.environ.get("FORCE_COLOR") or _is_colour_terminal(sys.stdout))
    try:
        _write(sys.stdout, text if colour else click.unstyle(text))
    except BrokenPipeError:
        pass  # The reader closed the pipe, as `| head` does. The exit status is still the verdict.
    except OSError as error:
        raise ConfigcheckError(f"cannot write the output: {error.strerror}") from None


def say(message: str, escape: bool = True) -> None:
    to_stderr(f"configcheck: {printable(message) if escape else message}\n")


def to_stderr(text: str) -> None:
    with suppress(OSError):
        _write(sys.stderr, click.unstyle(text))


def _write(stream: TextIO | None, text: str) -> None:
    """Bypasses Python's buffer. After an error, it would fail again at exit and change the exit status."""
    if stream is None:
        return
    data = memoryview(text.encode(stream.encoding or "utf-8", "backslashreplace"))
    while data:
        try:
            data = data[os.write(stream.fileno(), data) :]
        except BlockingIOError:
            import select

            select.select([], [stream], [])


def _is_colour_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def start_logging(verbosity: int) -> None:
    logging.basicConfig(handlers=[_Handler()], level=logging.ERROR, force=True)
    logging.getLogger("websocket").disabled = True
    logging.getLogger("configcheck").setLevel((logging.WARNING, logging.INFO, logging.DEBUG)[min(verbosity, 2)])


@contextmanager
def progress_bar(of_bytes: bool = False) -> Iterator[Callable[[int, int], None] | None]:
    """A bar on a terminal, for a run of more than one probe, or for the bytes of an image."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    bars: list[tqdm[Never]] = []

    def show(done: int, total: int) -> None:
        if not bars and total > 1:
            title, unit = ("reading the image", "B") if of_bytes else ("probing", " probes")
            bars.append(tqdm(total=total, desc=title, unit=unit, unit_scale=of_bytes, leave=False))
        for bar in bars:
            bar.update(done - bar.n)
        if done == total and bars:
            bars.pop().close()

    try:
        yield show
    finally:
        for bar in bars:
            bar.close()
