"""Copies files and directories between this machine and a sandbox, in bounded memory."""

from __future__ import annotations

import os
import stat
import tempfile
import uuid
from pathlib import Path
from typing import IO, Optional

from . import _archive
from ._errors import ConflictError, ContentError, InvalidRequestError, TooLargeError
from ._link import Link, Request

Query = dict[str, Optional[str]]


async def receive(link: Link, request: Request, sink: IO[bytes], max_bytes: int) -> None:
    """Writes the whole response body to `sink`, and then rewinds `sink`."""

    async def attempt() -> None:
        sink.seek(0)
        sink.truncate()
        response = await link.open(request)
        try:
            while piece := await response.read():
                if sink.tell() + len(piece) > max_bytes:
                    path = request.query["path"]
                    raise TooLargeError(f"{path!r} is over {max_bytes} bytes; raise max_size")
                sink.write(piece)
        finally:
            await response.close()

    await link.retry(attempt, request)
    sink.seek(0)


async def upload(link: Link, sandbox_path: str, source: Path, query: Query) -> None:
    mode = source.stat().st_mode
    if stat.S_ISDIR(mode):
        with tempfile.TemporaryFile() as archive:
            await link.runtime.offload(lambda: _archive.pack(source, archive))
            await link.fetch(Request("PUT", f"{sandbox_path}/directory", query, archive))
    elif stat.S_ISREG(mode):
        query["mode"] = f"{stat.S_IMODE(mode):o}"
        with source.open("rb") as file:
            await link.fetch(Request("PUT", f"{sandbox_path}/file", query, file))
    else:
        raise InvalidRequestError(f"{source} is not a file or a directory; use write_file")


async def download(
    link: Link, sandbox_path: str, query: Query, destination: Path, max_bytes: int
) -> list[str]:
    with tempfile.TemporaryFile() as archive:
        try:
            request = Request("GET", f"{sandbox_path}/directory", query)
            await receive(link, request, archive, max_bytes)
        except ContentError:
            raise
        except ConflictError as error:
            as_directory = str(error)  # Most likely, the path is a file.
        else:
            return await link.runtime.offload(
                lambda: _archive.unpack(archive, destination, max_bytes)
            )
    # Write to a temporary file first, so that a broken transfer leaves the old file intact.
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.parent / f".dsec-{uuid.uuid4().hex}"
    try:
        with partial.open("xb") as file:
            await receive(link, Request("GET", f"{sandbox_path}/file", query), file, max_bytes)
        os.replace(partial, destination)
    except ContentError:
        raise
    except ConflictError as error:
        error.args = (f"{error}; as a directory: {as_directory}",)
        raise
    finally:
        partial.unlink(missing_ok=True)
    return []
