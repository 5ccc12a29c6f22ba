"""Requests to a server, or to any node of a fleet: connections, errors and retries."""

from __future__ import annotations

import json
import logging
import random
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import IO, TypeVar
from urllib.parse import quote, urlencode

import httpx

from ._endpoint import Endpoint, EndpointFinder
from ._errors import (
    ConfigurationError,
    ConnectionLostError,
    Error,
    InvalidRequestError,
    UnavailableError,
    from_response,
)
from ._options import Json
from ._runtime import CONNECT_SECONDS, IMPATIENT, KEEPALIVE, HttpConnection, Runtime

T = TypeVar("T")

_MOST_IDLE = 128
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
# If a connection lasted this long, the server was working, so losing it restarts `retry_for`.
_HEALTHY_SECONDS = 10.0
_FAILOVER_SECONDS = 3.5

_log = logging.getLogger("dsec")


def segment(name: str) -> str:
    """Encodes a name as one segment of a URL's path, even if the name is `..`."""
    if not name:
        raise InvalidRequestError("an id or a name is empty")
    return quote(name, safe="", errors="surrogateescape").replace(".", "%2E")


def connect_error(endpoint: Endpoint, cause: Exception) -> Error:
    message = f"cannot reach {endpoint.url}: {str(cause) or type(cause).__name__}"
    if "CERTIFICATE_VERIFY_FAILED" in message:
        return ConfigurationError(f"{message}; set DSEC_CA_FILE to what signed its certificate")
    if "WRONG_VERSION_NUMBER" in message:
        return ConfigurationError(f"{message}; if it has no TLS, use http://")
    return UnavailableError(f"{message}; check that `dsec serve` runs there")


def lost_error(endpoint: Endpoint, cause: Exception) -> Error:
    return ConnectionLostError(
        f"the connection to {endpoint.url} broke, and the request may have taken effect: "
        + (str(cause) or type(cause).__name__)
    )


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, object] = field(default_factory=dict)
    body: Json | bytes | IO[bytes] | None = None
    """A file is sent from its start."""
    repeatable: bool = True
    """Whether the request is safe to send twice."""
    has_new_key: bool = False
    """Whether the SDK generated the key, and no attempt can have reached a node yet."""

    @property
    def starts_over(self) -> bool:
        """Whether this is a file transfer, which must restart from the beginning if it breaks."""
        return self.path.endswith(("/file", "/directory"))


class Response:
    """A response whose body is still arriving. Read it to its end, or close it."""

    def __init__(self, endpoint: Endpoint, wire: HttpConnection, reuse: Callable[[], bool]) -> None:
        self._endpoint = endpoint
        self._wire: HttpConnection | None = wire
        self._reuse = reuse

    async def read(self) -> bytes:
        if self._wire is None:
            return b""
        try:
            piece = await self._wire.read()
        except BaseException as error:
            await self.close()
            if isinstance(error, (httpx.TransportError, OSError)):
                raise lost_error(self._endpoint, error) from error
            raise
        if not piece:
            if self._reuse():
                self._wire = None
            await self.close()
        return piece

    async def read_all(self) -> bytes:
        pieces = []
        while piece := await self.read():
            pieces.append(piece)
        return b"".join(pieces)

    async def close(self) -> None:
        wire, self._wire = self._wire, None
        if wire is not None:
            await wire.close()


class Backoff:
    """Pauses between the retries of one operation, and gives up after an outage of `retry_for`."""

    def __init__(self, link: Link, *, starts_over: bool = False) -> None:
        self._link = link
        self._starts_over = starts_over
        self._endpoint = link.locator.endpoint
        self.reset()

    def reset(self) -> None:
        self._attempt_began = time.monotonic()
        self._deadline: float | None = None
        self._pause = _FIRST_PAUSE
        self._untried = len(self._link.locator.urls) - 1

    async def pause_or_raise(self, error: Error) -> None:
        now = time.monotonic()
        made_progress = not self._starts_over and now - self._attempt_began > _HEALTHY_SECONDS
        if isinstance(error, ConnectionLostError) and made_progress:
            self.reset()
        if self._deadline is None:
            self._deadline = now + self._link.retry_for
        # If this node gave no answer at all, another may still work, so try the next at once.
        fails_over = error.status is None and self._untried > 0
        if now >= self._deadline and not fails_over:
            raise error
        _log.info("retrying: %s", error)
        if fails_over:
            self._untried -= 1
        else:
            pause = random.uniform(self._pause / 2, self._pause)
            await self._link.runtime.sleep(min(pause, self._deadline - now))
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        self._link.locator.switch_endpoint(self._endpoint)
        self._endpoint = self._link.locator.endpoint
        self._attempt_began = time.monotonic()


