"""Guests share their layers, and give back what they do not use."""

import os

import pytest

import dsec
from support.helpers import eventually, output, start_when_ready
from support.hosts import emulators, memory

# Holds 200 MiB until its input ends.
HOLD = """exec 3<&0
    dd if=/dev/zero bs=200M count=1 iflag=fullblock | { head -c1; echo ready; read _ <&3; }"""


def start(node, environment):
    sandbox = node.client().create(environment, backend="microvm", memory="512M")
    assert sandbox.exec(["true"]).ok
    return sandbox, emulators(node)[0]


@pytest.mark.slow
def test_a_layer_is_mapped_from_the_nodes_one_copy(make_node, images):
    layer = images.of_files("workspace", {"blob": os.urandom(96 << 20)})
    sandbox, qemu = start(make_node(), [images.busybox, layer])
    own, shared = memory(qemu, "RssAnon"), memory(qemu, "RssFile")
    output(sandbox, "dd if=/blob of=/dev/null bs=64k")
    assert memory(qemu, "RssFile") - shared > 90
    assert memory(qemu, "RssAnon") - own < 30


@pytest.mark.slow
def test_freed_pages_go_back_to_the_node(make_node, images):
    sandbox, qemu = start(make_node(), images.busybox)
    command = start_when_ready(sandbox, HOLD)
    held = memory(qemu, "RssAnon")
    assert held > 200
    command.close_stdin()
    eventually(lambda: memory(qemu, "RssAnon") < held - 150)


def test_damon_runs_in_the_default_kernel(create):
    state = "/sys/kernel/mm/damon/admin/kdamonds/0/state"
    assert output(create(backend="vm"), f"cat {state}") == "on\n"


@pytest.mark.slow
def test_damon_drops_a_cache_that_lies_unused(make_node, images):
    sandbox, qemu = start(make_node(), images.busybox)
    output(sandbox, "dd if=/dev/zero of=/cached bs=1M count=200 conv=fsync")
    held = memory(qemu, "RssAnon")
    assert held > 200
    eventually(lambda: memory(qemu, "RssAnon") < held - 100, seconds=240)


@pytest.mark.parametrize("settings", [{}, {"vm_merge_pages": "on"}], ids=["default", "on"])
@pytest.mark.slow
def test_pages_are_offered_for_merging_only_if_asked(make_node, images, settings):
    _, qemu = start(make_node(**settings), images.busybox)
    flags = [line for line in (qemu / "smaps").read_text().splitlines() if "VmFlags" in line]
    assert any("mg" in line.split() for line in flags) == bool(settings)


@pytest.mark.slow
def test_a_command_cannot_have_more_output_than_its_guest_can_hold(create):
    sandbox = create(memory="32M")
    with pytest.raises(dsec.InvalidRequestError, match="output limit of 8"):
        sandbox.exec(["true"], output_limit="9M")
    flood = "dd if=/dev/zero bs=1M count=30"
    result = sandbox.exec(f"{flood}; {flood} >&2", output_limit="8M")
    assert (result.ok, result.truncated) == (True, True)
