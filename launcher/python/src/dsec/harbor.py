"""Runs Harbor's trials in DSec: `harbor run --env dsec.harbor:DsecEnvironment`."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from harbor.environments.base import BaseEnvironment, ExecResult, SandboxBuildFailedError
from harbor.environments.capabilities import (
    EnvironmentCapabilities,
    EnvironmentResourceCapabilities,
)
from harbor.environments.definition import (
    COMPOSE_FILE_NAME,
    require_agent_environment_definition,
    should_use_prebuilt_docker_image,
)
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkMode, NetworkPolicy, TaskOS

from ._client import AsyncClient
from ._harness.errors import ImageError, InfrastructureError, UnsupportedTaskError, unsupported
from ._harness.images import Dockerfile, Image, Importer
from ._harness.rollout import MAX_OUTPUT_BYTES, Rollout
from ._harness.settings import Settings
from ._options import as_list

__all__ = ["DsecEnvironment", "DsecOptions", "RuntimeRequestError", "UnsupportedTaskError"]

# An entrypoint ends by running this, which closes its output and so lets the trial begin.
_IDLE = ["sh", "-c", "exec sleep infinity >/dev/null 2>&1"]
# A verifier with a sandbox of its own must not grade what the agent's failed sandbox left.
_first_rollouts: WeakValueDictionary[UUID, Rollout] = WeakValueDictionary()


class RuntimeRequestError(InfrastructureError):
    """DSec failed.

    Harbor classifies an exception by its class's name. This name means that the trial may be
    retried, is not graded, and has no valid reward. A name that Harbor does not know is graded.
    """


class DsecOptions(EnvironmentOptions, Settings):
    """What `--ek NAME=VALUE` sets."""


class DsecEnvironment(BaseEnvironment):
    options_model = DsecOptions
    options: DsecOptions

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._rollout = Rollout(RuntimeRequestError)

    @staticmethod
    def type() -> str:
        return "dsec"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            dynamic_network_policy=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv4_cidrs=True,
            network_allowlist_ipv6_addresses=True,
            network_allowlist_ipv6_cidrs=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(
            cpu_limit=True, memory_limit=True, fractional_cpus=True
        )

    async def start(self, force_build: bool) -> None:
        if self.context_id is not None:
            _first_rollouts.setdefault(self.context_id, self._rollout).raise_if_failed()
        if needs := list(self._unmet_needs()):
            raise unsupported(" and ".join(needs))
        image = await self._image(force_build)
        options = {
            "cpus": self._effective_cpus,
            "memory": _mebibytes(self._effective_memory_mb),
            "disk": _mebibytes(self._effective_storage_mb),
            "workdir": self.task_env_config.workdir,
            "output_limit": self.options.sandbox.get("output_limit", MAX_OUTPUT_BYTES),
            **self._network_options(self.network_policy),
        }
        await self._rollout.start(AsyncClient(), image.environment, self.options, options)
        await self.ensure_dirs(self._mount_targets(writable_only=True))
        if image.entrypoint:
            command = [*image.entrypoint, *_IDLE]
            await self._rollout.start_service(command, wait=True, env=self._startup_env())
        await self._upload_environment_dir_after_start()

    async def stop(self, delete: bool) -> None:
        """As under Docker, `delete` is about images, and the sandbox always goes."""
        await self._rollout.close()
        # The agent may have caught the exception, and nothing may have come after it.
        self._rollout.raise_if_failed()

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        user = self._resolve_user(user)
        ending = await self._rollout.run(
            ["bash", "-c", command],
            workdir=cwd,
            env=self._merge_env(env),
            timeout=timeout_sec or None,
            user=None if user is None else str(user),
        )
        stdout, stderr = ending.stdout, ending.stderr_with_note
        if report := self._output_callback():
            if stdout:
                await report(stdout, "stdout")
            if stderr:
                await report(stderr, "stderr")
        return ExecResult(stdout=stdout, stderr=stderr, return_code=ending.exit_code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        try:
            await self._upload(source_path, target_path)
        except IsADirectoryError:
            await self._upload(source_path, posixpath.join(target_path, Path(source_path).name))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._upload(source_dir, target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self._download(source_path, target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self._download(source_dir, target_dir)

    async def _upload(self, source: Path | str, target: str) -> None:
        async with self._rollout.use_file(target) as sandbox:
            await sandbox.upload(source, target, user="0")

    async def _download(self, source: str, target: Path | str) -> None:
        async with self._rollout.use_file(source) as sandbox:
            skipped = await sandbox.download(source, target, user="0")
        if skipped:
            self.logger.warning("Left out of %s, as unsafe to copy: %r", source, skipped)

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        async with self._rollout.use() as sandbox:
            await sandbox.set_network(**self._network_options(network_policy))

    def _network_options(self, policy: NetworkPolicy) -> dict[str, Any]:
        if policy.network_mode == NetworkMode.NO_NETWORK:
            return {"network": "none", "allow": []}
        return {
            "network": "public" if policy.network_mode == NetworkMode.PUBLIC else "none",
            "allow": [*policy.allowed_hosts, *as_list(self.options.sandbox.get("allow") or ())],
        }

    async def _image(self, force_build: bool) -> Image:
        prebuilt = self.task_env_config.docker_image
        source: Dockerfile | str = Dockerfile(self.environment_dir)
        if prebuilt and should_use_prebuilt_docker_image(
            self.environment_dir, docker_image=prebuilt, force_build=force_build
        ):
            source = prebuilt
        importer = Importer(self.options.build_contexts, self.options.import_flags)
        try:
            return await importer.resolve_in_thread(source)
        except ImageError as error:
            raise SandboxBuildFailedError(str(error)) from error

    def _validate_definition(self) -> None:
        require_agent_environment_definition(
            self.environment_dir,
            docker_image=self.task_env_config.docker_image,
            extra_docker_compose_paths=self.extra_docker_compose_paths,
        )

    def _unmet_needs(self) -> Iterator[str]:
        if self.extra_docker_compose_paths or (self.environment_dir / COMPOSE_FILE_NAME).exists():
            yield "Docker Compose"
        if self._effective_gpus:
            yield "a GPU"
        if self.task_env_config.tpu:
            yield "a TPU"
        if self.os == TaskOS.WINDOWS:
            yield "Windows"
        if self._host_mounts:
            yield "mounts of the host's directories"
        policies = [self.network_policy, *self._phase_network_policies]
        if any("*" in host for policy in policies for host in policy.allowed_hosts):
            yield "wildcards in its allowed hosts"

    def _refuse_at_start(self) -> None:
        """Harbor makes these checks in the constructor, where one task would end the whole job."""

    _validate_extra_docker_compose_support = _refuse_at_start
    _validate_gpu_support = _refuse_at_start
    _validate_tpu_support = _refuse_at_start
    _validate_windows_support = _refuse_at_start

    def validate_network_policy_support(self, network_policy: NetworkPolicy | None = None) -> None:
        """Only wildcards are unsupported, and `start` refuses them."""


def _mebibytes(count: int | None) -> int | None:
    return None if count is None else count << 20
