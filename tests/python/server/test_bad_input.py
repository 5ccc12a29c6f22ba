"""Bad input gets a 4xx with the cause, changes nothing, and the server goes on."""

import io
import re
import socket
import tarfile

import httpx
import pytest

from support.api import OPERATIONS, assert_refused
from support.helpers import ids, receive_all


@pytest.fixture(autouse=True)
def _nothing_changes(client, sandbox):
    before = ids(client.list()), len(sandbox.commands())
    yield
    assert (ids(client.list()), len(sandbox.commands())) == before
    assert sandbox.exec(["true"]).ok


def concrete(path, sandbox_id):
    values = {"id": sandbox_id, "number": 1, "name": "a", "port": 80, "action": "remove"}
    return path.format(**values) + ("?path=/a" if path.endswith(("file", "directory")) else "")


def cases(*rows):
    return [pytest.param(*row, id=re.sub(r"\W+", "_", ascii(row))[1:50]) for row in rows]


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer", "Bearer {}x", "Basic {}", "{}"])
def test_every_route_needs_the_token(api, node, sandbox, header):
    del api.headers["Authorization"]
    headers = {} if header is None else {"Authorization": header.format(node.token)}
    for method, path in OPERATIONS:
        response = api.request(method, concrete(path, sandbox.id), headers=headers)
        assert_refused(response, 401, "(?i)token")
        assert node.token not in response.text


@pytest.mark.parametrize("unknown", ["0123456789ab", "..%2F..%2Fserver%2Ftoken", "%FF%0A"])
def test_every_route_refuses_an_unknown_id(api, unknown):
    bodies = {"commit": {"name": "snapshot/a:1"}, "signal": {"signal": 9}}
    for method, path in OPERATIONS:
        if "{id}" in path:
            body = bodies.get(path.split("/")[-1], {}) if method in ("POST", "PUT") else None
            response = api.request(method, concrete(path, unknown), json=body)
            assert_refused(response, 404, "sandbox")


@pytest.mark.parametrize(
    ("body", "cause"),
    cases(
        (b"", "JSON|environment"),
        (b"{", "JSON"),
        (b"{} {}", "JSON"),
        (b'{"environment": "\xff"}', "JSON"),
        (b'{"ttl_seconds": 1e999}', "JSON"),
        (b"[]", "object"),
        (b"{}", "environment"),
        (b"[" * 1_000_000, "JSON"),
        (b'{"env":' + b"[" * 200_000 + b"]" * 200_000 + b"}", "."),
    ),
)
def test_malformed_json(api, body, cause):
    assert_refused(api.post("/v1/sandboxes", content=body), 400, cause)


@pytest.mark.parametrize(
    ("fields", "cause"),
    cases(
        ({"colour": "red"}, "colour"),
        ({"limits": {"memory": 1}}, "memory"),
        ({"environment": 7}, "environment"),
        ({"environment": "Not A Name"}, "Not A Name"),
        ({"backend": "abacus"}, "abacus"),
        ({"cpu_class": "fast"}, "fast"),
        ({"network": "all"}, "all"),
        ({"labels": ["a"]}, "labels"),
        ({"labels": {"a": 1}}, "labels"),
        ({"key": "k" * 257}, "key"),
        ({"limits": {"memory_bytes": -1}}, "memory"),
        ({"limits": {"memory_bytes": "2G"}}, "memory"),
        ({"limits": {"memory_bytes": 1}}, "memory"),
        ({"limits": {"disk_bytes": 1 << 70}}, "disk"),
        ({"limits": {"pids": 1.5}}, "pids"),
        ({"limits": {"cpus": -1}}, "cpus"),
        ({"ttl_seconds": -1}, "ttl"),
        ({"ttl_seconds": 1e300}, "ttl"),
        ({"shell": []}, "shell"),
        ({"record_profile": "yes"}, "record_profile"),
    ),
)
def test_a_bad_sandbox(api, images, fields, cause):
    response = api.post("/v1/sandboxes", json={"environment": images.busybox} | fields)
    assert_refused(response, 400, cause)


