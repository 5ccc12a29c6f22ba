"""Sizes and durations, as numbers or as they are written on the command line."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Union

from ._errors import InvalidRequestError

Size = Union[int, str]
Duration = Union[float, str, timedelta]

_BYTES = {
    prefix + suffix: 1024**power
    for power, prefix in enumerate(["", "k", "m", "g", "t", "p"])
    for suffix in ("", "b", "ib")
}
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _measure(value: object, units: Mapping[str, float], what: str) -> float:
    if isinstance(value, str):
        match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]*)?)\s*([a-z]*)", value.strip().lower())
        if match and match[2] in units:
            return float(match[1]) * units[match[2]]
    elif isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < math.inf:
        return value
    raise InvalidRequestError(f"{value!r} is not {what}")


def to_bytes(size: Size) -> int:
    return int(_measure(size, _BYTES, "a size; write one like '64M', or a number of bytes"))


def to_seconds(duration: Duration) -> float:
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    return _measure(duration, _SECONDS, "a duration; write one like '5m', or a number of seconds")
