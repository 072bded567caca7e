"""Joins parsers' snippets into one script, and splits its output into facts."""
