"""Both clients do the same things. The contract suite has the details, through `Client`."""

import inspect
import pickle
import socket
from datetime import datetime, timedelta, timezone
from pathlib import Path, PurePosixPath

import pytest

import dsec
from support.helpers import connect_when_listening, ids, output, receive_all, unique


@pytest.fixture
def sdk(connect, node):
    return connect(node.url, node.token)


@pytest.mark.parametrize("name", ["Client", "Sandbox", "Command", "Stream"])
def test_the_blocking_class_has_the_surface_of_its_twin(name):
    def surface(kind):
        return {
            name: (member.__doc__, inspect.isfunction(member) and inspect.signature(member))
            for name, member in inspect.getmembers(kind)
            if not name.startswith("_") and name != "keep"
        }

    assert surface(getattr(dsec, name)) == surface(getattr(dsec, f"Async{name}"))
    assert inspect.signature(dsec.Client) == inspect.signature(dsec.AsyncClient)


def test_the_package_says_that_it_is_typed():
    assert Path(dsec.__file__).with_name("py.typed").exists()


def test_a_with_block_removes_the_sandbox_unless_it_is_kept(sdk, images, job):
    with sdk.create(images.busybox, labels=job, keep=True) as kept:
        pass
    with pytest.raises(ZeroDivisionError), sdk.create(images.busybox, labels=job):
        raise ZeroDivisionError
    with sdk.get(kept.id, keep=True):
        assert ids(sdk.list(job)) == [kept.id]
    with sdk.get(key=kept.info.key) as found:
        found.remove()
    assert sdk.list(job) == []
    with pytest.raises(dsec.NotFoundError, match=kept.info.key):
        sdk.get(key=kept.info.key)


def test_a_whole_rollout(sdk, images, job, tmp_path):
    sandbox = sdk.create(images.busybox, labels=job, memory="0.25G", ttl=timedelta(minutes=10))
    assert (sandbox.info.limits.memory_bytes, sandbox.info.ttl_seconds) == (256 << 20, 600)
    assert abs(sandbox.info.created_at - datetime.now(timezone.utc)) < timedelta(minutes=10)

    (tmp_path / "in").mkdir()
    (tmp_path / "in/run").write_text("#!/bin/sh\necho ran")
    (tmp_path / "in/run").chmod(0o755)
    sandbox.upload(tmp_path / "in", "/work")
    sandbox.upload(tmp_path / "in/run", PurePosixPath("/work/again"))
    assert output(sandbox, "/work/run; /work/again") == "ran\nran\n"
    sandbox.download("/work/again", tmp_path / "out/file")
    sandbox.download("/work", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["again", "file", "run"]

    with sandbox.stream(["cat"], open_stdin=True) as stream:
        for half in (b"\xc5", b"\xbe"):
            stream.command.write(half)
            piece = stream.read()
        assert (piece.data, piece.text) == (b"\xbe", "ž")
        stream.command.close_stdin()
        assert list(stream) == []
        assert stream.result().stdout == "ž"

    sandbox.set_network("none")
    sandbox.pause()
    (child,) = sandbox.fork()
    assert child.read_file("/work/run").endswith(b"ran")
    snapshot = child.commit(f"snapshot/{unique('t')}:1")
    assert sdk.call(snapshot.environment, ["/work/run"], timeout="5m").stdout == "ran\n"
    assert len(sdk.remove_job(job).done) == 2
    assert sdk.log(sandbox.id)[-1]["type"] == "removed"


def test_a_forwarder_serves_many_connections_until_it_is_closed(sdk, images, job):
    sandbox = sdk.create(images.busybox, labels=job)
    with sandbox.forward(80) as forwarder:
        address = (forwarder.host, forwarder.port)
        with socket.create_connection(address) as too_early:
            assert receive_all(too_early) == b""
        sandbox.start(["probe", "echo", "80"])
        connect_when_listening(sandbox, 80).close()
        idle, *others = (socket.create_connection(address) for _ in range(4))
        for number, connection in enumerate(others):
            with connection:
                connection.sendall(b"%d" % number)
                connection.shutdown(socket.SHUT_WR)
                assert receive_all(connection) == b"hello\n%dbye\n" % number
        assert idle.recv(6, socket.MSG_WAITALL) == b"hello\n"
    with idle:
        assert receive_all(idle) == b""


def test_names_stay_text(sdk, images, job):
    sandbox = sdk.create(images.busybox, labels=job)
    for name in ("..", ".", "../..", "a?b#c"):
        output(sandbox, "A=1", session=name)
        sandbox.close_session(name)
        assert output(sandbox, "echo [$A]", session=name) == "[]\n"
        with pytest.raises(dsec.NotFoundError, match="sandbox"):
            sdk.get(name)
    sandbox.write_file("/\udcff", "not UTF-8")
    assert output(sandbox, r"cat /$(printf '\377')") == "not UTF-8"


def test_a_download_is_bounded_and_leaves_the_old_file(sdk, images, job, tmp_path):
    sandbox = sdk.create(images.busybox, labels=job)
    output(sandbox, "mkdir /d; truncate -s 20G /d/sparse")
    (tmp_path / "old").write_text("old")
    with pytest.raises(dsec.TooLargeError, match="max_size"):
        sandbox.read_file("/d/sparse", max_size="1M")
    for source in ("/d/sparse", "/d"):
        with pytest.raises(dsec.TooLargeError, match="max_size"):
            sandbox.download(source, tmp_path / "old", max_size="1M")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"memroy": "1G"}, TypeError, "memroy"),
        ({"timeout": 1}, TypeError, "timeout"),
        ({"memory": "much"}, dsec.InvalidRequestError, "'much' is not a size"),
        ({"disk": -1}, ValueError, "-1 is not a size"),
        ({"ttl": "5G"}, ValueError, "'5G' is not a duration"),
        ({"ttl": float("nan")}, ValueError, "nan is not a duration"),
        ({"cpu_class": "fast"}, dsec.InvalidRequestError, "fast"),
    ],
)
def test_a_wrong_option_is_named(sdk, images, options, error, cause):
    with pytest.raises(error, match=cause):
        sdk.create(images.busybox, **options)


def test_results_and_errors_can_go_to_another_process(client, images):
    result = client.call(images.busybox, "echo hi")
    assert pickle.loads(pickle.dumps(result)) == result
    with pytest.raises(dsec.NotFoundError) as caught:
        client.get("absent")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.status, copy.code) == (str(caught.value), 404, "not_found")
