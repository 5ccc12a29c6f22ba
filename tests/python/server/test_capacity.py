"""What a node takes on, what it keeps, and what it reports."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dsec
from support.api import Api, assert_refused
from support.helpers import eventually, output

MEMORY = int(re.search(r"MemTotal: +(\d+)", Path("/proc/meminfo").read_text())[1]) * 1024


def test_memory_is_overcommitted_up_to_the_ratio(make_node, images):
    own = make_node(overcommit=2)
    client = own.client(retry_for=0)
    limit = client.node().max_promised_memory_bytes
    assert 0 < limit <= 2 * MEMORY
    share = limit * 2 // 7

    def try_to_create(_):
        try:
            return client.create(environment, memory=share)
        except dsec.UnavailableError:
            return None

    environment = images.busybox
    with ThreadPoolExecutor(6) as pool:
        made = list(filter(None, pool.map(try_to_create, range(6))))
    assert len(made) == 3
    assert client.node().promised_memory_bytes == 3 * share
    with Api(own) as api:
        request = {"environment": environment, "limits": {"memory_bytes": share}}
        assert_refused(api.post("/v1/sandboxes", json=request), 503, "memory")
    with pytest.raises(dsec.UnavailableError):
        made[0].fork()
    assert client.create(environment, memory=share, key=made[0].info.key).id == made[0].id
    assert made[0].exec(["true"]).ok
    made[0].remove()
    assert try_to_create(0)


def test_a_client_waits_for_room(make_node, images, caplog):
    client = make_node(max_sandboxes=1).client()
    first = client.create(images.busybox)
    with ThreadPoolExecutor() as pool, caplog.at_level("INFO", logger="dsec"):
        second = pool.submit(client.create, images.busybox)
        eventually(lambda: "max_sandboxes" in caplog.text)
        first.remove()
        assert second.result().exec(["true"]).ok


def test_work_is_refused_under_memory_pressure(make_node, images):
    client = make_node(memory_reserve=MEMORY).client(retry_for=0)
    with pytest.raises(dsec.UnavailableError, match="memory"):
        client.create(images.busybox)
    with pytest.raises(dsec.UnavailableError, match="memory"):
        client.call(images.busybox, "true")


def test_default_limits_come_from_flags_variables_and_the_file(make_node, images):
    own = make_node(
        flags=["--default-memory", "100M"],
        variables={"DSEC_DEFAULT_MEMORY": "200M", "DSEC_DEFAULT_PIDS": "77"},
        default_pids=88,
        default_cpus=0.5,
        default_disk="80M",
        default_output="2K",
    )
    sandbox = own.client().create(images.busybox)
    assert sandbox.info.limits == dsec.Limits(100 << 20, 0.5, 77, 80 << 20, 2048)
    assert sandbox.exec("seq 1000").truncated


def has_log(client, sandbox):
    try:
        return bool(client.log(sandbox.id))
    except dsec.NotFoundError:
        return False


def test_the_logs_of_removed_sandboxes_are_bounded_in_size(make_node, images):
    client = make_node(log_size="1M").client()
    living, *removed = sandboxes = [client.create(images.busybox) for _ in range(5)]
    for sandbox in sandboxes:
        output(sandbox, "head -c 300000 /dev/zero | tr '\\0' x")
    for sandbox in removed:
        sandbox.remove()
    eventually(lambda: not has_log(client, removed[0]))
    assert has_log(client, removed[-1])
    assert has_log(client, living)


def test_the_log_of_a_removed_sandbox_is_bounded_in_age(make_node, images):
    client = make_node(log_ttl="1s").client()
    living, removed = client.create(images.busybox), client.create(images.busybox)
    removed.remove()
    eventually(lambda: not has_log(client, removed))
    assert has_log(client, living)


def test_the_time_to_live_outlasts_a_restart(make_node, images):
    own = make_node()
    client = own.client()
    client.create(images.busybox, ttl="1s")
    own.restart(kill=True)
    eventually(lambda: client.list() == [])
    assert client.node().promised_memory_bytes == 0


def test_metrics_count_density_latency_and_failures(make_node, images):
    client = make_node().client()
    running, paused = client.create(images.busybox), client.create(images.busybox)
    paused.pause()
    running.exec(["true"])
    running.exec(["sleep", "1000"], timeout=0.05)
    with pytest.raises(dsec.NotFoundError):
        client.get("absent")
    lines = client.metrics().splitlines()
    values = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    expected = {
        'dsec_sandboxes{backend="container",state="running"}': "1",
        'dsec_sandboxes{backend="container",state="paused"}': "1",
        "dsec_promised_memory_bytes": str(2 * running.info.limits.memory_bytes),
        'dsec_create_seconds_count{backend="container"}': "2",
        'dsec_command_seconds_count{backend="container"}': "2",
        'dsec_commands_total{backend="container",outcome="exited"}': "1",
        'dsec_commands_total{backend="container",outcome="timeout"}': "1",
        'dsec_http_responses_total{status="404"}': "1",
    }
    assert values.items() >= expected.items()
