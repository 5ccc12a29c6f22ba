"""The one contract that every backend keeps. To add a backend, add it to BACKENDS.

A test runs on every backend, unless it has a mark of pytest.ini. Some backends are slow,
so a test that does no harm uses a shared sandbox, and no test assumes any speed.
"""

import contextlib
import zlib

import pytest

from support.helpers import unique

BACKENDS = {
    "container": {"stateful", "contained"},
    "fncall": {"stateless", "contained"},
    "microvm": {"stateful", "contained", "guest"},
    "vm": {"stateful", "guest"},
}


def pytest_generate_tests(metafunc):
    marks = {marker.name for marker in metafunc.definition.iter_markers()}
    kinds = marks & {"stateful", "stateless", "contained"}
    backends = [name for name, traits in BACKENDS.items() if kinds <= traits]
    guests = [name for name in backends if "guest" in BACKENDS[name]]
    # An emulated guest takes seconds to start, and the two kinds share most of their code.
    needs_more_guests = {"create", "make_node", "debian"} & set(metafunc.fixturenames)
    if metafunc.config.getoption("all"):
        pass
    elif "slow_in_guests" in marks or (needs_more_guests and "also_in_guests" not in marks):
        backends = [name for name in backends if name not in guests]
    elif len(guests) > 1:
        backends.remove(guests[zlib.crc32(metafunc.function.__name__.encode()) % len(guests)])
    metafunc.parametrize("backend", backends)


@pytest.fixture
def create(client, images, backend, job):
    """Makes a sandbox for this test alone, by default on BusyBox."""

    def make(environment=None, *, labels=None, **options):
        labels = job | (labels or {})
        return client.create(
            environment or images.busybox, backend=backend, labels=labels, **options
        )

    return make


@pytest.fixture(scope="session")
def shared_sandboxes(client):
    with contextlib.ExitStack() as stack:
        yield lambda environment, backend: stack.enter_context(
            client.create(environment, backend=backend, key=f"shared/{backend}/{environment}")
        )


@pytest.fixture
def sandbox(shared_sandboxes, images, backend):
    """Shared. Write only under `folder`, and leave nothing running."""
    return shared_sandboxes(images.busybox, backend)


@pytest.fixture
def debian(shared_sandboxes, images, backend):
    """Shared, like `sandbox`."""
    return shared_sandboxes(images.debian, backend)


@pytest.fixture
def folder():
    """A path in the sandbox that does not exist yet."""
    return unique("/tmp/")


@pytest.fixture
def stateful(backend):
    return "stateful" in BACKENDS[backend]


@pytest.fixture
def guest(backend):
    """Whether it has a kernel of its own."""
    return "guest" in BACKENDS[backend]
