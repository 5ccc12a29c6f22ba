"""A guest that goes wrong fails its own sandbox, and says why."""

import os
import signal

import pytest

import dsec
from support.helpers import eventually, output, start_when_ready
from support.hosts import emulators

# The supervisor holds the port, so this takes it away and gets a new one.
GARBAGE = """echo 'last words' >/dev/console; cd /sys/bus/virtio/drivers/virtio_console
    device=$(echo virtio*); echo $device >unbind; echo $device >bind
    while :; do echo nonsense | tee /dev/vport* >/dev/null; sleep 0.1; done"""


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo c >/proc/sysrq-trigger", ["has ended", "Kernel panic"]),
        (GARBAGE, ["sent garbage", "last words"]),
        ("poweroff -f", ["the VM has ended", "init or agent has ended"]),
    ],
    ids=["panic", "garbage", "poweroff"],
)
def test_a_guest_that_breaks_itself_is_to_blame_and_fails_alone(create, node, script, words):
    bystander = start_when_ready(create(backend="vm"), "echo ready; read _")
    earlier = set(emulators(node))
    sandbox = create(backend="vm")
    (qemu,) = set(emulators(node)) - earlier
    result = sandbox.exec(script)
    assert (result.outcome, result.exit_code) == ("exited", 137)
    assert "broke its own machine" in result.message
    eventually(lambda: sandbox.refresh().state == "failed")
    assert [word for word in words if word not in sandbox.info.message] == [], sandbox.info.message
    assert words[1] in result.message
    assert not qemu.exists()
    for call in lambda: sandbox.exec(["true"]), lambda: sandbox.commit("snapshot/broken:1"):
        with pytest.raises(dsec.ContentError, match="has failed"):
            call()
    bystander.write("\n")
    assert bystander.wait().ok


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_an_emulator_that_is_ended_from_outside_is_our_failure(create, node, how):
    earlier = set(emulators(node))
    command = start_when_ready(create(backend="vm"), "echo ready; read _")
    (qemu,) = set(emulators(node)) - earlier
    os.kill(int(qemu.name), how)
    assert command.wait().outcome == "failure"


@pytest.mark.slow
def test_a_guest_that_hangs_at_boot_fails(make_node, images, tmp_path):
    (tmp_path / "sbin").mkdir()
    (tmp_path / "sbin/systemd").write_text("#!/bin/sh\necho stuck >/dev/console; sleep 1000\n")
    (tmp_path / "sbin/systemd").chmod(0o755)
    (tmp_path / "sbin/init").symlink_to("systemd")
    node = make_node()
    neighbour = node.client().create(images.busybox, backend="vm")
    node.configure(vm_boot_timeout="15s")
    node.restart()
    stuck = node.client().create([images.busybox, images.build("toolkit", tmp_path)], backend="vm")
    assert stuck.info.state == "failed"
    assert "did not answer within 15 s" in stuck.info.message
    assert "stuck" in stuck.info.message
    assert len(emulators(node)) == 1
    assert output(neighbour, "echo on") == "on\n"


@pytest.mark.slow
def test_a_guest_that_hangs_later_fails_and_an_idle_one_does_not(make_node, images):
    node = make_node()
    hanging = node.client().create(images.busybox, backend="microvm")
    (qemu,) = emulators(node)
    idle = node.client().create(images.busybox, backend="microvm")
    node.configure(vm_boot_timeout="8s")
    node.restart()
    os.kill(int(qemu.name), signal.SIGSTOP)
    result = hanging.exec(["true"], timeout=1)
    assert (result.outcome, "has not answered for 8 s" in result.message) == ("failure", True)
    assert output(idle, "sleep 3; echo on") == "on\n"


def test_a_kernel_that_is_none_is_refused(create, images):
    layer = images.of_files("toolkit", {"boot/vmlinuz-1.0": os.urandom(1 << 16)})
    with pytest.raises(dsec.InvalidRequestError, match=r"vmlinuz-1\.0"):
        create([images.busybox, layer], "vm")


def test_a_missing_qemu_is_named_with_its_package(make_node, images, tmp_path):
    client = make_node(variables={"PATH": str(tmp_path)}).client()
    with pytest.raises(dsec.Error, match="apt-get install qemu-system-x86"):
        client.create(images.busybox, backend="microvm")


def test_a_kernel_that_cannot_be_fetched_is_named_with_the_command(make_node, images, tmp_path):
    (tmp_path / "apt.conf").write_text(f'Dir "{tmp_path}";\n')
    node = make_node(guest_dir=tmp_path / "guest", variables={"APT_CONFIG": f"{tmp_path}/apt.conf"})
    with pytest.raises(dsec.Error, match="dsec prepare-vm"):
        node.client().create(images.busybox, backend="microvm")
