"""The node's faults end in `failure`, for the sandbox that met them and for no other."""

import itertools
import os
import signal

import pytest

import dsec
from support.helpers import eventually, output, records, start_when_ready, unique
from support.web import failing_store

WARM = "cat /bin/busybox >/dev/null"
# A node may have fetched both ends of a file on a guess.
READ_THE_MIDDLE = "dd if=/blob bs=1 skip=5000000 count=1"
MAKE_OWN = "dd if=/dev/zero of=/own bs=1M count=8 conv=fsync"


@pytest.fixture
def blob(images):
    """An environment with a large /blob, which nothing has read."""
    return [images.busybox, images.with_blob("workspace", 8 << 20)]


def reading_from(make_node, url, deadline):
    """Without DAX, a guest survives a read that fails."""
    return make_node(url, variables={"DSEC_READ_DEADLINE": deadline}, vm_dax="off").client()


@pytest.mark.parametrize("delay", [None, 5], ids=["refuses", "is slow"])
@pytest.mark.slow_in_guests
def test_time_that_the_store_took_is_no_timeout(make_node, images, blob, backend, delay):
    with failing_store(images.store, delay) as (url, outage):
        client = reading_from(make_node, url, "60s")
        reader, neighbour = (client.create(blob, backend=backend) for _ in range(2))
        for sandbox in reader, neighbour:
            output(sandbox, WARM)
        outage.set()
        lost = reader.start("cat /blob >/dev/null", timeout=2)
        slow = neighbour.start("sleep 1000", timeout=3)
        result = slow.wait()
        assert (result.outcome, result.store_wait_seconds < 0.3) == ("timeout", True)
        outage.clear()
        result = lost.wait()
        assert (result.outcome, result.exit_code) == ("failure", 125)
        assert "waited for the store" in result.message
        assert 0.2 < result.store_wait_seconds <= result.duration_seconds
        assert output(reader, "wc -c </blob; cat /blob >/dev/null") == f"{8 << 20}\n"


@pytest.mark.parametrize(
    "read",
    [
        "dd if=/blob of=/dev/null bs=1M iflag=direct",
        "echo >>/blob",
        "probe write-mapped /blob >/own",
    ],
    ids=["direct", "copy-up", "mapped"],
)
@pytest.mark.slow_in_guests
def test_every_kind_of_read_counts_as_a_wait(make_node, images, blob, backend, read):
    with failing_store(images.store) as (url, outage):
        sandbox = reading_from(make_node, url, "3s").create(blob, backend=backend)
        output(sandbox, f"{WARM}; cat /bin/probe >/dev/null")
        outage.set()
        result = sandbox.exec(f"{read}; true")
        assert (result.outcome, result.store_wait_seconds > 1) == ("failure", True)


def test_many_waits_for_a_slow_store_add_up_to_a_failure(make_node, images, backend):
    layers = [images.with_blob("toolkit", 8 << 20, f"blob{number}") for number in range(8)]
    with failing_store(images.store, 0.5) as (url, slow):
        client = reading_from(make_node, url, "60s")
        sandbox = client.create([images.busybox, *layers], backend=backend)
        output(sandbox, WARM)
        slow.set()
        result = sandbox.exec("cat /blob* >/dev/null; sleep 1000", timeout=3)
        assert (result.outcome, "waited for the store" in result.message) == ("failure", True)


def test_time_spent_on_a_healthy_store_is_given_back(make_node, images, backend):
    layers = [images.with_blob("toolkit", 1 << 20, unique("blob")) for _ in range(16)]

    def run_cold():
        with failing_store(images.store, 0.1) as (url, delayed):
            client = reading_from(make_node, url, "60s")
            sandbox = client.create([images.busybox, *layers], backend=backend)
            output(sandbox, WARM)
            delayed.set()
            result = sandbox.exec("cat /blob* >/dev/null; echo read; sleep 1000", timeout=2)
        # On a busy machine the store may really be slow, and then this is no test of a healthy one.
        return None if "waited for the store" in result.message else result

    result = eventually(run_cold)
    assert (result.outcome, result.store_wait_seconds > 0.5) == ("timeout", True)
    assert result.duration_seconds > 1.8 + result.store_wait_seconds


