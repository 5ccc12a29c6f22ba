"""A real `dsec serve`, with a root of its own."""

import ctypes
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import dsec

TOP = Path(__file__).parents[3]
PROGRAMS = TOP / "build/bin"
# Nodes share it, so that they fetch one kernel.
GUESTS = TOP / "build/guest"
# The emulator runs alike everywhere, and asks nothing of a CI machine's nested virtualisation.
ACCELERATOR = os.environ.get(
    "DSEC_VM_ACCELERATOR", "tcg"
)  # `tools/dev test --asan` and `--tsan` name a server of their own.
SERVER = (
    [os.environ["TEST_SERVER"]] if "TEST_SERVER" in os.environ else [PROGRAMS / "dsec", "serve"]
)

_CLONE_NEWNS = 0x20000


def enter_private_mount_namespace():
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)


def run_program(variables, program, *arguments):
    """Runs one of ours, which must succeed, and returns its output."""
    done = subprocess.run(
        [PROGRAMS / program, *arguments], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


class Node:
    """A `with` block runs the server. `settings` go in its file, and `variables` around it."""

    listen = "127.0.0.1:0"

    def __init__(self, parent, store, *, variables=None, flags=(), ca_file=None, **settings):
        self.directory = Path(tempfile.mkdtemp(prefix="n", dir=parent))
        self.root = self.directory / "root"
        self.ca_file = ca_file
        self.flags = flags
        self.variables = {
            "DSEC_ROOT": str(self.root),
            "DSEC_STORE": str(store),
            "DSEC_CONFIG": str(self.directory / "config.json"),
            **(variables or {}),
        }
        self.configure(**settings)
        self._server = None

    @property
    def pid(self):
        return self._server.pid

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        crashed = self._server is not None and self._server.poll() is not None
        try:
            if self._server is None or crashed:
                self.start()
            # Sandboxes outlive their server.
            with self.client() as client, ThreadPoolExecutor(8) as threads:
                list(threads.map(lambda sandbox: sandbox.remove(), client.list()))
        finally:
            status = self.stop()
            self.run("dsecfsd", "stop")
        assert not crashed, self.errors()
        assert status == 0, self.errors()

    @property
    def url(self):
        return (self.root / "server/url").read_text().strip()

    @property
    def token(self):
        return self.variables.get("DSEC_TOKEN") or (self.root / "server/token").read_text().strip()

    def configure(self, **settings):
        """Takes effect at the next start."""
        defaults = {"guest_dir": GUESTS, "vm_accelerator": ACCELERATOR}
        texts = {
            name: value if isinstance(value, list) else str(value)
            for name, value in (defaults | settings).items()
        }
        Path(self.variables["DSEC_CONFIG"]).write_text(json.dumps(texts))

    def client(self, kind=dsec.Client, **options):
        """It finds the server by its files, and so follows it through restarts."""
        with mock.patch.dict(os.environ, self.variables):
            return kind(**{"ca_file": self.ca_file, **options})

    def run(self, program, *arguments):
        return run_program(self.variables, program, *arguments)

    def daemon_status(self):
        return json.loads(self.run("dsecfsd", "status", "--json"))

    def errors(self):
        return (self.directory / "errors").read_text(errors="replace")

    def start(self):
        with (self.directory / "errors").open("ab") as errors:
            self._server = subprocess.Popen(
                [*SERVER, "--listen", self.listen, *self.flags],
                env=os.environ | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
        assert self._server.stdout.readline(), f"the server did not start: {self.errors()}"

    def stop(self, *, kill=False):
        """Returns its exit status."""
        with self._server as server:
            self._server = None
            if kill:
                server.kill()
            else:
                server.terminate()
        return server.returncode

    def restart(self, *, kill=False):
        self.stop(kill=kill)
        self.start()
