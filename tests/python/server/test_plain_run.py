"""A `dsec run` without a server tells the store's faults from the command's, as a server does."""

import os
import subprocess
import time
from collections import namedtuple

import pytest

from support.helpers import eventually, unique
from support.node import PROGRAMS
from support.web import failing_store

READ_ALL = "for blob in /blob*; do dd if=$blob bs=1 skip=5000000 count=1 >/dev/null 2>&1; done"
Ending = namedtuple("Ending", "status text seconds")


@pytest.fixture
def run(make_node, images):
    """Runs a script on six large files /blob*, with a store that then fails or answers late."""

    def run(script, *flags, delay=None, deadline="60s"):
        blobs = [{unique("blob"): os.urandom(8 << 20)} for _ in range(6)]
        layers = ",".join([images.busybox, *(images.of_files("toolkit", blob) for blob in blobs)])
        script = f"echo ready; read _; {script}"
        with failing_store(images.store, delay) as (url, outage):
            node = make_node(url, variables={"DSEC_READ_DEADLINE": deadline})
            # In a run of its own, so that the wait for it does not count below.
            node.run("dsec", "run", layers, "--", "sh", "-c", "cat /bin/busybox >/dev/null")
            began = time.monotonic()
            with subprocess.Popen(
                [PROGRAMS / "dsec", "run", "-i", *flags, layers, "--", "sh", "-c", script],
                env=os.environ | node.variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            ) as process:
                assert process.stdout.readline() == "ready\n"
                outage.set()
                output, errors = process.communicate("\n")
                return Ending(process.returncode, output + errors, time.monotonic() - began)

    return run


def test_a_failed_read_is_our_failure_even_if_the_command_hides_it(run):
    status, text, _ = run("cat $(ls /blob* | head -1) >/dev/null 2>&1; true", deadline="2s")
    assert (status, "dsec: a read of" in text) == (125, True), text


def test_time_that_an_outage_took_is_no_timeout(run):
    status, text, _ = run(READ_ALL, "--timeout=3s", deadline="5s")
    assert (status, "waited for the store" in text) == (125, True), text


def test_a_command_that_reads_nothing_in_an_outage_times_out(run):
    status, text, _ = run("sleep 1000", "--timeout=2s")
    assert (status, "timeout of 2 s" in text) == (124, True), text


def test_time_spent_on_a_healthy_store_is_given_back(run):
    def run_cold():
        # Each of the six reads is held up for 0.2 s, however fast the machine is.
        ending = run(f"{READ_ALL}; sleep 1000", "--timeout=3s", delay=0.2)
        # On a busy machine the store may really be slow, and then this is no test of a healthy one.
        return None if "waited for the store" in ending.text else ending

    ending = eventually(run_cold)
    assert (ending.status, ending.seconds > 3.4) == (124, True), ending
