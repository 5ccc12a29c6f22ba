"""What a node needs in order to join, and what it says when that is missing."""

import json
import ssl
import subprocess

import pytest

import dsec
from support.cgroups import new_cgroup
from support.fleet import HUB
from support.helpers import eventually, output
from support.servers import Etcd


def test_a_node_publishes_itself_under_a_lease(fleet):
    fleet.add("a", tier="cloud")
    node = json.loads(fleet.etcd.contents()["/dsec/default/nodes/a"])["node"]
    assert (node["url"], node["tier"], node["sandboxes"]) == (fleet["a"].url, "cloud", 0)
    assert "container" in node["backends"]
    assert fleet.token.encode() not in b"".join(fleet.etcd.contents().values())
    fleet["a"].stop()
    eventually(lambda: fleet.etcd.contents() == {})


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("b", {"etcd": f"http://{HUB}:1"}, f"etcd is out of reach: cannot reach http://{HUB}:1"),
        ("b", {"etcd": f"{HUB}:2379"}, "is not a URL"),
        ("a", {}, "the name a belongs to the node at http://10.77.0.2:7477"),
        ("b/c", {}, "'b/c' cannot name a node"),
        ("b", {"variables": {"DSEC_TOKEN": "other"}}, "node a: it has another token"),
        ("b", {"variables": {"DSEC_TOKEN": ""}}, "set DSEC_TOKEN"),
        ("b", {"advertise": "http://10.77.0.2:7477"}, "another node answers there"),
        ("b", {"advertise": "http://10.77.0.3:1"}, "check --advertise"),
        ("b", {"lease": "1s"}, "from 5s"),
        ("b", {"overflow_at": "0.8"}, "0% to 100%"),
    ],
)
def test_a_node_that_cannot_join_says_why(fleet, name, settings, cause):
    fleet.add("a")
    assert cause in fleet.prepare(name, **settings).refusal()
    assert fleet.states("a") == {"a": "ready"}


def test_a_node_that_cannot_join_leaves_no_cgroup(fleet):
    fleet.add("a")
    with new_cgroup() as (name, directories):
        assert "another node answers there" in (
            fleet.prepare("b", cgroup=name, advertise=fleet["a"].url).refusal()
        )
        assert [left for directory in directories for left in directory.glob("dsec-*")] == []


def test_a_node_of_an_unknown_protocol_is_named_and_ignored(fleet):
    fleet.add("a")
    for name in ("default", "newer"):
        fleet.etcd.put(f"/dsec/{name}/nodes/future", b'{"protocol": 3}')
    assert "node future: it speaks protocol 3" in fleet.prepare("b", fleet="newer").refusal()
    eventually(lambda: "node future is ignored: it speaks protocol 3" in fleet["a"].errors())
    assert fleet.states("a") == {"a": "ready"}


def test_writing_to_etcd_does_not_draw_the_token_elsewhere(fleet):
    fleet.add("a")
    report = json.loads(fleet.etcd.contents()["/dsec/default/nodes/a"])
    report["node"] |= {"name": "forged", "url": f"http://{HUB}:1"}
    fleet.etcd.put("/dsec/default/nodes/forged", json.dumps(report).encode())
    eventually(lambda: "node forged is ignored" in fleet["a"].errors())
    assert fleet.states("a") == {"a": "ready"}


def test_a_node_that_listens_everywhere_publishes_the_address_that_leads_to_etcd(fleet):
    node = fleet.prepare("b")
    node.listen = "0.0.0.0:7477"
    fleet.stack.enter_context(node)
    node.listen = f"{node.host}:7477"  # For the start that cleans up.
    client = fleet.add("a").client()
    assert [each.url for each in client.nodes() if each.state == "ready"][1:] == [
        f"http://{node.host}:7477"
    ]


def test_fleets_can_share_an_etcd(fleet):
    fleet.add("a").add("b", fleet="other")
    assert (fleet.states("a"), fleet.states("b")) == ({"a": "ready"}, {"b": "ready"})


