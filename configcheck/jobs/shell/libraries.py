"""What a command does to the libraries that its job will load."""

import re
from dataclasses import dataclass

from configcheck.jobs.shell.environment import UNKNOWN

_OF_GPUS = rf"( \S+)*? (install|add|sync|upgrade)\b.*(nccl|torch|verbs|rdma|cuda|nvidia|efa|fabric|ofi|{UNKNOWN}"
_CHANGES_PYTHON = re.compile(
    rf"(?i)(pip3?|conda|(micro)?mamba|uv|python\S* -m pip){_OF_GPUS}| -[re] | \.)"
    r"|(conda|(micro)?mamba|uv|poetry|pixi|pipenv|pdm) (run|activate|sync)\b"
)
_CHANGES_SYSTEM = re.compile(
    rf"(?i)(apt(-get)?|apk|dnf|yum){_OF_GPUS}| \.)|(dpkg|rpm) -[iU]|(cp|mv|ln|rm) .*(lib\S*\.so|/lib(64)?\b)"
)


@dataclass
class LibraryChanges:
    cached: tuple[str, ...] | None = None
    """The folders that the command gives to ldconfig. None if it does not run that."""
    program: str = ""
    """The one with which the command installs or moves GPU libraries."""
    of_python: bool = False
    """It installs Python's packages, or starts another Python than that on PATH."""

    def note(self, name: str, arguments: list[str]) -> None:
        if name == "ldconfig" and not {"-p", "--print-cache"} & set(arguments):
            self.cached = (*(self.cached or ()), *(word for word in arguments if not word.startswith("-")))
        line = " ".join([name, *arguments])[:1000]
        if (of_python := _CHANGES_PYTHON.match(line)) or _CHANGES_SYSTEM.match(line):
            self.program, self.of_python = name, self.of_python or bool(of_python)
