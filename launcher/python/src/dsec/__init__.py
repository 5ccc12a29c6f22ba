"""Sandboxes for agent training: the client of `dsec serve`.

    with dsec.Client().create("env/task:17") as sandbox:
        result = sandbox.exec("pytest", key="turn-3")

The names below are the whole interface. docs/python.md is the manual.
"""

from ._blocking import Client, Command, Sandbox, Stream
from ._client import AsyncClient
from ._command import AsyncCommand, AsyncStream
from ._errors import (
    ConfigurationError,
    ConflictError,
    ConnectionLostError,
    ContentError,
    Error,
    ForbiddenError,
    InvalidRequestError,
    LostError,
    NotFoundError,
    ServerError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
    UnsafeArchiveError,
    WaitTimeoutError,
)
from ._models import (
    CommandInfo,
    Committed,
    JobResult,
    Limits,
    Listing,
    NodeInfo,
    Output,
    Result,
    SandboxInfo,
    Snapshot,
)
from ._options import CallOptions, CommandOptions, File, SandboxOptions
from ._ports import Forwarder
from ._sandbox import AsyncSandbox

__version__ = "0.1.0"

__all__ = [
    "AsyncClient",
    "AsyncCommand",
    "AsyncSandbox",
    "AsyncStream",
    "CallOptions",
    "Client",
    "Command",
    "CommandInfo",
    "CommandOptions",
    "Committed",
    "ConfigurationError",
    "ConflictError",
    "ConnectionLostError",
    "ContentError",
    "Error",
    "File",
    "ForbiddenError",
    "Forwarder",
    "InvalidRequestError",
    "JobResult",
    "Limits",
    "Listing",
    "LostError",
    "NodeInfo",
    "NotFoundError",
    "Output",
    "Result",
    "Sandbox",
    "SandboxInfo",
    "SandboxOptions",
    "ServerError",
    "Snapshot",
    "Stream",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
    "UnsafeArchiveError",
    "WaitTimeoutError",
]
