"""The user's targets, checked and expanded. Nothing here reads a file or the network."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from configcheck.collection.targets import Targets
from configcheck.defaults import TRANSPORTS, WORKLOAD_WAYS
from configcheck.errors import ConfigcheckError, did_you_mean
from configcheck.model.snapshot import NodeSnapshot
from configcheck.selectors import hostlist
from configcheck.selectors.labels import Requirement, parse_selector, selects

_MAX_TIMEOUT = 86400
LIVE_OPTIONS = {"via": "--via", "host_root": "--host-root", "max_age": "--max-age"}
"""The fields of Targets that ask for live or fresh data, which a file cannot give. Others only tune a transport."""


@dataclass(frozen=True, kw_only=True)
class Request:
    targets: Targets
    names: Sequence[str]
    pods: Sequence[str]
    requirements: tuple[Requirement, ...]
    """The parts of `--selector`."""
    steps_of: Mapping[str, str] = field(default_factory=dict)
    """For each node, the running Slurm job in which srun is to read it: ID, or ID+PART."""

    @classmethod
    def of(cls, targets: Targets) -> Self:
        """Raises ConfigcheckError if the options are wrong. Each source checks which of them go together."""
        names = hostlist.expand(_listed(targets.nodes))
        pods = [pod for text in _listed(targets.pods) for pod in text.split(",") if pod]
        requirements = parse_selector(targets.selector) if targets.selector is not None else ()
        request = cls(targets=targets, names=names, pods=pods, requirements=requirements)
        _check_values(request)
        return request

    @property
    def names_nodes(self) -> bool:
        targets = self.targets
        return bool(self.names or targets.selector or targets.all_nodes or self.pods or targets.partition or self.job)

    @property
    def job(self) -> str:
        """`--job`, or empty."""
        return str(self.targets.job or "").strip()

    @property
    def slurm_job(self) -> str:
        """The ID, if `--job` is one: of a job, of an array's task, or of a part of a heterogeneous job."""
        match = re.fullmatch(r"(?:slurm/)?([0-9]{1,10}(?:[_+][0-9]{1,10})?)", self.job)
        return match[1] if match else ""

    @property
    def root(self) -> str:
        """`--host-root`, or empty."""
        return os.fspath(self.targets.host_root or "")

    @property
    def exec_namespaces(self) -> list[str]:
        return [name.strip() for text in _listed(self.targets.exec_namespaces) for name in text.split(",")]

    def covers(self, names: frozenset[str], node: NodeSnapshot) -> bool:
        """Whether the node is among `names`, if there are any, and matches the selector."""
        return (not names or node.name in names) and selects(self.requirements, node.labels)


def _check_values(request: Request) -> None:
    targets = request.targets
    if targets.via not in TRANSPORTS:
        raise ConfigcheckError(f'unknown transport "{targets.via}"{did_you_mean(targets.via, TRANSPORTS)}')
    bad_parallel = targets.parallel is not None and not 1 <= targets.parallel < math.inf
    if not 0 < targets.timeout <= _MAX_TIMEOUT or bad_parallel or not targets.max_age > 0:
        raise ConfigcheckError("--timeout (at most a day), --parallel and --max-age must be above 0")
    for namespace in ([targets.namespace] if targets.namespace else []) + request.exec_namespaces:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", namespace):
            raise ConfigcheckError(f'"{namespace}" is not a namespace name')
    if targets.workloads_via not in WORKLOAD_WAYS:
        raise ConfigcheckError(f'--workloads-via must be auto, node or exec, not "{targets.workloads_via}"')
    if targets.partition is not None and (not targets.partition or targets.snapshot is not None):
        raise ConfigcheckError("--partition needs the name of a Slurm partition, and goes without --from")
    if targets.job is not None:
        _check_job(request)
    if targets.nodes and not request.names:
        raise ConfigcheckError("no nodes selected: --node is empty")


def _check_job(request: Request) -> None:
    targets = request.targets
    if not request.job:
        raise ConfigcheckError("--job is empty: give a job's name, or a Slurm job ID")
    others = {
        "--node": request.names,
        "--selector": targets.selector,
        "--all": targets.all_nodes,
        "--partition": targets.partition,
        "--pod": request.pods,
    }
    if flag := next((flag for flag, given in others.items() if given), None):
        raise ConfigcheckError(f"--job finds the job's nodes and pods itself, so it cannot be used with {flag}")


def _listed(names: Sequence[str] | str) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
