"""`mkdsec-layer export` to container images, judged by umoci, skopeo and a real registry."""

import hashlib
import io
import json
import os
import random
import stat
import subprocess
import tarfile

import pytest

from support.helpers import eventually, unique
from support.node import PROGRAMS

NAMES = ["a", "b", "c", "é" * 70]


def random_layer(chance, path):
    """Has implied and opaque directories, whiteouts, hard links, holes and xattrs."""
    made = {}
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as tar:
        for _ in range(12):
            parts = chance.choices(NAMES, k=chance.randint(1, 3))
            name = "/".join(parts)
            above = ["/".join(parts[:i]) for i in range(1, len(parts))]
            if any(made.get(parent, "dir") != "dir" for parent in above) or name in made:
                continue
            kind = chance.choice(["dir", "dir", "opaque", "file", "file", "link", "hard", "gone"])
            member, content = tarfile.TarInfo(name), b""
            member.uid, member.mtime = chance.choice([0, 0, 70000]), chance.randrange(1 << 31)
            member.mode = chance.choice([0o755, 0o1777, 0o4700])
            files = [other for other in made if made[other] == "file"]
            if kind == "dir":
                member.type = tarfile.DIRTYPE
            elif kind == "opaque":
                member.name, kind = f"{name}/.wh..wh..opq", "dir"
            elif kind == "gone":
                member.name = "/".join([*parts[:-1], f".wh.{parts[-1]}"])
            elif kind == "link":
                member.type, member.linkname = tarfile.SYMTYPE, "nowhere"
            elif kind == "hard" and files:
                member.type, member.linkname = tarfile.LNKTYPE, chance.choice(files)
            else:
                content = bytes(chance.choice([0, 200_000])) + chance.randbytes(
                    chance.randrange(999)
                )
                member.size, member.pax_headers = len(content), {"SCHILY.xattr.user.k": "v"}
            made |= dict.fromkeys(above, "dir") | {name: kind}
            tar.addfile(member, io.BytesIO(content))
    return path


def describe(root):
    tree = {}
    for path in root.rglob("*"):
        status = path.lstat()
        content = None
        if stat.S_ISREG(status.st_mode):
            xattrs = {name: os.getxattr(path, name) for name in os.listxattr(path)}
            content = hashlib.sha256(path.read_bytes()).hexdigest(), status.st_nlink, xattrs
        elif stat.S_ISLNK(status.st_mode):
            content = os.readlink(path)
        tree[str(path.relative_to(root))] = status.st_mode, status.st_uid, status.st_mtime, content
    return tree


def tree_of(images, environment, directory):
    directory.mkdir()
    images.mkdsec_layer("export", environment, f"{directory}.tar")
    subprocess.run(
        ["tar", "--xattrs", "--numeric-owner", "-C", directory, "-xpf", f"{directory}.tar"],
        check=True,
    )
    return describe(directory)


def attempt(images, *arguments, **options):
    command = [PROGRAMS / "mkdsec-layer", *arguments, "--store", images.store]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 40))]
)
def test_an_export_shows_the_same_tree_and_settings(images, tmp_path, seed):
    chance, name, back = random.Random(seed), f"env/{unique('t')}:1", f"env/{unique('t')}:1"
    layers = [images.build("base", random_layer(chance, tmp_path / f"{i}.tar")) for i in range(4)]
    images.mkdsec_layer(
        "compose", name, *layers, "--env", "K=é=", "--user", "7:8", "--workdir", "/a"
    )
    expected = tree_of(images, name, tmp_path / "expected")
    images.mkdsec_layer("export", name, f"oci:{tmp_path}/layout")
    subprocess.run(
        ["umoci", "unpack", "--image", f"{tmp_path}/layout:1", tmp_path / "bundle"], check=True
    )
    assert describe(tmp_path / "bundle/rootfs") == expected

    transport = ["oci", "oci-archive", "docker-archive"][seed % 3]
    images.mkdsec_layer("export", name, f"{transport}:{tmp_path}/image")
    subprocess.run(
        ["skopeo", "copy", "-q", f"{transport}:{tmp_path}/image", f"dir:{tmp_path}/copy"],
        check=True,
    )
    images.mkdsec_layer("import", back, f"{transport}:{tmp_path}/image")
    assert tree_of(images, back, tmp_path / "imported") == expected
    first, second = (
        json.loads(images.mkdsec_layer("inspect", "--json", one)) for one in (name, back)
    )
    assert second["defaults"] == first["defaults"]


