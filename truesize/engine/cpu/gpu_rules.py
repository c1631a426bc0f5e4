"""Changes to LLVM's textual IR, before it is optimised, where C++ on a CPU would differ from CUDA.

No compiler flag asks for these. Each swaps an instruction for a call, or puts a call before it.
"""

import itertools
import re
import zlib
from collections.abc import Collection, Iterator

from truesize.engine.cpu import hooks
from truesize.engine.cpu.ir import NAME
from truesize.engine.cpu.symbols import Symbols

VARIABLE = re.compile(rf"^@({NAME}) = ([\w ]*?)\b(global|constant|alias) (.*)", re.M)
SHARED_SECTION = ', section "__DATA,wb_shared"'  # how wb/run.h marks a __shared__ variable
SHARED_MARGIN_BYTES = 4096
USES_DYNAMIC_SHARED = "wb_uses_dynamic_shared"
OUR_VARIABLE = re.compile(r"_ZZ?N2wb|_ZL\d+(threadIdx|blockIdx|blockDim|gridDim)$|wb_|llvm\.")
ZERO = r"(?:zeroinitializer|0|0\.0+e\+00|null)"
CALL_PATH = "_ZN2wb9call_pathEv"
GLOBALS_SUFFIX = ".wb_global_" + "0" * 16  # the zeros become a Code's globals_id when it is linked

# PTX clamps a shift's count to the width. x86 and arm64 take it modulo the width.
SHIFT = """
define internal {type} @wb.{op}.{type}({type} %value, {type} %count) alwaysinline {{
  %fits = icmp ult {type} %count, {bits}
  %shifted = {op} {type} %value, %count
  %sign = ashr {type} %value, {top}
  %result = select i1 %fits, {type} %shifted, {type} {all_out}
  ret {type} %result
}}"""

# A cast saturates at 32 or 64 bits, and a narrower type takes the low bits of that.
CAST = """
define internal i{bits} @wb.{op}.i{bits}.f{width}({float} %value) alwaysinline {{
  %saturated = call i{wide} @llvm.{op}.sat.i{wide}.f{width}({float} %value)
  %is_nan = fcmp uno {float} %value, 0.0
  %wide = select i1 %is_nan, i{wide} {nan}, i{wide} %saturated
  %result = {narrow} i{wide} %wide to i{bits}
  ret i{bits} %result
}}"""


def for_kernel(module: str, unset_constants: Collection[str]) -> str:
    symbols = Symbols(module)
    used = set(symbols.reached_from([symbols.kernel]))
    helpers: set[str] = set()
    steps = itertools.count()
    askers = _callers_of(CALL_PATH, symbols, used)

    def rewrite(function: re.Match[str]) -> str:
        if function[1] not in used:
            return function[0]
        text = _saturating_casts(_clamped_shifts(function[0], helpers), helpers)
        return _with_call_path(_in_lockstep(_aligned_vectors(text), steps), askers)

    module = "\n".join([Symbols.replace_parts(with_common_globals(module), rewrite), *sorted(helpers)])
    module = hooks.with_hooked_copy(module, _spaces(module, used, unset_constants))
    return _with_shared_table(module, used)


def _spaces(module: str, used: set[str], unset_constants: Collection[str]) -> dict[str, int]:
    """The kind of memory that each of the kernel's variables is in."""
    spaces = {}
    for name, _, kind, rest in VARIABLE.findall(module):
        original = name.strip('"').removesuffix(GLOBALS_SUFFIX)
        if kind != "global" or not {name, original, f'"{original}"'} & used:
            continue
        if SHARED_SECTION in rest or original.endswith("wb_dynamic_shared"):
            spaces[name] = hooks.SHARED
        elif GLOBALS_SUFFIX in name:
            is_unset = re.search(f" {ZERO},", rest) and hooks.plain_name(name) in unset_constants
            spaces[name] = hooks.CONSTANT if is_unset else hooks.DEVICE
        elif original.startswith("_ZZN2wb"):
            spaces[name] = hooks.OWN
    return spaces


