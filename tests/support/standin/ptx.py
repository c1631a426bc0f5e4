"""Read one kernel out of NVRTC's PTX."""

import re
from dataclasses import dataclass, field

TYPE = re.compile(r"(?:[subf]|bf)\d+(?:x2)?|pred")
VARIABLE = re.compile(r"\.(shared|local)\s+\.align (\d+)\s+\.[subf](\d+)\s+([\w$]+)(\[\d*\])?")
OPERAND = re.compile(r"\{[^}]*\}|\[[^]]*\]|\([^)]*\)|[^,\s]+")


@dataclass
class Instruction:
    text: str
    opcode: str
    modifiers: set[str]
    types: list[str]
    operands: list[str]
    guard: str | None


@dataclass
class Program:
    parameters: list[str]
    code: list[Instruction | str] = field(default_factory=list)  # a string is a label
    addresses: dict[str, int] = field(default_factory=dict)  # of variables, each within its own space
    sizes: dict[str, int] = field(default_factory=lambda: {"shared": 0, "local": 0})
    registers: set[str] = field(default_factory=set)  # "%r" stands for %r0, %r1 and so on
    unplaced: set[str] = field(default_factory=set)  # global and constant variables


def parse(ptx, symbol):
    ptx = re.sub(r"//.*", "", ptx)
    entry = re.search(rf"\.entry {re.escape(symbol)}\((.*?)\).*?\n\{{(.*?)\n\}}\s*(?:\n\.|\Z)", ptx, re.S)
    program = Program(re.findall(r"\w+_param_\d+", entry[1]))
    program.unplaced = set(re.findall(r"^\.(?:global|const) .*?\.[subf]\d+ ([\w$]+)", ptx, re.M))
    outside = "\n".join(re.findall(r"^\..*", ptx, re.M))
    _place_variables(program, VARIABLE.findall(outside + entry[2]))
    body = re.sub(r"^\s*([\w$]+):(?!:)", r"\1:;", entry[2], flags=re.M)
    for statement in body.split(";"):
        statement = " ".join(statement.lstrip("{} \t\n").split())
        if statement.endswith(":"):
            program.code.append(statement[:-1])
        elif statement.startswith(".reg"):
            program.registers |= set(re.findall(r"(?<![.<\w])[%a-zA-Z_][\w$]*", statement))
        elif statement and not statement.startswith("."):
            program.code.append(_instruction(statement))
    return program


def _place_variables(program, variables):
    """Dynamic shared memory, which is declared with `[]`, comes after everything of a known size."""
    for space, alignment, bits, name, count in sorted(variables, key=lambda variable: variable[4] == "[]"):
        start = -(-program.sizes[space] // int(alignment)) * int(alignment)
        program.addresses[name] = start
        elements = 0 if count == "[]" else int(count.strip("[]") or 1)
        program.sizes[space] = start + elements * int(bits) // 8


def _instruction(statement):
    guard, name, operands = re.fullmatch(r"(?:@(\S+) )?([\w.:]+) ?(.*)", statement).groups()
    opcode, *suffixes = name.split(".")
    types = [suffix for suffix in suffixes if TYPE.fullmatch(suffix)]
    return Instruction(statement, opcode, set(suffixes) - set(types), types, OPERAND.findall(operands), guard)
