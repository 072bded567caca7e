"""One rank's trial, from its start to the job's."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import time
from collections.abc import Iterable
from contextlib import suppress

from configcheck.system.job import become
from configcheck.trial.child import Child, time_left
from configcheck.trial.launchers import find_place, find_python
from configcheck.trial.meeting import Meeting
from configcheck.trial.verdict import CANNOT_RUN, PASSED, CannotRun, Options, Review, failure

BACKENDS = ("nccl", "gloo")
TIMEOUT, MAX_TIMEOUT = 300, 86400
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Stopped(BaseException):
    pass


def show(lines: Iterable[str], descriptor: int, prefix: str = "configcheck trial: ") -> None:
    """One write for each line, so that ranks do not tear each other's."""
    for line in lines:
        text = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in line)
        with suppress(OSError):
            os.write(descriptor, f"{prefix}{text}\n".encode())


def _raise_stopped(number: int, frame: object) -> None:
    for other in _SIGNALS:
        if signal.getsignal(other) is _raise_stopped:
            signal.signal(other, lambda *_: None)  # A second signal must not stop the clean-up.
    raise _Stopped(number)


def _try_it(options: Options, review: Review, usual_python: str | None, output: int) -> int:
    end = time.monotonic() + options.timeout
    child = Child(find_python(options.command, usual_python), find_place(), options)
    meeting, patience = Meeting(child, options, review, end), 1.0
    try:
        review.prepare(child.place)
        verdict = meeting.decide()
        own = child.report()
        show(own.log if verdict.status or options.verbose else (), output, "")
        show([*verdict.lines, *review.notes(own)], output)
        patience = 30 if verdict.status == PASSED else min(2, max(0.2, time_left(end) / 2))
        meeting.leave(patience * (2 if verdict.status == PASSED else 1))
        return verdict.status
    except _Stopped as stop:
        own = child.report()
        own = own._replace(state="crashed", cause=own.cause or f"it was stopped by {signal.Signals(stop.args[0]).name}")
        show(own.log, output, "")
        show(failure([own]), output)
        meeting.give_up(own)
        raise
    finally:
        child.stop(patience)


def run(options: Options, review: Review, usual_python: str | None) -> int:
    """Gives the exit status, unless it becomes the job."""
    output = 2 if options.command else 1
    if options.command and not shutil.which(options.command[0]):  # Now, or the other ranks would start without it.
        show([f"cannot run {options.command[0]}: there is no such program"], 2)
        return 127
    for number in _SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _raise_stopped)
    try:
        status = _try_it(options, review, usual_python, output)
        if status == PASSED and options.command:
            return become(options.command, lambda message: show([message], 2))
    except CannotRun as error:
        show([f"cannot be run on {socket.gethostname()}: {error}"], 2)
        return CANNOT_RUN
    except _Stopped as stop:
        return 128 + int(stop.args[0])
    return status
