"""Finds the GPU node whose driver, NCCL or settings differ.

The names in `__all__`, and those in the `__all__` of `configcheck.parsers` and `configcheck.rules`, are the public API.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.5.0"

if TYPE_CHECKING:
    from configcheck.api.collect import collect
    from configcheck.api.diff import diff
    from configcheck.api.explain import explain
    from configcheck.api.gate import gate, gate_or_raise
    from configcheck.collection.targets import Targets
    from configcheck.errors import ConfigcheckError
    from configcheck.gating.result import GateClosed, GateResult
    from configcheck.model.explanation import Explanation
    from configcheck.model.facts import Absent, Fact, Found, Unknown
    from configcheck.model.impact import Impact
    from configcheck.model.report import Finding, NodeReport, Report, Status, Verdict
    from configcheck.model.snapshot import NodeSnapshot, Snapshot, WorkloadSnapshot
    from configcheck.model.snapshot_file import load_snapshot

__all__ = [
    "Absent",
    "ConfigcheckError",
    "Explanation",
    "Fact",
    "Finding",
    "Found",
    "GateClosed",
    "GateResult",
    "Impact",
    "NodeReport",
    "NodeSnapshot",
    "Report",
    "Snapshot",
    "Status",
    "Targets",
    "Unknown",
    "Verdict",
    "WorkloadSnapshot",
    "collect",
    "diff",
    "explain",
    "gate",
    "gate_or_raise",
    "load_snapshot",
]

_HOMES = (
    "errors",
    "model.facts",
    "model.report",
    "model.snapshot",
    "api.collect",
    "api.diff",
    "gating.result",
    "api.gate",
    "model.snapshot_file",
    "api.explain",
)


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `configcheck --help` pays for none of it.
    if name in __all__:
        for home in _HOMES:
            module = import_module(f"configcheck.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'configcheck' has no attribute {name!r}")
