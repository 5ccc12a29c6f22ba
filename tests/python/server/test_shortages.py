"""When the node itself runs short, the sandbox is not blamed, and no lost write goes unsaid."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import dsec
from support.cgroups import new_cgroup
from support.helpers import eventually, output, records, start_when_ready, unique
from support.hosts import memory, processes_with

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


def places_of(node):
    return node.root / "server/disks", node.root / "server/vms"


@pytest.fixture
def cramped(make_node):
    """A node whose sandboxes' disks have 512 MiB between them."""
    own = make_node(pool_size=0)
    with contextlib.ExitStack() as mounts:
        for place in places_of(own):
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=512m", "small", place], check=True)
            mounts.callback(subprocess.run, ["umount", "-l", place], check=True)
        own.restart()
        yield own


@pytest.mark.parametrize("backend", ["container", pytest.param("microvm", marks=pytest.mark.slow)])
def test_the_sandbox_that_fills_the_nodes_disk_meets_the_shortage(cramped, images, backend):
    client = cramped.client()
    filler, neighbour = (client.create(images.busybox, backend=backend) for _ in range(2))
    before = output(neighbour, "head -c 4000000 /dev/urandom >/mine; md5sum /mine")

    # Paced, so that the reserve outlasts a moment in which the server gets no processor.
    append = "dd if=/dev/zero bs=1M count=4 status=none >>/file"
    result = filler.exec(f"for _ in $(seq 225); do {append}; usleep 30000; done; sync")
    assert result.outcome == "failure"
    assert "the one that fills it" in result.message
    eventually(lambda: filler.refresh().state == "failed")
    output(neighbour, "echo more >/small; sync")
    filler.remove()
    eventually(lambda: shutil.disk_usage(cramped.root / "server/vms").free > 400 << 20)
    neighbour.pause()
    assert output(neighbour, "md5sum /mine") == before


@pytest.mark.parametrize("backend", ["container", pytest.param("microvm", marks=pytest.mark.slow)])
def test_a_sandbox_that_lost_writes_has_failed_and_is_never_saved(cramped, images, backend):
    sandbox = cramped.client().create(images.busybox, backend=backend)
    mark = unique("writes-")
    append = f"dd if=/dev/urandom bs=4k count=1 conv=fsync status=none >>/{mark}"
    script = f"while {append}; do sleep 0.1; done"
    command = start_when_ready(sandbox, f"echo ready; {script}")
    # Someone else takes all the room, while no server is there to stop the sandbox first.
    cramped.stop()
    with contextlib.ExitStack() as fillers:
        # They have no names, or the next server would remove them.
        others = [
            fillers.enter_context(tempfile.TemporaryFile(dir=place, buffering=0))
            for place in places_of(cramped)
        ]

        def has_run_out_of_room():
            for other in others:  # Again each time, since room may have come free.
                with contextlib.suppress(OSError):
                    while other.write(bytes(1 << 20)):
                        pass
            os.sync()  # A container's own fsync does not reach its disk.
            return not processes_with(mark)

        eventually(has_run_out_of_room)
        if backend == "microvm":
            time.sleep(3)  # We cannot see a guest's processes.
        cramped.start()
        result = command.wait()
    assert result.outcome == "failure"
    # A slow guest may be stopped before it has lost anything.
    assert LOST in result.message or (backend == "microvm" and "fills it" in result.message)

    for _ in range(2):
        eventually(lambda: sandbox.refresh().state == "failed")
        for save in sandbox.pause, sandbox.fork, lambda: sandbox.commit(f"snapshot/{unique('t')}"):
            with pytest.raises(dsec.Error, match=f"{LOST}|has failed"):
                save()
        cramped.restart()


@pytest.mark.slow
def test_binary_output_takes_little_more_than_its_size(make_node, images):
    node = make_node()
    sandbox = node.client().create(images.busybox, output_limit="32M")
    script = "dd if=/dev/zero bs=1M count=32 status=none"
    before = memory(Path(f"/proc/{node.pid}"), "VmRSS")
    result = sandbox.exec(f"{script}; {script} >&2")
    assert result.stdout_bytes == result.stderr_bytes == bytes(32 << 20)
    assert records(sandbox.log(), "result")[0]["result"] == result.raw
    assert memory(Path(f"/proc/{node.pid}"), "VmHWM") - before <= 3 * 64
    (log,) = node.root.glob("server/logs/living/*")
    assert log.stat().st_size <= 1.5 * (64 << 20)
