"""Docker with the containerd image store."""

import json
import os
import signal
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.helpers import eventually, unique
from support.node import PROGRAMS

pytestmark = pytest.mark.xdist_group("docker")
ENGINES = {"containerd", "ctr", "kubernetes", "docker"}


def run(engine, reference, script):
    return engine.docker("run", "--rm", reference, "sh", "-c", script)


def start(engine, reference):
    return engine.docker("run", "-d", "--stop-timeout=0", reference, "sleep", "1000").strip()


def test_a_pull_downloads_and_mounts_nothing_and_a_run_reads_the_store(engine, export, registry):
    flags = ["--env", "WHO=me", "--path-prepend", "/opt/bin", "--workdir", "/opt", "--user", "ann"]
    _, reference = export({"opt/bin/tool": b"#!/bin/sh\necho tool"}, flags=flags)
    before = engine.status()
    engine.docker("pull", reference)
    after = engine.status()
    assert (after["layers"], after["fetched_bytes"]) == (before["layers"], before["fetched_bytes"])
    script = "tool; echo $WHO $PWD $(id -un)"
    assert run(engine, reference, script).split() == ["tool", "me", "/opt", "ann"]
    assert registry.downloaded(reference) == []


def test_an_unknown_image_and_new_top_layers_are_pulled_as_usual(
    engine, registry, push_foreign, import_image, copy_image
):
    first, second = {"a": unique().encode(), "b": b"b"}, {"a": None, "c": b"c"}
    unknown = push_foreign({"own": b"own"})
    assert run(engine, unknown, "cat /own") == "own"
    assert 1 in registry.downloaded(unknown)

    known = push_foreign(first, second, {"d": b"d"})
    assert import_image(known)["layers"] == 2
    known = copy_image(known)
    assert run(engine, known, "cat /?") == "bcd"
    assert registry.downloaded(known) == []

    # It parts from the known image between two layers that the import merged.
    branch = push_foreign(first, {"b": None, "e": b"e"})
    assert run(engine, branch, "cat /?") == first["a"].decode() + "e"
    assert registry.downloaded(branch) == [2]


@pytest.mark.slow
def test_exec_cp_commit_and_build(engine, export, registry, tmp_path):
    _, reference = export({"data": b"lazy", "big": os.urandom(8 << 20)})
    (tmp_path / "in").write_text("copied")
    (tmp_path / "Dockerfile").write_text(
        f"FROM {reference}\nCOPY in /\nRUN cat /data /in >/out && rm /data\n"
    )
    container = start(engine, reference)
    engine.docker("cp", tmp_path / "in", f"{container}:/in")
    engine.docker("cp", f"{container}:/data", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "lazy"
    assert engine.docker("exec", container, "sh", "-c", "cat /in; rm /data") == "copied"
    engine.docker("commit", container, "committed")
    engine.docker("rm", "-f", container)
    assert run(engine, "committed", "cat /in; test ! -e /data") == "copied"

    engine.docker("build", "--network=none", "-t", "built", tmp_path)
    assert run(engine, "built", "cat /out; test ! -e /data") == "lazycopied"


@pytest.mark.slow
def test_an_image_that_was_removed_is_pulled_again(engine, export):
    (_, one), (_, other) = export({"a": b"1"}, {"b": b"2"}), export({"a": b"3"})
    for _ in range(2):
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda name: engine.docker("pull", name), [one, other, one]))
        assert (run(engine, one, "cat /a /b"), run(engine, other, "cat /a")) == ("12", "3")
        engine.docker("rmi", one)
        assert run(engine, other, "cat /a") == "3"
    engine.docker("system", "prune", "--all", "--force")
    snapshots = engine.directory / "root/snapshots"
    eventually(lambda: os.listdir(snapshots) == ["records"])
    eventually(lambda: engine.status()["mounts"] == [])


@pytest.mark.slow
def test_compose(engine, export, tmp_path):
    _, reference = export({"data": b"served"})
    services = {
        "server": {"image": reference, "command": "httpd -f -h /", "stop_grace_period": "0s"},
        "client": {
            "image": reference,
            "network_mode": "service:server",
            "command": ["sh", "-c", "until wget -qO- 127.0.0.1/data; do sleep .1; done"],
        },
    }
    (tmp_path / "compose.yaml").write_text(json.dumps({"name": "test", "services": services}))
    assert "served" in engine.docker("compose", "up", "--exit-code-from", "client", cwd=tmp_path)
    engine.docker("compose", "down", cwd=tmp_path)


