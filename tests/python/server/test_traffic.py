"""The daemon's counts for each layer and each store."""

import json
import os
import re
import shutil

from support.helpers import output


def test_fetches_and_errors_count_for_their_own_layer_and_store(make_node, images, tmp_path):
    size = 300_000
    read, idle = (images.of_files("toolkit", {name: os.urandom(size)}) for name in ("read", "idle"))
    before = set((images.store / "packs").glob("*/*"))
    lost = images.of_files("toolkit", {"lost": os.urandom(size)})
    (pack,) = set((images.store / "packs").glob("*/*")) - before
    shutil.move(pack, tmp_path)
    node = make_node(profiles="off")
    sandbox = node.client().create([images.busybox, read, idle, lost])
    output(sandbox, "cat /read >/dev/null")
    assert sandbox.exec("cat /lost").outcome == "failure"
    status = json.loads(node.run("dsecfsd", "status", "--json"))
    layers = {layer["name"]: layer for layer in status["layers"]}
    assert layers[read]["fetched_bytes"] >= size > layers[idle]["fetched_bytes"]
    assert layers[read]["read_errors"] == layers[read]["failed_requests"] == 0
    assert min(layers[lost]["read_errors"], layers[lost]["failed_requests"]) > 0
    (store,) = (each for each in status["stores"] if each["name"] == str(images.store))
    assert store["waits"] == sum(layer["waits"] for layer in layers.values()) > 0
    assert re.search(rf"^{lost} .* [1-9]\d*$", node.run("dsecfsd", "status"), re.M)
    metric = rf'^dsecfsd_layer_read_errors_total{{layer="{lost}@sha256:\w+"}} [1-9]'
    assert re.search(metric, node.run("dsecfsd", "metrics"), re.M)
