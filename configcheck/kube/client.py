"""REST calls with deadlines, retries and paging. Answers stay plain JSON: model objects are too slow for a fleet."""

import builtins
import io
import json
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import urllib3

from configcheck import __version__
from configcheck.kube.api_error import FINAL, unreachable
from configcheck.kube.api_error import ApiError as ApiError
from configcheck.kube.credentials import Credentials, load_credentials
from configcheck.kube.listing import Listing, Page, parse_page
from configcheck.kube.outage import Outage
from configcheck.kube.pool import open_pool
from configcheck.system.deadline import finish_by
from configcheck.text.files import MIB

log = logging.getLogger(__name__)
T = TypeVar("T")

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
USER_AGENT = f"configcheck/{__version__}"
_MAX_ANSWER_BYTES = 256 * MIB
_NEAR_SECONDS = 0.005
_PINGS = 4
"""A busy thread here or in the server can delay one."""
_RETRY_SECONDS = 10
"""How long one call retries a server that refuses or fails. An API server restarts in less."""
_FIRST_RETRY_SECONDS = 4
"""The same for a server that has never answered. Its address is probably wrong."""
_TIMEOUTS_FOR_A_STREAM = 5


class Cluster:
    """Safe to share among threads."""

    def __init__(self, kubeconfig: str | None, context: str | None, namespace: str | None, timeout: float) -> None:
        self._source = (kubeconfig, context, timeout)
        self._timeout = timeout
        self._lock = threading.Lock()
        self._clock_offset = 0.0
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self.credentials = load_credentials(*self._source)
        self._pool = open_pool(self.credentials)
        self._compress = self.credentials.compress
        self._outage = Outage(timeout, self._answers_within)
        self.namespace = namespace or self.credentials.namespace

    def now(self) -> float:
        """The time by the API server's clock, which all agents and readers share."""
        return time.time() + self._clock_offset

    def headers(self) -> list[tuple[str, str]]:
        with self._lock:  # So that one thread renews a token, not all of them.
            return [*self.credentials.headers(), ("User-Agent", USER_AGENT)]

    def retrying(self, attempt: Callable[[], T], deadline: float) -> T:
        """Retries through throttling and short outages. If the credentials are refused, it reads them again once."""
        started, pause, renewed = time.monotonic(), 0.1, False
        while True:
            credentials = self.credentials
            try:
                return self._unless_down(attempt)
            except ApiError as error:
                if error.status == 401 and not renewed:
                    self._renew(credentials)
                    renewed = True
                    continue
                delay = max(error.retry_after, pause * random.uniform(1, 1.5))
                last = deadline if error.status == 429 else min(deadline, started + self._retry_seconds)
                if not error.transient or error.reason == FINAL or time.monotonic() + delay >= last:
                    raise
                log.debug("%s; again in %.1f s", error, delay)
                time.sleep(delay)
                pause = min(pause * 2, 2)

    def read(self, path: str, deadline: float, limit: int) -> bytes:
        return self.retrying(lambda: self._request("GET", path, None, "", deadline, limit), deadline)

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        deadline: float | None = None,
        content: str = "application/json",
    ) -> Any:
        until = deadline or time.monotonic() + self._timeout
        data = None if body is None else json.dumps(body).encode()

        def attempt() -> Any:
            try:
                return json.loads(self._request(method, path, data, content, until, _MAX_ANSWER_BYTES))
            except ValueError:
                raise ApiError(0, f"{self.credentials.server} did not answer with whole JSON") from None

        return self.retrying(attempt, until)

    def find(self, path: str) -> dict[str, Any] | None:
        try:
            return dict(self.send("GET", path))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def put(self, collection: str, body: dict[str, Any]) -> dict[str, Any]:
        """Replaces an object, or creates it."""
        try:
            return dict(self.send("PUT", f"{collection}/{body['metadata']['name']}", body))
        except ApiError as error:
            if error.status != 404:
                raise
        return dict(self.send("POST", collection, body))

    def delete(self, path: str, deadline: float | None = None) -> None:
        """An object that is gone already is no error."""
        try:
            self.send("DELETE", path, None, deadline)
        except ApiError as error:
            if error.status != 404:
                raise

    def list(self, path: str, keep: Callable[[dict[str, Any]], T | None], **selectors: str | None) -> list[T]:
        """What `keep` makes of each item. Only one page is held at a time."""
        return Listing(self._page, path, selectors).read(keep)

    def list_large(
        self, path: str, keep: Callable[[dict[str, Any]], T | None], fields: type = dict, **selectors: str | None
    ) -> builtins.list[T]:
        """Like `list`, and several times faster for thousands of items, which may be a moment out of date.

        `fields` is a TypedDict of what `keep` reads. The rest of each item is skipped.
        """
        return Listing(self._page, path, selectors, fields).read(keep, may_use_cache=True)

    def stream_lines(self, path: str, seconds: float) -> Iterator[bytes]:
        """The lines of a watch. It ends when the server ends it, or after `seconds`."""
        deadline = time.monotonic() + self._timeout
        answer = self.retrying(lambda: self._connect(path, deadline, self._timeout + seconds), deadline)
        time_is_up = threading.Event()

        def stop() -> None:
            time_is_up.set()
            with suppress(ValueError, RuntimeError, OSError):  # It has just ended by itself.
                answer.shutdown()

        timer = threading.Timer(seconds, stop)
        timer.daemon = True
        timer.start()
        try:
            unfinished = b""
            while chunk := answer.read1(MIB):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                if len(unfinished) > _MAX_ANSWER_BYTES:
                    raise ApiError(0, f"{self.credentials.server} sent an event that is too large")
                yield from filter(None, lines)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            if not time_is_up.is_set():
                raise unreachable(self.credentials.server, error) from None
        finally:
            timer.cancel()
            answer.close()

    def stream(self, path: str) -> Iterator[bytes]:
        """What a kubelet sends through the API server, in pieces. It has one timeout of silence, and a few in all."""
        deadline = time.monotonic() + self._timeout
        longest = _TIMEOUTS_FOR_A_STREAM * self._timeout
        end = time.monotonic() + longest

        def attempt() -> urllib3.BaseHTTPResponse | ApiError:
            try:
                return self._connect(path, deadline, self._timeout)
            except ApiError as error:
                if error.status in (401, 429):
                    raise
                return error  # One node's failure is no outage of the API server.

        if isinstance(answer := self.retrying(attempt, deadline), ApiError):
            raise answer

        def pieces() -> Iterator[bytes]:
            try:
                while chunk := answer.read1(MIB):
                    yield chunk
                    if time.monotonic() > end:
                        raise ApiError(0, f"it had not ended after {longest:.0f} s (see --timeout)")
            except (urllib3.exceptions.HTTPError, OSError) as error:
                raise ApiError(
                    0, f"it broke off before its end: {unreachable(self.credentials.server, error)}"
                ) from None
            finally:
                answer.close()

        return pieces()

    def _connect(self, path: str, deadline: float, silence: float) -> urllib3.BaseHTTPResponse:
        def connect() -> urllib3.BaseHTTPResponse:
            answer = self._open("GET", path, None, "", silence)
            if answer.status >= 300:
                raise ApiError.from_answer(answer.status, _body(answer, MIB), answer.headers)
            return answer

        return self.within(deadline, connect)

    def within(self, deadline: float, call: Callable[[], T]) -> T:
        """Runs a network call that must end by `deadline`. Network errors become ApiError."""
        try:
            return finish_by(deadline, call)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise unreachable(self.credentials.server, error) from None

    def close(self) -> None:
        self._pool.clear()

    def _renew(self, refused: Credentials) -> None:
        with self._lock:
            if self.credentials is refused:
                self.credentials = load_credentials(*self._source)
                self._pool = open_pool(self.credentials)

    def _page(self, path: str, is_large: bool) -> Page:
        if is_large and self._compress and self._is_near():
            self._compress = False
        deadline = time.monotonic() + self._timeout

        def attempt() -> Page:
            try:
                return parse_page(self._request("GET", path, None, "", deadline, _MAX_ANSWER_BYTES))
            except ValueError:
                raise ApiError(0, f"{self.credentials.server} did not answer with a whole list") from None

        return self.retrying(attempt, deadline)

    def _is_near(self) -> bool:
        """Whether the server is in the same data centre. There, gzip takes longer than sending the plain bytes."""
        for _ in range(_PINGS):
            started = time.monotonic()
            with suppress(ApiError):  # A refusal shows the distance too.
                self._request("GET", "/version", None, "", started + 1, MIB)
            if (took := time.monotonic() - started) < _NEAR_SECONDS or took > 10 * _NEAR_SECONDS:
                break
        return took < _NEAR_SECONDS

    def _unless_down(self, attempt: Callable[[], T]) -> T:
        if self._outage.is_past_deadline():
            message = f"gave up on the Kubernetes API after --timeout ({self._timeout:g} s): {self._outage.cause}"
            raise ApiError(0, message, FINAL)
        started = time.monotonic()
        try:
            result = attempt()
        except ApiError as error:
            if error.transient:
                self._outage.note_failure(started, str(error))
            else:
                self._outage.note_answer()
            raise
        self._outage.note_answer()
        return result

    def _answers_within(self, seconds: float) -> bool:
        """A list needs etcd too, unlike /version. A refusal for lack of rights is also an answer."""
        try:
            self._request("GET", "/api/v1/nodes?limit=1", None, "", time.monotonic() + seconds, _MAX_ANSWER_BYTES)
        except ApiError as error:
            return not error.transient
        return True

    def _open(
        self, method: str, path: str, data: bytes | None, content: str, seconds: float
    ) -> urllib3.BaseHTTPResponse:
        """Returns when the answer's headers have arrived."""
        headers = urllib3.HTTPHeaderDict({"Accept": "application/json, */*"})
        if self._compress:
            headers["Accept-Encoding"] = "gzip"
        for name, value in self.headers():
            headers.add(name, value.encode().decode("latin-1"))  # The server reads UTF-8; http.client writes Latin-1.
        if data:
            headers["Content-Type"] = content
        answer = self._pool.request(
            method,
            self.credentials.server + path,
            body=data,
            headers=headers,
            timeout=max(0.05, seconds),
            retries=False,
            preload_content=False,
        )
        self._retry_seconds = _RETRY_SECONDS
        with suppress(ValueError, KeyError):
            offset = parsedate_to_datetime(answer.headers["date"]).timestamp() + 0.5 - time.time()
            self._clock_offset = offset if abs(offset) > 5 else 0  # The header has whole seconds, and may be late.
        return answer

    def _request(self, method: str, path: str, data: bytes | None, content: str, deadline: float, limit: int) -> bytes:
        def exchange() -> bytes:
            answer = self._open(method, path, data, content, deadline - time.monotonic())
            body = _body(answer, limit)
            if answer.status >= 300:
                raise ApiError.from_answer(answer.status, body, answer.headers)
            return body

        return self.within(deadline, exchange)


def _body(answer: urllib3.BaseHTTPResponse, limit: int) -> bytes:
    body = io.BytesIO()  # It gives its bytes away without a copy, which counts for a list of 100 MB.
    while chunk := answer.read(MIB):
        body.write(chunk)
        if body.tell() > limit:
            answer.close()
            raise ApiError(0, f"the Kubernetes API sent more than {limit // MIB} MiB of output", FINAL)
    answer.release_conn()
    return body.getvalue()
