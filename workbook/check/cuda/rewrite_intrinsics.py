"""The tag of a call's result, for the intrinsics whose own code would lose it."""

from workbook.check.cuda.emitter import FLOAT_DIGITS, Emitter, Instruction


def result_tag(
    code: Emitter, callee: str, it: Instruction, args: list[tuple[str, str]], tag: str | None
) -> str:
    """`tag` is the one that the callee gave, if it is instrumented."""
    return tag or code.merged([value for kind, value in args if kind in FLOAT_DIGITS])  # floorf and its kin
