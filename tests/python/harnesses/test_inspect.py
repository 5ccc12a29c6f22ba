"""Inspect's self-check of sandboxes, and evaluations with its scripted model, mockllm."""

import asyncio
import json
import math
import signal
import subprocess

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, match, mean, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import ToolError, bash
from inspect_ai.util import OutputLimitExceededError, SandboxEnvironmentSpec, sandbox
from inspect_ai.util._sandbox import self_check

from dsec.inspect_ai import DsecConfig, DsecSandbox, InfrastructureError, UnsupportedTaskError
from support.helpers import eventually

READ_BLOB = "cat /blob >/dev/null"


def in_sandbox(config, use):
    async def run():
        environments = await DsecSandbox.sample_init("task", config, {})
        try:
            return await use(environments["default"])
        finally:
            await DsecSandbox.sample_cleanup("task", config, environments, interrupted=True)

    return asyncio.run(run())


@scorer(metrics=[mean()])
def solved():
    async def score(state, target):
        return Score(value=int((await sandbox().exec(["test", "-e", "/solved"])).success))

    return score


@solver
def ignoring_errors(command):
    async def solve(state, generate):
        with pytest.raises(InfrastructureError):
            await sandbox().exec(["sh", "-c", command])
        return state

    return solve


def scripted_model(commands):
    outputs = [ModelOutput.for_tool_call("mockllm", "bash", {"command": c}) for c in commands]
    outputs.append(ModelOutput.from_content("mockllm", "Done."))
    for output in outputs:
        output.usage = ModelUsage()  # Or else Inspect downloads a tokenizer, to count.
    return get_model("mockllm/model", custom_outputs=outputs)


@pytest.fixture
def evaluate(tmp_path):
    """Runs one sample, in which the model issues the commands, and returns the log."""

    def run(config, *commands, task=(), **options):
        steps = {"solver": [use_tools(bash(timeout=5)), generate()], "scorer": solved()}
        spec = SandboxEnvironmentSpec("dsec", config)
        made = inspect_ai.Task([Sample("Solve it.")], sandbox=spec, **(steps | dict(task)))
        (log,) = inspect_ai.eval(
            made,
            scripted_model(commands),
            log_dir=str(tmp_path / "logs"),
            display="none",
            **options,
        )
        return read_eval_log(log.location)

    return run


def tool_messages(log):
    return [message for message in log.samples[0].messages if message.role == "tool"]


def score_of(log):
    assert log.status == "success", log.error
    return log.samples[0].scores["solved"].value


@pytest.mark.parametrize("check", self_check.__all__)
def test_self_check(debian, check):
    # Its checks of permissions cannot hold for root.
    config = DsecConfig(image=debian, sandbox={"user": "nobody", "workdir": "/tmp"})
    in_sandbox(config, getattr(self_check, check))


def test_the_models_own_faults_are_shown_to_it_and_scored(evaluate, debian):
    config = DsecConfig(image=debian, sandbox={"memory": "64M"})
    log = evaluate(config, "sleep 100", "tail /dev/zero", "yes | head -c 11M", "a\0b", "exit 125")
    timeout, memory, output, malformed, _ = tool_messages(log)
    assert (timeout.error.type, output.error.type) == ("timeout", "limit")
    assert "out of memory" in memory.text
    assert "dsec: " in malformed.text
    assert score_of(log) == 0
    assert log.eval.sandbox.config == config


def test_a_sample_that_runs_out_of_time_is_scored(evaluate, debian):
    log = evaluate(debian, "touch /solved; sleep 100", time_limit=3)
    assert (score_of(log), log.samples[0].limit.type) == (1, "time")


@pytest.mark.parametrize("case", ["tool", "caught", "time limit"])
def test_our_failure_is_the_samples_error_and_has_no_score(evaluate, damaged, case):
    if case == "tool":
        log = evaluate(damaged, READ_BLOB, "touch /solved")
    elif case == "caught":
        log = evaluate(damaged, task={"solver": ignoring_errors(READ_BLOB)})
    else:
        log = evaluate(damaged, f"{READ_BLOB}; sleep 100", time_limit=4)
    (sample,) = log.samples
    assert "DSec failed" in sample.error.message
    assert not sample.scores


@pytest.mark.parametrize("case", ["caught", "time limit"])
def test_our_failure_counts_in_no_metric_even_if_the_scorer_needs_no_sandbox(
    evaluate, damaged, case
):
    task = {"scorer": match()}
    if case == "caught":
        task["solver"] = ignoring_errors(READ_BLOB)
    log = evaluate(damaged, f"{READ_BLOB}; sleep 100", task=task, time_limit=4, fail_on_error=False)
    assert "DSec failed" in log.samples[0].error.message
    assert math.isnan(log.samples[0].scores["match"].value)
    assert not any(score.scored_samples for score in log.results.scores)


def test_a_file_that_the_store_lost_is_our_failure(damaged):
    with pytest.raises(InfrastructureError):
        in_sandbox(damaged, lambda box: box.read_file("/blob", text=False))


