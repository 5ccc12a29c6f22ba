"""`harbor run`, with scripted agents: `oracle` runs the solution, and `nop` does nothing."""

import json
import signal
import subprocess

import pytest

from support import internet
from support.helpers import eventually, unique
from support.node import Node

GRADE = "if {}; then reward=1; else reward=0; fi; echo $reward >/logs/verifier/reward.txt"
READ_BLOB = "cat /blob >/dev/null"
SEPARATE_VERIFIER = '[verifier]\nenvironment_mode = "separate"\n'


class Job:
    def __init__(self, directory):
        self._tasks = directory / "tasks"
        self._jobs = directory / "jobs"

    def add(
        self, name, image, *, solve="touch /solved", check="test -e /solved", toml="", files=()
    ):
        """`toml` continues the section [environment]."""
        prebuilt = f'docker_image = "{image}"\n' if image else ""
        contents = {
            "instruction.md": "A scripted agent does not read this.",
            "task.toml": f"[environment]\n{prebuilt}{toml}",
            "solution/solve.sh": f"#!/bin/bash\n{solve}\n",
            "tests/test.sh": f"#!/bin/bash\n{GRADE.format(check)}\n",
            **{f"environment/{path}": text for path, text in dict(files).items()},
        }
        (self._tasks / name / "environment").mkdir(parents=True, exist_ok=True)
        for path, text in contents.items():
            (self._tasks / name / path).parent.mkdir(exist_ok=True)
            (self._tasks / name / path).write_text(text)

    def start(self, *flags, agent="oracle", **options):
        self._name = f"job-{len(list(self._jobs.glob('*')))}"
        command = [
            *("harbor", "run", "--env", "dsec.harbor:DsecEnvironment", "--agent", agent),
            *("--path", self._tasks, "--jobs-dir", self._jobs, "--job-name", self._name),
            *("--quiet", "--yes", *flags),
            *(f"--ek={name}={json.dumps(value)}" for name, value in options.items()),
        ]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, cwd=self._tasks.parent)

    def run(self, *flags, **options):
        assert self.start(*flags, **options).wait() == 0
        return self.verdicts()

    def trials(self):
        paths = (self._jobs / self._name).glob("*/result.json")
        return [json.loads(path.read_text()) for path in paths]

    def verdicts(self):
        """For each task, its reward if Harbor holds that valid, and its exception's name."""
        return {
            trial["task_name"]: (
                trial["verifier_result"]["rewards"]["reward"] if trial["reward_valid"] else None,
                (trial["exception_info"] or {}).get("exception_type"),
            )
            for trial in self.trials()
        }

    def message(self, task):
        (trial,) = (trial for trial in self.trials() if trial["task_name"] == task)
        return trial["exception_info"]["exception_message"]

    def mean(self):
        stats = json.loads((self._jobs / self._name / "result.json").read_text())["stats"]
        (evaluation,) = stats["evals"].values()
        return evaluation["metrics"][0]["mean"]


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def test_a_prebuilt_image_is_imported_once_and_graded(job, push, registry):
    reference = push({"opt/answer": b"42"})
    solve = "cat /opt/answer seed >/work/out"
    toml = 'workdir = "/work"\n'
    job.add("t", reference, solve=solve, check="grep -x 42s out", toml=toml, files={"seed": "s"})
    assert job.run("--n-attempts=3", import_flags=["--plain-http"]) == {"t": (1, None)}
    assert (len(job.trials()), job.mean()) == (3, 1)
    requests = registry.log().count('"GET /v2/env/')
    assert requests > 0
    assert job.run(agent="nop", import_flags=["--plain-http"]) == {"t": (0, None)}
    assert registry.log().count('"GET /v2/env/') == requests


def test_a_dockerfile_is_built_on_first_use_and_after_an_edit(job, debian, client):
    def add(word):
        dockerfile = (
            f"FROM debian:12\nWORKDIR /app\nCOPY start.sh .\nRUN echo {word} >word\n"
            'ENV NAME=built\nENTRYPOINT ["sh", "start.sh"]\n'
        )
        files = {"Dockerfile": dockerfile, "start.sh": 'sleep 0.5; touch /started; exec "$@"'}
        solve = 'test -e /started && echo "$NAME $(cat word)" >out'
        job.add("t", None, solve=solve, check=f"grep -x 'built {word}' /app/out", files=files)

    contexts = {"debian:12": debian}
    add("first")
    job.add("broken", None, files={"Dockerfile": "FROM debian:12\nRUN echo no $((6*7)); exit 3\n"})
    verdicts = job.run("--n-attempts=2", build_contexts=contexts)
    assert verdicts == {"t": (1, None), "broken": (None, "SandboxBuildFailedError")}
    assert all(t["reward_valid"] == (t["task_name"] == "t") for t in job.trials())
    add("second")
    assert job.run(build_contexts=contexts)["t"] == (1, None)
    assert "no 42" in job.message("broken")


