"""Where a type's members lie, as clang's debug data says. CUDA lays them out in the same way."""

import math
import re
from dataclasses import dataclass

from truesize.engine.cpu import gpu_rules, ir
from truesize.engine.cpu.symbols import Symbols
from truesize.engine.signature import Parameter

NUMBERS = {"signed": "int", "unsigned": "uint", "float": "float"}
HALVES = {"__half": "float16", "__nv_bfloat16": "bfloat16"}
ONLY_ANOTHER_NAME = re.compile(r"DW_TAG_(typedef|const_type|volatile_type|restrict_type|enumeration_type)")


@dataclass(frozen=True)
class Layout:
    """A number or a pointer, an array of numbers, or else members. With neither, Python cannot fill it."""

    size: int
    scalar: Parameter | None = None
    members: tuple[tuple[str, int, "Layout"], ...] = ()  # each with its name and its offset


class Layouts:
    def __init__(self, module: str) -> None:
        self._debug, self._symbols = ir.DebugInfo(module), Symbols(module)

    def of_parameters(self) -> list[Layout]:
        function = ir.debug_node(self._symbols.head(self._symbols.kernel))
        types = self._debug.items(self._debug.field(function, "type"), "types")
        return [self._of(node) for node in types]

    def of_variables(self) -> dict[str, tuple[str, Layout]]:
        """The symbol and the layout of each global variable of the reader's, by its name."""
        found = {}
        for symbol, text in self._symbols.parts.items():
            variable = self._debug.field(ir.debug_node(text), "var") if text.startswith("@") else ""
            if variable and " global " in text and not gpu_rules.OUR_VARIABLE.match(symbol):
                found[self._debug.field(variable, "name")] = (
                    symbol,
                    self._of(self._debug.field(variable, "type")),
                )
        return found

    def _of(self, node: str) -> Layout:
        debug, node = self._debug, self._plain(node)
        tag, size = debug.field(node, "tag"), debug.number(node, "size") // 8
        if tag == "DW_TAG_pointer_type":
            target = self._plain(debug.field(node, "baseType"))
            return Layout(size, Parameter(self._dtype(target) or "struct", is_pointer=True, is_const=False))
        if dtype := self._dtype(node):
            return Layout(size, Parameter(dtype, is_pointer=False, is_const=False))
        parts = debug.items(node, "elements")
        if tag == "DW_TAG_array_type":
            element = self._of(debug.field(node, "baseType"))
            if element.scalar and not element.scalar.is_pointer:
                return Layout(size, element.scalar)
            count = math.prod(debug.number(axis, "count") for axis in parts)
            return Layout(size, members=tuple((str(i), i * element.size, element) for i in range(count)))
        parts = [
            part for part in parts if debug.field(part, "tag") in ("DW_TAG_member", "DW_TAG_inheritance")
        ]
        parts = [part for part in parts if "Static" not in debug.field(part, "flags")]
        if tag == "DW_TAG_union_type" or any("BitField" in debug.field(part, "flags") for part in parts):
            return Layout(size)
        members = [
            (
                debug.field(part, "name"),
                debug.number(part, "offset") // 8,
                self._of(debug.field(part, "baseType")),
            )
            for part in parts
        ]
        return Layout(size, members=tuple(members))

    def _plain(self, node: str) -> str:
        while ONLY_ANOTHER_NAME.fullmatch(self._debug.field(node, "tag")):
            node = self._debug.field(node, "baseType")
        return node

    def _dtype(self, node: str) -> str | None:
        kind = self._debug.field(node, "encoding").removeprefix("DW_ATE_").removesuffix("_char")
        if kind in NUMBERS:
            return f"{NUMBERS[kind]}{self._debug.number(node, 'size')}"
        return "bool" if kind == "boolean" else HALVES.get(self._debug.field(node, "name"))
