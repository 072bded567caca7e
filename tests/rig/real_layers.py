"""Layers of real software, kept in the tests' cache: Debian with Python, rdma-core, conda and PyTorch's wheels."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from isal import igzip

from tests.rig import image, oci, tools

VERSION = "{}.{}".format(*sys.version_info)


def layer(name, write_tar):
    """The folder that holds a packed layer and its digests. `write_tar` is a command that prints the tar file."""

    def pack(folder):
        unpacked = hashlib.sha256()
        with (
            subprocess.Popen(write_tar(folder), stdout=subprocess.PIPE) as tar,
            igzip.open(folder / "blob", "wb") as out,
        ):
            while chunk := tar.stdout.read(1 << 20):
                unpacked.update(chunk)
                out.write(chunk)
        assert tar.returncode == 0
        with open(folder / "blob", "rb") as file:
            digests = hashlib.file_digest(file, "sha256").hexdigest(), unpacked.hexdigest()
        (folder / "digests").write_text(json.dumps([f"sha256:{digest}" for digest in digests]))

    return tools.fetched(f"layer-{name}", pack)


def debian():
    """With Python, and the C++ library that PyTorch needs."""
    base = layer("debian", lambda _: ["cat", tools.fetched("base-image", image._bootstrap) / "base.tar"])
    return [base, installed("libstdc++6")]


def installed(*packages):
    """This machine's own packages, as dpkg has installed them."""

    def files(_):
        listed = map(Path, subprocess.check_output(["dpkg", "-L", *packages], text=True).splitlines())
        paths = [path.parent.resolve() / path.name for path in listed if path.is_file()]
        return ["tar", "-cC", "/", *(path.relative_to("/") for path in paths)]

    return layer(packages[0], files)


def rdma_core():
    return installed("libibverbs1", "ibverbs-providers", "libnl-3-200", "libnl-route-3-200")


def folder_at(source, place, without=()):
    """`place` is its path in the image, with no slash before it. `without` has patterns of files to leave out."""
    options = [f"--transform=s,^[.],{place},S", *(f"--exclude={each}" for each in ("__pycache__", *without))]
    name = f"{source.name}-{hashlib.sha256(repr(options).encode()).hexdigest()[:8]}"
    return layer(name, lambda _: ["tar", "-cC", source, "--sort=name", *options, "."])


def build(folder, layers, *on_top, **options):
    """Writes an image of these layers and then small ones, as `oci.build` takes them. Returns its reference."""
    layout, blobs, diff_ids = oci.Layout(folder), [], []
    for each in layers:
        digest, diff_id = json.loads((each / "digests").read_text())
        blob = {"mediaType": f"{oci.OCI}.layer.v1.tar+gzip", "digest": digest, "size": (each / "blob").stat().st_size}
        if not layout.path(blob).exists():
            same_disk = layout.folder.stat().st_dev == each.stat().st_dev
            (os.link if same_disk else shutil.copy)(each / "blob", layout.path(blob))
        blobs.append(blob)
        diff_ids.append(diff_id)
    for tar in map(oci.tar_of, on_top):
        blobs.append(layout.blob("layer.v1.tar+gzip", oci.packed(tar)))
        diff_ids.append(oci.digest_of(tar))
    return layout.finish(layout.manifest(blobs, diff_ids, **options))
