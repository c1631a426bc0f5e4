"""Reading LLVM's textual IR: operands, and the debug data that leads back to the source."""

import functools
import os
import re
from dataclasses import dataclass

NAME = r'(?:"[^"]*"|[\w.$-]+)'
ATTRIBUTES = re.compile(
    r"^(?:(?:noundef|nonnull|noalias|zeroext|signext|immarg|inreg|returned|writable|writeonly|readonly"
    r"|dead_on_unwind|dead_on_return|align \d+"
    r"|(?:captures|byval|sret|range|nofpclass|alignstack|dereferenceable\w*)"
    r'\((?:"[^"]*"|[^()])*\)) ?)*'
)


def split(text: str) -> list[str]:
    """Split at the commas that are outside all brackets and quotes."""
    parts, depth, start = [], 0, 0
    for token in re.finditer(r'"[^"]*"|[][(){}<>,]', text):
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
        if token[0] == "," and depth == 0:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def after_brackets(text: str, start: int = 0) -> int:
    """The position just past the bracket that closes the one at `start`."""
    depth = 0
    for token in re.finditer(r'"[^"]*"|[][(){}<>]', text[start:]):
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
        if depth == 0:
            return start + token.end()
    return len(text)


def typed(operand: str) -> tuple[str, str]:
    """Take `i32 noundef %5` apart into its type and its value."""
    simple = re.match(rf"%?{NAME}", operand)
    end = simple.end() if simple else after_brackets(operand)
    return operand[:end], ATTRIBUTES.sub("", operand[end:].strip())


def without_metadata(line: str) -> str:
    return re.sub(r"(,? ![\w.]+ !\d+)+( \{)?$", r"\2", line)


def without_debug_data(text: str) -> str:
    lines = (line for line in text.split("\n") if not re.match(r"!|\s*#dbg_", line))
    return "\n".join(without_metadata(re.sub(r"^declare !dbg !\d+", "declare", line)) for line in lines)


def without_orderings(text: str) -> str:
    """One thread runs at a time, so an atomic load or store is a plain one."""
    ordering = r'( syncscope\("\w*"\))? (unordered|monotonic|acquire|release|seq_cst)'
    return re.sub(rf"\b(load|store) atomic (.*?){ordering},", r"\1 \2,", text)


def unescaped(text: str) -> str:
    r"""A string of the IR, in which `\0A` is a byte."""
    raw = re.sub(rb"\\(\\|\w\w)", lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), text.encode())
    return os.fsdecode(raw)


@dataclass(frozen=True)
class Variable:
    name: str
    line: int
    is_signed: bool | None  # None unless it is an integer


class DebugInfo:
    def __init__(self, module: str) -> None:
        self._nodes = dict(re.findall(r"^(!\d+) = (.*)", module, re.M))
        self.file = functools.cache(self._file)

    def field(self, node: str, name: str) -> str:
        match = re.search(rf'[( ]{name}: (?:"([^"]*)"|([^,)]+))', self._nodes.get(node, ""))
        return (match[1] or match[2] or "") if match else ""

    def items(self, node: str, name: str) -> list[str]:
        """The nodes of the list in this field."""
        return re.findall(r"!\d+", self._nodes.get(self.field(node, name), ""))

    def number(self, node: str, name: str) -> int:
        return int(self.field(node, name) or 0)

    def _file(self, node: str) -> str:
        """The file of a location, a scope or a variable."""
        if not node:
            return ""
        outer = self.field(node, "file") or self.field(node, "scope")
        return unescaped(self.field(node, "filename")) or self.file(outer)

    def variable(self, node: str) -> Variable:
        kind = self.field(node, "type")
        while self.field(kind, "tag") in ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type"):
            kind = self.field(kind, "baseType")
        is_signed = {"DW_ATE_signed": True, "DW_ATE_unsigned": False}.get(self.field(kind, "encoding"))
        return Variable(self.field(node, "name"), self.number(node, "line"), is_signed)

    def parameters(self, function: str) -> list[Variable]:
        nodes = [
            node for node, text in self._nodes.items() if f"scope: {function}," in text and "arg: " in text
        ]
        return [self.variable(node) for node in sorted(nodes, key=lambda node: self.number(node, "arg"))]


def debug_node(line: str) -> str:
    match = re.search(r"!dbg (!\d+)", line)
    return match[1] if match else ""
