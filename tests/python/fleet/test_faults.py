"""A node dies, a node is cut off, or etcd stops, each in the middle of a burst."""

import contextlib
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from support.fleet import HUB
from support.helpers import eventually, ids, output, records, start_when_ready

NAMES = ("a", "b", "c", "sky")


@pytest.fixture
def four(fleet, images):
    # The local tier overflows early, so that every node has work.
    fleet.add("a", "b", "c", max_sandboxes=1000, overflow_at="2%")
    return fleet.add_cloud("sky", images.busybox, overflow_at="2%").settle()


class Burst:
    """Trainers that create sandboxes, and run a keyed command in each."""

    def __init__(self, fleet, environment, *, own_keys=True):
        self.acknowledged = {}
        self._own_keys = own_keys
        self._fleet = fleet
        self._environment = environment
        self._stop = threading.Event()
        self._threads = ThreadPoolExecutor(8)

    def __enter__(self):
        # Each node is the first that some trainers turn to.
        orders = [NAMES[turn % 4 :] + NAMES[: turn % 4] for turn in range(8)]
        self._trainers = [
            self._threads.submit(self._train, number, self._fleet.client(*order))
            for number, order in enumerate(orders)
        ]
        return self

    def __exit__(self, *exception):
        self._stop.set()
        self._threads.shutdown()
        for trainer in self._trainers:
            trainer.result()

    def await_more(self, count):
        goal = len(self.acknowledged) + count
        eventually(lambda: len(self.acknowledged) >= goal or any(t.done() for t in self._trainers))

    def _train(self, number, client):
        turn = 0
        while not self._stop.wait(0.1):
            key = f"{number}/{(turn := turn + 1)}"
            sandbox = client.create(self._environment, key=key if self._own_keys else None)
            self.acknowledged[sandbox.info.key] = sandbox
            with contextlib.suppress(dsec.LostError):
                run_once(sandbox)


def run_once(sandbox):
    assert sandbox.exec("echo ran >>/runs", key="once").ok


def assert_nothing_lost_or_doubled(fleet, burst):
    """For when every node is back."""
    client = fleet.settle().client()
    # A sandbox whose create was retried elsewhere goes once its node is back.
    eventually(lambda: Counter(each.info.key for each in client.list()).most_common(1)[0][1] == 1)
    assert {each.info.key: each.id for each in client.list()} == {
        key: sandbox.id for key, sandbox in burst.acknowledged.items()
    }
    assert set().union(*(fleet[name].own_ids() for name in NAMES)) == set(ids(client.list()))
    assert {sandbox.info.node for sandbox in burst.acknowledged.values()} == set(NAMES)
    for sandbox in client.list():
        run_once(sandbox)
        assert sandbox.read_file("/runs") == b"ran\n"


def is_lost(client, sandbox):
    try:
        client.get(sandbox.id)
    except (dsec.UnavailableError, dsec.ConnectionLostError):
        return False
    except dsec.LostError:
        return True
    return False


@pytest.mark.parametrize(
    ("fault", "own_keys"),
    [
        ("killed", True),
        pytest.param("killed", False, marks=pytest.mark.slow),
        pytest.param("cut off", True, marks=pytest.mark.slow),
    ],
)
def test_a_node_drops_out(four, images, fault, own_keys):
    victim = four.create_on("b", key="victim")
    observer = four.client("a", retry_for=0)
    with Burst(four, images.busybox, own_keys=own_keys) as burst:
        burst.acknowledged["victim"] = victim
        burst.await_more(30)
        four["b"].stop(kill=True) if fault == "killed" else four["b"].cut_off()
        eventually(lambda: is_lost(observer, victim))
        assert four.states("a") == dict.fromkeys(NAMES, "ready") | {"b": "lost"}
        assert observer.list().unanswered == {"b": "lost"}
        assert observer.resume_job({"no": "such"}).unanswered == {"b": "lost"}
        burst.await_more(60)
    four["b"].start() if fault == "killed" else four["b"].reconnect()
    assert_nothing_lost_or_doubled(four, burst)


