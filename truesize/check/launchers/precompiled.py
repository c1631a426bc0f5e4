"""PyTorch's headers take most of a compile, so they are parsed once, for all files and all edits."""

import os
import re
import uuid
from pathlib import Path

from truesize.check import progress
from truesize.check.instrument import header_cache
from truesize.check.launchers.headers import OURS
from truesize.engine import cache
from truesize.engine.cpu import zig
from truesize.errors import CompileError

# Each layer holds those before it, and serves the files that include a match. Small layers save memory.
LAYERS = {
    "ATen/core/Tensor.h": r"ATen/(core/)?Tensor\.h|ATen/cuda/CUDAContext\.h",
    "ATen/ATen.h": r"ATen/ATen\.h|torch/(types|script|serialize/tensor)\.h",
    "torch/all.h": r"torch/all\.h",
    "torch/extension.h": r"torch/(extension|torch|python)\.h",
}
# The macros that these headers may test. The others cannot change them, so they need no copy of their own.
CONFIGURES = (
    r"(?!TORCH_EXTENSION_NAME)(_|NDEBUG|USE_(CUDA|ROCM)|(TORCH|AT|C10|CUB|CCCL|THRUST|PYBIND11|Py)_)\w*"
)
IS_A_GUARD = r"\w*(H|HPP|INCLUDED)_*\b"
SECONDS_LIMIT = 900
EMIT = ["-fpch-instantiate-templates", "-Xclang", "-emit-pch", str(OURS / "wb/empty.h")]


def arguments_for(text: str, library_arguments: list[str], user_arguments: list[str]) -> list[str]:
    """What makes clang start from the precompiled headers that this text would include anyway, if any."""
    shared = [arg for arg in user_arguments if re.match(rf"-std=|-[DU]{CONFIGURES}", arg)]
    use: list[str] = []
    try:
        for header in list(LAYERS)[: _layers_needed(text, user_arguments)]:
            path = _layer(header, [*library_arguments, *shared, *use])
            use = ["-include-pch", path, "-Xclang", "-fno-validate-pch"]  # our own cache has validated it
    except (CompileError, OSError):  # the plain compile will work, or will say what is wrong
        return []
    return use


def _layers_needed(text: str, user_arguments: list[str]) -> int:
    """With no library in reach, the preprocessor reads only the user's files, and lists what they ask for."""
    arguments = ["clang", "-xc++", "-M", "-MG", "-nostdinc", "-D__CUDACC__", *user_arguments, "input"]
    asked = header_cache.prerequisites(
        os.fsdecode(zig.run(arguments, {"input": text.encode(errors="replace")}))
    )
    depths = [
        i for i, pattern in enumerate(LAYERS.values(), 1) if any(re.fullmatch(pattern, a) for a in asked)
    ]
    if not depths or any(arg.startswith("-include/") for arg in user_arguments):
        return 0
    texts = [text, *(Path(path).read_text(errors="replace") for path in asked if os.path.isabs(path))]
    own_setting = rf"#\s*(define|undef)\s+(?!{IS_A_GUARD}){CONFIGURES}(?![\w(])"
    return 0 if any(re.search(own_setting, each) for each in texts) else max(depths)


def _layer(header: str, arguments: list[str]) -> str:
    def build(more: list[str]) -> bytes:
        path = cache.folder().absolute() / f"{uuid.uuid4().hex}.pch"
        path.parent.mkdir(parents=True, exist_ok=True)
        with progress.working("compiling PyTorch's headers, once"):
            zig.run(["clang", *arguments, f"-include{header}", *EMIT, *more], {}, SECONDS_LIMIT, keep_as=path)
        return os.fsencode(path)

    key = f"{EMIT} {header} {arguments}"
    while not os.path.exists(path := os.fsdecode(header_cache.compiled(key, build).output)):
        key += " again"  # someone has deleted it
    cache.mark_used(Path(path))
    return path
