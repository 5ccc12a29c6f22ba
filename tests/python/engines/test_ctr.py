"""containerd's own client."""

import pytest

from support.engines import Engine, Registry
from support.helpers import unique
from support.node import PROGRAMS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("docker")]


@pytest.mark.parametrize(
    ("suite", "flags", "downloaded"),
    [
        ("bookworm", [], [0]),
        ("trixie", ["--local=false", "--platform=linux/amd64"], []),
        ("sid", [], []),
    ],
)
def test_the_transfer_service_skips_downloads(
    scratch, images, tmp_path, monkeypatch, suite, flags, downloaded
):
    with Registry(tmp_path / "registry", tls=suite != "bookworm") as registry:
        monkeypatch.setenv("SSL_CERT_FILE", str(registry.certificate))
        reference = f"{registry.host}/busybox:1"
        assert images.busybox
        insecure = [] if registry.certificate else ["--plain-http"]
        with Engine(scratch, images.store, suite, docker=False) as engine:
            engine.run(
                PROGRAMS / "mkdsec-layer",
                "export",
                images.busybox,
                f"docker://{reference}",
                *insecure,
            )
            engine.run("ctr", "images", "pull", *flags, *insecure, "--snapshotter=dsec", reference)
            options = ["--rm", "--snapshotter=dsec", f"--cgroup={engine.cgroup}/{unique()}"]
            assert (
                engine.run("ctr", "run", *options, reference, "test", "/bin/echo", "hi") == "hi\n"
            )
            assert registry.downloaded(reference) == downloaded
            exported = engine.attempt("ctr", "images", "export", tmp_path / "image.tar", reference)
            assert (exported.returncode == 0) == bool(downloaded)
