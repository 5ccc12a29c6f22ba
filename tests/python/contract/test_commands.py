"""Running a command, and what its result says."""

import signal

import pytest

import dsec
from support.helpers import eventually, output, start_when_ready, unique


def test_a_result_has_the_exit_code_and_each_stream(sandbox):
    result = sandbox.exec("echo out; echo err >&2; exit 7")
    assert (result.outcome, result.exit_code, result.ok) == ("exited", 7, False)
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert (result.truncated, result.limits_hit) == (False, ())


@pytest.mark.parametrize("code", [124, 125, 137])
def test_a_command_cannot_forge_its_outcome(sandbox, code):
    result = sandbox.exec(f"echo 'Killed: No space left on device' >&2; exit {code}")
    assert (result.outcome, result.exit_code) == ("exited", code)


def test_death_by_a_signal_is_an_exit(sandbox):
    result = sandbox.exec("kill -9 $$")
    assert (result.outcome, result.exit_code) == ("exited", 137)


def test_a_list_reaches_the_program_untouched(sandbox):
    words = ["$HOME", "a b", "", "; exit 1", "*", "'\"\\", "line\nbreak", "žluť"]
    assert output(sandbox, ["printf", "%s|", *words]) == "|".join(words) + "|"


@pytest.mark.slow_in_guests
def test_a_string_goes_to_the_sandboxs_shell(create):
    assert output(create(shell="echo via"), "a  $b") == "via a  $b\n"


def test_a_program_that_cannot_run_says_why(sandbox):
    missing = sandbox.exec(["no-such-program"])
    assert (missing.outcome, missing.exit_code) == ("exited", 127)
    assert "no-such-program" in missing.message
    assert sandbox.exec(["/etc"]).exit_code == 126


def test_bytes_that_are_not_text_pass_both_ways(sandbox):
    data = bytes(range(256)) * 1000
    result = sandbox.exec(["cat"], stdin=data)
    assert result.stdout_bytes == data
    assert "\ufffd" in result.stdout


def test_input_is_empty_by_default_and_may_go_unread(sandbox):
    assert output(sandbox, ["wc", "-c"]) == "0\n"
    assert sandbox.exec(["true"], stdin="x" * 1_000_000).ok


@pytest.mark.slow_in_guests
def test_a_commands_settings_lie_over_the_sandboxs_and_the_environments(create, images):
    name = f"env/{unique('t')}:1"
    images.mkdsec_layer(
        "compose", name, images.busybox, "--env=A=1", "--env=B=1", "--env=C=1", "--workdir=/etc"
    )
    sandbox = create(name, env={"B": "2", "C": "2"}, user="ann")
    script = "echo $A $B $C $(pwd) $(id -un)"
    assert output(sandbox, script, env={"C": "3"}, workdir="/tmp", user="0") == "1 2 3 /tmp root\n"
    assert output(sandbox, script) == "1 2 2 /etc ann\n"


def test_an_unknown_user_is_refused_by_name(sandbox):
    result = sandbox.exec(["true"], user="nemo")
    assert not result.ok
    assert "nemo" in result.message


def test_merged_streams_keep_their_true_order(sandbox):
    result = sandbox.exec("set -x; for i in $(seq 300); do echo $i; done", merge=True)
    lines = [f"+ echo {number}\n{number}\n" for number in range(1, 301)]
    assert (result.stdout, result.stderr) == ("+ seq 300\n" + "".join(lines), "")


def test_output_past_the_limit_keeps_its_head_and_tail(sandbox):
    whole = "".join(f"{number}\n" for number in range(1, 100_001))
    result = sandbox.exec("seq 100000; echo short >&2", output_limit="4K")
    assert (result.ok, result.truncated, result.limits_hit) == (True, True, ("output",))
    assert result.stderr == "short\n"
    cut = result.raw["omitted"]["stdout"]
    head, tail = whole[: cut["offset"]], whole[cut["offset"] + cut["bytes"] :]
    assert min(len(head), len(tail)) > 1000
    assert len(head) + len(tail) <= 4096
    assert result.stdout.startswith(head)
    assert result.stdout.endswith(tail)
    assert "omitted" in result.stdout[len(head) : -len(tail)]