def test_save_and_push_name_the_remedy_and_work_after_it(engine, export, registry, tmp_path):
    _, reference = export({"data": unique().encode()})
    container = engine.docker("create", reference, "true").strip()
    derived = f"{registry.host}/{unique('t')}:1"
    engine.docker("commit", container, derived)
    engine.docker("rm", container)
    short_id = engine.docker("inspect", "-f", "{{.Id}}", reference)[7:19]
    saved = tmp_path / "saved.tar"
    commands = [
        ["save", "-o", saved, name] for name in (short_id, reference[:-2], reference, derived)
    ]
    commands.append(["push", derived])
    for command in commands:
        assert "ctr -n moby content fetch" in engine.attempt("docker", *command).stderr
        assert not saved.exists()

    engine.run("ctr", "-n", "moby", "content", "fetch", "--plain-http", reference)
    for command in commands:
        engine.docker(*command)
    with tarfile.open(saved) as archive:
        (image,) = json.load(archive.extractfile("manifest.json"))
        assert len(image["Layers"]) >= 2
        assert set(image["Layers"]) <= set(archive.getnames())


def test_containers_run_on_through_kills_and_snapshots_outlive_a_reboot(engine, export):
    files = {f"f{i}": os.urandom(2 << 20).hex().encode() for i in range(4)}
    _, reference = export(files)
    container = start(engine, reference)
    engine.docker("exec", container, "sh", "-c", "echo kept >/written")

    def read(name):
        done = engine.attempt("docker", "exec", container, "cat", f"/{name}")
        return done.returncode == 0 and done.stdout.encode()

    def restart(daemon):
        daemon.stop()
        daemon.start()

    kills = [
        lambda: restart(engine.snapshotter),
        lambda: os.kill(engine.status()["pid"], signal.SIGKILL),
        lambda: restart(engine.containerd),
    ]
    for name, kill in zip(files, kills, strict=False):
        kill()
        assert eventually(lambda name=name: read(name)) == files[name]
        assert eventually(lambda: engine.attempt("docker", "run", "--rm", reference, "echo").stdout)

    engine.shut_down()
    engine.boot()
    engine.docker("start", container)
    assert read("f3") == files["f3"]
    assert engine.docker("exec", container, "cat", "/written") == "kept\n"
    engine.docker("rm", "-f", container)


def test_a_container_shares_its_mounts_with_sandboxes_and_leaves_a_profile(engine, export, images):
    name, reference = export({"data": os.urandom(1 << 20)})
    run(engine, reference, "cat /data >/dev/null")
    eventually(
        lambda: json.loads(images.mkdsec_layer("inspect", "--json", name))["layers"][1]["traces"]
    )
    before = engine.status()
    engine.run(PROGRAMS / "dsec", "run", name, "--", "sh", "-c", "cat /data >/dev/null")
    after = engine.status()
    assert {each["path"] for each in after["layers"]} <= {each["path"] for each in before["layers"]}


def test_doctor_accepts_this_engine_and_prints_what_another_lacks(engine, tmp_path):
    def findings(directory):
        files = [
            "--containerd-config",
            directory / "containerd.toml",
            "--docker-config",
            directory / "daemon.json",
        ]
        report = json.loads(engine.run(PROGRAMS / "dsec", "doctor", "--json", *files))
        return {one["subject"]: one for one in report["findings"] if one["subject"] in ENGINES}

    assert {one["level"] for one in findings(engine.directory).values()} == {"ok"}
    (tmp_path / "containerd.toml").write_text("")
    (tmp_path / "daemon.json").write_text("")
    lines = {
        subject: one["remedy"].split("\n", 1)[1] for subject, one in findings(tmp_path).items()
    }
    assert set(lines) == ENGINES
    (tmp_path / "daemon.json").write_text("{" + lines.pop("docker") + "}")
    version = 3 if "cri.v1.images" in lines["kubernetes"] else 2
    (tmp_path / "containerd.toml").write_text("\n".join([f"version = {version}", *lines.values()]))
    left = [one["detail"] for one in findings(tmp_path).values() if one["level"] != "ok"]
    assert left == ["no snapshotter answers at /run/dsec/snapshotter.sock"]
