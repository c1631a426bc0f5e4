"""Choose how to build the kernel that --grid, --block and --args launch.

Our own headers are quick and work everywhere, so they are tried first. A file that needs more gets the real
ones. If those are not installed, or do not help, what the kernel does not need is left out.
"""

import contextlib
import re
from dataclasses import replace

from truesize.check.cuda.prune import build_what_is_needed
from truesize.check.instrument.build import Instrumented, emit_ir, with_hooks
from truesize.check.instrument.flags import Flags
from truesize.code import Kernel
from truesize.errors import CompileError


def instrument_file(kernel: Kernel, name: str | None, flags: Flags) -> Instrumented:
    entry = kernel.entry(name)
    if not flags.values("-iquote"):
        flags += Flags((("-iquote", str(kernel.include_folder)),))
    light = None
    with contextlib.suppress(CompileError):
        light = with_hooks(kernel, emit_ir(kernel, entry, flags))
    if light and not light.unsupported:
        return light
    from truesize.check.launchers.build_kernel import instrument_named  # slow to import, and seldom needed
    from truesize.check.launchers.headers import NotInstalled

    try:
        return instrument_named(kernel, entry, flags)
    except (CompileError, NotInstalled) as error:
        real_error = error
    try:
        return light or _pruned(kernel, entry, flags)
    except CompileError as light_error:
        if isinstance(real_error, CompileError):
            raise real_error from None
        if re.search(r"file not found|not support", str(light_error)):
            raise CompileError(f"{light_error}\n{real_error}") from None
        raise


def _pruned(kernel: Kernel, entry: str, flags: Flags) -> Instrumented:
    plain, missing = build_what_is_needed(kernel, entry, lambda code: emit_ir(code, entry, flags))
    return replace(with_hooks(kernel, plain), missing_headers=tuple(missing))
