"""Draining a node, and taking sandboxes to another."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from support.api import Api
from support.helpers import eventually, output, read_through, records, start_when_ready
from support.node import PROGRAMS

CHANGES = "head -c 3000000 /dev/urandom >/data; chown 1000:29 /data; rm /bin/vi; md5sum /data >/sum"
CHECK = "md5sum -c /sum && test ! -e /bin/vi && stat -c %u:%g /data"


def holders(fleet, sandbox):
    return [name for name, node in fleet.nodes.items() if sandbox.id in node.own_ids()]


def test_a_drained_node_takes_no_new_work_also_after_a_restart(trio, images):
    resident = trio.create_on("b")
    trio["a"].run("dsec", "drain", "b")
    trio["b"].restart()
    client = trio.client("b")
    assert "b" not in {client.create(images.busybox).info.node for _ in range(12)}
    assert output(resident, "echo on") == "on\n"
    trio["c"].run("dsec", "drain", "--undo", "b")
    assert "b" in {client.create(images.busybox).info.node for _ in range(12)}


def test_a_container_keeps_its_disk_log_and_keys_and_loses_its_processes(trio, images):
    sandbox = trio.create_on("a", key="mover", labels={"job": "1"})
    output(sandbox, CHANGES)
    first = sandbox.exec("echo $RANDOM | tee -a /runs", key="turn-1")
    running = start_when_ready(sandbox, "echo ran >>/runs; echo ready; read _", key="turn-2")
    with pytest.raises(dsec.ConflictError, match="pause"):
        sandbox.move()
    sandbox.pause()
    before = sandbox.log()
    with Api(trio["c"]) as api:
        moved = api.post(f"/v1/sandboxes/{sandbox.id}/move", json={"node": "b"}).json()
        api.get(f"/v1/sandboxes/{sandbox.id}/log")
    assert (moved["node"], moved["state"], holders(trio, sandbox)) == ("b", "paused", ["b"])
    assert images.mkdsec_layer("list").count("snapshot/moving") == 0

    trio["b"].restart(kill=True)
    after = sandbox.log()
    assert after[: len(before)] == before
    assert [each["type"] for each in after[len(before) :]] == ["moving", "moved", "result"]
    assert (running.wait().outcome, "moved" in running.wait().message) == ("failure", True)
    assert sandbox.exec("echo $RANDOM | tee -a /runs", key="turn-1") == first
    assert sandbox.read_file("/runs").decode() == first.stdout + "ran\n"
    assert output(sandbox, CHECK).endswith("1000:29\n")

    # The node in its id is no longer needed.
    trio["a"].stop()
    eventually(lambda: trio.states("c")["a"] == "lost")
    client = trio.client("c")
    assert output(client.get(sandbox.id), "echo on") == "on\n"
    assert client.create(images.busybox, key="mover", labels={"job": "1"}).id == sandbox.id


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["microvm", "vm"])
def test_a_vm_keeps_its_processes_too(fleet, backend):
    fleet.add("a", "b").settle()
    sandbox = fleet.create_on("a", backend=backend, memory="256M")
    output(sandbox, CHANGES)
    running = start_when_ready(sandbox, "word=$RANDOM; echo ready $word; read _; echo $word")
    with ThreadPoolExecutor(1) as thread, running.stream() as stream:
        first = read_through(stream, "\n")
        rest = thread.submit(list, stream)
        sandbox.pause()
        sandbox.move()
        assert (sandbox.info.node, holders(fleet, sandbox)) == ("b", ["b"])
        running.write("\n")
        assert first == "ready " + "".join(piece.text for piece in rest.result())
    assert running.wait().ok
    assert output(sandbox, CHECK).endswith("1000:29\n")
    assert records(sandbox.log(), "moved")[0]["kept_processes"]


def test_it_can_move_on_and_back(trio):
    sandbox = trio.create_on("a")
    views = [trio.client(name).get(sandbox.id) for name in "abc"]
    for name in "bcab":
        sandbox.pause()
        sandbox.move(name)
        assert [view.refresh().node for view in views] == [name] * 3
        output(sandbox, f"printf {name} >>/way")
    assert sandbox.read_file("/way") == b"bcab"
    sandbox.remove()
    assert [view.log()[-1]["type"] for view in views] == ["removed"] * 3


def test_drain_moves_what_is_paused_and_names_the_rest(trio):
    paused, running = trio.create_on("a"), trio.create_on("a")
    calls = trio.create_on("a", backend="fncall")
    first = calls.exec("echo $RANDOM", key="call")
    paused.pause()
    command = [PROGRAMS / "dsec", "drain", "--move", "a"]
    done = subprocess.run(command, env=trio["b"].variables, capture_output=True, text=True)
    assert (done.returncode, "not paused, 1 in all" in done.stderr) == (1, True)
    assert {line.split()[0] for line in done.stdout.splitlines()} == {paused.id, calls.id}
    assert trio["a"].own_ids() == {running.id}
    assert calls.exec("echo $RANDOM", key="call") == first
    running.pause()
    # The source refuses if it has heard of the drain by now. If not, the target does.
    with pytest.raises(dsec.UnavailableError, match=r"node a(: the node)? is drained"):
        trio.client(retry_for=0).get(paused.id).move("a")
    assert trio["b"].run("dsec", "move", "--to", "c", running.id) == f"{running.id} c\n"
    assert trio["b"].run("dsec", "ps", "--key", running.info.key).split()[-1] == "c"


def test_a_move_that_fails_leaves_it_where_it_was(fleet, images, tmp_path):
    fleet.add("a").add("full", max_sandboxes=0).add("apart", store=tmp_path).settle()
    sandbox = fleet.client("a", retry_for=0).get(fleet.create_on("a").id)
    output(sandbox, CHANGES)
    sandbox.pause()
    for node, error, cause in (
        ("full", dsec.UnavailableError, "max_sandboxes"),
        ("apart", dsec.ServerError, "is not in store"),
        ("absent", dsec.NotFoundError, "no node absent"),
    ):
        with pytest.raises(error, match=cause):
            sandbox.move(node)
    fleet["a"].restart(kill=True)
    assert holders(fleet, sandbox) == ["a"]
    assert output(sandbox, CHECK).endswith("1000:29\n")
    assert len(records(sandbox.log(), "stayed")) == 2


@pytest.mark.parametrize("victim", ["a", "b"])
def test_a_kill_in_the_middle_leaves_it_on_exactly_one_node(fleet, victim):
    fleet.add("a", "b", lease="60s").settle()
    sandbox = fleet.client("a", retry_for=0).get(fleet.create_on("a").id)
    output(sandbox, CHANGES)
    sandbox.pause()
    # The request waits in the target's socket.
    os.kill(fleet["b"].pid, signal.SIGSTOP)
    with ThreadPoolExecutor(1) as thread:
        move = thread.submit(sandbox.move, "b")
        eventually(lambda: fleet.states("a")["b"] == "unreachable")
        with pytest.raises(dsec.UnavailableError, match="is moving to node b"):
            sandbox.exec(["true"])
        fleet[victim].stop(kill=True)
        with pytest.raises(dsec.ConnectionLostError):
            move.result()
    if victim == "a":
        os.kill(fleet["b"].pid, signal.SIGCONT)
    fleet[victim].start()
    assert output(fleet.client().get(sandbox.id), CHECK).endswith("1000:29\n")
    eventually(lambda: len(holders(fleet, sandbox)) == 1)


def test_it_waits_for_a_lost_target_until_it_is_taken_back(fleet):
    fleet.add("a", "b").settle()
    sandbox = fleet.client("a", retry_for=0).get(fleet.create_on("a").id)
    output(sandbox, CHANGES)
    sandbox.pause()
    os.kill(fleet["b"].pid, signal.SIGSTOP)
    with pytest.raises(dsec.ConnectionLostError, match="waits until node b"):
        sandbox.move("b")
    fleet["b"].stop(kill=True)
    fleet["a"].restart(kill=True)
    with pytest.raises(dsec.UnavailableError, match="is moving to node b"):
        sandbox.exec(["true"])
    fleet.client("a").get(sandbox.id).move("a")
    assert output(sandbox, CHECK).endswith("1000:29\n")
