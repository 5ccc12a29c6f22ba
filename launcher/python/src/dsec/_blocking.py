"""The blocking classes. Each method takes its signature and docstring from its async twin."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._client import AsyncClient
from ._command import AsyncCommand, AsyncStream
from ._models import CommandInfo, Listing, Output, SandboxInfo
from ._options import AnyPath, Words
from ._runtime import Blocking, finish
from ._sandbox import AsyncSandbox
from ._units import Duration

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec, Self

    P = ParamSpec("P")

A = TypeVar("A")
R = TypeVar("R")
T = TypeVar("T")


class _Facade(Generic[A]):
    def __init__(self, twin: A) -> None:
        self._twin = twin

    def __repr__(self) -> str:
        return repr(self._twin)


def _converting(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, R]], convert: Callable[[R], T]
) -> Callable[Concatenate[_Facade[A], P], T]:
    def call(self: _Facade[A], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return convert(finish(method(self._twin, *arguments, **keywords)))

    functools.update_wrapper(call, method)
    call.__qualname__ = call.__qualname__.removeprefix("Async")
    return call


def _blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[_Facade[A], P], R]:
    return _converting(method, lambda result: result)


def _stream(twin: AsyncStream) -> Stream:
    return Stream(twin)


def _commands(twins: list[AsyncCommand]) -> list[Command]:
    return [Command(twin) for twin in twins]


def _sandboxes(twins: list[AsyncSandbox]) -> list[Sandbox]:
    return [Sandbox(twin) for twin in twins]


def _listing(twins: Listing[AsyncSandbox]) -> Listing[Sandbox]:
    return Listing(_sandboxes(twins), twins.unanswered)


class Command(_Facade[AsyncCommand]):
    """A command in a sandbox. It keeps running even if this object or this process goes away."""

    @property
    def info(self) -> CommandInfo:
        """The command as the server last described it."""
        return self._twin.info

    poll = _blocking(AsyncCommand.poll)
    wait = _blocking(AsyncCommand.wait)
    stream = _converting(AsyncCommand.stream, _stream)
    write = _blocking(AsyncCommand.write)
    close_stdin = _blocking(AsyncCommand.close_stdin)
    signal = _blocking(AsyncCommand.signal)
    kill = _blocking(AsyncCommand.kill)
    resize = _blocking(AsyncCommand.resize)


class Stream(_Facade[AsyncStream]):
    """A command's output as it arrives. If the connection breaks, it resumes where it stopped."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Output:
        if (output := self.read()) is None:
            raise StopIteration
        return output

    @property
    def command(self) -> Command:
        """The command, which you can send input and signals to."""
        return Command(self._twin.command)

    read = _blocking(AsyncStream.read)
    result = _blocking(AsyncStream.result)
    close = _blocking(AsyncStream.close)


class Sandbox(_Facade[AsyncSandbox]):
    """A sandbox, as returned by a client's `create` or `get`.

    Leaving a `with` block removes the sandbox, unless `keep` is true.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        finish(self._twin.__aexit__(*exception))

    @property
    def id(self) -> str:
        """The sandbox's id, which a client's `get` accepts."""
        return self._twin.id

    @property
    def info(self) -> SandboxInfo:
        """The sandbox as the server last described it."""
        return self._twin.info

    @property
    def keep(self) -> bool:
        """Whether the sandbox is kept when a `with` block ends."""
        return self._twin.keep

    @keep.setter
    def keep(self, keep: bool) -> None:
        self._twin.keep = keep

    refresh = _blocking(AsyncSandbox.refresh)
    exec = _blocking(AsyncSandbox.exec)
    start = _converting(AsyncSandbox.start, Command)
    stream = _converting(AsyncSandbox.stream, Stream)
    command = _converting(AsyncSandbox.command, Command)
    commands = _converting(AsyncSandbox.commands, _commands)
    close_session = _blocking(AsyncSandbox.close_session)
    read_file = _blocking(AsyncSandbox.read_file)
    write_file = _blocking(AsyncSandbox.write_file)
    upload = _blocking(AsyncSandbox.upload)
    download = _blocking(AsyncSandbox.download)
    connect = _blocking(AsyncSandbox.connect)
    console = _blocking(AsyncSandbox.console)
    forward = _blocking(AsyncSandbox.forward)
    set_network = _blocking(AsyncSandbox.set_network)
    pause = _blocking(AsyncSandbox.pause)
    resume = _blocking(AsyncSandbox.resume)
    commit = _blocking(AsyncSandbox.commit)
    fork = _converting(AsyncSandbox.fork, _sandboxes)
    move = _blocking(AsyncSandbox.move)
    log = _blocking(AsyncSandbox.log)
    remove = _blocking(AsyncSandbox.remove)


class _NeverSuspendingClient(AsyncClient):
    _runtime = Blocking()


class Client(_Facade[AsyncClient]):
    """A client whose calls block. Any number of threads may share it.

    `url`, `token` and `ca_file` default to DSEC_URL, DSEC_TOKEN and DSEC_CA_FILE, and then to what
    the local server wrote under DSEC_ROOT. `url` may name several nodes of a fleet, as a list or
    separated by commas. `retry_for` is how long a request is retried while the server is full or
    unreachable.
    """

    def __init__(
        self,
        url: Words | None = None,
        token: str | None = None,
        *,
        ca_file: AnyPath | None = None,
        retry_for: Duration = "60s",
    ) -> None:
        super().__init__(_NeverSuspendingClient(url, token, ca_file=ca_file, retry_for=retry_for))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        """The URL of the node that requests currently go to."""
        return self._twin.url

    close = _blocking(AsyncClient.close)
    create = _converting(AsyncClient.create, Sandbox)
    get = _converting(AsyncClient.get, Sandbox)
    list = _converting(AsyncClient.list, _listing)
    call = _blocking(AsyncClient.call)
    pause_job = _blocking(AsyncClient.pause_job)
    resume_job = _blocking(AsyncClient.resume_job)
    remove_job = _blocking(AsyncClient.remove_job)
    commits = _blocking(AsyncClient.commits)
    remove_commit = _blocking(AsyncClient.remove_commit)
    log = _blocking(AsyncClient.log)
    node = _blocking(AsyncClient.node)
    nodes = _blocking(AsyncClient.nodes)
    drain = _blocking(AsyncClient.drain)
    metrics = _blocking(AsyncClient.metrics)
    openapi = _blocking(AsyncClient.openapi)
