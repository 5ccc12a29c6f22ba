"""The tests' layers, in one store. Each is built when it is first needed."""

import os
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

import pytest

from support.helpers import unique
from support.node import TOP, run_program


class Images:
    def __init__(self, directory):
        directory.mkdir()
        self._directory = directory
        self.store = directory / "store"
        (directory / "config.json").write_text("{}")

    def mkdsec_layer(self, *arguments):
        variables = {
            "DSEC_ROOT": str(self._directory / "root"),
            "DSEC_STORE": str(self.store),
            "DSEC_CONFIG": str(self._directory / "config.json"),
        }
        return run_program(variables, "mkdsec-layer", *arguments).strip()

    def build(self, kind, source, *flags):
        """Returns the new layer's name."""
        name = f"{kind}/{unique('t')}:1"
        self.mkdsec_layer("build", name, source, *flags)
        return name

    def of_files(self, kind, files, *flags):
        """`files` has the bytes of each path. All are executable."""
        return self.build(kind, self._tree(files), *flags)

    def with_blob(self, kind, size, name="blob"):
        """A layer with a random file, of which a node fetches nothing before someone reads it."""
        # A guest that mounts the layer reads the start of its first file. The node then guesses at
        # more of that file, and at all of it if the store seemed slow.
        return self.of_files(kind, {"a-first-file": os.urandom(1 << 20), name: os.urandom(size)})

    @cached_property
    def busybox(self):
        """BusyBox, the user ann, and /bin/probe from probe.c."""
        tree = self._tree(
            {
                "bin/busybox": self._busybox_program.read_bytes(),
                "etc/passwd": b"root:x:0:0::/root:/bin/sh\nann:x:1000:100::/home/ann:/bin/sh\n",
                "etc/group": b"root:x:0:\naudio:x:29:ann\nusers:x:100:\n",
            }
        )
        (tree / "tmp").mkdir()
        (tree / "tmp").chmod(0o1777)
        for applet in subprocess.check_output([self._busybox_program, "--list"], text=True).split():
            if applet != "busybox":
                (tree / "bin" / applet).symlink_to("busybox")
        source = Path(__file__).with_name("probe.c")
        subprocess.run(["cc", "-static", "-Wall", "-o", tree / "bin/probe", source], check=True)
        return self.build("base", tree)

    @cached_property
    def bare(self):
        """Nothing but the program /cat."""
        return self.of_files("base", {"cat": self._busybox_program.read_bytes()})

    @cached_property
    def debian(self):
        return self._from_tar("tests.tar")

    @cached_property
    def system(self):
        """Debian with its kernel and systemd."""
        return self._from_tar("system.tar")

    def _from_tar(self, name):
        tar = TOP / "build/images" / name
        if not tar.exists():
            pytest.skip(f"needs {tar}, which `tools/dev test` makes")
        return self.build("base", tar)

    @cached_property
    def _busybox_program(self):
        program = shutil.which("busybox")
        if program is None or subprocess.run(["ldd", program], capture_output=True).returncode == 0:
            pytest.skip("needs busybox-static")
        return Path(program)

    def _tree(self, files):
        tree = self._directory / unique("tree-")
        for name, content in files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(content)
            (tree / name).chmod(0o755)
        return tree
