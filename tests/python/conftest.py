"""Real servers and images for every suite. docs/python.md says how to run them."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.images import Images
from support.namespaces import leave_the_machines_network
from support.node import Node, enter_private_mount_namespace
from support.skip import is_excused


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the slow tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("all"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_configure():
    if os.geteuid() == 0:
        # Whatever the servers mount then ends with them, even if a test crashes.
        enter_private_mount_namespace()
        # A thread or server that strays from a test's namespaces then reaches nothing.
        leave_the_machines_network()
    os.umask(0o022)
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session", autouse=True)
def _without_the_users_settings():
    """A fixture, so that the workers first inherit the choice of accelerator."""
    for name in [name for name in os.environ if name.startswith("DSEC_")]:
        del os.environ[name]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and not is_excused(report.longrepr[2]):
        report.outcome = "failed"
        report.longrepr = f"CI may not skip this test. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def scratch():
    """Short, since a node has sockets under its root."""
    if os.geteuid() != 0:
        pytest.skip("needs root; run the tests with sudo")
    directory = Path(tempfile.mkdtemp(prefix="dsec-", dir="/var/tmp"))
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def images(scratch):
    return Images(scratch / "images")


@pytest.fixture(scope="session")
def node(scratch, images):
    """The server that tests share. They remove what they create, and change nothing else."""
    with Node(scratch, images.store, overcommit=100) as shared:
        yield shared


@pytest.fixture(scope="session")
def client(node):
    with node.client() as shared:
        yield shared


@pytest.fixture
def make_node(scratch, images):
    """Starts a server for this test alone, with the given settings."""
    with contextlib.ExitStack() as nodes:

        def make(store=images.store, **settings):
            return nodes.enter_context(Node(scratch, store, **{"overcommit": 100, **settings}))

        yield make


@pytest.fixture
def job(client):
    """Labels of this test's own. The shared server's sandboxes that have them are removed."""
    labels = {"test": os.urandom(8).hex()}
    yield labels
    assert not client.remove_job(labels).failed
