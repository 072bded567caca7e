"""From a snapshot to a report. Nothing here does I/O."""
