"""The Triton checker, for a notebook or a test."""

from collections.abc import Callable
from typing import Any

from workbook.check.search import DEFAULT_MAX_N
from workbook.check.triton.check import check_call
from workbook.check.triton.options import DEFAULT_MAX_GIB, Options
from workbook.display.reports import Checked
from workbook.errors import InputError
from workbook.sizes import parse_size


def check_triton(
    call: Callable[[int], Any],
    max_n: str | int = DEFAULT_MAX_N,
    max_gib: float = DEFAULT_MAX_GIB,
    kernel: str | None = None,
    every: bool = False,
) -> Checked:
    """Find the first n at which `call(n)` breaks a Triton kernel. It runs in a worker, with no GPU.

    `call` makes its tensors with device="cuda" and launches as usual. `every` is the command's --all.
    """
    if not callable(call):
        raise InputError(
            f"check_triton takes a function of the size, such as lambda n: ..., not {call!r:.60}."
        )
    name = getattr(getattr(kernel, "base_fn", kernel), "__name__", kernel)  # the kernel itself will do
    report = check_call(call, Options(parse_size(str(max_n)), max_gib, name, every))
    return Checked.of(report, "CPU, Triton's IR on a model of an H100")
