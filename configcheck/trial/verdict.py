"""From the ranks' reports to one verdict."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from configcheck.trial.steps import (
    GLOO,
    GPU,
    IMPORT,
    LARGE,
    LARGE_BYTES,
    RENDEZVOUS,
    STEPS,
    Place,
)

PASSED, FAILED, CANNOT_RUN = 0, 1, 3
NETWORK = r"NCCL INFO Using network (.+)"
FIXES = {
    IMPORT: "Check that the job's Python can import torch. On a slow disk, raise --timeout.",
    GPU: "Check that the rank has a GPU, that nvidia-smi works there, and that PyTorch is built for this driver.",
    RENDEZVOUS: "Check that all ranks were started, and that each can reach MASTER_ADDR on MASTER_PORT. "
    "No other program may use that port.",
    GLOO: "Set GLOO_SOCKET_IFNAME to the full name of an interface on which all nodes reach each other, and check the "
    "firewall. The trial needs Gloo even if the job uses only NCCL.",
    LARGE: "If it hangs, compare the MTU of the nodes and the switches.",
}


class Options(NamedTuple):
    backend: str
    timeout: float
    min_bandwidth: float | None
    verbose: bool
    command: Sequence[str]


class Report(NamedTuple):
    """What a rank tells the others."""

    rank: int
    node: str
    step: str = RENDEZVOUS
    state: str = "silent"
    """A key of _CAUSES, or "passed"."""
    cause: str = ""
    seconds: float = 0
    log: Sequence[str] = ()


# The states that can explain a failure, the likeliest first. A rank that dies makes the others fail or wait.
_CAUSES = {
    "crashed": "",
    "silent": "it stopped answering, so it was killed, or its node is cut off",
    "failed": "",
    "waiting": "the step did not end within the time limit",
}


class Verdict(NamedTuple):
    status: int
    lines: Sequence[str]


class Review:
    """What `configcheck trial` adds to this file."""

    has_golden = False

    def prepare(self, place: Place) -> None:
        """Runs while PyTorch loads."""

    def notes(self, own: Report) -> list[str]:
        """Lines that only this rank prints."""
        return []

    def judge(self, verdict: Verdict, reports: Sequence[Report]) -> Verdict:
        """Runs on the one rank that decides."""
        if verdict.status == PASSED or not any(report.log for report in reports):
            return verdict
        return Verdict(verdict.status, [*verdict.lines, "For more, give this output to: configcheck explain --from"])


class CannotRun(Exception):
    pass


def verdict_of(reports: Sequence[Report], size: int, options: Options) -> Verdict:
    if missing := sorted(set(range(size)) - {report.rank for report in reports}):
        lines = [f'failed at step "{RENDEZVOUS}": {_ranks(missing)} never arrived', f"  arrived: {named(reports)}"]
        lines.append(f"  fix: Read the output of the missing ranks. {FIXES[RENDEZVOUS]}")
        broken = [report for report in reports if report.state in ("failed", "crashed")]
        return Verdict(FAILED, [*(failure(broken) if broken else ()), *lines])
    if any(report.state != "passed" for report in reports):
        return Verdict(FAILED, failure(reports))
    networks = sorted({name for report in reports for name in logged(report, NETWORK)})
    by = f"{options.backend}" + (f" with the network {' and '.join(networks)}" if networks else "")
    passed = f"passed: {named(reports)}, by {by}"
    if size == 1:
        return Verdict(PASSED, [f"{passed}; one rank has no bandwidth to measure"])
    # The bus bandwidth of https://github.com/NVIDIA/nccl-tests/blob/master/doc/PERFORMANCE.md
    seconds = min(report.seconds for report in reports)  # The others also waited for the last rank to start.
    bandwidth = LARGE_BYTES[options.backend] * 2 * (size - 1) / size / seconds / 1e9
    measured = f"the bus bandwidth is {bandwidth:.3g} GB/s"
    if options.min_bandwidth and bandwidth < options.min_bandwidth:
        cause = f"{measured} by {by}, and --min-bandwidth is {options.min_bandwidth:g}"
        return Verdict(FAILED, [f'failed at step "{LARGE}" on {named(reports)}: {cause}'])
    return Verdict(PASSED, [f"{passed}; {measured}"])


def failure(reports: Sequence[Report]) -> list[str]:
    """Blames the ranks with the likeliest state, and of those the ones at the earliest step.

    A silent rank is taken to be where the others wait for it.
    """
    steps = [report.step for report in reports if report.state != "silent"] or [RENDEZVOUS]
    reports = [each._replace(step=min(steps, key=STEPS.index)) if each.state == "silent" else each for each in reports]
    order = {
        each.rank: (list(_CAUSES).index(each.state), STEPS.index(each.step))
        for each in reports
        if each.state != "passed"
    }
    worst = min(order.values())
    causes: dict[str, list[Report]] = {}
    for report in reports:
        if order.get(report.rank) == worst:
            causes.setdefault(_CAUSES[report.state] or report.cause, []).append(report)
    blamed = [each for alike in causes.values() for each in alike]
    lines = [f'failed at step "{blamed[0].step}" on {named(alike)}: {cause}' for cause, alike in causes.items()]
    if lines[3:]:
        lines[3:] = [f"  in all, this step failed on {named(blamed)}"]
    for report in (*blamed, *reports):
        if warnings := list(dict.fromkeys(logged(report, r"NCCL WARN (.+)"))):  # The first can be harmless.
            lines += [f"  NCCL warns on {named([report])}: {text}" for text in warnings[:3]]
            break
    if blamed[0].state in ("failed", "waiting") and blamed[0].step in FIXES:
        lines.append(f"  fix: {FIXES[blamed[0].step]}")
    return lines


def logged(report: Report, pattern: str) -> list[str]:
    return re.findall(pattern, "\n".join(report.log))


def _ranks(numbers: Sequence[int]) -> str:
    runs = [[number for _, number in run] for _, run in itertools.groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return f"rank{'s' if len(numbers) > 1 else ''} " + some(f"{r[0]}-{r[-1]}" if r[1:] else str(r[0]) for r in runs)


def some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:8]) + (f" and {len(distinct) - 8} more" if distinct[8:] else "")


def named(reports: Sequence[Report]) -> str:
    nodes = dict(sorted((report.rank, report.node) for report in reports))
    return f"{_ranks(list(nodes))} ({some(nodes.values())})"
