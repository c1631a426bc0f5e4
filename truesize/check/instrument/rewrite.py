"""Add the hooks of wb/trace_*.h to one function of unoptimised IR.

The function still computes what it did. Beside each number, a second value carries its tag.
"""

import re

from truesize.check.instrument import rewrite_memory as memory
from truesize.check.instrument import rewrite_numbers as numbers
from truesize.check.instrument.emitter import Emitter, Instruction, Module
from truesize.engine.cpu import ir, symbols

# Promises of no overflow, which would let the optimiser remove the very thing that we look for.
PROMISES = re.compile(r"\b(?:nsw|nuw|nusw|exact|inbounds|nneg|disjoint|samesign) ")


def rewrite_function(module: Module, definition: str) -> str:
    code = Emitter(module, definition)
    read_argument_tags(code)
    for line in code.body.split("\n"):
        code.locate(ir.debug_node(line))
        instruction(code, ir.without_metadata(line))
    # A lane may pass a variable that it never set to a shuffle, which then reads another lane's.
    return "\n".join(code.out).replace(" noundef ", " ")


def read_argument_tags(code: Emitter) -> None:
    for index, parameter in enumerate(symbols.parameters(code.head)):
        if not parameter.startswith(("ptr", "...")):
            code.tags[parameter.split()[-1]] = code.value(f"load i64, ptr {memory.argument_tag(index)}")


def instruction(code: Emitter, line: str) -> None:
    if label := re.match(r"(\d+):", line):
        code.labels_passed.add(f"%{label[1]}")
    parts = re.match(r"  (?:(%\d+) = )?(?:tail )?([a-z]+) (?:volatile )?(.*)", PROMISES.sub("", line))
    handler = HANDLERS.get(parts[2]) if parts else None
    if not parts or not handler:
        code.out.append(line)
        return
    it = Instruction(parts[1], parts[2], parts[3], parts[0], " nsw " in line)
    if tag := handler(code, it):
        code.tags[it.name] = tag


def _branch(code: Emitter, it: Instruction) -> None:
    if code.labels_passed.intersection(re.findall(r"label (%\d+)", it.rest)):  # a loop goes round
        code.hook("void", "step", code.place)
    code.keep(it)


HANDLERS = {
    opcode: handler
    for opcodes, handler in {
        "add sub mul shl sdiv udiv srem urem ashr lshr and or xor": numbers.binary,
        "fadd fsub fmul fdiv frem fneg fpext fptrunc": numbers.float_operation,
        "trunc sext zext sitofp uitofp fptosi fptoui inttoptr": numbers.cast,
        "bitcast extractelement insertelement shufflevector insertvalue freeze": numbers.rearrangement,
        "icmp": numbers.compare,
        "fcmp": numbers.compare_floats,
        "switch": numbers.switch,
        "getelementptr": memory.element_pointer,
        "alloca": memory.allocate,
        "load": memory.load,
        "store": memory.store,
        "select phi": numbers.choice,
        "extractvalue": memory.field_of,
        "br": _branch,
        "ret": memory.give_back,
        "call": memory.call,
    }.items()
    for opcode in opcodes.split()
}
