"""The real harnesses against real servers. Every model here is a script."""

import os
import sys
from pathlib import Path
from unittest import mock

import pytest

from support.engines import Registry
from support.helpers import eventually, unique
from support.node import PROGRAMS, TOP, Node

# Set at once, because the harnesses read some of these when they are imported.
os.environ.update(
    HARBOR_TELEMETRY="0",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    MSWEA_GLOBAL_CONFIG_DIR=str(TOP / "build/cache/mini-swe-agent"),
    MSWEA_SILENT_STARTUP="1",
    PATH=f"{PROGRAMS}:{os.environ['PATH']}:{Path(sys.executable).parent}",
)


@pytest.fixture(scope="session")
def node(scratch, images):
    variables = {"DSEC_READ_DEADLINE": "2s"}
    with Node(scratch, images.store, variables=variables, overcommit=100) as shared:
        yield shared


@pytest.fixture(autouse=True)
def _as_a_user_of_the_node(node, scratch):
    """Afterwards, no sandbox may be left."""
    with mock.patch.dict(os.environ, node.variables, HOME=str(scratch / "home")):
        yield
    with node.client() as client:
        eventually(lambda: not client.list(), seconds=10)


@pytest.fixture(scope="session")
def debian(images):
    tar = TOP / "build/images/harnesses.tar"
    assert tar.exists(), f"`tools/dev harnesses` makes {tar}"
    images.mkdsec_layer("compose", "env/debian:12", images.build("base", tar))
    return "env/debian:12"


@pytest.fixture(scope="session")
def damaged(images, debian):
    """An environment that works, except that the store has lost the middle of its /blob."""
    before = set(images.store.rglob("*"))
    layer = images.of_files("workspace", {"blob": os.urandom(8 << 20)})
    pack = max(set(images.store.rglob("*")) - before, key=lambda path: path.stat().st_size)
    with pack.open("r+b") as file:
        file.seek(pack.stat().st_size // 2)
        file.write(bytes(4096))
    images.mkdsec_layer("compose", "env/damaged:1", debian, layer)
    return "env/damaged:1"


@pytest.fixture(scope="session")
def registry(scratch):
    with Registry(scratch / unique("registry-")) as running:
        yield running


@pytest.fixture
def push(images, debian, registry):
    """Gives the reference of an image on loopback, which is Debian with the given files."""

    def make(files):
        name = f"env/{unique('t')}:1"
        images.mkdsec_layer("compose", name, debian, images.of_files("toolkit", files))
        images.mkdsec_layer("export", name, f"docker://{registry.host}/{name}", "--plain-http")
        return f"{registry.host}/{name}"

    return make


@pytest.fixture
def await_command(client):
    """Waits until a command that contains the text is running, and returns its sandbox."""

    def find(text):
        for sandbox in client.list():
            for command in sandbox.commands():
                if command.info.state == "running" and text in str(command.info.command):
                    return sandbox
        return None

    return lambda text: eventually(lambda: find(text))
