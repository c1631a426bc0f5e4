"""A fault, in words: what happened, where, how to repair it, and which lesson explains it."""

import operator
import os
import re
from dataclasses import dataclass

SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "shl": "<<", "div": "/", "rem": "%"}
EXACT = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "shl": lambda a, b: a << (b % 64)}
FLOATS_BY_DIGITS = {8: "bfloat16", 11: "half", 24: "float", 53: "double"}
USES = {
    "address": "becomes an address",
    "comparison": "decides a comparison",
    "stored": "is stored in memory",
    "divisor": "is divided by",
    "size_of_launch": "sizes a launch or a buffer",
    "overflow": "overflows",
}


@dataclass(frozen=True)
class Misfit:
    """A number that its type cannot hold."""

    true: int
    held: range  # by its type

    @classmethod
    def of(cls, op: str, bits: int, a: int, b: int, got: int, is_signed: bool) -> "Misfit | None":
        """It takes what `describe_origin` does."""
        if op not in (*EXACT, "sign", "narrow"):
            return None
        low = -(2 ** (bits - 1)) if is_signed or op == "sign" or (op == "narrow" and got < 0) else 0
        return cls(EXACT[op](a, b) if op in EXACT else a, range(low, low + 2**bits))

    @property
    def wrapped(self) -> int:
        return (self.true - self.held.start) % (self.held.stop - self.held.start) + self.held.start


@dataclass(frozen=True)
class Finding:
    """`kind` names the fault, or is "unfinished" when the code could not be followed to its end."""

    kind: str
    what: str
    line: int | None = None
    column: int = 0
    source: str = ""  # the text of that line
    file: str | None = None
    kernel: str | None = None
    where: str = ""  # in the grid, such as "block (7, 0, 0), thread (0, 0, 0)"
    repair: str = ""
    lesson: str = ""
    misfit: Misfit | None = None
    names_its_place: bool = False  # for when the reader cannot know which kernel and file are meant

    @property
    def is_fault(self) -> bool:
        return self.kind != "unfinished"

    def __str__(self) -> str:
        lines = []
        if self.names_its_place and (self.kernel or self.file):
            lines.append(f"In {', '.join(name for name in (self.kernel, self.file) if name)}:")
        if self.line:
            indent = len(self.source) - len(self.source.lstrip())
            prefix = f"line {self.line}: "
            lines.append(prefix + self.source.strip().replace("\t", " ")[:200])
            if 0 < self.column - indent <= 200:
                lines.append(" " * (len(prefix) + self.column - indent - 1) + "^")
        lines.append(self.what)
        if self.where:
            lines.append(f"This is in {self.where}.")
        return "\n".join(lines)


def describe_origin(op: str, bits: int, a: int, b: int, got: int, is_signed: bool) -> tuple[str, str]:
    """The kind of fault, and a sentence with its operands."""
    if op == "to_float":
        name = FLOATS_BY_DIGITS[bits]
        return "float-index", f"{a} goes through a {name}, which holds every integer only up to 2**{bits}."
    if op == "sign" or (op == "narrow" and got < 0 <= a < 2**bits):
        return "narrowing", f"{a} does not fit a signed {bits}-bit integer, and becomes {got}."
    if op in ("narrow", "from_float"):
        return "narrowing", f"{a} does not fit the {bits}-bit integer that it is put in, and becomes {got}."
    exact = f"{a} {SYMBOLS[op]} {b} = {EXACT[op](a, b) if op in EXACT else -a}"
    if is_signed:
        return "signed-overflow", f"{exact}, which overflows a signed {bits}-bit integer."
    return "unsigned-wrap", f"{exact}, which wraps to {got % 2**bits} in {bits} bits."


def is_silenced(line: str, comment_start: str) -> bool:
    return re.search(rf"({comment_start}).*\bworkbook:\s*ignore\b", line, re.I) is not None


def some(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def shown(path: str) -> str:
    """A path as the user would type it here."""
    relative = os.path.relpath(path)
    return path if relative.startswith("..") else relative
