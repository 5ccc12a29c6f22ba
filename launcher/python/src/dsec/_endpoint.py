"""Finds the server's URL, the token and the CA certificates."""

from __future__ import annotations

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from ._errors import ConfigurationError
from ._options import AnyPath, Words


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str = field(repr=False)


def _checked_url(text: str) -> str:
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and not (url.query or url.userinfo):
            return text.rstrip("/")
    except httpx.InvalidURL:
        pass
    raise ConfigurationError(f"{text!r} is not a server's URL; write one like http://HOST:7477")


class EndpointFinder:
    """Takes each setting from an argument, or else a variable, or else the local server's files."""

    def __init__(self, url: Words | None, token: str | None, ca_file: AnyPath | None) -> None:
        given = url or os.environ.get("DSEC_URL") or ()
        parts = given.split(",") if isinstance(given, str) else given
        self.urls = [_checked_url(part.strip()) for part in parts if part.strip()]
        self._token = token or os.environ.get("DSEC_TOKEN")
        self._ca_file = ca_file or os.environ.get("DSEC_CA_FILE") or None
        self._files = Path(os.environ.get("DSEC_ROOT") or "/var/lib/dsec").absolute() / "server"
        self._tls: ssl.SSLContext | None = None
        self.endpoint = self._locate(0)

    def switch_endpoint(self, failed: Endpoint) -> None:
        """Switches to the next node after a failure.

        A local server's URL is read again, because it may restart on another port.
        """
        if failed != self.endpoint:
            return  # Another request has already switched.
        try:
            self.endpoint = self._locate(self.urls.index(failed.url) + 1 if self.urls else 0)
        except ConfigurationError:
            return  # The local server has not restarted yet.

    def tls(self, endpoint: Endpoint) -> ssl.SSLContext | None:
        if httpx.URL(endpoint.url).scheme != "https":
            return None
        if self._tls is None:
            try:
                self._tls = ssl.create_default_context(cafile=self._ca_file)
            except OSError as error:
                raise ConfigurationError(
                    f"cannot load certificates from {self._ca_file}: {error}; name a PEM file"
                ) from None
        return self._tls

    def _locate(self, turn: int) -> Endpoint:
        if self.urls:
            url = self.urls[turn % len(self.urls)]
        else:
            url = _checked_url(self._read("url", "start `dsec serve`, or set DSEC_URL"))
        token = (self._token or self._local_token(url)).strip()
        if not re.fullmatch(r"[ -~]+", token):
            raise ConfigurationError("the token is not printable ASCII; check DSEC_TOKEN")
        return Endpoint(url, token)

    def _local_token(self, url: str) -> str:
        remedy = f"set DSEC_TOKEN to the token of {url}"
        if self._read("url", remedy).rstrip("/") != url:
            raise ConfigurationError(f"the token in {self._files} is another server's; {remedy}")
        return self._read("token", remedy)

    def _read(self, name: str, remedy: str) -> str:
        path = self._files / name
        try:
            return path.read_text(encoding="utf-8", errors="replace").strip()
        except OSError as error:
            raise ConfigurationError(f"cannot read {path}: {error.strerror}; {remedy}") from None
