"""wb.assembly: the instructions that a kernel compiles to, alone or beside another's."""

import itertools
import re
from collections.abc import Mapping, Sequence

import truesize
from truesize import InputError, Kernel
from workbook import needs
from workbook.display.text import Text, origin, show


class Listing(Text):
    """Its numbers are operands, so they get no commas."""

    def _shown(self) -> str:
        return repr(self)


def assembly(
    *kernels: Kernel,
    name: str | None = None,
    line: int | str | None = None,
    arch: str = "sm_90",
    sass: bool = False,
) -> Text:
    """Each kernel's PTX, in a column. With `sass`, the card's own instructions; `arch` may be AMD's too.

    `line` picks the instructions of one line of the source, by its number or by a part of its text.
    """
    if not kernels:
        raise InputError("Give one kernel, or several to compare.")
    if arch.startswith("sm_") and (reason := needs.missing("nvrtc")):
        return show(reason)
    compiled = [truesize.assemble(kernel, name, arch, sass) for kernel in kernels]
    columns = {}
    for kernel, each in zip(kernels, compiled, strict=True):
        numbers = _line_numbers(kernel, line)
        chosen = [text for number, text in each.instructions if line is None or number in numbers]
        heading = f"{kernel.label} (again)" if kernel.label in columns else kernel.label
        columns[heading] = chosen or ["(no instructions)" if numbers or line is None else "(no such line)"]
    text = side_by_side(columns)
    wholes = {tuple(text for _, text in each.instructions) for each in compiled}
    if len(kernels) > 1 and len(wholes) == 1:
        text += "\n\nThe whole kernels are the same, instruction for instruction."
    counts = " and ".join(str(len(each.instructions)) for each in compiled)
    return Listing(text, origin(*(each.where for each in compiled), f"{counts} instructions in all"))


def _line_numbers(kernel: Kernel, line: int | str | None) -> list[int]:
    lines = enumerate(kernel.source.split("\n"), 1)
    return [number for number, text in lines if number == line or (isinstance(line, str) and line in text)]


def side_by_side(columns: Mapping[str, Sequence[str]]) -> str:
    texts = [[heading, "-" * len(heading), *_renumbered(lines)] for heading, lines in columns.items()]
    widths = [max(map(len, text)) + 4 for text in texts]
    rows = itertools.zip_longest(*texts, fillvalue="")
    return "\n".join("".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _renumbered(instructions: Sequence[str]) -> list[str]:
    """PTX's registers, counted as they appear. NVRTC's own numbers differ from release to release."""
    seen: dict[str, dict[str, int]] = {}

    def renumber(register: re.Match[str]) -> str:
        of_its_kind = seen.setdefault(register[1], {})
        return f"{register[1]}{of_its_kind.setdefault(register[0], len(of_its_kind) + 1)}"

    return [re.sub(r"(%(?:rd|rs|r|fd|f|p))\d+\b", renumber, text) for text in instructions]
