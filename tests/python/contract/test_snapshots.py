"""Committing and forking a sandbox's disk."""

import pytest

import dsec
from support.helpers import ids, output, records, unique

pytestmark = pytest.mark.stateful

CHANGES = """set -e
mkdir -p /testbed/cache; cd /testbed; echo work >file; echo junk >cache/junk
chown 100000:29 file; chmod 4751 file; ln file twin; ln -s file link
echo other >/other; rm /bin/vi
"""


def paths(images, layer):
    return set(images.mkdsec_layer("ls", "-R", layer).split())


def test_a_commit_starts_sandboxes_in_that_state(create):
    sandbox, name = create(), f"snapshot/{unique('t')}:1"
    output(sandbox, CHANGES)
    snapshot = sandbox.commit(name)
    assert snapshot.name == name
    assert snapshot.digest in snapshot.environment
    output(sandbox, "echo later >/testbed/file")
    script = "cd /testbed; cat link /other; stat -c '%u %g %a %h' twin; test ! -e /bin/vi"
    assert output(create(snapshot.environment), script) == "work\nother\n100000 29 4751 2\n"


@pytest.mark.parametrize("kind", ["toolkit", "workspace"])
def test_a_toolkit_or_workspace_goes_on_any_environment(create, images, kind):
    files = ["kept", "deleted", "moved/inner", "remade/old", "cache/junk"]
    below = images.of_files("toolkit", {f"opt/venv/{name}": b"old\n" for name in files})
    sandbox, name = create([images.busybox, below], env={"A": "1"}), f"{kind}/{unique('t')}:1"
    changes = "rm -r deleted remade; mkdir remade; echo new >remade/new; mv moved there"
    output(sandbox, f"chmod 700 /opt; touch /opt/other; cd /opt/venv; {changes}")
    layer = sandbox.commit(name, only=["/opt/venv"], exclude=["/opt/venv/cache"])
    assert (layer.entries, layer.bytes) == (8, 12)
    other = images.of_files("base", {"opt/venv/deleted": b"", "opt/venv/remade/own": b""})
    script = "stat -c %a /opt; cd /opt; find . -type f | sort; cat venv/kept venv/there/inner"
    assert output(create([images.busybox, other, name]), script).split() == [
        "755",
        *(
            f"./venv/{path}"
            for path in ["deleted", "kept", "remade/new", "remade/own", "there/inner"]
        ),
        "old",
        "old",
    ]


def test_a_commit_has_none_of_our_files(create, images):
    sandbox = create(images.bare)
    sandbox.write_file("/only", "x")
    output(sandbox, ["/cat", "/only"])
    assert paths(images, sandbox.commit(f"snapshot/{unique('t')}:1").name) == {"only"}


def test_a_commit_can_be_of_some_paths(create):
    sandbox = create()
    output(sandbox, CHANGES)
    part = sandbox.commit(f"snapshot/{unique('t')}:1", only="/testbed", exclude="/testbed/cache")
    script = "ls /testbed; test ! -e /other && test -e /bin/vi"
    assert output(create(part.environment), script) == "file\nlink\ntwin\n"


def test_a_directory_that_was_replaced_stays_so(create, images):
    workspace = images.of_files("workspace", {"testbed/old": b"", "testbed/sub/old": b""})
    sandbox = create([images.busybox, workspace])
    output(sandbox, "rm -r /testbed; mkdir -p /testbed/sub; touch /testbed/sub/new")
    snapshot = sandbox.commit(f"snapshot/{unique('t')}:1", only="/testbed/sub")
    assert output(create(snapshot.environment), "ls /testbed/sub") == "new\n"


@pytest.mark.slow_in_guests
def test_a_commit_can_be_a_whole_environment(create, images):
    base, name = f"env/{unique('t')}:1", f"env/{unique('t')}:1"
    images.mkdsec_layer("compose", base, images.busybox, "--env=A=1", "--workdir=/tmp")
    sandbox = create(base)
    output(sandbox, "echo built >here")
    sandbox.commit(name)
    assert output(create(name), "echo $A; cat here") == "1\nbuilt\n"


