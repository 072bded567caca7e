"""One script for many parsers."""

import logging
import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from configcheck.facts import Absent, Fact, Found, Unknown
from configcheck.parsers.base import Output, Parser, Scope, Unreadable, Wanted
from configcheck.probe.frames import MAX_SECTION_BYTES, split_sections

log = logging.getLogger(__name__)


def command_limit(timeout: float) -> int:
    """Seconds that a command may take on the node. The rest of `timeout` is for getting there and back."""
    return max(1, int(min(timeout * 0.6, max(10, timeout / 4))))


class Probe:
    """Parsers with the same snippet share one section, so nvidia-smi runs once for all its facts."""

    def __init__(self, parsers: Sequence[Parser], wanted: Wanted, timeout: float) -> None:
        self.parsers = parsers
        self._wanted = wanted
        self._limit = command_limit(timeout)
        self._snippets = list(dict.fromkeys(text for parser in parsers for text in (parser.script, *parser.also_reads)))
        libraries = dict.fromkeys(path for parser in parsers for path in parser.libraries)
        self._body = "\n".join(
            [
                *map(_compact, (Path(__file__).with_name("runtime.sh"), *libraries)),
                # With eval, a syntax error in a user's snippet fails its own section only.
                *(f"section_{i}() {{ eval {shlex.quote(text)}; }}" for i, text in enumerate(self._snippets)),
                "run_sections " + " ".join(map(str, range(len(self._snippets)))),
            ]
        )

    def script(self, root: str = "", caller: str = "") -> str:
        """The script for a node mounted at `root`.

        With `caller`, the workload is the script's own environment and not the GPU processes beside it;
        if `caller` is a process ID, the libraries which that process has mapped count too.
        """
        variables = {
            "ROOT": root.rstrip("/"),
            "CALLER": caller,
            "LIMIT": str(self._limit),
            "MAX_BYTES": str(MAX_SECTION_BYTES),
            "NAMED_VARIABLES": "".join(f"|{name}" for name in sorted(self._wanted.variables)),
        }
        header = "\n".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        return f"{{\n{header}\n{self._body}\n}}\n"  # In braces, a script that arrives in part does not start.

    def parse(self, output: bytes) -> dict[Scope, dict[str, Fact]]:
        sections = dict(zip(self._snippets, split_sections(output, len(self._snippets), self._limit), strict=True))
        facts: dict[Scope, dict[str, Fact]] = {scope: {} for scope in Scope}
        for parser in self.parsers:
            facts[parser.scope][parser.name] = _parse(parser, Output(parser.script, sections, self._wanted))
        return facts


def _parse(parser: Parser, output: Output) -> Fact:
    try:
        fact = parser.parse(output)
    except Unreadable as error:
        return Unknown(str(error), details=error.details)
    except Exception as error:  # One parser, perhaps a user's, must not cost the node's other facts.
        log.debug("parser %s failed", parser.name, exc_info=True)
        return Unknown(f"its parser failed: {type(error).__name__}: {error}")
    return fact if isinstance(fact, Found | Absent | Unknown) else Unknown("its parser returned no fact")


@cache
def _compact(path: Path) -> str:
    lines = (line.lstrip(" ") for line in path.read_text().splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("#"))
