"""What the node's kernel says of its VMs."""

import contextlib
import re
from pathlib import Path


def _processes(name, wanted):
    """The directories of the processes whose file `name` has the text `wanted`."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if wanted in (process / name).read_text():
                found.append(process)
    return found


def emulators(node):
    mounted = set(_processes("mountinfo", f"{node.directory.name}/root/server/vms/"))
    return sorted(mounted & set(_processes("comm", "qemu-system")))


def nodes_cgroup(process):
    return re.search(r"^0::.*/(dsec-\w{8})/", (process / "cgroup").read_text(), re.MULTILINE)[1]


def processes_in(cgroup):
    return _processes("cgroup", cgroup)


def processes_with(argument):
    return _processes("cmdline", argument)


def status(process):
    lines = (process / "status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def memory(process, field):
    """In MiB. `field` is one such as RssAnon."""
    return int(status(process)[field].split()[0]) >> 10
