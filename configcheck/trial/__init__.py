"""A short run of the job's own PyTorch and NCCL, just before the job."""
