"""A process that removes a harness's sandboxes when the harness ends, even by SIGKILL.

A time to live is not enough by itself. It would remove a sandbox whose model thinks for long, and
never one in which a command still runs. So the watchdog renews the time to live while the harness
lives, and the time runs out only if the watchdog is lost too.
"""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable

from .._blocking import Client, Sandbox
from .._errors import Error

_OWNER_LABEL = "dsec.owner"
_RENEWALS_PER_TTL = 4
# The child imports this very copy of the SDK, however the harness found it.
_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import watch; "
    "watch(sys.argv[1], float(sys.argv[2]))"
)

_lock = threading.Lock()
_watchdogs: dict[tuple[int, str, float], tuple[str, subprocess.Popen[bytes]]] = {}


def watched_labels(url: str, ttl_seconds: float) -> dict[str, str]:
    """Returns the labels that put a sandbox under this process's watchdog, which it starts."""
    key = os.getpid(), url, ttl_seconds
    with _lock:
        owner, process = _watchdogs.get(key, (uuid.uuid4().hex, None))
        if process is None or process.poll() is not None:
            process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, owner, str(ttl_seconds), *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C must not reach it.
            )
            _watchdogs[key] = owner, process
    return {_OWNER_LABEL: owner}


def watch(owner: str, ttl_seconds: float) -> None:
    """Runs until standard input ends, which it does when the harness does."""
    while not select.select([sys.stdin], [], [], ttl_seconds / _RENEWALS_PER_TTL)[0]:
        _for_each_sandbox(owner, Sandbox.refresh)
    _for_each_sandbox(owner, Sandbox.remove)


def _for_each_sandbox(owner: str, action: Callable[[Sandbox], object]) -> None:
    with contextlib.suppress(Error), Client() as client:
        for sandbox in client.list({_OWNER_LABEL: owner}):
            # Someone paused it in order to keep it.
            if sandbox.info.state != "paused":
                with contextlib.suppress(Error):
                    action(sandbox)
