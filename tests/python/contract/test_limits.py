"""A workload that hits a limit is told so, and its neighbours go on.

Each workload is finite, so that a limit which fails costs a test and not the machine.
"""

import pytest

import dsec
from support.helpers import eventually, output, read_through, start_when_ready
from support.skip import skip_for_lack_of

FLOOD = "yes $(printf %04000d 0)"
HOG = "dd if=/dev/zero of=/dev/null bs=300M count=1"
FILLER = "dd if=/dev/zero of=/filler bs=1M count=300"
FORK_BOMB = "b() { if [ $1 -gt 0 ]; then b $(($1 - 1)) & b $(($1 - 1)) & fi; sleep 1000; }; b 8"


@pytest.fixture
def neighbour(sandbox):
    """A command in another sandbox, which must notice nothing."""
    command = start_when_ready(sandbox, "echo ready; read _; head -c 2000000 /dev/zero >/tmp/room")
    yield
    command.write("\n")
    result = command.wait()
    assert (result.ok, result.limits_hit) == (True, ())


def assert_recovered(sandbox):
    result = sandbox.exec("echo fine >/tmp/after; cat /tmp/after")
    assert (result.ok, result.stdout, result.limits_hit) == (True, "fine\n", ())


@pytest.mark.slow_in_guests
def test_endless_output(create, neighbour):
    sandbox = create(output_limit="64K", memory="64M")
    with sandbox.stream(["yes"]) as stream:
        while stream.read().offset < 1 << 20:
            pass
    stream.command.kill()
    assert stream.result().truncated
    result = sandbox.exec(f"{FLOOD} | dd bs=1M count=200 iflag=fullblock status=none")
    assert (result.ok, result.truncated, result.limits_hit) == (True, True, ("output",))
    assert len(result.stdout_bytes) < 65 << 10
    assert_recovered(sandbox)


def test_a_memory_hog(create, neighbour):
    sandbox = create(memory="64M")
    result = sandbox.exec(HOG)
    assert (result.outcome, result.exit_code) == ("out_of_memory", 137)
    assert result.limits_hit == ("memory",)
    assert_recovered(sandbox)


def test_a_command_that_survives_its_hog_exits_and_names_the_limit(create):
    result = create(memory="64M").exec(f"{HOG}; echo survived")
    assert (result.ok, result.stdout, result.limits_hit) == (True, "survived\n", ("memory",))


@pytest.mark.also_in_guests
def test_a_disk_filler(create, neighbour, stateful):
    sandbox = create(disk="64M")
    result = sandbox.exec(FILLER)
    assert (result.outcome, result.limits_hit) == ("disk_full", ("disk",))
    if stateful:
        assert 32 << 20 < int(output(sandbox, "stat -c %s /filler; rm /filler")) <= 64 << 20
    assert_recovered(sandbox)


@pytest.mark.stateful
@pytest.mark.slow_in_guests
def test_an_upload_is_bound_by_the_disk_too(create):
    sandbox = create(disk="16M")
    with pytest.raises(dsec.Error, match=r"(?i)space|full") as refusal:
        sandbox.write_file("/large", bytes(24 << 20))
    assert 400 <= refusal.value.status < 500
    assert_recovered(sandbox)


def test_a_fork_bomb(create, neighbour):
    sandbox = create(pids=32)
    with sandbox.stream(f"({FORK_BOMB}) & exec sleep 1000", merge=True) as stream:
        read_through(stream, "can't fork")
        stream.command.kill()
        assert "pids" in stream.result().limits_hit
    # Its processes count until they have been reaped.
    eventually(lambda: sandbox.exec("true & true & true & wait").ok)
    assert_recovered(sandbox)


@pytest.mark.stateful
@pytest.mark.contained
def test_a_sandbox_cannot_take_all_of_the_nodes_terminals(create, images, sandbox):
    hoarder = create(images.debian, shell="bash -c")
    script = "while exec {fd}<>/dev/ptmx && ((++count < 300)); do :; done; echo $count ready; read"
    command = start_when_ready(hoarder, script)
    refused = hoarder.exec(["true"], terminal=True)
    assert (refused.outcome, refused.exit_code) == ("exited", 126)
    assert sandbox.exec(["true"], terminal=True).ok
    command.write("\n")
    assert command.wait().stdout == "256 ready\n"


@pytest.mark.slow_in_guests
@pytest.mark.slow
def test_the_largest_output_fits_a_small_sandbox(create):
    script = f"{FLOOD} | dd bs=1M count=34 iflag=fullblock status=none"
    script += f"; {script} >&2"
    result = create(memory="32M", output_limit="32M").exec(script)
    assert (result.outcome, result.exit_code, result.message) == ("exited", 0, "")
    assert min(len(result.stdout_bytes), len(result.stderr_bytes)) >= 32 << 20


def test_cpu_time_is_capped(create):
    # Load can only lower the share.
    assert 0 < float(output(create(cpus=0.2), ["probe", "spin"])) < 0.35


def scheduling(sandbox):
    return dict(line.split() for line in output(sandbox, ["probe", "scheduling"]).splitlines())


# A whole VM has its class on the node, which vms/test_confinement.py checks.
@pytest.mark.contained
def test_best_effort_work_is_idle_and_cannot_leave_that_class(sandbox, create):
    assert scheduling(sandbox).items() >= {"idle": "1", "still-idle": "1"}.items()
    assert scheduling(create(cpu_class="latency"))["idle"] == "0"


def test_latency_sensitive_work_shares_no_core(create):
    first, second = (scheduling(create(cpu_class="latency")) for _ in range(2))
    if "cookie" not in first:
        skip_for_lack_of("kCoreScheduling")
    assert "0" != first["cookie"] != second["cookie"]
