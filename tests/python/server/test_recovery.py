"""What a server makes of sandboxes that died, and of logs that are cut, damaged or old."""

import contextlib
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dsec
from support.helpers import eventually, ids, output, records, start_when_ready, unique
from support.node import PROGRAMS


def process_with(mark):
    """The directory in /proc of a process that has `mark` in its arguments, if there is one."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark.encode() in (process / "cmdline").read_bytes():
                return process
    return None


def agent_of(sandbox):
    """Its pid on the host, found as the parent of a command."""
    mark = unique()
    command = start_when_ready(sandbox, f"echo ready; read _; echo {mark}")
    return command, int((process_with(mark) / "stat").read_text().rsplit(")", 1)[1].split()[1])


def log_file(node, sandbox_id):
    return node.root / f"server/logs/living/{sandbox_id}.jsonl"


def test_a_sandbox_whose_agent_dies_has_failed_and_keeps_its_work(client, images, job):
    sandbox, neighbour = (client.create(images.busybox, labels=job) for _ in range(2))
    earlier = sandbox.exec("echo work >/work", key="earlier")
    command, agent = agent_of(sandbox)
    os.kill(agent, signal.SIGKILL)
    assert (command.wait().outcome, command.wait().exit_code) == ("failure", 125)
    eventually(lambda: sandbox.refresh().state == "failed")
    with pytest.raises(dsec.ConflictError, match="failed"):
        sandbox.exec(["true"])
    assert sandbox.exec(earlier.command, key="earlier") == earlier
    saved = sandbox.commit(f"snapshot/{unique('t')}:1")
    assert client.call(saved.environment, "cat /work").stdout == "work\n"
    assert neighbour.exec(["true"]).ok


def test_a_sandbox_that_dies_while_the_server_is_away_has_failed(make_node, images):
    own = make_node()
    sandbox = own.client().create(images.busybox)
    command, agent = agent_of(sandbox)
    own.stop(kill=True)
    os.kill(agent, signal.SIGKILL)
    own.start()
    assert command.wait().outcome == "failure"
    eventually(lambda: records(sandbox.log(), "failed"))
    own.restart()
    assert sandbox.refresh().state == "failed"
    assert len(records(sandbox.log(), "failed")) == 1


def test_a_commit_ends_with_its_server_and_the_sandbox_runs_on(make_node, images):
    own = make_node()
    sandbox = own.client().create(images.busybox)
    output(sandbox, "head -c 100000000 /dev/urandom >/large")
    name = f"snapshot/{unique('t')}:1"
    with ThreadPoolExecutor() as pool:
        commit = pool.submit(sandbox.commit, name)
        os.kill(int(eventually(lambda: process_with(name)).name), signal.SIGSTOP)
        command = sandbox.start(["sleep", "1000"], timeout=0.1)
        own.restart(kill=True)
        assert isinstance(commit.exception(), dsec.ConnectionLostError)
    assert sandbox.refresh().state == "running"
    assert eventually(command.poll).outcome == "timeout"
    eventually(lambda: not process_with(name))
    assert name not in images.mkdsec_layer("list")


def test_a_record_that_was_cut_short_is_dropped(make_node, images):
    own = make_node()
    sandbox = own.client().create(images.busybox)
    own.stop(kill=True)
    with log_file(own, sandbox.id).open("a") as log:
        log.write('{"seq":2,"time":"20')
    own.start()
    assert output(sandbox, "echo on") == "on\n"
    assert [record["seq"] for record in sandbox.log()] == [1, 2, 3]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"seq":1', '"seq"?1', "damaged"), ('"format":1', '"format":2', "newer")],
)
def test_a_log_that_cannot_be_read_costs_nothing(make_node, images, old, new, cause):
    own = make_node()
    client = own.client()
    sandbox, other = client.create(images.busybox), client.create(images.busybox)
    sandbox.write_file("/work", "kept")
    own.stop()
    file = log_file(own, sandbox.id)
    whole = file.read_text()
    file.write_text(whole.replace(old, new, 1))
    own.start()
    assert cause in own.errors()
    assert ids(client.list()) == [other.id]
    own.stop()
    file.write_text(whole)
    own.start()
    assert sandbox.read_file("/work") == b"kept"


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("logs").iterdir()), ids=lambda path: path.name
)
def test_a_log_of_every_format_opens_after_a_reboot(make_node, stored):
    own = make_node()
    own.stop()
    shutil.copytree(stored, own.root / "server/logs/living", dirs_exist_ok=True)
    own.start()
    sandbox = own.client().get(key="stored")
    eventually(lambda: sandbox.refresh().state == "failed")
    assert sandbox.exec("echo kept", key="ended").stdout == "kept\n"
    assert sandbox.exec("sleep 1000", key="open").outcome == "failure"


def test_a_root_has_one_server(node):
    command = [PROGRAMS / "dsec", "serve", "--listen", "127.0.0.1:0"]
    second = subprocess.run(
        command, env=os.environ | node.variables, capture_output=True, text=True
    )
    assert (second.returncode, second.stdout) == (1, "")
    assert "already runs" in second.stderr
    assert node.client().node().max_sandboxes > 0


def test_what_a_killed_server_had_ready_is_cleared(make_node, images):
    own = make_node()
    for _ in range(4):
        own.client().call(images.busybox, "true")
    own.restart(kill=True)
    own.stop()
    assert [*own.root.glob("server/cells/*"), *own.root.glob("server/disks/*")] == []
