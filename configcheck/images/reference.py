"""The ways to name an image."""

import os
import re
from typing import NamedTuple

from configcheck.images.limits import Refused
from configcheck.images.manifests import DIGEST, Store
from configcheck.text.display import clip, printable

# The grammar of https://github.com/distribution/reference/blob/main/reference.go
_HOST = re.compile(r"([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?")
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_NAME = re.compile(rf"({_PART}(?:/{_PART})*)(?::(\w[\w.-]{{0,127}}))?(?:@({DIGEST}))?", re.ASCII)
_FORMS = "NAME[:TAG][@DIGEST], oci:DIR, oci-archive:FILE or docker-archive:FILE"
DOCKER_HUB = "docker.io"


class Remote(NamedTuple):
    host: str
    repository: str
    version: str
    """A digest or a tag."""


def shown(reference: str) -> str:
    """Without a login that was written into it."""
    if not reference.startswith(("oci:", "oci-archive:", "docker-archive:")):
        reference = re.sub(r"^(\w+://)?.*@(?!sha(256|512):)", r"\1", reference, flags=re.DOTALL)
    return clip(printable(reference), 400)


def store_of(reference: str, timeout: float) -> Store:
    transport, _, path = reference.partition(":")
    if transport not in ("oci", "oci-archive", "docker-archive"):
        remote = remote_of(reference)
        from configcheck.images.registry import Registry

        return Registry(remote, timeout)
    from configcheck.images.local import Archive, Folder

    path, name = os.path.expanduser(path), ""  # A shell leaves a ~ after a colon as it is.
    if not os.path.exists(path):
        path, _, name = path.partition(":")
    return Folder(path, name) if transport == "oci" else Archive(path, name, transport == "docker-archive")


def remote_of(reference: str) -> Remote:
    if os.path.isfile(reference) or os.path.isfile(os.path.join(reference, "oci-layout")):
        raise Refused("it is a path. Put oci: before a folder, and docker-archive: or oci-archive: before a file")
    reference = reference.strip().removeprefix("docker://")
    host, slash, rest = reference.partition("/")
    if not (slash and (set(host) & set(".:") or host == "localhost" or host != host.lower())):
        host, rest = DOCKER_HUB, reference
    name = _NAME.fullmatch(rest) if len(reference) <= 600 else None
    if not name or not _HOST.fullmatch(host):
        raise Refused(f"not an image's name. Write {_FORMS}. A NAME is in lower case, with no https:// and no login")
    host = DOCKER_HUB if host in ("index.docker.io", "registry-1.docker.io") else host
    repository = f"library/{name[1]}" if host == DOCKER_HUB and "/" not in name[1] else name[1]
    return Remote(host, repository, name[3] or name[2] or "latest")