def test_a_lost_sandbox_is_not_a_missing_file(debian, client):
    async def use(box):
        client.list()[0].remove()
        await box.read_file("/etc/passwd")

    with pytest.raises(InfrastructureError, match="no sandbox"):
        in_sandbox(debian, use)


def test_odd_files_and_unread_input_are_the_models_affair(debian):
    async def use(box):
        await box.exec(["mkfifo", "/pipe"])
        with pytest.raises(ToolError, match="not a regular file"):
            await box.read_file("/pipe")
        with pytest.raises(ToolError, match="Not a directory"):
            await box.read_file("/etc/passwd/x")
        with pytest.raises(OutputLimitExceededError):
            await box.exec(["head", "-c", "11M", "/dev/zero"])
        await box.write_file("/$(touch x); 'y", "text")
        assert await box.read_file("/$(touch x); 'y") == "text"
        return await box.exec(["head", "-c", "1"], input=b"a" * (8 << 20))

    assert in_sandbox(debian, use).stdout == "a"


def test_a_key_reaches_its_command_and_not_the_log(debian, client):
    key = "hush 'a' \"$(touch /ran)\" \\n\n\nü\n"
    script = 'test "$(cat)" = input && printf %s "$MY_API_KEY$EMPTY_TOKEN$PLAIN" >/seen'

    async def use(box):
        variables = {"MY_API_KEY": key, "EMPTY_TOKEN": "", "PLAIN": "shown"}
        assert (await box.exec(["sh", "-c", script], input="input", env=variables)).success
        return await box.read_file("/seen"), str(client.list()[0].log())

    seen, log = in_sandbox(debian, use)
    assert (seen, "shown" in log, "hush" in log) == (key + "shown", True, False)


def test_a_dockerfile_is_built(evaluate, debian, tmp_path, monkeypatch):
    (tmp_path / "task").mkdir()
    (tmp_path / "task/a.Dockerfile").write_text("FROM debian:12\nRUN echo built >/word\n")
    settings = {"build_contexts": {"debian:12": debian}}
    monkeypatch.setenv("DSEC_INSPECT_SETTINGS", json.dumps(settings))
    assert score_of(evaluate(str(tmp_path / "task/a.Dockerfile"), "mv /word /solved")) == 1


def test_a_compose_file_of_one_service_is_followed(debian, tmp_path, client):
    service = {
        "image": debian,
        "command": "sh -c 'touch /started; sleep infinity'",
        "init": True,
        "network_mode": "none",
        "working_dir": "/srv",
        "environment": ["WORD=a=b"],
        "mem_limit": "100m",
    }
    (tmp_path / "compose.yaml").write_text(json.dumps({"services": {"default": service}}))

    async def use(box):
        script = "until test -e /started; do sleep 0.1; done; echo $PWD $WORD"
        return client.list()[0].info, await box.exec(["sh", "-c", script], timeout=20)

    info, result = in_sandbox(str(tmp_path / "compose.yaml"), use)
    assert (info.network, info.limits.memory_bytes) == ("none", 100 << 20)
    assert result.stdout == "/srv a=b\n"


@pytest.mark.parametrize(
    ("services", "need"),
    [
        ({"default": {"image": "env/a"}, "db": {"image": "env/b"}}, "2 containers"),
        ({"default": {"image": "env/a", "runtime": "nvidia"}}, "runtime"),
        ({"default": {"image": "env/${NAME}"}}, "variables"),
    ],
)
def test_a_compose_file_that_needs_more_is_refused(tmp_path, services, need):
    (tmp_path / "compose.yaml").write_text(json.dumps({"services": services}))
    with pytest.raises(UnsupportedTaskError, match=f"{need}.*docs/docker.md"):
        asyncio.run(DsecSandbox.task_init("task", str(tmp_path / "compose.yaml")))


@pytest.fixture
def start_cli(tmp_path, debian):
    """Starts `inspect eval` on a task that does not import DSec, and runs one command."""

    def start(command, *flags):
        (tmp_path / "task.py").write_text(
            "from inspect_ai import Task, task\n"
            "from inspect_ai.dataset import Sample\n"
            "@task\n"
            f"def one(): return Task([Sample('x', setup={command!r})], solver=[])\n"
        )
        arguments = ["--model=mockllm/model", f"--sandbox=dsec:{debian}", "--display=none", *flags]
        return subprocess.Popen(["inspect", "eval", "task.py", *arguments], cwd=tmp_path)

    return start


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_no_sandbox_outlives_inspect(start_cli, client, number):
    with start_cli("touch /began; sleep infinity") as process:
        (box,) = eventually(client.list)
        eventually(lambda: box.exec("test -e /began").ok)
        process.send_signal(number)
    eventually(lambda: not client.list(), seconds=10)


def test_a_kept_sandbox_stays_until_it_is_cleaned_up(start_cli, client):
    assert start_cli("echo kept >/note", "--no-sandbox-cleanup").wait() == 0
    (box,) = client.list()
    owner = box.info.labels["dsec.owner"]
    eventually(lambda: subprocess.run(["pgrep", "-f", owner], capture_output=True).returncode == 1)
    assert box.refresh().state == "paused"
    subprocess.run(["inspect", "sandbox", "cleanup", "dsec"], check=True)
    assert not client.list()
