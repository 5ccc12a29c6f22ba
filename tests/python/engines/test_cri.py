"""The interface through which a kubelet uses containerd. No kubelet runs."""

import json
import re
import shutil
import subprocess

import pytest

from support.engines import Engine
from support.helpers import eventually, unique
from support.servers import SERVERS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("docker")]


def cri_settings(suite, pause, directory):
    """Every registry is the tests' own, and pods get a bridge in the tests' network."""
    local = f"http://{pause.split('/')[0]}"
    for host in "gcr.io", "registry.k8s.io":
        (directory / host).mkdir()
        (directory / host / "hosts.toml").write_text(f'server = "{local}"\n[host."{local}"]\n')
    network = {
        "type": "bridge",
        "bridge": "pods",
        "isGateway": True,
        "ipam": {"type": "host-local", "subnet": "10.77.0.0/24", "dataDir": "/run/cni"},
    }
    (directory / "net.conflist").write_text(
        json.dumps({"cniVersion": "0.4.0", "name": "test", "plugins": [network]})
    )
    chosen = '[plugins."io.containerd.cri.v1.images"]\n' if suite == "sid" else "containerd."
    # The machine may forbid lowering an OOM score. critest would put its cgroups at the top.
    plugins = SERVERS / "containernetworking-plugins/usr/lib/cni"
    return f"""[plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{pause}"
        restrict_oom_score_adj = true
        disable_cgroup = true
        registry.config_path = "{directory}"
        cni = {{conf_dir = "{directory}", bin_dir = "{plugins}"}}
        {chosen}snapshotter = "dsec"
        """


@pytest.fixture(params=["bookworm", "trixie", "sid"])
def node(request, scratch, images, export, tmp_path):
    """containerd 1.6, 1.7 and 2."""
    sleeper = images.of_files("toolkit", {"pause": b"#!/bin/sh\ntrap exit TERM; sleep 9999 & wait"})
    pause = export(flags=[sleeper])[1]
    configure(pause, pause, "--config.cmd=/pause", directory=tmp_path)
    settings = cri_settings(request.param, pause, tmp_path)
    with Engine(scratch, images.store, request.param, docker=False, cri=settings) as engine:
        if not shutil.which("crictl", path=engine.variables["PATH"]):
            pytest.skip("needs crictl, which `tools/dev test --all` installs if Go is there")
        engine.variables["CONTAINER_RUNTIME_ENDPOINT"] = f"unix://{engine.containerd.socket}"
        eventually(lambda: engine.attempt("crictl", "images").returncode == 0)
        yield engine
        engine.run("crictl", "--timeout=2m", "rmp", "--all", "--force")


def configure(source, target, *settings, directory):
    """Pushes an image with the same layers and other settings."""
    layout = f"oci:{directory / unique()}:1"
    copy = ["skopeo", "copy", "-q", "--src-tls-verify=false", "--dest-tls-verify=false"]
    subprocess.run([*copy, f"docker://{source}", layout], check=True)
    subprocess.run(["umoci", "config", "--image", layout[4:], *settings], check=True)
    subprocess.run([*copy, layout, f"docker://{target}"], check=True)


def test_a_pod_starts_without_a_download(node, export, registry, tmp_path):
    _, reference = export({"data": b"lazy"})
    on_the_nodes_network = {"namespace_options": {"network": 2}}
    pod = {
        "metadata": {"name": "pod", "namespace": "test", "uid": "1"},
        "linux": {"cgroup_parent": node.cgroup, "security_context": on_the_nodes_network},
    }
    container = {
        "metadata": {"name": "task"},
        "image": {"image": reference},
        "command": ["sleep", "1000"],
        "linux": {"security_context": on_the_nodes_network},
    }
    (tmp_path / "pod.json").write_text(json.dumps(pod))
    (tmp_path / "container.json").write_text(json.dumps(container))
    node.run("crictl", "pull", reference)
    started = node.run(
        "crictl", "run", "--no-pull", "container.json", "pod.json", cwd=tmp_path
    ).strip()
    assert node.run("crictl", "exec", started, "sh", "-c", "echo x >>/data; cat /data") == "lazyx\n"

    node.containerd.stop()
    node.containerd.start()
    eventually(lambda: node.attempt("crictl", "exec", started, "cat", "/data").stdout == "lazyx\n")
    assert reference[:-2] in node.run("crictl", "images")
    assert registry.downloaded(reference) == []
    node.run("crictl", "--timeout=2m", "rmp", "--all", "--force")
    node.run("crictl", "rmi", reference)


# containerd 2 has no disable_cgroup.
@pytest.mark.parametrize("node", ["bookworm", "trixie"], indirect=True)
def test_critests_cases_for_images_pods_and_containers(node, export, registry, tmp_path):
    """BusyBox stands in for critest's images. Two cases need their digest, or their pgrep."""
    _, busybox = export()
    users = {
        "uid": "1002",
        "username": "www-data",
        "uid-group": "1003:1003",
        "username-group": "www-data:users",
    }
    stand_ins = {f"user-{name}:latest": [f"--config.user={user}"] for name, user in users.items()}
    for name in "latest:latest", "tag:test", "tag:all", "1:latest", "2:latest", "3:latest":
        stand_ins[name] = [f"--config.label=name={name}"]
    stand_ins |= {
        f"tags:{n}": ["--created=2020-01-01T00:00:00Z", "--no-history"] for n in (1, 2, 3)
    }
    for name, settings in stand_ins.items():
        target = f"{registry.host}/k8s-staging-cri-tools/test-image-{name}"
        configure(busybox, target, *settings, directory=tmp_path)
    configure(
        busybox,
        f"{registry.host}/e2e-test-images/busybox:1.29-2",
        "--config.cmd=sh",
        directory=tmp_path,
    )
    endpoint = node.variables["CONTAINER_RUNTIME_ENDPOINT"]
    focus = r"Image Manager|Image Consistency|\] Container runtime"
    focus += r"|\] PodSandbox runtime should support basic"
    report = node.run(
        "critest",
        f"-runtime-endpoint={endpoint}",
        f"-image-endpoint={endpoint}",
        "-ginkgo.no-color",
        f"-ginkgo.focus={focus}",
        "-ginkgo.skip=with digest|execSync with timeout",
        cwd=tmp_path,
    )
    assert int(re.search(r"(\d+) Passed \| 0 Failed", report)[1]) >= 20
