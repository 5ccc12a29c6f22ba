"""FnCall: every command has a sandbox that nothing else has used."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from support.helpers import output, unique

pytestmark = pytest.mark.stateless

LITTER = """set -e
echo x >/left; echo x >/tmp/left; echo x >/dev/shm/left; echo x >/dev/left
touch /dev/mqueue/left; echo left >>/etc/hosts; rm /bin/vi
httpd -p 8080; setsid sleep 1000 >/dev/null 2>&1 &
"""
INSPECT = """
ls -d /left /tmp/left /dev/shm/left /dev/left /dev/mqueue/left /given 2>/dev/null
grep left /etc/hosts; test -e /bin/vi || echo no vi
pidof sleep httpd; grep :1F90 /proc/net/tcp /proc/net/tcp6; echo "[$LEFT]"
"""


def test_nothing_that_a_command_leaves_is_visible_to_the_next(sandbox):
    assert len(output(sandbox, LITTER + "set +e" + INSPECT).splitlines()) >= 10
    output(sandbox, LITTER, files={"/given": "x"}, env={"LEFT": "x"})
    assert output(sandbox, INSPECT) == "[]\n"


def test_nothing_that_a_call_leaves_is_visible_to_the_next(client, images, backend):
    # More calls than a pool has sandboxes, so that one which was used again would show.
    for _ in range(12):
        assert client.call(images.busybox, INSPECT).stdout == "[]\n"
        assert client.call(images.busybox, LITTER, files={"/given": "x"}, env={"LEFT": "x"}).ok


def test_calls_at_once_each_get_their_own_files_and_results(client, images, backend):
    environment = images.busybox

    def call(number):
        script = "cat /in - >>/out; cat /out"
        result = client.call(
            environment, script, files={"/in": f"{number}"}, stdin="!", collect="/out"
        )
        return result.stdout, result.files

    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(call, range(32)))
    assert results == [(f"{number}!", {"/out": f"{number}!".encode()}) for number in range(32)]


def test_a_call_has_its_own_limits_and_outcome(client, images, backend):
    hog = "dd if=/dev/zero of=/dev/null bs=100M count=1"
    assert client.call(images.busybox, hog, memory="32M").outcome == "out_of_memory"
    assert client.call(images.busybox, hog, memory="256M").ok
    assert client.call(images.busybox, "sleep 1000", timeout=0.1).outcome == "timeout"


def test_a_call_follows_a_name_that_has_moved(client, images, backend, tmp_path):
    name = f"workspace/{unique('t')}"
    for version in "12":
        (tmp_path / "version").write_text(version)
        images.mkdsec_layer("build", f"{name}:latest", tmp_path)
        assert client.call([images.busybox, f"{name}:latest"], "cat /version").stdout == version


@pytest.mark.parametrize(
    "use",
    [
        pytest.param(lambda sandbox, _: sandbox.read_file("/etc/passwd"), id="read_file"),
        pytest.param(lambda sandbox, _: sandbox.write_file("/a", "b"), id="write_file"),
        pytest.param(lambda sandbox, local: sandbox.upload(local, "/a"), id="upload"),
        pytest.param(lambda sandbox, local: sandbox.download("/etc", local), id="download"),
        pytest.param(lambda sandbox, _: sandbox.connect(80), id="connect"),
        pytest.param(lambda sandbox, _: sandbox.exec("true", session="a"), id="session"),
        pytest.param(lambda sandbox, _: sandbox.pause(), id="pause"),
        pytest.param(lambda sandbox, _: sandbox.commit("snapshot/a:1"), id="commit"),
        pytest.param(lambda sandbox, _: sandbox.fork(), id="fork"),
    ],
)
def test_what_needs_state_is_a_conflict(sandbox, backend, tmp_path, use):
    with pytest.raises(dsec.ConflictError, match=backend):
        use(sandbox, tmp_path)
