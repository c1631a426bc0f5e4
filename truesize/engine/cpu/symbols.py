"""A module of IR as its named parts, and what each part refers to."""

import re
from collections.abc import Callable, Iterable

from truesize.engine.cpu import ir

REFERENCE = re.compile(rf'[%c]"[^"]*"|asm [\w ]*"[^"]*"|@({ir.NAME})')
PART = re.compile(
    rf"^(?:define [^\n@]*@({ir.NAME})\((?:[^\n]*\n)*?}}|(?:declare [^\n@]*)?@({ir.NAME})[^\n]*)", re.M
)
BY_VALUE = re.compile(r' byval\(((?:"[^"]*"|[^()])*)\)')
SCALAR_BYTES = {"ptr": 8, "half": 2, "bfloat": 2, "float": 4, "double": 8}


class Symbols:
    def __init__(self, module: str) -> None:
        self.parts = {match[1] or match[2]: match[0] for match in PART.finditer(module)}
        self.types = dict(re.findall(rf"^(%{ir.NAME}) = type (.*)", module, re.M))
        self.functions = [name for name, text in self.parts.items() if text.startswith("define ")]

    @staticmethod
    def replace_parts(module: str, replacement: Callable[[re.Match[str]], str]) -> str:
        """Group 1 of each match is the name of a function that is defined, or else None."""
        return PART.sub(replacement, module)

    @property
    def kernel(self) -> str:
        """The function that WB_KERNEL or WB_TRACE was given."""
        return self.references("wb_kernel")[1]

    def references(self, name: str) -> list[str]:
        return [found for found in dict.fromkeys(REFERENCE.findall(self.parts[name])) if found in self.parts]

    def reached_from(self, roots: Iterable[str], without: Iterable[str] = ()) -> list[str]:
        reached = list(dict.fromkeys(root for root in roots if root in self.parts))
        seen = {*reached, *without}
        for name in reached:
            new = [found for found in self.references(name) if found not in seen]
            seen.update(new)
            reached += new
        return reached

    def is_function(self, name: str) -> bool:
        return not self.parts[name].startswith("@")

    def is_defined(self, name: str) -> bool:
        return not re.match(rf"declare |@{ir.NAME} = (external|extern_weak) ", self.parts[name])

    def head(self, name: str) -> str:
        return self.parts[name].split("\n", 1)[0]

    def variable_type(self, name: str) -> str:
        """Empty for a function or an alias."""
        value = re.match(rf"@{ir.NAME} = [\w ()]*?\b(?:global|constant) (.*)", self.parts[name])
        return ir.typed(value[1])[0] if value else ""

    def layout(self, kind: str) -> tuple[int, int]:
        """The size and the alignment of a type, in bytes."""
        kind = self.types.get(kind, kind)
        if repeated := re.fullmatch(r"([\[<])(\d+) x (.*)[\]>]", kind):
            size, alignment = self.layout(repeated[3])
            return size * int(repeated[2]), alignment if repeated[1] == "[" else size * int(repeated[2])
        if fields := re.fullmatch(r"(<?){(.*)}>?", kind):
            total, largest = 0, 1
            for size, alignment in map(self.layout, ir.split(fields[2])):
                alignment = 1 if fields[1] else alignment
                total, largest = total + -total % alignment + size, max(largest, alignment)
            return total + -total % largest, largest
        size = SCALAR_BYTES.get(kind) or (int(kind[1:]) + 7) // 8
        return size, size


def parameters(head: str) -> list[str]:
    """The parameters in a function's first line, such as `i32 noundef %0`."""
    opening = re.search(rf"@{ir.NAME}\(", head)
    assert opening
    return ir.split(head[opening.end() : ir.after_brackets(head, opening.end() - 1) - 1])


def passed_by_value(parameter: str) -> str | None:
    """The type of a struct that the parameter points to a copy of."""
    copied = BY_VALUE.search(parameter)
    return copied[1] if copied else None
