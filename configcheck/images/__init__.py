"""Reads a container image. Nothing in it runs."""
