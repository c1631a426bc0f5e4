"""SASS, the instructions that an NVIDIA card runs. NVIDIA's disassembler reads them from a cubin."""

import shutil
import subprocess
import tempfile

from truesize.engine.cuda import wheels
from truesize.errors import WorkbookError


def disassemble(cubin: bytes) -> str | None:
    """None if there is no disassembler. Triton's wheel has one, and so has a CUDA toolkit."""
    tools = [*wheels.in_package("triton", "backends/nvidia/bin/nvdisasm"), shutil.which("nvdisasm")]
    if not tools[0]:
        return None
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [tools[0], "--print-code", "--print-line-info-inline", file.name]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise WorkbookError(f"{tools[0]} cannot read this kernel: {done.stderr.strip()}")
    return done.stdout