def test_a_reader_that_changes_processors_is_owed_its_whole_wait(make_node, images, backend):
    names = [unique("blob") for _ in range(6)]
    layers = [images.with_blob("toolkit", 8 << 20, name) for name in names]
    processors = itertools.cycle(sorted(os.sched_getaffinity(0)))
    # A guest has fewer processors, and stays where it is.
    reads = [
        f"taskset -p {1 << next(processors):x} $$; {READ_THE_MIDDLE.replace('blob', name)} >/tmp/x"
        for name in names
    ]
    with failing_store(images.store, 0.2) as (url, delayed):
        client = reading_from(make_node, url, "5s")
        sandbox = client.create([images.busybox, *layers], backend=backend)
        output(sandbox, WARM)
        delayed.set()
        result = sandbox.exec("; ".join(reads))
        assert result.ok
        # Each read is held up for 0.2 s, however fast the machine is.
        assert result.store_wait_seconds > 0.7 * 0.2 * len(names)


def test_a_neighbours_failed_read_of_the_same_layer_is_not_ours(make_node, images, blob, backend):
    with failing_store(images.store) as (url, outage):
        client = reading_from(make_node, url, "3s")
        reader, neighbour = (client.create(blob, backend=backend) for _ in range(2))
        waiting = start_when_ready(neighbour, f"{WARM}; echo ready; read _; echo ok")
        output(reader, WARM)
        outage.set()
        assert reader.exec(READ_THE_MIDDLE).outcome == "failure"
        waiting.write("\n")
        assert waiting.wait().ok
        assert output(reader, "echo next") == "next\n"


@pytest.mark.parametrize(
    "stall",
    [
        "while :; do dd if=/dev/zero of=/own bs=64k count=128 oflag=direct 2>/dev/null; done",
        f"{MAKE_OWN}; while :; do dd if=/own of=/dev/null bs=64k iflag=direct 2>/dev/null; done",
        f"{MAKE_OWN}; probe reread buffered /own",
        f"{MAKE_OWN}; probe reread mapped /own",
        "probe block",
    ],
    ids=["writes", "reads directly", "reads buffered", "reads mapped", "waits for a child"],
)
@pytest.mark.slow_in_guests
def test_a_stall_of_its_own_is_no_part_of_a_neighbours_outage(
    make_node, images, blob, backend, stall
):
    with failing_store(images.store) as (url, outage):
        client = reading_from(make_node, url, "2s")
        reader, neighbour = (client.create(blob, backend=backend) for _ in range(2))
        for sandbox in reader, neighbour:
            output(sandbox, f"{WARM}; cat /bin/probe >/dev/null")
        outage.set()
        stalled = neighbour.start(stall, timeout=3)
        assert reader.exec(READ_THE_MIDDLE).outcome == "failure"
        result = stalled.wait()
        assert (result.outcome, result.message) == ("timeout", "")
        assert result.store_wait_seconds < 0.5


@pytest.mark.stateful
def test_a_background_jobs_failed_read_is_logged_and_fails_what_comes_next(
    make_node, images, blob, backend
):
    with failing_store(images.store) as (url, outage):
        sandbox = reading_from(make_node, url, "3s").create(blob, backend=backend)
        output(sandbox, WARM)
        outage.set()

        def fail_in_the_background():
            earlier = len(records(sandbox.log(), "fault"))
            output(sandbox, f"(sleep 1; {READ_THE_MIDDLE} >/copy) >/dev/null 2>&1 &")
            eventually(lambda: len(records(sandbox.log(), "fault")) > earlier)

        fail_in_the_background()
        result = sandbox.exec("while pidof dd; do sleep 0.1; done; test -s /copy")
        assert (result.outcome, "a read of" in result.message) == ("failure", True)
        assert sandbox.exec("test -s /copy").outcome == "exited"

        fail_in_the_background()
        with pytest.raises(dsec.ServerError, match="a read of"):
            sandbox.commit(f"snapshot/{unique('t')}:1")


@pytest.mark.stateful
def test_a_sandbox_whose_layers_are_gone_for_good_has_failed(make_node, images, backend):
    node = make_node()
    sandbox = node.client().create(images.busybox, backend=backend)
    status = node.daemon_status()
    for pid in status["holder_pid"], status["pid"]:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: sandbox.refresh().state == "failed")
    assert "dsecfsd" in sandbox.info.message


def test_a_result_says_what_the_command_used(sandbox):
    script = "dd if=/dev/zero of=/dev/null bs=64M count=8 2>/dev/null"
    output(sandbox, WARM)
    busy, idle = sandbox.exec(script), sandbox.exec("sleep 1")
    assert 64 << 20 <= busy.peak_memory_bytes < 128 << 20
    assert idle.peak_memory_bytes < 32 << 20
    assert 0 < idle.cpu_seconds < idle.duration_seconds / 2
    assert busy.cpu_seconds > 0.005
    assert idle.store_wait_seconds == 0
