"""The trajectory log, and the keys that it remembers."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from support.helpers import records, unique

RANDOM = "cat /proc/sys/kernel/random/uuid"


@pytest.mark.slow_in_guests
def test_the_log_has_digests_commands_and_results_and_outlives_the_sandbox(create, client, images):
    sandbox = create()
    results = [sandbox.exec("echo one", key="turn-1"), sandbox.exec(["false"])]
    sandbox.remove()
    log = client.log(sandbox.id)
    kinds = ["created", "command", "result", "command", "result", "removed"]
    assert [(record["seq"], record["type"]) for record in log] == list(enumerate(kinds, 1))
    digest = images.mkdsec_layer("resolve", images.busybox).split("@")[-1]
    assert digest in log[0]["sandbox"]["layers"][0]
    assert digest in log[0]["sandbox"]["pinned_environment"]
    assert (log[1]["request"]["command"], log[1]["request"]["key"]) == ("echo one", "turn-1")
    assert [record["result"] for record in records(log, "result")] == [each.raw for each in results]


def test_the_command_line_exports_the_same_log(sandbox, node):
    sandbox.exec(r"printf 'a\nb\342\200\250c'; printf '\377' >&2")
    lines = node.run("dsec", "log", sandbox.id).split("\n")[:-1]
    assert [json.loads(line) for line in lines] == sandbox.log()


@pytest.mark.slow_in_guests
def test_commands_at_once_are_totally_ordered(create):
    sandbox = create()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda number: sandbox.exec(f"echo {number}"), range(24)))
    assert [result.stdout for result in results] == [f"{number}\n" for number in range(24)]
    log = sandbox.log()
    assert [record["seq"] for record in log] == list(range(1, 50))
    began = {record["number"]: record["seq"] for record in records(log, "command")}
    assert list(began) == list(range(1, 25))
    for record in records(log, "result"):
        assert began[record["result"]["number"]] < record["seq"]


@pytest.mark.stateful
def test_the_log_has_all_else_that_changed_the_sandbox(create):
    sandbox = create()
    sandbox.write_file("/a", "123")
    sandbox.pause()
    sandbox.resume()
    sandbox.commit(f"snapshot/{unique('t')}:1")
    log = sandbox.log()
    assert [record["type"] for record in log[1:]] == ["upload", "paused", "resumed", "committed"]
    assert (log[1]["path"], log[1]["bytes"]) == ("/a", 3)


def test_a_key_returns_the_recorded_result(sandbox):
    key, script = unique(), f"{RANDOM} | tee /tmp/uuid; exit 3"
    first = sandbox.exec(script, key=key, collect="/tmp/uuid")
    assert sandbox.exec(script, key=key, collect="/tmp/uuid", timeout="1h") == first
    replay = sandbox.stream(script, key=key, collect="/tmp/uuid")
    assert "".join(piece.text for piece in replay) == first.stdout
    assert sandbox.exec(script).stdout != first.stdout


def test_a_key_joins_the_command_that_still_runs(sandbox):
    options = {"command": f"{RANDOM}; read _", "key": unique(), "open_stdin": True}
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(sandbox.exec, **options) for _ in range(4)]
        started = list(pool.map(lambda _: sandbox.start(**options), range(4)))
        assert {command.info.state for command in started} == {"running"}
        started[0].write("\n")
        results = [future.result() for future in waiting] + [each.wait() for each in started]
    assert all(result == results[0] for result in results)
    assert [command.info.key for command in sandbox.commands()].count(options["key"]) == 1


@pytest.mark.parametrize(
    "change",
    [{"command": "false"}, {"env": {"A": "1"}}, {"stdin": "x"}, {"files": {"/tmp/a": "2"}}],
    ids=lambda change: next(iter(change)),
)
def test_a_key_with_another_command_is_a_conflict(sandbox, change):
    options = {"command": "true", "key": unique(), "files": {"/tmp/a": "1"}}
    first = sandbox.exec(**options)
    with pytest.raises(dsec.ConflictError, match=options["key"]):
        sandbox.exec(**options | change)
    assert sandbox.exec(**options) == first


@pytest.mark.slow_in_guests
def test_a_key_belongs_to_one_sandbox(sandbox, create):
    key = unique()
    assert sandbox.exec(RANDOM, key=key).stdout != create().exec(RANDOM, key=key).stdout
