"""The sandbox "dsec" for Inspect, which finds this module by an entry point."""

from __future__ import annotations

import contextlib
import errno
import math
import os
import shlex
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Literal, overload

import anyio
from inspect_ai.solver._task_state import sample_state
from inspect_ai.tool import ToolError
from inspect_ai.util import (
    ComposeConfig,
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    is_dockerfile,
    parse_compose_yaml,
    sandboxenv,
)

from ._client import AsyncClient
from ._harness.compose import Container, read_container
from ._harness.errors import ImageError, InfrastructureError, UnsupportedTaskError
from ._harness.images import Dockerfile, Image, Importer
from ._harness.rollout import CANNOT_RUN, MAX_OUTPUT_BYTES, Rollout, reports
from ._harness.settings import Settings
from ._sandbox import AsyncSandbox

__all__ = ["DsecConfig", "DsecSandbox", "ImageError", "InfrastructureError", "UnsupportedTaskError"]

_HARNESS_LABEL = {"dsec.harness": "inspect"}
_COMPOSE_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"]
_IS_WRITABLE = ["/bin/sh", "-c", 'test ! -f "$1" || test -w "$1"', "sh"]
# With --no-sandbox-cleanup, Inspect tells us of no sample's end, only of the task's.
_open_rollouts: dict[SandboxEnvironmentConfigType | None, set[Rollout]] = {}


class DsecConfig(Settings):
    """The configuration of `SandboxEnvironmentSpec("dsec", DsecConfig(...))`."""

    image: str
    """An environment, an image reference, or the path of a Dockerfile or of a Compose file."""

    def __hash__(self) -> int:
        # Inspect keeps configurations in sets.
        return hash(self.image)


@sandboxenv(name="dsec")
class DsecSandbox(SandboxEnvironment):
    def __init__(self, rollout: Rollout) -> None:
        super().__init__()
        self._rollout = rollout

    @classmethod
    def config_files(cls) -> list[str]:
        return [*_COMPOSE_FILES, "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> DsecConfig:
        return DsecConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        """Builds before any sample begins, so that a broken Dockerfile is reported once."""
        await _prepare(config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        settings, container, image = await _prepare(config)
        settings = settings.model_copy(update={"labels": settings.labels | _HARNESS_LABEL})
        rollout = Rollout()
        try:
            await rollout.start(AsyncClient(), image.environment, settings, container.options)
            if command := container.main_command(image):
                await rollout.start_service(command, wait=False)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await rollout.close()
            raise
        _open_rollouts.setdefault(config, set()).add(rollout)
        return {"default": cls(rollout)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            rollout = environment.as_type(DsecSandbox)._rollout
            await rollout.close()
            _open_rollouts[config].discard(rollout)
            # A solver or a scorer may have caught the exception.
            if rollout.failed:
                _withdraw_scores()
            if not interrupted:
                rollout.raise_if_failed()

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        rollouts = _open_rollouts.get(config, set())
        while rollouts:
            rollout = rollouts.pop()
            id = rollout.id
            if not cleanup:
                print(f"Keeping sandbox {id}; `inspect sandbox cleanup dsec` removes it")
            await rollout.close(keep=not cleanup)
            if rollout.failed:
                print(f"DSec failed in sandbox {id}, so disregard its sample's score")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        """Without an id, removes only the kept sandboxes, since others may be in use."""
        async with AsyncClient() as client:
            if id is not None:
                await (await client.get(id)).remove()
                return
            for sandbox in await client.list(_HARNESS_LABEL):
                if sandbox.info.state == "paused":
                    await sandbox.remove()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        ending = await self._rollout.run(
            cmd,
            stdin=input,
            workdir=cwd,
            env=env,
            user=user,
            timeout=timeout,
            output_limit=min(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, MAX_OUTPUT_BYTES),
        )
        if ending.timed_out:
            raise SandboxTimeoutError(ending.note, ending.stdout + ending.stderr, reason="command")
        if ending.truncated:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, ending.stdout + ending.stderr)
        if ending.exit_code == CANNOT_RUN and reports(ending.note, errno.EACCES):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        code = ending.exit_code
        return ExecResult(code == 0, code, ending.stdout, ending.stderr_with_note)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        # DSec lets an owner replace a read-only file, which Inspect forbids.
        if (await self._rollout.run([*_IS_WRITABLE, file], user=user)).exit_code == 1:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), file)
        async with self._use_file(file) as sandbox:
            await sandbox.write_file(file, contents, user=user)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        async with self._use_file(file) as sandbox:
            content = await sandbox.read_file(file, max_size=limit, user=user)
        return content.decode() if text else content

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        as_user = ["-u", user] if user else []
        command = ["dsec", "exec", "-it", *as_user, str(self._rollout.id), "--", "bash", "-l"]
        return SandboxConnection(type="dsec", command=shlex.join(command))

    @contextlib.asynccontextmanager
    async def _use_file(self, path: str) -> AsyncIterator[AsyncSandbox]:
        try:
            async with self._rollout.use_file(path) as sandbox:
                yield sandbox
        except (FileNotFoundError, IsADirectoryError, PermissionError):
            raise
        except OSError as error:
            if error.errno == errno.EFBIG:
                limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR
                raise OutputLimitExceededError(limit, None) from error
            # Any other exception would end the sample, and let the model escape its score.
            raise ToolError(str(error)) from error


def _withdraw_scores() -> None:
    """Inspect's metrics count a score even if its sample then fails, but they leave out NaN."""
    state = sample_state()
    for score in (state.scores or {}).values() if state else ():
        score.value = math.nan


async def _prepare(
    config: SandboxEnvironmentConfigType | None,
) -> tuple[Settings, Container, Image]:
    settings = config if isinstance(config, DsecConfig) else _settings_from_environment()
    container = _container(config.image if isinstance(config, DsecConfig) else config)
    importer = Importer(settings.build_contexts, settings.import_flags)
    return settings, container, await importer.resolve_in_thread(container.source)


def _settings_from_environment() -> Settings:
    """Inspect's command line has no place for a sandbox's settings."""
    try:
        return Settings.model_validate_json(os.getenv("DSEC_INSPECT_SETTINGS") or "{}")
    except ValueError as error:
        raise ValueError(f"DSEC_INSPECT_SETTINGS is invalid: {error}") from None


def _container(config: SandboxEnvironmentConfigType | None) -> Container:
    if isinstance(config, ComposeConfig):
        return read_container(config, Path())
    if not isinstance(config, str) or not config:
        raise ValueError(
            'the sandbox "dsec" needs an image; put a Dockerfile beside the task, or name one as '
            'in sandbox=("dsec", "env/task:1")'
        )
    path = Path(config)
    if path.suffix in (".yaml", ".yml"):
        return read_container(parse_compose_yaml(config), path.parent)
    if is_dockerfile(config):
        return Container(Dockerfile(path.parent, path.name))
    return Container(config)
