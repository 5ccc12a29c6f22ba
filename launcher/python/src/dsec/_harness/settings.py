"""The settings that every adapter takes. Each harness brings pydantic with it."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from .._options import SandboxOptions
from .._units import to_seconds


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    backend: str = Field("container", description="container, microvm or vm")
    toolkits: list[str] = Field([], description="Layers or environments to put on the task's")
    labels: dict[str, str] = Field({}, description="Labels for every sandbox")
    sandbox: dict[str, Any] = Field({}, description="More options of the SDK's `create`")
    ttl: str | float = Field("10m", description="How long a sandbox outlives a lost client machine")
    build_contexts: dict[str, str] = Field(
        {}, description="The environment of the store that stands for each image name"
    )
    import_flags: list[str] = Field([], description="More arguments for `mkdsec-layer import`")

    @field_validator("backend")
    @classmethod
    def _keeps_state(cls, backend: str) -> str:
        if backend == "fncall":
            raise ValueError("fncall keeps no files between commands; use container, microvm or vm")
        return backend

    @field_validator("sandbox")
    @classmethod
    def _are_sandbox_options(cls, options: dict[str, Any]) -> dict[str, Any]:
        known = sorted(SandboxOptions.__annotations__)
        for name in options:
            if name not in known:
                raise ValueError(f"there is no option {name!r}; the options are {', '.join(known)}")
        return options

    @field_validator("ttl")
    @classmethod
    def _is_renewable(cls, ttl: str | float) -> str | float:
        if to_seconds(ttl) < 1:
            raise ValueError("give at least one second")
        return ttl
