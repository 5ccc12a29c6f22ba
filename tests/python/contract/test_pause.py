"""Freezing a sandbox, and what resumes it."""

import os
import select
import time

import pytest

from support.helpers import connect_when_listening, eventually, ids, output, unique

pytestmark = pytest.mark.stateful


@pytest.mark.also_in_guests
def test_a_paused_sandbox_does_not_run(create):
    sandbox = create()
    sandbox.start(["probe", "echo", "80"])
    with connect_when_listening(sandbox, 80) as connection, connection.makefile("rb") as lines:
        assert lines.readline() == b"hello\n"
        sandbox.pause()
        assert sandbox.info.state == "paused"
        connection.sendall(b"anyone?\n")
        assert select.select([connection], [], [], 0.3)[0] == []
        sandbox.resume()
        assert sandbox.info.state == "running"
        assert lines.readline() == b"anyone?\n"


@pytest.mark.slow_in_guests
def test_using_it_resumes_it_and_describing_it_does_not(create, client, job, tmp_path):
    sandbox = create()
    output(sandbox, "A=kept", session="main")
    server = sandbox.start(["probe", "echo", "80"], open_stdin=True)
    connect_when_listening(sandbox, 80).close()
    uses = {
        "exec": lambda: sandbox.exec(["true"]),
        "write_file": lambda: sandbox.write_file("/tmp/a", "b"),
        "read_file": lambda: sandbox.read_file("/tmp/a"),
        "download": lambda: sandbox.download("/tmp", tmp_path),
        "connect": lambda: sandbox.connect(80).close(),
        "write": lambda: server.write("x"),
    }
    for name, use in uses.items():
        sandbox.pause()
        use()
        assert sandbox.refresh().state == "running", name

    sandbox.pause()
    sandbox.pause()
    assert server.poll() is None
    sandbox.log()
    sandbox.commands()
    sandbox.commit(f"snapshot/{unique('t')}:1")
    sandbox.fork()
    assert client.list(job)[0].info.state == "paused"
    assert output(sandbox, "echo $A", session="main") == "kept\n"


def test_a_commands_timeout_stops_meanwhile(create):
    sandbox, timeout, pause = create(), 0.5, 1.0
    while True:
        began = time.monotonic()
        command = sandbox.start(["sleep", "1000"], timeout=timeout)
        sandbox.pause()
        if time.monotonic() - began < timeout:
            break
        timeout *= 2
    time.sleep(pause)
    result = command.wait()
    elapsed = time.monotonic() - began
    assert result.outcome == "timeout"
    assert elapsed >= timeout + pause
    assert timeout <= result.duration_seconds <= elapsed - pause + 0.01


@pytest.mark.slow_in_guests
def test_the_time_to_live_stops_meanwhile(create, client, job):
    paused = create(ttl="4s")
    paused.pause()
    witness = create(ttl="4.2s")
    eventually(lambda: witness.id not in ids(client.list(job)))
    assert ids(client.list(job)) == [paused.id]


def test_its_memory_is_reclaimed(create, guest):
    sandbox = create()

    def share_in_memory():
        if guest:
            # Its kernel hides from a user namespace which pages it has.
            return int(output(sandbox, "grep ^Cached: /proc/meminfo").split()[1]) / (32 << 10)
        return float(output(sandbox, ["probe", "in-memory", "/cached"]))

    output(
        sandbox, "dd if=/dev/urandom of=/cached bs=1M count=32 conv=fsync && md5sum /cached >/sum"
    )
    # The kernel may drop a cached page at any time.
    eventually(lambda: output(sandbox, "md5sum /cached") and share_in_memory() > 0.9)
    sandbox.pause()
    assert share_in_memory() < 0.5
    assert sandbox.exec("md5sum -c /sum").ok


@pytest.mark.slow_in_guests
def test_a_job_is_paused_resumed_and_removed_as_one(create, client, job):
    first, second, _ = (create(labels={"job": name}) for name in "aab")
    labels = job | {"job": "a"}

    def states():
        return [sandbox.info.state for sandbox in client.list(job)]

    assert set(client.pause_job(labels).done) == {first.id, second.id}
    assert states() == ["paused", "paused", "running"]
    client.resume_job(labels)
    assert states() == ["running"] * 3
    client.pause_job(labels)
    client.remove_job(labels)
    assert states() == ["running"]


def test_gc_spares_what_it_has_not_read_yet(make_node, images, backend, tmp_path):
    store, content = tmp_path / "store", os.urandom(300_000)
    workspace = images.of_files("workspace", {"unread": content})
    node = make_node(store)
    node.run("dsec-sync", images.store, store, images.busybox, workspace)
    with node.client() as client:
        sandbox = client.create(f"{images.busybox},{workspace}", backend=backend)
        sandbox.pause()
        eventually((node.root / "holds/server").exists)
        node.run("mkdsec-layer", "rm", images.busybox, workspace)
        report = node.run("mkdsec-layer", "gc", "--grace", "0s")
        assert workspace in report
        assert sandbox.id in report
        assert sandbox.read_file("/unread") == content
