"""The few operations that differ between the blocking client and the asyncio client.

All other code is written once, as coroutines. With `Blocking`, the coroutines never suspend, so
`finish` can run them in the caller's thread without an event loop.
"""

from __future__ import annotations

import asyncio
import os
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import IO, Any, Protocol, TypeVar

import httpx

T = TypeVar("T")

CONNECT_SECONDS = 10.0
SocketOptions = list[tuple[int, int, int]]


def _keepalive(**values: int) -> SocketOptions:
    return [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in values.items()
        if hasattr(socket, name)
    ]


# Reads have no timeout, because a command may take hours. Keepalives detect a dead peer in a
# minute.
KEEPALIVE = _keepalive(TCP_KEEPIDLE=30, TCP_KEEPINTVL=10, TCP_KEEPCNT=3)
# These detect one within 15 s. They are used when there is another node to switch to.
IMPATIENT = _keepalive(TCP_KEEPIDLE=6, TCP_KEEPINTVL=3, TCP_KEEPCNT=3, TCP_USER_TIMEOUT=15_000)
# httpx would otherwise load the system's certificates for each plain connection.
_UNUSED_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("a blocking call suspended")


class HttpConnection(Protocol):
    """One connection, which reopens as needed. It ignores the environment's proxy variables."""

    async def send(self, request: httpx.Request) -> int:
        """Sends the request, and returns the response's status."""

    async def read(self) -> bytes:
        """Returns more of the body, or empty bytes at its end."""

    async def close(self) -> None: ...


class Runtime(Protocol):
    def owner(self) -> object:
        """Identifies the process or event loop. Only the owner of a connection may reuse it."""

    def wire(self, tls: ssl.SSLContext | None, options: SocketOptions) -> HttpConnection: ...

    def content(self, file: IO[bytes]) -> Iterator[bytes] | AsyncIterator[bytes]: ...

    async def sleep(self, seconds: float) -> None: ...

    async def offload(self, work: Callable[[], T]) -> T:
        """Runs a blocking function without blocking the event loop, if there is one."""


class _BlockingWire:
    _body: Iterator[bytes]

    def __init__(self, tls: ssl.SSLContext | None, options: SocketOptions) -> None:
        self._transport = httpx.HTTPTransport(verify=tls or _UNUSED_TLS, socket_options=options)

    async def send(self, request: httpx.Request) -> int:
        response = self._transport.handle_request(request)
        self._body = response.iter_raw()
        return response.status_code

    async def read(self) -> bytes:
        return next(self._body, b"")

    async def close(self) -> None:
        self._transport.close()


class _AsyncioWire:
    _body: AsyncIterator[bytes]

    def __init__(self, tls: ssl.SSLContext | None, options: SocketOptions) -> None:
        self._transport = httpx.AsyncHTTPTransport(
            verify=tls or _UNUSED_TLS, socket_options=options
        )

    async def send(self, request: httpx.Request) -> int:
        response = await self._transport.handle_async_request(request)
        self._body = response.aiter_raw()
        return response.status_code

    async def read(self) -> bytes:
        async for piece in self._body:
            return piece
        return b""

    async def close(self) -> None:
        await self._transport.aclose()


class Blocking:
    def owner(self) -> object:
        return os.getpid()

    def wire(self, tls: ssl.SSLContext | None, options: SocketOptions) -> HttpConnection:
        return _BlockingWire(tls, options)

    def content(self, file: IO[bytes]) -> Iterator[bytes]:
        while piece := file.read(1 << 18):
            yield piece

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()


class Asyncio:
    def owner(self) -> object:
        return asyncio.get_running_loop()

    def wire(self, tls: ssl.SSLContext | None, options: SocketOptions) -> HttpConnection:
        return _AsyncioWire(tls, options)

    async def content(self, file: IO[bytes]) -> AsyncIterator[bytes]:
        while piece := await asyncio.to_thread(file.read, 1 << 18):
            yield piece

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)
