"""What a sandbox can reach. The server runs in network namespaces that have no route out."""

import os
import shutil
import signal
import socket

import pytest

import dsec
from support import internet
from support.helpers import (
    connect_when_listening,
    eventually,
    output,
    read_through,
    start_when_ready,
    unique,
)
from support.internet import ECHO, LINK_LOCAL, NODE, OTHER_PUBLIC, PRIVATE, PUBLIC, PUBLIC6
from support.node import Node

GATEWAY = "192.0.0.2"
EVERYWHERE = [PUBLIC, OTHER_PUBLIC, PUBLIC6, PRIVATE, LINK_LOCAL, NODE, GATEWAY, "127.0.0.1"]


@pytest.fixture(scope="module", autouse=True)
def queries(scratch):
    for program in "slirp4netns", "ip":
        if not shutil.which(program):
            pytest.skip(f"needs {program} on PATH")
    with internet.as_node(scratch) as seen:
        yield seen


@pytest.fixture(scope="module")
def node(scratch, images, queries):
    services = [f"pypi=tcp:{PRIVATE}:{ECHO}", f"model=tcp:127.0.0.1:{ECHO}"]
    with Node(scratch, images.store, service=services, overcommit=100) as own:
        yield own


@pytest.fixture(scope="module")
def client(node):
    with node.client() as own:
        yield own


def reached(sandbox, hosts=EVERYWHERE, port=ECHO):
    script = 'for host; do nc "$host" $0 </dev/null | grep -q hello && echo "$host"; done; true'
    return output(sandbox, ["sh", "-c", script, str(port), *hosts]).split()


def converse(sandbox, host):
    stream = sandbox.stream(["nc", host, str(ECHO)], open_stdin=True)
    read_through(stream, "hello")
    return stream


def test_there_is_no_network_by_default(create):
    assert reached(create()) == []
    # So it is never for want of a server that a sandbox reaches none.
    for host in set(EVERYWHERE) - {GATEWAY}:
        with socket.create_connection((host, ECHO)) as connection:
            assert connection.recv(5) == b"hello"


def test_public_reaches_public_addresses_alone(create):
    assert reached(create(network="public")) == [PUBLIC, OTHER_PUBLIC, PUBLIC6]


def test_public_has_dns(create, queries):
    name = unique("n")
    assert reached(create(network="public"), [f"{name}.example"]) == [f"{name}.example"]
    assert any(name.encode() in query for query in queries)


def test_an_allowlist_opens_what_it_names(create):
    sandbox = create(
        allow=["10.0.0.0/8", f"tcp:{PUBLIC}:{ECHO}", f"udp:{OTHER_PUBLIC}", f"[{PUBLIC6}]:8"]
    )
    assert reached(sandbox) == [PUBLIC, PRIVATE]


@pytest.mark.slow_in_guests
def test_an_allowlist_tells_udp_from_tcp(create, queries):
    for protocol, passes in ("udp", True), ("tcp", False):
        sandbox = create(allow=[f"{protocol}:{internet.RESOLVER}:53"])
        name = unique("n")
        answer = sandbox.exec(["nslookup", "-type=a", f"{name}.example", internet.RESOLVER])
        assert (PUBLIC in answer.stdout) == passes
        assert any(name.encode() in query for query in queries) == passes


def test_names_and_services_resolve_and_dns_is_no_way_out(create, queries):
    sandbox = create(allow=[f"a.example:{ECHO}", "pypi", "model", "10.0.0.0/8"])
    secret = unique("n")
    names = ["a.example", "pypi", "model"]
    assert reached(sandbox, [*names, f"{secret}.example"]) == names
    assert not sandbox.exec(["timeout", "1", "nslookup", secret, internet.RESOLVER]).ok
    assert not any(secret.encode() in query for query in queries)


def test_much_data_passes_unharmed_also_after_the_sandbox_has_stopped_sending(create):
    script = f"""set -e; head -c 20000000 /dev/urandom >/tmp/sent
        nc {PUBLIC} {ECHO} </tmp/sent | tail -c +7 | cmp - /tmp/sent"""
    output(create(network="public"), script)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [("npm", "no service npm"), ("10.0.0.5:0", "port"), ("127.0.0.1:80", "only a service")],
)
@pytest.mark.slow_in_guests
def test_a_bad_entry_is_refused(create, entry, cause):
    with pytest.raises(dsec.InvalidRequestError, match=cause):
        create(allow=[entry])


def test_a_change_applies_to_the_next_command(create):
    sandbox = create()
    sandbox.set_network(allow=["pypi"])
    assert reached(sandbox, [*EVERYWHERE, "pypi"]) == [PRIVATE, "pypi"]
    with pytest.raises(dsec.InvalidRequestError, match="npm"):
        sandbox.set_network("public", allow=["npm"])
    assert reached(sandbox) == [PRIVATE]
    sandbox.set_network("none")
    assert reached(sandbox) == []
    assert "pypi" not in output(sandbox, "cat /etc/hosts")