@pytest.mark.slow_in_guests
def test_a_version_is_replaced_only_by_force(create):
    sandbox, name = create(), f"snapshot/{unique('t')}:1"
    sandbox.write_file("/a", "1")
    first = sandbox.commit(name)
    assert sandbox.commit(name).digest == first.digest
    sandbox.write_file("/a", "2")
    with pytest.raises(dsec.ConflictError, match=name):
        sandbox.commit(name)
    assert sandbox.commit(name, force=True).digest != first.digest


def test_grading_is_out_of_the_agents_reach(create, images):
    check = b'#!/bin/sh\ntest "$(cat /testbed/answer)" = 42\n'
    verifier = images.of_files("toolkit", {"opt/verifier/check": check})

    def grade(script):
        agent = create()
        assert not agent.exec("ls /opt/verifier").ok
        output(agent, "mkdir -p /testbed /opt/verifier; " + script)
        work = agent.commit(f"snapshot/{unique('t')}:1", only="/testbed")
        return create([work.environment, verifier]).exec(["/opt/verifier/check"]).exit_code

    assert grade("echo 42 >/testbed/answer") == 0
    cheats = """echo 41 >/testbed/answer; echo true >/opt/verifier/check
        rm /bin/cat; printf '#!/bin/sh\\necho 42' >/bin/cat; chmod +x /bin/cat"""
    assert grade(cheats) == 1


def test_forks_start_from_the_disk_and_then_part(create, job, guest):
    parent = create(memory="200M", env={"A": "1"}, labels={"role": "parent"})
    output(parent, CHANGES + "sleep 1000 >/dev/null 2>&1 &")
    children = parent.fork(3, labels={"role": "child"})
    output(parent, "echo parent >>/testbed/file")
    for number, child in enumerate(children):
        assert child.info.forked_from == parent.id
        assert child.info.labels == job | {"role": "child"}
        assert child.info.limits == parent.info.limits
        output(child, f"echo {number} >>/testbed/file")
    parent.remove()
    for number, child in enumerate(children):
        script = "cat /testbed/file; echo $A; test ! -e /bin/vi"
        assert output(child, script) == f"work\n{number}\n1\n"
        assert child.exec("pidof sleep").ok == guest


@pytest.mark.slow_in_guests
def test_a_fork_with_a_key_makes_only_what_is_missing(create):
    parent, key = create(), unique()
    two = parent.fork(2, key=key)
    three = parent.fork(3, key=key)
    assert ids(three)[:2] == ids(two)
    assert [child.info.key for child in three] == [f"{key}/{number}" for number in range(3)]
    assert records(parent.log(), "forked")


def test_a_forks_commit_has_what_it_inherited(create):
    parent = create()
    parent.write_file("/testbed/first", "1")
    (child,) = parent.fork()
    child.write_file("/testbed/second", "2")
    snapshot = child.commit(f"snapshot/{unique('t')}:1", only="/testbed")
    assert output(create(snapshot.environment), "cat /testbed/*") == "12"


@pytest.mark.parametrize("kind", ["snapshot", "env"])
@pytest.mark.slow_in_guests
def test_a_commit_keeps_the_sandboxs_variables_directory_and_user(create, kind):
    sandbox = create(env={"A": "it's $A", "PATH": "/x:/bin"}, workdir="/tmp", user="ann")
    script = 'echo "$A" $PATH $PWD $(id -un); cat mine'
    output(sandbox, "echo work >mine")
    snapshot = sandbox.commit(f"{kind}/{unique('t')}:1")
    assert output(create(snapshot.environment), script) == "it's $A /x:/bin /tmp ann\nwork\n"


@pytest.mark.slow_in_guests
def test_a_path_that_exists_nowhere_cannot_be_committed(create):
    sandbox = create()
    with pytest.raises(dsec.NotFoundError, match="/testbd"):
        sandbox.commit(f"snapshot/{unique('t')}:1", only=["/tmp", "/testbd"])
    assert sandbox.commit(f"snapshot/{unique('t')}:1", only="/tmp").digest
