"""A small internet with no route out: a node, and a world at the other end of its only link."""

import contextlib
import socket
import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.namespaces import OWN_NAMESPACE, ip, new_namespace

NODE = "203.0.113.1"
PUBLIC = "198.51.100.7"
OTHER_PUBLIC = "198.51.100.8"
PUBLIC6 = "2001:db8:2::7"
PRIVATE = "10.0.0.5"
LINK_LOCAL = "169.254.77.7"
RESOLVER = "10.0.0.53"
# Every address of the node and of the world answers here.
ECHO = 7


def _link(name, host):
    # The kernel's own link-local address is unusable for a second or two.
    ip(
        "link set lo up",
        f"link set {name} up",
        f"address add 203.0.113.{host}/24 dev {name}",
        f"address add 2001:db8:1::{host}/64 dev {name} nodad",
        f"address add fe80::{host}/64 dev {name} nodad",
    )


class _EchoServer(socketserver.ThreadingTCPServer):
    """Says `hello`, and then repeats what it hears."""

    address_family = socket.AF_INET6
    daemon_threads = True

    def __init__(self):
        super().__init__(("::", ECHO), None)

    def finish_request(self, client, _):
        # nc reads nothing while its write waits, so this side must read on while its own does.
        with contextlib.suppress(OSError), ThreadPoolExecutor(1) as sender:
            client.sendall(b"hello\n")
            while data := client.recv(1 << 16):
                sender.submit(client.sendall, data)


class _Resolver(socketserver.UDPServer):
    """A mock of DNS, in which every name is PUBLIC."""

    def __init__(self):
        super().__init__((RESOLVER, 53), None)
        self.queries = []

    def finish_request(self, request, client):
        query, sock = request
        self.queries.append(query)
        question = query[12 : query.index(0, 12) + 5]
        is_for_ipv4 = question.endswith(b"\0\1\0\1")
        header = query[:2] + b"\x81\x80\0\1\0" + bytes([is_for_ipv4]) + bytes(4)
        answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(PUBLIC)
        sock.sendto(header + question + (answer if is_for_ipv4 else b""), client)


@contextlib.contextmanager
def as_node(directory):
    """This thread is on the node during the block. Gives the queries that the resolver has had."""
    with new_namespace(), contextlib.ExitStack() as stack:

        def serve(server):
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return server

        # Its servers keep the world alive.
        with new_namespace() as node:
            ip(f"link add downlink type veth peer name uplink netns {node}")
            _link("downlink", 2)
            for address in PUBLIC, OTHER_PUBLIC, PUBLIC6, PRIVATE, LINK_LOCAL, RESOLVER:
                ip(f"address add {address} dev lo")
            serve(_EchoServer())
            resolver = serve(_Resolver())
        _link("uplink", 1)
        ip("route add default via 203.0.113.2", "route add default via 2001:db8:1::2")
        serve(_EchoServer())

        # The tests have a mount namespace of their own.
        (directory / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
        subprocess.run(
            ["mount", "--bind", directory / "resolv.conf", "/etc/resolv.conf"], check=True
        )
        stack.callback(subprocess.run, ["umount", "/etc/resolv.conf"], check=True)
        yield resolver.queries


def slirp_processes():
    """The ids of those on this node."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_here = (process / "ns/net").samefile(OWN_NAMESPACE)
            if is_here and b"slirp4netns" in (process / "cmdline").read_bytes().split(b"\0")[0]:
                found.add(process.name)
    return found
