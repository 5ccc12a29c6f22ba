"""What a sandbox's reads of its layers lead to: failures, and profiles."""

import json
import os

import pytest

from support.helpers import eventually, output
from support.web import failing_store


@pytest.mark.also_in_guests
def test_a_layer_read_that_fails_is_our_failure(make_node, images, backend, guest):
    layer = images.with_blob("workspace", 1 << 20)
    base = images.busybox
    # A far store makes the node guess the most.
    with failing_store(images.store, usual_delay=0.1) as (url, outage):
        client = make_node(url, variables={"DSEC_READ_DEADLINE": "3s"}).client()
        reader = client.create([base, layer], backend=backend)
        bystander = client.create(base, backend=backend)
        waiting = bystander.start(
            "cat /bin/busybox >/dev/null; echo ready; read _", open_stdin=True
        )
        assert next(waiting.stream()).text == "ready\n"

        assert reader.exec(["true"]).ok
        outage.set()
        result = reader.exec("cat /blob >/dev/null; exit 0")
        assert (result.outcome, result.exit_code) == ("failure", 125)
        assert "read" in result.message
        waiting.write("\n")
        assert waiting.wait().ok

        outage.clear()
        if guest:
            # Its layers are its memory, and no kernel survives a page that cannot be had.
            eventually(lambda: reader.refresh().state == "failed")
            reader = client.create([base, layer], backend=backend)
        assert output(reader, "cat /blob | wc -c") == f"{1 << 20}\n"


@pytest.mark.stateful
def test_a_rollout_publishes_a_profile_and_can_ask_for_one_that_stays(create, images):
    layer = images.of_files("workspace", {"read": os.urandom(1 << 20), "not": os.urandom(8 << 20)})

    def profile():
        return json.loads(images.mkdsec_layer("inspect", "--json", layer))["layers"][0]["traces"]

    with create([images.busybox, layer]) as sandbox:
        output(sandbox, "md5sum /read")
    eventually(lambda: profile() == 1)
    with create([images.busybox, layer], record_profile=True) as sandbox:
        output(sandbox, "md5sum /read")
    assert profile() == 2
