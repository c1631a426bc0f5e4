"""Run clang or lld from the ziglang wheel, with the system's headers in reach."""

import subprocess
import tempfile
from pathlib import Path

from truesize.engine.cpu.compiler import ZIG
from truesize.errors import CompileError

SECONDS_LIMIT = 900


def run(arguments: list[str], inputs: dict[str, bytes], output: str = "output") -> tuple[bytes | None, str]:
    """The output, if the tool succeeds, and its messages. An absolute `output` is left there, unread."""
    with tempfile.TemporaryDirectory() as work:
        for name, data in inputs.items():
            Path(work, name).write_bytes(data)
        try:
            done = subprocess.run(
                [ZIG / "zig", *arguments, *inputs, "-o", output],
                cwd=work,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=SECONDS_LIMIT,
            )
        except subprocess.TimeoutExpired:
            raise CompileError(f"The compiler did not finish in {SECONDS_LIMIT} s.") from None
        messages = done.stderr.decode(errors="replace")
        if done.returncode:
            return None, messages
        return b"" if Path(output).is_absolute() else Path(work, output).read_bytes(), messages


def clang(text: str, arguments: list[str]) -> tuple[bytes | None, str]:
    return run(["clang", *arguments], {"input": text.encode(errors="replace")})
