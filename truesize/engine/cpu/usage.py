"""What a kernel does with its arguments, as clang sees it. The answers hold for a GPU too.

Where only NVRTC can compile the kernel, each question gets the answer that refuses nothing and trusts least.
"""

import re

from truesize.engine import signature
from truesize.engine.cpu import compiler, gpu_rules
from truesize.errors import CompileError
from truesize.launch import Launch


def takes_pointer(launch: Launch, position: int) -> bool:
    parameters = signature.read(library)[1] if (library := _library(launch)) else []
    return position <= len(parameters) and parameters[position - 1].is_pointer


def has_dynamic_shared(launch: Launch) -> bool:
    text = "".join(launch.kernel.all_texts())
    is_possible = "extern" in text and "__shared__" in text  # on a GPU, this spares most kernels a compile
    return is_possible and gpu_rules.USES_DYNAMIC_SHARED.encode() in _library(launch)


def access(launch: Launch, positions: list[int]) -> tuple[bool, bool]:
    """Whether the kernel may read, and whether it may write, through these arguments."""
    if not (library := _library(launch)):
        return True, True
    declared = signature.read(library)[1]
    inferred = compiler.inferred_parameters(launch.kernel, launch.name)
    reads = any(not re.search("writeonly|readnone", inferred[at - 1]) for at in positions)
    writes = any(
        not (declared[at - 1].is_const or re.search("readonly|readnone", inferred[at - 1]))
        for at in positions
    )
    return reads, writes


def _library(launch: Launch) -> bytes:
    try:
        return compiler.build_kernel(launch.kernel, launch.name)
    except CompileError:
        return b""
