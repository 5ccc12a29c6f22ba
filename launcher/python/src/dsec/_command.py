"""A command that has been started, and the stream of its output."""

from __future__ import annotations

import codecs
import contextlib
import json
import math
import time
from collections import deque
from typing import TYPE_CHECKING

from ._errors import ConnectionLostError, Error, WaitTimeoutError
from ._link import Backoff, Link, Request, Response
from ._models import CommandInfo, Output, Result, bytes_field, parse_command, parse_result
from ._options import Json, as_bytes
from ._units import Duration, to_seconds

if TYPE_CHECKING:
    from typing_extensions import Self

_LONGEST_POLL = 300.0
_SIGKILL = 9


class AsyncCommand:
    """A command in a sandbox. It keeps running even if this object or this process goes away."""

    def __init__(self, link: Link, commands_path: str, fields: Json, sent: int | None) -> None:
        self._link = link
        self._info = parse_command(fields)
        self._path = f"{commands_path}/{self._info.number}"
        # How many bytes of input have been sent, or None if that is unknown.
        self._sent = sent
        self._writing = False

    def __repr__(self) -> str:
        return f"<dsec command {self._info.number}: {self._info.command!r}>"

    @property
    def info(self) -> CommandInfo:
        """The command as the server last described it."""
        return self._info

    async def poll(self) -> Result | None:
        """Returns the result, or None while the command runs. A paused sandbox stays paused."""
        return await self._poll(0, resume=False)

    async def wait(self, timeout: Duration | None = None) -> Result:
        """Waits for the command to end, and returns its result.

        After `timeout`, raises `WaitTimeoutError` and leaves the command running.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else to_seconds(timeout))
        resume = True
        while True:
            seconds = min(max(deadline - time.monotonic(), 0), _LONGEST_POLL)
            result = await self._poll(seconds, resume=resume)
            # Only the first poll resumes the sandbox, so that we do not undo a later pause.
            resume = False
            if result is not None:
                return result
            if time.monotonic() >= deadline:
                raise WaitTimeoutError(f"command {self._info.number} still runs after {timeout}")

    async def stream(self, *, stdout_offset: int = 0, stderr_offset: int = 0) -> AsyncStream:
        """Streams the output from these offsets, except what the output limit has dropped."""
        offsets = {"stdout": stdout_offset, "stderr": stderr_offset}
        events, _ = await open_events(self._link, self._follow_request(offsets))
        return AsyncStream(self, events, offsets)

    async def write(self, data: bytes | str, *, offset: int | None = None) -> None:
        """Sends input to a command started with `open_stdin`, and waits until it is taken.

        `offset` is the number of bytes written before. It makes a retry safe. If this object came
        from `start` or `stream`, the offset is tracked for you.
        """
        if self._writing:
            raise RuntimeError("another write to this command has not returned; wait for it")
        data = as_bytes(data)
        offset = self._sent if offset is None else offset
        query = {"offset": offset}
        # If the write fails, we cannot tell how much of it arrived, so the count stays unknown.
        self._sent, self._writing = None, True
        try:
            await self._link.fetch(
                Request("POST", f"{self._path}/input", query, data, repeatable=offset is not None)
            )
        finally:
            self._writing = False
        if offset is not None:
            self._sent = offset + len(data)

    async def close_stdin(self) -> None:
        """Closes the command's standard input."""
        await self._link.fetch(Request("POST", f"{self._path}/input", {"close": "true"}, b""))

    async def signal(self, number: int) -> None:
        """Sends a signal to the command's process group. `number` is Linux's signal number."""
        body = {"signal": int(number)}
        await self._link.fetch(
            Request("POST", f"{self._path}/signal", body=body, repeatable=number == _SIGKILL)
        )

    async def kill(self) -> None:
        """Kills the command and every process that it started."""
        await self.signal(_SIGKILL)

    async def resize(self, rows: int, columns: int) -> None:
        """Sets the size of the command's terminal."""
        size = {"rows": rows, "columns": columns}
        await self._link.fetch(Request("PUT", f"{self._path}/terminal", body=size))

    async def _poll(self, seconds: float, *, resume: bool) -> Result | None:
        query = {"wait": f"{seconds:.3f}", "resume": str(resume).lower()}
        fields = await self._link.json(Request("GET", self._path, query))
        self._info = parse_command(fields)
        return parse_result(fields) if "outcome" in fields else None

    def _follow_request(self, offsets: dict[str, int]) -> Request:
        return Request("GET", f"{self._path}/output", offsets)


class Events:
    """Reads a streamed response, which has one JSON event on each line."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self._lines: deque[bytes] = deque()
        self._partial: list[bytes] = []

    async def next(self) -> Json:
        while not self._lines:
            piece = await self.response.read()
            if not piece:
                raise ConnectionLostError("the server stopped sending before the command ended")
            *whole, rest = piece.split(b"\n")
            if whole:
                whole[0] = b"".join([*self._partial, whole[0]])
                self._partial.clear()
            self._partial.append(rest)
            self._lines.extend(filter(None, whole))
        event: Json = json.loads(self._lines.popleft())
        return event


async def open_events(link: Link, request: Request) -> tuple[Events, Json]:
    """Reads up to the `started` event. Returns the remaining events, and the command's JSON."""

    async def attempt() -> tuple[Events, Json]:
        events = Events(await link.open(request))
        while (event := await events.next())["event"] != "started":
            pass
        return events, event["command"]

    return await link.retry(attempt)


class AsyncStream:
    """A command's output as it arrives. If the connection breaks, it resumes where it stopped."""

    def __init__(self, command: AsyncCommand, events: Events, offsets: dict[str, int]) -> None:
        self._command = command
        self._events: Events | None = events
        self._offsets = offsets
        self._decoders = {
            name: codecs.getincrementaldecoder("utf-8")("replace") for name in offsets
        }
        self._backoff = Backoff(command._link)

    @property
    def command(self) -> AsyncCommand:
        """The command, which you can send input and signals to."""
        return self._command

    async def read(self) -> Output | None:
        """Returns the next piece, or None once the command has ended."""
        while self._events is not None:
            try:
                event = await self._events.next()
                if event["event"] == "ended":
                    await self._drain(self._events.response)
            except ConnectionLostError as error:
                await self._backoff.pause_or_raise(error)
                request = self._command._follow_request(self._offsets)
                self._events, _ = await open_events(self._command._link, request)
                continue
            self._backoff.reset()
            if event["event"] == "output" and event["stream"] in self._offsets:
                return self._take(event["stream"], event["offset"], bytes_field(event, "data"))
        return None

    async def result(self) -> Result:
        """Closes the stream, waits for the command to end, and returns its result."""
        await self.close()
        return await self._command.wait()

    async def close(self) -> None:
        """Closes the stream. The command keeps running."""
        events, self._events = self._events, None
        if events is not None:
            await events.response.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Output:
        if (output := await self.read()) is None:
            raise StopAsyncIteration
        return output

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _drain(self, response: Response) -> None:
        """Reads to the response's end, so that its connection can be used again."""
        self._events = None
        with contextlib.suppress(Error):
            await response.read_all()

    def _take(self, stream: str, offset: int, data: bytes) -> Output:
        omitted = offset - self._offsets[stream]
        self._offsets[stream] = offset + len(data)
        if omitted:
            self._decoders[stream].reset()
        return Output(stream, offset, data, self._decoders[stream].decode(data), omitted)
