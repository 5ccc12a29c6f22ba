"""Small things that many tests need."""

import os
import time

import dsec


def unique(prefix=""):
    return prefix + os.urandom(6).hex()


def eventually(condition, seconds=120):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def output(sandbox, command, **options):
    """The standard output of a command that must succeed."""
    result = sandbox.exec(command, **options)
    assert result.ok, f"{result.outcome} {result.exit_code} {result.message}\n{result.stderr}"
    return result.stdout


def read_through(stream, marker):
    """Returns the stream's text so far, once `marker` is in it."""
    text = ""
    while marker not in text:
        piece = stream.read()
        assert piece is not None, f"the output ended before {marker!r}, with {text!r}"
        text += piece.text
    return text


def start_when_ready(sandbox, script, **options):
    """Starts a script that has open input, and returns once it has printed `ready`."""
    with sandbox.stream(script, open_stdin=True, **options) as stream:
        read_through(stream, "ready")
        return stream.command


def connect_when_listening(sandbox, port):
    def attempt():
        try:
            return sandbox.connect(port)
        except dsec.ConflictError:
            return None

    return eventually(attempt)


def receive_all(sock):
    with sock.makefile("rb") as file:
        return file.read()


def ids(sandboxes):
    return [sandbox.id for sandbox in sandboxes]


def records(log, kind):
    return [record for record in log if record["type"] == kind]
