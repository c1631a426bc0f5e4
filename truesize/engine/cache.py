"""A cache of compiled code that many processes can share, and that is never needed."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("WORKBOOK_CACHE") or Path(base, "overflow-workbook"))


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returned for this key before, or returns now. A damaged entry is built again."""
    path = folder() / hashlib.sha256(key.encode()).hexdigest()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[DIGEST_BYTES:]).digest() == stored[:DIGEST_BYTES]:
            return stored[DIGEST_BYTES:]
    built = build()
    with contextlib.suppress(OSError):  # an unwritable cache only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as private:
            draft = Path(private, "entry")
            draft.write_bytes(hashlib.sha256(built).digest() + built)
            draft.replace(path)  # atomic: another process sees all of it or none
    return built
