"""Rules: facts that do not fit together, whatever the golden says."""