@pytest.mark.parametrize(
    ("fields", "cause"),
    cases(
        ({"comand": "true"}, "comand"),
        ({"command": 7}, "command"),
        ({"command": ["echo", 7]}, "command"),
        ({"command": None}, "command"),
        ({"command": ["echo", "a\0b"]}, "NUL"),
        ({"env": {"A=B": "c"}}, "A=B"),
        ({"workdir": "relative"}, "relative"),
        ({"timeout_seconds": "5s"}, "timeout"),
        ({"timeout_seconds": -1}, "timeout"),
        ({"stdin_base64": "***"}, "base64"),
        ({"output_bytes": -1}, "output"),
        ({"files": [{"data": "x"}]}, "path"),
        ({"files": [{"path": "/a", "owner": 0}]}, "owner"),
        ({"reply": "later"}, "later"),
        ({"terminal": {"rows": 65536}}, "rows"),
        ({"session": "a", "terminal": {}}, "session"),
    ),
)
def test_a_bad_command(api, sandbox, fields, cause):
    response = api.post(f"/v1/sandboxes/{sandbox.id}/commands", json={"command": "true"} | fields)
    assert_refused(response, 400, cause)


@pytest.mark.parametrize(
    ("request_line", "body", "status", "cause"),
    cases(
        ("GET /v2/sandboxes", None, 404, "/v2/sandboxes"),
        ("PATCH /v1/sandboxes", None, 405, "PATCH"),
        ("GET /v1/sandboxes?label=no-value", None, 400, "label"),
        ("POST /v1/jobs/remove", {"labels": {}}, 400, "label"),
        ("POST /v1/calls", {"run": {}}, 400, "sandbox"),
        ("GET ~/commands/99999", None, 404, "99999"),
        ("GET ~/commands/1?wait=soon", None, 400, "wait|soon"),
        ("GET ~/commands/1?resume=maybe", None, 400, "resume"),
        ("GET ~/commands/1/output?stdout=-1", None, 400, "stdout|-1"),
        ("POST ~/commands/1/signal", {"signal": 65}, 400, "signal"),
        ("GET ~/file", None, 400, "path"),
        ("GET ~/file?path=/etc/passwd%00x", None, 400, "NUL"),
        ("PUT ~/file?path=/tmp/a&mode=999", None, 400, "mode"),
        ("PUT ~/file?path=/etc", None, 409, "/etc"),
        ("GET ~/directory?path=/etc/passwd", None, 409, "/etc/passwd"),
        ("GET ~/ports/80", None, 400, "(?i)upgrade"),
        ("POST ~/fork", {"count": 1025}, 400, "count"),
        ("POST ~/commit", {"name": "nonsense"}, 400, "nonsense"),
        ("POST ~/commit", {"name": "snapshot/a:1", "only": []}, 400, "at least one path"),
        ("POST ~/commit", {"name": "snapshot/a:1", "only": ["relative"]}, 400, "relative"),
        ("POST ~/commit", {"name": "snapshot/a:1", "only": ["/a" * 2000] * 1000}, 400, "only"),
    ),
)
def test_a_bad_request(api, sandbox, request_line, body, status, cause):
    method, path = request_line.replace("~", f"/v1/sandboxes/{sandbox.id}").split()
    assert_refused(api.request(method, path, json=body), status, cause)


def test_a_bad_archive(api, sandbox):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        member = tarfile.TarInfo("large")
        member.size = 5000
        tar.addfile(member, io.BytesIO(bytes(5000)))
    for content in (b"no tar " * 1000, archive.getvalue()[:2000]):
        response = api.put(f"/v1/sandboxes/{sandbox.id}/directory?path=/tmp/bad", content=content)
        assert_refused(response, 400, "(?i)tar|archive")


def test_an_oversized_request(api):
    large = b" " * ((64 << 20) + 1)
    assert_refused(api.post("/v1/sandboxes", content=large), 413, "64")
    assert_refused(api.post("/v1/sandboxes", content=iter([large])), 413, "64")
    assert_refused(api.get("/v1/node", headers={"Padding": "x" * 70_000}), 431, "64")


@pytest.mark.parametrize(
    "garbage",
    [
        b"\x16\x03\x01\x02\x00\x01 is how TLS begins\r\n\r\n",
        b"GET /v1/node HTTP/1.1\r\nno colon\r\n\r\n",
        b"POST /v1/sandboxes HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
    ],
)
def test_what_is_not_http(node, garbage):
    url = httpx.URL(node.url)
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(garbage)
        assert receive_all(connection).startswith(b"HTTP/1.1 400 ")


def test_a_body_that_is_shorter_than_it_says(node):
    url = httpx.URL(node.url)
    head = f"POST /v1/sandboxes HTTP/1.1\r\nAuthorization: Bearer {node.token}\r\n"
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(f"{head}Content-Length: 9\r\n\r\n{{}}".encode())
        connection.shutdown(socket.SHUT_WR)
        answer = receive_all(connection)
    assert answer.startswith(b"HTTP/1.1 400 ")
    assert b"middle of a message" in answer
