"""What a Dockerfile's build reaches, in network namespaces that have no route out."""

import functools
import os
import random
import shutil
import signal
import socket
import subprocess
from http.server import SimpleHTTPRequestHandler

import pytest

from support import internet
from support.helpers import eventually
from support.hosts import processes_with
from support.internet import ECHO, LINK_LOCAL, NODE, PRIVATE, PUBLIC
from support.node import PROGRAMS
from support.web import serving

ON_BASE = "--build-context=busy=env/base:1"
GATEWAY = "192.0.0.2"
PLACES = [PUBLIC, PRIVATE, NODE, "example.test", LINK_LOCAL, GATEWAY, "127.0.0.1"]
TRY_PLACES = f"""FROM busy
RUN for host in {" ".join(PLACES)}; do \\
      echo | timeout 5 nc $host {ECHO} | grep -q hello && echo $host; \\
    done >/reached; true
"""


@pytest.fixture(autouse=True)
def _on_a_node(scratch, base):
    with internet.as_node(scratch):
        yield
        eventually(lambda: not internet.slirp_processes())


@pytest.mark.parametrize(
    ("flags", "reached"),
    [
        ([], PLACES[:4]),
        pytest.param(["--network=host"], [*PLACES[:5], "127.0.0.1"], marks=pytest.mark.slow),
        pytest.param(["--network=none"], [], marks=pytest.mark.slow),
    ],
)
def test_what_a_step_reaches(builder, flags, reached):
    builder.write("task", {"Dockerfile": TRY_PLACES})
    builder("import", "env/t", "dockerfile:task", ON_BASE, *flags)
    assert builder("cat", "env/t", "/reached").split() == reached


@pytest.mark.parametrize("host", ["127.0.0.1", NODE])
def test_add_downloads_from_the_node_but_not_from_its_loopback(builder, host):
    builder.write("www", {"file": "text"})
    handler = functools.partial(SimpleHTTPRequestHandler, directory=builder.directory / "www")
    with serving(handler, address=host) as url:
        builder.write("task", {"Dockerfile": f"FROM busy\nADD {url}/file /file\n"})
        done = builder.attempt("import", "env/t", "dockerfile:task", ON_BASE)
    if host == NODE:
        assert builder("cat", "env/t", "/file") == "text", done.stderr
    else:
        assert (done.returncode, "connection refused" in done.stderr) == (1, True), done.stderr


def test_add_resolves_names_and_reaches_nothing_link_local(builder):
    for name in "example.test", LINK_LOCAL:
        builder.write("task", {"Dockerfile": f"FROM busy\nADD http://{name}:81/file /file\n"})
        errors = builder.attempt("import", "env/t", "dockerfile:task", ON_BASE).stderr
        ending = "no route to host" if name == LINK_LOCAL else f"{PUBLIC}:81: connect: connection"
        assert ending in errors


def test_builds_at_once_have_their_own_ports_and_know_their_own_address(builder):
    for name in "ab":
        serve = "httpd -p 8080 -h /www && sleep 1 && wget -O /got $(hostname -i):8080/name"
        steps = f"FROM busy\nRUN mkdir /www && echo {name} >/www/name && {serve}\n"
        builder.write(name, {"Dockerfile": steps})
    builder("import", "--from-file=-", ON_BASE, input="dockerfile:a\ndockerfile:b\n")
    assert [builder("cat", f"env/{name}", "/got") for name in "ab"] == ["a", "b"]


@pytest.fixture
def as_nobody(builder):
    """The start of a command line for a user who may build, as on an ordinary machine."""
    home = builder.directory
    shutil.copy(PROGRAMS / "mkdsec-layer", home)
    (home / "ids").write_text("nobody:200000:65536\n")
    home.parent.chmod(0o711)
    script = """chown -R nobody .
        mount --bind ids /etc/subuid; mount --bind ids /etc/subgid
        mount -t tmpfs tmpfs /dev/net; mknod -m 666 /dev/net/tun c 10 200
        export HOME=$PWD XDG_RUNTIME_DIR=$PWD
        exec setpriv --reuid=nobody --regid=nogroup --clear-groups ./mkdsec-layer "$@"
        """
    return ["unshare", "--mount", "sh", "-ec", script, "sh"]


def start_import(builder, program):
    return subprocess.Popen(
        [*program, "import", "env/t", "dockerfile:task", ON_BASE],
        env=os.environ | builder.variables,
        cwd=builder.directory,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize("flags", ["", "--plain-http"])
def test_a_machine_with_shared_mounts_keeps_them(builder, flags):
    builder.write("task", {"Dockerfile": "FROM busy\nRUN true\n"})
    script = f"""mount --make-rshared /
        mkdir disk; mount -t tmpfs tmpfs disk; mkdir disk/inner; mount -t tmpfs tmpfs disk/inner
        cat /etc/resolv.conf >before
        "$@" {flags}
        mountpoint disk/inner; cmp before /etc/resolv.conf"""
    program = ["unshare", "--mount", "sh", "-ec", script, "sh", PROGRAMS / "mkdsec-layer"]
    with start_import(builder, program) as importer:
        errors = importer.communicate()[1]
    assert importer.returncode == 0, errors


@pytest.mark.slow
def test_a_user_other_than_root_gets_the_same_network(builder, as_nobody):
    builder.write("task", {"Dockerfile": TRY_PLACES})
    with start_import(builder, as_nobody) as importer:
        errors = importer.communicate()[1]
    assert importer.returncode == 0, errors
    assert builder("cat", "env/t", "/reached").split() == PLACES[:4]


@pytest.mark.slow
@pytest.mark.parametrize("user", ["root", "nobody"])
@pytest.mark.parametrize("victim", ["importer", "network"])
def test_a_build_ends_with_its_importer_and_with_its_network(builder, request, user, victim):
    mark = str(random.randrange(10**8, 10**9))
    builder.write("task", {"Dockerfile": f"FROM busy\nRUN nc {NODE} 99 -e sleep {mark}\n"})
    program = (
        [PROGRAMS / "mkdsec-layer"] if user == "root" else request.getfixturevalue("as_nobody")
    )
    with (
        socket.create_server((NODE, 99)) as server,
        start_import(builder, program) as importer,
        server.accept()[0],
    ):
        (slirp,) = internet.slirp_processes()
        os.kill(importer.pid if victim == "importer" else int(slirp), signal.SIGTERM)
        errors = importer.communicate()[1]
    assert importer.returncode != 0
    eventually(lambda: not processes_with(mark), seconds=30)
    assert victim == "importer" or "gives the build its network, has ended" in errors
    assert builder.names("env/") == ["env/base:1"]
