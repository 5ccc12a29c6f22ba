"""A real registry, and containerd and Docker on the snapshotter, in the caller's namespaces."""

import contextlib
import json
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest

from support.cgroups import remove_own_cgroups
from support.helpers import eventually, unique
from support.node import PROGRAMS, run_program
from support.servers import SERVERS, Server


class Registry(Server):
    def __init__(self, directory, *, tls=False):
        super().__init__(directory)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.host = f"127.0.0.1:{free.getsockname()[1]}"
        storage = {"filesystem": {"rootdirectory": str(directory / "data")}}
        config = {"version": "0.1", "storage": storage, "http": {"addr": self.host}}
        self.certificate = directory / "certificate" if tls else None
        if tls:
            config["http"]["tls"] = {
                "certificate": str(self.certificate),
                "key": f"{directory}/key",
            }
            request = (
                "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out certificate"
            )
            address = ["-addext", "subjectAltName=IP:127.0.0.1"]
            subprocess.run(["openssl", *request.split(), *address], cwd=directory, check=True)
        (directory / "config.yml").write_text(json.dumps(config))

    def start(self):
        program = SERVERS / "docker-registry/usr/bin/docker-registry"
        if not program.exists():
            pytest.skip(f"needs {program}, which `tools/dev test` unpacks")
        self._spawn([program, "serve", self.directory / "config.yml"])
        self._await(lambda: self.get("").is_success)

    def get(self, path):
        accept = {"Accept": "application/vnd.oci.image.manifest.v1+json"}
        url = f"{'https' if self.certificate else 'http'}://{self.host}/v2/{path}"
        return httpx.get(url, headers=accept, trust_env=False, verify=False)

    def layers_of(self, reference):
        repository, tag = reference.removeprefix(f"{self.host}/").split(":")
        return [
            layer["digest"] for layer in self.get(f"{repository}/manifests/{tag}").json()["layers"]
        ]

    def log(self):
        return (self.directory / "log").read_text()

    def downloaded(self, reference):
        """The positions of the image's layers that anyone has fetched from its repository."""
        repository = reference.removeprefix(f"{self.host}/").split(":")[0]
        layers, log = self.layers_of(reference), self.log()
        return [
            i for i, layer in enumerate(layers) if f'"GET /v2/{repository}/blobs/{layer}' in log
        ]

    def uploads(self):
        return re.findall(r'"PUT /v2/\S+/blobs/uploads/\S+digest=sha256%3A(\w+)', self.log())


class Daemon(Server):
    """A program that is ready when it answers on a Unix socket."""

    def __init__(self, directory, variables):
        super().__init__(directory)
        self.socket = directory / "socket"
        self.command = []
        self._variables = variables

    def start(self):
        self._spawn(self.command, self._variables)

        def answers():
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(str(self.socket)) == 0

        self._await(answers)

    def end(self):
        if self._process is not None:
            self._process.terminate()
            self._process.wait()

    def log(self):
        return (self.directory / "log").read_text()


class Engine:
    """A node with the engines of one Debian suite. A `with` block runs them."""

    def __init__(self, parent, store, suite="trixie", *, docker=True, cri=""):
        programs = SERVERS / f"engines-{suite}/usr"
        if not programs.exists():
            pytest.skip(f"needs {programs}, which `tools/dev test` unpacks")
        self.directory = top = Path(tempfile.mkdtemp(prefix="e", dir=parent))
        self.cgroup = unique("test-")
        self.variables = {
            "DSEC_ROOT": str(top / "root"),
            "DSEC_STORE": str(store),
            "DSEC_CONFIG": str(top / "config.json"),
            "DOCKER_CONFIG": str(top),
            "DOCKER_HOST": f"unix://{top}/docker/socket",
            "CONTAINERD_ADDRESS": f"{top}/containerd/socket",
            "PATH": f"{programs}/bin:{os.environ['PATH']}:{programs}/sbin:{SERVERS}/cri-tools",
        }
        self.suite = suite
        (top / "config.json").write_text("{}")
        (top / "cli-plugins").symlink_to(programs / "libexec/docker/cli-plugins")
        self.snapshotter = Daemon(top / "snapshotter", self.variables)
        self.snapshotter.command = [
            PROGRAMS / "dsec-snapshotter",
            "--address",
            self.snapshotter.socket,
        ]
        self.containerd = Daemon(top / "containerd", self.variables)
        self.containerd.command = ["containerd", "--config", top / "containerd.toml"]
        self._configure_containerd(suite, cri)
        self._daemons = [self.snapshotter, self.containerd]
        if docker:
            self._daemons.append(self._make_dockerd(programs))

    def _configure_containerd(self, suite, cri):
        off = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
        off += [] if cri else ["io.containerd.grpc.v1.cri"]
        unpack = """[[plugins."io.containerd.transfer.v1.local".unpack_config]]
            platform = "linux/amd64"
            snapshotter = "dsec"
            """
        (self.directory / "containerd.toml").write_text(f"""
            version = 2
            root = "{self.containerd.directory}/root"
            state = "/run/containerd"
            disabled_plugins = {json.dumps(off)}
            grpc.address = "{self.containerd.socket}"
            [proxy_plugins.dsec]
            type = "snapshot"
            address = "{self.snapshotter.socket}"
            {"" if suite == "bookworm" else unpack}
            {cri}""")

    def _make_dockerd(self, programs):
        dockerd = Daemon(self.directory / "docker", self.variables)
        dockerd.command = [
            programs / "sbin/dockerd",
            "--config-file",
            self.directory / "daemon.json",
        ]
        settings = {
            "storage-driver": "dsec",
            "features": {"containerd-snapshotter": True, "lazy-pull": True},
            "authorization-plugins": ["dsec"],
            "containerd": str(self.containerd.socket),
            "hosts": [self.variables["DOCKER_HOST"]],
            "data-root": str(dockerd.directory / "root"),
            "cgroup-parent": self.cgroup,
            "bridge": "none",
            "shutdown-timeout": 1,
            **dict.fromkeys(("iptables", "ip6tables", "ip-forward"), False),
        }
        (self.directory / "daemon.json").write_text(json.dumps(settings))
        return dockerd

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.callback(self.shut_down)
            self.boot()
            stack.pop_all()
        return self

    def __exit__(self, *exception):
        self.shut_down()

    def boot(self):
        subprocess.run(["mount", "-t", "tmpfs", "engines", "/run"], check=True)
        for daemon in self._daemons:
            daemon.start()

    def shut_down(self):
        """Leaves only what is on disk, as a reboot does."""
        for daemon in reversed(self._daemons):
            daemon.end()
            daemon.stop()
        mounts = re.findall(
            rf" ({self.directory}/(?!root/run)\S+)", Path("/proc/self/mounts").read_text()
        )
        for mount in [*reversed(mounts), "/run"]:
            subprocess.run(["umount", "--lazy", "--quiet", mount], check=False)
        eventually(lambda: self.attempt(PROGRAMS / "dsecfsd", "stop").returncode == 0, 20)
        remove_own_cgroups(self.cgroup)

    def attempt(self, *command, **options):
        variables = os.environ | self.variables
        return subprocess.run(command, env=variables, capture_output=True, text=True, **options)

    def run(self, *command, **options):
        done = self.attempt(*command, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def docker(self, *arguments, **options):
        return self.run("docker", *arguments, **options)

    def status(self):
        return json.loads(run_program(self.variables, "dsecfsd", "status", "--json"))
