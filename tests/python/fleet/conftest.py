"""Many nodes on a real etcd, each with its own root and network namespace."""

import pytest

from support.fleet import Fleet


@pytest.fixture
def fleet(scratch, images):
    """It has no node yet."""
    with Fleet(scratch, images) as empty:
        yield empty


@pytest.fixture
def trio(fleet):
    return fleet.add("a", "b", "c").settle()
