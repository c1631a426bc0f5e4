"""A cache of compiles that knows which headers each one read."""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from truesize.engine import cache

_locks: dict[int, threading.Lock] = {}  # so that two threads that want one thing compile it once


@dataclass(frozen=True)
class Compiled:
    packed: bytes
    headers: list[str]  # absolute paths

    @property
    def output(self) -> bytes:
        return zlib.decompress(self.packed)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.packed).hexdigest()


def compiled(
    key: str, run: Callable[[list[str]], bytes], folders: Iterable[str] = (), unchanging: tuple[str, ...] = ()
) -> Compiled:
    """What `run(more_flags)` makes. It runs again only if a header changes, or one in `folders` hides it.

    Headers in the `unchanging` folders are left out, since the key stands for them.
    """

    def build() -> bytes:
        started = time.time()
        with tempfile.TemporaryDirectory() as work:
            rule = Path(work, "rule")
            output = run(["-MD", "-MF", str(rule)])
            listed = prerequisites(os.fsdecode(rule.read_bytes()))
        # A relative path is one of our temporary files. A precompiled header's own sources are listed too.
        listed = [path for path in listed if os.path.isabs(path) and not path.startswith(unchanging)]
        headers = [path for path in listed if os.path.isfile(path) and not path.endswith(".pch")]
        watched = [*headers, *_rivals(headers, list(folders))]
        times, stamps = _times(watched), _stamps(watched)
        for header in headers:
            if started <= os.path.getmtime(header) <= time.time():
                times, stamps[header] = {}, "saved while the compiler ran"
        fresh.append(Compiled(zlib.compress(output, 1), headers))
        return pickle.dumps((times, stamps, fresh[0]))

    fresh: list[Compiled] = []
    while True:  # a stale entry leads to the one for its headers as they are now
        with _locks.setdefault(hash(key), threading.Lock()):
            times, stamps, result = pickle.loads(cache.cached(f"timed {key}", build))
        if fresh or (times and _times(times) == times) or (now := _stamps(stamps)) == stamps:
            return result
        key = hashlib.sha256(f"{key} {now}".encode(errors="replace")).hexdigest()


def prerequisites(rule: str) -> list[str]:
    """The files in a rule for make."""
    words = re.findall(r"(?:\\ |\S)+", rule.replace("\\\n", " "))
    paths = [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
    return list(dict.fromkeys(paths[1:]))


def _rivals(headers: list[str], folders: list[str]) -> list[str]:
    """Where a new file would be found in place of one of these."""
    names = [
        (header, os.path.relpath(header, f)) for f in folders for header in headers if header.startswith(f)
    ]
    places = {*folders, *(os.path.dirname(header) for header, _ in names)}
    return sorted({os.path.join(place, name) for place in places for _, name in names})


def _times(paths: Iterable[str]) -> dict[str, tuple[int, int]]:
    """Files with the same times need not be read again."""
    times = {}
    for path in paths:
        with contextlib.suppress(OSError):
            times[path] = (0, 0)
            status = os.stat(path)
            times[path] = (status.st_ino, status.st_ctime_ns)
    return times


def _stamps(paths: Iterable[str]) -> dict[str, str]:
    return {
        path: _digest(path, os.stat(path).st_ctime_ns) if os.path.isfile(path) else "absent" for path in paths
    }


@functools.lru_cache(maxsize=2**14)  # the passes over one file read the same thousands of headers
def _digest(path: str, changed_at: int) -> str:
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()
