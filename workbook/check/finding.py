"""A fault, in words: what happened, where, how to repair it, and which lesson explains it."""

import operator
import re
from dataclasses import dataclass

SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "shl": "<<", "div": "/", "rem": "%"}
EXACT = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "shl": lambda a, b: a << (b % 64)}
USES = {
    "address": "becomes an address",
    "comparison": "decides a comparison",
    "stored": "is stored in memory",
    "divisor": "is divided by",
    "overflow": "overflows",
}
WIDEN = "Cast one operand to int64_t before the operation, not its result afterwards."
ARITHMETIC = ("signed-overflow", "unsigned-wrap", "narrowing")
ADVICE = {
    "signed-overflow": (WIDEN, "01_triu_overflow"),
    "unsigned-wrap": (WIDEN, "01_triu_overflow"),
    "narrowing": ("Keep the value in int64_t, or clamp it before it is narrowed.", "06_mesh_overflow"),
    "float-index": ("Keep the index in integers: multiply in int64_t, then divide.", "02_floor_div_crash"),
    "parameter": (
        "Declare the parameter as int64_t, or refuse such sizes before the launch.",
        "04_accessor_limit",
    ),
    "launch-limit": (
        "Put the long axis on grid.x, or cap the grid and let each block stride.",
        "04_accessor_limit",
    ),
    "out-of-bounds": ("Test the index before the access, and check the buffer's size.", "05_warp_size"),
    "assertion": (
        "Refuse this size on the host, with an error that the caller can catch.",
        "03_mps_dim_limit",
    ),
}


@dataclass(frozen=True)
class Finding:
    """`kind` is a key of ADVICE, or "unfinished" when a block could not be run to its end."""

    kind: str
    what: str
    line: int | None = None
    column: int = 0
    source: str = ""
    block: tuple[int, ...] | None = None
    thread: tuple[int, ...] | None = None

    @property
    def is_fault(self) -> bool:
        return self.kind in ADVICE

    @property
    def advice(self) -> tuple[str, str]:
        """A repair, and the lesson that explains it."""
        if self.kind in ARITHMETIC and self.source[self.column - 1 :].startswith(("+=", "++")):
            return "Declare the variable that grows here as int64_t.", "04_accessor_limit"
        if self.kind == "unsigned-wrap" and " = -" in self.what:
            return "The result is negative: cast the operands to int64_t, and test for that.", "00_start_here"
        if self.kind in ARITHMETIC and re.search(r"signed 64-bit|in 64 bits", self.what):
            return "Even 64 bits are too few: divide first, or test before you multiply.", "06_mesh_overflow"
        if self.kind == "launch-limit" and "grid.x" in self.what:
            return "Cap the grid and let each block stride, or refuse such sizes.", "04_accessor_limit"
        if self.kind == "launch-limit" and "grid." not in self.what:
            return "Give the block a fixed size, and let each thread loop.", "04_accessor_limit"
        return ADVICE[self.kind]

    def __str__(self) -> str:
        lines = []
        if self.line:
            indent = len(self.source) - len(self.source.lstrip())
            prefix = f"line {self.line}: "
            lines.append(prefix + self.source.strip().replace("\t", " ")[:200])
            if 0 < self.column - indent <= 200:
                lines.append(" " * (len(prefix) + self.column - indent - 1) + "^")
        lines.append(self.what)
        if self.block and self.thread:
            lines.append(f"This is in block {self.block}, thread {self.thread}.")
        return "\n".join(lines)


def describe_origin(op: str, bits: int, a: int, b: int, got: int, is_signed: bool) -> tuple[str, str]:
    """The kind of fault, and a sentence with its operands."""
    if op == "to_float":
        name = "float" if bits == 24 else "double"
        return "float-index", f"{a} goes through a {name}, which holds every integer only up to 2**{bits}."
    if op == "sign" or (op == "narrow" and got < 0 <= a < 2**bits):
        return "narrowing", f"{a} does not fit a signed {bits}-bit integer, and becomes {got}."
    if op in ("narrow", "from_float"):
        return "narrowing", f"{a} does not fit the {bits}-bit integer that it is put in, and becomes {got}."
    exact = f"{a} {SYMBOLS[op]} {b} = {EXACT[op](a, b) if op in EXACT else -a}"
    if is_signed:
        return "signed-overflow", f"{exact}, which overflows a signed {bits}-bit integer."
    return "unsigned-wrap", f"{exact}, which wraps to {got % 2**bits} in {bits} bits."
