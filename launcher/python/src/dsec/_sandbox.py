"""The asyncio handle on one sandbox."""

from __future__ import annotations

import contextlib
import io
import json
import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _ports, _transfer
from ._command import AsyncCommand, AsyncStream, open_events
from ._errors import InvalidRequestError, NotFoundError
from ._link import Link, Request, segment
from ._models import Result, SandboxInfo, Snapshot, parse_result, parse_sandbox
from ._options import (
    AnyPath,
    CommandOptions,
    Json,
    Words,
    as_bytes,
    command_body,
    encode,
    key_or_random,
)
from ._units import Size, to_bytes

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def sandbox_path(sandbox_id: str) -> str:
    return f"/v1/sandboxes/{segment(sandbox_id)}"


async def read_log(link: Link, sandbox_id: str) -> list[dict[str, Any]]:
    lines = await link.fetch(Request("GET", f"{sandbox_path(sandbox_id)}/log"))
    return [json.loads(line) for line in lines.splitlines()]


class AsyncSandbox:
    """A sandbox, as returned by a client's `create` or `get`.

    Leaving a `with` block removes the sandbox, unless `keep` is true.
    """

    def __init__(self, link: Link, fields: Json, *, keep: bool = False) -> None:
        self._link = link
        self._info = parse_sandbox(fields)
        self._path = sandbox_path(self._info.id)
        self._commands = f"{self._path}/commands"
        self.keep = keep

    def __repr__(self) -> str:
        return f"<dsec sandbox {self.id}: {self._info.environment}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if not self.keep:
            await self.remove()

    @property
    def id(self) -> str:
        """The sandbox's id, which a client's `get` accepts."""
        return self._info.id

    @property
    def info(self) -> SandboxInfo:
        """The sandbox as the server last described it."""
        return self._info

    async def refresh(self) -> SandboxInfo:
        """Fetches `info` from the server again. A paused sandbox stays paused."""
        return await self._update(Request("GET", self._path))

    async def exec(self, command: Words | None = None, **options: Unpack[CommandOptions]) -> Result:
        """Runs a command, and waits for its result.

        A list is an argument vector, and a string goes to the shell. If `key` was used before,
        nothing new runs, and the earlier command's result is returned.
        """
        return parse_result(await self._link.json(self._run(command, options, "result")))

    async def start(
        self, command: Words | None = None, **options: Unpack[CommandOptions]
    ) -> AsyncCommand:
        """Like `exec`, but returns once the command has started."""
        fields = await self._link.json(self._run(command, options, "started"))
        return AsyncCommand(self._link, self._commands, fields, sent=0)

    async def stream(
        self, command: Words | None = None, **options: Unpack[CommandOptions]
    ) -> AsyncStream:
        """Like `exec`, but yields output as it arrives. A slow reader makes the command wait."""
        events, fields = await open_events(self._link, self._run(command, options, "stream"))
        started = AsyncCommand(self._link, self._commands, fields, sent=0)
        return AsyncStream(started, events, {"stdout": 0, "stderr": 0})

    async def command(self, number: int | None = None, *, key: str | None = None) -> AsyncCommand:
        """Finds an earlier command, by its number or by its key."""
        if (number is None) == (key is None):
            raise TypeError("give a command's number or its key")
        if number is not None:
            fields = await self._link.json(Request("GET", f"{self._commands}/{number:d}"))
            return AsyncCommand(self._link, self._commands, fields, sent=None)
        for found in await self._list_commands(key):
            if found.info.key == key:
                return found
        raise NotFoundError(f"sandbox {self.id} has no command with the key {key!r}")

    async def commands(self) -> list[AsyncCommand]:
        """Lists the sandbox's commands, oldest first."""
        return await self._list_commands(None)

    async def close_session(self, name: str) -> None:
        """Kills a session's shell and everything that it started, and forgets its state."""
        await self._link.fetch(Request("DELETE", f"{self._path}/sessions/{segment(name)}"))

    async def read_file(
        self, path: AnyPath, *, max_size: Size = "1G", user: str | None = None
    ) -> bytes:
        """Returns a regular file's content.

        Like all file calls, it acts as `user`, which defaults to the sandbox's user.
        """
        content = io.BytesIO()
        request = Request("GET", f"{self._path}/file", {"path": os.fspath(path), "user": user})
        await _transfer.receive(self._link, request, content, to_bytes(max_size))
        return content.getvalue()

    async def write_file(
        self, path: AnyPath, data: bytes | str, *, mode: int | None = None, user: str | None = None
    ) -> None:
        """Writes a file, and creates its parents. `mode` defaults to the old file's, or 0o644."""
        query = {
            "path": os.fspath(path),
            "mode": None if mode is None else f"{mode:o}",
            "user": user,
        }
        await self._link.fetch(Request("PUT", f"{self._path}/file", query, as_bytes(data)))

    async def upload(
        self, source: AnyPath, destination: AnyPath, *, user: str | None = None
    ) -> None:
        """Copies a local file to `destination`, or a local directory's content into it."""
        query = {"path": os.fspath(destination), "user": user}
        await _transfer.upload(self._link, self._path, Path(source), query)

    async def download(
        self,
        source: AnyPath,
        destination: AnyPath,
        *,
        max_size: Size = "16G",
        user: str | None = None,
    ) -> list[str]:
        """Copies a file to the local `destination`, or a directory's content into it.

        Returns the names that were skipped: devices, pipes, and links that could lead outside.
        """
        query = {"path": os.fspath(source), "user": user}
        return await _transfer.download(
            self._link, self._path, query, Path(destination), to_bytes(max_size)
        )

    async def connect(self, port: int) -> socket.socket:
        """Returns a plain socket that is connected to a TCP port on the sandbox's loopback."""
        return await _ports.connect(self._link, f"{self._path}/ports/{port:d}")

    async def console(self) -> socket.socket:
        """Returns a socket to a VM's serial console. Earlier output is replayed first."""
        return await _ports.connect(self._link, f"{self._path}/console")

    async def forward(self, port: int, *, local_port: int = 0) -> _ports.Forwarder:
        """Forwards `local_port` on this machine's loopback, by default a free one, to `port`."""
        if not 0 < port < 65536:
            raise InvalidRequestError(f"{port} is not a port; give one from 1 to 65535")
        return _ports.Forwarder(self._link, f"{self._path}/ports/{port:d}", local_port)

    async def set_network(self, network: str = "none", *, allow: Words = ()) -> None:
        """Replaces the network policy, and cuts the open connections that the new one forbids."""
        body = encode(network=network, allow=allow)
        await self._update(Request("PUT", f"{self._path}/network", body=body))

    async def pause(self) -> None:
        """Freezes the sandbox, stops its timers and reclaims its memory. Any use resumes it."""
        await self._update(Request("POST", f"{self._path}/pause"))

    async def resume(self) -> None:
        """Resumes a paused sandbox."""
        await self._update(Request("POST", f"{self._path}/resume"))

    async def commit(
        self,
        name: str,
        *,
        only: Words | None = None,
        exclude: Words | None = None,
        force: bool = False,
    ) -> Snapshot:
        """Stores what the sandbox wrote, as `snapshot/NAME:VERSION` or as `env/NAME:VERSION`.

        A snapshot is one layer. An `env/` name stores the whole environment, with that layer on
        top. A `toolkit/` or `workspace/` name stores all that the `only` paths hold, as a layer
        that goes on any environment.
        """
        if only is not None and not only:
            raise InvalidRequestError("`only` names no path; pass None to commit everything")
        body = encode(name=name, only=only, exclude=exclude, force=force)
        request = Request("POST", f"{self._path}/commit", body=body, repeatable=False)
        fields = await self._link.json(request)
        sizes = fields.get("entries", 0), fields.get("bytes", 0)
        return Snapshot(fields, fields["name"], fields["digest"], fields["environment"], *sizes)

    async def fork(
        self,
        count: int = 1,
        *,
        key: str | None = None,
        labels: Mapping[str, str] | None = None,
        keep: bool = False,
    ) -> list[AsyncSandbox]:
        """Starts `count` sandboxes from copies of this one's disk, and for a VM also its memory.

        Copy N, counted from 0, gets the key `KEY/N`.
        """
        body = encode(count=count, key=key_or_random(key), labels=labels)
        request = Request("POST", f"{self._path}/fork", body=body, has_new_key=key is None)
        answer = await self._link.json(request)
        return [AsyncSandbox(self._link, fields, keep=keep) for fields in answer["sandboxes"]]

    async def move(self, node: str | None = None) -> None:
        """Moves a paused sandbox to `node`, or to any other node. Only a VM keeps its processes."""
        body: Json = {"node": node}
        await self._update(Request("POST", f"{self._path}/move", body=body, repeatable=bool(node)))

    async def log(self) -> list[dict[str, Any]]:
        """Returns the records of the sandbox's trajectory log, even after it has been removed."""
        return await read_log(self._link, self.id)

    async def remove(self) -> None:
        """Ends the sandbox and discards its disk, unless it is already gone. Its log is kept."""
        with contextlib.suppress(NotFoundError):
            await self._link.fetch(Request("DELETE", self._path))

    def _run(self, command: Words | None, options: CommandOptions, reply: str) -> Request:
        return Request("POST", self._commands, body=command_body(command, options, reply))

    async def _list_commands(self, key: str | None) -> list[AsyncCommand]:
        listed = (await self._link.json(Request("GET", self._commands, {"key": key})))["commands"]
        return [AsyncCommand(self._link, self._commands, fields, sent=None) for fields in listed]

    async def _update(self, request: Request) -> SandboxInfo:
        self._info = parse_sandbox(await self._link.json(request))
        return self._info
