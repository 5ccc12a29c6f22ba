"""Shells that last from one command to the next."""

import re

import pytest

import dsec
from support.helpers import eventually, output, start_when_ready, unique

pytestmark = pytest.mark.stateful


@pytest.fixture
def session(sandbox):
    name = unique("a b/../")
    yield name
    sandbox.close_session(name)


def test_a_session_keeps_its_directory_variables_and_functions(sandbox, session):
    output(sandbox, "cd /etc; export A=1; B=2; greet() { echo hi; }", session=session)
    script = "echo $PWD $(sh -c 'echo $A') $B $(greet 2>/dev/null)"
    assert output(sandbox, script, session=session) == "/etc 1 2 hi\n"
    assert output(sandbox, script) == "/\n"
    assert output(sandbox, script, session=session + "2") == "/\n"
    sandbox.close_session(session + "2")


def test_each_command_has_its_own_result_and_input(sandbox, session):
    first = sandbox.exec("printf out; printf err >&2; (exit 3)", session=session)
    assert (first.stdout, first.stderr, first.exit_code) == ("out", "err", 3)
    assert output(sandbox, "cat", session=session, stdin="input") == "input"
    assert output(sandbox, "cat", session=session) == ""
    assert output(sandbox, ["echo", "$A", "it's"], session=session) == "$A it's\n"


def test_options_are_for_their_command_alone(sandbox, session, folder):
    script = 'true; echo "$A" $(sh -c \'echo "$A"\') $PWD'
    for _ in range(2):
        seen = output(sandbox, script, session=session, env={"A": "it's $x"}, workdir=folder)
        assert seen == f"it's $x it's $x {folder}\n"
        assert output(sandbox, script, session=session) == " /\n"


def test_a_session_has_one_user(sandbox, session):
    assert output(sandbox, "id -un", session=session, user="ann") == "ann\n"
    assert output(sandbox, "id -un", session=session) == "ann\n"
    with pytest.raises(dsec.ConflictError, match="user ann, not of root"):
        sandbox.exec("id -un", session=session, user="root")
    sandbox.close_session(session)
    assert output(sandbox, "id -un", session=session, user="root") == "root\n"


def test_the_last_status_lasts(sandbox, session):
    assert sandbox.exec("(exit 7)", session=session).exit_code == 7
    assert output(sandbox, "echo $?", session=session) == "7\n"
    assert sandbox.exec("set -e; false && true", session=session).exit_code == 1
    result = sandbox.exec("echo $?", session=session)
    assert (result.stdout, result.shell_replaced) == ("1\n", False)


@pytest.mark.parametrize("end", ["timeout", "kill"])
def test_what_earlier_commands_started_outlives_one_that_is_ended(sandbox, session, end):
    # The server starts its worker during the next command.
    fifo = unique("/tmp/")
    output(sandbox, f"mkfifo {fifo}; (read _ <{fifo}; sleep 1001; true) &", session=session)
    script = f"sleep 1002 & echo >{fifo}; until ps | grep -q 'sleep 100[1]'; do :; done"
    if end == "timeout":
        assert sandbox.exec(f"{script}; sleep 1003", session=session, timeout=3).outcome == end
    else:
        command = start_when_ready(sandbox, f"{script}; echo ready; sleep 1003", session=session)
        command.kill()
        assert command.wait().exit_code == 137

    def sleepers():
        return re.findall(r"sleep (100[123])$", output(sandbox, ["ps"]), re.MULTILINE)

    assert sleepers() == ["1001"]
    assert sandbox.exec("true", session=session).shell_replaced
    sandbox.close_session(session)
    eventually(lambda: not sleepers())


def test_a_background_jobs_output_comes_with_a_later_command(sandbox, session):
    fifo = unique("/tmp/")
    output(sandbox, f"mkfifo {fifo}; (cat {fifo}; rm {fifo}) &", session=session)
    output(sandbox, f"echo late >{fifo}; while [ -e {fifo} ]; do :; done")
    assert output(sandbox, "echo next", session=session) == "late\nnext\n"


def test_a_fork_says_if_it_lost_the_shell(create, guest):
    parent = create()
    assert not parent.exec("greet() { echo hi; }", session="main", user="ann").shell_replaced
    (child,) = parent.fork()
    result = child.exec("id -un; greet", session="main")
    assert (result.shell_replaced, result.ok) == (not guest, guest)
    assert result.stdout.startswith("ann\n")
    assert not child.exec("true", session="main").shell_replaced
    assert not child.exec("true", session="other").shell_replaced


@pytest.mark.parametrize("mistake", ["echo 'unclosed", "if then", "no-such-program"])
def test_a_mistake_does_not_cost_the_state(sandbox, session, mistake):
    output(sandbox, "A=kept", session=session)
    assert not sandbox.exec(mistake, session=session).ok
    assert output(sandbox, "echo $A", session=session) == "kept\n"


@pytest.mark.parametrize("stray", ["break", "continue"])
def test_a_stray_loop_command_does_not_cost_the_state(sandbox, session, stray):
    assert sandbox.exec(f"A=kept; {stray}", session=session, timeout="2m").outcome == "exited"
    assert output(sandbox, "echo $A", session=session) == "kept\n"


def test_an_odd_prompt_does_not_confuse_it(sandbox, session):
    output(sandbox, r"PS1='$(cat)\n> '; PS2=; PROMPT_COMMAND=exit; IFS=o; PATH=", session=session)
    assert output(sandbox, "echo '$ '", session=session) == "$ \n"


def test_a_shell_that_exits_is_replaced(sandbox, session):
    assert sandbox.exec("A=1; exit 5", session=session).exit_code == 5
    result = sandbox.exec("echo [$A] $?", session=session)
    assert (result.stdout, result.shell_replaced) == ("[] 5\n", True)


@pytest.mark.parametrize("stuck", ["sleep 1000", "while :; do :; done"])
def test_a_session_is_usable_after_a_timeout(sandbox, session, stuck):
    assert sandbox.exec(stuck, session=session, timeout="200ms").outcome == "timeout"
    assert output(sandbox, "echo next", session=session) == "next\n"


def test_a_busy_session_is_a_conflict(sandbox, session):
    command = start_when_ready(sandbox, "echo ready; read A", session=session)
    with pytest.raises(dsec.ConflictError):
        sandbox.exec("true", session=session)
    command.write("typed\n")
    assert command.wait().ok
    assert output(sandbox, "echo $A", session=session) == "typed\n"


def test_closing_kills_what_it_started_and_forgets(sandbox, session):
    child = output(sandbox, "A=1; sleep 1000 & echo $!", session=session).strip()
    assert sandbox.exec(["kill", "-0", child]).ok
    sandbox.close_session(session)
    eventually(lambda: not sandbox.exec(["grep", "sleep", f"/proc/{child}/cmdline"]).ok)
    assert output(sandbox, "echo [$A]", session=session) == "[]\n"


@pytest.mark.slow_in_guests
def test_a_login_shell_is_set_up_once_and_then_keeps_its_state(create, images):
    sandbox = create(images.debian, shell="bash -lc")
    sandbox.write_file("/etc/profile.d/conda.sh", "export CONDA=base; PS1='(base) '")
    assert output(sandbox, "echo $CONDA") == "base\n"
    assert output(sandbox, "a=($CONDA x); CONDA=task", session="main") == ""
    assert output(sandbox, "echo ${a[0]} $CONDA", session="main") == "base task\n"
