"""Build a file's launchers, instrumented, into a library that runs on the CPU."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from truesize.check.instrument.build import HOOKS, cached
from truesize.check.instrument.flags import Flags, capability
from truesize.check.instrument.lines import Sources
from truesize.check.launchers import cuda_mode
from truesize.check.launchers.headers import Headers
from truesize.check.launchers.host_passes import Registry, instrumented_objects
from truesize.code import Code, Kernel
from truesize.engine.cpu import clang, zig
from truesize.engine.unit import file_name, translation_unit
from truesize.errors import CompileError

RUNTIME = Path(__file__).parent / "runtime"
NEEDS_TORCH = re.compile(r"_Z\w{0,4}?(2at|3c10|5torch|6caffe2|2wb6tensor)|aoti_torch")
NEEDS_EXTRAS = re.compile(r"CUDAGenerator|CUDAKernelLaunchRegistry|device_side_assertion")


@dataclass(frozen=True)
class Launchers:
    library: bytes
    sources: Sources
    registry: Registry
    torch_library: str | None
    calls: list[Code]
    arch: str


def build_launchers(
    file: Kernel, calls: Sequence[Code], flags: Flags, linked: Sequence[tuple[Path, Flags]]
) -> Launchers:
    """Call i becomes the function `wb_call_i`."""
    headers = Headers(flags)
    texts = [(_with_calls(file, calls), file.label, flags, ".cu")]
    texts += [(f'#include "{path}"\n', path.name, own, path.suffix) for path, own in linked]
    library_flags = Flags(tuple(("-isystem", str(folder)) for folder in headers.system_folders))
    card = Flags((("-D", f"WB_CAPABILITY={capability(flags.arch)}"),))
    with ThreadPoolExecutor(2) as meanwhile:
        hooks = meanwhile.submit(_hooks)
        runtime = meanwhile.submit(_runtime, "cuda.cpp", library_flags + card)
        sides = [cuda_mode.compile_both(*text) for text in texts]
    compiled = [side for host_and_device in sides for side in host_and_device if side]
    read = [path for side in compiled for path in side.headers]
    sources = Sources([file, *calls], headers.users_own(dict.fromkeys(read)))
    roots = [f"wb_call_{i}" for i in range(len(calls))]

    key = f"{[side.digest for side in compiled]} {sources.digest}"
    objects, registry = cached(key, lambda: instrumented_objects(sides, sources, roots))
    objects += [hooks.result(), runtime.result()]
    torch_library = None
    if headers.torch and any(map(NEEDS_TORCH.match, registry.outside)):
        objects.append(_runtime("pytorch.cpp", library_flags))
        if any(map(NEEDS_EXTRAS.search, registry.outside)):
            objects.append(_runtime("pytorch_extras.cpp", library_flags))
        torch_library = str(headers.torch.parent / "lib/libtorch_cpu.so")
    files = {f"{i}.o": code for i, code in enumerate(objects)}
    try:
        library = zig.run(["ld.lld", "-shared", "-Bsymbolic", "--eh-frame-hdr", *files], files)
    except zig.Failed as errors:
        raise CompileError(f"The files cannot be linked:\n{errors!s:.2000}") from None
    return Launchers(library, sources, registry, torch_library, list(calls), flags.arch)


def _with_calls(file: Kernel, calls: Sequence[Code]) -> str:
    functions = ["#include <wb/tensors.h>"] if any("wb::tensor" in call.source for call in calls) else []
    for i, call in enumerate(calls):
        head = f'extern "C" __attribute__((visibility("default"))) void wb_call_{i}(int64_t n) {{'
        start = f'#line 1 "{file_name(call.label)}"'  # the head's file decides whether it gets the hooks
        functions += [start, head, start, call.source, ";}"]
    return translation_unit(["wb/arguments.h"], file.source, file.label, "\n".join(functions))


def _hooks() -> bytes:
    flags = ["-w", "-xc++", "-c", "-O1", f"-I{HOOKS}", f"-I{Path(__file__).parent / 'include'}"]
    return cached("host hooks", lambda: clang.run("#include <wb/trace_host.h>", flags))


def _runtime(name: str, flags: Flags) -> bytes:
    return cuda_mode.compile_unit(
        (RUNTIME / name).read_text(), f"our {name}, once", cuda_mode.OBJECT, flags
    ).output
