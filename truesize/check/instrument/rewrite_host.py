"""The hooks for a launcher. Its numbers are like a kernel's, but it calls real libraries, and may throw."""

import re

from truesize.check.instrument import rewrite
from truesize.check.instrument import rewrite_memory as memory
from truesize.check.instrument.emitter import FLOAT_DIGITS, Emitter, Module, size_of
from truesize.engine.cpu import ir, symbols

CALL = re.compile(rf"  (?:(%\d+) = )?(?:call|invoke) .*?(?:@({ir.NAME})|%\d+)\(")
READS_TAGS = re.compile(r"(__)?cuda[A-Z]")  # our CUDA runtime


def rewrite_host_function(module: Module, definition: str) -> str:
    code = Emitter(module, definition)
    code.out[0] = code.head  # libraries call it too, so its structs are passed as they expect
    rewrite.read_argument_tags(code)
    for index, parameter in enumerate(symbols.parameters(code.head)):
        if kind := symbols.passed_by_value(parameter):
            tag = code.value(f"load i64, ptr {memory.argument_tag(index)}")
            code.hook("void", "received", f"ptr {parameter.split()[-1]}", size_of(kind), tag)
    awaited: dict[str, str] = {}  # an invoke's result, by the label at which it arrives
    for located in code.body.split("\n"):
        code.locate(ir.debug_node(located))
        line = ir.without_metadata(located)
        call = CALL.match(line)
        if call and not (call[2] or "").startswith("llvm."):
            _call(code, line, call, awaited)
        elif re.search(r"= icmp (eq|ne) ", line):  # `int(n) == n` is how a launcher tests that n fits
            code.out.append(line)
        else:
            if line.startswith("  ret "):
                code.hook("void", "forget_arguments")
            rewrite.instruction(code, line)
            if result := awaited.pop(line.split(":")[0], None):
                code.tags[result] = code.value("load i64, ptr @wb_result_tag")
    return "\n".join(code.out)


def _call(code: Emitter, line: str, call: re.Match[str], awaited: dict[str, str]) -> None:
    result, callee = call[1], call[2] or ""
    operands = ir.split(line[call.end() : ir.after_brackets(line, call.end() - 1) - 1])
    is_instrumented = callee in code.module.instrumented
    if is_instrumented or READS_TAGS.match(callee):
        for index, operand in enumerate(operands):
            value = ir.typed(operand)[1]
            is_struct = symbols.passed_by_value(operand)
            tag = code.hook("i64", "passed", f"ptr {value}") if is_struct else code.tag(value)
            code.out.append(f"  store i64 {tag}, ptr {memory.argument_tag(index)}")
    else:
        code.hook("void", "forget_arguments")  # or a callback would take them for its own
    floats = code.merged([value for kind, value in map(ir.typed, operands) if kind in FLOAT_DIGITS])
    if code.place:
        code.out.append(f"  store i64 {code.place}, ptr @wb_caller")
    code.out.append(line)
    if result and not is_instrumented:
        code.tags[result] = floats if re.search(r"ceil|floor|round|trunc", callee) else code.tag("")
    elif result and (label := re.search(r" to label %(\d+) unwind ", line)):
        awaited[label[1]] = result
    elif result:
        code.tags[result] = code.value("load i64, ptr @wb_result_tag")
