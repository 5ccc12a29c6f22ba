"""Projects and use counts on one node, with no etcd."""

import json

import pytest

import dsec
from support.api import Api, assert_refused
from support.helpers import eventually, ids, unique


def accepts(node, token):
    try:
        return node.client(token=token).list() is not None
    except dsec.UnauthorizedError:
        return False


def issue(node, project, *flags):
    token = node.run("dsec", "token", project, *flags).strip()
    eventually(lambda: accepts(node, token))
    return token


def test_a_project_lists_and_removes_only_what_it_committed(make_node, images):
    node, stem = make_node(), unique("t")
    red, blue = (node.client(token=issue(node, name)) for name in (unique("r"), unique("b")))
    sandbox = red.create(images.busybox)
    sandbox.write_file("/opt/tool", "12345")
    toolkit = sandbox.commit(f"toolkit/{stem}:1", only=["/opt"])
    sandbox.commit(f"env/{stem}:1")
    names = {f"{kind}/{stem}:1" for kind in ("toolkit", "snapshot", "env")}
    assert ({each.name for each in red.commits()}, blue.commits()) == (names, [])
    assert [(each.digest, each.bytes) for each in red.commits("toolkit/")] == [(toolkit.digest, 5)]
    with pytest.raises(dsec.ForbiddenError):
        blue.create([images.busybox, toolkit.name])
    for client, name in (
        (blue, toolkit.name),
        (red, images.busybox),
        (node.client(), images.busybox),
    ):
        with pytest.raises(dsec.ForbiddenError):
            client.remove_commit(name)
    user = red.create([images.busybox, toolkit.name])
    assert stem not in node.run("dsecfsd", "metrics")
    red.remove_commit(toolkit.name)
    images.mkdsec_layer("rm", f"env/{stem}:1")
    assert [each.name for each in red.commits()] == [f"snapshot/{stem}:1"]
    assert user.read_file("/opt/tool") == b"12345"
    with pytest.raises(dsec.NotFoundError):
        red.remove_commit(toolkit.name)


def test_a_project_sees_only_its_own(make_node, images):
    node = make_node()
    token = issue(node, "blue")
    red, blue = node.client(token=issue(node, "red")), node.client(token=token)
    mine, theirs = (each.create(images.busybox, key="k", labels={"a": "1"}) for each in (blue, red))
    node.restart(kill=True)
    assert (ids(blue.list()), blue.get(key="k").info.project) == ([mine.id], "blue")
    assert ids(node.client().list()) == [mine.id, theirs.id]
    assert mine.fork()[0].info.project == "blue"
    with Api(node) as api:
        api.headers.update({"Authorization": f"Bearer {token}", "DSec-Project": "red"})
        for route in ("", "/log", "/commands", "/file?path=/etc/passwd"):
            assert_refused(api.get(f"/v1/sandboxes/{theirs.id}{route}"), 404, theirs.id)
        assert_refused(api.delete(f"/v1/sandboxes/{theirs.id}"), 404, theirs.id)
        for route in ("/metrics", "/v1/nodes", "/v1/uses"):
            assert_refused(api.get(route), 403, "server's own token")
    assert theirs.id not in blue.remove_job({"a": "1"}).done
    assert blue.log(mine.id)[-1]["type"] == "removed"
    assert node.run("dsec", "token") == node.token + "\n"


