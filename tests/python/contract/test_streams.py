"""Output as it comes, input as it goes, and terminals."""

import os

import pytest

from support.helpers import output, read_through, unique


def test_output_arrives_while_the_command_runs(sandbox):
    with sandbox.stream("echo ask >&2; read word; echo $word; exit 3", open_stdin=True) as stream:
        first = stream.read()
        assert (first.stream, first.offset, first.data) == ("stderr", 0, b"ask\n")
        stream.command.write("answer\n")
        assert [(piece.stream, piece.text) for piece in stream] == [("stdout", "answer\n")]
        assert stream.result().exit_code == 3


@pytest.mark.slow_in_guests
def test_the_first_stream_skips_nothing_however_small_the_limit(sandbox):
    with sandbox.stream(["seq", "300000"], output_limit="1K") as stream:
        text = "".join(piece.text for piece in stream)
        assert text.split() == [str(number) for number in range(1, 300_001)]
        assert stream.result().truncated


def test_a_later_stream_says_what_was_omitted(sandbox):
    whole = "".join(f"{number}\n" for number in range(1, 10_001)).encode()
    pieces = list(sandbox.command(sandbox.exec("seq 10000", output_limit="1K").number).stream())
    for piece in pieces:
        assert piece.data == whole[piece.offset :][: len(piece.data)]
    assert sum(len(piece.data) for piece in pieces) <= 1024
    assert sum(piece.omitted + len(piece.data) for piece in pieces) == len(whole)


def test_a_client_that_drops_finds_that_the_command_ran_on(sandbox, client):
    key = unique()
    with sandbox.stream("echo before; read _; seq 50000", key=key, open_stdin=True) as stream:
        read_through(stream, "before\n")
    command = client.get(sandbox.id).command(key=key)
    command.write("\n")
    rest = "".join(f"{number}\n" for number in range(1, 50_001))
    assert command.wait().stdout == "before\n" + rest
    assert "".join(piece.text for piece in command.stream(stdout_offset=7)) == rest


@pytest.mark.slow_in_guests
def test_a_client_that_comes_back_does_not_wait_for_its_old_stream(sandbox):
    options = {"key": unique(), "output_limit": "1K"}
    with sandbox.stream("yes | head -c 30000000", **options):
        assert sandbox.start("yes | head -c 30000000", **options).wait("5m").ok


def test_input_comes_in_parts_until_it_is_closed(sandbox):
    parts = [os.urandom(300_000), b"", b"end"]
    command = sandbox.start(["cat"], stdin=b"first", open_stdin=True)
    for part in parts:
        command.write(part)
    command.close_stdin()
    assert command.wait().stdout_bytes == b"first" + b"".join(parts)
    command.write(b"dropped")


def test_input_that_is_sent_again_arrives_once(sandbox):
    command = sandbox.start(["cat"], open_stdin=True)
    command.write("abc", offset=0)
    command.write("abc", offset=0)
    command.write("bcde", offset=1)
    command.close_stdin()
    assert command.wait().stdout == "abcde"


def test_there_is_a_terminal_only_when_asked_for(sandbox):
    script = "test -t 0 && test -t 1 && test -t 2 && stty size </dev/tty"
    assert output(sandbox, script, terminal=True) == "24 80\r\n"
    assert not sandbox.exec(script).ok


def test_a_terminal_has_a_size_and_takes_keys(sandbox):
    script = "stty size; read _; stty size; exec cat"
    with sandbox.stream(script, terminal=(30, 100), open_stdin=True) as stream:
        read_through(stream, "30 100")
        stream.command.resize(50, 132)
        stream.command.write("\r")
        read_through(stream, "50 132")
        # The terminal echoes the line, and cat repeats it once it has replaced the shell.
        stream.command.write("line\r")
        read_through(stream, "line\r\nline")
        stream.command.write("\x03")
        assert stream.result().exit_code == 130


@pytest.mark.parametrize(
    "script",
    [
        "exec > >(tee /dev/null) 2>&1; echo one; echo two",
        "exec > >(sleep .05; cat); echo one; echo two",
        "echo one; (sleep .3; echo two) &",
    ],
)
def test_what_a_command_started_may_write_after_its_end(debian, script):
    for _ in range(3):
        assert output(debian, ["bash", "-c", script]) == "one\ntwo\n"


def test_a_process_that_keeps_the_output_open_does_not_keep_the_command(create):
    result = create().exec("sleep 1000 & echo started", timeout=100)
    assert (result.outcome, result.stdout) == ("exited", "started\n")
