"""mini-swe-agent and its batch runner, with its scripted DeterministicModel."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
import yaml
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments import get_environment
from minisweagent.models.test_models import DeterministicModel, make_output

import dsec
from dsec.minisweagent import ImageError, InfrastructureError
from support.helpers import eventually

CLASS = "dsec.minisweagent.DsecEnvironment"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def script(commands):
    return [make_output("A scripted step.", [{"command": command}]) for command in commands]


def environment(**config):
    return get_environment({"environment_class": CLASS, **config})


@pytest.fixture
def make_agent():
    made = []

    def make(*commands, **config):
        made.append(environment(**config))
        model = DeterministicModel(outputs=script(commands))
        templates = {"system_template": "On {{ system }}", "instance_template": "{{ task }}"}
        return DefaultAgent(model, made[-1], cost_limit=0, **templates)

    yield make
    for each in made:
        each.cleanup()


def test_the_model_sees_its_own_faults_and_submits(make_agent, debian, monkeypatch):
    monkeypatch.setenv("OUTER", "forwarded")
    agent = make_agent(
        "echo early; sleep 100",
        "tail /dev/zero",
        f"{SUBMIT}; echo wrong >&2; exit 125",
        "a\0b",
        f'{SUBMIT}; echo "$PWD $OUTER $INNER"',
        image=debian,
        cwd="/srv",
        timeout=3,
        env={"INNER": "set"},
        forward_env=["OUTER"],
        sandbox={"memory": "64M"},
    )
    assert agent.run("x") == {"exit_status": "Submitted", "submission": "/srv forwarded set\n"}
    timeout, memory, code, malformed = (message["content"] for message in agent.messages[3:-1:2])
    assert "timed out" in timeout
    assert "early" in timeout
    assert "out of memory" in memory
    assert "<returncode>125<" in code
    assert "wrong" in code
    assert "<returncode>126<" in malformed


def test_our_failure_ends_the_run_and_sticks(make_agent, damaged):
    agent = make_agent("cat /blob >/dev/null", SUBMIT, image=damaged)
    with pytest.raises(InfrastructureError, match="DSec failed"):
        agent.run("x")
    assert agent.serialize()["info"]["exit_status"] == "InfrastructureError"
    with pytest.raises(InfrastructureError):
        agent.env.execute({"command": "true"})


def test_a_dockerfile_is_built(make_agent, debian, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM debian:12\nARG WORD\nRUN echo $WORD >/word\n")
    agent = make_agent(
        f"{SUBMIT}; cat /word",
        image=f"dockerfile:{tmp_path}",
        build_contexts={"debian:12": debian},
        import_flags=["--build-arg", "WORD=built"],
    )
    assert agent.run("x")["submission"] == "built\n"


def test_bad_settings_name_their_cause(registry, monkeypatch):
    with pytest.raises(dsec.ConfigurationError, match="no image"):
        environment()
    with pytest.raises(ValueError, match="run_args"):
        environment(image="env/a:1", run_args=["--gpus=all"])
    with pytest.raises(ValueError, match="keeps no files"):
        environment(image="env/a:1", backend="fncall")
    with pytest.raises(InfrastructureError, match="env/absent:1"):
        environment(image="env/absent:1")
    with pytest.raises(ImageError, match="no Dockerfile /absent/Dockerfile"):
        environment(image="dockerfile:/absent")
    with pytest.raises(ImageError, match="absent"):
        environment(image=f"{registry.host}/absent:1", import_flags=["--plain-http"])
    monkeypatch.setenv("PATH", "/absent")
    with pytest.raises(ImageError, match="cannot run mkdsec-layer"):
        environment(image=f"{registry.host}/absent:1")


def test_a_sandbox_lives_while_the_model_thinks_and_goes_with_its_environment(debian, client):
    thinking = environment(image=debian, ttl=3)
    time.sleep(7)
    assert thinking.execute({"command": "echo here"})["output"] == "here\n"
    del thinking
    assert not client.list()


@pytest.fixture
def start_batch(tmp_path):
    """Starts the SWE-bench runner on instances with the given images, and its own configuration."""

    def start(images, *commands, startup=""):
        (tmp_path / "data").mkdir(exist_ok=True)
        rows = (
            json.dumps({"instance_id": name, "image_name": image, "problem_statement": "x"})
            for name, image in images.items()
        )
        (tmp_path / "data/test.jsonl").write_text("\n".join(rows))
        config = {
            "environment": {"environment_class": CLASS, "import_flags": ["--plain-http"]},
            "run": {"env_startup_command": "echo {{ instance_id }} >id; " + startup},
            "model": {"model_class": "deterministic", "outputs": script(commands)},
        }
        (tmp_path / "dsec.yaml").write_text(json.dumps(config))
        flags = "--subset data --split test -o out --workers 3 -c swebench.yaml -c dsec.yaml"
        return subprocess.Popen(["mini-extra", "swebench", *flags.split()], cwd=tmp_path)

    return start


def test_a_batch_gives_each_instance_its_image_and_no_patch_where_we_failed(
    start_batch, push, debian, damaged, registry, tmp_path, client
):
    def patches():
        predictions = json.loads((tmp_path / "out/preds.json").read_text())
        return {name: prediction["model_patch"] for name, prediction in predictions.items()}

    images = {"pulled": push({"word": b"image\n"}), "stored": debian}
    failing = {
        "in_a_step": damaged,
        "in_the_startup": damaged,
        "in_the_import": f"{registry.host}/absent:1",
        "in_the_create": "env/absent:1",
    }
    commands = "cat /blob >/dev/null", f"{SUBMIT}; cat /testbed/id /word 2>/dev/null; true"
    startup = "if grep -q startup id; then cat /blob >/dev/null; fi; true"
    assert start_batch(images | failing, *commands, startup=startup).wait() == 0
    assert patches() == {"pulled": "pulled\nimage\n", "stored": "stored\n"}
    (report,) = (tmp_path / "out").glob("exit_statuses_*.yaml")
    statuses = yaml.safe_load(report.read_text())["instances_by_exit_status"]
    assert {status: len(names) for status, names in statuses.items()} == {
        "Submitted": 2,
        "Uncaught InfrastructureError": 3,
        "Uncaught ImageError": 1,
    }
    eventually(lambda: not client.list())

    # The next run does only those that have no patch.
    assert start_batch(dict.fromkeys(images | failing, debian), *commands).wait() == 0
    assert patches() == {name: f"{name}\n" for name in images | failing} | {
        "pulled": "pulled\nimage\n"
    }


@pytest.mark.parametrize("with_watchdog", [False, True], ids=["alone", "with its watchdog"])
def test_no_sandbox_outlives_a_killed_agent(debian, client, with_watchdog):
    program = (
        "import sys; from dsec.minisweagent import DsecEnvironment; "
        "kept = DsecEnvironment(image=sys.argv[1], ttl=int(sys.argv[2])); "
        "print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", program, debian, "3" if with_watchdog else "600"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        agent.stdout.readline()
        assert client.list()
        if with_watchdog:
            watchdog = subprocess.check_output(["pgrep", "--parent", str(agent.pid)])
            os.kill(int(watchdog), signal.SIGKILL)
        agent.kill()
    eventually(lambda: not client.list(), seconds=20)
