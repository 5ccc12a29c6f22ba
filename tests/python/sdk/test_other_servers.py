"""Answers that today's server never gives. These come from a mock."""

import json

import pytest

import dsec
from support.web import scripted

NEW = {"novelty": {"a": [1]}}
SANDBOX = {
    "id": "a",
    "state": "migrating",
    "backend": "unikernel",
    "environment": "base/a:1",
    "pinned_environment": "",
    "layers": [],
    "labels": {},
    "limits": NEW,
    "created_at": "2030-01-02T03:04:05.123456789Z",
} | NEW
COMMAND = {"number": 1, "state": "queued", "started_at": "2030-01-02T03:04:05Z"} | NEW
RESULT = COMMAND | {"state": "ended", "outcome": "evicted", "exit_code": 0, "limits_hit": ["gpu"]}


def error(status, code, retryable):
    return status, {"error": {"code": code, "message": "why", "retryable": retryable} | NEW}


def test_new_fields_values_and_events_break_nothing(connect):
    events = [
        {"event": "queued"},
        {"event": "started", "command": COMMAND},
        {"event": "usage", "stream": 3},
        {"event": "output", "stream": "trace", "offset": 0, "data": "other"},
        {"event": "output", "stream": "stdout", "offset": 0, "data": "a\u2028b"} | NEW,
        {"event": "ended", "command": RESULT},
    ]
    lines = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events)
    with scripted((201, SANDBOX), (200, lines), (200, COMMAND), (200, RESULT)) as (url, _):
        sandbox = connect(url, "token").create("base/a:1", backend="unikernel")
        stream = sandbox.stream("true")
        assert [piece.text for piece in stream] == ["a\u2028b"]
        result = stream.result()
    assert (sandbox.info.state, sandbox.info.created_at.microsecond) == ("migrating", 123456)
    assert (result.outcome, result.ok, result.limits_hit) == ("evicted", False, ("gpu",))
    assert result.raw["novelty"] == NEW["novelty"]


def test_the_server_says_what_may_be_retried(connect):
    answers = (
        error(429, "over_quota", True),
        error(503, "unavailable", True),
        error(418, "x", False),
    )
    with scripted(*answers) as (url, requests), pytest.raises(dsec.Error, match="why") as caught:
        connect(url, "token").call("base/a:1", "true")
    assert (len(requests), caught.value.status, caught.value.code) == (3, 418, "x")


def test_retries_slow_down_and_end(connect):
    with scripted(error(503, "unavailable", True)) as (url, requests):
        client = connect(url, "token", retry_for="500ms")
        with pytest.raises(dsec.UnavailableError, match="why"):
            client.node()
    assert 2 <= len(requests) <= 6


def test_after_a_lost_answer_no_refusal_says_that_nothing_was_done(connect):
    with scripted((502, "Bad Gateway"), error(503, "unavailable", True)) as (url, _):
        client = connect(url, "token", retry_for="100ms")
        with pytest.raises(dsec.ConnectionLostError):
            client.create("base/a:1")


def test_a_server_that_is_not_ours_is_named(connect):
    with scripted((200, "<html>")) as (url, _), pytest.raises(dsec.Error, match=url):
        connect(url, "token").node()