@pytest.mark.slow
def test_etcd_stops(four, images):
    keyed = four.create_on("c", key="waits")
    waiting = start_when_ready(keyed, "echo ready; head -n1")
    with Burst(four, images.busybox, own_keys=False) as burst:
        burst.acknowledged["waits"] = four.client().get(key="waits")
        burst.await_more(30)
        four.etcd.stop()
        eventually(lambda: all("last known" in four[name].errors() for name in NAMES))
        burst.await_more(40)
        with pytest.raises(dsec.UnavailableError, match="etcd") as refusal:
            four.client(retry_for=0).create(images.busybox, key="chosen")
        assert refusal.value.retryable
        assert four.client().get(key="waits").id == burst.acknowledged["waits"].id
        four["c"].restart(kill=True)
        burst.await_more(30)
    waiting.write("on\n")
    assert waiting.wait().stdout == "ready\non\n"
    assert_nothing_lost_or_doubled(four, burst)

    four.etcd.start()
    four.add("late").settle()
    assert four.client("late").create(images.busybox, key="waits").id == keyed.id


@pytest.mark.slow
def test_a_node_that_dies_while_etcd_is_away_is_lost_too(trio, images):
    victim = trio.create_on("b")
    trio.etcd.stop()
    trio["b"].stop(kill=True)
    client = trio.client("a", retry_for=0)
    eventually(lambda: is_lost(client, victim))
    assert trio.client("a").create(images.busybox).info.node != "b"
    trio["b"].start()
    assert output(trio.settle().client("a").get(victim.id), "echo back") == "back\n"


def test_the_key_of_a_lost_sandbox_can_be_used_again(trio, images):
    unused, used = trio.create_on("b", key="unused"), trio.create_on("b", key="used")
    used.write_file("/work", "kept")
    trio["b"].cut_off()
    eventually(lambda: trio.states("a")["b"] == trio.states("c")["b"] == "lost")
    client = trio.client("a")
    successors = [client.create(images.busybox, key=key) for key in ("unused", "used")]
    assert "b" not in {sandbox.info.node for sandbox in successors}

    trio["b"].reconnect()
    trio.settle()
    eventually(lambda: trio["b"].own_ids() == {used.id} and used.refresh().key is None)
    assert successors[0].id in client.log(unused.id)[-1]["reason"]
    assert used.read_file("/work") == b"kept"
    trio["b"].restart()
    assert len(records(used.log(), "unkeyed")) == 1
    assert trio.client("b").create(images.busybox, key="used").id == successors[1].id


def test_a_restart_within_the_lease_loses_nothing(fleet):
    fleet.add("a", "b", lease="60s").settle()
    sandbox = fleet.client("a").get(fleet.create_on("b").id)
    command = start_when_ready(sandbox, "echo ready; head -n1")
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(command.wait)
        fleet["b"].stop()
        assert fleet.states("a")["b"] == "unreachable"
        assert fleet.client("a").list().unanswered == {"b": "unreachable"}
        fleet["b"].start()
        command.write("on\n")
        assert result.result().stdout == "ready\non\n"
    assert json.loads(fleet.etcd.contents()["/dsec/default/nodes/b"])["node"]["sandboxes"] == 1


def test_a_node_that_lacks_only_etcd_is_not_lost(trio):
    sandbox = trio.client("a").get(trio.create_on("b").id)
    trio["b"].configure(**trio["b"].settings | {"etcd": f"http://{HUB}:1"})
    trio["b"].restart()
    eventually(lambda: "/dsec/default/nodes/b" not in trio.etcd.contents())
    assert trio.states("a")["b"] == "ready"
    trio["b"].stop()
    eventually(lambda: trio.states("a")["b"] == "lost")
    trio["a"].restart()
    assert trio.client("a").list().unanswered == {"b": "lost"}
    trio["b"].start()
    trio.settle()
    assert output(sandbox, "echo back") == "back\n"
