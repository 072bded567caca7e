"""An image as a source: the workload that it would be on a node."""
