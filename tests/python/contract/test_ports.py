"""Reaching a server in a sandbox."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from support.helpers import connect_when_listening, receive_all

pytestmark = pytest.mark.stateful


def test_a_port_carries_bytes_both_ways_and_each_way_ends_alone(sandbox):
    server, data = sandbox.start(["probe", "echo", "7001"]), os.urandom(3_000_000)
    with connect_when_listening(sandbox, 7001) as connection, ThreadPoolExecutor() as pool:
        answer = pool.submit(receive_all, connection)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert answer.result() == b"hello\n" + data + b"bye\n"
    server.kill()


def test_a_port_is_the_sandboxs_own(sandbox, create):
    other = create()
    other.start(["probe", "echo", "7002"])
    connect_when_listening(other, 7002).close()
    with pytest.raises(dsec.ConflictError, match="7002"):
        sandbox.connect(7002)
    with socket.create_server(("127.0.0.1", 0)) as on_the_node, pytest.raises(dsec.ConflictError):
        sandbox.connect(on_the_node.getsockname()[1])


def test_removing_the_sandbox_ends_its_connections(create):
    sandbox = create()
    sandbox.start(["probe", "echo", "80"])
    with connect_when_listening(sandbox, 80) as connection:
        assert connection.recv(6, socket.MSG_WAITALL) == b"hello\n"
        sandbox.remove()
        assert receive_all(connection) == b""
