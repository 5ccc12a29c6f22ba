"""The guards leave real tools working, in a real Debian."""

import re

import httpx
import pytest

from support.helpers import connect_when_listening, output

CRASH = "int main(void) { int answer = 42; return *(volatile int*)0 + answer; }"


def run(sandbox, folder, script, files=None):
    return output(sandbox, "set -e\n" + script, workdir=folder, files=files)


def test_dpkg(debian, folder):
    files = {
        "p/DEBIAN/control": "Package: hi\nVersion: 1\nArchitecture: all\nDescription: a test\n",
        "p/DEBIAN/postinst": "#!/bin/sh\nuseradd --system greeter && chown greeter /usr/bin/hi\n",
        "p/usr/bin/hi": "#!/bin/sh\nstat -c %U $0\n",
    }
    script = """chmod 755 p/DEBIAN/postinst p/usr/bin/hi
        dpkg-deb --build p hi.deb >&2; dpkg -i hi.deb >&2; hi; dpkg --purge hi >&2"""
    assert run(debian, folder, script, files) == "greeter\n"


@pytest.mark.contained
@pytest.mark.slow_in_guests
def test_pip(debian, folder):
    files = {
        "setup.py": "from setuptools import setup; setup(name='hi', version='1')",
        "hi.py": "print(__file__)",
    }
    script = """pip wheel --no-index --no-build-isolation . >&2
        pip install --no-index --break-system-packages hi-1-*.whl >&2
        cd /; python3 -m hi"""
    assert run(debian, folder, script, files).endswith("/dist-packages/hi.py\n")


def test_git(debian, folder):
    script = """git init -q a; cd a; echo text >file; git add file
        git -c user.name=test -c user.email=test@localhost commit -qm first
        git gc -q; git clone -q . ../b; cat ../b/file"""
    assert run(debian, folder, script) == "text\n"


def test_gcc_and_gdb(debian, folder):
    script = "gcc -g crash.c; gdb -batch -ex run -ex 'print answer' ./a.out"
    text = run(debian, folder, script, {"crash.c": CRASH})
    assert "SIGSEGV" in text
    assert "$1 = 42" in text


@pytest.mark.also_in_guests
def test_a_breakpoint_in_a_layers_program_leaves_it_whole(debian):
    orders = ["set breakpoint pending on", "break write", "run", "delete", "continue"]
    script = ["gdb", "-batch", *(f"-ex={order}" for order in orders), "--args", "echo", "whole"]
    text = debian.exec(script).stdout
    assert re.search(r"Breakpoint 1, .*\nwhole\n.*exited normally", text, re.DOTALL), text


def test_su(debian, folder):
    script = "useradd -m bob; su - bob -c 'id -un; pwd; touch /etc/mine 2>/dev/null || echo denied'"
    assert run(debian, folder, script) == "bob\n/home/bob\ndenied\n"


def test_threads_processes_and_shared_memory(debian):
    program = "import multiprocessing as m; print(sum(m.Pool(2).map(abs, range(-9, 0))))"
    assert output(debian, ["python3", "-c", program]) == "45\n"


@pytest.mark.stateful
def test_a_background_server_outlives_the_command_that_started_it(debian, folder):
    # It logs each request to the output of a command that has ended.
    server = run(debian, folder, "python3 -m http.server 8000 & echo $!", {"page": "served"})
    connect_when_listening(debian, 8000).close()
    fetch = "import urllib.request as u; print(u.urlopen('http://localhost:8000/page').read())"
    assert output(debian, ["python3", "-c", fetch]) == "b'served'\n"
    with debian.forward(8000) as forwarder:
        page = httpx.get(f"http://127.0.0.1:{forwarder.port}/page", trust_env=False, timeout=None)
    assert page.text == "served"
    output(debian, f"kill {server.split()[0]}")
