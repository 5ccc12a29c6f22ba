"""The examples run for real, and their trainers are killed in the middle of a turn."""

import json
import os
import subprocess
import sys

import pytest

import dsec
from support.helpers import eventually, records
from support.node import TOP

EXAMPLES = TOP / "launcher/python/examples"
# Stands before the real Python, and holds the repository's tests until /tmp/open exists.
GATE = b"""#!/bin/sh
if [ "$2" = unittest ]; then
  echo run >>/tmp/runs
  until [ -e /tmp/open ]; do sleep 0.05; done
fi
exec /usr/bin/python3 "$@"
"""


@pytest.fixture(scope="module")
def environment(images):
    workspace = images.build("workspace", EXAMPLES / "task/testbed", "--prefix", "/testbed")
    gate = images.of_files("toolkit", {"usr/local/bin/python3": GATE})
    return f"{images.debian},{workspace},{gate}"


def kill_at_the_gate_and_run_again(node, example, arguments, sandbox_count, meanwhile):
    """Returns the sandboxes that the first trainer left."""
    line, variables = [sys.executable, EXAMPLES / example, *arguments], os.environ | node.variables
    client = node.client()

    def all_at_the_gate():
        assert trainer.poll() is None
        sandboxes = client.list()
        return len(sandboxes) == sandbox_count and all(map(has_runs, sandboxes)) and sandboxes

    with subprocess.Popen(line, env=variables) as trainer:
        try:
            sandboxes = eventually(all_at_the_gate)
        finally:
            trainer.kill()
    for sandbox in sandboxes:
        sandbox.write_file("/tmp/open", "")
        meanwhile(sandbox)
    subprocess.run(line, env=variables, check=True)
    assert client.list() == []
    return sandboxes


def has_runs(sandbox):
    try:
        return sandbox.read_file("/tmp/runs") == b"run\n"
    except dsec.NotFoundError:
        return False


def test_repair_rollouts(make_node, images, environment, tmp_path):
    verifier = images.build("toolkit", EXAMPLES / "task/verifier", "--prefix", "/opt/verifier")
    rewards = tmp_path / "rewards.json"
    sandboxes = kill_at_the_gate_and_run_again(
        make_node(), "repair_rollouts.py", [environment, verifier, rewards], 4, lambda _: None
    )
    expected = {"repairs": 1, "hard-codes": 0, "edits-the-test": 0, "replaces-python": 0}
    assert json.loads(rewards.read_text()) == expected
    for sandbox in sandboxes:
        results = [record["result"] for record in records(sandbox.log(), "result")]
        # Each turn ran once, and even the cheats made the tests pass in their own sandbox.
        turns = [(result["key"], result["exit_code"]) for result in results]
        assert turns == [("turn-0", 1), ("turn-1", 0), ("turn-2", 0)]


def test_resident_agent(make_node, environment, tmp_path):
    def finishes_with_no_trainer(sandbox):
        assert sandbox.command(key="agent").wait().ok

    trajectory = tmp_path / "trajectory.jsonl"
    (sandbox,) = kill_at_the_gate_and_run_again(
        make_node(), "resident_agent.py", [environment, trajectory], 1, finishes_with_no_trainer
    )
    turns = [json.loads(line) for line in trajectory.read_text().splitlines()]
    assert [turn["exit_code"] for turn in turns] == [0, 0, 0]
    assert turns[-1]["observation"].endswith("OK\n")
    assert len(records(sandbox.log(), "command")) == 1
