"""Tokens and TLS."""

import asyncio
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from support.helpers import connect_when_listening, receive_all


def test_a_generated_token_is_secret_and_lasts(make_node, node):
    own = make_node()
    token = own.token
    assert len(token) >= 32
    assert token != node.token
    assert (own.root / "server/token").stat().st_mode & 0o077 == 0
    own.restart()
    assert dsec.Client(own.url, token).node().sandboxes == 0
    assert token not in own.errors()
    with pytest.raises(dsec.UnauthorizedError):
        dsec.Client(own.url, node.token).node()


def test_a_given_token_is_the_only_one(make_node):
    own = make_node()
    generated = own.token
    own.variables["DSEC_TOKEN"] = "chosen-by-the-operator"
    own.restart()
    assert dsec.Client(own.url, "chosen-by-the-operator").list() == []
    with pytest.raises(dsec.UnauthorizedError):
        dsec.Client(own.url, generated).list()


@pytest.fixture
def secure(make_node, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1"""
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True)
    return make_node(tls_certificate=certificate, tls_key=key, ca_file=certificate)


def test_tls_needs_a_trusted_certificate(secure, monkeypatch):
    assert secure.url.startswith("https://")
    with pytest.raises(dsec.ConfigurationError, match="DSEC_CA_FILE"):
        dsec.Client(secure.url, secure.token).node()
    with pytest.raises(dsec.Error):
        dsec.Client(secure.url.replace("https", "http"), secure.token, retry_for=0).node()
    monkeypatch.setenv("DSEC_CA_FILE", str(secure.ca_file))
    assert dsec.Client(secure.url, secure.token).list() == []

    async def list_sandboxes():
        async with dsec.AsyncClient(secure.url, secure.token) as client:
            return await client.list()

    assert asyncio.run(list_sandboxes()) == []


def test_tls_carries_streams_files_and_ports(secure, images):
    sandbox, data = secure.client().create(images.busybox), os.urandom(3_000_000)
    sandbox.write_file("/data", data)
    assert b"".join(piece.data for piece in sandbox.stream(["cat", "/data"])) == data
    sandbox.start(["probe", "echo", "80"])
    with connect_when_listening(sandbox, 80) as connection, ThreadPoolExecutor() as pool:
        answer = pool.submit(receive_all, connection)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert answer.result() == b"hello\n" + data + b"bye\n"
