"""Transports run a script on a target and return its output. They know no facts."""
