"""The server does what docs/openapi.yaml says, and nothing in its answers is left undescribed."""

import json

import jsonschema
import pytest

from support.api import DESCRIPTION_TEXT, OPERATIONS
from support.helpers import connect_when_listening, unique


def test_the_server_has_this_description(client):
    assert client.openapi() == DESCRIPTION_TEXT


def test_the_check_refuses_what_is_not_described():
    operation = OPERATIONS["GET", "/v1/sandboxes/{id}/commands/{number}"]
    schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
    command = {"number": 1, "state": "running", "started_at": ""}
    jsonschema.Draft4Validator(schema).validate(command)
    with pytest.raises(jsonschema.ValidationError, match="surprise"):
        jsonschema.Draft4Validator(schema).validate(command | {"surprise": 1})


def test_every_route_answers_as_described(api, client, images, job):
    options = {
        "environment": images.busybox,
        "limits": {"memory_bytes": 1 << 28, "cpus": 1, "pids": 100, "disk_bytes": 1 << 28},
        "shell": "sh -c",
        "env": {"A": "1"},
        "workdir": "/tmp",
        "user": None,
    }
    request = options | {"key": unique(), "labels": job, "ttl_seconds": 600}
    created = api.post("/v1/sandboxes", json=request)
    assert (created.status_code, api.post("/v1/sandboxes", json=request).status_code) == (201, 200)
    sandbox_id = created.json()["id"]
    base = f"/v1/sandboxes/{sandbox_id}"

    run = {
        "command": r"seq 9999; printf '\377' >&2",
        "output_bytes": 1024,
        "stdin_base64": "/w==",
        "files": [{"path": "a", "data_base64": "/w==", "mode": 0o600}],
        "collect": ["a", "/etc/passwd", "absent"],
    }
    api.post("/v1/calls", json={"sandbox": options, "run": run})
    api.post(f"{base}/commands", json=run)
    events = api.post(f"{base}/commands", json=run | {"reply": "stream"}).text.splitlines()
    assert [json.loads(events[end])["event"] for end in (0, -1)] == ["started", "ended"]
    server = {"command": "probe echo 80", "reply": "started", "open_stdin": True, "terminal": {}}
    command = f"{base}/commands/{api.post(f'{base}/commands', json=server).json()['number']}"
    connect_when_listening(client.get(sandbox_id), 80).close()
    machine = api.post("/v1/sandboxes", json=options | {"backend": "microvm", "labels": job}).json()
    for path in (f"{base}/ports/80", f"/v1/sandboxes/{machine['id']}/console"):
        with api.stream("GET", path, headers={"Connection": "Upgrade", "Upgrade": "tcp"}):
            pass
    api.post(f"{command}/input", content=b"x")
    api.put(f"{command}/terminal", json={"rows": 1})
    api.get(command)
    api.post(f"{command}/signal", json={"signal": 9})
    api.get(f"{command}/output")
    api.get(f"{base}/commands")
    api.delete(f"{base}/sessions/main")
    for route, path in (("file", "/etc/passwd"), ("directory", "/etc")):
        content = api.get(f"{base}/{route}", params={"path": path}).content
        api.put(f"{base}/{route}", params={"path": route}, content=content)
    api.put(f"{base}/network", json={"network": "none"})
    committed = {"name": f"snapshot/{unique('t')}:1"}
    api.post(f"{base}/commit", json=committed)
    api.get("/v1/commits")
    api.delete("/v1/commits", params=committed)
    for action in ("fork", "pause", "resume"):
        api.post(f"{base}/{action}")
    api.post("/v1/jobs/pause", json={"labels": job})
    for path in (base, "/v1/sandboxes", "/v1/node", "/v1/uses", "/v1/openapi.yaml", "/metrics"):
        api.get(path)
    (node,) = api.get("/v1/nodes").json()["nodes"]
    for method in ("PUT", "DELETE"):
        api.request(method, f"/v1/nodes/{node['name']}/drain")
    api.delete(base)
    api.get(f"{base}/log")
    # fleet/test_moving.py has that one.
    assert api.succeeded == set(OPERATIONS) - {("POST", "/v1/sandboxes/{id}/move")}
