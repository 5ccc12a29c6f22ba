"""The asyncio client of a server or a fleet."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from ._endpoint import EndpointFinder
from ._errors import NotFoundError
from ._link import Link, Request, segment
from ._models import (
    Committed,
    JobResult,
    Listing,
    NodeInfo,
    Result,
    parse_committed,
    parse_node,
    parse_result,
    parse_unanswered,
)
from ._options import (
    AnyPath,
    CallOptions,
    SandboxOptions,
    Words,
    call_body,
    encode,
    key_or_random,
    sandbox_body,
)
from ._runtime import Asyncio, Runtime
from ._sandbox import AsyncSandbox, read_log, sandbox_path
from ._units import Duration, to_seconds

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncClient:
    """A client for asyncio. Any number of tasks may share it.

    `url`, `token` and `ca_file` default to DSEC_URL, DSEC_TOKEN and DSEC_CA_FILE, and then to what
    the local server wrote under DSEC_ROOT. `url` may name several nodes of a fleet, as a list or
    separated by commas. `retry_for` is how long a request is retried while the server is full or
    unreachable.
    """

    _runtime: ClassVar[Runtime] = Asyncio()

    def __init__(
        self,
        url: Words | None = None,
        token: str | None = None,
        *,
        ca_file: AnyPath | None = None,
        retry_for: Duration = "60s",
    ) -> None:
        self._link = Link(self._runtime, EndpointFinder(url, token, ca_file), to_seconds(retry_for))

    def __repr__(self) -> str:
        return f"<dsec client of {self.url}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def url(self) -> str:
        """The URL of the node that requests currently go to."""
        return self._link.locator.endpoint.url

    async def close(self) -> None:
        """Closes the client's idle connections. Sandboxes keep running."""
        await self._link.close()

    async def create(
        self,
        environment: Words,
        *,
        backend: str = "container",
        key: str | None = None,
        labels: Mapping[str, str] | None = None,
        ttl: Duration | None = None,
        record_profile: bool = False,
        disk_image: str | None = None,
        keep: bool = False,
        **options: Unpack[SandboxOptions],
    ) -> AsyncSandbox:
        """Creates a sandbox, or returns the one that already has `key`.

        `environment` names layers and environments, bottom first, as a list or separated by commas.
        `disk_image` is the path, within the environment, of a raw or qcow2 disk for the `vm`
        backend to boot.
        """
        body = sandbox_body(environment, options) | encode(
            backend=backend,
            key=key_or_random(key),
            labels=labels,
            ttl=ttl,
            record_profile=record_profile,
            disk_image=disk_image,
        )
        request = Request("POST", "/v1/sandboxes", body=body, has_new_key=key is None)
        fields = await self._link.json(request)
        return AsyncSandbox(self._link, fields, keep=keep)

    async def get(
        self, id: str | None = None, *, key: str | None = None, keep: bool = False
    ) -> AsyncSandbox:
        """Finds a sandbox, by its id or by its key."""
        if (id is None) == (key is None):
            raise TypeError("give a sandbox's id or its key")
        if id is not None:
            fields = await self._link.json(Request("GET", sandbox_path(id)))
            return AsyncSandbox(self._link, fields, keep=keep)
        for found in await self._list({"key": key}, keep=keep):
            if found.info.key == key:
                return found
        raise NotFoundError(f"no sandbox has the key {key!r}")

    async def list(
        self, labels: Mapping[str, str] | None = None, *, node: str | None = None
    ) -> Listing[AsyncSandbox]:
        """Lists the sandboxes that have all of `labels`, oldest first, on one node or on all."""
        pairs = [f"{name}={value}" for name, value in (labels or {}).items()]
        return await self._list({"label": pairs, "node": node}, keep=False)

    async def call(
        self, environment: Words, command: Words | None = None, **options: Unpack[CallOptions]
    ) -> Result:
        """Runs one command in a fresh, pre-started sandbox, and then discards the sandbox.

        A call has no key, so it cannot be retried safely. If its answer is lost, it raises
        `ConnectionLostError`.
        """
        body = call_body(environment, command, options)
        request = Request("POST", "/v1/calls", body=body, repeatable=False)
        return parse_result(await self._link.json(request))

    async def pause_job(self, labels: Mapping[str, str]) -> JobResult:
        """Pauses every sandbox that has all of `labels`."""
        return await self._act_on_job("pause", labels)

    async def resume_job(self, labels: Mapping[str, str]) -> JobResult:
        """Resumes every sandbox that has all of `labels`."""
        return await self._act_on_job("resume", labels)

    async def remove_job(self, labels: Mapping[str, str]) -> JobResult:
        """Removes every sandbox that has all of `labels`."""
        return await self._act_on_job("remove", labels)

    async def commits(self, prefix: str | None = None) -> builtins.list[Committed]:
        """Lists the names that this project has committed, oldest first."""
        answer = await self._link.json(Request("GET", "/v1/commits", {"prefix": prefix}))
        return [parse_committed(fields) for fields in answer["commits"]]

    async def remove_commit(self, name: str) -> None:
        """Removes a name that this project has committed. Sandboxes that use it run on."""
        await self._link.fetch(Request("DELETE", "/v1/commits", {"name": name}, repeatable=False))

    async def log(self, id: str) -> builtins.list[dict[str, Any]]:
        """Returns a sandbox's trajectory log, even if the sandbox has been removed."""
        return await read_log(self._link, id)

    async def node(self) -> NodeInfo:
        """Returns what the node offers, and how full it is."""
        return parse_node(await self._link.json(Request("GET", "/v1/node")))

    async def nodes(self) -> builtins.list[NodeInfo]:
        """Lists the fleet's nodes, sorted by name."""
        answer = await self._link.json(Request("GET", "/v1/nodes"))
        return [parse_node(fields) for fields in answer["nodes"]]

    async def drain(self, node: str, *, undo: bool = False) -> NodeInfo:
        """Stops a node from taking new sandboxes. With `undo`, the node takes them again."""
        request = Request("DELETE" if undo else "PUT", f"/v1/nodes/{segment(node)}/drain")
        return parse_node(await self._link.json(request))

    async def metrics(self) -> str:
        """Returns the server's metrics, in Prometheus's text format."""
        return (await self._link.fetch(Request("GET", "/metrics"))).decode()

    async def openapi(self) -> str:
        """Returns the server's description of its API, in YAML."""
        return (await self._link.fetch(Request("GET", "/v1/openapi.yaml"))).decode()

    async def _list(self, query: Mapping[str, object], keep: bool) -> Listing[AsyncSandbox]:
        answer = await self._link.json(Request("GET", "/v1/sandboxes", query))
        found = (AsyncSandbox(self._link, fields, keep=keep) for fields in answer["sandboxes"])
        return Listing(found, parse_unanswered(answer))

    async def _act_on_job(self, action: str, labels: Mapping[str, str]) -> JobResult:
        request = Request("POST", f"/v1/jobs/{action}", body=encode(labels=labels))
        fields = await self._link.json(request)
        failed = {entry["id"]: entry["message"] for entry in fields["failed"]}
        return JobResult(fields, tuple(fields["done"]), failed, parse_unanswered(fields))
