"""The user's login for a registry, from Docker's config file and its credential helpers."""

import os
import re
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from configcheck.errors import ConfigcheckError
from configcheck.images.limits import DOCUMENT_BYTES, Refused
from configcheck.images.reference import DOCKER_HUB
from configcheck.system.programs import ProgramError, Programs
from configcheck.text.display import one_line
from configcheck.text.files import read_text

_HELPER_SECONDS = 60
_HUB_URL = "https://index.docker.io/v1/"
_TOKEN_USER = "<token>"
_NO_LOGIN = b"credentials not found"  # https://github.com/docker/docker-credential-helpers, credentials/error.go


@dataclass(frozen=True)
class Login:
    origin: str
    user: str = field(repr=False)
    """Empty if the secret is an identity token."""
    secret: str = field(repr=False)


class _Entry(msgspec.Struct):
    auth: str = ""
    username: str = ""
    password: str = ""
    identitytoken: str = ""


class _Answer(msgspec.Struct, rename="pascal"):
    username: str = ""
    secret: str = ""


def docker_folder() -> str:
    return os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")


def login_for(host: str, repository: str) -> Login | None:
    logins = (_login_in(origin, text, host, repository) for origin, text in _configs())
    return next(filter(None, logins), None)


def _configs() -> Iterator[tuple[str, str]]:
    """Podman, Buildah and Skopeo keep their logins in the same format: containers-auth.json(5)."""
    yield "DOCKER_AUTH_CONFIG", os.environ.get("DOCKER_AUTH_CONFIG", "")
    podman = os.environ.get("XDG_RUNTIME_DIR"), os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    paths = [os.environ.get("REGISTRY_AUTH_FILE"), os.path.join(docker_folder(), "config.json")]
    for path in *paths, *(os.path.join(folder, "containers/auth.json") for folder in podman if folder):
        if path and os.path.exists(path):
            try:
                yield path, read_text(path, DOCUMENT_BYTES)
            except ConfigcheckError as error:
                raise Refused(str(error)) from None


def _login_in(origin: str, text: str, host: str, repository: str) -> Login | None:
    try:
        config = _lowered(msgspec.json.decode(text.strip() or "{}"))
        helpers, auths = (_by_place(config.get(part, {})) for part in ("credhelpers", "auths"))
        helper = helpers.get(host.lower(), config.get("credsstore"))
        if helper and (login := _ask(f"docker-credential-{helper}", _HUB_URL if host == DOCKER_HUB else host)):
            return login
        place = f"{host.lower()}/{repository}"
        while place and place not in auths:  # A login may be for one part of a registry.
            place = place.rpartition("/")[0]
        entry = msgspec.convert(_lowered(auths[place]) if place else {}, _Entry)
        user, secret = b64decode(entry.auth).decode().split(":", 1) if entry.auth else (entry.username, entry.password)
    except (ValueError, AttributeError, RecursionError):
        advice = "Correct its JSON, or remove it and log in again"
        raise Refused(f"{origin} is not a valid Docker config file. {advice}") from None
    if entry.identitytoken:
        return Login(origin, "", entry.identitytoken)
    return Login(origin, user, secret) if user else None


def _lowered(fields: Any) -> dict[str, Any]:
    """Docker reads names in any case, and takes null for nothing."""
    return {name.lower(): value for name, value in fields.items() if value is not None}


def _by_place(entries: Any) -> dict[str, Any]:
    """Old logins are stored under a URL. The plainest name of a place wins."""
    places = {}
    for name, value in sorted(_lowered(entries).items(), key=lambda entry: -len(entry[0])):
        place = re.sub(r"^https?://([^/]*).*|/(v[12]/?)?$", r"\1", name)
        places[re.sub(r"^(index|registry-1)\.(?=docker\.io(/|$))", "", place)] = value
    return places


def _ask(helper: str, server: str) -> Login | None:
    try:
        done = Programs(DOCUMENT_BYTES).run([helper, "get"], server, _HELPER_SECONDS)
        if done.returncode and _NO_LOGIN in done.stdout:
            return None
        if done.returncode:
            raise ProgramError(f"it exited with {done.returncode}")
        answer = msgspec.json.decode(done.stdout, type=_Answer)
    except (ProgramError, ValueError) as error:
        cause = one_line(str(error)) if isinstance(error, ProgramError) else "its answer is not valid"
        raise Refused(
            f"the credential helper failed: {cause}. To see why, run: echo {server} | {one_line(helper)} get"
        ) from None
    user = "" if answer.username == _TOKEN_USER else answer.username
    return Login(helper, user, answer.secret) if answer.secret else None
