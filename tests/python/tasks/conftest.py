"""`mkdsec-layer` on a store of the test's own."""

import json
import os
import shutil
import subprocess

import pytest

from support.node import PROGRAMS


class Builder:
    def __init__(self, directory):
        self.directory = directory
        self.store = directory / "store"
        (directory / "config.json").write_text("{}")
        self.variables = {
            "DSEC_ROOT": str(directory / "root"),
            "DSEC_STORE": str(self.store),
            "DSEC_CONFIG": str(directory / "config.json"),
            "DOCKER_CONFIG": str(directory / "never logged in"),
        }

    def attempt(self, *arguments, **options):
        return subprocess.run(
            [PROGRAMS / "mkdsec-layer", *arguments],
            env=os.environ | self.variables,
            cwd=self.directory,
            capture_output=True,
            text=True,
            **options,
        )

    def __call__(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options))

    def write(self, folder, files):
        for name, text in files.items():
            (self.directory / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / folder / name).write_text(text)
        return folder

    def layer(self, name, files):
        self("build", name, self.write(f"tree-{os.urandom(4).hex()}", files))
        return name

    def layers_of(self, environment):
        return [layer["name"] for layer in self.json("inspect", environment)["layers"]]

    def names(self, prefix):
        return [item["name"] for item in self.json("list", prefix)]


@pytest.fixture
def builder(scratch):
    directory = scratch / os.urandom(4).hex()
    directory.mkdir()
    yield Builder(directory)
    # Buildah makes its storage a mount point.
    subprocess.run(["umount", "--quiet", directory / "root/buildah/storage/overlay"])


@pytest.fixture
def base(builder, images):
    """env/base:1, for Dockerfiles to build on."""
    for program in "buildah", "slirp4netns":
        if shutil.which(program) is None:
            pytest.skip(f"needs {program}")
    images.mkdsec_layer("export", images.busybox, builder.directory / "base.tar")
    builder("build", "base/busy:1", "base.tar")
    builder.layer("toolkit/small:1", {"opt/tool": "one"})
    builder("compose", "env/base:1", "base/busy:1", "toolkit/small:1", "--env=FROM_BASE=yes")
