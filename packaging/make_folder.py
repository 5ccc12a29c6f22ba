#!/usr/bin/python3
"""usage: make_folder.py BUILD_DIRECTORY OUTPUT.tar.gz

Packs the programs with every library and helper that they need, except glibc.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# That of Ubuntu 22.04.
OLDEST_GLIBC = (2, 35)
GLIBC = re.compile(r"(ld-linux.*|lib(c|dl|m|pthread|resolv|rt))\.so")
HELPERS = ("/sbin/mkfs.ext4", "/usr/bin/fsck.erofs", "/usr/bin/slirp4netns")
SHIM = "libdsec-glibc.so"
HERE = Path(__file__).parent


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(program: Path) -> set[Path]:
    listed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    found = map(Path, re.findall(r"=> (/\S+)", listed))
    return {library for library in found if not GLIBC.match(library.name)}


def is_too_new(version: str) -> bool:
    numbers = re.fullmatch(r"GLIBC_(\d+)\.(\d+)(\.\d+)?", version)
    if numbers is None:
        return version.startswith("GLIBC_ABI_")
    return (int(numbers[1]), int(numbers[2])) > OLDEST_GLIBC


def forget_new_versions(file: Path) -> None:
    """The loader refuses a file that lists a version which glibc lacks, even if nothing uses it.

    So each such entry gets the name and hash of an old one in the same list.
    """
    needs = run("readelf", "--wide", "--version-info", file).partition("Version needs section")[2]
    data = bytearray(file.read_bytes())
    start = int(re.findall(r"Offset: (0x\w+)", needs)[0], 16)
    for library in needs.split("File: ")[1:]:
        entries = {
            name: start + int(at, 16) for at, name in re.findall(r"(0x\w+): +Name: (\S+)", library)
        }
        for new in (at for name, at in entries.items() if is_too_new(name)):
            old = next(at for name, at in entries.items() if not is_too_new(name))
            for field in (0, 8):
                data[new + field : new + field + 4] = data[old + field : old + field + 4]
    file.write_bytes(data)


def make_portable(file: Path, libraries: str, shimmed: set[str]) -> None:
    if "(NEEDED)" not in run("readelf", "--dynamic", file):
        return
    used = re.findall(r" UND (\w+)@(\S+)", run("readelf", "--wide", "--dyn-syms", file))
    too_new = {symbol for symbol, version in used if is_too_new(version)}
    if missing := too_new - shimmed:
        sys.exit(
            f"{file.name} needs a newer glibc for {min(missing)}; make the folder on Debian 12"
        )
    for symbol in too_new:
        run("patchelf", "--clear-symbol-version", symbol, file)
    if too_new:
        forget_new_versions(file)
        run("patchelf", "--add-needed", SHIM, file)
    run("patchelf", "--set-rpath", f"$ORIGIN/{libraries}", file)


def copy_licence(file: Path, folder: Path) -> None:
    # dpkg knows a file under only one of /lib and /usr/lib.
    pattern = "*" + str(file.resolve()).removeprefix("/usr")
    package = run("dpkg-query", "--search", pattern).partition(":")[0]
    shutil.copyfile(f"/usr/share/doc/{package}/copyright", folder / package)


def fill(top: Path, build: str) -> None:
    run("cmake", "--install", build, "--strip", "--component", "node", "--prefix", top)
    helpers, licences = top / "libexec/dsec", top / "share/doc/dsec/bundled"
    for folder in (helpers, licences):
        folder.mkdir(parents=True)
    programs = [*(top / "bin").iterdir(), *map(Path, HELPERS)]
    libraries = {library for program in programs for library in libraries_of(program)}
    run("cc", "-O2", "-shared", "-fPIC", "-o", top / "lib" / SHIM, HERE / "glibc_2_36.c")
    shimmed = set(
        run(
            "nm", "--dynamic", "--defined-only", "--format=just-symbols", top / "lib" / SHIM
        ).split()
    )
    for program in (top / "bin").iterdir():
        make_portable(program, "../lib", shimmed)
    for files, folder, way in (
        (map(Path, HELPERS), helpers, "../../lib"),
        (libraries, top / "lib", "."),
    ):
        for file in files:
            make_portable(Path(shutil.copy(file, folder)), way, shimmed)
            copy_licence(file, licences)


def main(build: str, output: str) -> None:
    name = Path(output).name.removesuffix(".tar.gz")
    with tempfile.TemporaryDirectory() as scratch:
        fill(Path(scratch, name), build)
        owners = ("--owner=0", "--group=0", "--mode=u=rwX,go=rX")
        run(
            "tar",
            "--create",
            "--gzip",
            "--sort=name",
            *owners,
            "--file",
            output,
            "-C",
            scratch,
            name,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