def test_an_images_configuration_is_kept_and_the_blobs_are_reproducible(images, tmp_path):
    image = f"{tmp_path}/layout:1"
    images.mkdsec_layer("export", images.bare, f"oci:{image}")
    settings = [
        "--config.label=k=v",
        "--config.exposedports=80/tcp",
        "--config.volume=/v",
        "--config.entrypoint=/cat",
        "--config.env=Z=1",
        "--config.env=A=2",
    ]
    subprocess.run(["umoci", "config", "--image", image, *settings], check=True)
    first, second = f"env/{unique('t')}:1", f"env/{unique('t')}:1"
    images.mkdsec_layer("import", first, f"oci:{image}")
    for archive in "one", "two":
        images.mkdsec_layer("export", first, f"docker-archive:{tmp_path}/{archive}")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
    images.mkdsec_layer("import", second, f"docker-archive:{tmp_path}/one")
    before, after = (
        json.loads(images.mkdsec_layer("inspect", "--json", one)) for one in (first, second)
    )
    assert before["image_configuration"]["config"]["Labels"] == {"k": "v"}
    assert after["image_configuration"] == before["image_configuration"]


def test_a_new_toolkit_for_many_tasks_is_one_blob_and_reads_no_base(images, registry, tmp_path):
    store = tmp_path / "store"
    tasks = [images.of_files("workspace", {"opt/task": unique().encode()}) for _ in range(5)]

    def push(toolkit):
        lines = [
            f"{images.busybox},{task},{toolkit} docker://{registry.host}/{task}" for task in tasks
        ]
        command = [
            PROGRAMS / "mkdsec-layer",
            "export",
            "--from-file=-",
            "--plain-http",
            "--json",
            "--store",
            store,
        ]
        earlier = len(registry.uploads())
        report = json.loads(subprocess.check_output(command, input="\r\n".join(lines), text=True))
        return sum(image["written"] for image in report), len(registry.uploads()) - earlier

    def sync(*names):
        subprocess.run(
            [PROGRAMS / "dsec-sync", "--root", tmp_path / "root", images.store, store, *names],
            check=True,
        )

    old, new = (images.of_files("toolkit", {"opt/tool": unique().encode()}) for _ in range(2))
    sync(images.busybox, *tasks, old)
    assert push(old) == (1 + 5 + 1, 7 + 5)
    for pack in store.glob("packs/*/*"):
        pack.unlink()
    sync(new)
    assert push(new) == (1, 1 + 5)


def test_a_push_that_is_cut_changes_no_tag_and_goes_on(images, registry, export):
    _, reference = export()
    before = registry.layers_of(reference)
    layers = [
        images.of_files("toolkit", {name: os.urandom(size)})
        for name, size in [("a", 99), ("b", 30 << 20)]
    ]
    command = ["export", ",".join(layers), f"docker://{reference}", "--plain-http", "--json"]
    earlier = len(registry.uploads())
    with subprocess.Popen([PROGRAMS / "mkdsec-layer", *command, "--store", images.store]) as push:
        eventually(lambda: len(registry.uploads()) > earlier)
        registry.freeze()
        push.kill()
    registry.stop()
    registry.start()
    assert registry.layers_of(reference) == before
    assert json.loads(images.mkdsec_layer(*command))["written"] == 1
    assert len(registry.layers_of(reference)) == 2


def test_bad_input_names_its_cause_and_the_list_goes_on(images, tmp_path):
    tree = tmp_path / "tree"
    tree.mkdir()
    (tree / ".wh.data").write_text("not a deletion")
    lines = {
        f"{images.bare} oci:layout:good": None,
        f"{images.busybox} oci:layout:good": "line 1 writes",
        f"{images.build('toolkit', tree)} oci-archive:out.tar": "cannot hold /.wh.data",
        "env/absent:1 oci:layout:absent": "env/absent:1",
        f"{images.bare} oci:tree": "not an OCI layout",
        f"{images.bare} s3://bucket": "is not a destination",
        f"{images.bare} docker://localhost/a@sha256:{'0' * 64}": "give a tag",
        images.bare: "write ENV DESTINATION",
    }
    done = attempt(
        images, "export", "--from-file=-", "--json", input="\n".join(lines), cwd=tmp_path
    )
    assert done.returncode == 1
    for cause, item in zip(lines.values(), json.loads(done.stdout), strict=True):
        assert cause in item["error"] if cause else "digest" in item
    assert sorted(os.listdir(tmp_path)) == ["layout", "tree"]
