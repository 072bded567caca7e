"""Output formats. Each is a view of a report or a snapshot."""
