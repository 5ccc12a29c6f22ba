"""The commands of docs/tutorial.md run as they are written, and print what the page shows.

In its `console` blocks, a line that starts with "$ " is a command, and the lines below it are all
of its output, of both streams. "…" stands for any text.
"""

import contextlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

import dsec
from support.namespaces import ip, new_namespace
from support.node import PROGRAMS, TOP, run_program

IMAGE = TOP / "build/images/tests.tar"
# The page runs this in a second shell.
SERVE = "dsec serve"
END_OF_OUTPUT = "-- the command has ended --"


def steps_of(page):
    """Returns each command with the output that is shown for it."""
    blocks = re.findall(r"^```console\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)


def matches(shown, output):
    return re.fullmatch(".*".join(map(re.escape, shown.split("…"))), output, re.DOTALL)


class Reader:
    """Someone who follows the page, with a node and a store of their own."""

    def __init__(self, directory, stack):
        self._directory, self._stack = directory, stack
        (directory / "debian.tar").symlink_to(IMAGE)
        (directory / "launcher").symlink_to(TOP / "launcher")
        (directory / "config.json").write_text("{}")
        self._variables = {
            "DSEC_ROOT": str(directory / "root"),
            "DSEC_CONFIG": str(directory / "config.json"),
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
        }
        stack.callback(run_program, self._variables, "dsecfsd", "stop")
        self._shell = self._start("bash")

    def type(self, command):
        """Returns the command's output."""
        if command == SERVE:
            return self._serve()
        self._shell.stdin.write(f"{{ {command}\n}} </dev/null; echo '{END_OF_OUTPUT}'\n")
        self._shell.stdin.flush()
        output = ""
        for line in self._shell.stdout:
            if line.endswith(f"{END_OF_OUTPUT}\n"):
                return output + line.removesuffix(f"{END_OF_OUTPUT}\n")
            output += line
        pytest.fail(f"the shell ended at `{command}`: {output}")

    def _serve(self):
        # Its warnings depend on the machine, so they are not compared.
        server = self._start(*SERVE.split(), stderr=None)
        self._stack.callback(server.terminate)
        greeting = server.stdout.readline()
        assert greeting, "the server did not start"
        self._stack.callback(self._remove_sandboxes)
        return greeting

    def _remove_sandboxes(self):
        """They would outlive the server of a test that failed halfway."""
        files = self._directory / "root/server"
        url, token = ((files / name).read_text().strip() for name in ("url", "token"))
        with dsec.Client(url, token) as client:
            for sandbox in client.list():
                sandbox.remove()

    def _start(self, *arguments, stderr=subprocess.STDOUT):
        return self._stack.enter_context(
            subprocess.Popen(
                arguments,
                cwd=self._directory,
                env=os.environ | self._variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
            )
        )


@pytest.fixture
def reader(scratch):
    if not IMAGE.exists():
        pytest.skip(f"needs {IMAGE}, which `tools/dev test` makes")
    # In a network namespace of its own, the server's default port is free.
    with new_namespace(), contextlib.ExitStack() as stack:
        ip("link set lo up")
        yield Reader(Path(tempfile.mkdtemp(prefix="t", dir=scratch)), stack)


def test_the_tutorial_works_as_it_is_written(reader):
    page = (TOP / "docs/tutorial.md").read_text(encoding="utf-8")
    steps = steps_of(page)
    assert 0 < len(steps) == page.count("\n$ "), "a command is outside the console blocks"
    for command, shown in steps:
        output = reader.type(command)
        assert matches(shown, output), f"`{command}` printed:\n{output}\nThe page shows:\n{shown}"
