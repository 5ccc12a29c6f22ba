"""The chain index through gc, sync and faults."""

import json
import shutil
import socket

import pytest

from support.engines import Engine
from support.helpers import unique
from support.node import PROGRAMS

pytestmark = pytest.mark.xdist_group("docker")


def pull(engine, reference):
    engine.docker("pull", reference)


def run(engine, reference, script):
    return engine.docker("run", "--rm", "--network=none", reference, "sh", "-c", script)


def tool(engine, *arguments):
    return engine.run(PROGRAMS / "mkdsec-layer", *arguments)


def collect(engine):
    tool(engine, "gc", "--grace", "0s")


def files_under(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def complaints(engine):
    return [line for line in engine.snapshotter.log().splitlines() if "ordinary_pull" in line]


def test_the_index_outlives_gc_travels_with_sync_and_goes_with_its_image(
    scratch, registry, push_foreign, copy_image
):
    home, away = scratch / unique("store-"), scratch / unique("store-")
    first = {"a": b"a", "b": b"b"}
    image = push_foreign(first, {"a": None, "c": b"c"}, {"d": b"d"})
    with Engine(scratch, away) as engine:
        importing = ["import", "env/app:1", f"docker://{image}", "--plain-http", "--store", home]
        tool(engine, *importing)
        # An earlier release left no index.
        for folder in "chains", "stacks":
            shutil.rmtree(home / folder)
        assert json.loads(tool(engine, *importing, "--json"))["converted"] == 0
        tool(engine, "gc", "--grace", "0s", "--store", home)
        engine.run(PROGRAMS / "dsec-sync", home, away, "env/app:1")
        collect(engine)

        image, branch = copy_image(image), push_foreign(first, {"e": b"e"})
        pull(engine, image)
        pull(engine, branch)
        assert (registry.downloaded(image), registry.downloaded(branch)) == ([], [2])
        tool(engine, "rm", "env/app:1")
        collect(engine)
        assert (run(engine, image, "cat /?"), run(engine, branch, "cat /?")) == ("bcd", "abe")

        engine.docker("rmi", image, branch)
        engine.shut_down()
        engine.boot()
        collect(engine)
        assert [files_under(away / folder) for folder in ("chains", "stacks", "packs")] == [[]] * 3


def test_a_store_that_is_away_means_an_ordinary_pull(scratch, registry, export):
    _, reference = export({"a": b"a"}, {"b": b"b"})
    with socket.create_server(("127.0.0.1", 0)) as closed:
        nobody = f"http://127.0.0.1:{closed.getsockname()[1]}"
    with Engine(scratch, nobody) as engine:
        pull(engine, reference)
        assert run(engine, reference, "cat /?") == "ab"
        assert (registry.downloaded(reference), len(complaints(engine))) == ([0, 1, 2], 1)


@pytest.mark.parametrize("damage", ["flipped", "another's", "no layer"])
def test_a_damaged_entry_means_an_ordinary_pull(scratch, images, registry, export, damage):
    name, reference = export({"a": unique().encode()})
    store = scratch / unique("store-")
    with Engine(scratch, store) as engine:
        engine.run(PROGRAMS / "dsec-sync", images.store, store, name)
        bottom, top = sorted(files_under(store / "chains"), key=lambda path: path.stat().st_size)
        if damage == "no layer":
            layer = json.loads(tool(engine, "inspect", "--json", name))["layers"][1]["digest"][7:]
            (store / "manifests" / layer[:2] / layer).unlink()
        else:
            wrong = bottom.read_bytes() if damage == "another's" else top.read_bytes()[:-1] + b"?"
            top.unlink()
            top.write_bytes(wrong)
        pull(engine, reference)
        assert len(run(engine, reference, "cat /a")) == 12
        assert (registry.downloaded(reference), len(complaints(engine))) == ([1], 1)
