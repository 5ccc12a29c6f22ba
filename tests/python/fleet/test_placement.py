"""Where sandboxes go. tests/launcher/fleet/ has the choice itself."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from support.helpers import eventually, ids, output, unique


def at_once(count, action):
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(action, range(count)))


def test_a_burst_is_spread_and_etcd_does_not_hear_of_each(trio, images):
    client, environment = trio.client("a", retry_for=0), images.busybox
    before = trio.etcd.requests_served()
    made = at_once(300, lambda _: client.create(environment))
    served = trio.etcd.requests_served() - before
    seconds = (made[-1].info.created_at - made[0].info.created_at).total_seconds()
    # A node renews its lease, and publishes its load and its layers.
    assert 0 < served < 3 * 5 * (seconds + 2)
    counts = Counter(sandbox.info.node for sandbox in made)
    assert counts == {name: len(trio[name].own_ids()) for name in "abc"}
    assert max(counts.values()) <= 115


def test_a_node_that_has_the_layers_is_preferred_while_the_load_is_even(trio, images):
    for name in "abc":
        workspace = images.of_files("workspace", {"file": unique().encode()})
        environment = [images.busybox, workspace]
        trio.create_on(name, environment)
        client = trio.client(name)
        assert [client.create(environment).info.node for _ in range(2)] == [name] * 2
    assert {client.create(environment).info.node for _ in range(30)} == set("abc")


def test_other_nodes_learn_who_has_the_layers(trio, images):
    environment = [images.busybox, images.of_files("workspace", {"file": unique().encode()})]
    trio.create_on("b", environment)
    eventually(lambda: "/dsec/default/layers/b" in trio.etcd.contents())
    client = trio.settle().client("c")
    assert [client.create(environment).info.node for _ in range(2)] == ["b"] * 2


def test_one_key_makes_one_sandbox_through_whichever_nodes(trio, images):
    clients, environment = [trio.client(name) for name in "abc"], images.busybox
    made = at_once(120, lambda n: clients[n % 3].create(environment, key=f"key-{n // 6}"))
    assert [len(set(ids(made[first : first + 6]))) for first in range(0, 120, 6)] == [1] * 20
    assert sum(len(trio[name].own_ids()) for name in "abc") == 20
    with pytest.raises(dsec.ConflictError, match=made[0].id):
        clients[1].create(environment, key="key-0", backend="fncall")
    (child,) = made[0].fork(key="child")
    assert {client.create(environment, key="child/0").id for client in clients} == {child.id}
    made[0].remove()
    assert clients[2].create(environment, key="key-0").id != made[0].id


def test_keys_hold_when_every_node_restarts_and_more_join(trio, images):
    client = trio.client()
    made = [client.create(images.busybox, key=f"key-{n}") for n in range(20)]
    for name in "abc":
        trio[name].stop(kill=True)
    for name in "abc":
        trio[name].start()
    client = trio.add("d", "e").client("e")
    assert [client.create(images.busybox, key=f"key-{n}").id for n in range(20)] == ids(made)


@pytest.mark.slow
def test_a_node_without_the_backend_is_passed_over(fleet, images, tmp_path):
    fleet.add("bare", variables={"PATH": str(tmp_path)})
    client = fleet.client("bare")
    with pytest.raises(dsec.InvalidRequestError, match="no node has the backend 'microvm'"):
        client.create(images.busybox, backend="microvm")
    fleet.add("whole").settle()
    assert {client.create(images.busybox, backend="microvm").info.node for _ in range(3)} == {
        "whole"
    }


def test_a_node_that_refuses_leads_to_another_pick(fleet, images):
    # Its report does not show that.
    fleet.add("short", memory_reserve="1000T").add("roomy").settle()
    client = fleet.client("short", retry_for=0)
    assert {client.create(images.busybox).info.node for _ in range(8)} == {"roomy"}


def test_a_full_fleet_refuses_and_still_finds_keys(fleet, images):
    client = fleet.add("a", "b", max_sandboxes=2).settle().client("a", retry_for=0)
    made = [client.create(images.busybox) for _ in range(4)]
    with pytest.raises(dsec.UnavailableError, match="the fleet has no room") as refusal:
        client.create(images.busybox)
    assert refusal.value.retryable
    assert [client.create(images.busybox, key=each.info.key).id for each in made] == ids(made)
    for sandbox in made:
        sandbox.remove()
        assert client.create(images.busybox).info.node == sandbox.info.node


def test_what_overflows_goes_to_the_cloud_if_its_layers_are_there(fleet, images, tmp_path):
    workspace = images.of_files("workspace", {"file": b"synced"})
    unsynced = f"{images.busybox},{workspace}"
    fleet.add("a", "b", "c", max_sandboxes=10).add_cloud("sky", images.busybox).settle()
    client = fleet.client("a", retry_for=0)

    made = [client.create(images.busybox) for _ in range(27)]
    assert [sandbox.info.node == "sky" for sandbox in made] == [False] * 24 + [True] * 3
    assert output(made[-1], "echo from S3") == "from S3\n"
    assert "sky" not in {client.create(unsynced).info.node for _ in range(6)}
    with pytest.raises(dsec.UnavailableError, match="the cloud's store lacks"):
        client.create(unsynced)

    uses = fleet["b"].run("dsec", "nodes", "--uses")
    assert set(uses.splitlines()) == {f"{images.busybox} 27", f"{unsynced} 6"}
    (tmp_path / "uses").write_text(uses)
    flags = ["--from-file", tmp_path / "uses", "--budget", "1G"]
    assert "33 of 33" in fleet["sky"].run("dsec-sync", images.store, fleet.s3.store, *flags)
    assert fleet.client("a").create(unsynced).read_file("/file") == b"synced"


def test_the_cloud_is_not_used_when_it_has_other_content_under_the_name(fleet, images):
    workspace = images.of_files("workspace", {"file": b"old"})
    fleet.add("a", overflow_at="0%").add_cloud("sky", images.busybox, workspace).settle()
    images.mkdsec_layer("tag", "--force", images.of_files("workspace", {"file": b"new"}), workspace)
    client = fleet.client("a")
    assert client.create(images.busybox).info.node == "sky"
    assert client.create([images.busybox, workspace]).read_file("/file") == b"new"


def test_etcd_has_only_the_keys_that_users_chose_and_only_while_they_are_used(trio, images):
    def entries():
        return [key for key in trio.etcd.contents() if key.startswith("/dsec/default:keys/")]

    client = trio.client()
    generated, chosen = client.create(images.busybox), client.create(images.busybox, key="mine")
    assert [key.endswith("mine") for key in entries()] == [True]
    for name in "abc":
        assert trio.client(name).create(images.busybox, key=generated.info.key).id == generated.id
    chosen.remove()
    eventually(lambda: not entries())
