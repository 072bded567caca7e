"""The files that a command names: which are mounted, which it writes, and which are in the image."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, Self

from configcheck.jobs.shell.environment import FOLDER, UNKNOWN, Environment, shown

if TYPE_CHECKING:
    from configcheck.images.image import Image

_START_UP_FILES = re.compile(r"(^|/)(\.?profile|\.bash_(profile|login)|(bash)?\.bashrc|profile\.d)(/|$)")
_PRINTS_A_SETTING = re.compile(r"(echo|printf|cat)\b.*?\bNCCL_\w++=", re.DOTALL)
_USUAL_WORKING_FOLDERS = ("/workspace", "/app")
"""Without a workingDir, the image chooses the folder."""


@dataclass(frozen=True)
class Unread:
    why: str


class ImageScript(str):
    """The text of a script in the image."""

    path = ""

    @classmethod
    def at(cls, path: str, data: bytes) -> Self:
        script = cls(data.decode(errors="replace"))
        script.path = posixpath.normpath(path)
        return script


class NodeScript(str):
    """Only the settings leave a node, so this is a file's assignments to them, and not its whole text."""

    doubted: tuple[str, ...] | None = None
    """The further settings that it may change. None for a config file."""
    sets_others = False

    @classmethod
    def of(cls, lines: Iterable[str], doubted: tuple[str, ...], sets_others: bool) -> Self:
        script = cls("\n".join(lines))
        script.doubted, script.sets_others = doubted, sets_others
        return script


class Mounted(Protocol):
    @property
    def listed(self) -> dict[str, list[tuple[str, str | Unread]]]: ...

    def read(self, path: str, *, is_optional: bool = False, ask_node: bool = False) -> str | Unread | None:
        """The file at an absolute path. None if it is in the image."""

    def may_hold_script(self, *, anywhere: bool) -> bool:
        """Whether a script that the manifest does not name may be a mounted one."""


class Files:
    def __init__(self, mounted: Mounted, image: "Image | None" = None) -> None:
        self.mounted, self.image = mounted, image
        self.written: dict[str, list[str]] = {}
        """The last part of each path that the command may have written, and the statements that did."""
        self.copies_a_volume = False
        self.changes_start_up = any(
            _START_UP_FILES.search(path) for same in mounted.listed.values() for path, _ in same
        )
        """A login shell reads a file that the manifest mounts or writes."""
        self.changes_start_up |= mounted.read("/root/.profile", is_optional=True) is not None
        self._writes_settings_anywhere = False

    def note_written(self, path: str, statement: str) -> None:
        path = path.rpartition("=")[2]
        self.written.setdefault(name := posixpath.basename(path), []).append(statement)
        self.changes_start_up |= bool(_START_UP_FILES.search(path))
        self._writes_settings_anywhere |= name == UNKNOWN and bool(_PRINTS_A_SETTING.match(statement))

    def note_copied(self, path: str, environment: Environment) -> None:
        """A folder or a pattern gives its files new paths, and the command does not name them."""
        whole = posixpath.join(environment.value(FOLDER), path)
        self.copies_a_volume |= whole.startswith("/") and self.mounted.read(whole) is not None

    def may_be_written(self, name: str) -> bool:
        is_copy = self.copies_a_volume and name in self.mounted.listed
        return name in self.written or is_copy or self._writes_settings_anywhere

    def texts_named(self, name: str) -> list[str]:
        """What the manifest shows of the files of this name, in any folder."""
        mounted = [text for _, text in self.mounted.listed.get(name, ()) if isinstance(text, str)]
        return mounted + self.written.get(name, [])

    def read(
        self, path: str, environment: Environment, *, is_script: bool = True, ask_node: bool = False
    ) -> str | Unread | None:
        """None only if nothing suggests that the file is anywhere but in the image.

        `ask_node` is for a file of which only the settings matter, because nothing else leaves a node.
        """
        name, joined = posixpath.basename(path), posixpath.join(environment.value(FOLDER), path)
        whole, is_lost = posixpath.normpath(joined), UNKNOWN in joined
        if UNKNOWN in name or whole.startswith(("/dev/", "/proc/")):
            return Unread("its text is known only when the command runs")
        if name in self.written:
            return Unread("the command writes it")
        if not is_lost and whole.startswith("/") and (text := self.mounted.read(whole, ask_node=ask_node)) is not None:
            return text
        if self.changes_start_up and _START_UP_FILES.search(path):
            return Unread("the manifest changes the shell's start-up files")
        if is_script and self._writes_settings_anywhere and "/" in path:
            return Unread("the command may write it")
        if not is_lost and "/" in path and not self.copies_a_volume and self.is_in_image(whole):
            return None
        # A link, a copy, PATH or the image's working folder may lead to a mounted file.
        may_be_copy = self.copies_a_volume and name.endswith(".sh")
        if name in self.mounted.listed or (
            is_script
            and (is_lost or may_be_copy or not path.startswith("/"))
            and self.mounted.may_hold_script(anywhere=is_lost or may_be_copy or self._may_start_on_a_volume(joined))
        ):
            return Unread(f"it may be a mounted {shown(name)}; give its full path")
        return None

    def in_image(self, path: str, environment: Environment, *, only_scripts: bool) -> ImageScript | Unread | None:
        """None if the image was not read, or `only_scripts` and this is another kind of program."""
        if not self.image:
            return None
        folders = [""] if "/" in path else [*environment.value("PATH").split(":"), *([] if only_scripts else [""])]
        for whole in (posixpath.join(environment.value(FOLDER), folder, path) for folder in folders):
            if UNKNOWN in whole or (self.image.is_file(whole) and self.mounted.read(whole) is not None):
                break
            if self.image.is_file(whole):
                if only_scripts and not self.image.is_shell_script(whole) and not whole.endswith(".sh"):
                    return None
                data = self.image.read(whole)
                return Unread("it is too large") if data is None else ImageScript.at(whole, data)
        return Unread("it was not found in the image") if path.endswith(".sh") or not only_scripts else None

    def is_in_image(self, path: str) -> bool:
        return bool(self.image and self.image.is_file(path))

    def names_in_image(self, folder: str) -> list[str]:
        return self.image.names_in(folder) if self.image else []

    def _may_start_on_a_volume(self, path: str) -> bool:
        is_relative = not path.startswith("/") and (path.endswith(".sh") or "/" in path)
        return is_relative and any(self.mounted.read(f"{each}/{path}") is not None for each in _USUAL_WORKING_FOLDERS)
