"""A launch for every size n, read from the text of --grid, --block and --args."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workbook import dtypes
from workbook.code import Kernel
from workbook.errors import InputError
from workbook.launch import Buffer, Launch
from workbook.sizes import formula

TEXT_LIMIT = 4000
FLOAT = re.compile(r"[-+]?(?:(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[-+]?\d+)?f?|inf|nan)", re.I | re.ASCII)
WORDS = {"true": 1, "false": 0, "null": None, "nullptr": None}
ALIASES = {"float": "float32", "double": "float64", "half": "float16", "int": "int32"}


@dataclass(frozen=True)
class Plan:
    kernel: Kernel
    name: str | None
    grid: str
    block: str
    args: str
    shared: str = "0"

    def parse(self) -> Callable[[int], Launch]:
        """The launch as a function of n. Text that cannot be read is refused here, before any n is tried."""
        grid, block = _axes(self.grid, "grid"), _axes(self.block, "block")
        args = [argument(text) for text in split(self.args)]
        shared = formula(self.shared)
        return lambda n: Launch(
            self.kernel,
            [axis(n) for axis in grid],
            [axis(n) for axis in block],
            [arg(n) for arg in args],
            name=self.name,
            shared_bytes=shared(n),
        )


def split(text: str) -> list[str]:
    """Split at the commas outside brackets. Brackets around the whole list, or a last comma, do no harm."""
    if len(text) > TEXT_LIMIT:
        raise InputError(f"A list may have {TEXT_LIMIT:,} characters, not {len(text):,}.")
    parts, depth = [""], 0
    for character in text.strip().removesuffix(","):
        depth += (character in "([") - (character in ")]")
        if depth < 0:
            break
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    if depth:
        raise InputError(f"The brackets do not match in {text!r}.")
    if len(parts) == 1 and (inner := re.fullmatch(r"(?:dim3)?\((.*,.*)\)", parts[0], re.S)):
        with contextlib.suppress(InputError):
            if len(listed := split(inner[1])) > 1:
                return listed
    if re.search(r"\d,0\d\d\b", text):
        raise InputError(f"A comma separates values in {text!r}. Write 100_000 for 100,000.")
    return [part.strip() for part in parts] if text.strip() else []


def argument(text: str) -> Callable[[int], Any]:
    buffer = re.fullmatch(r"(\w+)\s*\[(.*)\]\s*(?:=\s*(.*))?", text, re.S)
    if not buffer:
        return _scalar(text)
    dtype, count = ALIASES.get(buffer[1], buffer[1].removesuffix("_t")), formula(buffer[2])
    dtypes.storage(dtype)
    if buffer[3] == "arange":
        return lambda n: Buffer(dtype, count(n), "arange")
    fill = _scalar("0" if buffer[3] is None else buffer[3])
    return lambda n: Buffer(dtype, count(n), fill(n))


def _scalar(text: str) -> Callable[[int], Any]:
    if text.lower() in WORDS:
        return lambda n: WORDS[text.lower()]
    if FLOAT.fullmatch(text):
        value = float(re.sub(r"(?<=[\d.])[fF]$", "", text))
        return lambda n: value
    return formula(text)


def _axes(text: str, what: str) -> list[Callable[[int], int]]:
    parts = split(text)
    if not 1 <= len(parts) <= 3:
        raise InputError(f"The {what} has 1 to 3 axes, not {len(parts)}.")
    return [formula(part) for part in parts]
