"""When the node itself runs short, the sandbox is not blamed, and no lost write goes unsaid."""

import contextlib
import subprocess

import pytest

import dsec
from support.cgroups import new_cgroup
from support.helpers import unique

LOST = "has lost some of what the sandbox wrote"


@pytest.fixture
def small_cgroup():
    """The name of one beneath our own, with 128 MiB for all that is in it."""
    with new_cgroup() as (name, directories):
        for directory in directories:
            for limit in directory / "memory.max", directory / "memory.limit_in_bytes":
                if limit.exists():
                    limit.write_text("128M")
        yield name


def test_a_kill_for_the_nodes_memory_is_our_failure(node, small_cgroup, make_node, images):
    client = make_node(cgroup=small_cgroup, memory_reserve="1M").client()
    hog = "dd if=/dev/zero of=/dev/null bs=300M count=1"
    result = client.create(images.busybox, memory="1G").exec(hog)
    assert (result.outcome, result.exit_code) == ("failure", 125)
    assert "node ran out of memory" in result.message
    assert client.create(images.busybox, memory="64M").exec(hog).outcome == "out_of_memory"


@pytest.fixture
def cramped(make_node):
    """A node whose sandboxes' disks have 64 MiB between them, and a way to give them more."""
    own = make_node(pool_size=0)
    places = [*own.root.glob("server/**/disks"), own.root / "server/vms"]

    def make_room():
        for place in places:
            subprocess.run(["mount", "-o", "remount,size=2g", place], check=True)

    with contextlib.ExitStack() as mounts:
        for place in places:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "small", place], check=True)
            mounts.callback(subprocess.run, ["umount", "-l", place], check=True)
        yield own, make_room


@pytest.mark.parametrize("backend", ["container", "microvm", "vm"])
def test_a_sandbox_that_lost_writes_fails_its_commands_and_is_never_saved(cramped, images, backend):
    own, make_room = cramped
    sandbox = own.client().create(images.busybox, backend=backend)
    result = sandbox.exec("dd if=/dev/zero of=/file bs=1M count=80; sync")
    make_room()
    assert (result.outcome, LOST in result.message) == ("failure", True)
    for _ in range(2):
        for save in sandbox.pause, sandbox.fork, lambda: sandbox.commit(f"snapshot/{unique('t')}"):
            with pytest.raises(dsec.Error, match=LOST):
                save()
        own.restart()
    assert sandbox.refresh().state == "running"
    assert sandbox.exec(["true"]).outcome == "failure"
