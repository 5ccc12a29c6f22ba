"""What programs find around them: their limits, their host's name, and the like."""

import ctypes
import os

import pytest

import dsec
from support.helpers import output, start_when_ready

# As runtimes find it, on either version of cgroups.
LIMIT = """own=$(sed -n 's/^0:://p' /proc/self/cgroup); cd /sys/fs/cgroup
if [ -e memory ]; then cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us
else cat .$own/memory.max; cut -d ' ' -f 1 .$own/cpu.max; fi"""


def test_programs_see_their_limits(create):
    assert output(create(memory="256M", cpus=0.5), LIMIT).split() == [str(256 << 20), "50000"]


@pytest.mark.contained
def test_the_cgroup_is_read_only(sandbox):
    script = "cd /sys/fs/cgroup; for at in . memory; do mkdir $at/mine || echo 1 >$at/cgroup.procs"
    assert sandbox.exec(script + " && exit 0; done; exit 1").exit_code == 1


def test_dockers_options(create):
    sandbox = create(
        hostname="box.test",
        shm_size="200M",
        ulimits={"nofile": (300, 400), "core": -1, "stack": 1 << 20},
        add_hosts={"db": "10.0.0.5", "six": "fd00::5"},
    )
    script = """hostname; cat /etc/hostname; echo $HOSTNAME; grep -E 'db|six' /etc/hosts
        echo $(($(stat -fc '%b * %S' /dev/shm) >> 20))
        ulimit -Sn; ulimit -Hn; ulimit -c; ulimit -s"""
    assert output(sandbox, script).split() == [
        *["box.test"] * 3,
        *("10.0.0.5", "db", "fd00::5", "six"),
        *("200", "300", "400", "unlimited", "1024"),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hostname": "a b"}, "no hostname"),
        ({"shm_size": 0}, "cannot be 0"),
        ({"ulimits": {"files": 1}}, "no ulimit 'files'"),
        ({"ulimits": {"nofile": (2, 1)}}, "above the hard"),
        ({"ulimits": {"nofile": -1}}, "at most"),
        ({"add_hosts": ["db=10.0.0.5\n6.6.6.6 bank"]}, "NAME=ADDRESS"),
    ],
)
def test_a_wrong_option_is_refused(client, images, backend, options, cause):
    with pytest.raises(dsec.InvalidRequestError, match=cause):
        client.create(images.busybox, backend=backend, **options)


@pytest.mark.stateful
def test_a_fork_keeps_its_hosts_and_its_name(create):
    parent = create()
    script = "hostname; cat /etc/hosts /etc/resolv.conf"
    output(parent, "echo 10.1.1.1 mine >>/etc/hosts; echo nameserver 10.1.1.2 >/etc/resolv.conf")
    before = output(parent, script)
    parent.pause()
    assert output(parent.fork()[0], script) == before


# These two count for each of the host's users.
HOARD = """
import ctypes, os, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (8000, 8000))
count = 0
while count < 3000 and ctypes.CDLL(None).inotify_init() >= 0:
    count += 1
pipes = [os.pipe() for _ in range(1500)]
print(count, "ready", flush=True)
sys.stdin.read()
"""
USE = """
import ctypes, fcntl, os
print(ctypes.CDLL(None).inotify_init() >= 0, fcntl.fcntl(os.pipe()[0], fcntl.F_GETPIPE_SZ))
"""


def test_a_sandbox_cannot_use_up_the_kernels_quotas_for_others(create, images, debian):
    hoarder = start_when_ready(create(images.debian), ["python3", "-c", HOARD])
    assert output(debian, ["python3", "-c", USE]) == "True 65536\n"
    os.close(ctypes.CDLL(None).inotify_init())
    hoarder.kill()
