"""Choosing between KVM and TCG, and what TCG must get right.

/dev/null stands in for a KVM that opens and runs no guest.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.helpers import output
from support.node import GUESTS

KVM = Path("/dev/kvm")


@pytest.fixture
def broken_kvm(scratch):
    """Only in the tests' mount namespace. Gives the words that should explain the choice."""
    if not KVM.exists():
        yield "/dev/kvm cannot be opened"
        return
    subprocess.run(["mount", "--bind", "/dev/null", KVM], check=True)
    yield "a trial boot with KVM failed"
    subprocess.run(["umount", KVM], check=True)


@pytest.mark.slow
def test_a_failed_trial_leads_to_tcg_and_says_why(broken_kvm, make_node, images, tmp_path):
    # Other nodes must not remember this trial.
    guests = shutil.copytree(GUESTS, tmp_path / "guest", ignore=shutil.ignore_patterns("kvm-trial"))
    node = make_node(guest_dir=guests, vm_accelerator="auto")
    sandbox = node.client().create(images.busybox, backend="microvm")
    assert (sandbox.info.accelerator, output(sandbox, "echo on")) == ("tcg", "on\n")
    assert f"VMs run with TCG, which is slow, since {broken_kvm}" in node.errors()


@pytest.mark.slow
def test_a_kernel_can_patch_code_that_another_core_runs(create):
    # Each write patches the scheduler, which the pipe keeps busy.
    script = """while :; do echo; done | cat >/dev/null &
        for i in $(seq 400); do echo $((i % 2)) >/proc/sys/kernel/sched_schedstats || exit; done
        kill $!; echo patched"""
    assert output(create(backend="vm", cpus=2), script) == "patched\n"
