"""The operations of Triton's IR that only compute: no memory, no control flow, and nothing that can wrap."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from truesize.check.triton.ttir import Op, Type, Unsupported, numbers
from truesize.check.triton.values import (
    Value,
    Values,
    blamed,
    by_program,
    choose,
    combine,
    constant,
    join,
    plain,
    unknown,
    unsigned,
)

Function = Callable[..., np.ndarray]


def _remainder(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.fmod(a, np.where(b == 0, 1, b))


def _quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Rounds towards zero, as C does."""
    return (a - _remainder(a, b)) // np.where(b == 0, 1, b)


def _as_uint64(function: Function) -> Function:
    return lambda a, b: function(a.astype(np.uint64), b.astype(np.uint64))


def _leading_zeros(a: np.ndarray) -> np.ndarray:
    return 32 - np.frexp((a & 0xFFFFFFFF).astype(np.float64))[1].astype(np.int64)


SIGNED: dict[str, Function] = {
    "divsi": _quotient,
    "remsi": _remainder,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "shrsi": lambda a, b: a >> (b & 63),
    "absi": np.abs,
}
UNSIGNED: dict[str, Function] = {
    "divui": _as_uint64(_quotient),
    "remui": _as_uint64(_remainder),
    "minui": _as_uint64(np.minimum),
    "maxui": _as_uint64(np.maximum),
    "shrui": _as_uint64(lambda a, b: a >> (b & np.uint64(63))),
}
FLOAT: dict[str, Function] = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "precise_divf": np.divide,
    "remf": np.fmod,
    "negf": np.negative,
    "absf": np.abs,
    "minnumf": np.fmin,
    "maxnumf": np.fmax,
    "minimumf": np.minimum,
    "maximumf": np.maximum,
    "clampf": np.clip,
    "fma": lambda a, b, c: a * b + c,
    "floor": np.floor,
    "ceil": np.ceil,
    "sqrt": np.sqrt,
    "precise_sqrt": np.sqrt,
    "exp2": np.exp2,
    "log2": np.log2,
    "extf": np.positive,
    "truncf": np.positive,
}
LIBDEVICE: dict[str, Function] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "nearbyint": np.rint,
    "round": lambda a: np.trunc(a + np.copysign(0.5, a)),
    "sqrt": np.sqrt,
    "pow": np.power,
    "fmod": np.fmod,
    "exp2": np.exp2,
    "log2": np.log2,
    "fdiv_rn": np.divide,
    "float2int_rn": np.rint,
    "float2int_rz": np.trunc,
    "float2int_rd": np.floor,
    "float2int_ru": np.ceil,
    "llrint": np.rint,
    "popc": lambda a: np.bitwise_count(a & 0xFFFFFFFF),
    "clz": _leading_zeros,
    "ffs": lambda a: 32 - _leading_zeros(a & -a),
}
ORDERS: list[Function] = [np.less, np.less_equal, np.greater, np.greater_equal]
# By MLIR's numbers for the predicates
INTEGER_TESTS: list[Function] = [np.equal, np.not_equal, *ORDERS, *map(_as_uint64, ORDERS)]
FIRST_UNSIGNED_TEST = 6
FLOAT_TESTS: dict[int, Function] = dict(enumerate([np.equal, *ORDERS[2:], *ORDERS[:2], np.not_equal], 1))
FLOAT_TESTS[13] = np.not_equal
FLOAT_TYPES = {"f32": np.float32, "f64": np.float64}
NO_RESULT = {"gpu.barrier", "ttg.barrier", "tt.print", "llvm.intr.assume"}
NOT_COMPUTED = {"tt.dot", "tt.elementwise_inline_asm", "tt.map_elementwise", "ub.poison"}


def compute(op: Op, values: Values) -> Values:
    """The operation's results. They are unknown if a float that is not known goes in."""
    name = op.name.partition(".")[2]
    if any(kind.is_pointer for kind in op.operand_types) and name.endswith(("_asm", "_elementwise")):
        raise Unsupported("A pointer goes into inline assembly or a library, which cannot be followed.")
    if op.name in NO_RESULT or op.name in NOT_COMPUTED or None in values:
        return [unknown(kind) for kind in op.result_types]
    if name == "split":
        return [values[0].rearranged(lambda x: x[..., 0]), values[0].rearranged(lambda x: x[..., -1])]
    if len(op.result_types) != 1:
        raise Unsupported(f"The checker does not know the operation {op.name}.")
    kind = op.result_types[0]
    if name in SIGNED:
        return [combine(SIGNED[name], *values)]
    if name in UNSIGNED:
        return [_unsigned_operation(UNSIGNED[name], values, kind)]
    if name in FLOAT:
        return [rounded(combine(FLOAT[name], *values), kind)]
    return [_other(name, op, values, kind)]


def rounded(value: Value, kind: Type) -> Value | None:
    """As a float of this type holds it. Types narrower than float32 are not computed."""
    if kind.element not in FLOAT_TYPES or value.is_unknown:
        return None
    held = value.held.astype(FLOAT_TYPES[kind.element]).astype(np.float64)
    return plain(held) if value.blame is None else Value(held, value.true.astype(np.float64), value.blame)


def whole_tile(array: np.ndarray, kind: Type) -> np.ndarray:
    return np.broadcast_to(array, (len(array), *kind.shape))


def _unsigned_operation(function: Function, values: Values, kind: Type) -> Value:
    if kind.bits == 1:
        return combine(lambda a, b: function(a, b).astype(bool), *values)
    return combine(lambda a, b: function(a, b).astype(np.int64), *[unsigned(v, kind.bits) for v in values])


