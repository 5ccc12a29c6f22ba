"""Docker, containerd and the CRI on DSec's snapshotter. Most versions run only with --all."""

import io
import json
import subprocess
import tarfile

import pytest

from support.engines import Engine, Registry
from support.helpers import unique


@pytest.fixture(scope="package")
def registry(scratch):
    with Registry(scratch / unique("registry-")) as running:
        yield running


@pytest.fixture(scope="module", params=["trixie", pytest.param("sid", marks=pytest.mark.slow)])
def suite(request):
    """Debian 13 has Docker 26 and containerd 1.7, and unstable has Docker 28 and containerd 2."""
    return request.param


@pytest.fixture(scope="module")
def engine(scratch, images, suite):
    assert images.busybox
    with Engine(scratch, images.store, suite) as running:
        yield running


@pytest.fixture
def export(images, registry):
    """Composes BusyBox with layers of the given files, pushes that, and gives its names."""

    def make(*layers, flags=()):
        name = f"env/{unique('t')}:1"
        tops = [images.of_files("toolkit", files) for files in layers]
        images.mkdsec_layer("compose", name, images.busybox, *tops, *flags)
        reference = f"{registry.host}/{name}"
        images.mkdsec_layer("export", name, f"docker://{reference}", "--plain-http")
        return name, reference

    return make


@pytest.fixture
def push_foreign(images, registry, tmp_path):
    """Pushes an image that umoci made of BusyBox and layers of the given files, and gives its name.

    A file with the content None is deleted. The same files give the same layer.
    """
    images.mkdsec_layer("export", images.busybox, tmp_path / "base.tar")

    def make(*layers):
        image = f"{tmp_path}/{unique()}:1"
        commands = [["umoci", "init", "--layout", image[:-2]], ["umoci", "new", "--image", image]]
        tars = [tmp_path / "base.tar"]
        for files in layers:
            tars.append(tmp_path / unique())
            with tarfile.open(tars[-1], "w") as tar:
                for name, content in files.items():
                    member = tarfile.TarInfo(name if content else f".wh.{name}")
                    member.size = len(content or b"")
                    tar.addfile(member, io.BytesIO(content or b""))
        commands += [["umoci", "raw", "add-layer", "--image", image, tar] for tar in tars]
        reference = f"{registry.host}/{unique('t')}:1"
        commands.append(
            [
                "skopeo",
                "copy",
                "-q",
                "--dest-tls-verify=false",
                f"oci:{image}",
                f"docker://{reference}",
            ]
        )
        for command in commands:
            subprocess.run(command, check=True)
        return reference

    return make


@pytest.fixture
def import_image(images):
    def run(reference):
        name = f"env/{unique('t')}:1"
        report = images.mkdsec_layer(
            "import", name, f"docker://{reference}", "--plain-http", "--json"
        )
        return json.loads(report)

    return run


@pytest.fixture
def copy_image(registry):
    """Gives the image a repository from which nothing has been downloaded."""

    def copy(reference):
        new = f"{registry.host}/{unique('t')}:1"
        insecure = ["--src-tls-verify=false", "--dest-tls-verify=false"]
        subprocess.run(
            ["skopeo", "copy", "-q", *insecure, f"docker://{reference}", f"docker://{new}"],
            check=True,
        )
        return new

    return copy
