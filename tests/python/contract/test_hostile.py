"""Whatever a sandbox does, the API works or says that the sandbox's content is the cause."""

import contextlib
import os
import random

import pytest

import dsec
from support.helpers import output, unique

pytestmark = pytest.mark.stateful

NEST = "p=d; for _ in 1 2 3 4 5 6 7 8 9 10; do p=$p/$p; done; mkdir -p $p; cd $p; mkdir -p $p"
FILL_DISK = "cat /dev/zero >/filler; fsync /filler; cat /dev/zero >/filler2"
FILL_INODES = "mkdir /many; cd /many; i=0; while true >$i; do i=$((i + 1)); done"
FILL_SHM = "cat /dev/zero >/dev/shm/filler"
PLACES = ["/etc", "/etc/passwd", "/tmp", "/testbed", "/testbed/tests", "/dev/null", "/dev/shm"]
DEEDS = [
    f"cd /testbed; {NEST}",
    FILL_DISK,
    FILL_INODES,
    FILL_SHM,
    "cat /dev/zero >/dev/filler",
    "rm -rf {place}",
    "mv {place} /moved; ln -s {other} {place}",
    "rm -rf {place}; ln -s {place} {place}",
    "rm -rf {place}; mkfifo {place}",
    "rm -rf {place}; echo text >{place}",
    "chmod -R 000 {place}",
    "chown -hR 3000000000:3000000000 {place}",
    "truncate -s 15T /testbed/hole; truncate -s 20M /etc/passwd /etc/hosts",
    "touch -d 2400-01-01 {place}; touch -d 1902-01-01 {other}",
    r"""cd /testbed; touch "$(printf '\377\n\033')" ./-rf .wh.tests .wh..wh..opq""",
    "cd /testbed; mknod whiteout c 0 0; mknod disk b 8 0; ln /bin/busybox twin",
    "(while :; do sleep 1000 & done) >/dev/null 2>&1 &",
    "(while :; do kill -9 -1; sleep 0.01; done) >/dev/null 2>&1 &",
    "(while :; do cat /bin/busybox >/testbed/file; : >/testbed/file; done) >/dev/null 2>&1 &",
    "rm -rf /bin",
]


@pytest.fixture
def make_victim(create, images):
    workspace = images.of_files("workspace", {"testbed/file": b"x", "testbed/tests/old": b""})
    return lambda: create([images.busybox, workspace], memory="64M", disk="16M", pids=64)


@pytest.fixture
def victim(make_victim):
    return make_victim()


@pytest.fixture
def verifier(images):
    return images.of_files("toolkit", {"testbed/tests/check": b"#!/bin/sh\n"})


def snapshot_name():
    return f"snapshot/{unique('t')}:1"


def every_call(sandbox, create, verifier, directory):
    def run(target, **options):
        result = target.exec(["true"], timeout=30, **options)
        assert result.outcome != "failure", result.message

    (directory / "up").mkdir()
    (directory / "up/tests").write_text("new")
    return [
        lambda: run(sandbox, files={"/tmp/in": "x"}, collect=["/testbed/file", "/etc/hosts"]),
        lambda: run(sandbox, terminal=True, workdir="/testbed", user="ann"),
        lambda: run(sandbox, session="main", stdin="x"),
        lambda: sandbox.close_session("main"),
        lambda: sandbox.read_file("/testbed/file"),
        lambda: sandbox.read_file("/dev/shm/filler", user="ann"),
        lambda: sandbox.write_file("/testbed/tests/new", "x"),
        lambda: sandbox.upload(directory / "up", "/testbed"),
        lambda: sandbox.download("/etc", directory / "down", max_size="8M", user="ann"),
        lambda: sandbox.connect(80).close(),
        sandbox.set_network,
        sandbox.pause,
        sandbox.resume,
        lambda: run(sandbox.fork()[0]),
        lambda: run(create(sandbox.commit(snapshot_name()).environment)),
        lambda: run(
            create([sandbox.commit(snapshot_name(), only="/testbed").environment, verifier])
        ),
        sandbox.commands,
        sandbox.log,
    ]


def seeds(backend):
    """A guest takes ten times as long."""
    count = int(os.environ.get("HOSTILE_SEEDS", "6"))
    return range(count if backend == "container" else count // 6)


@pytest.mark.slow_in_guests
def test_random_deeds_give_no_error_of_ours(make_victim, create, backend, verifier, tmp_path):
    for seed in seeds(backend):
        (directory := tmp_path / str(seed)).mkdir()
        with make_victim() as sandbox:
            do_deeds_and_call_everything(sandbox, create, verifier, directory, seed)


def do_deeds_and_call_everything(sandbox, create, verifier, directory, seed):
    chance = random.Random(seed)
    for deed in chance.sample(DEEDS, 4):
        script = deed.format(place=chance.choice(PLACES), other=chance.choice(PLACES))
        print(seed, script)
        assert sandbox.exec(script, timeout=60).outcome != "failure"
    for call in every_call(sandbox, create, verifier, directory):
        with contextlib.suppress(dsec.ConflictError, dsec.NotFoundError, dsec.TooLargeError):
            call()
    assert sandbox.refresh().state == "running"


@pytest.mark.slow_in_guests
def test_a_tree_that_is_too_deep_to_commit_is_named_as_the_cause(create):
    victim = create()
    output(victim, f"mkdir /testbed; cd /testbed; {NEST}")
    with pytest.raises(dsec.ContentError, match=r"testbed/d/d/.*deeper than") as refusal:
        victim.commit(snapshot_name())
    assert (refusal.value.status, refusal.value.code) == (422, "sandbox_content")
    assert len(str(refusal.value)) < 1000


def test_a_full_disk_can_be_forked(victim):
    assert victim.exec(FILL_DISK).outcome == "disk_full"
    (copy,) = victim.fork()
    assert output(copy, "rm /filler; echo room >/after; cat /after") == "room\n"


@pytest.mark.slow_in_guests
def test_a_link_in_a_toolkits_way_is_named_as_the_cause(victim, create, verifier):
    output(victim, "rm -r /testbed/tests; ln -s /tmp /testbed/tests")
    work = victim.commit(snapshot_name(), only="/testbed")
    with pytest.raises(dsec.ContentError, match=f"/testbed/tests -> /tmp in {work.name}"):
        create([work.environment, verifier])


@pytest.mark.slow_in_guests
def test_a_misplaced_snapshot_is_the_callers_mistake(victim, create, images):
    work = victim.commit(snapshot_name())
    with pytest.raises(dsec.ConflictError, match=f"{work.name}.*{images.busybox}") as refusal:
        create([images.busybox, work.name])
    assert refusal.value.status == 409


@pytest.mark.slow_in_guests
def test_files_can_be_read_when_memory_is_full(victim):
    assert "memory" in victim.exec(FILL_SHM).limits_hit
    assert len(victim.read_file("/dev/shm/filler")) > 32 << 20


def test_a_download_that_fails_midway_says_why_at_once(sandbox, folder, tmp_path):
    script = f"mkdir {folder}; cd {folder}; for n in a b c d; do mkdir $n; done"
    output(sandbox, script + "; head -c 3000000 /dev/zero >large; echo >c/closed; chmod 0 c/closed")
    with pytest.raises(dsec.ContentError, match="closed"):
        sandbox.download(folder, tmp_path / "copy", user="ann")
