"""How to repair each cause of a fault in CUDA, and the lesson that explains it."""

from typing import Any

from truesize.check.finding import Finding
from truesize.check.instrument.hooks import COUNTER, FROM_DATA

WIDEN = "Cast one operand to int64_t before the operation, not its result afterwards."
ADVICE = {
    "signed-overflow": (WIDEN, "01_triu_overflow"),
    "unsigned-wrap": (WIDEN, "01_triu_overflow"),
    "counter": ("Declare the variable that grows here as int64_t.", "08_loop_counter"),
    "loaded index": (
        "The table may stay narrow: cast what is read from it to int64_t before the operation.",
        "10_paged_cache",
    ),
    "negative": ("The result is negative: cast the operands to int64_t, and test for that.", "00_start_here"),
    "64 bits": ("Even 64 bits are too few: divide first, or test before you multiply.", "06_mesh_overflow"),
    "narrowing": ("Keep the value in int64_t, or clamp it before it is narrowed.", "04_accessor_limit"),
    "float-index": ("Keep the index in integers: multiply in int64_t, then divide.", "11_float_positions"),
    "parameter": (
        "Declare the parameter as int64_t, or refuse such sizes before the launch.",
        "04_accessor_limit",
    ),
    "launch-limit": (
        "Put the long axis on grid.x, or cap the grid and let each block stride.",
        "09_grid_limit",
    ),
    "grid.x": ("Cap the grid and let each block stride, or refuse such sizes.", "09_grid_limit"),
    "block": ("Give the block a fixed size, and let the grid grow. Are the two swapped?", "09_grid_limit"),
    "out-of-bounds": ("Test the index before the access, and check the buffer's size.", "05_warp_size"),
    "assertion": (
        "Refuse this size on the host, with an error that the caller can catch.",
        "03_mps_dim_limit",
    ),
}


def cause_of(kind: str, op: str, bits: int, a: int, b: int, role: int) -> str | None:
    """The key of ADVICE for a wrong number, where it is not simply the kind."""
    if kind == "float-index":
        return None
    if kind == "unsigned-wrap" and op == "sub" and a < b:
        return "negative"
    if bits == 64:
        return "64 bits"
    if role & COUNTER:
        return "counter"
    return "loaded index" if role & FROM_DATA and op in ("mul", "shl") else None


def advised(kind: str, what: str, cause: str | None = None, **where: Any) -> Finding:
    """A finding with the advice for its cause, or else for its kind."""
    repair, lesson = ADVICE.get(cause or kind, ("", ""))
    return Finding(kind, what, repair=repair, lesson=lesson, **where)
