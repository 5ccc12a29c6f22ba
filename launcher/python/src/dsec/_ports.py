"""Connections to a port in a sandbox. They are real sockets, so httpx has no part in them."""

from __future__ import annotations

import contextlib
import http.client
import io
import logging
import selectors
import socket
import ssl
import threading
from typing import TYPE_CHECKING, Any

import httpx

from ._endpoint import EndpointFinder
from ._errors import Error, from_response
from ._link import Link, connect_error, lost_error
from ._runtime import CONNECT_SECONDS, KEEPALIVE, Blocking, finish

if TYPE_CHECKING:
    from typing_extensions import Self

_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

_log = logging.getLogger("dsec")


class _ExactResponse(http.client.HTTPResponse):
    """Reads nothing past the headers, because the bytes that follow belong to the port."""

    def __init__(self, sock: socket.socket, *arguments: Any, **keywords: Any) -> None:
        super().__init__(sock, *arguments, **keywords)
        self.fp = io.BufferedReader(self.fp.detach(), buffer_size=1)


def _upgrade(locator: EndpointFinder, path: str) -> socket.socket:
    endpoint = locator.endpoint
    url, tls = httpx.URL(endpoint.url + path), locator.tls(endpoint)
    address = (url.host, url.port or (443 if tls else 80))
    with contextlib.closing(http.client.HTTPConnection(*address)) as connection:
        try:
            connection.sock = sock = socket.create_connection(address, CONNECT_SECONDS)
            for option in [*KEEPALIVE, (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]:
                sock.setsockopt(*option)
            if tls:
                connection.sock = sock = tls.wrap_socket(sock, server_hostname=url.host)
            sock.settimeout(None)
        except OSError as error:
            raise connect_error(endpoint, error) from error
        try:
            headers = {"Connection": "Upgrade", "Upgrade": "tcp"}
            headers["Authorization"] = f"Bearer {endpoint.token}"
            connection.request("GET", url.raw_path.decode(), headers=headers)
            with _ExactResponse(sock) as response:
                response.begin()
                if response.status != 101:
                    raise from_response(response.status, response.read())
        except (OSError, http.client.HTTPException) as error:
            raise lost_error(endpoint, error) from error
        connection.sock = None
    return sock


async def _open(link: Link, path: str) -> socket.socket:
    return await link.retry(lambda: link.runtime.offload(lambda: _upgrade(link.locator, path)))


async def connect(link: Link, path: str) -> socket.socket:
    remote = await _open(link, path)
    if not isinstance(remote, ssl.SSLSocket):
        return remote
    # Return a plain socket, because an SSLSocket cannot be half closed, shared by two threads, or
    # handed to asyncio.
    theirs, ours = socket.socketpair()
    threading.Thread(target=_relay, args=(ours, remote), daemon=True).start()
    return theirs


def _shut(sock: socket.socket, how: int) -> None:
    # Bypass SSLSocket.shutdown, which would also turn decryption off.
    with contextlib.suppress(OSError):
        socket.socket.shutdown(sock, how)


class _Direction:
    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source, self.sink = source, sink
        self.pending = b""
        self.open = True

    def advance(self) -> bool:
        """Copies one piece, or returns False if that would block."""
        try:
            self.pending = self.pending or self.source.recv(1 << 16)
            if self.pending:
                self.pending = self.pending[self.sink.send(self.pending) :]
                return True
        except _NOT_READY:
            return False
        except OSError:
            pass  # End only this direction, so that the other still delivers its data.
        _shut(self.sink, socket.SHUT_WR)
        self.open = False
        return True


def _relay(one: socket.socket, other: socket.socket) -> None:
    """Copies both ways until both have ended, and closes the sockets."""
    with one, other:
        one.setblocking(False)
        other.setblocking(False)
        directions = [_Direction(one, other), _Direction(other, one)]
        while directions := [direction for direction in directions if direction.open]:
            if sum(direction.advance() for direction in directions):
                continue
            awaited = {one: 0, other: 0}
            for direction in directions:
                if direction.pending:
                    awaited[direction.sink] |= selectors.EVENT_WRITE
                else:
                    awaited[direction.source] |= selectors.EVENT_READ
            with selectors.DefaultSelector() as selector:
                for sock, events in awaited.items():
                    if events:
                        selector.register(sock, events)
                selector.select()


class Forwarder:
    """Forwards a port on this machine's loopback to a port in a sandbox, on its own threads."""

    def __init__(self, link: Link, path: str, local_port: int) -> None:
        self._link = Link(Blocking(), link.locator, link.retry_for)
        self._path = path
        self._listener = socket.create_server(("127.0.0.1", local_port))
        self._listener.setblocking(False)
        self._address: tuple[str, int] = self._listener.getsockname()
        self._stop, self._stopped = socket.socketpair()
        self._lock = threading.Lock()
        self._connections: set[socket.socket] | None = set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def host(self) -> str:
        """The local address that the forwarder listens on."""
        return self._address[0]

    @property
    def port(self) -> int:
        """The local port that the forwarder listens on."""
        return self._address[1]

    def close(self) -> None:
        """Stops listening, and closes all forwarded connections."""
        self._stop.close()
        self._acceptor.join()
        with self._lock:
            connections, self._connections = self._connections, None
            for sock in connections or ():
                _shut(sock, socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def _accept(self) -> None:
        with self._listener, self._stopped, selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._stopped, selectors.EVENT_READ)
            while all(key.fileobj is self._listener for key, _ in selector.select()):
                with contextlib.suppress(BlockingIOError, ConnectionAbortedError):
                    local, _ = self._listener.accept()
                    threading.Thread(target=self._serve, args=(local,), daemon=True).start()

    def _serve(self, local: socket.socket) -> None:
        with local:
            try:
                remote = finish(_open(self._link, self._path))
            except Error as error:
                _log.warning("cannot forward port %d: %s", self.port, error)
                return
            with remote:
                with self._lock:
                    if (connections := self._connections) is None:
                        return
                    connections.update((local, remote))
                _relay(local, remote)
                with self._lock:
                    connections.difference_update((local, remote))
