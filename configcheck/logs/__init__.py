"""Reads the log that NCCL writes."""
