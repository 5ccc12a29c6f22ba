"""VMs start from a saved guest, which all share and none may change."""

import hashlib
import time

import pytest

from support.helpers import eventually, output
from support.hosts import emulators, memory

USE_AND_FREE = "dd if=/dev/urandom of=/dev/null bs=150M count=1 iflag=fullblock"


def fingerprints(node):
    return {
        path: (hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_mtime_ns)
        for path in (node.root / "server/templates").glob("*/*")
    }


@pytest.mark.slow
def test_a_template_never_changes(make_node, images):
    node = make_node(default_memory="256M")
    client = node.client()
    first = client.create(images.busybox, backend="microvm")
    (qemu,) = emulators(node)
    before = fingerprints(node)
    assert len(before) == 2

    # Freed pages are reported, and QEMU would punch them out of the file.
    output(first, USE_AND_FREE)
    eventually(lambda: memory(qemu, "RssAnon") < 120)
    first.pause()
    first.fork()
    output(first, USE_AND_FREE)
    assert output(client.create(images.busybox, backend="microvm"), "echo whole") == "whole\n"
    assert fingerprints(node) == before


@pytest.mark.slow
def test_each_guest_has_the_right_time_and_its_own_seed(create):
    def check_clock(sandbox):
        before = time.time()
        seen = int(output(sandbox, ["date", "+%s"]))
        # An order reaches the guest late on a busy machine, and never early.
        assert before - 3 < seen <= time.time()

    first = create()
    first.pause()
    time.sleep(4)
    guests = [create(), create(), first, *first.fork(2)]
    for sandbox in guests:
        check_clock(sandbox)
    assert len({output(each, "head -c16 /dev/urandom | md5sum") for each in guests}) == len(guests)


@pytest.mark.slow
def test_a_guest_can_boot_without_one_and_read_layers_as_disks(make_node, images):
    node = make_node(vm_templates="off", vm_dax="off")
    sandbox = node.client().create(images.busybox, backend="microvm")
    devices = output(sandbox, "ls /sys/block").split()
    assert "vdb" in devices
    assert "pmem0" not in devices
    assert fingerprints(node) == {}
