"""Reads a Compose file of Inspect's that describes a single container."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inspect_ai.util import ComposeBuild, ComposeConfig, ComposeService

from .errors import unsupported
from .images import Dockerfile, Image

# `init` and `stop_grace_period` need no action: a sandbox reaps orphans, and stops at once.
_SUPPORTED = {
    *("build", "command", "cpus", "entrypoint", "environment", "hostname", "image", "init"),
    *("mem_limit", "network_mode", "shm_size", "stop_grace_period", "user", "working_dir"),
}


@dataclass(frozen=True)
class Container:
    source: Dockerfile | str
    options: dict[str, Any] = field(default_factory=dict)
    service: ComposeService | None = None

    def main_command(self, image: Image) -> list[str]:
        """What Compose would start. Without a Compose file, Inspect starts nothing of use."""
        if self.service is None:
            return []
        entrypoint, command = self.service.entrypoint, self.service.command
        if entrypoint is not None:
            return [*_words(entrypoint), *_words(command or [])]
        return [*image.entrypoint, *(image.command if command is None else _words(command))]


def read_container(compose: ComposeConfig, directory: Path) -> Container:
    if len(compose.services) != 1:
        raise unsupported(f"{len(compose.services)} containers")
    (service,) = compose.services.values()
    keys = {
        key for key in service.model_dump(exclude_none=True) if not key.startswith(("x-", "x_"))
    }
    if extra := sorted(keys - _SUPPORTED):
        raise unsupported(f"Compose's {', '.join(extra)}")
    if compose.networks:
        raise unsupported("Compose's networks")
    if service.network_mode not in (None, "bridge", "none"):
        raise unsupported(f"the network mode {service.network_mode}")
    if "$" in service.model_dump_json():
        raise unsupported("Compose's substitution of variables")
    options = {
        "cpus": service.cpus,
        "env": _variables(service.environment or {}) or None,
        "hostname": service.hostname,
        "memory": service.mem_limit,
        "network": "none" if service.network_mode == "none" else "public",
        "shm_size": service.shm_size,
        "user": service.user,
        "workdir": service.working_dir,
    }
    return Container(_source(service, directory), options, service)


def _source(service: ComposeService, directory: Path) -> Dockerfile | str:
    build = ComposeBuild(context=service.build) if isinstance(service.build, str) else service.build
    if build is not None:
        return Dockerfile(directory / (build.context or "."), build.dockerfile or "Dockerfile")
    if not service.image:
        raise ValueError("the Compose service has neither `image` nor `build`")
    return service.image


def _variables(given: list[str] | dict[str, str | None]) -> dict[str, str]:
    """A variable with no value takes this process's."""
    if isinstance(given, list):
        parts = (entry.partition("=") for entry in given)
        given = {name: value if equals else None for name, equals, value in parts}
    values = {name: os.getenv(name) if value is None else value for name, value in given.items()}
    return {name: value for name, value in values.items() if value is not None}


def _words(command: list[str] | str) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else command
