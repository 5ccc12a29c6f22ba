"""The objects that the server returns.

Fields such as `outcome` are plain strings, not enums, because servers may add new values.
"""

from __future__ import annotations

import base64
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from ._options import Json

T = TypeVar("T")


def bytes_field(fields: Json, name: str) -> bytes:
    if (encoded := fields.get(f"{name}_base64")) is not None:
        return base64.b64decode(encoded)
    return str(fields.get(name) or "").encode()


def _time(text: str) -> datetime:
    # Before Python 3.11, fromisoformat takes no Z, and only a fraction of three or six digits.
    text = re.sub(r"\.([0-9]+)", lambda match: "." + match[1].ljust(6, "0")[:6], text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


@dataclass(frozen=True)
class _Model:
    raw: Mapping[str, Any] = field(repr=False, compare=False)
    """The server's JSON, with any fields that are newer than this SDK."""


@dataclass(frozen=True)
class NodeInfo(_Model):
    """What a node offers, and how full it is."""

    name: str
    url: str
    tier: str
    """`local` or `cloud`."""
    state: str
    """`ready` or `drained`, and in a fleet also `unreachable` or `lost`."""
    version: str
    backends: tuple[str, ...]
    sandboxes: int
    max_sandboxes: int
    promised_memory_bytes: int
    max_promised_memory_bytes: int


def parse_node(fields: Json) -> NodeInfo:
    return NodeInfo(
        raw=fields,
        name=fields["name"],
        url=fields["url"],
        tier=fields["tier"],
        state=fields["state"],
        version=fields["version"],
        backends=tuple(fields["backends"]),
        sandboxes=fields["sandboxes"],
        max_sandboxes=fields["max_sandboxes"],
        promised_memory_bytes=fields["promised_memory_bytes"],
        max_promised_memory_bytes=fields["max_promised_memory_bytes"],
    )


@dataclass(frozen=True)
class Limits:
    """A sandbox's limits. One that the server did not state is None."""

    memory_bytes: int | None
    cpus: float | None
    pids: int | None
    disk_bytes: int | None
    output_bytes: int | None


@dataclass(frozen=True)
class SandboxInfo(_Model):
    """A sandbox, as the server last described it."""

    id: str
    key: str | None
    state: str
    """`running`, `paused` or `failed`."""
    message: str
    """Why the sandbox failed, if it did."""
    backend: str
    environment: str
    pinned_environment: str
    layers: tuple[str, ...]
    labels: Mapping[str, str]
    limits: Limits
    cpu_class: str
    network: str
    allow: tuple[str, ...]
    ttl_seconds: float | None
    created_at: datetime
    forked_from: str | None
    accelerator: str | None
    """`kvm` or `tcg`, for a VM."""
    node: str | None
    """The node that has the sandbox, if the server is in a fleet."""
    project: str | None


def parse_sandbox(fields: Json) -> SandboxInfo:
    return SandboxInfo(
        raw=fields,
        id=fields["id"],
        key=fields.get("key"),
        state=fields["state"],
        message=fields.get("message", ""),
        backend=fields["backend"],
        environment=fields["environment"],
        pinned_environment=fields["pinned_environment"],
        layers=tuple(fields["layers"]),
        labels=fields["labels"],
        limits=Limits(**{name: fields["limits"].get(name) for name in Limits.__annotations__}),
        cpu_class=fields.get("cpu_class", "best-effort"),
        network=fields.get("network", "none"),
        allow=tuple(fields.get("allow", ())),
        ttl_seconds=fields.get("ttl_seconds"),
        created_at=_time(fields["created_at"]),
        forked_from=fields.get("forked_from"),
        accelerator=fields.get("accelerator"),
        node=fields.get("node"),
        project=fields.get("project"),
    )


@dataclass(frozen=True)
class CommandInfo(_Model):
    """A command, as the server last described it."""

    number: int
    key: str | None
    command: str | list[str] | None
    state: str
    """`running` or `ended`."""
    started_at: datetime


def parse_command(fields: Json) -> CommandInfo:
    return CommandInfo(
        raw=fields,
        number=fields["number"],
        key=fields.get("key"),
        command=fields.get("command"),
        state=fields["state"],
        started_at=_time(fields["started_at"]),
    )


@dataclass(frozen=True)
class Result(CommandInfo):
    """How a command ended, and what it wrote."""

    outcome: str
    """`exited`, `timeout`, `out_of_memory`, `disk_full`, or `failure` if DSec itself failed."""
    exit_code: int
    message: str
    limits_hit: tuple[str, ...]
    """Any of `memory`, `pids`, `disk` and `output`."""
    duration_seconds: float
    cpu_seconds: float
    peak_memory_bytes: int
    store_wait_seconds: float
    """How much of the duration was spent waiting for the store."""
    shell_replaced: bool
    """Whether the session's shell had ended, so that the command ran in a new one.

    The new shell lacks the old one's functions and other unexported state.
    """
    stdout_bytes: bytes
    stderr_bytes: bytes
    truncated: bool
    files: Mapping[str, bytes]
    """The contents of the files that `collect` named, by path."""
    file_errors: Mapping[str, str]
    """For each file in `collect` that could not be read, the reason."""

    @property
    def ok(self) -> bool:
        """Whether the command exited by itself with code 0."""
        return self.outcome == "exited" and self.exit_code == 0

    @property
    def stdout(self) -> str:
        """`stdout_bytes` decoded as UTF-8, with U+FFFD in place of invalid bytes."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """`stderr_bytes` decoded as UTF-8, with U+FFFD in place of invalid bytes."""
        return self.stderr_bytes.decode(errors="replace")


def parse_result(fields: Json) -> Result:
    files = fields.get("files", ())
    return Result(
        **vars(parse_command(fields)),
        outcome=fields["outcome"],
        exit_code=fields["exit_code"],
        message=fields.get("message", ""),
        limits_hit=tuple(fields.get("limits_hit", ())),
        duration_seconds=fields.get("duration_seconds", 0.0),
        cpu_seconds=fields.get("cpu_seconds", 0.0),
        peak_memory_bytes=fields.get("peak_memory_bytes", 0),
        store_wait_seconds=fields.get("store_wait_seconds", 0.0),
        shell_replaced=fields.get("shell_replaced", False),
        stdout_bytes=bytes_field(fields, "stdout"),
        stderr_bytes=bytes_field(fields, "stderr"),
        truncated=fields.get("truncated", False),
        files={file["path"]: bytes_field(file, "data") for file in files if "error" not in file},
        file_errors={file["path"]: file["error"] for file in files if "error" in file},
    )


@dataclass(frozen=True)
class Output:
    """A piece of what a command wrote."""

    stream: str
    """`stdout` or `stderr`."""
    offset: int
    """Where `data` begins in that stream."""
    data: bytes
    text: str
    """`data` decoded as UTF-8. A character that spans two pieces appears in the second."""
    omitted: int
    """How many bytes just before this piece were lost to the output limit."""


@dataclass(frozen=True)
class Snapshot(_Model):
    """What `commit` stored."""

    name: str
    digest: str
    environment: str
    """The environment that starts a sandbox in the committed state. It is pinned by digest."""
    entries: int
    """How many files, directories and links the layer has."""
    bytes: int
    """The size of the layer's files, before compression and deduplication."""


@dataclass(frozen=True)
class Committed(_Model):
    """A name that the project has committed."""

    name: str
    digest: str
    entries: int
    bytes: int
    created: datetime


def parse_committed(fields: Json) -> Committed:
    sizes = fields["entries"], fields["bytes"]
    return Committed(fields, fields["name"], fields["digest"], *sizes, _time(fields["created"]))


@dataclass(frozen=True)
class JobResult(_Model):
    """The result of pausing, resuming or removing all the sandboxes of a job."""

    done: tuple[str, ...]
    failed: Mapping[str, str]
    """The reason for each failure, by sandbox id."""
    unanswered: Mapping[str, str]
    """The nodes that gave no answer, each with its state: `unreachable` or `lost`."""


class Listing(list[T]):
    """A list of sandboxes. It lacks those on the nodes in `unanswered`."""

    def __init__(self, items: Iterable[T], unanswered: Mapping[str, str]) -> None:
        super().__init__(items)
        self.unanswered = unanswered
        """The nodes that gave no answer, each with its state: `unreachable` or `lost`."""


def parse_unanswered(fields: Json) -> dict[str, str]:
    for node in fields.get("unanswered", ()):
        logging.getLogger("dsec").warning("node %s is left out: %s", node["node"], node["message"])
    return {node["node"]: node["state"] for node in fields.get("unanswered", ())}
