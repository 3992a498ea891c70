"""Writes that a crash or a full disk leaves either whole or not begun."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

UNFINISHED = ".writing-"

# What Windows, SMB shares and FUSE mounts answer. A failing disk says EIO, which is raised.
_CANNOT_FLUSH_FOLDERS = (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the old one's place and permissions in one step, if the block ends well."""
    draft = _draft(path)
    try:
        with _new_file(draft) as file:
            with suppress(OSError):  # There is no old file, or the file system has no modes.
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _flush_folder(path.parent)


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def create_folder(path: Path, files: Mapping[str, bytes]) -> None:
    """Make a folder appear with all its files, in one step."""
    draft = _draft(path)
    try:
        draft.mkdir()
        for name, content in files.items():
            with _new_file(draft / name) as file:
                file.write(content)
        _flush_folder(draft)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _flush_folder(path.parent)


def _draft(path: Path) -> Path:
    # Not from tempfile, whose private permissions would hide it from a container's user.
    return path.with_name(UNFINISHED + secrets.token_hex(8))


@contextmanager
def _new_file(path: Path) -> Iterator[BinaryIO]:
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _flush_folder(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_FLUSH_FOLDERS:
            raise
