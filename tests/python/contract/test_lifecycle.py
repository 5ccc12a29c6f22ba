"""Creating, finding and removing sandboxes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from support.api import Api, assert_refused
from support.helpers import eventually, ids, output, records, start_when_ready, unique


@pytest.mark.slow_in_guests
def test_a_sandbox_is_described_and_found(create, client, images, backend, job):
    key = unique("key &=/ž")
    sandbox = create(key=key, labels={"a": "b=c d"}, memory="300M", cpus=0.5, pids=99, disk="1G")
    info = client.get(sandbox.id).info
    assert info == sandbox.info == client.get(key=key).info
    assert (info.state, info.backend, info.environment) == ("running", backend, images.busybox)
    assert (info.limits.memory_bytes, info.limits.disk_bytes) == (300 << 20, 1 << 30)
    assert (info.limits.cpus, info.limits.pids) == (0.5, 99)
    assert ids(client.list(job | {"a": "b=c d"})) == [sandbox.id]
    assert client.list(job | {"a": "b"}) == []
    assert backend in client.node().backends


@pytest.mark.slow_in_guests
def test_a_key_returns_its_sandbox_until_that_is_removed(create, images):
    key = unique()
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(lambda _: create(key=key), range(8))
    assert set(ids(others)) == {first.id}
    with pytest.raises(dsec.ConflictError, match=key):
        create(images.bare, key=key)
    first.remove()
    assert create(key=key).id != first.id


@pytest.mark.slow_in_guests
def test_a_create_that_fails_leaves_nothing(create, client, job):
    key = unique()
    with pytest.raises(dsec.NotFoundError, match="base/absent"):
        create("base/absent:1", key=key)
    assert client.list(job) == []
    assert create(key=key).exec(["true"]).ok


def test_many_creations_at_once_share_nothing(create, client, job, guest):
    count = 6 if guest else 16

    def make(number):
        sandbox = create()
        listen = f"httpd -p 8080 && cat /name && echo {number} >>/seen && cat /seen"
        assert output(sandbox, listen, files={"/name": f"{number} "}) == f"{number} {number}\n"
        return sandbox.id

    images_are_built = create()
    with ThreadPoolExecutor(count) as pool:
        made = list(pool.map(make, range(count)))
    assert len(set(made)) == count
    assert set(ids(client.list(job))) == {images_are_built.id, *made}


def test_removal_ends_what_runs(create, client):
    sandbox = create()
    with sandbox.stream("echo ready; sleep 1000") as stream:
        stream.read()
        sandbox.remove()
        assert stream.read() is None
    with pytest.raises(dsec.NotFoundError, match=sandbox.id):
        sandbox.exec(["true"])
    (ended,) = records(client.log(sandbox.id), "result")
    assert ended["result"]["outcome"] == "failure"


def test_a_request_that_a_removal_interrupts_finds_no_sandbox(create):
    sandbox = create()
    command = sandbox.start("head -c1; sleep 1000", open_stdin=True)
    with ThreadPoolExecutor() as pool:
        write = pool.submit(command.write, b"x" * (8 << 20))
        assert next(command.stream()).text == "x"
        sandbox.remove()
        assert isinstance(write.exception(), dsec.NotFoundError)


@pytest.mark.slow_in_guests
def test_input_is_not_called_accepted_when_a_removal_falls_between_its_parts(create, node):
    sandbox = create()
    command = sandbox.start(f"head -c{1 << 20} | wc -c; cat", open_stdin=True)

    def parts():
        yield b"x" * (1 << 20)
        assert int(next(command.stream()).text) == 1 << 20
        sandbox.remove()
        yield b"more"

    with Api(node) as api:
        path = f"/v1/sandboxes/{sandbox.id}/commands/{command.info.number}/input"
        assert_refused(api.post(path, content=parts()), 404, "has been removed")


@pytest.mark.slow_in_guests
def test_a_job_is_removed_by_its_labels(create, client, job):
    first, other, second = (create(labels={"job": name}) for name in "aba")
    assert ids(client.list(job)) == ids([first, other, second])
    removed = client.remove_job(job | {"job": "a"})
    assert (set(removed.done), removed.failed) == ({first.id, second.id}, {})
    assert ids(client.list(job)) == [other.id]


@pytest.mark.slow_in_guests
def test_only_an_idle_sandbox_expires(create, client, job):
    busy = create(ttl="4s")
    command = start_when_ready(busy, "echo ready; read _")
    lasting, idle = create(), create(ttl="4.2s")
    eventually(lambda: idle.id not in ids(client.list(job)))
    assert ids(client.list(job)) == [busy.id, lasting.id]
    eventually(lambda: records(client.log(idle.id), "removed"))
    command.close_stdin()
    eventually(lambda: ids(client.list(job)) == [lasting.id])


def test_control_calls_answer_while_the_workload_takes_all_cpu(create):
    sandbox = create(cpus=0.5, cpu_class="latency")
    hog = start_when_ready(sandbox, "for i in $(seq 8); do yes >/dev/null & done; echo ready; wait")
    assert sandbox.refresh().state == "running"
    assert hog.poll() is None
    assert output(sandbox, ["echo", "alive"]) == "alive\n"
    hog.kill()
    assert hog.wait().exit_code == 137


@pytest.mark.slow_in_guests
def test_a_key_with_other_options_is_a_conflict(create):
    key = unique()
    sandbox = create(key=key, memory="200M")
    for field, other in {
        "limits": {"memory": "300M"},
        "allow": {"allow": "192.0.2.1:80"},
        "user": {"user": "ann"},
        "env": {"env": {"A": "1"}},
        "labels": {"labels": {"a": "1"}},
        "hostname": {"hostname": "other"},
    }.items():
        with pytest.raises(dsec.ConflictError, match=f"differs in {field};"):
            create(key=key, **{"memory": "200M", **other})
    assert create(key=key, memory="200M", cpus=sandbox.info.limits.cpus, ttl=999).id == sandbox.id
