"""Cgroups for a node's `cgroup` setting."""

import contextlib
import os
import re
from pathlib import Path

from support.helpers import unique

_TOP = Path("/sys/fs/cgroup")


def remove_own_cgroups(name):
    """Removes the tree of that name beneath our own cgroup, in every hierarchy."""
    for own in set(re.findall(r"^\d+:.*:/(.*)$", Path("/proc/self/cgroup").read_text(), re.M)):
        for hierarchy in [_TOP, *_TOP.glob("*/")]:
            for directory, _, _ in os.walk(hierarchy / own / name, topdown=False):
                os.rmdir(directory)


@contextlib.contextmanager
def new_cgroup():
    """One beneath our own. Gives its name, and its directory in each hierarchy that a node uses."""
    name, directories = unique("test-"), []
    for kinds, own in re.findall(r"^\d+:(.*):/(.*)$", Path("/proc/self/cgroup").read_text(), re.M):
        if {"", "memory", "cpu", "pids"} & set(kinds.split(",")):
            hierarchy = _TOP if (_TOP / "cgroup.procs").exists() else _TOP / (kinds or "unified")
            directories.append(hierarchy / own.removesuffix("dsec-host") / name)
    with contextlib.ExitStack() as stack:
        for directory in directories:
            directory.mkdir()
            stack.callback(directory.rmdir)
        yield name, directories
