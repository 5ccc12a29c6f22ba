"""Files and directories in and out."""

import io
import os
import socket
import tarfile

import httpx
import pytest

import dsec
from support.helpers import eventually, output, unique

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


def test_file_calls_have_the_powers_of_their_user(create, tmp_path):
    sandbox = create(user="ann")
    sandbox.write_file("/root/answer", "42", mode=0o600, user="root")
    output(sandbox, "ln -s /root/answer /tmp/out; mkdir /tmp/d; ln -s /root /tmp/d/sub")
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/answer").write_text("forged")

    for call in (
        lambda: sandbox.read_file("/tmp/out"),
        lambda: sandbox.download("/root", tmp_path / "copy"),
        lambda: sandbox.write_file("/tmp/out", "forged"),
        lambda: sandbox.write_file("/root/new", "forged"),
        lambda: sandbox.upload(tmp_path / "sub", "/tmp/d/sub"),
    ):
        with pytest.raises(dsec.ConflictError, match=r"Permission denied|answer"):
            call()
    assert "Permission denied" in sandbox.exec(["true"], collect="/tmp/out").file_errors["/tmp/out"]
    assert sandbox.exec(["true"], files={"/tmp/out": "forged"}).exit_code == 126
    assert sandbox.exec(["true"], user="root", collect="/root/answer").files
    assert sandbox.read_file("/root/answer", user="root") == b"42"
    with pytest.raises(dsec.ConflictError, match="no user 'bob'"):
        sandbox.read_file("/tmp/out", user="bob")


@pytest.mark.parametrize("directory_mode", ["755", "777"])
def test_a_user_can_write_anothers_file_that_is_open_to_it(sandbox, folder, directory_mode):
    output(sandbox, f"mkdir -m {directory_mode} {folder}; cd {folder}; echo old >f; chmod 666 f")
    sandbox.write_file(f"{folder}/f", "new", user="ann")
    assert (
        output(sandbox, "cat f; stat -c ' %U %a' f; ls -A", workdir=folder) == "new root 666\nf\n"
    )


ACL = (
    "02000000 01000600ffffffff 02000600e8030000 04000400ffffffff 10000600ffffffff 20000000ffffffff"
)


def test_a_file_keeps_its_acl_and_xattrs(debian, folder):
    debian.write_file(folder, "old")
    set_them = f"os.setxattr(f, 'user.a', b'1'); os.setxattr(f, A, bytes.fromhex('{ACL}'))"
    show = "print(os.getxattr(f, 'user.a'), os.getxattr(f, A).hex(), os.stat(f).st_mode)"
    start = f"import os; f, A = '{folder}', 'system.posix_acl_access'"
    before = output(debian, ["python3", "-c", f"{start}; {set_them}; {show}"])
    debian.write_file(folder, "new")
    assert output(debian, ["python3", "-c", f"{start}; {show}"]) == before


def test_an_unfinished_directory_upload_shows_nowhere(create, node, images):
    sandbox, archive = create(), io.BytesIO()
    sandbox.write_file("/in/file", "old")
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, size in ("first", 1), ("file", 3_000_000):
            entry = tarfile.TarInfo(name)
            entry.size = size
            tar.addfile(entry, io.BytesIO(bytes(size)))
    url = httpx.URL(node.url)
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(
            f"PUT /v1/sandboxes/{sandbox.id}/directory?path=/in HTTP/1.1\r\nHost: test\r\n"
            f"Authorization: Bearer {node.token}\r\nContent-Length: 4000000\r\n\r\n".encode()
            + archive.getvalue()[:2_000_000]
        )
        eventually(lambda: sandbox.exec("test -e /in/first").ok)
        snapshot = sandbox.commit(f"snapshot/{unique('t')}:1", only="/in")
        connection.shutdown(socket.SHUT_WR)
        assert b" 204 " not in connection.recv(100)

    assert images.mkdsec_layer("ls", "-R", snapshot.name).split() == ["in", "in/file", "in/first"]
    eventually(lambda: output(sandbox, "ls -A /in") == "file\nfirst\n")
    assert sandbox.read_file("/in/file") == b"old"
