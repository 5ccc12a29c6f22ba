"""One rollout's sandbox, which tells DSec's failures from what the model did."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import logging
import os
import posixpath
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._client import AsyncClient
from .._errors import (
    ConflictError,
    ContentError,
    Error,
    InvalidRequestError,
    NotFoundError,
    TooLargeError,
    UnsafeArchiveError,
)
from .._models import Result
from .._options import as_bytes, key_or_random
from .._sandbox import AsyncSandbox
from .._units import to_seconds
from .errors import InfrastructureError
from .secret_variables import READ_EXPORTS, split_secrets
from .settings import Settings
from .watchdog import watched_labels

MAX_OUTPUT_BYTES = 32 << 20  # The most that a server allows.
CANNOT_RUN = 126
# Longer input follows its command, because a request is bounded, and is copied to the log.
_MAX_INLINE_INPUT = 1 << 20
# What a model can cause, by the command that it wrote or the files that it left.
_MODELS_OWN = (ContentError, InvalidRequestError, TooLargeError, UnsafeArchiveError)
_NOTES = {
    "timeout": "the command timed out, and was killed",
    "out_of_memory": "the sandbox ran out of memory",
    "disk_full": "the sandbox's disk is full",
}


@dataclass(frozen=True)
class Ending:
    """How a command ended, when that was not DSec's fault."""

    exit_code: int
    note: str
    """Why it ended, if the exit code does not say."""
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    truncated: bool = False

    @property
    def stderr_with_note(self) -> str:
        if not self.note or self.note in self.stderr:
            return self.stderr
        return f"{self.stderr}dsec: {self.note}\n"


