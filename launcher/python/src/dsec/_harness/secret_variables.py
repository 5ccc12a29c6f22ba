"""Keeps API keys out of a sandbox's log, which has a command's variables but not its later input.

Harnesses pass such keys as ordinary variables, so they are known only by their names.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

_SECRET_NAME = re.compile(
    r"(?!\d)\w*(KEY|SECRET|TOKEN|PASSWORD|CREDENTIAL|AUTH)\w*", re.ASCII | re.IGNORECASE
)
# Runs its first line of input, in which $1 is a newline, and then its arguments.
READ_EXPORTS = [
    "/bin/sh",
    "-c",
    'IFS= read -r dsec_exports && eval "$dsec_exports" && shift && exec "$@"',
    "sh",
    "\n",
]


def split_secrets(variables: Mapping[str, str]) -> tuple[dict[str, str], bytes]:
    """Returns the other variables, and the line for READ_EXPORTS, which is empty if none is due."""
    plain = {name: text for name, text in variables.items() if not _SECRET_NAME.fullmatch(name)}
    words = [
        name + "=" + '"$1"'.join(map(shlex.quote, text.split("\n")))
        for name, text in variables.items()
        if name not in plain
    ]
    return plain, f"export {' '.join(words)}\n".encode() if words else b""
