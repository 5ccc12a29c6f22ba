"""A downloaded directory. A mock sends the archives that a subverted sandbox could."""

import io
import os
import tarfile

import pytest

import dsec
from sdk.test_other_servers import SANDBOX
from support.web import scripted


def entry(name, kind=tarfile.REGTYPE, target="", mode=0o644):
    member = tarfile.TarInfo(name)
    member.type, member.linkname, member.mode, member.uid = kind, str(target), mode, 1234
    return member


def link(name, target):
    return entry(name, tarfile.SYMTYPE, target)


def hard_link(name, target):
    return entry(name, tarfile.LNKTYPE, target)


@pytest.fixture
def outside(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("mine")
    yield secret
    assert set(os.listdir(tmp_path)) <= {"secret", "copy"}
    assert (secret.read_text(), secret.stat().st_nlink) == ("mine", 1)


@pytest.fixture
def download(tmp_path, outside):
    def run(*members):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for member in members:
                tar.addfile(member, io.BytesIO())
        with scripted((200, SANDBOX), (200, archive.getvalue())) as (url, _):
            return dsec.Client(url, "token").get("a").download("/", tmp_path / "copy")

    return run


@pytest.mark.parametrize("name", ["../planted", "a/../../planted", "{}/planted", "a/" * 3000])
def test_a_name_that_leads_out_is_refused(download, tmp_path, name):
    with pytest.raises(dsec.UnsafeArchiveError):
        download(entry(name.format(tmp_path)))
    with pytest.raises(dsec.UnsafeArchiveError):
        download(hard_link("a", name.format(tmp_path).replace("planted", "secret")))


def test_only_links_that_stay_inside_are_made(download, tmp_path, outside):
    skipped = download(
        link("d/up", ".."),
        link("d/sibling", "../file"),
        link("absolute", outside),
        link("parent", "../secret"),
        link("chain", "d/up/../secret"),
        hard_link("shallower", "d/up"),
        entry("parent/secret"),
    )
    assert skipped == ["absolute", "parent", "chain", "shallower"]
    assert os.readlink(tmp_path / "copy/d/sibling") == "../file"


def test_links_that_were_there_are_not_followed(download, tmp_path, outside):
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/soft").symlink_to(outside)
    (tmp_path / "copy/up").symlink_to(tmp_path)
    os.link(outside, tmp_path / "copy/hard")
    assert download(hard_link("twin", "soft"), entry("soft"), entry("hard")) == ["twin"]
    for member in (entry("up/secret"), hard_link("a", "up/secret"), entry("up", tarfile.DIRTYPE)):
        with pytest.raises(dsec.UnsafeArchiveError, match="up"):
            download(member)


def test_no_device_special_bit_or_owner_arrives(download, tmp_path):
    skipped = download(
        entry(".", tarfile.DIRTYPE, mode=0o777),
        entry("disk", tarfile.BLKTYPE),
        entry("null", tarfile.CHRTYPE),
        entry("pipe", tarfile.FIFOTYPE),
        entry("closed", tarfile.DIRTYPE, mode=0o3000),
        entry("closed/setuid", mode=0o6777),
    )
    assert skipped == ["disk", "null", "pipe"]
    found = [path.stat() for path in [tmp_path / "copy", *sorted(tmp_path.glob("copy/**/*"))]]
    assert [each.st_mode & 0o7777 for each in found] == [0o755, 0o700, 0o755]
    assert {each.st_uid for each in found} == {os.geteuid()}


def test_what_is_no_archive_is_refused(tmp_path):
    with scripted((200, SANDBOX), (200, "x" * 2000)) as (url, _):
        sandbox = dsec.Client(url, "token").get("a")
        with pytest.raises(dsec.UnsafeArchiveError, match="malformed"):
            sandbox.download("/", tmp_path)
