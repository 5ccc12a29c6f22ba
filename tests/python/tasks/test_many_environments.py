"""`users`, `replace`, and `inspect` with a pattern."""

import pytest

OLD, NEW = "toolkit/agent:1", "toolkit/agent:2"


@pytest.fixture(autouse=True)
def _tasks(builder):
    (builder.directory / builder.write("base", {"usr/bin/sh": ""}) / "bin").symlink_to("usr/bin")
    builder("build", "base/os:1", "base")
    builder.layer(OLD, {"opt/old": "1", "opt/both": "1"})
    builder.layer(NEW, {"opt/both": "2"})
    for task in "ab":
        workspace = builder.layer(f"workspace/{task}:1", {"task": task})
        builder("compose", f"env/task-{task}:1", "base/os:1", OLD, workspace, "--workdir=/opt")
    builder("compose", "env/task-plain:1", "base/os:1")


def test_users_are_found_also_after_the_layers_name_is_removed(builder):
    assert builder("users", NEW) == ""
    assert builder("users", OLD).split() == ["env/task-a:1", "env/task-b:1"]
    builder("rm", OLD)
    assert [user["name"] for user in builder.json("users", OLD)] == ["env/task-a:1", "env/task-b:1"]
    assert "toolkit/nope:1" in builder.attempt("users", "toolkit/nope:1").stderr


def test_replace_gives_what_compose_would_and_reads_no_pack(builder):
    command = ["replace", OLD, NEW, "env/task-*:1", "--as-version=2"]
    planned = builder.json(*command, "--dry-run")
    assert builder.names("env/task-*:2") == []
    packs = list((builder.store / "packs").glob("*/*"))
    contents = [pack.read_bytes() for pack in packs]
    for pack, content in zip(packs, contents, strict=True):
        pack.write_bytes(bytes(len(content)))
    assert builder.json(*command) == planned == builder.json(*command)
    for pack, content in zip(packs, contents, strict=True):
        pack.write_bytes(content)
    assert sorted((builder.store / "packs").glob("*/*")) == sorted(packs)
    assert [item["name"] for item in planned] == ["env/task-a:2", "env/task-b:2"]
    composed = builder("compose", "env/x", "base/os:1", NEW, "workspace/a:1", "--workdir=/opt")
    assert planned[0]["digest"] == composed
    assert builder("ls", "env/task-a:2", "/opt") == "both"


def test_replace_names_what_it_could_not_do_and_does_the_rest(builder):
    builder("build", "snapshot/s:1", builder.write("s", {"f": ""}), "--on=env/task-a:1")
    builder("compose", "env/task-tied:1", "env/task-a:1", "snapshot/s:1")
    builder("compose", "env/task-b:2", "base/os:1")
    done = builder.attempt("replace", OLD, NEW, "env/task-*:1", "env/gone:1", "--as-version=2")
    assert done.returncode == 1
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["env/task-a:2"]
    for text in ("env/task-tied:1: ", "env/task-b:2 already exists", "env/gone:1: ", "3 of 4"):
        assert text in done.stderr
    hiding = builder.layer("toolkit/hiding:1", {"bin/tool": ""})
    assert "--on" in builder.attempt("replace", OLD, hiding, "env/task-a:1", "--force").stderr
    assert "--as-version" in builder.attempt("replace", OLD, NEW, "env/task-a:1").stderr
    builder("tag", "env/task-a:1", "env/task-a:old")
    ambiguous = builder.attempt("replace", OLD, NEW, "env/task-a*", "--as-version=3")
    assert "several versions would become env/task-a:3" in ambiguous.stderr


def test_defaults_follow_a_replaced_environment_unless_they_were_set_on_top(builder):
    old = ["--env=GONE=1", "--env=FOLLOWS=1", "--env=OWN=1", "--path-append=/old", "--user=a"]
    new = ["--env=FOLLOWS=2", "--env=OWN=2", "--env=NEW=2", "--path-append=/new", "--user=b"]
    builder("compose", "env/agent:1", OLD, *old)
    builder("compose", "env/agent:2", NEW, *new)
    builder("compose", "env/t:1", "base/os:1", "env/agent:1", "--env=OWN=mine")
    builder("replace", "env/agent:1", "env/agent:2", "env/t:1", "--force")
    expected = builder("compose", "env/x", "base/os:1", "env/agent:2", "--env=OWN=mine")
    assert builder.json("inspect", "env/t:1")["digest"] == expected


def test_inspect_takes_a_pattern(builder):
    singly = [builder.json("inspect", f"env/task-{task}:1") for task in "ab"]
    assert builder.json("inspect", "env/task-?") == singly
    rows = [line.split()[:2] for line in builder("inspect", "env/task-*").splitlines()[1:]]
    assert rows == [["env/task-a:1", "3"], ["env/task-b:1", "3"], ["env/task-plain:1", "1"]]
    assert "matches no name" in builder.attempt("inspect", "env/nope*").stderr
