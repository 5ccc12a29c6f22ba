"""Where the URL and the token come from, and where they go."""

import socket

import pytest

import dsec
from support.web import scripted


@pytest.fixture(autouse=True)
def _no_local_server(monkeypatch, tmp_path):
    monkeypatch.setenv("DSEC_ROOT", str(tmp_path))


def test_an_argument_beats_a_variable_which_beats_the_files(connect, node, monkeypatch):
    monkeypatch.setenv("DSEC_ROOT", str(node.root))
    assert connect().url == node.url
    assert connect(node.url + "/").node().backends
    monkeypatch.setenv("DSEC_TOKEN", "wrong")
    with pytest.raises(dsec.UnauthorizedError):
        connect().node()
    with scripted((200, {"sandboxes": []})) as (url, requests):
        monkeypatch.setenv("DSEC_URL", url)
        assert connect().list() == []
        assert connect(node.url, node.token).node().backends
    assert [request["Authorization"] for request in requests] == ["Bearer wrong"]


def test_the_local_token_goes_to_no_other_url(connect, node, monkeypatch):
    monkeypatch.setenv("DSEC_ROOT", str(node.root))
    with scripted() as (url, _), pytest.raises(dsec.ConfigurationError, match="DSEC_TOKEN"):
        connect(url)


def test_a_redirect_is_not_followed(connect):
    with scripted() as (elsewhere, requests), scripted((307, elsewhere)) as (url, _):
        with pytest.raises(dsec.Error, match="307"):
            connect(url, "secret").node()
        assert requests == []


def test_proxy_variables_divert_nothing(connect, node, images, job, monkeypatch):
    with scripted() as (proxy, requests):
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        sandbox = connect(node.url, node.token).create(images.busybox, labels=job)
        with pytest.raises(dsec.ConflictError):
            sandbox.connect(80)
    assert requests == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "start `dsec serve`, or set DSEC_URL"),
        (("http://127.0.0.1:1",), "set DSEC_TOKEN"),
        (("localhost:1", "token"), "http://HOST"),
        (("http://127.0.0.1:port", "token"), "http://HOST"),
        (("http://127.0.0.1:1", "a\r\nInjected: header"), "ASCII"),
    ],
)
def test_a_missing_or_wrong_setting_names_the_remedy(arguments, cause):
    with pytest.raises(dsec.ConfigurationError, match=cause):
        dsec.Client(*arguments)


def test_a_server_that_stays_away_is_unavailable(connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(dsec.UnavailableError, match=url) as caught:
            connect(url, "token", retry_for="100ms").call("base/any:1", "true")
    assert caught.value.retryable
