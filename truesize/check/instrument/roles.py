"""What an operation is for, as far as the IR shows: a position, a counter, a step of a hash.

Its role decides which later uses of a wrapped result are faults. Flags in wb/trace_values.h lists them.
"""

import re

from truesize.check.instrument import hooks
from truesize.check.instrument.emitter import Emitter, Instruction

GRID = {"block", "thread", "grid size"}
RIGHT_SHIFTS = {"lshr", "ashr"}


def of_arithmetic(code: Emitter, it: Instruction, a: str, b: str) -> int:
    """The role of an add, sub, mul or shl."""
    role = 0 if code.quiet else by_history(code, it.name)
    if it.is_signed:  # no signed wrap is excused, so the role only chooses the advice
        return role
    for operand, other, factor in ((a, b, hooks.LEFT_FACTOR), (b, a, hooks.RIGHT_FACTOR)):
        if _is_hash_constant(it.opcode, operand, role):
            role |= hooks.HASHING
        if code.quiet:
            continue
        if _is_hash_recurrence(code, it, operand, other):
            role |= hooks.HASHING
        if it.opcode == "mul" and _may_be_multiplier(code, operand, other):
            role |= factor
        if it.opcode == "add" and _literal(operand) is None and not _traits(code, operand) & GRID:
            role |= hooks.SHIFTED if role & (hooks.POSITION | hooks.COUNTER) == hooks.POSITION else 0
    return role


def of_narrowing(code: Emitter, it: Instruction, value: str) -> int:
    function = code.module.flow.function(code.name)
    opcode = function.opcode(value)
    if opcode == "xor" and is_shifted_right(code, *function.operands(value)):  # h ^ h >> 32
        return hooks.QUIET | hooks.HASHING
    unpacking = hooks.UNPACKING if opcode in (*RIGHT_SHIFTS, "shl", "and", "or", "xor") else 0
    return unpacking if code.quiet else unpacking | by_history(code, it.name)


def is_shifted_right(code: Emitter, *values: str) -> bool:
    return any(code.module.flow.function(code.name).opcode(value) in RIGHT_SHIFTS for value in values)


def is_size_test(code: Emitter, it: Instruction) -> bool:
    """Whether a comparison is the same for all threads, and does not turn again and again as n grows."""
    periodic = {"srem", "urem", "and"} if it.rest.startswith(("eq ", "ne ")) else {"srem", "urem"}
    return not _traits(code, it.name) & {"block", "thread", "data", "counter", *periodic}


def is_grid_stride(code: Emitter, it: Instruction, a: str, b: str) -> bool:
    """Whether it steps a counter by the size of the grid, as `i += gridDim.x * blockDim.x` does."""
    if it.opcode != "add" or not code.module.flow.function(code.name).is_counter(it.name):
        return False
    return any(_traits(code, step) & {"block count", "counter"} == {"block count"} for step in (a, b))


def by_history(code: Emitter, value: str) -> int:
    traits = _traits(code, value)
    role = hooks.COUNTER if code.module.flow.function(code.name).is_counter(value) else 0
    if "xor" in traits:
        role |= hooks.MIXING
    if "data" in traits:
        return role | hooks.FROM_DATA
    return role | hooks.POSITION if "block" in traits else role


def _is_hash_constant(opcode: str, operand: str, role: int) -> bool:
    number = _literal(operand)
    if number is None or opcode not in ("add", "mul") or number % 2 == 0 or number & (number + 1) == 0:
        return False  # the last test is for masks, such as 1023
    is_loop_step = opcode == "add" and role & hooks.COUNTER
    return abs(number) >= (2**28 if is_loop_step else 2**20)


def _is_hash_recurrence(code: Emitter, it: Instruction, state: str, by: str) -> bool:
    """As in `h = h * 31 + c`, `h = h * base + text[i]` and `h += h << 10`."""
    flow = code.module.flow
    if it.opcode not in ("mul", "shl") or not flow.feeds_itself(code.name, it.name, state):
        return False
    function, number = flow.function(code.name), _literal(by)
    if it.opcode == "shl":  # unlike `at = at << 2 | digit`, a hash also uses the unshifted value
        history = flow.history(code.name, state).values
        loads = [value for name, value in history if name == code.name and function.opcode(value) == "load"]
        sources = [function.operands(load) for load in loads]
        return number is not None and sources.count(function.operands(function.without_casts(state))) > 1
    takes_data = "data" in _traits(code, state) and "data" not in _traits(code, by)
    return takes_data if number is None else number % 2 == 1 and (number >= 31 or takes_data)


def _may_be_multiplier(code: Emitter, operand: str, other: str) -> bool:
    """A hash's multiplier is the same for all threads. In `n * 4` and `n * n` there is none but the 4."""
    if _literal(operand) is not None:
        return True
    is_fixed = not _traits(code, operand) & {*GRID, "counter"}
    return is_fixed and bool(_traits(code, other) & {"block", "thread", "data", "counter"})


def _traits(code: Emitter, value: str) -> frozenset[str]:
    return code.module.flow.history(code.name, value).traits


def _literal(operand: str) -> int | None:
    return int(operand) if re.fullmatch(r"-?\d+", operand) else None
