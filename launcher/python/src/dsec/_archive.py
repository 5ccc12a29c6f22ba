"""Packs and unpacks directories as tars. A tar from a sandbox is treated as hostile.

We do not use tarfile's own filters: Debian 12's Python lacks them, and they resolve paths by name.
Here each directory is opened from its parent, and no link is ever followed.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from ._errors import TooLargeError, UnsafeArchiveError

# Linux's PATH_MAX. It also bounds how deep a tree can be.
_LONGEST_NAME = 4096


def pack(directory: Path, archive: IO[bytes]) -> None:
    """Writes the contents of `directory` as a tar. Links are stored, not followed."""
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path in sorted(directory.iterdir()):
            tar.add(path, path.name)


def unpack(archive: IO[bytes], destination: Path, max_bytes: int) -> list[str]:
    """Returns the names that were skipped: devices, pipes, and links that could lead outside."""
    skipped = []
    destination.mkdir(parents=True, exist_ok=True)
    try:
        with tarfile.open(fileobj=archive, mode="r:") as tar:
            total = 0
            for member in tar:
                # Count the unpacked size, because a sparse file takes little room in the archive.
                total += max(member.size, 0)
                if total > max_bytes:
                    raise TooLargeError(f"the directory is over {max_bytes} bytes; raise max_size")
                if not _place(tar, member, destination):
                    skipped.append("/".join(_parts(member.name)))
    except (tarfile.TarError, ValueError, OverflowError) as error:
        raise UnsafeArchiveError(f"the sandbox sent a malformed archive: {error}") from None
    return skipped


def _split(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".")]


def _parts(name: str) -> list[str]:
    parts = _split(name)
    if name.startswith("/") or ".." in parts or len(name) > _LONGEST_NAME:
        raise UnsafeArchiveError(f"the sandbox sent the name {name[:200]!r}, which is refused")
    return parts


def _stays_inside(target: str, depth: int) -> bool:
    # A `..` after a name is refused, since that name may itself be a link.
    parts = _split(target)
    descent = list(itertools.dropwhile(lambda part: part == "..", parts))
    return not target.startswith("/") and ".." not in descent and len(parts) - len(descent) <= depth


@contextlib.contextmanager
def _directory(root: Path, parts: Sequence[str]) -> Iterator[int]:
    """Opens a directory below `root`, and creates any missing part of its path."""
    current = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in parts:
            with contextlib.suppress(FileExistsError):
                os.mkdir(part, dir_fd=current)
            if not stat.S_ISDIR(os.lstat(part, dir_fd=current).st_mode):
                raise UnsafeArchiveError(
                    f"{part!r} in {root} is a link or a file, and the sandbox has a directory there"
                )
            child = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=current)
            os.close(current)
            current = child
        yield current
    finally:
        os.close(current)


def _remove(name: str, parent: int) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(name, dir_fd=parent)


def _place(tar: tarfile.TarFile, member: tarfile.TarInfo, root: Path) -> bool:
    parts = _parts(member.name)
    if not parts:
        return True  # The destination keeps its own attributes.
    if member.isdir():
        with _directory(root, parts) as directory:
            os.fchmod(directory, member.mode & 0o755 | 0o700)
        return True
    name = parts[-1]
    with _directory(root, parts[:-1]) as parent:
        if member.islnk():
            return _link(root, _parts(member.linkname), parts, parent)
        if member.issym() and _stays_inside(member.linkname, len(parts) - 1):
            _remove(name, parent)
            os.symlink(member.linkname, name, dir_fd=parent)
            return True
        if member.isreg() and (source := tar.extractfile(member)):
            _remove(name, parent)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(name, flags, 0o600, dir_fd=parent), "wb") as file:
                shutil.copyfileobj(source, file)
                file.flush()
                os.fchmod(file.fileno(), member.mode & 0o755 | 0o600)
                os.utime(file.fileno(), (member.mtime, member.mtime))
            return True
    return False


def _link(root: Path, source: list[str], parts: list[str], parent: int) -> bool:
    """Makes a hard link to a regular file. Returns False for any other source.

    A symbolic link is refused because it would lead somewhere else from another depth.
    """
    if not source or source == parts:
        return bool(source)
    with _directory(root, source[:-1]) as origin:
        try:
            if not stat.S_ISREG(os.lstat(source[-1], dir_fd=origin).st_mode):
                return False
        except FileNotFoundError:
            return False
        _remove(parts[-1], parent)
        os.link(source[-1], parts[-1], src_dir_fd=origin, dst_dir_fd=parent, follow_symlinks=False)
    return True
