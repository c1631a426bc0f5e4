"""Show on standard error that something slow is still going."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

QUIET_SECONDS = 5
SECONDS_BETWEEN_LINES = 10

_last_said: dict[str, float] = {}  # two passes over one file share their lines


@contextlib.contextmanager
def working(what: str) -> Iterator[None]:
    started, done = time.monotonic(), threading.Event()

    def keep_saying() -> None:
        while not done.wait(QUIET_SECONDS):
            now = time.monotonic()
            if what not in _last_said or now - _last_said[what] > SECONDS_BETWEEN_LINES - 1:
                _last_said[what] = now
                print(f"workbook: {what}, {now - started:.0f} s so far", file=sys.stderr, flush=True)

    threading.Thread(target=keep_saying, daemon=True).start()
    try:
        yield
    finally:
        done.set()
