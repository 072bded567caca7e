"""What is known about a process's variables before it runs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from configcheck.model.settings import always_collected, may_be_collected

UNKNOWN = "\ue000"
"""Stands in a text for a part that is known only when the command runs."""
FOLDER = "the working folder"
"""It is kept with the variables, because conditions and child processes treat it alike."""
PYTHON_FOLDER = "the folder of the job's Python"
"""It is set if the command starts Python or a launcher by its path."""
LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "NCCL_NET_PLUGIN", "PATH")
"""They decide which libraries a program loads."""


class NotUnderstood(Exception):
    """The command has a form that is not on our list, so it may give any program any setting."""


class Variable(NamedTuple):
    value: str
    why_unknown: str = ""
    exported: bool | None = True
    """None if it may be exported or not."""
    from_command: bool = True
    only_replaces: bool = False
    """It comes from another pod's image, so it matters only if it replaces a value that the manifest declares."""
    in_image: bool = False


@dataclass
class Environment:
    """A name that is not in `variables` is not set by the manifest. The image may set it."""

    variables: dict[str, Variable] = field(default_factory=dict)
    why_changed: str = ""
    """Something ran that may have changed any variable, also one that the process inherits."""
    why_any_is_set: str = ""
    """The manifest itself, and not only the image, may set a name that is not in `variables`."""
    has_image: bool = False
    """The image's ENV is in `variables`, so a setting that is not there is unset."""

    def copy(self) -> "Environment":
        return replace(self, variables=dict(self.variables))

    def for_child(self) -> "Environment":
        variables = {
            name: each
            if each.exported
            else Variable(UNKNOWN, each.why_unknown or "the command may not export it", None)
            for name, each in self.variables.items()
            if each.exported is not False
        }
        return replace(self, variables=variables)

    def value(self, name: str) -> str:
        if name in self.variables:
            return self.variables[name].value
        # The kubelet, operators and device plugins add other variables.
        is_unset = self.has_image and (always_collected(name) or name in LOADER_VARIABLES)
        return "" if is_unset and not (self.why_changed or self.why_any_is_set) else UNKNOWN

    def settings(self) -> set[tuple[str, str]]:
        """The empty name stands for all that the manifest may set unseen."""
        settings = {(name, each.value) for name, each in self.variables.items() if may_be_collected(name)}
        return settings | {("", "")} if self.why_any_is_set else settings

    def assign(self, name: str, value: str, *, export: bool | None = True) -> None:
        before = self.variables[name].exported if name in self.variables else None if self.why_changed else False
        why = "the command builds it from a variable or a program's output" if UNKNOWN in value else ""
        self.variables[name] = Variable(value, why, export or before or (None if None in (export, before) else False))

    def forget(self, names: Iterable[str], why: str) -> None:
        self.variables |= dict.fromkeys(names, Variable(UNKNOWN, why, None))

    def forget_all(self, why: str, *, by_image: bool = False) -> None:
        self.why_changed = why
        self.why_any_is_set = self.why_any_is_set if by_image else why
        self.forget(self.variables, why)

    def keep_what_agrees(self, before: "Environment", why: str = "a condition in the command decides it") -> None:
        """After statements that may have run, in whole or in part. Each assignment makes a new Variable."""
        for name, now in self.variables.items():
            if now is not (was := before.variables.get(name)):
                exported = now.exported if now.exported == (was.exported if was else False) else None
                # A value such as "-x NCCL_PROTO=LL" may still reach a setting, so the names in it are kept.
                names = sorted(set(re.findall(r"\b\w++(?==)", f"{now.value} {was.value if was else ''}")))
                value = UNKNOWN + "".join(f" {each}={UNKNOWN}" for each in names if may_be_collected(each))
                self.variables[name] = Variable(value, now.why_unknown or why, exported)

    def under(self, top: "Environment") -> "Environment":
        """The environment of a process that inherits this one, and then gets `top`."""
        result = self.copy()
        if top.why_changed:
            result.forget_all(top.why_changed, by_image=not top.why_any_is_set)
        result.variables |= {
            name: each for name, each in top.variables.items() if name in self.variables or not each.only_replaces
        }
        return result


def anything(why: str) -> Environment:
    """What a process gets from something that we cannot read."""
    return Environment(why_changed=why, why_any_is_set=why)


def shown(text: str) -> str:
    """A path or a program's name, for a message."""
    return text[:100].replace(UNKNOWN, "...")
