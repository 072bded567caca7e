"""What sources saw, for the model of NCCL. Each is held as a fact that is never shown or compared."""

_PREFIX = "seen-"

NETWORK = f"{_PREFIX}network"
"""A `Network`, of a node or of a workload."""
LIBRARIES = f"{_PREFIX}libraries"
"""A workload's `NcclLibraries`."""
POD = f"{_PREFIX}pod"
"""A `PlannedPod`."""
LOG = f"{_PREFIX}log"
"""A workload's `LogRecord`. On a node, it marks one that is known only from logs."""


def is_observation(name: str) -> bool:
    return name.startswith(_PREFIX)
