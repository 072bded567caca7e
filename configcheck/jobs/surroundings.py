"""What a container finds when it starts, and its manifest does not show: its image and its node's files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from configcheck.jobs.manifest import Json
from configcheck.jobs.shell.files import NodeScript, Unread
from configcheck.parsers.mounts.mountable import Kind, NodeFile, NodeFiles

if TYPE_CHECKING:
    from configcheck.images.image import Image

_NOT_READ = {
    Kind.CLOSED: "cannot be read on the node",
    Kind.CROWDED: "holds too many libraries and scripts to read",
}


@dataclass
class Surroundings:
    files: NodeFiles | None = None
    """None if the node did not show them."""
    image_of: Callable[[Json], "Image | None"] = lambda container: None
    on_gke: bool = False
    """The device plugin mounts the driver's folder in each container."""
    missing: set[str] = field(default_factory=set)
    """The paths on the node that were needed, and that nobody has looked for."""

    def on_node(self, path: str) -> NodeFile | Unread:
        if not (file := self.files.at(path) if self.files else None):
            self.missing.add(path)
            return Unread(f"the node's {path} was not read; check live nodes with --via auto")
        return Unread(f"the node's {path} {_NOT_READ[file.kind]}") if file.kind in _NOT_READ else file

    def text_on_node(self, path: str, *, is_optional: bool) -> str | Unread | None:
        match file := self.on_node(path):
            case Unread():
                return file
            case NodeFile(kind=Kind.ABSENT):
                return None if is_optional else Unread(f"the node has no {path}")
            case NodeFile(kind=Kind.SCRIPT, problem=""):
                return NodeScript.of(file.lines, file.doubted, file.sets_others)
            case NodeFile(kind=Kind.CONF, problem=""):
                lines = {int(number): text for number, _, text in (line.partition(":") for line in file.lines)}
                return NodeScript("\n".join(lines.get(number + 1, "") for number in range(max(lines, default=0))))
            case _:
                return Unread(f"the node's {path} was not followed: {file.problem or 'it is not a text file'}")
