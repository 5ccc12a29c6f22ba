"""Shells that last from one command to the next."""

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


def test_later_options_change_it_for_good(sandbox, session):
    output(sandbox, "true", session=session, user="ann")
    output(sandbox, "true", session=session, env={"A": "it's $x"}, workdir="/etc")
    assert output(sandbox, 'echo "$A" $PWD $(id -un)', session=session) == "it's $x /etc ann\n"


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
    assert output(sandbox, "echo [$A]", session=session) == "[]\n"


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


def test_a_login_shell_is_set_up_once_and_then_keeps_its_state(create, images):
    sandbox = create(images.debian, shell="bash -lc")
    sandbox.write_file("/etc/profile.d/conda.sh", "export CONDA=base; PS1='(base) '")
    assert output(sandbox, "echo $CONDA") == "base\n"
    assert output(sandbox, "a=($CONDA x); CONDA=task", session="main") == ""
    assert output(sandbox, "echo ${a[0]} $CONDA", session="main") == "base task\n"
