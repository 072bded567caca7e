"""Adds what a mounted nccl.conf sets to a program's environment."""

import posixpath
from collections.abc import Iterator

from configcheck.jobs.budget import Budget
from configcheck.jobs.command import ContainerStart
from configcheck.jobs.shell.environment import FOLDER, UNKNOWN, Environment, Variable, shown
from configcheck.jobs.shell.files import NodeScript, Unread
from configcheck.model.settings import may_be_collected
from configcheck.parsers.nccl import releases
from configcheck.parsers.nccl.config_files import effective_settings
from configcheck.parsers.workload.process_views import View


def with_config_files(environment: Environment, start: ContainerStart, budget: Budget) -> Environment:
    """The environment wins over the user's file, and that wins over /etc/nccl.conf."""
    result = environment.copy()
    for _, content in config_files(environment, start):
        if isinstance(content, Unread):
            result.why_any_is_set = result.why_any_is_set or content.why
        elif content:
            budget.spend(len(content) + 100 * content.count("\n"))
            why = result.why_any_is_set or result.why_changed
            for name, value in _settings(content).items():
                result.variables.setdefault(name, Variable(UNKNOWN, why) if why else Variable(value))
    return result


def config_files(environment: Environment, start: ContainerStart) -> Iterator[tuple[str, str | Unread | None]]:
    """The path and the text of the user's file, and of the system's. The text is None if it is in the image."""
    for path, content in (_users_file(environment, start), _file("/etc/nccl.conf", start)):
        if isinstance(content, NodeScript) and content.doubted is not None:
            content = Unread("it is on the node, and its name does not end in .conf")
        if isinstance(content, Unread):
            content = Unread(f"NCCL reads {shown(path)}, which cannot be read: {content.why}")
        yield posixpath.join(environment.value(FOLDER), path), content


def _users_file(environment: Environment, start: ContainerStart) -> tuple[str, str | Unread | None]:
    if "NCCL_CONF_FILE" in environment.variables and (named := environment.value("NCCL_CONF_FILE")):
        whole = posixpath.join(environment.value(FOLDER), named)
        return named, Unread("its path is not known") if UNKNOWN in whole else start.files.read(
            named, environment, ask_node=True
        )
    # Older releases take the home folder from /etc/passwd, and newer ones from HOME.
    homes = {"/root", environment.value("HOME")} - {UNKNOWN}
    found = [_file(f"{home}/.nccl.conf", start) for home in sorted(homes)]
    if len(homes) == 1 and found[0][1] is not None:
        return found[0]
    if any(text is not None for _, text in found) or ".nccl.conf" in start.mounts.listed:
        return "~/.nccl.conf", Unread("the home folder depends on the image; set NCCL_CONF_FILE to the file's path")
    return "", None


def _file(path: str, start: ContainerStart) -> tuple[str, str | Unread | None]:
    content = start.mounts.read(path, is_optional=True, ask_node=True)
    name = posixpath.basename(path)
    if name in start.files.written or (content is None and start.files.may_be_written(name)):
        return path, Unread("the command may write it")
    return path, content


def _settings(content: str) -> dict[str, str]:
    """The image's NCCL release is not known."""
    records = [["line", f"{number}:{line}"] for number, line in enumerate(content.split("\n"), 1)]
    view = View(["planned"], [["config", "system", "nccl.conf"], *records])
    return {
        name: value
        for name, value in effective_settings(view, releases.NEWEST).values.items()
        if may_be_collected(name)
    }
