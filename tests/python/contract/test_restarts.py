"""Sandboxes, commands and keys outlast their server."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.helpers import ids, output, read_through, records, start_when_ready


@pytest.fixture
def own(make_node):
    return make_node()


@pytest.fixture
def survivor(own, images, backend):
    return own.client().create(images.busybox, backend=backend, key="survivor", labels={"a": "b"})


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_a_running_command_goes_on(own, survivor, kill):
    earlier = survivor.exec("cat /proc/sys/kernel/random/uuid", key="earlier")
    with survivor.stream("echo one; read word; echo $word; exit 4", open_stdin=True) as stream:
        read_through(stream, "one\n")
        stream.command.write("t")
        own.restart(kill=kill)
        stream.command.write("two\n", offset=0)
        assert "".join(piece.text for piece in stream) == "two\n"
        result = stream.result()
    assert (result.outcome, result.exit_code, result.stdout) == ("exited", 4, "one\ntwo\n")
    assert own.client().get(key="survivor").info == survivor.info
    assert survivor.exec(earlier.command, key="earlier") == earlier


@pytest.mark.slow_in_guests
def test_what_ends_while_the_server_is_away_has_its_result(own, survivor):
    writer = survivor.start("sleep 0.3; seq 200000", output_limit="2M")
    late = survivor.start(["sleep", "1000"], timeout=0.3)
    own.stop(kill=True)
    time.sleep(0.6)  # On a slow machine they end after the restart, which must work as well.
    own.start()
    assert writer.wait().stdout.split() == [str(number) for number in range(1, 200_001)]
    assert late.wait().outcome == "timeout"


@pytest.mark.stateful
def test_files_sessions_pauses_and_limits_last(own, images, backend):
    sandbox = own.client().create(images.busybox, backend=backend, memory="64M")
    output(sandbox, "A=kept; echo file >/file", session="main")
    command = start_when_ready(sandbox, "echo ready; head -n1")
    sandbox.pause()
    own.restart(kill=True)
    assert sandbox.refresh().state == "paused"
    assert output(sandbox, "echo $A; cat /file", session="main") == "kept\nfile\n"
    command.write("on\n")
    assert command.wait().stdout == "ready\non\n"
    assert sandbox.exec("dd if=/dev/zero of=/dev/null bs=200M count=1").outcome == "out_of_memory"
    assert output(sandbox.fork()[0], "cat /file") == "file\n"


def under_fire(node, work, workers=4, kills=8):
    """Calls `work` with ever new keys while the server is killed. Returns its answers by key."""
    done, numbers, answers = threading.Event(), itertools.count(), {}

    def keep_working():
        while not done.is_set():
            key = f"key-{next(numbers)}"
            answers[key] = work(key)

    with ThreadPoolExecutor(workers) as pool:
        futures = [pool.submit(keep_working) for _ in range(workers)]
        try:
            for _ in range(kills):
                time.sleep(random.uniform(0.02, 0.4))
                node.restart(kill=True)
        finally:
            done.set()
        for future in futures:
            future.result()
    assert len(answers) >= workers
    return answers


@pytest.mark.slow_in_guests
def test_a_keyed_command_never_runs_twice(own, survivor, backend, stateful):
    def run(key):
        return survivor.exec(f"echo {key} >>/runs; cat /proc/sys/kernel/random/uuid", key=key)

    results = under_fire(own, run)
    assert [result for result in results.values() if not result.ok] == []
    assert {key: run(key) for key in results} == results
    log = survivor.log()
    assert [record["seq"] for record in log] == list(range(1, 2 * len(results) + 2))
    assert sorted(record["request"]["key"] for record in records(log, "command")) == sorted(results)
    if stateful:
        assert sorted(output(survivor, "cat /runs").split()) == sorted(results)


@pytest.mark.slow_in_guests
def test_a_keyed_create_makes_one_sandbox(own, images, backend):
    client, environment = own.client(), images.busybox

    def cycle(key):
        sandbox = client.create(environment, backend=backend, key=key, memory="64M")
        assert output(sandbox, ["echo", key]) == f"{key}\n"
        assert ids(each for each in client.list() if each.info.key == key) == [sandbox.id]
        sandbox.remove()

    under_fire(own, cycle)
    assert client.list() == []
    assert client.node().promised_memory_bytes == 0
