"""Pausing, forking and committing a VM."""

import subprocess

import pytest

import dsec
from support.helpers import eventually, output, start_when_ready, unique
from support.hosts import emulators, nodes_cgroup, processes_in


@pytest.mark.slow
def test_a_paused_vm_holds_no_process(make_node, images):
    node = make_node(pool_size=0)
    sandbox = node.client().create(images.busybox, backend="microvm", allow="192.0.2.1:9")
    command = start_when_ready(sandbox, "word=$RANDOM; echo ready $word; read _; echo $word")
    cgroup = nodes_cgroup(emulators(node)[0])
    assert len(processes_in(cgroup)) >= 3
    sandbox.pause()
    eventually(lambda: processes_in(cgroup) == [])
    node.run("dsecfsd", "stop")
    command.write("\n")
    _, before, after = command.wait().stdout.split()
    assert before == after


@pytest.mark.slow
def test_a_pause_that_fails_leaves_it_running(make_node, images, request):
    node = make_node()
    vms = node.root / "server/vms"
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "small", vms], check=True)
    request.addfinalizer(lambda: subprocess.run(["umount", "--lazy", vms], check=True))
    sandbox = node.client(retry_for=0).create(images.busybox, backend="microvm")
    command = start_when_ready(sandbox, "echo ready; head -n1")
    with pytest.raises(dsec.UnavailableError, match="disk has only"):
        sandbox.pause()
    assert sandbox.refresh().state == "running"
    command.write("on\n")
    assert command.wait().stdout == "ready\non\n"
    output(sandbox, "echo room >/file; sync")


def test_a_fork_has_the_memory_too(create):
    parent = create()
    output(parent, "secret=$RANDOM$RANDOM; echo shared >/dev/shm/file", session="main")
    secret = output(parent, "echo $secret", session="main")
    for child in parent.fork(2):
        script = "echo $secret; cat /dev/shm/file; secret=mine; rm /dev/shm/file"
        assert output(child, script, session="main") == secret + "shared\n"
    assert output(parent, "echo $secret; cat /dev/shm/file", session="main") == secret + "shared\n"


def test_a_commit_is_the_same_layer_on_every_backend(create, images):
    changes = """set -e; mkdir -p /work/sub; echo text >/work/file; ln /work/file /work/twin
        chown 100000:29 /work/file; ln -s file /work/link; mkfifo /work/pipe; rm /bin/vi
        touch "/work/$(printf 'odd\\377')"; rmdir /tmp; mkdir /tmp"""
    snapshots = []
    for backend in ("container", "microvm", "vm"):
        sandbox = create(backend=backend)
        output(sandbox, changes)
        snapshots.append(sandbox.commit(f"snapshot/{unique('t')}:1"))
    listing = "stat -c '%N %F %u %g %a %h' /work/* /tmp; cat /work/twin; test ! -e /bin/vi"
    seen = {
        output(create(snapshot.environment, backend), listing)
        for snapshot, backend in zip(snapshots * 2, ("microvm", "vm", "container", *["fncall"] * 3))
    }
    assert len(seen) == 1
    assert "/work/twin regular file 100000 29 644 2" in seen.pop()
