"""Writing a file so that a failure never harms the one that was there."""

import os
import secrets
import shutil
from pathlib import Path

from bayesfin.errors import InputError


def require_writable(path: Path) -> Path:
    """Give the real path of a file to write, or refuse one that can't be."""
    target = path.expanduser().resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"Can't write {path}: it must be a file in a folder that exists.")
    # Moving a file into place would replace even a read-only one.
    if not all(os.access(x, os.W_OK) for x in (target.parent, target) if x.exists()):
        raise InputError(f"Can't write {path}: it or its folder is read-only.")
    return target


def replace_atomically(path: Path, content: bytes | memoryview) -> None:
    """Write beside `path`, then move into place."""
    target = require_writable(path)
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror}; the file is as it was", str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
