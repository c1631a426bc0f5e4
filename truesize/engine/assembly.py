"""A kernel's instructions for a GPU, each with the line that it came from. No card is needed."""

import os
import re
from dataclasses import dataclass

from truesize import source
from truesize.code import Kernel
from truesize.engine import device, unit
from truesize.engine.cpu import messages, zig
from truesize.engine.cuda import jobs
from truesize.errors import CompileError, InputError

# AMD's headers are not installed. As in them, each built-in name stands for one of the compiler's.
AMD_PRELUDE = """
#include <stdint.h>
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
struct dim3 { unsigned x, y, z; };
#define WB_AXES(name) (dim3{name##_x(), name##_y(), name##_z()})
#define threadIdx WB_AXES(__builtin_amdgcn_workitem_id)
#define blockIdx WB_AXES(__builtin_amdgcn_workgroup_id)
#define blockDim WB_AXES(__builtin_amdgcn_workgroup_size)
#define warpSize ((int)__builtin_amdgcn_wavefrontsize())
"""
AMD_FLAGS = "-xhip --cuda-device-only -nogpuinc -nogpulib -ffreestanding -std=c++20 -O2 -gline-tables-only -S"


@dataclass(frozen=True)
class Assembly:
    instructions: list[tuple[int, str]]  # a line of the source, or 0 for none, and an instruction
    where: str


def assemble(kernel: Kernel, name: str | None = None, arch: str = "sm_90", sass: bool = False) -> Assembly:
    """PTX or SASS for an NVIDIA `arch` such as "sm_90", or AMD's instructions for one such as "gfx942"."""
    if not isinstance(kernel, Kernel):
        raise InputError(f"Give a %%kernel cell or a Kernel, not {kernel!r:.60}.")
    if re.fullmatch(r"sm_\d+[af]?", arch):
        listing, where = device.cpu_worker.call(jobs.listing, kernel, name, arch, sass, memory_bytes=None)
    elif re.fullmatch(r"gfx\w+", arch) and not sass:
        listing, where = _for_amd(kernel, kernel.entry(name), arch), f"compiled for AMD's {arch} by clang"
    else:
        raise InputError(f'arch is like "sm_90" or, without sass, like "gfx942", not {arch!r}.')
    return Assembly(read_listing(listing, unit.file_name(kernel.label)), where)


def _for_amd(kernel: Kernel, entry: str, arch: str) -> str:
    # Only what is used is compiled from a template, and the symbol tells this kernel from the cell's others.
    pointer = f"__device__ auto wb_entry = &{entry};"
    text = AMD_PRELUDE + unit.translation_unit([], source.device_code(kernel.source), kernel.label, pointer)
    flags = [*AMD_FLAGS.split(), f"--offload-arch={arch}", "-nostdinc", f"-isystem{zig.FOLDER}/lib/include"]
    try:
        listing = zig.run(["clang", *flags, "input"], {"input": text.encode()}).decode(errors="replace")
    except zig.Failed as failure:
        raise CompileError(messages.tidy(str(failure))) from None
    [symbol] = re.findall(r"^wb_entry:\s+\.quad\s+(\w+)", listing, re.M)
    [body] = re.findall(rf"^{symbol}:.*?^\.Lfunc_end", listing, re.M | re.S)
    files = re.findall(r"^\s*\.file.*", listing, re.M)
    return re.sub(r";.*", "", "\n".join([*files, body]))  # a semicolon starts AMD's comments


def read_listing(listing: str, file: str) -> list[tuple[int, str]]:
    """The instructions of PTX, SASS or AMD's assembly. Inlined code belongs to the last line of `file`."""
    files = re.findall(r'^\s*\.file\s+(\d+)\s+(?:".*" )?"(.*?)"', listing, re.M)
    numbers = {number for number, path in files if os.path.basename(path) == file}
    instructions, line = [], 0
    for text in listing.splitlines():
        if re.match(r"\s*\.loc\s", text):
            places = re.findall(r"(?:\.loc|inlined_at)\s+(\d+) (\d+)", text)
            line = next((int(at) for number, at in places if number in numbers), line)
        elif "//## File" in text:
            places = re.findall(r'"(.*?)", line (\d+)', text)
            line = next((int(at) for path, at in places if os.path.basename(path) == file), line)
        elif found := re.match(r"\s+(?:/\*\w+\*/\s+)?([@a-zA-Z][^;]*)", text):
            instructions.append((line, " ".join(found[1].split())))
    return instructions
