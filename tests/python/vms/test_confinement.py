"""What QEMU could do if a guest took it over."""

import os
import subprocess
from pathlib import Path

import pytest

from support.hosts import emulators, nodes_cgroup, status


@pytest.mark.parametrize(
    ("cpu_class", "policy"), [("best-effort", os.SCHED_IDLE), ("latency", os.SCHED_OTHER)]
)
def test_qemu_is_confined(create, node, cpu_class, policy):
    earlier = set(emulators(node))
    sandbox = create(cpu_class=cpu_class)
    assert sandbox.info.accelerator in ("kvm", "tcg")
    (qemu,) = set(emulators(node)) - earlier

    facts = status(qemu)
    (user,) = set(facts["Uid"].split())
    assert int(user) > 1 << 30
    assert set(facts["Gid"].split()) == {str(1 << 30)}
    assert (int(facts["CapPrm"], 16), facts["NoNewPrivs"]) == (0, "1")
    # A container's, the template's, and QEMU's own.
    assert facts["Seccomp_filters"] == str(int(status(Path("/proc/self"))["Seccomp_filters"]) + 3)
    for kind in ("user", "mnt", "pid", "net", "ipc"):
        assert (qemu / "ns" / kind).readlink() != Path("/proc/self/ns", kind).readlink()
    assert nodes_cgroup(qemu)
    assert {os.sched_getscheduler(int(task.name)) for task in (qemu / "task").iterdir()} == {policy}
    assert not (qemu / "root" / node.root.relative_to("/")).exists()
    mounts = [line.split() for line in (qemu / "mounts").read_text().splitlines()]
    writable = {place for _, place, kind, options, *_ in mounts if options.startswith("rw")}
    assert {place for place in writable if place.startswith(("/vm", "/usr"))} <= {
        "/vm/disk",
        "/vm/anchor",
    }


def test_the_node_never_mounts_a_guests_disk(create, node):
    create().commit(f"snapshot/t{os.urandom(6).hex()}:1")
    backing = subprocess.check_output(["losetup", "--list", "--output", "BACK-FILE"], text=True)
    assert str(node.root / "server/vms") not in backing
