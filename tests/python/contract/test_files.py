"""Files and directories in and out."""

import os
import socket

import httpx
import pytest

import dsec
from support.helpers import output

pytestmark = pytest.mark.stateful


@pytest.mark.parametrize("size", [0, 5_000_001])
def test_a_file_goes_in_and_comes_out(sandbox, folder, size):
    path, data = f"{folder}/new/a b&c=%2F?#\nž", os.urandom(size)
    sandbox.write_file(path, data)
    assert output(sandbox, ["stat", "-c", "%s %a", path]) == f"{size} 644\n"
    assert sandbox.read_file(path) == data


def test_a_file_keeps_its_mode_unless_given_one(sandbox, folder):
    sandbox.write_file(folder, "#!/bin/sh\necho one", mode=0o750)
    sandbox.write_file(folder, "#!/bin/sh\nstat -c %a $0")
    assert output(sandbox, [folder]) == "750\n"


def test_paths_start_at_the_working_directory_and_belong_to_the_user(create, tmp_path):
    sandbox = create(workdir="/tmp", user="ann")
    (tmp_path / "inner").write_text("2")
    sandbox.write_file("a/file", "1")
    sandbox.upload(tmp_path, "b")
    assert output(sandbox, "cd /tmp; stat -c %U a a/file b b/inner") == "ann\n" * 4


def test_only_a_regular_file_can_be_read(sandbox, folder):
    output(sandbox, f"mkdir {folder}; mkfifo {folder}/pipe")
    with pytest.raises(dsec.NotFoundError, match="absent"):
        sandbox.read_file(f"{folder}/absent")
    for path in (folder, f"{folder}/pipe", "/dev/zero"):
        with pytest.raises(dsec.ConflictError):
            sandbox.read_file(path)


def test_a_transfer_that_breaks_leaves_the_old_file(sandbox, node, folder):
    sandbox.write_file(f"{folder}/file", "old")
    url = httpx.URL(node.url)
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(
            f"PUT /v1/sandboxes/{sandbox.id}/file?path={folder}/file HTTP/1.1\r\nHost: test\r\n"
            f"Authorization: Bearer {node.token}\r\nContent-Length: 900000\r\n\r\n".encode()
            + bytes(500_000)
        )
        connection.shutdown(socket.SHUT_WR)
        assert b" 204 " not in connection.recv(100)
    assert sandbox.read_file(f"{folder}/file") == b"old"


def test_a_directory_goes_in_and_comes_out(sandbox, folder, tmp_path):
    source, copy, deep = tmp_path / "source", tmp_path / "copy", "d" * 120 + "/" + "ž" * 100
    (source / "empty").mkdir(parents=True)
    (source / deep).parent.mkdir()
    (source / deep).write_bytes(data := os.urandom(300_000))
    (source / "run").write_text("#!/bin/sh\necho ran")
    (source / "run").chmod(0o755)
    os.utime(source / "run", (1e9, 1e9))
    (source / "link").symlink_to(deep)
    os.link(source / "run", source / "twin")

    sandbox.upload(source, folder)
    assert output(sandbox, "./twin; stat -c %Y run", workdir=folder) == "ran\n1000000000\n"
    assert sandbox.download(folder, copy) == []
    assert sorted(os.listdir(copy)) == sorted(os.listdir(source))
    assert os.readlink(copy / "link") == deep
    assert (copy / deep).read_bytes() == data
    assert ((copy / "run").stat().st_mode & 0o777, (copy / "run").stat().st_mtime) == (0o755, 1e9)
    assert (copy / "twin").read_text() == (source / "run").read_text()


def test_transfers_need_nothing_of_the_image(create, images, tmp_path):
    sandbox = create(images.bare)
    (tmp_path / "one").write_text("1")
    sandbox.upload(tmp_path, "/in")
    sandbox.write_file("/in/two", "2")
    sandbox.download("/in", tmp_path / "out")
    assert {path.read_text() for path in (tmp_path / "out").iterdir()} == {"1", "2"}


@pytest.mark.parametrize("prefix", ["", "../../../../../../../../..", "/proc/self/root"])
def test_a_transfer_never_follows_a_link_out(sandbox, folder, tmp_path, prefix):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_text("the host's")
    output(sandbox, ["ln", "-s", f"{prefix}{outside}", "link"], workdir=folder)

    with pytest.raises((dsec.NotFoundError, dsec.ConflictError)):
        sandbox.read_file(f"{folder}/link/secret")
    with pytest.raises((dsec.NotFoundError, dsec.ConflictError)):
        sandbox.download(f"{folder}/link", tmp_path / "through")
    assert sandbox.exec(["true"], collect=f"{folder}/link/secret").files == {}
    assert sandbox.download(folder, tmp_path / "copy") == ["link"]

    # Once the link leads somewhere in the sandbox, that is where writes may land.
    output(sandbox, ["mkdir", "-p", str(outside)])
    (tmp_path / "copy/planted").write_text("the sandbox's")
    for write in (
        lambda: sandbox.write_file(f"{folder}/link/secret", "the sandbox's"),
        lambda: sandbox.upload(tmp_path / "copy", f"{folder}/link"),
    ):
        try:
            write()
        except (dsec.NotFoundError, dsec.ConflictError):
            assert prefix.startswith("/proc")
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [
        ("secret", "the host's")
    ]
