"""Network namespaces. Each call moves only its own thread, and so what that starts."""

import contextlib
import ctypes
import os
import subprocess

OWN_NAMESPACE = "/proc/thread-self/ns/net"
_CLONE_NEWNET = 0x40000000


def _call(function, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function} failed")


def path_of(namespace):
    """For another process, given the open file."""
    return f"/proc/{os.getpid()}/fd/{namespace.fileno()}"


@contextlib.contextmanager
def _visiting(*call):
    with open(OWN_NAMESPACE, "rb") as home:
        _call(*call)
        try:
            yield path_of(home)
        finally:
            _call("setns", home.fileno(), _CLONE_NEWNET)


def new_namespace():
    """Gives a path to the namespace that it left."""
    return _visiting("unshare", _CLONE_NEWNET)


def leave_the_machines_network():
    """For good. Only loopback is left, so call it before any thread starts."""
    _call("unshare", _CLONE_NEWNET)
    ip("link set lo up")


def inside(namespace):
    return _visiting("setns", namespace.fileno(), _CLONE_NEWNET)


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)
