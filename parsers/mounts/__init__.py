"""What a job can mount from its node."""