class Rollout:
    """Once DSec has failed, every call raises `error_type`.

    Harnesses catch some exceptions and go on to grade. The sandbox may work again by then, but it
    no longer holds what the model would have made of it.
    """

    def __init__(self, error_type: type[InfrastructureError] = InfrastructureError) -> None:
        self._error_type = error_type
        self._failure: str | None = None
        self._client: AsyncClient | None = None
        self._sandbox: AsyncSandbox | None = None
        self._cancelled_keys: set[str] = set()

    @property
    def id(self) -> str | None:
        return self._sandbox.id if self._sandbox else None

    @property
    def failed(self) -> bool:
        return self._failure is not None

    async def start(
        self, client: AsyncClient, environment: str, settings: Settings, options: Mapping[str, Any]
    ) -> None:
        """Takes over `client`. Those of the task's `options` that are set override `settings`."""
        self._client = client
        ttl = to_seconds(settings.ttl)
        stated = {name: value for name, value in options.items() if value is not None}
        try:
            self._sandbox = await client.create(
                [environment, *settings.toolkits],
                backend=settings.backend,
                labels=settings.labels | watched_labels(client.url, ttl),
                ttl=ttl,
                **(settings.sandbox | stated),
            )
        except Error as error:
            raise self._fail(f"cannot create a sandbox: {error}") from error

    async def start_service(
        self, command: Sequence[str], *, wait: bool, env: Mapping[str, str] | None = None
    ) -> None:
        """Leaves a container's main command running in the background.

        With `wait`, this returns when the command closes its output, or at most after 2 s.
        """
        script = '"$@" &' if wait else '"$@" >/dev/null 2>&1 &'
        await self.run(["/bin/sh", "-c", script, "sh", *command], env=env)

    async def run(
        self,
        command: Sequence[str],
        *,
        workdir: str | None = None,
        stdin: str | bytes | None = None,
        **options: Any,
    ) -> Ending:
        """Takes the options of `exec`. A relative `workdir` starts at the sandbox's own."""
        if workdir and not workdir.startswith("/"):
            default = (await self.run(["/bin/sh", "-c", "pwd"])).stdout.removesuffix("\n")
            workdir = posixpath.join(default, workdir)
        key = key_or_random(None)
        plain, exports = split_secrets(options.get("env") or {})
        options |= {"key": key, "workdir": workdir or None, "env": plain or None}
        try:
            async with self.use() as sandbox:
                result = await _execute(sandbox, command, exports, as_bytes(stdin or b""), options)
        except _MODELS_OWN as error:
            return Ending(CANNOT_RUN, str(error))
        except (NotFoundError, ConflictError) as error:
            raise self._fail(str(error)) from error
        except asyncio.CancelledError:
            self._cancelled_keys.add(key)
            raise
        self._check(result)
        return Ending(
            result.exit_code,
            _NOTES.get(result.outcome, result.message),
            result.stdout,
            result.stderr,
            timed_out=result.outcome == "timeout",
            truncated=result.truncated,
        )

    @contextlib.asynccontextmanager
    async def use(self) -> AsyncIterator[AsyncSandbox]:
        """Lends the sandbox. An exception of the SDK passes through only if it is not our fault."""
        self.raise_if_failed()
        if self._sandbox is None:
            raise self._fail("the sandbox is not running")
        sandbox = self._sandbox
        try:
            await self._end_cancelled_commands(sandbox)
            yield sandbox
        except (InfrastructureError, *_MODELS_OWN):
            raise
        except Error as error:
            # These two are about a path, unless the sandbox itself is gone or broken.
            if isinstance(error, (NotFoundError, ConflictError)) and await _works(sandbox):
                raise
            raise self._fail(str(error)) from error

    @contextlib.asynccontextmanager
    async def use_file(self, path: str) -> AsyncIterator[AsyncSandbox]:
        """Like `use`, but a problem with `path` raises the `OSError` that a local file would."""
        try:
            async with self.use() as sandbox:
                yield sandbox
        except (NotFoundError, ConflictError, *_MODELS_OWN) as error:
            number = _error_number(error)
            reason = str(error) if number == errno.EINVAL else os.strerror(number)
            raise OSError(number, reason, path) from error

    def raise_if_failed(self) -> None:
        if self._failure is not None:
            raise self._error_type(self._failure)

    async def close(self, *, keep: bool = False) -> None:
        """Removes the sandbox, or with `keep` pauses it. Safe to repeat, and raises nothing."""
        sandbox, self._sandbox = self._sandbox, None
        try:
            if sandbox is not None:
                with contextlib.suppress(Error):
                    await self._end_cancelled_commands(sandbox)
                await (sandbox.pause() if keep else sandbox.remove())
        except Error as error:
            # The score stands, and the watchdog tries again.
            logging.getLogger("dsec").warning("cannot clean up %s: %s", sandbox, error)
        finally:
            if self._client is not None:
                await self._client.close()

    async def _end_cancelled_commands(self, sandbox: AsyncSandbox) -> None:
        """A harness's own time limit cancels a command, whose result may yet be `failure`."""
        for key in list(self._cancelled_keys):
            with contextlib.suppress(NotFoundError):  # It never reached the server.
                command = await sandbox.command(key=key)
                with contextlib.suppress(ConflictError):  # It has ended.
                    await command.kill()
                self._check(await command.wait())
            self._cancelled_keys.discard(key)

    def _check(self, result: Result) -> None:
        if result.outcome == "failure":
            raise self._fail(result.message)

    def _fail(self, reason: str) -> InfrastructureError:
        where = f" in sandbox {self.id}" if self.id else ""
        self._failure = self._failure or f"DSec failed{where}: {reason}"
        return self._error_type(self._failure)


async def _execute(
    sandbox: AsyncSandbox,
    command: Sequence[str],
    exports: bytes,
    stdin: bytes,
    options: Mapping[str, Any],
) -> Result:
    if exports:
        command, stdin = [*READ_EXPORTS, *command], exports + stdin
    elif len(stdin) <= _MAX_INLINE_INPUT:
        return await sandbox.exec(command, stdin=stdin or None, **options)
    started = await sandbox.start(command, open_stdin=True, **options)
    with contextlib.suppress(ConflictError):  # It ended before it had read everything.
        await started.write(stdin)
        await started.close_stdin()
    return await started.wait()


async def _works(sandbox: AsyncSandbox) -> bool:
    try:
        return (await sandbox.refresh()).state != "failed"
    except Error:
        return False


def _error_number(error: Error) -> int:
    if isinstance(error, NotFoundError):
        return errno.ENOENT
    if isinstance(error, TooLargeError):
        return errno.EFBIG
    message = str(error)
    if message.endswith((" is a directory", " names a directory")):
        return errno.EISDIR
    for number in errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.ENOSPC:
        if reports(message, number):
            return number
    return errno.EINVAL


def reports(message: str, error_number: int) -> bool:
    """The API has no error numbers. A message has the path, the system's words, and any advice."""
    return message.rpartition(": ")[2].partition(";")[0] == os.strerror(error_number)