def test_output_at_the_limit_is_whole(sandbox):
    result = sandbox.exec("head -c 4096 /dev/zero", output_limit=4096)
    assert (result.stdout_bytes, result.truncated) == (bytes(4096), False)


def test_files_go_in_and_results_come_out(sandbox, folder):
    result = sandbox.exec(
        ["./run"],
        workdir=folder,
        files={"run": dsec.File("#!/bin/sh\ntac in/put >out", mode=0o755), "in/put": b"\xff\n2\n"},
        collect=["out", "absent", "in"],
    )
    assert result.ok, result
    assert result.files == {"out": b"2\n\xff\n"}
    assert set(result.file_errors) == {"absent", "in"}


def test_a_timeout_says_so(sandbox):
    result = sandbox.exec("trap '' TERM INT HUP; sleep 1000", timeout="200ms")
    assert (result.outcome, result.exit_code) == ("timeout", 124)
    assert result.duration_seconds >= 0.2


@pytest.mark.stateful
def test_a_timeout_ends_the_whole_process_tree_and_no_other(create):
    sandbox = create()
    sandbox.exec("sleep 7777 >/dev/null 2>&1 &")
    tree = "sleep 8888 & (setsid sh -c 'sleep 8888 & echo born; wait' &); sleep 8888"
    timeout = 0.3
    while "born" not in (result := sandbox.exec(tree, timeout=timeout)).stdout:
        timeout *= 2
    assert result.outcome == "timeout"
    processes = output(sandbox, ["ps", "-o", "args"])
    assert "8888" not in processes
    assert "sleep 7777" in processes


@pytest.mark.stateful
def test_a_command_ends_though_its_child_holds_the_output_open(sandbox):
    child = output(sandbox, "sleep 1000 & echo $!").strip()
    assert sandbox.exec(["kill", child]).ok


def test_a_background_command_is_found_again(sandbox):
    key = unique()
    started = sandbox.start("read word; echo got $word", key=key, open_stdin=True)
    assert started.poll() is None
    with pytest.raises(dsec.WaitTimeoutError):
        started.wait(timeout="50ms")
    found = sandbox.command(key=key)
    assert (found.info.number, found.info.state) == (started.info.number, "running")
    found.write("it\n")
    assert sandbox.command(started.info.number).wait().stdout == "got it\n"
    assert sandbox.commands()[-1].info.state == "ended"


def test_commands_run_side_by_side(sandbox):
    commands = [sandbox.start(["head", "-n1"], open_stdin=True) for _ in range(5)]
    for number, command in reversed(list(enumerate(commands))):
        command.write(f"{number}\n")
        assert command.wait().stdout == f"{number}\n"


def test_a_signal_reaches_the_command(sandbox):
    command = start_when_ready(sandbox, "trap 'exit 9' USR1; echo ready; while :; do sleep 1; done")
    command.signal(signal.SIGUSR1)
    assert command.wait().exit_code == 9
    command.kill()


@pytest.mark.stateful
def test_kill_reaches_every_process_that_the_command_started(sandbox):
    command = start_when_ready(sandbox, "setsid sh -c 'echo ready; sleep 6666' & wait")
    command.kill()
    assert command.wait().exit_code == 137
    eventually(lambda: "6666" not in output(sandbox, ["ps", "-o", "args"]))


def test_nothing_is_required_of_the_image(create, images):
    sandbox = create(images.bare)
    assert output(sandbox, ["/cat", "/a/b", "-"], files={"/a/b": "1"}, stdin="2") == "12"
    result = sandbox.exec("echo no shell")
    assert result.exit_code == 127
    assert "/bin/sh" in result.message
