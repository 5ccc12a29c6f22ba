"""The SDK's exceptions, and the mapping from HTTP responses to them."""

from __future__ import annotations

import json


class Error(Exception):
    """The base of the SDK's exceptions. A command that fails is a `Result`, not an exception."""

    status: int | None = None
    """The HTTP status, if the server answered."""
    code: str | None = None
    """The server's error code, such as `not_found`."""
    retryable: bool = False
    """Whether the request had no effect and may succeed if it is sent again later."""


class ConfigurationError(Error):
    """The server's URL, token or certificate is missing or unusable."""


class InvalidRequestError(Error, ValueError):
    """An argument is malformed."""


class UnauthorizedError(Error):
    """The token is wrong."""


class ForbiddenError(Error):
    """The request needs the server's own token, or uses a name of another project."""


class NotFoundError(Error):
    """There is no such sandbox, command, file or layer."""


class LostError(Error):
    """The sandbox's node has dropped out of the fleet. Its key can be used for a new one."""


class ConflictError(Error):
    """The key is in use for a different request, or the sandbox cannot do what was asked."""


class ContentError(ConflictError):
    """The sandbox's own files caused the failure. Neither DSec nor the caller is at fault."""


class TooLargeError(Error):
    """A request is over the server's limit, or a download over `max_size`."""


class ServerError(Error):
    """DSec itself failed."""


class UnavailableError(Error):
    """There was no room or quota, or the node was unreachable, until `retry_for` ran out."""

    retryable = True


class ConnectionLostError(Error):
    """The request was sent and its answer was lost, so it may have taken effect."""


class UnsafeArchiveError(Error):
    """A downloaded directory is malformed, or has a name that leads out of it."""


class WaitTimeoutError(Error, TimeoutError):
    """The wait timed out before the command ended. The command keeps running."""


_BY_STATUS: dict[int, type[Error]] = {
    400: InvalidRequestError,
    401: UnauthorizedError,
    403: ForbiddenError,
    404: NotFoundError,
    405: InvalidRequestError,
    409: ConflictError,
    410: LostError,
    413: TooLargeError,
    422: ContentError,
    431: TooLargeError,
    500: ServerError,
    502: ConnectionLostError,
    503: UnavailableError,
}


def from_response(status: int, body: bytes) -> Error:
    try:
        fields = json.loads(body)["error"]
        error = _BY_STATUS.get(status, Error)(fields["message"])
        error.code = fields["code"]
        error.retryable = fields["retryable"] is True
    except (ValueError, LookupError, TypeError):
        # These statuses come from a proxy, which cannot say whether the request reached the server.
        kind = ConnectionLostError if status in (502, 503, 504) else Error
        error = kind(f"status {status} came from something other than DSec: {body[:200]!r}")
    error.status = status
    return error
