"""The user's login for a registry, from Docker's config file and its credential helpers."""

import os
from dataclasses import dataclass, field
from typing import Any

import msgspec

from configcheck.images.limits import DOCUMENT_BYTES, Refused
from configcheck.images.reference import DOCKER_HUB
from configcheck.system.programs import ProgramError, Programs
from configcheck.text.display import one_line
from configcheck.text.files import read_text

_HELPER_SECONDS = 60
_NO_LOGIN = b"credentials not found"  # https://github.com/docker/docker-credential-helpers, credentials/error.go


@dataclass(frozen=True)
class Login:
    origin: str
    user: str = field(repr=False)
    """Empty if the secret is an identity token."""
    secret: str = field(repr=False)


class _Answer(msgspec.Struct, rename="pascal"):
    username: str = ""
    secret: str = ""


def docker_folder() -> str:
    return os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")


def login_for(host: str) -> Login | None:
    """Podman, Buildah and Skopeo keep their logins in the same format."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    paths = [os.environ.get("REGISTRY_AUTH_FILE"), os.path.join(docker_folder(), "config.json")]
    paths += [runtime and os.path.join(runtime, "containers/auth.json")]
    logins = (_login_in(path, host) for path in paths if path and os.path.exists(path))
    return next(filter(None, logins), None)


def _login_in(path: str, host: str) -> Login | None:
    from docker import auth, errors

    try:
        document = msgspec.json.decode(read_text(path, DOCUMENT_BYTES).strip() or "{}", type=dict[str, Any])
        helper = auth.AuthConfig(document).get_credential_store(host)
        if helper and (login := _ask(f"docker-credential-{helper}", auth.INDEX_URL if host == DOCKER_HUB else host)):
            return login
        entry = auth.AuthConfig({"auths": document.get("auths") or {}}).resolve_authconfig(host) or {}
        entry = entry | auth.AuthConfig.parse_auth({host: {key: each for key, each in entry.items() if each}})[host]
    except (ValueError, TypeError, AttributeError, RecursionError, errors.DockerException):
        advice = "Correct its JSON, or remove it and log in again"
        raise Refused(f"{path} is not a valid Docker config file. {advice}") from None
    if token := entry.get("IdentityToken"):
        return Login(path, "", str(token))
    return Login(path, str(entry["username"]), str(entry.get("password", ""))) if entry.get("username") else None


def _ask(helper: str, server: str) -> Login | None:
    """Docker's library would give the helper no time limit, and would show what it prints."""
    from docker.auth import TOKEN_USERNAME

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
    user = "" if answer.username == TOKEN_USERNAME else answer.username
    return Login(helper, user, answer.secret) if answer.secret else None