def _other(name: str, op: Op, values: Values, kind: Type) -> Value | None:
    first: Any = values[0] if values else None
    source: Any = op.operand_types[0] if values else None
    match name:
        case "constant":
            return _constant(op.attributes["value"].removeprefix("dense<").removesuffix(">"), kind)
        case "make_range":
            return plain(np.arange(int(op.attributes["start"]), int(op.attributes["end"]))[None])
        case "splat":
            return first.rearranged(lambda x: x.reshape(-1, *[1] * len(kind.shape)))
        case "unsplat":
            return first.rearranged(np.ravel)
        case "expand_dims":
            return first.rearranged(lambda x: np.expand_dims(x, int(op.attributes["axis"]) + 1))
        case "broadcast" | "int_to_ptr" | "ptr_to_int":
            return first
        case "bitcast":
            return first if source.is_float == kind.is_float else unknown(kind)
        case "reshape":
            return first.rearranged(lambda x: whole_tile(x, source).reshape(len(x), *kind.shape))
        case "trans":
            order = numbers(op.attributes["order"])[1:]  # after the 32 of array<i32: 1, 0>
            return first.rearranged(lambda x: x.transpose(0, *[axis + 1 for axis in order]))
        case "join":
            return join(lambda a, b: np.stack(np.broadcast_arrays(a, b), -1), *values)
        case "cat":
            return join(
                lambda *pair: np.hstack(np.broadcast_arrays(*[whole_tile(x, source) for x in pair])), *values
            )
        case "gather":
            axis, indices = int(op.attributes["axis"]), values[1]
            lanes = indices.held % source.shape[axis]
            taken = first.rearranged(lambda x: np.take_along_axis(whole_tile(x, source), lanes, axis + 1))
            return taken.doubted(indices.is_unknown)
        case "histogram":
            return _histogram(values, source, kind.shape[0])
        case "addptr":
            size = kind.pointee_bytes
            return combine(lambda pointer, offset: pointer + offset * size, *values)
        case "extsi":
            return combine(lambda x: -x.astype(np.int64), first) if source.bits == 1 else first
        case "extui":
            return combine(lambda x: x.astype(np.int64), unsigned(first, source.bits))
        case "xori" if kind.bits == 1:
            return combine(np.bitwise_xor, *values)
        case "xori":  # part of a hash, whose wraps are meant
            return plain(first.held ^ values[1].held, first.is_unknown or values[1].is_unknown)
        case "mulhiui" if kind.bits == 32:
            high = _unsigned_operation(_as_uint64(lambda a, b: a * b >> np.uint64(32)), values, kind)
            return plain(high.held.astype(np.int32).astype(np.int64), high.is_unknown)
        case "mulhiui":
            return unknown(kind)
        case "cmpi":
            predicate = int(op.attributes["predicate"])
            if predicate >= FIRST_UNSIGNED_TEST:
                values = [unsigned(value, source.bits) for value in values]
            return combine(INTEGER_TESTS[predicate], *values)
        case "cmpf":
            test = FLOAT_TESTS.get(int(op.attributes["predicate"]))
            return combine(test, *values) if test else unknown(kind)
        case "select":
            return select(*values)
        case "extern_elementwise":
            return _libdevice(op.attributes["symbol"].strip('"').removeprefix("__nv_"), values, kind)
    if kind.is_float and not any(operand.is_pointer for operand in op.operand_types):
        return None
    raise Unsupported(f"The checker does not know the operation {op.name}.")


def select(condition: Value, first: Value, second: Value) -> Value | None:
    if condition.is_unknown and first.held.dtype == np.float64:
        return None
    if condition.is_unknown:
        return join(lambda a, b: np.where(by_program(condition.held, a), a, b), first, second).doubted()
    chosen = choose(condition.held, first, second)
    if condition.blame is None:
        return chosen
    rightly_chosen = choose(condition.true, first, second)
    assert chosen and rightly_chosen
    blame = by_program(condition.blame, chosen.held)
    if chosen.blame is not None:
        blame = np.where(blame > 0, blame, chosen.blame)
    return blamed(chosen.held, rightly_chosen.true, blame, chosen.is_unknown)


def _constant(text: str, kind: Type) -> Value | None:
    if not kind.is_float:
        return constant(kind, text == "true" if text in ("true", "false") else int(text))
    if not text.startswith("0x"):
        return rounded(constant(kind, float(text)), kind)
    layout = {"f32": ">f", "f64": ">d"}.get(kind.element)  # infinities and long fractions are given as bits
    return constant(kind, struct.unpack(layout, bytes.fromhex(text[2:]))[0]) if layout else None


def _histogram(values: Values, source: Type, bins: int) -> Value:
    data, *mask = np.broadcast_arrays(*[whole_tile(value.held, source) for value in values])
    counted = (data >= 0) & (data < bins) & (mask[0] if mask else True)
    slots = (data + bins * np.arange(len(data))[:, None])[counted]
    counts = np.bincount(slots, minlength=bins * len(data)).reshape(-1, bins)
    return plain(counts, any(value.is_unknown for value in values))


def _libdevice(symbol: str, values: Values, kind: Type) -> Value | None:
    function = LIBDEVICE.get(symbol) or LIBDEVICE.get(symbol.removesuffix("f"))
    if function is None:
        return unknown(kind)
    result = combine(function, *values)
    return rounded(result, kind) if kind.is_float else to_integer(result)


def to_integer(value: Value) -> Value:
    """A lane that lost precision in a float stays wrong, even where this size happens to round well."""
    held, true = value.held.astype(np.int64), value.true.astype(np.int64)
    if value.blame is None:
        return plain(held, value.is_unknown)
    return blamed(held, true + ((held == true) & (value.blame > 0)), value.blame, value.is_unknown)
