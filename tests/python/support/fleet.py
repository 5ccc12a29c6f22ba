"""Nodes in network namespaces of their own, on a bridge that has no route out."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import dsec
from support.helpers import eventually, unique
from support.namespaces import OWN_NAMESPACE, inside, ip, new_namespace, path_of
from support.node import PROGRAMS, Node
from support.servers import S3, Etcd

# The tests' own address, where etcd and S3 are.
HUB = "10.77.0.1"
LEASE_SECONDS = 6


class Member(Node):
    def __init__(self, fleet, name, store, /, variables=None, **settings):
        fleet.hosts += 1
        self.name, self._link = name, f"link{fleet.hosts}"
        self.host = f"10.77.0.{fleet.hosts}"
        self.listen = f"{self.host}:7477"
        ca_file = settings.pop("ca_file", None)
        self.settings = {"node_name": name, "overcommit": 1000, "pool_size": 1, **settings}
        variables = {"DSEC_TOKEN": fleet.token, **(variables or {})}
        super().__init__(
            fleet.directory, store, variables=variables, ca_file=ca_file, **self.settings
        )
        with new_namespace():
            self._namespace = os.fdopen(os.open(OWN_NAMESPACE, os.O_RDONLY))
        fleet.stack.callback(self._namespace.close)
        ip(
            f"link add {self._link} type veth peer name uplink netns {path_of(self._namespace)}",
            f"link set {self._link} master hub up",
        )
        with inside(self._namespace):
            ip("link set lo up", "link set uplink up", f"address add {self.host}/24 dev uplink")

    def __exit__(self, *exception):
        self.reconnect()
        # Alone, so that no sandbox is out of reach.
        if self._server is not None:
            assert self._server.poll() is None, self.errors()
            self.stop(kill=True)
        self.configure(**self.settings | {"etcd": ""})
        super().__exit__(*exception)

    def start(self):
        with inside(self._namespace):
            super().start()

    def refusal(self):
        """What it says, given that it does not start."""
        with inside(self._namespace):
            command = [PROGRAMS / "dsec", "serve", "--listen", self.listen]
            variables = {"PATH": "/usr/bin:/usr/sbin", **self.variables}
            done = subprocess.run(
                command, env=variables, capture_output=True, text=True, timeout=60
            )
        assert (done.returncode in (1, 2), done.stdout) == (True, ""), done
        return done.stderr

    def cut_off(self):
        """Its packets vanish, and it is not told."""
        ip(f"link set {self._link} nomaster")

    def reconnect(self):
        ip(f"link set {self._link} master hub")

    def own_ids(self):
        """From its disk, whatever the fleet believes."""
        return {path.stem for path in (self.root / "server/logs/living").iterdir()}


class Fleet:
    """During a `with` block, this thread and those that it starts are on the bridge."""

    def __init__(self, scratch, images):
        self.directory = Path(tempfile.mkdtemp(prefix="f", dir=scratch))
        self.token = unique("token-")
        self.nodes = {}
        self.hosts = 1
        self.ca_file = None
        self.stack = contextlib.ExitStack()
        self._images = images

    def __enter__(self):
        with self.stack as stack:
            stack.enter_context(new_namespace())
            ip("link set lo up", "link add hub address 02:00:00:00:00:01 type bridge")
            ip("link set hub up", f"address add {HUB}/24 dev hub")
            self.etcd = stack.enter_context(Etcd(self.directory / "etcd", HUB))
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self.stack.close()

    def __getitem__(self, name):
        return self.nodes[name]

    def prepare(self, name, store=None, **settings):
        """A node that has yet to start."""
        settings = {"etcd": self.etcd.url, "lease": LEASE_SECONDS, **settings}
        return Member(self, name, store or self._images.store, **settings)

    def add(self, *names, **settings):
        for name in names:
            self.nodes[name] = self.stack.enter_context(self.prepare(name, **settings))
        return self

    def add_cloud(self, name, *environments, **settings):
        """Its store is on S3, and has only `environments`."""
        self.s3 = self.stack.enter_context(S3(self.directory / "s3", HUB))
        self.add(name, store=S3.store, tier="cloud", variables=self.s3.variables, **settings)
        self[name].run("dsec-sync", self._images.store, S3.store, *environments)
        return self

    def client(self, *names, token=None, **options):
        """It enters through those nodes, by default through all."""
        urls = [self[name].url for name in names or self.nodes]
        client = dsec.Client(urls, token or self.token, ca_file=self.ca_file, **options)
        return self.stack.enter_context(client)

    def states(self, viewer):
        with dsec.Client(self[viewer].url, self.token, ca_file=self.ca_file) as client:
            return {node.name: node.state for node in client.nodes()}

    def settle(self):
        """Waits until every node sees every other."""
        for name in self.nodes:
            eventually(lambda name=name: self.states(name) == dict.fromkeys(self.nodes, "ready"))
        return self

    def create_on(self, name, environment=None, **options):
        """Placement has no flag for this, so the others are drained meanwhile."""
        client = self.client(name)
        others = [
            node.name for node in client.nodes() if node.state == "ready" and node.name != name
        ]
        for other in others:
            client.drain(other)
        sandbox = client.create(environment or self._images.busybox, **options)
        for other in others:
            client.drain(other, undo=True)
        return sandbox
