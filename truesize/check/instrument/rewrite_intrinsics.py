"""The tag of a call's result, for the intrinsics whose own code would lose it."""

import re

from truesize.check.instrument import roles
from truesize.check.instrument.dataflow import SMALL_FLOAT
from truesize.check.instrument.emitter import BITS, FLOAT_DIGITS, Emitter, Instruction
from truesize.check.instrument.hooks import HASHING, PLAIN, SIGNED, UNSIGNED
from truesize.check.instrument.rewrite_numbers import BFLOAT16_DIGITS, as_double

# The start of an intrinsic's symbol, from our headers, NVIDIA's, or LLVM itself.
INTRINSIC = r'(?:"?gpu\.)?(?:_ZL?\d+__|llvm\.)'
PRODUCT_24 = re.compile(rf"{INTRINSIC}(u?)mul24")
SATURATING = re.compile(rf"{INTRINSIC}(?:float|double)2(u?)(?:int|ll)_r")
ON_BITS = re.compile(
    rf"{INTRINSIC}(?:popc|clz|ffs|fns|brev|byte_perm|funnelshift|u?mul(?:64)?hi|u?sad|dp[24]a|(?:nv_)?bswap"
    r"|ctpop|ctlz|cttz|bitreverse|fsh[lr])"
)


def result_tag(
    code: Emitter, callee: str, it: Instruction, args: list[tuple[str, str]], tag: str | None
) -> str:
    """`tag` is the one that the callee gave, if it is instrumented."""
    if (small := SMALL_FLOAT.match(callee)) and args:
        kind, value = args[0]
        digits = int(small[1]) + 1
        if small[2] == "decode" or digits < BFLOAT16_DIGITS:
            return code.merged([value])
        return code.hook(
            "i64", "to_smaller_float", digits, as_double(code, kind, value), code.merged([value]), code.place
        )
    if not code.quiet and it.name:
        if product := PRODUCT_24.match(callee):
            flags = (UNSIGNED if product[1] else SIGNED) | roles.by_history(code, it.name)
            operands = (*code.tagged(*args[0]), *code.tagged(*args[1]))
            return code.hook("i64", "product24", flags, *operands, tag or PLAIN, code.place)
        if conversion := SATURATING.match(callee):
            kind, value = args[0]
            to = "i64" if "ll_r" in conversion[0] else "i32"
            flags = HASHING | (UNSIGNED if conversion[1] else SIGNED)
            arguments = (as_double(code, kind, value), code.merged([value]), code.wide(to, it.name))
            return code.hook("i64", "from_float", flags, BITS[to], *arguments, code.place)
        if ON_BITS.match(callee):
            tag = tag or PLAIN
            for kind, value in args:
                if kind in BITS:
                    tag = code.hook("i64", "operand", BITS[kind], *code.tagged(kind, value), tag, code.place)
    if tag:
        return tag
    floats = code.merged([value for kind, value in args if kind in FLOAT_DIGITS])  # floorf and its kin
    return code.unless_unknown(floats, [value for kind, value in args if kind in BITS])
