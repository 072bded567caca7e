"""Starts the job, for the gate and the trial. The trial's script holds this file, so it must run on Python 3.9."""

from __future__ import annotations

import atexit
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress


def become(command: Sequence[str], complain: Callable[[str], None]) -> int:
    """Replaces this process with the job, undoing what Python changed when it started."""
    environment = dict(os.environb)
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        original = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
        environment.pop(b"LC_CTYPE", None)  # Python sets it under the C locale.
        environment |= {name: value for name, value in original.items() if name == b"LC_CTYPE"}
    atexit._run_exitfuncs()  # The Kubernetes client removes its copies of our keys only at exit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except (OSError, ValueError) as error:
        complain(f"cannot run {command[0]}: {getattr(error, 'strerror', error)}")
        return 127 if isinstance(error, FileNotFoundError) else 126
