"""A cache of compiled code that many processes can share, and that is never needed."""

import contextlib
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

DIGEST_BYTES = hashlib.sha256().digest_size
BYTES_LIMIT = 2**30
SECONDS_BETWEEN_TRIMS = 60
ENTRY = re.compile(r"[0-9a-f]{64}|[0-9a-f]{32}\.pch")  # the folder may hold files that are not ours


def folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("WORKBOOK_CACHE") or Path(base, "overflow-workbook"))


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returned for this key before, or returns now. A damaged entry is built again."""
    path = folder() / hashlib.sha256(key.encode()).hexdigest()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[DIGEST_BYTES:]).digest() == stored[:DIGEST_BYTES]:
            mark_used(path)
            return stored[DIGEST_BYTES:]
    built = build()
    with contextlib.suppress(OSError):  # an unwritable cache only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as private:
            draft = Path(private, "entry")
            draft.write_bytes(hashlib.sha256(built).digest() + built)
            draft.replace(path)  # atomic: another process sees all of it or none
        _trim_now_and_then()
    return built


def mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def _trim_now_and_then() -> None:
    """Delete the least recently used entries that pass the limit. Listing them is too slow to do often."""
    last_trim = folder() / ".trimmed"
    if last_trim.exists() and abs(time.time() - last_trim.stat().st_mtime) < SECONDS_BETWEEN_TRIMS:
        return
    last_trim.touch()
    entries = {path: path.stat() for path in folder().iterdir() if ENTRY.fullmatch(path.name)}
    total = 0
    for path in sorted(entries, key=lambda path: entries[path].st_mtime, reverse=True):
        total += entries[path].st_size
        if total > BYTES_LIMIT:
            path.unlink(missing_ok=True)