def test_it_goes_on_through_the_other_members_of_etcd(fleet):
    ports = (3000, 3010, 3020)
    peers = ",".join(f"m{port}=http://{HUB}:{port + 1}" for port in ports)
    members = []
    for port in ports:
        flags = ["--name", f"m{port}", "--initial-cluster", peers]
        flags += ["--initial-advertise-peer-urls", f"http://{HUB}:{port + 1}"]
        members.append(Etcd(fleet.directory / str(port), HUB, port, flags))
        fleet.stack.callback(members[-1].stop)
        members[-1].start(wait=len(members) == 3)
    urls = [member.url for member in members]
    fleet.add("a", etcd=urls)
    members[0].freeze()
    members[1].await_health()
    fleet.add("b", etcd=urls[1:]).settle()


def test_a_signed_token_is_renewed_after_etcds_users_change(fleet, tmp_path):
    key, public = tmp_path / "key.pem", tmp_path / "public.pem"
    subprocess.run(["openssl", "genrsa", "-traditional", "-out", key], check=True)
    subprocess.run(["openssl", "rsa", "-in", key, "-pubout", "-out", public], check=True)
    flags = ["--auth-token", f"jwt,pub-key={public},priv-key={key},sign-method=RS256"]
    etcd = fleet.stack.enter_context(Etcd(fleet.directory / "signing", HUB, 3000, flags))
    etcd.call("auth/user/add", name="root", password="secret")
    etcd.call("auth/role/add", name="root")
    etcd.call("auth/user/grant", user="root", role="root")
    etcd.call("auth/enable")
    fleet.add("a", etcd=etcd.url, etcd_user="root", etcd_password="secret").settle()
    token = etcd.call("auth/authenticate", name="root", password="secret")["token"]
    etcd.call("auth/role/add", {"Authorization": token}, name="another")
    assert fleet.client("a").drain("a").state == "drained"


def test_an_etcd_without_its_gateway_is_explained(fleet):
    flags = ["--enable-grpc-gateway=false"]
    etcd = fleet.stack.enter_context(Etcd(fleet.directory / "closed", HUB, 3000, flags))
    assert "enable-grpc-gateway: true" in fleet.prepare("a", etcd=etcd.url).refusal()


def test_with_tls_and_passwords_everywhere(fleet, images, tmp_path):
    # The gateway of an etcd with users refuses a certificate that has a common name.
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    addresses = ",".join(f"IP:10.77.0.{host}" for host in range(1, 9))
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/O=test"]
    command += ["-addext", f"subjectAltName={addresses}", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(cafile=certificate)
    tls.load_cert_chain(certificate, key)
    flags = ["--cert-file", certificate, "--key-file", key, "--client-cert-auth"]
    flags += ["--trusted-ca-file", certificate]
    etcd = fleet.stack.enter_context(Etcd(fleet.directory / "strict", HUB, 3000, flags, tls))
    for user in ("root", "dsec"):
        etcd.call("auth/user/add", name=user, password=f"{user}'s secret")
        etcd.call("auth/role/add", name=user)
        etcd.call("auth/user/grant", user=user, role=user)
    under_dsec = {"permType": "READWRITE", "key": "L2RzZWMv", "range_end": "L2RzZWMw"}
    etcd.call("auth/role/grant", name="dsec", perm=under_dsec)
    etcd.call("auth/enable")

    settings = {"etcd": etcd.url, "etcd_user": "dsec", "etcd_password": "dsec's secret"}
    settings |= dict.fromkeys(("etcd_key", "tls_key"), key)
    files = ("etcd_ca_file", "etcd_certificate", "tls_certificate")
    settings |= dict.fromkeys(files, certificate)
    settings["variables"] = {"DSEC_CA_FILE": str(certificate)}
    fleet.ca_file = certificate
    fleet.add("a", "b", ca_file=certificate, **settings).settle()
    assert "secret" not in fleet["a"].run("dsec", "config")
    sandbox = fleet.client("a").get(fleet.create_on("b").id)
    assert output(sandbox, "echo safe") == "safe\n"
    with pytest.raises(dsec.UnauthorizedError):
        fleet.client(token="wrong").list()

    for left_out, cause in (
        ({"etcd_password": "wrong"}, "invalid user ID or password"),
        ({"etcd_user": ""}, "set etcd_user"),
        ({"variables": settings["variables"] | {"DSEC_ETCD_CA_FILE": " "}}, "certificate"),
    ):
        assert cause in fleet.prepare("c", **settings | left_out).refusal()

    # A restart of etcd ends the tokens that it gave out.
    etcd.stop()
    etcd.start()
    fleet.add("c", ca_file=certificate, **settings).settle()