def with_common_globals(module: str) -> str:
    """Let every library built from one cell use the same global variables.

    Each function, kernel and core has a library of its own. As weak symbols, the first one loaded serves all.
    """
    names = set()

    def weaken(variable: re.Match[str]) -> str:
        name, linkage, kind, rest = variable.groups()
        if kind != "global" or re.search("extern|private|thread_local", linkage):
            return variable[0]
        if OUR_VARIABLE.match(name) or SHARED_SECTION in rest:
            return variable[0]
        names.add(name)
        return f"@{name} = weak global " + re.sub(r", comdat(\([^()]*\))?", "", rest)

    module = VARIABLE.sub(weaken, module)
    if not names:
        return module
    # Only the first library may run the variables' constructors.
    constructors = re.compile(r"^(define internal void @_GLOBAL__sub_I_\w+\(\).*\{\n)", re.M)
    module, has_constructors = constructors.subn(
        r"\1first:\n  %again = atomicrmw xchg ptr @constructed.once, i8 1 monotonic\n"
        r"  %skip = trunc i8 %again to i1\n  br i1 %skip, label %done, label %0\ndone:\n  ret void\n0:\n",
        module,
    )
    if has_constructors:
        module += "\n@constructed.once = weak global i8 0\n"
        names.add("constructed.once")

    def renamed(use: re.Match[str]) -> str:
        return '@"' + use[1].strip('"') + GLOBALS_SUFFIX + '"' if use[1] in names else use[0]

    return re.sub(rf'\bc"[^"\n]*"|@({NAME})', renamed, module)  # c"..." is the text of a string


def _clamped_shifts(function: str, helpers: set[str]) -> str:
    def call(shift: re.Match[str]) -> str:
        op, bits, value, count = shift.groups()
        kind, all_out = f"i{bits}", "%sign" if op == "ashr" else "0"
        helpers.add(SHIFT.format(op=op, type=kind, bits=bits, top=int(bits) - 1, all_out=all_out))
        return f"= call {kind} @wb.{op}.{kind}({kind} {value}, {kind} {count})"

    return re.sub(r"= (shl|lshr|ashr) (?:nuw |nsw )*i(32|64) (%\d+|-?\d+), (%\d+)", call, function)


def _saturating_casts(function: str, helpers: set[str]) -> str:
    def call(cast: re.Match[str]) -> str:
        op, bits, width = cast[1], int(cast[2]), int(cast[3])
        wide = max(bits, 32)
        nan = -(2 ** (wide - 1)) if 64 in (wide, width) else 0
        kind, narrow = "float" if width == 32 else "double", "trunc" if bits < wide else "bitcast"
        helpers.add(CAST.format(op=op, bits=bits, wide=wide, width=width, float=kind, nan=nan, narrow=narrow))
        return f"@wb.{op}.i{bits}.f{width}("

    # lround and lrint are a rounding and then a cast.
    function = re.sub(
        r"  (%(\d+)) = call i64 @llvm\.ll?(round|rint)\.i64\.(f\d+)\((\w+) (.*?)\)",
        r"  %rounded\2 = call \5 @llvm.\3.\4(\5 \6)\n  \1 = call i64 @llvm.fptosi.sat.i64.\4(\5 %rounded\2)",
        function,
    )
    return re.sub(r"@llvm\.(fpto[su]i)\.sat\.i(8|16|32|64)\.f(32|64)\(", call, function)


def _locals(function: str) -> set[str]:
    return set(re.findall(r"(%\d+) = alloca", function))


