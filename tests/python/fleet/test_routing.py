"""Any node answers for all."""

import json
import os
import socket

import httpx
import pytest

import dsec
from support.api import Api, assert_refused
from support.helpers import connect_when_listening, ids, output, receive_all, unique


def test_all_that_a_sandbox_does_works_through_another_node(trio, tmp_path):
    made = trio.create_on("b")
    assert (made.id.split("-", 1)[1], made.info.node) == ("b", "b")
    sandbox = trio.client("a").get(made.id)
    assert output(sandbox, "cat; echo $A", stdin="in ", env={"A": "1"}) == "in 1\n"
    large = os.urandom(5 << 20)
    sandbox.write_file("/tmp/large", large)
    assert sandbox.read_file("/tmp/large") == large
    sandbox.download("/tmp", tmp_path)
    sandbox.upload(tmp_path, "/again")
    assert sandbox.exec("cmp /tmp/large /again/large").ok
    with sandbox.stream(["cat"], open_stdin=True) as stream:
        stream.command.write("before the end")
        assert stream.read().text == "before the end"
        stream.command.close_stdin()
        assert stream.result().ok

    sandbox.start(["probe", "echo", "80"])
    with connect_when_listening(sandbox, 80) as connection:
        connection.sendall(b"ping")
        connection.shutdown(socket.SHUT_WR)
        assert receive_all(connection) == b"hello\npingbye\n"
    with pytest.raises(dsec.NotFoundError, match="absent"):
        sandbox.read_file("/absent")
    assert sandbox.fork()[0].info.node == "b"
    sandbox.remove()
    assert trio.client("c").log(made.id)[-1]["type"] == "removed"
    with pytest.raises(dsec.NotFoundError, match=made.id):
        sandbox.refresh()


def test_listing_and_jobs_span_the_fleet(trio, images):
    job = {"job": "17"}
    made = [trio.create_on(name, labels=job) for name in "cab"]
    other = trio.create_on("a")
    client = trio.client("b")
    assert (ids(client.list(job)), client.list().unanswered) == (ids(made), {})
    assert ids(client.list(node="a")) == [made[1].id, other.id]
    assert client.get(key=made[0].info.key).id == made[0].id
    assert set(client.pause_job(job).done) == set(ids(made))
    assert [each.info.state for each in client.list()] == ["paused"] * 3 + ["running"]
    client.resume_job(job)
    assert {each.info.state for each in client.list()} == {"running"}
    assert len(client.remove_job(job).done) == 3
    assert ids(client.list()) == [other.id]
    assert client.call(images.busybox, "echo hi").stdout == "hi\n"


def test_the_sdk_and_the_command_line_fail_over(trio):
    sandbox_id = trio.create_on("c").id
    client = trio.client("a", "b", retry_for=0)
    sandbox = client.get(sandbox_id)
    urls = f"{trio['a'].url},{trio['b'].url}"
    trio["a"].stop(kill=True)
    assert output(sandbox, "echo on") == "on\n"
    assert client.url == trio["b"].url
    assert trio["c"].run("dsec", "exec", "--url", urls, sandbox_id, "--", "echo", "on") == "on\n"


def test_dsec_nodes_shows_each(trio):
    trio.create_on("b")
    trio["a"].run("dsec", "drain", "c")
    rows = [line.split() for line in trio["a"].run("dsec", "nodes").splitlines()[1:]]
    assert [row[:4] for row in rows] == [
        ["a", "ready", "local", "0/4096"],
        ["b", "ready", "local", "1/4096"],
        ["c", "drained", "local", "0/4096"],
    ]
    listed = json.loads(trio["b"].run("dsec", "nodes", "--json"))
    assert [node["url"] for node in listed] == [trio[name].url for name in "abc"]


def test_sandboxes_from_before_the_fleet_stay_in_reach(fleet, images):
    fleet.add("old", etcd="")
    key = unique()
    early = fleet.client().create(images.busybox, key=key)
    early.write_file("/kept", "kept")
    fleet["old"].configure(**fleet["old"].settings | {"etcd": fleet.etcd.url})
    fleet["old"].restart()
    client = fleet.add("new").settle().client("new")
    assert client.get(early.id).read_file("/kept") == b"kept"
    assert client.create(images.busybox, key=key).id == early.id


def test_bad_requests_are_refused_as_on_one_node(trio, images):
    sandbox = trio.create_on("b")
    with Api(trio["a"]) as api:
        for request, status, cause in (
            ({"environment": images.busybox, "colour": 1}, 400, "colour"),
            ({"environment": images.busybox, "backend": "jail"}, 400, "backend 'jail'"),
            ({"environment": "base/absent:1"}, 404, "base/absent:1"),
            ({"environment": images.busybox, "limits": {"memory_bytes": 1 << 55}}, 400, "memory"),
        ):
            assert_refused(api.post("/v1/sandboxes", json=request), status, cause)
        assert_refused(api.post("/v1/sandboxes", content="{"), 400, "malformed")
        assert_refused(api.post(f"/v1/sandboxes/{sandbox.id}/commands", content="["), 400, "JSON")
        assert_refused(api.post("/v1/jobs/pause", json={}), 400, "label")
        assert_refused(api.get("/v1/sandboxes?node=z"), 404, "no node z")
        assert_refused(api.put("/v1/nodes/z/drain"), 404, "no node z")
        for absent in ("nonsense", "0" * 16, "0" * 16 + "-b"):
            assert_refused(api.get(f"/v1/sandboxes/{absent}"), 404, absent)
        assert_refused(api.get(f"/v1/sandboxes/{'0' * 16}-z"), 410, "node z")
        assert_refused(
            api.get("/v1/node", headers={"DSec-Protocol": "3"}), 400, "protocol 2.*not 3"
        )
        assert api.get("/v1/sandboxes").json()["unanswered"] == []
    stranger = httpx.post(
        trio["a"].url + "/fleet/report", headers={"DSec-Protocol": "1"}, trust_env=False
    )
    assert stranger.status_code == 401