def test_a_project_replaces_and_starts_only_what_it_or_the_operator_made(make_node, images):
    node = make_node()
    operator = node.client()
    red, blue = (node.client(token=issue(node, name)) for name in ("red", "blue"))
    shared, private = f"env/{unique('t')}", f"env/{unique('t')}"
    images.mkdsec_layer("compose", shared, images.busybox)
    reds, blues = red.create(shared), blue.create(shared)
    reds.write_file("/secret", "red's")
    made = reds.commit(private)
    layer = red.create(private).info.layers[-1]

    for name in shared, private, private.replace("env/", "snapshot/"):
        with pytest.raises(dsec.ForbiddenError, match="not made by project blue"):
            blues.commit(name, force=True)
    digest = layer.split("@")[1]
    for name in private, made.environment, made.digest, layer, digest, f"base/a:1@{digest}":
        for start in (
            lambda name=name: blue.create([shared, name]),
            lambda name=name: blue.call([shared, name], "true"),
            lambda name=name: blue.create(shared, profile_from=name),
        ):
            with pytest.raises(dsec.ForbiddenError, match="another project"):
                start()

    reds.write_file("/secret", "newer")
    reds.commit(private)
    assert operator.create(private).read_file("/secret") == b"newer"
    # What the operator composes of it is for all.
    images.mkdsec_layer("compose", shared, private)
    assert blue.create(shared).read_file("/secret") == b"newer"


def test_no_error_shows_a_path_of_the_node(client, images):
    with pytest.raises(dsec.NotFoundError, match=r"env/absent:1.*\[store 1\]") as refusal:
        client.create("env/absent:1")
    assert str(images.store) not in str(refusal.value)


def test_a_quota_counts_sandboxes_forks_calls_and_memory(make_node, images):
    node = make_node(default_memory="100M")
    token = issue(node, "red", "--max-sandboxes=2", "--max-memory=1G")
    client = node.client(token=token, retry_for=0)
    first = client.create(images.busybox)
    with pytest.raises(dsec.UnavailableError, match=r"max_memory is 1\.0 GiB"):
        client.create(images.busybox, memory="1G")
    with pytest.raises(dsec.InvalidRequestError, match="can never have"):
        client.create(images.busybox, memory="2G")
    (second,) = first.fork()
    node.restart()
    client = node.client(token=token, retry_for=0)
    environment = images.busybox
    for more in (client.get(first.id).fork, lambda: client.call(environment, "true")):
        with pytest.raises(dsec.UnavailableError, match="max_sandboxes is 2"):
            more()
    assert client.create(environment, key=first.info.key).id == first.id
    client.get(second.id).remove()
    assert client.call(environment, "true").ok


def test_the_file_is_followed_and_a_mistake_in_it_changes_nothing(make_node):
    node = make_node()
    file = node.root / "server/projects.json"
    old = issue(node, "red")
    assert old not in file.read_text()
    new = issue(node, "red", "--revoke-others")
    assert not accepts(node, old)

    file.write_text('{"red": {"tokens": ["typed secret" "]}}')
    eventually(lambda: accepts(node, new) and "stay as they were" in node.errors())
    assert "typed secret" not in node.errors()
    text = '// By hand\n{"red": {"tokens": ["typed"], "max_memory": "2G", "max_sandboxes": "9"}}\n'
    file.write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    eventually(lambda: accepts(node, "typed"))


@pytest.mark.parametrize(
    ("projects", "cause"),
    [
        ({"a": {"tokens": ["same"]}, "b": {"tokens": ["same"]}}, "a and b share a token"),
        ({"a": {"max_sandbox": 1}}, "max_sandbox"),
        ({"a b": {}}, "'a b' cannot name a project"),
        ({"a": {"tokens": [" "]}}, "not empty"),
        ([], "write an object"),
    ],
)
def test_a_wrong_file_keeps_the_server_from_starting(make_node, tmp_path, projects, cause):
    (tmp_path / "projects.json").write_text(json.dumps(projects))
    with pytest.raises(AssertionError, match=f"projects.json: .*{cause}"):
        make_node(projects_file=tmp_path / "projects.json")


def test_uses_are_counted_across_restarts_in_a_file_that_sync_reads(make_node, images, tmp_path):
    node = make_node()
    node.client().create(images.busybox).fork(2)
    node.restart()
    node.client().call(images.busybox, "true")
    assert node.run("dsec", "nodes", "--uses") == f"{images.busybox} 4\n"
    node.restart()
    flags = ["--from-file", node.root / "server/uses.txt", "--budget", "1G"]
    assert "4 of 4" in node.run("dsec-sync", images.store, tmp_path / "cloud", *flags)