def test_a_build_that_takes_too_long_is_stopped(job, debian):
    marker = str(int(unique(), 16))
    files = {"Dockerfile": f"FROM debian:12\nRUN sleep {marker}\n"}
    job.add("t", None, toml="build_timeout_sec = 20\n", files=files)

    def is_building():
        search = ["pgrep", "--full", "--exact", f"sleep {marker}"]
        return subprocess.run(search, capture_output=True).returncode == 0

    with job.start(build_contexts={"debian:12": debian}):
        eventually(is_building, seconds=60)
    assert job.verdicts() == {"t": (None, "EnvironmentStartTimeoutError")}
    eventually(lambda: not is_building(), seconds=10)


def test_limits_users_and_variables_come_from_the_task(job, debian, await_command):
    toml = (
        "cpus = 0.5\nmemory_mb = 96\nstorage_mb = 300\n"
        '[environment.env]\nWORD = "a \'b\' $c"\n[agent]\nuser = "nobody"\n'
    )
    solve = 'echo "$(whoami) $WORD" >/tmp/out; until test -e /go; do sleep 0.1; done'
    check = r"""grep -Fx "nobody a 'b' \$c" /tmp/out && test "$(whoami)" = root"""
    job.add("t", debian, solve=solve, check=check, toml=toml)
    process = job.start(labels={"job": "7"}, sandbox={"pids": 99, "memory": "1G"})
    sandbox = await_command("oracle.txt")
    sandbox.write_file("/go", "")
    assert process.wait() == 0
    limits = sandbox.info.limits
    assert (limits.cpus, limits.memory_bytes, limits.disk_bytes) == (0.5, 96 << 20, 300 << 20)
    assert (limits.pids, sandbox.info.labels["job"]) == (99, "7")
    assert job.verdicts() == {"t": (1, None)}


def test_each_phase_has_its_network_policy(job, debian, scratch, images, monkeypatch):
    def reaches(address):
        return f"(exec 3<>/dev/tcp/{address}/{internet.ECHO})"

    first, second, third = map(reaches, (internet.PUBLIC, internet.OTHER_PUBLIC, internet.PUBLIC6))
    allowed = json.dumps([internet.PUBLIC, internet.PUBLIC6])
    job.add("public", debian, check=f"{first} && {second}")
    job.add("none", debian, check=f"! {first}", toml='network_mode = "no-network"\n')
    job.add(
        "phases",
        debian,
        solve=f"{first} && ! {second} && {third} && touch /solved",
        check=f"test -e /solved && {second}",
        toml=f'[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = {allowed}\n',
    )
    with internet.as_node(scratch), Node(scratch, images.store, overcommit=100) as online:
        for name, value in online.variables.items():
            monkeypatch.setenv(name, value)
        assert job.run() == dict.fromkeys(("public", "none", "phases"), (1, None))


def test_our_failure_has_no_reward_and_the_models_has_zero(job, debian, damaged):
    slow = "[agent]\ntimeout_sec = 5\n"
    job.add("solved", damaged)
    job.add("exit", debian, solve="exit 125")
    job.add("memory", debian, solve="tail /dev/zero && touch /solved", toml="memory_mb = 64\n")
    job.add("timeout", debian, solve="sleep 1000", toml=slow)
    job.add("fault", damaged, solve=READ_BLOB)
    job.add("fault-grading", damaged, check=READ_BLOB)
    job.add("fault-separate", damaged, solve=READ_BLOB, toml=SEPARATE_VERIFIER)
    job.add("fault-timeout", damaged, solve=f"{READ_BLOB}; sleep 1000", toml=slow)
    job.add("both", damaged, solve=f"{READ_BLOB}; sleep 1000", toml=slow + SEPARATE_VERIFIER)
    assert job.run("--n-concurrent=9") == {
        "solved": (1, None),
        "exit": (0, None),
        "memory": (0, None),
        "timeout": (0, "AgentTimeoutError"),
        "fault": (None, "RuntimeRequestError"),
        "fault-grading": (None, "RuntimeRequestError"),
        "fault-separate": (None, "RuntimeRequestError"),
        "fault-timeout": (None, "AgentTimeoutError"),
        "both": (None, "AgentTimeoutError"),
    }
    assert "DSec failed" in job.message("fault")
    assert job.mean() == 0.25


def test_a_task_that_needs_more_is_refused_and_the_job_goes_on(job, debian):
    job.add("plain", debian)
    job.add("Compose", debian, files={"docker-compose.yaml": "services: {db: {image: db}}"})
    job.add("GPU", debian, toml="gpus = 1\n")
    job.add("wildcards", debian, toml='network_mode = "allowlist"\nallowed_hosts = ["*.a.test"]\n')
    verdicts = job.run()
    assert verdicts.pop("plain") == (1, None)
    assert sorted(verdicts) == ["Compose", "GPU", "wildcards"]
    for need, verdict in verdicts.items():
        assert verdict == (None, "UnsupportedTaskError")
        assert need in job.message(need)
        assert "docs/docker.md" in job.message(need)


def test_a_misspelt_option_is_named_before_any_trial(job, debian, capfd):
    job.add("t", debian)
    assert job.start(sandbox={"memroy": "1G"}).wait() != 0
    assert "memroy" in "".join(capfd.readouterr())
    assert not job.trials()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_no_sandbox_outlives_harbor(job, debian, client, await_command, number):
    job.add("t", debian, solve="sleep infinity")
    with job.start() as process:
        await_command("oracle.txt")
        process.send_signal(number)
    eventually(lambda: not client.list(), seconds=10)