def _aligned_vectors(function: str) -> str:
    """A GPU moves a float4 in one access, and faults unless its address is a multiple of 16."""
    local = _locals(function)

    def checked(copy: re.Match[str]) -> str:
        pointers = re.findall(rf"ptr align {copy[1]} (%\d+)", copy[0])
        checks = [
            f"  call void @wb_check_aligned(ptr {at}, i64 {copy[1]})\n" for at in pointers if at not in local
        ]
        return "".join(checks) + copy[0]

    return re.sub(r"^  call void @llvm\.memcpy.*, i64 (4|8|16), i1 .*", checked, function, flags=re.M)


def _in_lockstep(function: str, steps: Iterator[int]) -> str:
    """Keep the lanes of a warp together at each volatile access, as older code counts on.

    A loop that holds one gets a step at its end too, or a lane with nothing to do would get a turn ahead.
    """
    if " volatile " not in function:
        return function
    local = _locals(function)
    lines: list[str] = []
    labels: dict[str, int] = {}
    last_step = -1
    for line in function.split("\n"):
        if label := re.match(r"(\d+):", line):
            labels[label[1]] = len(lines)
        access = re.match(r"  (?:%\d+ = load|store) volatile .*, ptr (.*), align", line)
        is_shared_access = access and access[1] not in local and not access[1].startswith("@_ZN2wb")
        loop_tops = re.findall(r"label %(\d+)", line) if line.startswith("  br ") else []
        if is_shared_access or any(labels.get(top, last_step) < last_step for top in loop_tops):
            last_step = len(lines)
            lines.append(f"  call void @wb_step(i32 {next(steps)})")
        lines.append(line)
    return "\n".join(lines)


def _callers_of(name: str, symbols: Symbols, used: set[str]) -> set[str]:
    """The functions that lead to this one, directly or not."""
    return {each for each in used if name in symbols.reached_from([each])} - {name} if name in used else set()


def _with_call_path(function: str, askers: set[str]) -> str:
    """A GPU inlines a helper into both sides of a branch, so `__activemask` in it sees only one side."""

    def between_turns(call: re.Match[str]) -> str:
        if call[1] not in askers:
            return call[0]
        by = zlib.crc32(f"{call.start()} {function}".encode()) >> 1
        return f"  call void @wb_turn_path(i32 {by})\n{call[0]}\n  call void @wb_turn_path(i32 {-by})"

    return (
        re.sub(rf"^  (?:%\d+ = )?call [^@\n]*@({NAME})\(.*", between_turns, function, flags=re.M)
        if askers
        else function
    )


def _with_shared_table(module: str, used: set[str]) -> str:
    """List the kernel's shared variables for wb/run.h, and give each a margin that shows an overrun."""
    rows = []

    def with_margin(variable: re.Match[str]) -> str:
        name, _, _, rest = variable.groups()
        parts = re.fullmatch(rf"(.*) {ZERO}{SHARED_SECTION}.*, align (\d+).*", rest)
        if not parts or name not in used:
            return variable[0]
        kind = parts[1]
        size = f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)"
        rows.append(f"{{ptr, i64, i64}} {{ptr @{name}, i64 {size}, i64 {SHARED_MARGIN_BYTES}}}")
        padded = f"<{{{kind}, [{SHARED_MARGIN_BYTES} x i8]}}>"
        return f"@{name} = internal global {padded} zeroinitializer, align {max(int(parts[2]), 16)}"

    module = VARIABLE.sub(with_margin, module)
    if any(name.strip('"').endswith("wb_dynamic_shared") for name in used):
        rows.append("{ptr, i64, i64} {ptr @wb_dynamic_shared, i64 0, i64 0}")
        module += f"\n@{USES_DYNAMIC_SHARED} = constant i8 1\n"
    rows.append("{ptr, i64, i64} zeroinitializer")
    table = f"@wb_shared_arrays = internal constant [{len(rows)} x {{ptr, i64, i64}}] [{', '.join(rows)}]"
    return re.sub(r"^@wb_shared_arrays = .*", lambda _: table, module, flags=re.M)
