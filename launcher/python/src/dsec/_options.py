"""The keyword options of sandboxes and commands, and the JSON that they become."""

from __future__ import annotations

import base64
import contextlib
import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Union

from ._units import Duration, Size, to_bytes, to_seconds

Json = dict[str, Any]
Words = Union[str, Sequence[str]]
AnyPath = Union[str, "os.PathLike[str]"]


@dataclass(frozen=True)
class File:
    """A value in `files` that needs a mode, such as `File(script, mode=0o755)`."""

    data: bytes | str
    mode: int = 0o644


class _CommonOptions(TypedDict, total=False):
    env: Mapping[str, str] | None
    workdir: str | None
    user: str | None
    output_limit: Size | None


class SandboxOptions(_CommonOptions, total=False):
    """The options for creating a sandbox. None means the default."""

    memory: Size | None
    cpus: float | None
    pids: int | None
    disk: Size | None
    cpu_class: str | None
    network: str | None
    allow: Words | None
    shell: Words | None
    profile_from: str | None
    hostname: str | None
    shm_size: Size | None
    ulimits: Mapping[str, int | tuple[int, int]] | None
    add_hosts: Mapping[str, str] | Words | None


class _RunOptions(_CommonOptions, total=False):
    timeout: Duration | None
    stdin: bytes | str | None
    merge: bool | None
    files: Mapping[str, bytes | str | File] | None
    collect: Words | None


class CommandOptions(_RunOptions, total=False):
    """The options for running a command. None means the default."""

    key: str | None
    session: str | None
    terminal: bool | tuple[int, int] | None
    open_stdin: bool | None


class CallOptions(SandboxOptions, _RunOptions, total=False):
    """The options of `call`: those of a sandbox, and those of a command that needs no state."""


def key_or_random(key: str | None) -> str:
    return f"sdk-{uuid.uuid4().hex}" if key is None else key


def as_bytes(data: bytes | str) -> bytes:
    return (
        data.encode(errors="surrogateescape") if isinstance(data, str) else bytes(memoryview(data))
    )


def as_list(words: str | Iterable[str]) -> list[str]:
    return [words] if isinstance(words, str) else [os.fspath(word) for word in words]


def _string_or_list(words: Words) -> str | list[str]:
    return words if isinstance(words, str) else as_list(words)


def _bytes_field(name: str, data: bytes | str) -> Json:
    data = as_bytes(data)
    # Send text as it is, so that the log stays readable. Binary data goes as base64, because JSON's
    # escapes would make it up to six times larger.
    if b"\0" not in data:
        with contextlib.suppress(UnicodeDecodeError):
            return {name: data.decode()}
    return {f"{name}_base64": base64.b64encode(data).decode()}


def _file(path: AnyPath, content: bytes | str | File) -> Json:
    if isinstance(content, File):
        return {**_file(path, content.data), "mode": content.mode}
    return {"path": os.fspath(path), **_bytes_field("data", content)}


def _terminal(size: bool | tuple[int, int]) -> Json:
    if isinstance(size, bool):
        return {"terminal": {}} if size else {}
    rows, columns = size
    return {"terminal": {"rows": rows, "columns": columns}}


def _ulimit(limit: int | tuple[int, int]) -> object:
    if not isinstance(limit, (tuple, list)):
        return limit
    soft, hard = limit
    return {"soft": soft, "hard": hard}


def _hosts(hosts: Mapping[str, str] | Words) -> list[str]:
    if isinstance(hosts, Mapping):
        return [f"{name}={address}" for name, address in sorted(hosts.items())]
    return as_list(hosts)


# An option that is not here goes to the server as it is.
_ENCODERS: dict[str, Callable[[Any], Json]] = {
    "add_hosts": lambda value: {"add_hosts": _hosts(value)},
    "allow": lambda value: {"allow": as_list(value)},
    "collect": lambda value: {"collect": as_list(value)},
    "command": lambda value: {"command": _string_or_list(value)},
    "disk": lambda value: {"disk_bytes": to_bytes(value)},
    "env": lambda value: {"env": dict(value)},
    "environment": lambda value: {"environment": ",".join(as_list(value))},
    "exclude": lambda value: {"exclude": as_list(value)},
    # Sorted, since a repeated key must come with the same request.
    "files": lambda value: {"files": [_file(path, value[path]) for path in sorted(value, key=str)]},
    "labels": lambda value: {"labels": dict(value)},
    "memory": lambda value: {"memory_bytes": to_bytes(value)},
    "only": lambda value: {"only": as_list(value)},
    "output_limit": lambda value: {"output_bytes": to_bytes(value)},
    "shell": lambda value: {"shell": _string_or_list(value)},
    "shm_size": lambda value: {"shm_size": to_bytes(value)},
    "stdin": lambda value: _bytes_field("stdin", value),
    "terminal": _terminal,
    "timeout": lambda value: {"timeout_seconds": to_seconds(value)},
    "ttl": lambda value: {"ttl_seconds": to_seconds(value)},
    "ulimits": lambda value: {"ulimits": {name: _ulimit(value[name]) for name in value}},
    "workdir": lambda value: {"workdir": os.fspath(value)},
}
_LIMITS = ("memory_bytes", "cpus", "pids", "disk_bytes", "output_bytes")


def encode(**options: object) -> Json:
    body: Json = {}
    for name, value in options.items():
        if value is not None:
            body.update(_ENCODERS[name](value) if name in _ENCODERS else {name: value})
    return body


def _check_names(options: Mapping[str, object], kind: type) -> None:
    for name in options:
        if name not in kind.__annotations__:
            known = ", ".join(sorted(kind.__annotations__))
            raise TypeError(f"unexpected keyword argument {name!r}; the options are {known}")


def sandbox_body(environment: Words, options: Mapping[str, object]) -> Json:
    _check_names(options, SandboxOptions)
    body = encode(environment=environment, **options)
    body["limits"] = {name: body.pop(name) for name in _LIMITS if name in body}
    return body


def command_body(command: Words | None, options: Mapping[str, object], reply: str) -> Json:
    _check_names(options, CommandOptions)
    body = encode(command=command, reply=reply, **options)
    body["key"] = key_or_random(body.get("key"))
    return body


def call_body(environment: Words, command: Words | None, options: Mapping[str, object]) -> Json:
    _check_names(options, CallOptions)
    # Give shared options to the command, not the sandbox, so that more calls can share one pool.
    run = {name: value for name, value in options.items() if name in _RunOptions.__annotations__}
    rest = {name: value for name, value in options.items() if name not in run}
    return {"sandbox": sandbox_body(environment, rest), "run": encode(command=command, **run)}
