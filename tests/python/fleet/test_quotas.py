"""A project across nodes. server/test_projects.py has the rest."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from support.helpers import eventually, ids


@pytest.fixture
def tokens(fleet):
    fleet.add("a", "b", "c", projects_file=fleet.directory / "projects.json").settle()
    made = {
        "red": fleet["a"].run("dsec", "token", "red", "--max-sandboxes", "10").strip(),
        "blue": fleet["b"].run("dsec", "token", "blue").strip(),
    }

    def is_known(name):
        try:
            return fleet.client(name, token=made["blue"]).list() == []
        except dsec.UnauthorizedError:
            return False

    eventually(lambda: all(map(is_known, "abc")))
    return made


def test_a_project_sees_only_its_own_on_every_node(fleet, tokens, images):
    red, blue = (fleet.client("a", token=tokens[name]) for name in ("red", "blue"))
    reds = [red.create(images.busybox, key=str(n), labels={"job": "1"}) for n in range(9)]
    blues = [blue.create(images.busybox, key=str(n)) for n in range(9)]
    assert len({sandbox.info.node for sandbox in reds}) > 1
    assert (ids(red.list()), ids(blue.list())) == (ids(reds), ids(blues))
    assert blue.remove_job({"job": "1"}).done == ()
    for sandbox in reds:
        with pytest.raises(dsec.NotFoundError):
            blue.get(sandbox.id)
    for forbidden in (red.nodes, reds[0].move, lambda: red.drain("b")):
        with pytest.raises(dsec.ForbiddenError):
            forbidden()
    assert len(fleet.client().list()) == 18


def test_a_burst_through_every_node_stays_within_the_quota(fleet, tokens, images):
    clients = [fleet.client(name, token=tokens["red"], retry_for=0) for name in "abc"]
    environment = images.busybox

    def attempt(number):
        try:
            return clients[number % 3].create(environment)
        except dsec.UnavailableError as refusal:
            return str(refusal)

    with ThreadPoolExecutor(24) as threads:
        refusals = {each for each in threads.map(attempt, range(60)) if isinstance(each, str)}
    assert refusals == {"project red has used its quota: max_sandboxes is 10"}
    patient = fleet.client(token=tokens["red"])
    assert len(patient.list()) <= 10
    while len(patient.list()) < 10:
        patient.create(environment)
    assert attempt(0) in refusals
    patient.list()[0].remove()
    assert patient.create(environment).info.project == "red"


def test_a_node_whose_file_lacks_the_project_refuses_it(fleet, images):
    fleet.add("a")
    token = fleet["a"].run("dsec", "token", "red", "--max-sandboxes", "1").strip()
    fleet["a"].restart()
    fleet.add("b").settle().client().drain("a")
    with pytest.raises(dsec.UnavailableError, match="projects_file lacks project red"):
        fleet.client("a", token=token, retry_for=0).create(images.busybox)


def test_a_quota_costs_etcd_few_calls_and_holds_while_it_is_away(fleet, tokens, images):
    large = fleet["a"].run("dsec", "token", "green", "--max-sandboxes", "10000").strip()
    for name in "abc":
        fleet[name].restart()
    client = fleet.settle().client("a", token=large)
    before, began = fleet.etcd.requests_served(), time.monotonic()
    for _ in range(150):
        client.create(images.busybox)
    # In a second, a node takes and returns a share, renews its lease and publishes.
    assert fleet.etcd.requests_served() - before < 3 * 7 * (time.monotonic() - began + 2)

    fleet.etcd.stop()
    red = fleet.client(token=tokens["red"])
    for _ in range(10):
        red.create(images.busybox)

    def is_refused():
        try:
            fleet.client("a", token=tokens["red"], retry_for=0).create(images.busybox).remove()
        except dsec.UnavailableError as refusal:
            return "has used its quota" in str(refusal)

    eventually(is_refused)
