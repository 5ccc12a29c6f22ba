"""Debian 12 with its own kernel and systemd, and DSec inside that.

That kernel is 6.1, has cgroup v2 alone, and mounts EROFS only from block devices.
"""

import json
import shutil

import pytest

from support.helpers import output
from support.node import PROGRAMS, TOP

# One worker takes them all, so that the system boots once.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.xdist_group("whole-system")]


@pytest.fixture(scope="module")
def system(client, images, tmp_path_factory):
    tree = tmp_path_factory.mktemp("installed")
    for folder in ("bin", "lib/systemd/system"):
        (tree / folder).mkdir(parents=True)
    for name in (
        "dsec",
        "dsec-agent",
        "dsec-client",
        "dsec-server",
        "dsecfsd",
        "mkdsec-layer",
        "mount.dsec",
    ):
        shutil.copy(PROGRAMS / name, tree / "bin")
    for unit in (TOP / "packaging").glob("*.service"):
        shutil.copy(unit, tree / "lib/systemd/system")
    installed = images.build("toolkit", tree, "--prefix=/usr/local")
    with client.create([images.system, installed], backend="vm", shell="bash -ec") as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def inner_node(system):
    # A node's root cannot lie on an overlay.
    output(
        system,
        """truncate -s 4G /node.img; mkfs.ext4 -q /node.img
        mkdir -p /var/lib/dsec; mount -o loop /node.img /var/lib/dsec
        mkdir -p /tree/bin; cp /bin/busybox /tree/bin; ln -s busybox /tree/bin/sh
        head -c 3000000 /dev/urandom >/tree/data; mkdsec-layer build base/tree:1 /tree
        systemctl start dsec || { journalctl -n 20 >&2; false; }""",
    )
    return system


def test_it_runs_its_own_kernel_and_init_and_loads_modules(system):
    release = output(system, "uname -r")
    assert release == output(system, "ls /lib/modules")
    assert "cloud" not in release
    assert output(system, "cat /proc/1/comm; systemctl is-active multi-user.target").split() == [
        "systemd",
        "active",
    ]
    assert "dummy0" in output(system, "modprobe dummy numdummies=1; ip link")


def test_the_stock_kernel_mounts_layers_through_loop_devices(inner_node):
    assert output(inner_node, "uname -r").startswith("6.1.")
    output(
        inner_node,
        "mkdir /view; mount.dsec base/tree:1 /view; cmp /{view,tree}/data",
    )
    status = json.loads(output(inner_node, "dsecfsd status --json; umount /view"))
    assert [layer["driver"] for layer in status["layers"]] == ["loop"]


def test_the_stock_kernel_runs_a_container(inner_node):
    output(inner_node, "dsec run base/tree:1 -- busybox cat /data | cmp - /tree/data")


def test_the_stock_kernel_enforces_an_allowlist(inner_node):
    output(
        inner_node,
        """ip link set lo up; ip address add 10.9.0.1/32 dev lo; ip address add 10.9.0.2/32 dev lo
        busybox nc -ll -p 7 -e echo hello </dev/null >/dev/null 2>&1 &
        until busybox nc 10.9.0.2 7 </dev/null; do sleep 0.1; done""",
    )
    sandbox = output(inner_node, "dsec create --allow tcp:10.9.0.1:7 base/tree:1").strip()
    connect = f"dsec exec {sandbox} -- busybox nc"
    assert "Connection refused" in inner_node.exec(f"{connect} 10.9.0.2 7").stderr
    assert output(inner_node, f"{connect} 10.9.0.1 7; dsec rm {sandbox}") == "hello\n"


def test_limits_pauses_and_restarts_work_on_pure_cgroup_v2(inner_node):
    assert output(inner_node, "stat -fc %T /sys/fs/cgroup") == "cgroup2fs\n"
    sandbox = output(inner_node, "dsec create --memory 32M --pids 16 base/tree:1").strip()

    def run(script):
        return inner_node.exec(["dsec", "exec", sandbox, "--", "sh", "-c", script])

    assert run("echo kept >/file; sleep 1000 >/dev/null 2>&1 &").ok
    hog = run("dd if=/dev/zero of=/dev/null bs=100M count=1")
    assert (hog.exit_code, "memory" in hog.stderr) == (137, True)
    output(inner_node, f"dsec pause {sandbox}; systemctl restart dsec")
    assert run("cat /file; pidof sleep >/dev/null && echo alive").stdout == "kept\nalive\n"
    assert "can't fork" in run("for i in $(seq 20); do sleep 3 & done").stderr
    output(inner_node, f"dsec commit {sandbox} snapshot/inner:1; dsec rm {sandbox}")
    assert "file" in output(inner_node, "mkdsec-layer ls snapshot/inner:1").split()


def test_a_pause_keeps_the_whole_system(system):
    uptime = float(output(system, "cut -d' ' -f1 /proc/uptime"))
    system.pause()
    assert float(output(system, "cut -d' ' -f1 /proc/uptime")) > uptime
    assert output(system, "systemctl is-active systemd-journald") == "active\n"


def test_mounts_and_sandboxes_outlive_a_restart_of_the_daemon(inner_node):
    output(
        inner_node,
        """for name in kernel fuse sandbox; do
          head -c 100000 /dev/urandom | tee /$name.data >/tree/unread
          mkdsec-layer build base/$name:1 /tree
        done
        mkdir /kernel /fuse
        mount.dsec base/kernel:1 /kernel; mount.dsec base/fuse:1 /fuse -o driver=fuse""",
    )
    sandbox = output(inner_node, "dsec create base/sandbox:1").strip()
    holder = "systemctl show --value -p MainPID dsecfsd"
    before = output(inner_node, holder)
    output(inner_node, "systemctl restart dsecfsd; cmp /kernel/unread /kernel.data")
    assert output(inner_node, holder) != before
    output(
        inner_node,
        f"""kill -KILL $({holder}); cmp /fuse/unread /fuse.data; systemctl start dsec
        dsec exec {sandbox} -- busybox cat /unread | cmp - /sandbox.data
        dsec rm {sandbox}; umount /kernel /fuse""",
    )
    assert json.loads(output(inner_node, "dsecfsd status --json"))["mounts"] == []
