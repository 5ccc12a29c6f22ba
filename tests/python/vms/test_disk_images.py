"""A full VM that boots a disk which lies as a file in a layer."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import dsec
from support import internet
from support.hosts import emulators
from support.node import PROGRAMS, Node

FILLING = 48 << 20


@pytest.fixture(scope="module")
def disks(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("disks")
    source = Path(__file__).parents[1] / "support/boot_sector.S"
    for command in (
        ["cc", "-c", "-o", "object", source],
        ["objcopy", "-O", "binary", "-j", ".text", "object", "raw"],
    ):
        subprocess.run(command, cwd=folder, check=True)
    with (folder / "raw").open("ab") as raw:
        raw.write(b"." + os.urandom(FILLING - 513))
    subprocess.run(["qemu-img", "convert", "-O", "qcow2", "raw", "qcow2"], cwd=folder, check=True)
    for partial in ["-b", "/usr/bin/env", "-F", "raw", "backed"], ["-o", "data_file=data", "split"]:
        command = ["qemu-img", "create", "-q", "-f", "qcow2", *partial, "1M"]
        subprocess.run(command, cwd=folder, check=True)
    (folder / "raw").rename(folder / "raw, with=odd name")
    return images.build("base", folder)


def hear(console, marker):
    heard = b""
    while marker not in heard:
        heard += (piece := console.recv(4096))
        assert piece, heard
    return heard


def press(sandbox, key, answer):
    with sandbox.console() as console:
        console.sendall(key)
        hear(console, answer)


@pytest.mark.parametrize("path", ["/raw, with=odd name", "/qcow2"])
def test_it_boots_lazily_and_writes_only_its_own_copy(make_node, disks, path):
    node = make_node()
    first, second = (
        node.client().create(disks, backend="vm", disk_image=path, memory="64M") for _ in range(2)
    )
    for sandbox in first, second:
        with sandbox.console() as console:
            hear(console, b"booted\n")
    press(first, b"QX", b"booted\n.Q")
    press(second, b"Z", b"booted\n.")
    assert json.loads(node.run("dsecfsd", "status", "--json"))["fetched_bytes"] < FILLING / 2

    first.pause()
    (copy,) = first.fork()
    node.restart(kill=True)
    press(first, b"Y", b"X")
    press(copy, b"W", b"X")
    press(second, b"V", b"Z")


def test_the_command_line_has_its_console(node, disks, job):
    label = "=".join(*job.items())
    flags = ["--backend", "vm", "--disk-image", "/qcow2", "--memory", "64M", "--label", label]
    sandbox = node.run("dsec", "create", *flags, disks).strip()
    with subprocess.Popen(
        [PROGRAMS / "dsec", "console", sandbox],
        env=os.environ | node.variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as console:
        assert any(line.endswith(b"booted\n") for line in console.stdout)
        console.stdin.write(b"ab")
        console.stdin.close()
        assert console.stdout.read(2) == b".a"
        node.run("dsec", "rm", sandbox)
    assert console.returncode == 0


def test_its_emulator_has_the_resolvers_of_its_policy(scratch, images, disks):
    def resolvers():
        (qemu,) = emulators(node)
        return (qemu / "root/etc/resolv.conf").read_text().count("nameserver")

    with internet.as_node(scratch), Node(scratch, images.store) as node:
        options = {"backend": "vm", "disk_image": "/qcow2", "memory": "64M"}
        sandbox = node.client().create(disks, network="public", **options)
        assert resolvers() == 1
        sandbox.pause()
        sandbox.resume()
        assert resolvers() == 1
        sandbox.set_network("none")
        assert resolvers() == 0


def test_it_has_no_agent(create, disks):
    sandbox = create(disks, "vm", disk_image="/qcow2", memory="64M")
    with pytest.raises(dsec.ConflictError, match="use its console"):
        sandbox.exec(["true"])
    with pytest.raises(dsec.InvalidRequestError, match="no layer to commit"):
        sandbox.commit("snapshot/none:1")


@pytest.mark.parametrize(
    ("backend", "path", "cause"),
    [
        ("vm", "/absent", "No such file"),
        ("vm", "/backed", "names a backing or data file"),
        ("vm", "/split", "names a backing or data file"),
        ("vm", "qcow2", "absolute path"),
        ("microvm", "/qcow2", "needs the backend vm"),
    ],
)
def test_what_cannot_boot_is_refused(create, disks, backend, path, cause):
    with pytest.raises(dsec.InvalidRequestError, match=cause):
        create(disks, backend, disk_image=path)


def test_a_container_has_no_console(create):
    with pytest.raises(dsec.ConflictError, match="has no console"):
        create(backend="container").console()
