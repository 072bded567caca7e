"""Builds OCI image layouts from layers of files.

A layer maps each path to its text or bytes, a Path to copy, `Symlink(target)`, `HardLink(path)` or `FOLDER`.
Its entries keep their order. A file named .wh.NAME deletes NAME of a lower layer.
"""

import gzip
import hashlib
import io
import json
import os
import tarfile
from pathlib import Path
from typing import NamedTuple

OCI = "application/vnd.oci.image"


class Special(NamedTuple):
    type: bytes
    target: str = ""


FOLDER = Special(tarfile.DIRTYPE)


def Symlink(target):
    return Special(tarfile.SYMTYPE, target)


def HardLink(path):
    return Special(tarfile.LNKTYPE, path)


def files_of(root):
    """A folder as a layer."""
    return {
        str(path.relative_to(root)): Symlink(os.readlink(path)) if path.is_symlink() else path
        for path in sorted(root.rglob("*"))
        if path.is_symlink() or path.is_file()
    }


def tar_of(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.mode = 0o755
            if isinstance(content, Special):
                entry.type, entry.linkname = content
                tar.addfile(entry)
                continue
            data = content.read_bytes() if isinstance(content, Path) else content
            data = data.encode() if isinstance(data, str) else data
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return archive.getvalue()


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def packed(data):
    return gzip.compress(data, 1, mtime=0)


class Layout:
    def __init__(self, folder):
        self.folder = Path(folder)
        (self.folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        (self.folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def path(self, descriptor):
        return self.folder / "blobs" / descriptor["digest"].replace(":", "/")

    def blob(self, kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        descriptor = {"mediaType": f"{OCI}.{kind}", "digest": digest_of(data), "size": len(data)}
        self.path(descriptor).write_bytes(data)
        return descriptor

    def image(self, *layers, pack=packed, **options):
        """A layer may also be the bytes of a tar file. Returns the manifest's descriptor."""
        tars = [layer if isinstance(layer, bytes) else tar_of(layer) for layer in layers]
        blobs = [self.blob("layer.v1.tar+gzip", pack(tar)) for tar in tars]
        return self.manifest(blobs, [digest_of(tar) for tar in tars], **options)

    def manifest(self, blobs, diff_ids, env=None, architecture="amd64", **process):
        """`process` has more of the image's config, such as Entrypoint, Cmd, WorkingDir or User."""
        variables = [f"{name}={value}" for name, value in ({"PATH": "/usr/bin:/bin"} | (env or {})).items()]
        platform = {"architecture": architecture, "os": "linux"}
        config = platform | {"config": {"Env": variables} | process, "rootfs": {"type": "layers", "diff_ids": diff_ids}}
        manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "layers": blobs}
        manifest["config"] = self.blob("config.v1+json", config)
        return self.blob("manifest.v1+json", manifest) | {"platform": platform}

    def index(self, *manifests):
        index = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": manifests}
        return self.blob("index.v1+json", index)

    def finish(self, *manifests):
        """Returns the reference."""
        (self.folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
        return f"oci:{self.folder}"


def build(folder, *layers, **options):
    """Writes one image, lowest layer first, and returns its reference. See `Layout.manifest` for the options."""
    layout = Layout(folder)
    return layout.finish(layout.image(*layers, **options))
