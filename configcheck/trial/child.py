"""Starts the steps in the job's Python, and follows them.

A rank is three processes. The first keeps the time limit and becomes the job, so it never loads PyTorch.
The second runs in the job's Python, and connects the first to PyTorch's store, where the ranks agree.
The third is a fork of the second, and does the steps. So if a step crashes or hangs, the others are still told.
"""

from __future__ import annotations

import fcntl
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from configcheck.trial.steps import (
    AS_CHILD,
    EVENT,
    IMPORT,
    STEPS_FILE,
    Place,
    without_secrets,
)
from configcheck.trial.verdict import (
    CannotRun,
    Options,
    Report,
)

T = TypeVar("T")

_LOG_SETTINGS = {
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT,BOOTSTRAP,ENV,NET",
    "NCCL_DEBUG_FILE": "/dev/stdout",  # NCCL would empty a file that the user named, here or in nccl.conf.
    "PYTHONUNBUFFERED": "1",  # If NCCL cannot open that file, it writes to C's stdout, which would hold the lines back.
}
_LOG_LINE = re.compile(r"NCCL (INFO|WARN|ATTN) |^(NCCL version |libibverbs: |libfabric:)")
_FOR_EACH_CHANNEL = re.compile(r"NCCL INFO (Channel|Ring|Tree|New proxy|Connected to proxy|.*ncclIb|.*Dev \d+ Port)")
_CHOICE = re.compile(r"NCCL version | Using | via NET/|net plugin|aws-ofi-nccl| - Init | nNodes ")
_LAST_WORDS = re.compile(r"\s*what\(\): |Fatal Python error: |\w+Error: |.*error while loading shared libraries")
_MOST_LOG_LINES, _LAST_LOG_LINES, _LONGEST_LINE = 400, 100, 2000


class NoAnswer(Exception):
    """The store, or the process that connects us to it, did not answer."""


def ending(code: int) -> str:
    if code >= 0:
        return f"its process ended with status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"its process was killed by {names.get(-code, f'signal {-code}')}"


class Child:
    """The two processes in the job's Python, as the first process sees them."""

    def __init__(self, python: list[str], place: Place, options: Options) -> None:
        self.python, self.place = python[0], place
        self.told: dict[str, Any] = {"step": IMPORT, "state": "waiting", "cause": "", "seconds": 0}
        self._log: list[str] = []
        self._last_words = ""
        self._is_ending = False
        self._numbers = itertools.count()
        (self._socket, theirs), (lifeline, self._lifeline) = socket.socketpair(), os.pipe()
        self._answers = self._socket.makefile("rb")
        if not os.path.isfile(STEPS_FILE):
            raise CannotRun("the script cannot be read from a pipe; save it as a file")
        try:
            self.process = subprocess.Popen(
                [*python, STEPS_FILE, AS_CHILD, json.dumps([place, options.backend, options.timeout])],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **_LOG_SETTINGS},
                pass_fds=(lifeline,),
                start_new_session=True,
            )
        except OSError as error:
            raise CannotRun(f"cannot run {python[0]}: {error.strerror}") from None
        with suppress(OSError, AttributeError):  # Linux then kills them when we end, even by SIGKILL.
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -self.process.pid)
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        os.close(lifeline)
        theirs.close()
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    def _read_output(self) -> None:
        assert self.process.stdout
        output, shapes = self.process.stdout, set()
        for data in iter(lambda: output.readline(1 << 16), b""):
            line = data.decode(errors="replace").rstrip()
            if line.startswith(EVENT):
                event = json.loads(line[len(EVENT) :])
                if "ended" in event:
                    event.update(state="crashed", cause=ending(event["ended"]) + self._last_words)
                if self.told["state"] != "waiting":  # The first outcome stands.
                    event = {name: value for name, value in event.items() if name not in Report._fields}
                self.told = {**self.told, **event}
            elif _LOG_LINE.search(line):
                # NCCL repeats some lines for each channel and peer. One of each kind is enough.
                shape = re.sub(r"0x\w+|[-\d /]+", "", line) if _FOR_EACH_CHANNEL.search(line) else line
                if shape not in shapes:
                    shapes.add(shape)
                    self._log.append(without_secrets(line)[:_LONGEST_LINE])
                    # A long log loses its middle, but not what NCCL chose there.
                    too_many = len(self._log) - _MOST_LOG_LINES
                    if too_many > 0 and (too_many > _MOST_LOG_LINES or not _CHOICE.search(self._log[-_LAST_LOG_LINES])):
                        del self._log[-_LAST_LOG_LINES]
            elif _LAST_WORDS.match(line):
                self._last_words = f", after: {without_secrets(line).strip()[:600]}"

    def ask(self, until: float, *request: object) -> Any:
        number = next(self._numbers)  # A signal can leave an earlier answer unread.
        try:
            self._socket.settimeout(time_left(until) + 0.01)
            self._socket.sendall(json.dumps([number, *request]).encode() + b"\n")
            worked, result = next(answer[1:] for answer in map(json.loads, self._answers) if answer[0] == number)
        except (OSError, ValueError, StopIteration):
            self._is_ending = time_left(until) > 0
            raise NoAnswer from None
        if not worked:  # The cause, such as a busy port, comes on the other pipe and can be later.
            wait_for(lambda: self.told["state"] != "waiting", min(until, time.monotonic() + 2), 0.01)
            raise NoAnswer
        return result

    def has_ended(self) -> bool:
        """Also waits a moment for the last of its output."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2 if self._is_ending else 0)
            self._reader.join(1)
            if self.told["state"] in ("waiting", "passed"):
                self.told |= {"state": "crashed", "cause": ending(self.process.returncode) + self._last_words}
        return self.process.returncode is not None

    def report(self) -> Report:
        told = {name: value for name, value in self.told.items() if name in Report._fields}
        return Report(self.place.rank, self.place.node, log=self._log[:], **told)

    def stop(self, patience: float) -> None:
        """Waits for them to end, so that the job finds its GPU and its port free."""
        until = time.monotonic() + patience
        if "worker" in self.told and "ended" not in self.told:
            with suppress(OSError):
                os.kill(self.told["worker"], signal.SIGKILL)  # First, so that its parent is there to collect it.
            wait_for(lambda: "ended" in self.told or self.process.poll() is not None, until, 0.005)
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self._reader.join(1)


def time_left(until: float) -> float:
    return max(0, until - time.monotonic())


def wait_for(look: Callable[[], T], until: float, pause: float) -> T:
    while not (result := look()) and time.monotonic() < until:
        time.sleep(pause)
    return result
