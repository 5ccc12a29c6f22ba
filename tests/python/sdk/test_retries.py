"""Answers are lost between a real server and the client."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from support.helpers import eventually, ids, output, start_when_ready
from support.relay import LossyRelay


@pytest.fixture
def relay(node):
    with LossyRelay(node.url) as lossy:
        yield lossy


@pytest.fixture
def sdk(connect, relay, node):
    return connect(relay.url, node.token)


@pytest.fixture
def sandbox(sdk, images, job):
    return sdk.create(images.busybox, labels=job)


def test_what_has_no_key_of_the_users_still_happens_once(sdk, relay, images, job):
    def losing_the_answer(action):
        cuts = relay.cuts
        relay.cut_after(20)
        answer = action()
        assert relay.cuts == cuts + 1
        return answer

    sandbox = losing_the_answer(lambda: sdk.create(images.busybox, labels=job))
    script = "echo ran >>/runs; cat /runs"
    assert losing_the_answer(lambda: sandbox.exec(script)).stdout == "ran\n"
    assert losing_the_answer(lambda: sandbox.stream(script)).result().stdout == "ran\n" * 2
    children = losing_the_answer(lambda: sandbox.fork(2))
    assert sorted(ids(sdk.list(job))) == sorted(ids([sandbox, *children]))

    command = losing_the_answer(lambda: sandbox.start(["cat"], open_stdin=True))
    for part in "abc":
        losing_the_answer(lambda part=part: command.write(part))
    losing_the_answer(command.close_stdin)
    assert losing_the_answer(command.wait).stdout == "abc"
    losing_the_answer(sandbox.remove)


def test_what_cannot_have_a_key_is_not_repeated(sdk, sandbox, relay, images):
    command = sandbox.command(start_when_ready(sandbox, "echo ready; exec cat").info.number)
    for action in (
        lambda: sdk.call(images.busybox, "true"),
        lambda: command.write("once"),
        lambda: command.signal(18),
    ):
        relay.cut_after(0)
        with pytest.raises(dsec.ConnectionLostError, match="may have taken effect") as caught:
            action()
        assert not caught.value.retryable
    command.close_stdin()
    assert command.wait().stdout == "ready\nonce"


def test_a_stream_goes_on_from_where_it_was_cut(sandbox, relay):
    texts = {"stdout": "", "stderr": ""}
    relay.cut_after(30_000)
    for piece in sandbox.stream("seq 50000; seq 50000 >&2", output_limit="1M"):
        texts[piece.stream] += piece.text
        if relay.cuts == 1:
            relay.cut_after(30_000)
    assert relay.cuts >= 1
    whole = [str(number) for number in range(1, 50_001)]
    assert texts["stdout"].split() == texts["stderr"].split() == whole


def test_a_slow_transfer_that_always_breaks_is_given_up(connect, sandbox, relay, node, monkeypatch):
    monkeypatch.setattr(dsec._link, "_HEALTHY_SECONDS", 0)
    monkeypatch.setattr(
        dsec._link._log, "info", lambda *_: relay.cuts < 100 and relay.cut_after(999)
    )
    impatient = connect(relay.url, node.token, retry_for=0.2).get(sandbox.id)
    relay.cut_after(999)
    with pytest.raises(dsec.ConnectionLostError):
        impatient.read_file("/bin/busybox")


def test_a_long_wait_does_not_undo_a_pause(client, images, job, monkeypatch):
    monkeypatch.setattr(dsec._command, "_LONGEST_POLL", 0.01)
    sandbox = client.create(images.busybox, labels=job)
    command = sandbox.start(["cat"], open_stdin=True)
    first = command.info
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(command.wait)
        try:
            eventually(lambda: command.info is not first)
            sandbox.pause()
            for _ in range(3):
                eventually(lambda last=command.info: command.info is not last)
            assert sandbox.refresh().state == "paused"
        finally:
            sandbox.command(first.number).close_stdin()
        assert waiting.result().ok


def test_a_transfer_that_was_cut_starts_again(sandbox, relay, tmp_path):
    (tmp_path / "data").write_bytes(data := os.urandom(1 << 20))
    relay.cut_after(0)
    sandbox.upload(tmp_path, "/d")
    assert output(sandbox, "wc -c </d/data") == f"{1 << 20}\n"
    relay.cut_after(500_000)
    assert sandbox.read_file("/d/data") == data
    relay.cut_after(500_000)
    sandbox.download("/d", tmp_path / "copy")
    assert (tmp_path / "copy/data").read_bytes() == data
    assert relay.cuts == 3
