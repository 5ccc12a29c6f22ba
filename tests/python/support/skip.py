"""With CI=true a skip is a failure, unless it is for something that tests/support/skip.h names."""

import re
from pathlib import Path

import pytest

_EXCUSED = ", which CI may lack"
_HEADER = Path(__file__).parents[2] / "support/skip.h"


def skip_for_lack_of(thing):
    """`thing` is a value of `Absent` in that header, such as kCoreScheduling."""
    assert re.search(rf"^  {thing},", _HEADER.read_text(), re.MULTILINE), f"{thing} is no excuse"
    words = re.sub("[A-Z]", lambda letter: " " + letter[0].lower(), thing[1:])
    pytest.skip(f"needs{words}{_EXCUSED}")


def is_excused(reason):
    return reason.endswith(_EXCUSED)
