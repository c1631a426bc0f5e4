"""What a kernel does with its arguments, as clang sees it. The answers hold for a GPU too.

Where only NVRTC can compile the kernel, each question gets the answer that refuses nothing and trusts least.
"""

import re

import numpy as np

from truesize.engine import contents, folding, signature
from truesize.engine.cpu import compiler, gpu_rules
from truesize.engine.cpu.look import Suspect
from truesize.errors import CompileError
from truesize.launch import Buffer, Launch


def takes_pointer(launch: Launch, position: int) -> bool:
    parameters = signature.read(library)[1] if (library := _library(launch)) else []
    return position <= len(parameters) and parameters[position - 1].is_pointer


def has_dynamic_shared(launch: Launch) -> bool:
    text = "".join(launch.kernel.all_texts())
    is_possible = "extern" in text and "__shared__" in text  # on a GPU, this spares most kernels a compile
    return is_possible and gpu_rules.USES_DYNAMIC_SHARED.encode() in _library(launch)


def suspects(launch: Launch, is_whole_grid: bool) -> dict[int, Suspect]:
    """The buffers from which the kernel may read untrue values, by their places among the launch's."""
    found = {}
    for number, buffer in enumerate(launch.buffers):
        is_folded = is_whole_grid and buffer.nbytes > folding.FOLD_ABOVE_BYTES
        if not (is_folded or contents.is_arange(buffer)) or contents.is_given_whole(buffer):
            continue
        reads, writes = _access(launch, buffer)
        if reads and (writes or contents.is_arange(buffer)):
            outputs = (other for other in launch.buffers if _access(launch, other)[1])
            lacks_outputs = not all(_is_watched_alike(other, buffer) for other in outputs)
            found[number] = Suspect(contents.is_arange(buffer), is_folded and writes, lacks_outputs)
    return found


def _is_watched_alike(output: Buffer, source: Buffer) -> bool:
    return output.watch is not None and bool(np.isin(output.watched(), source.watched()).all())


def _access(launch: Launch, buffer: Buffer) -> tuple[bool, bool]:
    """Whether the kernel may read this buffer, and whether it may write it."""
    positions = [at for at, arg in enumerate(launch.args, 1) if getattr(arg, "buffer", arg) is buffer]
    if not positions or not (library := _library(launch)):  # a struct may hold it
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
