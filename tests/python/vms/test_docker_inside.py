"""Debian 13's Docker, from a toolkit, in a full VM on the node's own kernel."""

import shutil

import pytest

from support.helpers import output
from support.servers import SERVERS

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# dockerd would wait only 15 s for a containerd of its own, which an emulated guest may exceed.
START = """containerd >/log 2>&1 &
until ctr version; do kill -0 $!; sleep 1; done
dockerd >/log 2>&1 &
until docker ps; do kill -0 $! || { tail /log >&2; false; }; sleep 1; done
"""
COMPOSE = """
services:
  web: {image: busy, command: [httpd, -f, -h, /etc], ports: ["8080:80"], stop_signal: SIGKILL}
  client: {image: busy, command: [sh, -c, "until wget -qO- web/group; do sleep 1; done"]}
"""


@pytest.fixture
def toolkit(images, tmp_path):
    for name in ("engines-trixie", "docker-helpers"):
        if not (SERVERS / name).exists():
            pytest.skip(f"needs {SERVERS / name}, which `tools/dev test --all` unpacks")
        shutil.copytree(SERVERS / name, tmp_path / "tree", symlinks=True, dirs_exist_ok=True)
    (tmp_path / "tree/usr/sbin/iptables").symlink_to("xtables-nft-multi")
    images.mkdsec_layer("export", images.busybox, tmp_path / "tree/busy.tar")
    return images.build("toolkit", tmp_path / "tree", f"--on={images.debian}")


def test_docker_run_and_compose_up_work(client, images, toolkit):
    options = {"backend": "vm", "memory": "2G", "pids": 2000, "shell": "bash -ec"}
    with client.create([images.debian, toolkit], **options) as sandbox:
        output(sandbox, START)
        assert output(sandbox, "docker info -f '{{.Driver}}'") == "overlay2\n"
        output(sandbox, "docker import /busy.tar busy")
        assert "172.17.0.2" in output(sandbox, "docker run --rm busy ip address")
        sandbox.write_file("/task/compose.yaml", COMPOSE)
        shown = output(sandbox, "cd /task; docker compose up --exit-code-from client")
        assert "audio:x:29:ann" in shown
