"""What a manifest gives a container that does not run yet."""

from dataclasses import dataclass

from configcheck.model.evidence import Evidence


@dataclass(frozen=True)
class PlannedPod(Evidence):
    is_assumed: bool = False
    """There is no manifest. The pod is taken to get the node's GPUs and adapters."""
    gpus: int = 0
    several_pods: bool = False
    too_large_for_one_node: bool = False
    host_network: bool = False
    own_networks: bool = False
    """It may get adapters and interfaces as it starts, which the node need not show now."""
    requests_device: bool = False
    """It requests a resource that may be an adapter."""
    has_all_devices: bool = False
    """It is privileged."""
    only_mounts_devices: bool = False
    """It mounts the node's /dev/infiniband, and nothing in its spec lets it open those files."""
    rdma_not_requested: str = ""
    """An RDMA resource that the node offers, if this container can reach no adapter."""
    rdma_offered: int = 0
    """How much of it the node offers."""
    asks_for_efa: bool = False
