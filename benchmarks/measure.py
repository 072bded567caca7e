"""Times commands side by side."""

import json
import statistics
import subprocess
import sys
from dataclasses import dataclass

from tests.rig.cli import ENV

# In a small process of its own, since a child's peak memory starts at its parent's.
_WATCHER = """
import json, os, sys, time
started = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0), (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
cpu = used.ru_utime + used.ru_stime
print(json.dumps([os.waitstatus_to_exitcode(status), time.perf_counter() - started, cpu, used.ru_maxrss / 1024]))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    """Of the command and its children, and of no server or stand-in."""
    mebibytes: float

    def times(self, factor: float) -> "Cost":
        return Cost(self.seconds * factor, self.cpu * factor, self.mebibytes)

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s ({self.cpu:.3g} s CPU)"


@dataclass(frozen=True)
class Row:
    work: str
    ours: object
    beside: object
    result: str
    goal: str
    met: bool


def measure(*commands: list[object], runs: int = 3, env: dict[str, str] | None = None, code: int = 0) -> list[Cost]:
    """Each command's median. They take turns, so that a busy moment hits all alike."""
    samples: list[list[list[float]]] = [[] for _ in commands]
    for _ in range(runs):
        for command, own in zip(commands, samples, strict=True):
            words = [sys.executable, "-SI", "-c", _WATCHER, *map(str, command)]
            done = subprocess.run(words, env=ENV | (env or {}), capture_output=True, text=True, check=True)
            status, *cost = json.loads(done.stdout)
            if status != code:  # A command that fails early would look fast.
                raise RuntimeError(f"{command} ended with {status}: {done.stderr[-2000:]}")
            own.append(cost)
    return [Cost(*map(statistics.median, zip(*own, strict=True))) for own in samples]


def faster(work: str, ours: Cost, beside: Cost, goal: float) -> Row:
    ratio = beside.seconds / ours.seconds
    return Row(work, ours, beside, f"{ratio:.3g}x as fast", f"{goal:g}x or more", ratio >= goal)


def within(work: str, ours: Cost, beside: Cost, goal: float) -> Row:
    ratio = ours.seconds / beside.seconds
    return Row(work, ours, beside, f"{ratio:.3g}x the time", f"{goal:g}x or less", ratio <= goal)
