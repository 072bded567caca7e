"""A small folder in which the probe finds what it would find in the whole image."""

import os
import posixpath
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from configcheck.images.limits import Refused
from configcheck.images.roles import Role, role_of, shows_something
from configcheck.images.tar import raw
from configcheck.images.tree import File, Folder, Link, Tree


@dataclass
class Skeleton:
    """Its paths hold no links."""

    tree: Tree
    folders: set[str] = field(default_factory=set)
    files: dict[str, tuple[File, Role]] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)

    def add_all(self) -> None:
        links = []
        for parent, folder in self.tree.walk():
            if parent.count("/") < 3 or shows_something(parent.rpartition("/")[2]):
                self.folders.add(parent)
            for name, node in folder.entries.items():
                if type(node) is Link:
                    links.append(f"{parent}/{name}")
                elif type(node) is File and (role := role_of(path := f"{parent}/{name}")):
                    self.files[path] = node, role
        for path in links:
            # A link that leads nowhere may lead into a volume.
            if (role := role_of(path)) or not isinstance(self.tree.find(path).node, File):
                self.add(path, role)

    def add(self, path: str, role: Role | None) -> None:
        """Adds what lies at the path, and the links on the way there."""
        path, node = self.tree.find(path, follow=False)
        seen = set()
        while isinstance(node, Link) and path not in seen:
            seen.add(link := path)
            path, node = self.tree.find(posixpath.join(posixpath.dirname(link), node.target or link), follow=False)
            self.links[link] = path
        if isinstance(node, Folder):
            self.folders.add(path)
        elif isinstance(node, File) and role and _tells_more(role, self.files.get(path, (node, None))[1]):
            self.files[path] = node, role

    def write(self, root: Path, contents: dict[str, bytes]) -> None:
        """Folders come first and links last, so no write passes a link, even where names ignore case."""
        base = os.fsencode(root)
        try:
            for path in sorted(self.folders | {posixpath.dirname(path) for path in (*contents, *self.links)}):
                os.makedirs(base + raw(path), exist_ok=True)
            for path, data in contents.items():
                with suppress(FileExistsError), open(base + raw(path), "xb") as file:
                    file.write(data)
            for path, target in self.links.items():
                with suppress(FileExistsError):
                    os.symlink(raw(posixpath.relpath(target, posixpath.dirname(path))), base + raw(path))
        except OSError as error:
            raise Refused(f"cannot write to {root}: {error.strerror}. Set TMPDIR to another folder") from None


def _tells_more(role: Role, other: Role | None) -> bool:
    """A file may be reached by several names."""
    return other in (None, Role.TOPOLOGY) or (other is Role.LIBRARY and role is not Role.TOPOLOGY)
