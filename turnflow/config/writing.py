"""Replaces a file so that a reader, or a crash, meets the old content or the new and nothing between."""

import contextlib
import os
import tempfile
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """A symbolic link stays one, and the file keeps its mode and owner. A new file is private."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        _replace(target, content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None


def _replace(target: Path, content: bytes) -> None:
    descriptor, scratch = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        with contextlib.suppress(FileNotFoundError):
            old = target.stat()
            os.chmod(scratch, old.st_mode)
            with contextlib.suppress(PermissionError, AttributeError):  # not root, or Windows
                os.chown(scratch, old.st_uid, old.st_gid)
        os.replace(scratch, target)
    except BaseException:
        os.unlink(scratch)
        raise
