"""An image as the rest of configcheck sees it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import as_completed
from contextlib import contextmanager
from pathlib import Path

from configcheck.defaults import TIMEOUT
from configcheck.errors import ConfigcheckError
from configcheck.images import cache, limits
from configcheck.images.kept import Kept, with_all_settings
from configcheck.images.layer import Layer, Reading, about
from configcheck.images.library import Library
from configcheck.images.limits import Refused
from configcheck.images.manifests import Blob, Contents, Process, Store, architecture_of
from configcheck.images.reference import shown, store_of
from configcheck.images.roles import LIBRARIES, Role, role_of
from configcheck.images.skeleton import Files, Skeleton, files_named_by
from configcheck.images.tree import File, Folder, Tree
from configcheck.system.deadline import in_background
from configcheck.text.display import one_line

Progress = Callable[[int, int], None]


def read_image(
    reference: str, architecture: str | None = None, progress: Progress | None = None, timeout: float = TIMEOUT
) -> "Image":
    """The image for this architecture if it has one, and else another.

    `progress` gets bytes done and in all. `timeout` is for each answer of a registry, and for each MiB of a layer.
    """
    with _errors(shown(reference)):
        store = store_of(reference, timeout)
        contents = store.contents(architecture)
        _check(contents)
        return Image(shown(reference), store, contents, _read_layers(store, contents.layers, progress))


class Image:
    """Its paths start at the image's root, and links are followed inside it."""

    def __init__(self, reference: str, store: Store, contents: Contents, layers: list[Layer]) -> None:
        process = contents.config.config or Process()
        self.reference = reference
        """Safe to show."""
        self.digest = contents.digest
        """That of this architecture's manifest. `docker save` keeps none, so there it is the image's ID."""
        self.architecture = architecture_of(contents.config.architecture)
        self.architectures = contents.architectures
        self.env = dict(entry.split("=", 1) for entry in process.env or () if "=" in entry)
        """It can hold secrets."""
        self.entrypoint = tuple(process.entrypoint or ())
        self.command = tuple(process.cmd or ())
        self.workdir = process.working_dir or ""
        self.user = process.user or ""
        self._store, self._blobs, self._layers = store, contents.layers, layers
        self._tree = Tree(layers)
        self._texts: dict[tuple[int, int], bytes] = {}

    def __repr__(self) -> str:
        return f"Image({self.reference!r}, {self.digest!r})"

    def names_in(self, folder: str) -> list[str]:
        node = self._tree.find(folder).node
        return sorted(node.entries) if isinstance(node, Folder) else []

    def folders_with(self, name: str) -> list[str]:
        return sorted(path for path, folder in self._tree.walk() if name in folder.entries)

    def is_file(self, path: str) -> bool:
        return isinstance(self._tree.find(path).node, File)

    def is_shell_script(self, path: str) -> bool:
        """Whether a shell would run it. Unlike `read`, this reads no layer."""
        file = self._tree.find(path).node
        return isinstance(file, File) and file.number in self._layers[file.source].shell_scripts

    def read(self, path: str) -> bytes | None:
        """None if there is no file, or it is larger than 1 MiB. It reads the file's layer again, up to the file."""
        file = self._tree.find(path).node
        if not isinstance(file, File) or file.number in self._layers[file.source].large:
            return None
        with _errors(self.reference):
            return self._text(file)

    def library(self, path: str) -> Library | None:
        """None if there is no file, or it is no sound 64-bit library."""
        real, file = self._tree.find(path)
        if not isinstance(file, File):
            return None
        roles = (role_of(real), role_of(path))
        role = next((each for each in roles if each and each in LIBRARIES and each != Role.LIBRARY), Role.LIBRARY)
        with _errors(self.reference):
            return self._kept({path: (file, role)})[path].library

    def lay_out(self, folder: Path | str, named: Iterable[str] = ()) -> None:
        """Writes the files that the probe looks at into an empty folder. No link there leads out of it.

        `named` has the paths that a job's settings name, such as that of NCCL_TOPO_FILE or NCCL_CONF_FILE.
        Those that the image's own ENV and config files name are always there.
        """
        with _errors(self.reference):
            skeleton = Skeleton(self._tree, self._layers, self.workdir, self._kept)
            skeleton.add_named([*named, *files_named_by(self.env.items())])
            skeleton.write(Path(folder))

    def _text(self, file: File) -> bytes:
        if (key := (file.source, file.number)) not in self._texts:
            blob, layer = self._blobs[file.source], self._layers[file.source]
            self._texts[key] = Reading(self._store).file(blob, layer, file.number)
        return self._texts[key]

    def _kept(self, files: Files) -> dict[str, Kept]:
        """A link can give a file a role that its own name does not show. Its layer is then read again, once."""
        while True:
            found: dict[str, Kept] = {}
            missing: dict[int, dict[int, Role]] = defaultdict(dict)
            for path, (file, role) in files.items():
                if kept := _best(self._layers[file.source].kept.get(file.number, {}), role):
                    found[path] = with_all_settings(self._text(file)) if kept.is_partial else kept
                else:
                    missing[file.source][file.number] = role
            if not missing:
                return found
            reading = Reading(self._store)
            for source, roles in missing.items():
                reading.complete(self._blobs[source], self._layers[source], roles)
                cache.save(self._blobs[source], self._layers[source])


def _best(known: dict[Role, Kept], role: Role) -> Kept | None:
    if role in known:
        return known[role]
    for other, kept in known.items():
        is_plugin = bool(kept.library and kept.library.symbols)
        if role is Role.LIBRARY and other in LIBRARIES:
            return kept
        if role is Role.WITH_STRINGS and is_plugin:
            return kept
        if role is Role.NAMED and (other in LIBRARIES or (other is Role.TOPOLOGY and kept.data)):
            return kept
    return None


@contextmanager
def _errors(reference: str) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise ConfigcheckError(f"image {reference}: {error}") from None


def _check(contents: Contents) -> None:
    if contents.config.os not in ("linux", ""):
        raise Refused(f"it is an image for {one_line(contents.config.os, 40)}. Name one for Linux")
    if len(contents.layers) > limits.LAYERS:
        raise limits.too_much("it has too many layers", limits.LAYERS)
    for blob in contents.layers:
        if blob.size > limits.LAYER_BYTES:
            with about(blob):
                raise limits.too_much("it is too large", limits.in_units(limits.LAYER_BYTES))


def _read_layers(store: Store, blobs: list[Blob], progress: Progress | None) -> list[Layer]:
    cached = {blob: cache.load(blob) for blob in blobs}
    layers = {blob: layer for blob, layer in cached.items() if layer}
    missing = sorted(cached.keys() - layers.keys(), key=store.position)
    for blob, layer in layers.items():
        with about(blob):
            is_cheap = store.is_cheap_to_check(blob)
        if is_cheap:
            Reading(store).check(blob, layer)
    reading = Reading(store, sum(blob.size for blob in missing), progress)

    waiting = iter(missing)

    def read() -> None:
        for blob in waiting:
            layers[blob] = reading.scan(blob)
            cache.save(blob, layers[blob])

    try:
        for done in as_completed([in_background(read) for _ in missing[: store.readers]]):
            done.result()
    finally:
        reading.stopped = True
    whole = Reading(store)  # A layer counts each time that it is listed, from the cache too.
    for blob in blobs:
        whole.hold(len(layers[blob].kinds), layers[blob].weight)
    return [layers[blob] for blob in blobs]
