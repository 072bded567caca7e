"""A small folder in which the probe finds what it would find in the whole image."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from configcheck.images import limits
from configcheck.images.kept import Kept
from configcheck.images.layer import Layer
from configcheck.images.limits import Refused
from configcheck.images.roles import LIBRARIES, Role, role_of, shows_something
from configcheck.images.tar import raw
from configcheck.images.tree import MAX_HOPS, File, Folder, Link, Tree

Files = dict[str, tuple[File, Role]]

# The settings whose files the probe opens or looks for: note_target and note_setting in parsers/.
_NAMES_A_FILE = re.compile(r"NCCL_((TOPO|GRAPH|CONF)_FILE|\w+_CONFIG_(PATH|FILE)|\w+_PLUGIN|IBVERBS_LIB)")
_SETTING = re.compile(r"^(NCCL_\w+)=([^\r\n]*)", re.MULTILINE)
_INCLUDE = re.compile(r"^[ \t]*include[ \t]([^#\n]*)", re.MULTILINE)
_MAX_ROUNDS, _MAX_NAMED = 5, 64


def files_named_by(settings: Iterable[tuple[str, str]]) -> Iterator[str]:
    return (path for name, value in settings if _NAMES_A_FILE.fullmatch(name) for path in value.split(","))


class Skeleton:
    """Its paths hold no links."""

    def __init__(self, tree: Tree, layers: list[Layer], workdir: str, kept: Callable[[Files], dict[str, Kept]]) -> None:
        self._tree, self._workdir, self._kept = tree, workdir, kept
        self._folders: set[str] = set()
        self._files: Files = {}
        self._links: dict[str, str] = {}
        links = []
        for parent, folder in tree.walk():
            if parent.count("/") < 2 or shows_something(parent.rpartition("/")[2]):
                self._folders.add(parent)
            for name, node in folder.entries.items():
                if type(node) is Link:
                    links.append(f"{parent}/{name}")
                elif type(node) is File and (node.is_alias or node.number in layers[node.source].kept):  # noqa: SIM102
                    if role := role_of(path := f"{parent}/{name}"):
                        self._files[path] = node, role
        for path in links:
            self._add_link(path)

    def add_named(self, paths: Iterable[str]) -> None:
        """Adds the files that settings name, and those that config files name in turn."""
        pending = [(path, Role.NAMED) for path in paths]
        seen: set[str] = set()
        for _ in range(_MAX_ROUNDS):
            for path, role in pending:
                self._add(path if path.startswith("/") else f"{self._workdir}/{path}", role)
            new = {path: file for path, file in self._files.items() if path not in seen and file[1] not in LIBRARIES}
            seen |= new.keys()
            named = (self._named_in(path, new[path][1], kept) for path, kept in self._kept(new).items())
            pending = [each for found in named for each in islice(found, _MAX_NAMED)]

    def write(self, root: Path) -> None:
        """Folders come first and links last, so no write passes a link, even where names ignore case."""
        files = {path: kept for path, kept in self._kept(self._files).items() if kept != Kept()}
        if len(files) + len(self._folders) + len(self._links) > limits.SKELETON_FILES:
            raise limits.too_much("it has too many libraries and links", f"{limits.SKELETON_FILES:,}")
        base, room = os.fsencode(root), limits.KEPT_BYTES
        try:
            for path in sorted(self._folders | {posixpath.dirname(path) for path in (*files, *self._links)}):
                os.makedirs(base + raw(path), exist_ok=True)
            for path, kept in files.items():
                with suppress(FileExistsError), open(base + raw(path), "xb") as file:
                    room -= file.write(kept.content())
                if room < 0:  # Each hard link is a copy here.
                    raise limits.too_much("its settings are too large", limits.in_units(limits.KEPT_BYTES))
            for path, target in self._links.items():
                with suppress(FileExistsError):
                    os.symlink(raw(posixpath.relpath(target, posixpath.dirname(path))), base + raw(path))
        except OSError as error:
            raise Refused(f"cannot write to {root}: {error.strerror}. Set TMPDIR to another folder") from None

    def _add_link(self, path: str) -> None:
        node = self._tree.find(path).node
        # A link that leads nowhere may lead into a volume.
        if (role := role_of(path)) or not isinstance(node, File):
            self._add(path, role)
        if isinstance(node, Folder) and (path == "/etc" or path.endswith((".d", "-packages"))):
            for inner in (f"{path}/{name}" for name in node.entries):
                if role := role_of(inner):
                    self._add(inner, role)

    def _add(self, path: str, role: Role | None) -> None:
        """Adds what lies at the path, and the links on the way there."""
        path, node = self._tree.find(path, follow=False)
        for _ in range(MAX_HOPS):
            if not isinstance(node, Link):
                break
            link = path
            path, node = self._tree.find(posixpath.join(posixpath.dirname(link), node.target or link), follow=False)
            self._links[link] = path
        if isinstance(node, Folder):
            self._folders.add(path)
        elif isinstance(node, File) and role and _tells_more(role, self._files.get(path, (node, None))[1]):
            self._files[path] = node, role

    def _named_in(self, path: str, role: Role, kept: Kept) -> Iterator[tuple[str, Role]]:
        text = (kept.data or b"").decode(errors="surrogateescape")
        if role in (Role.SETTINGS, Role.NAMED):
            yield from ((named, Role.NAMED) for named in files_named_by(_SETTING.findall(text)))
        elif role is Role.TEXT:  # ld.so.conf, and the files that it includes.
            for pattern in " ".join(_INCLUDE.findall(text)).split()[:_MAX_NAMED]:
                parent, name = posixpath.split(posixpath.join(posixpath.dirname(path), pattern))
                if isinstance(folder := self._tree.find(parent).node, Folder):
                    yield from ((f"{parent}/{each}", role) for each in folder.entries if fnmatchcase(each, name))


def _tells_more(role: Role, other: Role | None) -> bool:
    """A file may be reached by several names."""
    return other in (None, Role.TOPOLOGY) or (other is Role.LIBRARY and role in LIBRARIES)
