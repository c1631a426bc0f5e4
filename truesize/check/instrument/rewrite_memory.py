"""Hooks for the instructions that move values: through memory, and in and out of calls."""

import re

from truesize.check.instrument.emitter import BITS, Emitter, Instruction, size_of
from truesize.check.instrument.hooks import EVENTS, PLAIN
from truesize.check.instrument.rewrite_intrinsics import result_tag
from truesize.check.instrument.rewrite_numbers import literal_tag, use_as_address
from truesize.engine.cpu import ir, symbols

ENDS_THE_KERNEL = dict.fromkeys(("__assert_fail", "__assert_rtn", "abort", "llvm.trap"), "assertion")
ENDS_THE_KERNEL |= {"_ZN2wb10inline_ptxEv": "inline_ptx", "_ZN2wb13nested_launchEv": "nested_launch"}


def element_pointer(code: Emitter, it: Instruction) -> None:
    whole, base, *operands = ir.split(it.rest)
    indices = [ir.typed(operand) for operand in operands]
    for position, (kind, index) in enumerate(indices):
        use_as_address(code, kind, index, *([base, whole] if position == 0 else []))
    if any(index.startswith("%") for _, index in indices):
        code.mark_reached(writes=False)
    array = re.match(r"\[(\d+) x ", whole)
    is_accessed = re.search(rf"(load|store) .*, ptr {it.name},", code.body) if array else None
    if array and is_accessed and len(indices) == 2 and code.allocas.get(base.removeprefix("ptr ")) == whole:
        code.hook("void", "local_index", code.wide(*indices[1]), array[1], code.place)
    code.keep(it)


def allocate(code: Emitter, it: Instruction) -> None:
    code.keep(it)
    if it.name in code.private:
        code.out += [f"  {twin(it.name)} = alloca i64", f"  store i64 0, ptr {twin(it.name)}"]
        code.out.append(f"  store {code.allocas[it.name]} zeroinitializer, ptr {it.name}")


def load(code: Emitter, it: Instruction) -> str | None:
    kind, pointer = ir.split(it.rest)[:2]
    if pointer[4:] in code.private or re.search(r"@_ZL\d+(threadIdx|blockIdx|blockDim|gridDim)\b", pointer):
        code.keep(it)
        return code.value(f"load i64, ptr {twin(pointer[4:])}") if pointer[4:] in code.private else None
    real = "ptr " + code.hook("ptr", "read", pointer, size_of(kind), code.place)
    code.out.append(f"  {it.name} = load {kind}, {real}, align 1")
    is_integer = kind in BITS or kind.endswith(("i32>", "i64>"))
    return (
        None if kind == "ptr" else code.hook("i64", "loaded", pointer, real, size_of(kind), int(is_integer))
    )


def store(code: Emitter, it: Instruction) -> None:
    operand, pointer = ir.split(it.rest)[:2]
    kind, value = ir.typed(operand)
    tag, variable = code.tag(value), code.variables.get(pointer[4:])
    if variable and kind in BITS and code.place:
        if variable.is_signed and tag != PLAIN:
            tag = code.hook("i64", "signed_variable", BITS[kind], code.wide(kind, value), tag, code.place)
        elif variable.is_signed is False:
            tag = literal_tag(code, "store", kind, value)
    if pointer[4:] in code.private:
        code.out += [it.text, f"  store i64 {tag}, ptr {twin(pointer[4:])}"]
        return
    if pointer[4:] not in code.allocas:
        code.mark_reached(writes=True)
    real = "ptr " + code.hook("ptr", "write", pointer, size_of(kind), code.place)
    code.out.append(f"  store {operand}, {real}, align 1")
    if kind != "ptr":
        code.hook("void", "stored", pointer, real, size_of(kind), tag, int(kind in BITS), code.place)


def field_of(code: Emitter, it: Instruction) -> str:
    code.keep(it)
    operand, *indices = ir.split(it.rest)
    kind, value = ir.typed(operand)
    path = "".join(f", i32 {index}" for index in indices)
    offset = f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 0{path}) to i64)"
    return PLAIN if code.tag(value) == PLAIN else code.hook("i64", "field", code.tag(value), offset)


def give_back(code: Emitter, it: Instruction) -> None:
    code.out += [f"  store i64 {code.tag(it.rest.split()[-1])}, ptr @wb_result_tag", it.text]


def call(code: Emitter, it: Instruction) -> str | None:
    target = re.search(rf"(?:@({ir.NAME})|%\d+)\(", it.text)
    if not target or " asm " in it.text[: target.start()]:
        code.keep(it)
        return None
    callee, end = target[1], ir.after_brackets(it.text, target.end() - 1)
    operands = ir.split(it.text[target.end() : end - 1])
    args = [ir.typed(operand) for operand in operands]
    if callee and _replace_call(code, callee, it, args):
        return None
    if callee and "atomic" in callee.lower():
        code.mark_reached(writes=True)
        is_used = it.name and it.text.split(" @")[0][-3:] in ("i32", "i64") and code.is_used(it.name)
        code.module.takes_tickets |= bool(code.place and is_used)
    is_instrumented = callee is None or callee in code.module.instrumented
    for index, (kind, value) in enumerate(args):
        if copied := symbols.passed_by_value(operands[index]):
            # The hidden copy of a large struct would lose its tags, so it is made in the open.
            copy = f"%copy{len(code.out)}"
            code.out.insert(1, f"  {copy} = alloca {copied}, align 16")
            code.hook("void", "copy", f"ptr {copy}", f"ptr {value}", size_of(copied), code.place)
            operands[index] = f"ptr {copy}"
        elif kind == "ptr" and not is_instrumented and not callee.startswith("llvm."):
            operands[index] = "ptr " + code.hook("ptr", "write", f"ptr {value}", 1, code.place)
        elif kind != "ptr" and is_instrumented:
            code.out.append(f"  store i64 {code.tag(value)}, ptr {argument_tag(index)}")
    if code.place and is_instrumented:
        code.out.append(f"  store i64 {code.place}, ptr @wb_caller")
    code.out.append(f"{it.text[: target.end()]}{', '.join(operands)})")
    tag = code.value("load i64, ptr @wb_result_tag") if is_instrumented else None
    return result_tag(code, callee or "", it, args, tag)


def _replace_call(code: Emitter, callee: str, it: Instruction, args: list[tuple[str, str]]) -> bool:
    if memory := re.match(r"llvm\.mem(cpy|move|set)\.", callee):
        use_as_address(code, *args[2])
        if args[0][1] not in code.allocas:
            code.mark_reached(writes=True)
        second = code.wide(*args[1]) if memory[1] == "set" else f"ptr {args[1][1]}"
        hook = "fill" if memory[1] == "set" else "copy"
        code.hook("void", hook, f"ptr {args[0][1]}", second, code.wide(*args[2]), code.place)
    elif callee in ENDS_THE_KERNEL:
        code.hook("void", "stop", EVENTS.index(ENDS_THE_KERNEL[callee]), code.place)
    elif callee in ("printf", "llvm.assume"):
        code.out += [f"  {it.name} = add i32 0, 0"] if it.name else []
    else:
        return False
    return True


def twin(alloca: str) -> str:
    return f"%tag{alloca[1:]}"


def argument_tag(index: int) -> str:
    return f"getelementptr (i64, ptr @wb_argument_tags, i64 {min(index, 127)})"
