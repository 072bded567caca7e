"""Parser objects: one for each fact. The names here are what a parser of your own needs."""

from configcheck.facts import Absent, Fact, Found, Unknown
from configcheck.parsers.base import Output, Parser, Scope
from configcheck.values import Kind

__all__ = ["Absent", "Fact", "Found", "Kind", "Output", "Parser", "Scope", "Unknown"]
