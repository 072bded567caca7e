"""From targets to a snapshot."""
