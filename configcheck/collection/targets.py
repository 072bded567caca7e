"""Which nodes to check, and how to reach them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import cast

from configcheck.defaults import MAX_AGE, PROBE_IMAGE, TIMEOUT
from configcheck.model.snapshot import Snapshot

PathLike = str | os.PathLike[str]
Stored = Snapshot | PathLike | Sequence[Snapshot | PathLike]
"""Snapshots, or the paths that `--from` and `--against` take."""


class _Default(IntEnum):
    TRUE = True

    def __repr__(self) -> str:
        return "True"

    __str__ = __repr__


TRUE_BY_DEFAULT = cast(bool, _Default.TRUE)
"""Equal to True. `is` tells it from a True that the caller wrote, also after `dataclasses.replace` or pickling."""


@dataclass(frozen=True, kw_only=True)
class Targets:
    """Each field is the command-line option of the same name; docs/commands.md describes them."""

    nodes: Sequence[str] | str = ()
    """Names, comma lists or hostlists."""
    selector: str | None = None
    all_nodes: bool = False
    partition: str | None = None
    snapshot: Stored | None = None
    """`--from`: stands in for the cluster."""
    via: str = "auto"

    kubeconfig: PathLike | None = None
    context: str | None = None
    namespace: str | None = None
    pods: Sequence[str] | str = ()
    job: str | None = None
    """[NAMESPACE/]NAME of a Kubernetes job, or a Slurm job ID."""
    container: str | None = None
    workloads: bool = TRUE_BY_DEFAULT
    """With `via="agent"`, `gate` leaves out running pods unless this is given as True."""
    workloads_via: str = "auto"
    exec_namespaces: Sequence[str] | str = ()
    """Names or comma lists. If there are none, exec may enter any namespace."""
    exec_selector: str | None = None
    probe_image: str = PROBE_IMAGE
    max_age: float = MAX_AGE

    host_root: PathLike | None = None
    ssh_config: PathLike | None = None
    project: str | None = None
    zone: str | None = None
    sudo: bool = False

    timeout: float = TIMEOUT
    parallel: int | None = None
