"""Turns a Dockerfile or an image's name into an environment, with `mkdsec-layer`.

That program finds the store as the server does, in DSEC_STORE or the node's settings file.
"""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import json
import re
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from .errors import ImageError

_POLL_SECONDS = 0.1
_locks: dict[str, threading.Lock] = {}


@dataclass(frozen=True)
class Dockerfile:
    context: Path
    file: str = "Dockerfile"


@dataclass(frozen=True)
class Image:
    environment: str
    entrypoint: Sequence[str] = ()
    command: Sequence[str] = ()


@dataclass(frozen=True)
class Importer:
    """Finds or makes environments. Safe for concurrent use."""

    build_contexts: Mapping[str, str]
    flags: Sequence[str]
    _cancelled: threading.Event = field(default_factory=threading.Event)

    def resolve(self, source: Dockerfile | str) -> Image:
        """A string is an image reference, or else names something that the store has."""
        if isinstance(source, Dockerfile):
            return self._build(source)
        if source in self.build_contexts:
            return Image(self.build_contexts[source])
        if source.startswith(("env/", "base/", "sha256:")):
            return Image(source)
        return self._pull(source.removeprefix("docker://"))

    async def resolve_in_thread(self, source: Dockerfile | str) -> Image:
        """Cancelling this stops the build, and makes the importer unusable."""
        # A few long builds would fill asyncio's own small pool, and hold up file transfers.
        thread = ThreadPoolExecutor(1)
        try:
            return await asyncio.wrap_future(thread.submit(self.resolve, source))
        except asyncio.CancelledError:
            self._cancelled.set()
            raise
        finally:
            thread.shutdown(wait=False)

    def _build(self, dockerfile: Dockerfile) -> Image:
        context = dockerfile.context.resolve()
        if not (context / dockerfile.file).is_file():
            raise ImageError(f"there is no Dockerfile {context / dockerfile.file}")
        if ":" in str(context):
            raise ImageError(f"cannot build in {context}, because its path has a colon; rename it")
        arguments = [f"dockerfile:{context}:{dockerfile.file}", *self.flags]
        for base, environment in sorted(self.build_contexts.items()):
            arguments.append(f"--build-context={base}={environment}")
        name = _name_for(f"{context.parent.name}-{context.name}", arguments)
        digest = self._run("import", f"{name}:1", *arguments, "--force").split()[-1]
        return self._inspect(name, f"@{digest}")

    def _pull(self, reference: str) -> Image:
        arguments = [f"docker://{reference}", *self.flags]
        name = _name_for(reference.rpartition("/")[2], arguments)
        # Like Docker, ask the registry only once. Registries limit their clients' requests.
        with _locks.setdefault(name, threading.Lock()):
            with contextlib.suppress(ImageError):
                return self._inspect(name, ":1")
            self._run("import", f"{name}:1", *arguments, "--force")
        return self._inspect(name, ":1")

    def _inspect(self, name: str, version: str) -> Image:
        report = json.loads(self._run("inspect", "--json", name + version))
        defaults = report["defaults"]
        pinned = f"{name}@{report['digest']}"
        return Image(pinned, defaults["entrypoint"] or (), defaults["command"] or ())

    def _run(self, *arguments: str) -> str:
        try:
            process = subprocess.Popen(
                ["mkdsec-layer", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
            )
        except OSError as error:
            raise ImageError(
                f"cannot run mkdsec-layer: {error.strerror}; put it on PATH, or name an "
                "environment that the store already has"
            ) from None
        with process:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=_POLL_SECONDS)
                    break
                if self._cancelled.is_set():
                    process.terminate()
                    raise ImageError("the import was cancelled")
        if process.returncode != 0:
            raise ImageError(errors.strip() or f"mkdsec-layer ended with {process.returncode}")
        return output


def _name_for(hint: str, arguments: Sequence[str]) -> str:
    """The same arguments always give the same name, so an edited task replaces its old version."""
    words = re.findall("[a-z0-9]+", hint.lower()[:60])
    unique = hashlib.sha256(json.dumps(arguments).encode()).hexdigest()[:12]
    return "env/harness/" + "-".join([*words, unique])