class Link:
    """Sends requests, with retries. Safe for concurrent use.

    Each request has its own connection, so none waits for another. We do not use httpx's pool,
    because it scans every connection for every request.
    """

    def __init__(self, runtime: Runtime, locator: EndpointFinder, retry_for: float) -> None:
        self.runtime = runtime
        self.locator = locator
        self.retry_for = retry_for
        self._has_spare_nodes = len(locator.urls) > 1
        self._idle: deque[tuple[object, Endpoint, HttpConnection]] = deque()

    async def json(self, request: Request) -> Json:
        body = await self.fetch(request)
        try:
            fields: Json = json.loads(body)
        except ValueError:
            url = self.locator.endpoint.url
            raise Error(f"{url} answered {body[:200]!r}; check that it is a DSec server") from None
        return fields

    async def fetch(self, request: Request) -> bytes:
        async def attempt() -> bytes:
            nonlocal request
            try:
                return await (await self.open(request)).read_all()
            except ConnectionLostError:
                request = replace(request, has_new_key=False)
                raise

        return await self.retry(attempt, request)

    async def retry(self, attempt: Callable[[], Awaitable[T]], request: Request | None = None) -> T:
        repeatable = request is None or request.repeatable
        backoff = Backoff(self, starts_over=request is not None and request.starts_over)
        lost: Error | None = None
        while True:
            try:
                return await attempt()
            except Error as error:
                if repeatable and isinstance(error, ConnectionLostError):
                    lost = error
                elif not error.retryable:
                    raise
                # After a lost answer, report that loss. A later error would wrongly say that the
                # request had no effect.
                await backoff.pause_or_raise(lost or error)

    async def open(self, request: Request) -> Response:
        """Tries once, and returns when a successful response begins."""
        endpoint, owner = self.locator.endpoint, self.runtime.owner()
        message = self._build(endpoint, request)
        wire = await self._take_idle(endpoint) or self.runtime.wire(
            self.locator.tls(endpoint), IMPATIENT if self._has_spare_nodes else KEEPALIVE
        )

        def reuse() -> bool:
            if room := len(self._idle) < _MOST_IDLE:
                self._idle.append((owner, endpoint, wire))
            return room

        try:
            status = await wire.send(message)
        except BaseException as error:
            await wire.close()
            if isinstance(error, (httpx.ConnectError, httpx.ConnectTimeout)):
                raise connect_error(endpoint, error) from error
            if isinstance(error, (httpx.TransportError, ssl.SSLError)):
                raise lost_error(endpoint, error) from error
            raise
        response = Response(endpoint, wire, reuse)
        if status >= 300:
            raise from_response(status, await response.read_all())
        return response

    async def close(self) -> None:
        await self._take_idle(None)

    async def _take_idle(self, wanted: Endpoint | None) -> HttpConnection | None:
        """Returns an idle connection to `wanted`, and discards any others found on the way."""
        while True:
            try:
                owner, endpoint, wire = self._idle.pop()
            except IndexError:
                return None
            if owner == self.runtime.owner():
                if endpoint == wanted:
                    return wire
                await wire.close()

    def _build(self, endpoint: Endpoint, request: Request) -> httpx.Request:
        headers = {"Authorization": f"Bearer {endpoint.token}"}
        if request.has_new_key:
            headers["DSec-New-Key"] = "true"
        body = request.body
        if body is not None:
            is_json = isinstance(body, dict)
            headers["Content-Type"] = "application/" + ("json" if is_json else "octet-stream")
        if isinstance(body, dict):
            body = json.dumps(body, separators=(",", ":")).encode()
        if body is None or isinstance(body, bytes):
            content: bytes | Iterator[bytes] | AsyncIterator[bytes] | None = body
        else:
            body.seek(0)
            content = self.runtime.content(body)
        connect_seconds = _FAILOVER_SECONDS if self._has_spare_nodes else CONNECT_SECONDS
        given = {name: value for name, value in request.query.items() if value is not None}
        query = urlencode(given, doseq=True, errors="surrogateescape", quote_via=quote)
        try:
            return httpx.Request(
                request.method,
                endpoint.url + request.path + (query and "?" + query),
                headers=headers,
                content=content,
                extensions={"timeout": {"connect": connect_seconds}},
            )
        except httpx.InvalidURL as error:
            raise InvalidRequestError(f"a path, key or label is unusable: {error}") from None
