"""The files of an image, with its layers applied in order: layer.md in https://github.com/opencontainers/image-spec"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from configcheck.images import limits
from configcheck.images.layer import Kind, Layer
from configcheck.images.limits import Refused
from configcheck.images.streams import DAMAGED
from configcheck.images.tar import path_of
from configcheck.text.display import one_line

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
MAX_HOPS = 40  # As in Linux.


class File(msgspec.Struct, frozen=True, gc=False):
    layer: int
    """The layer that put it here. A hard link's content may lie in a lower one."""
    source: int
    number: int
    is_alias: bool = False
    """Whether it was written as a hard link."""


class Link(NamedTuple):
    layer: int
    target: str


class Folder:
    __slots__ = ("entries", "layer")

    def __init__(self, layer: int) -> None:
        self.layer = layer
        """The last layer that wrote in it."""
        self.entries: dict[str, Node] = {}


Node = File | Link | Folder


class Place(NamedTuple):
    path: str
    """With no link in it. If nothing is there, it goes on as far as that is certain."""
    node: Node | None


class Tree:
    def __init__(self, layers: list[Layer]) -> None:
        self._root = Folder(0)
        self._folders = self._steps = 0
        self._specials: set[str] = set()
        for index, layer in enumerate(layers):
            self._apply(index, layer)
        # A container gets these from the node, whatever the image holds.
        for name in ("proc", "sys", "dev"):
            self._root.entries.pop(name, None)

    def find(self, path: str, follow: bool = True) -> Place:
        """`follow` is about a link at the end of the path."""
        return self._walk(path, follow, None)

    def walk(self) -> Iterator[tuple[str, Folder]]:
        pending = [("", self._root)]
        while pending:
            yield (found := pending.pop())
            path, folder = found
            pending += [(f"{path}/{name}", node) for name, node in folder.entries.items() if type(node) is Folder]

    def _walk(self, path: str, follow: bool, writer: int | None) -> Place:
        """For the layer `writer`, it makes the folders that are missing."""
        names: list[str] = []
        nodes: list[Node] = [self._root]
        rest, hops = path.split("/")[::-1], 0
        self._spend(len(rest))
        while rest:
            name, folder = rest.pop(), nodes[-1]
            if not isinstance(folder, Folder):
                return Place("/".join(["", *names, "-"]), None)
            if name == ".." and names:
                del names[-1], nodes[-1]
            if name in ("", ".", ".."):
                continue
            node = folder.entries.get(name)
            if writer is not None:
                folder.layer = writer
                if node is None or isinstance(node, File):
                    node = folder.entries[name] = self._new_folder(writer, len(names))
            if node is None:
                return Place("/".join(["", *names, name, *(() if ".." in rest else filter(None, rest[::-1]))]), None)
            if isinstance(node, Link) and (rest or follow):
                if (hops := hops + 1) > MAX_HOPS or not node.target:
                    return Place("/".join(["", *names, name]), None)
                if node.target.startswith("/"):
                    del names[:], nodes[1:]
                rest += node.target.split("/")[::-1]
                self._spend(len(rest))
            else:
                names.append(name)
                nodes.append(node)
        return Place("/" + "/".join(names), nodes[-1])

    def _new_folder(self, layer: int, depth: int) -> Folder:
        self._folders += 1
        if depth >= limits.PATH_DEPTH:
            raise limits.too_much("a path has too many folders", limits.PATH_DEPTH)
        if self._folders > limits.ENTRIES:
            raise limits.too_much("the image has too many files", f"{limits.ENTRIES:,}")
        return Folder(layer)

    def _apply(self, index: int, layer: Layer) -> None:
        paths = layer.paths.decode(errors="surrogateescape").split("\0")
        known: dict[str, Folder] = {}
        for number, (kind, path) in enumerate(zip(layer.kinds, paths, strict=False)):
            parent, _, name = path.rpartition("/")
            folder = known.get(parent) or known.setdefault(parent, self._parent(parent, index))
            old = folder.entries.get(name)
            if name.startswith(_WHITEOUT):
                for hidden in list(folder.entries) if name == _OPAQUE else [name.removeprefix(_WHITEOUT)]:
                    self._hide(folder, hidden, index)
                known.clear()
            elif kind == Kind.FOLDER and isinstance(old, Folder):
                old.layer = index
                known[path] = old
            elif name:
                if old and not isinstance(old, File):
                    known.clear()
                node = File(index, index, number) if not kind else self._node(index, layer, number, path)
                if node is None:
                    folder.entries.pop(name, None)
                else:
                    folder.entries[name] = node
                    if isinstance(node, Folder):
                        known[path] = node

    def _parent(self, path: str, index: int) -> Folder:
        folder = self._walk(path, True, index).node
        if not isinstance(folder, Folder):
            raise Refused(f"a layer writes to {one_line(path, 100)}, which is a loop of links. {DAMAGED}")
        folder.layer = index
        return folder

    def _node(self, index: int, layer: Layer, number: int, path: str) -> Node | None:
        if layer.kinds[number] == Kind.FOLDER:
            return self._new_folder(index, 0)
        if layer.kinds[number] == Kind.SPECIAL:
            self._specials.add(path)
            return None
        target = layer.targets[number].decode(errors="surrogateescape")
        if layer.kinds[number] == Kind.SYMLINK:
            return Link(index, target)
        node = self.find(path_of(target), follow=False).node
        if isinstance(node, File):
            return File(index, node.source, node.number, is_alias=True)
        if isinstance(node, Link):
            return Link(index, node.target)
        if path_of(target) in self._specials:  # We keep no device or pipe.
            return None
        raise Refused(f"{one_line(path, 100)} is a hard link to a file that is not in the image. {DAMAGED}")

    def _hide(self, folder: Folder, name: str, index: int) -> None:
        """A whiteout hides only what lower layers wrote."""
        self._spend(1)
        node = folder.entries.get(name)
        if node and node.layer < index:
            del folder.entries[name]
        elif isinstance(node, Folder):
            for inner in list(node.entries):
                self._hide(node, inner, index)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > limits.STEPS:
            raise limits.too_much("its links and whiteouts take too long to follow", f"{limits.STEPS:,} steps")
