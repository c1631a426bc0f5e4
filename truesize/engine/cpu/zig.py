"""Run clang or lld from the ziglang wheel, in a folder of its own."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import psutil
import ziglang

from truesize.engine import unit
from truesize.errors import CompileError, Interrupted

FOLDER = Path(ziglang.__file__).parent
SECONDS_LIMIT = 120


class Failed(CompileError):
    """Its text is the tool's own messages, for the caller to put in the reader's terms."""


def run(
    arguments: list[str],
    files: Mapping[str, bytes],
    seconds: int = SECONDS_LIMIT,
    keep_as: Path | None = None,
) -> bytes:
    """The tool's output, once it has run beside these files. With `keep_as`, it is left there, unread."""
    with tempfile.TemporaryDirectory() as work:
        unit.write_files(work, files)
        with subprocess.Popen(
            [FOLDER / "zig", *arguments, "-o", keep_as or "output"],
            cwd=work,
            env={**os.environ, "ZIG_GLOBAL_CACHE_DIR": work, "ZIG_LOCAL_CACHE_DIR": work},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as zig:
            try:
                _, messages = zig.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                raise CompileError(f"The compiler did not finish in {seconds} s.") from None
            except KeyboardInterrupt:
                raise Interrupted("The compiler was stopped.") from None
            finally:
                _end(zig)
        if zig.returncode:
            raise Failed(messages.decode(errors="replace"))
        return b"" if keep_as else Path(work, "output").read_bytes()


def _end(zig: subprocess.Popen[bytes]) -> None:
    if zig.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(zig.pid).children(recursive=True):
                child.kill()
        zig.kill()
