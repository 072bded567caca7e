"""HTTP for a registry: whom we trust, how long we wait, and where a login may go."""

import io
import ipaddress
import os
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.cookiejar import DefaultCookiePolicy
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from configcheck import __version__
from configcheck.images.limits import Refused
from configcheck.images.logins import docker_folder
from configcheck.images.manifests import whole
from configcheck.images.streams import CHUNK
from configcheck.system.deadline import finish_by
from configcheck.text.display import one_line

T = TypeVar("T")

_CONNECT_SECONDS = 15
_RETRY = urllib3.Retry(
    total=3,
    connect=1,
    read=1,
    other=0,
    backoff_factor=0.5,
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
    respect_retry_after_header=False,
)


class Unreachable(Refused):
    pass


class NoTls(Unreachable):
    pass


def is_loopback(url: str) -> bool:
    name = urlsplit(url).hostname or ""
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


class Session(requests.Session):
    def __init__(self, host: str, timeout: float) -> None:
        """`timeout` is for an answer, and for each MiB of a layer."""
        super().__init__()
        self._host, self._timeout = host, timeout
        self.max_redirects = 10
        self.auth = lambda request: request  # Or else ~/.netrc would replace our Authorization header.
        self.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        self.headers.update({"User-Agent": f"configcheck/{__version__}", "Accept-Encoding": "identity"})
        self.hooks["response"].append(_close_redirect)
        self.mount("http://", HTTPAdapter(max_retries=_RETRY))
        self.mount("https://", _Tls(_context_for(host)))

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        if _origin(prepared_request.url or "") != _origin(response.url):
            prepared_request.headers.pop("Authorization", None)

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if is_loopback(request.url or ""):
            options["proxies"] = {}
        return super().send(request, **options)

    def start(self, method: str, url: str, **options: Any) -> requests.Response:
        """The answer, with its body still to be read."""
        options |= {"stream": True, "timeout": (_CONNECT_SECONDS, self._timeout), "allow_redirects": method == "GET"}
        return self._in_time(url, lambda: self.request(method, url, **options))

    def chunks(self, response: requests.Response) -> Iterator[bytes]:
        while chunk := self._in_time(response.url, lambda: response.raw.read(CHUNK, decode_content=False)):
            yield chunk

    def fetch(self, method: str, url: str, **options: Any) -> requests.Response:
        """The answer, with a body of a limited size."""
        response = self.start(method, url, **options)
        try:
            body = whole(self.chunks(response), "an answer")
        finally:
            close(response)
        response.raw = io.BytesIO(body)
        return response

    def _in_time(self, url: str, work: Callable[[], T]) -> T:
        try:
            return finish_by(time.monotonic() + self._timeout, work)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise self._explained(error, getattr(getattr(error, "request", None), "url", url)) from None

    def _explained(self, error: BaseException, url: str) -> Unreachable:
        """The error's own text may hold a signed URL."""
        host = one_line(_origin(url)[1], 100)
        causes = [error]
        while (cause := causes[-1].__cause__ or causes[-1].__context__) and not isinstance(cause, Refused):
            causes.append(cause)
        for cause in reversed(causes):
            if isinstance(cause, ssl.SSLCertVerificationError):
                return Unreachable(
                    f"the certificate of {host} is not trusted: {one_line(cause.verify_message).rstrip('.')}. "
                    f"Put its CA in {docker_folder()}/certs.d/{self._host}/ca.crt, or name it in SSL_CERT_FILE"
                )
            if isinstance(cause, ssl.SSLError) and cause.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
                return NoTls(f"{host} does not speak HTTPS. Plain HTTP is used only for a registry on this machine")
        if isinstance(error, requests.exceptions.ProxyError):
            return Unreachable(f"the proxy gives no connection to {host}. Check HTTPS_PROXY and NO_PROXY")
        if any(isinstance(cause, TimeoutError) for cause in causes):
            return Unreachable(f"{host} does not answer in time. Check the network, HTTPS_PROXY and --timeout")
        reasons = [getattr(cause, "strerror", None) for cause in reversed(causes)]
        reason = next(filter(None, reasons), f"the answer is cut or not valid ({type(error).__name__})")
        return Unreachable(f"cannot read from {host}: {one_line(str(reason))}. Check the name, network and HTTPS_PROXY")


def close(response: requests.Response) -> None:
    with suppress(OSError, ValueError, RuntimeError):  # It wakes a thread that still waits for data.
        response.raw.shutdown()
    response.close()


def same_origin(url: str, other: str) -> bool:
    return _origin(url) == _origin(other)


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    default_port = ":443" if parts.scheme == "https" else ":80"
    return parts.scheme, parts.netloc.rpartition("@")[2].lower().removesuffix(default_port)


def _close_redirect(response: requests.Response, **_: Any) -> None:
    """Or else requests reads its body, of any size."""
    if response.is_redirect:
        response.close()


class _Tls(HTTPAdapter):
    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__(max_retries=_RETRY)

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._context}


def _context_for(host: str) -> ssl.SSLContext:
    """The system's CAs, and the files of https://docs.docker.com/engine/security/certificates/"""
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # From Python 3.13 it refuses private CAs that Docker accepts.
    for base in docker_folder(), "/etc/docker", os.path.expanduser("~/.config/containers"), "/etc/containers":
        folder = Path(base, "certs.d", host)
        for path in sorted(folder.glob("*")) if os.path.isdir(folder) else ():
            try:
                if path.suffix == ".crt":
                    context.load_verify_locations(path)
                elif path.suffix == ".cert":
                    context.load_cert_chain(path, path.with_suffix(".key"), password="")
            except OSError as error:
                raise Refused(f"cannot use {path}: {error.strerror}. It must be a readable PEM file") from None
    return context
