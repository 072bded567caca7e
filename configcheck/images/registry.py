"""Pulls from a registry: https://github.com/opencontainers/distribution-spec/blob/main/spec.md"""

import threading
import time
from collections.abc import Generator
from contextlib import closing
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import requests

from configcheck.images.connection import NoTls, Session, Unreachable, close, is_loopback, same_origin
from configcheck.images.limits import Refused
from configcheck.images.logins import Login, login_for
from configcheck.images.manifests import (
    Blob,
    Contents,
    Manifest,
    Store,
    contents_of,
    digest_of,
    parsed,
    verified,
    whole,
)
from configcheck.images.reference import DOCKER_HUB, Remote

_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
)
_RESUMES = 3


class Registry(Store):
    def __init__(self, remote: Remote, timeout: float) -> None:
        self._remote = remote
        self._base = f"https://{'registry-1.docker.io' if remote.host == DOCKER_HUB else remote.host}"
        self._session = Session(remote.host, timeout)
        self._authorization = ""
        self._no_login: Refused | None = None
        self._lock = threading.Lock()

    def contents(self, architecture: str | None) -> Contents:
        version = self._remote.version
        try:
            data = self._top(version)
        except NoTls:
            if not is_loopback(self._base):
                raise
            self._base = self._base.replace("https", "http", 1)
            data = self._top(version)
        digest = version if ":" in version else digest_of(data)
        return contents_of(self, parsed(data, Manifest, "its manifest"), digest, architecture)

    def open_manifest(self, blob: Blob) -> Generator[bytes, None, None]:
        return self._stream(f"manifests/{blob.digest}")

    def open(self, blob: Blob) -> Generator[bytes, None, None]:
        return self._stream(f"blobs/{blob.digest}")

    def _top(self, version: str) -> bytes:
        with closing(self._stream(f"manifests/{version}")) as chunks:
            return verified(chunks, version, "its manifest") if ":" in version else whole(chunks, "its manifest")

    def _stream(self, path: str) -> Generator[bytes, None, None]:
        """A connection that breaks is taken up where it ended."""
        done = 0
        for attempt in range(_RESUMES + 1):
            response = self._get(path, {"Range": f"bytes={done}-"} if done else {})
            at = done if response.status_code == 206 else 0
            try:
                for chunk in self._session.chunks(response):
                    at += len(chunk)
                    if at > done:
                        new, done = at - done, at
                        yield chunk[-new:]
                return
            except Unreachable:
                if attempt == _RESUMES or not path.startswith("blobs/"):
                    raise
            finally:
                close(response)
            time.sleep(0.2 * attempt)

    def _get(self, path: str, headers: dict[str, str]) -> requests.Response:
        url = f"{self._base}/v2/{self._remote.repository}/{path}"
        headers = headers | {"Accept": _MANIFESTS if path.startswith("manifests/") else "*/*"}
        for is_last in False, True:
            used = self._authorization
            response = self._session.start("GET", url, headers=headers | {"Authorization": used or None})
            # Only a digest shows that what came over plain HTTP is right.
            if ":" not in path and not all(self._is_private(each.url) for each in (*response.history, response)):
                close(response)
                raise Refused(f"{self._remote.host} redirects to plain HTTP. Name the image by its digest")
            if response.status_code in (200, 206):
                return response
            close(response)
            if is_last or response.status_code != 401 or not same_origin(response.url, url):
                break
            with self._lock:  # A token lasts only minutes. One reader gets the next for all.
                if self._authorization == used:
                    self._authorization = self._answer(response.headers.get("WWW-Authenticate", ""))
        if not same_origin(response.url, url):
            raise Refused(f"{self._remote.host} redirects to a server that answers HTTP {response.status_code}")
        raise self._refusal(response.status_code)

    def _is_private(self, url: str) -> bool:
        return url.startswith("https://") or (is_loopback(url) and is_loopback(self._base))

    @cached_property
    def _login(self) -> Login | None:
        """A public image can be read even if the logins cannot. That failure is told only if a login is needed."""
        try:
            return login_for(self._remote.host, self._remote.repository)
        except Refused as error:
            self._no_login = Refused(f"{self._remote.host} needs a login, but {error}")
            return None

    def _answer(self, challenge: str) -> str:
        """The Authorization header that a registry asks for."""
        from oras.auth.token import TokenAuth
        from oras.auth.utils import get_basic_auth, parse_auth_header

        login = self._login
        if "bearer " not in challenge.lower():
            if not login:
                raise self._refusal(401)
            return f"Basic {get_basic_auth(login.user, login.secret)}"
        asked = parse_auth_header(challenge[challenge.lower().index("bearer ") :][:4096])
        asked.scope = f"repository:{self._remote.repository}:pull"
        try:
            if not self._is_private(asked.realm or ""):
                raise Refused(f"{self._remote.host} names a token server that does not use HTTPS. Tell its owner")
            client = TokenAuth()  # Its own session has no limit on time or size, and hides why it failed.
            client.session, client._tls_verify = SimpleNamespace(get=partial(self._ask_for_token, "GET")), True
            if login and not login.user:
                form = {"grant_type": "refresh_token", "refresh_token": login.secret, "client_id": "configcheck"}
                form |= {"service": asked.service or "", "scope": asked.scope}
                token = self._ask_for_token("POST", asked.realm, data=form).json()["access_token"]
            else:
                if login:
                    client.set_basic_auth(login.user, login.secret)
                token = client.request_token(asked)
            if not (token.isascii() and token.isprintable()):
                raise ValueError
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Refused(f"the token server of {self._remote.host} gave no valid token. Try again later") from None
        return f"Bearer {token}"

    def _ask_for_token(self, method: str, url: str, **options: Any) -> requests.Response:
        response = self._session.fetch(method, url, **options)
        if response.status_code != 200:
            raise self._refusal(401 if response.status_code in (400, 404) else response.status_code)
        return response

    def _refusal(self, status: int) -> Refused:
        host = self._remote.host
        if status in (401, 403):
            login = self._login
            cause = f"refused the login from {login.origin}" if login else "needs a login, and none was found"
            advice = f"Check the image's name, and run: docker login {host}"
            return self._no_login or Refused(f"{host} {cause} (HTTP {status}). {advice}")
        if status == 404:
            return Refused(f"{host} does not have it (HTTP 404). Check the name and the tag, and that it was pushed")
        if status == 429:
            return Refused(f"{host} limits the rate of pulls (HTTP 429). Log in, or try again later")
        return Refused(f"{host} answered HTTP {status}. Check that it is a registry, or try again later")