@pytest.mark.stateful
def test_a_change_keeps_the_tasks_own_names(create):
    sandbox = create(allow=["pypi"])
    output(sandbox, "printf '127.0.0.1 database' >>/etc/hosts")
    sandbox.set_network(allow=["model"])
    words = output(sandbox, "cat /etc/hosts").split()
    assert [words.count(name) for name in ("database", "model", "pypi")] == [1, 1, 0]


@pytest.mark.stateful
def test_a_restarted_server_cuts_what_a_change_forbids_and_keeps_the_rest(create, node):
    sandbox = create(network="public")
    with converse(sandbox, PUBLIC) as kept, converse(sandbox, OTHER_PUBLIC) as cut:
        node.restart(kill=True)
        cut.command.write("before\n")
        read_through(cut, "before")
        sandbox.set_network(allow=[PUBLIC])
        assert cut.command.wait().outcome == "exited"
        kept.command.write("after\n")
        read_through(kept, "after")
    assert reached(sandbox) == [PUBLIC]


@pytest.mark.stateful
def test_no_sandbox_reaches_another(create):
    server = create(network="public")
    server.start(["nc", "-ll", "-p", "7003", "-e", "echo", "hello"])
    connect_when_listening(server, 7003).close()
    route = output(server, ["ip", "route", "get", PUBLIC]).split()
    own_address = route[route.index("src") + 1]
    assert reached(server, [own_address], 7003) == [own_address]
    other = create(network="public", allow=[NODE, GATEWAY, own_address])
    assert reached(other, [own_address, GATEWAY, NODE], 7003) == []


@pytest.mark.stateful
def test_a_paused_sandbox_keeps_its_policy_and_can_be_given_another(create):
    sandbox = create(allow=[PUBLIC])
    sandbox.pause()
    assert reached(sandbox) == [PUBLIC]
    sandbox.pause()
    sandbox.set_network(allow=["pypi"])
    assert reached(sandbox, [PUBLIC, "pypi"]) == ["pypi"]


@pytest.mark.stateful
def test_a_paused_sandbox_outlives_its_service(make_node, images, backend):
    own = make_node(service=[f"pypi=tcp:{PRIVATE}:{ECHO}"])
    sandbox = own.client().create(images.busybox, backend=backend, allow=["pypi"])
    output(sandbox, "echo kept >/file")
    sandbox.pause()
    own.configure(overcommit=100)
    own.restart()
    snapshot = sandbox.commit(f"snapshot/{unique('t')}:1")
    assert sandbox.refresh().state == "paused"
    sandbox.set_network(allow=[PUBLIC])
    assert sandbox.info.state == "running"
    assert reached(sandbox, [PUBLIC, PRIVATE]) == [PUBLIC]
    for holder in sandbox, own.client().create(snapshot.environment):
        assert output(holder, "cat /file") == "kept\n"


@pytest.mark.stateful
def test_a_fork_has_the_present_policy_and_changes_apart(create):
    parent = create(network="public")
    parent.set_network(allow=["pypi"])
    (child,) = parent.fork()
    assert reached(child, [*EVERYWHERE, "pypi"]) == [PRIVATE, "pypi"]
    child.set_network(allow=[PUBLIC])
    assert (reached(parent), reached(child)) == ([PRIVATE], [PUBLIC])


@pytest.mark.stateful
@pytest.mark.slow_in_guests
def test_the_command_line_sets_and_changes_a_policy(node, client, images, backend):
    flags = [f"--backend={backend}", "--network=public", "--allow=pypi"]
    name = node.run("dsec", "create", *flags, images.busybox).strip()
    sandbox = client.get(name)
    assert reached(sandbox) == [PUBLIC, OTHER_PUBLIC, PUBLIC6, PRIVATE]
    node.run("dsec", "network", name, "--allow", f"tcp:{OTHER_PUBLIC}:{ECHO}")
    assert reached(sandbox) == [OTHER_PUBLIC]
    sandbox.remove()


@pytest.mark.stateful
def test_removing_a_sandbox_ends_its_slirp(create):
    before = internet.slirp_processes()
    sandbox = create(network="public")
    started = internet.slirp_processes() - before
    assert started
    sandbox.remove()
    eventually(lambda: not started & internet.slirp_processes())


@pytest.mark.stateful
def test_a_sandbox_whose_slirp_has_died_has_failed(create):
    before = internet.slirp_processes()
    sandbox = create(network="public")
    command = start_when_ready(sandbox, "echo ready; read _")
    for pid in internet.slirp_processes() - before:
        os.kill(int(pid), signal.SIGKILL)
    result = command.wait()
    assert (result.outcome, "slirp4netns" in result.message) == ("failure", True)
    eventually(lambda: sandbox.refresh().state == "failed")
