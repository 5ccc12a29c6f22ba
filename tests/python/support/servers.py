"""A real etcd and a real S3 server, in the caller's network namespace."""

import contextlib
import os
import shutil
import signal
import subprocess
from base64 import b64decode, b64encode

import httpx
import pytest

from support.helpers import eventually, unique
from support.node import TOP

SERVERS = TOP / "build/servers"


class Server:
    def __init__(self, directory):
        directory.mkdir()
        self.directory = directory
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        if self._process is not None:
            with self._process as process:
                process.kill()
        self._process = None

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def _spawn(self, command, variables=None):
        with (self.directory / "log").open("ab") as log:
            self._process = subprocess.Popen(
                command, env=os.environ | (variables or {}), stdout=log, stderr=log
            )

    def _await(self, is_ready):
        def attempt():
            assert self._process.poll() is None, (self.directory / "log").read_text()
            with contextlib.suppress(httpx.TransportError):
                return is_ready()

        eventually(attempt)


class Etcd(Server):
    """One member. `tls` is how to reach it if `flags` give it a certificate."""

    def __init__(self, directory, host, port=2379, flags=(), tls=None):
        super().__init__(directory)
        self.url = f"{'https' if tls else 'http'}://{host}:{port}"
        self._flags = [
            *("--data-dir", directory / "data", "--listen-peer-urls", f"http://{host}:{port + 1}"),
            *("--listen-client-urls", self.url, "--advertise-client-urls", self.url),
            *flags,
        ]
        self._tls = tls or False

    def start(self, *, wait=True):
        program = SERVERS / "etcd-server/usr/bin/etcd"
        if not program.exists():
            pytest.skip(f"needs {program}, which `tools/dev test` unpacks")
        self._spawn([program, *self._flags])
        if wait:
            self.await_health()

    def await_health(self):
        self._await(lambda: self._request("GET", "/health").status_code == 200)

    def _request(self, method, path, **options):
        return httpx.request(method, self.url + path, verify=self._tls, trust_env=False, **options)

    def call(self, route, headers=None, **body):
        response = self._request("POST", f"/v3/{route}", json=body, headers=headers)
        assert response.status_code == 200, response.text
        return response.json()

    def contents(self):
        pairs = self.call("kv/range", key="AA==", range_end="AA==").get("kvs", ())
        return {b64decode(pair["key"]).decode(): b64decode(pair["value"]) for pair in pairs}

    def put(self, key, value):
        self.call("kv/put", key=b64encode(key.encode()).decode(), value=b64encode(value).decode())

    def requests_served(self):
        lines = self._request("GET", "/metrics").text.splitlines()
        return sum(
            float(line.split()[-1]) for line in lines if line.startswith("grpc_server_started")
        )


class S3(Server):
    """MinIO, with one bucket. `variables` lead to it."""

    store = "s3://cloud/dsec"

    def __init__(self, directory, host):
        super().__init__(directory)
        (directory / "data/cloud").mkdir(parents=True)
        self._address = f"{host}:9000"
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{self._address}",
            "AWS_ACCESS_KEY_ID": "dsec",
            "AWS_SECRET_ACCESS_KEY": unique("secret-"),
            # The user's own must not lead a client elsewhere.
            **dict.fromkeys(("AWS_ENDPOINT_URL_S3", "AWS_SESSION_TOKEN", "AWS_PROFILE"), ""),
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
            "no_proxy": "*",
        }

    def start(self):
        program = shutil.which("minio", path=f"{SERVERS}/minio-server/bin:{os.environ['PATH']}")
        if program is None:
            pytest.skip("needs minio, which `tools/dev test` gets if micromamba is installed")
        self._spawn(
            [program, "server", "--quiet", "--address", self._address, self.directory / "data"],
            {
                "HOME": str(self.directory),
                "MINIO_ROOT_USER": self.variables["AWS_ACCESS_KEY_ID"],
                "MINIO_ROOT_PASSWORD": self.variables["AWS_SECRET_ACCESS_KEY"],
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
            },
        )
        # Until it is ready, it answers 503.
        anonymous = f"http://{self._address}/cloud/x"
        self._await(lambda: httpx.get(anonymous, trust_env=False).status_code == 403)
