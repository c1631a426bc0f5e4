"""What device IR expects of a GPU, as C++ over our own device library: intrinsics, atomics and PTX."""

import re

from truesize.check.launchers import ptx
from truesize.engine.cpu import ir

C_TYPES = {"void": "void", "i1": "bool", "ptr": "char*", "float": "float", "double": "double"}
C_TYPES |= {f"i{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)}
# By the name in the IR. The arguments are a, b, c and d, and \1 is the pattern's first group.
INTRINSICS = {
    r"llvm\.nvvm\.barrier\.cta\.sync\..*": "__syncthreads()",
    r"llvm\.nvvm\.barrier\.cta\.red\.popc\..*all": "__syncthreads_count(b)",
    r"llvm\.nvvm\.barrier\.cta\.red\.(and|or)\..*all": r"__syncthreads_\1(b)",
    r"llvm\.nvvm\.barrier0\.popc": "__syncthreads_count(a)",
    r"llvm\.nvvm\.barrier0\.(and|or)": r"__syncthreads_\1(a)",
    r"llvm\.nvvm\.bar\.warp\.sync": "__syncwarp(a)",
    r"llvm\.nvvm\.shfl\.sync\.(\w+)\.[if]32": r"shuffle(a, b, source_lane_\1(c, d).lane)",
    r"llvm\.nvvm\.shfl\.(\w+)\.[if]32": r"shuffle(~0u, a, source_lane_\1(b, c).lane)",
    r"llvm\.nvvm\.vote\.(\w+)\.sync": r"__\1_sync(a, b)",
    r"llvm\.nvvm\.vote\.(all|any|ballot)": r"__\1(a)",
    r"llvm\.nvvm\.activemask": "__activemask()",
    r"llvm\.nvvm\.match\.any\.sync\.i\d+": "__match_any_sync(a, b)",
    r"llvm\.nvvm\.match\.all\.sync\.i\d+p": "lanes_like(a, b, false) ? Result{0, false} : Result{a, true}",
    r"llvm\.nvvm\.redux\.sync\.(min|max)": r"__reduce_\1_sync(b, a)",
    r"llvm\.nvvm\.redux\.sync\.u?(\w+)": r"__reduce_\1_sync(b, unsigned(a))",
    r"llvm\.nvvm\.(membar\..*|nanosleep|cp\.async\.(commit|wait)\..*)": "void()",
    r"llvm\.nvvm\.cp\.async\.c[ag]\.shared\.global\.(\d+)": r"copy_padded(a, b, \1, \1)",
    r"llvm\.nvvm\.cp\.async\.c[ag]\.shared\.global\.(\d+)\.s": r"copy_padded(a, b, \1, c)",
    r"llvm\.nvvm\.isspacep\.(shared|local)": r"is_\1(a)",
    r"llvm\.nvvm\.isspacep\.global": "!is_shared(a) && !is_local(a)",
    r"llvm\.nvvm\.isspacep\.const": "false",
    r"llvm\.nvvm\.fns": "__fns(a, b, c)",
    r"llvm\.nvvm\.prmt": "permuted(a, b, c)",
    r"__nv_cvta_generic_to_shared_impl": "to_shared(uint64_t(a))",
    r"__nv_cvta_shared_to_generic_impl": "(char*)from_shared(a)",
    r"__nv_powif?": "pow(a, decltype(a)(b))",
    r"__nv_(isnan|isinf|signbit)[df]": r"\1(a)",
    r"__nv_(isfinited|finitef)": "isfinite(a)",
    r"__nv_nanf?": "NAN",
    r"__nv_rcp64h": "1 / a",
    r"__nv_float2half_rn": "Half::encode(a)",
    r"__nv_half2float": "Half::decode(uint16_t(a))",
    r"__nv_fast_(\w+)": r"__\1(...)",
    r"__nv_(\w+_r[nzud]|\w+_as_\w+|v\w+|\w*(brev|clz|ffs|popc|hadd|sad|mul|hiint|loint|perm|saturate)\w*)": (
        r"__\1(...)"
    ),
    r"__nv_(?!tex_surf|is_extended|cvta|associate)(\w+)": r"::\1(...)",
    r"vprintf": "0",
    r"__assertfail": "__builtin_trap()",
    r"(malloc|free)": r"\1(a)",
}
GRID_BARRIER = r"_ZNK18cooperative_groups\w*10grid_group(4sync|12barrier_wait|14barrier_arrive)\w*"
# atomicrmw's operations, by their names in PTX
ATOMICS = {"xchg": "exch", "uinc_wrap": "inc", "udec_wrap": "dec", "umin": "min", "umax": "max"}
ATOMICS |= {"fadd": "add", "fmin": "min", "fmax": "max"}


class Support:
    """Each method gives the name of a function with the given IR types, which does that job."""

    def __init__(self) -> None:
        self.unsupported: list[str] = []
        self.adapters: list[str] = []  # IR
        self._functions: list[str] = []  # C++
        self._names: dict[tuple[str, ...], str] = {}

    @property
    def source(self) -> str:
        return "namespace wb::ptx {\n" + "\n".join(self._functions) + "\n}"

    def intrinsic(self, name: str, result: str, parameters: list[str]) -> str:
        formula = None
        if register := re.fullmatch(r"llvm\.nvvm\.read\.ptx\.sreg\.(.*)", name):
            formula = ptx.special_register(register[1].replace("lanemask.", "lanemask_"))
        elif scoped := re.fullmatch(r"llvm\.nvvm\.atomic\.(\w+)\.gen\.[if]\..*", name):
            return self.atomic(scoped[1], result, parameters)
        elif match := next(filter(None, (re.fullmatch(pattern, name) for pattern in INTRINSICS)), None):
            arguments = [
                f"AnyPointer{{{n}}}" if kind == "ptr" else n
                for n, kind in zip("abcd", parameters, strict=False)
            ]
            formula = match.expand(INTRINSICS[match.re.pattern]).replace("...", ", ".join(arguments))
        body = f"return {formula};" if formula else self._stop(_in_words(name))
        return self._define(result, parameters, body, _in_words(name))

    def atomic(self, operation: str, result: str, parameters: list[str]) -> str:
        """Threads take turns, so a load and a store are enough."""
        kind = C_TYPES.get(parameters[1], "")
        if operation.startswith("u") or (kind.startswith("int") and operation not in ("min", "max")):
            kind = f"u{kind}"
        formula = (ptx.ATOMICS | {"sub": "a - b"}).get(ATOMICS.get(operation, operation))
        listed = "abc"[1 : len(parameters)]
        update = f"[]({', '.join(f'{kind} {n}' for n in 'a' + listed)}) -> {kind} {{ return {formula}; }}"
        old = f"Result{{decltype(b)(old), old == {kind}(b)}}" if result.startswith("{") else "old"
        body = (
            f"const {kind} old = *({kind}*)a; *({kind}*)a = {update}(old, {', '.join(listed)}); return {old};"
        )
        what = f"the atomic operation {operation} on {parameters[1]}"
        return self._define(result, parameters, body if formula else self._stop(what), what)

    def assembly(self, text: str, constraints: str, result: str, parameters: list[str]) -> str:
        outputs = [] if result == "void" else ir.split(result.strip("{}"))
        kinds = [_register_type(kind) for kind in outputs + parameters]
        lines = [f"{kind} r{i} = 0;" for i, kind in enumerate(kinds[: len(outputs)])]
        inputs = [part for part in constraints.split(",") if not part.startswith(("=", "~"))]
        if len(inputs) != len(parameters):  # an operand is in memory
            return self._define(result, parameters, self._stop("this inline PTX"), "this inline PTX")
        for i, constraint in enumerate(inputs):
            kind = kinds[len(outputs) + i]
            lines.append(f"{kind} r{len(outputs) + i} = {_parameter(i)};")
            if constraint.isdigit():  # read as well as written
                lines.append(f"r{constraint} = as<{kinds[int(constraint)]}>({_parameter(i)});")
        translator = ptx.Translator({f"${i}": kind for i, kind in enumerate(kinds)}, self._stop)
        lines.append("{" + translator.translate(text) + "}")
        values = ", ".join(f"({C_TYPES.get(kind)})r{i}" for i, kind in enumerate(outputs))
        lines.append(f"return {{{values}}};" if len(outputs) > 1 else f"return {values};")
        return self._define(result, parameters, "\n".join(lines), f"the inline PTX `{text.strip()[:40]}`")

    def _stop(self, what: str) -> str:
        if what not in self.unsupported:
            self.unsupported.append(what)
        return f"wb_unsupported({self.unsupported.index(what)});"

    def _define(self, result: str, parameters: list[str], body: str, what: str) -> str:
        key = (result, *parameters, body)
        if key in self._names:
            return self._names[key]
        name = self._names[key] = f"wb_gpu_{len(self._names)}"
        fields = ir.split(result.strip("{}"))
        head = (
            f"define internal {result} @{name}({', '.join(f'{k} %{i}' for i, k in enumerate(parameters))}) {{"
        )
        if not all(kind in C_TYPES for kind in fields + parameters):
            index = self._stop(what).removeprefix("wb_unsupported(").removesuffix(");")
            self.adapters.append(f"{head}\n  call void @wb_unsupported(i64 {index})\n  unreachable\n}}")
            return name
        declared = [f"{C_TYPES[kind]} {_parameter(i)}" for i, kind in enumerate(parameters)]
        if not result.startswith("{"):
            self._functions.append(f'extern "C" {C_TYPES[result]} {name}({", ".join(declared)}) {{ {body} }}')
            return name
        # The CPU's rules for returning a struct differ, so it goes through memory.
        members = " ".join(f"{C_TYPES[kind]} field{i};" for i, kind in enumerate(fields))
        self._functions.append(
            f'extern "C" void {name}_into({", ".join([*declared, "void* into"])}) {{ '
            f"struct Result {{ {members} }}; *(Result*)into = [&]() -> Result {{ {body} }}(); }}"
        )
        into, value = f"%{len(parameters) + 1}", f"%{len(parameters) + 2}"
        passed = ", ".join([*(f"{kind} %{i}" for i, kind in enumerate(parameters)), f"ptr {into}"])
        self.adapters.append(
            f"{head}\n  {into} = alloca {result}, align 8\n  call void @{name}_into({passed})\n"
            f"  {value} = load {result}, ptr {into}, align 8\n  ret {result} {value}\n}}"
        )
        return name


def _parameter(index: int) -> str:
    return "abcd"[index] if index < 4 else f"argument{index}"


def _register_type(kind: str) -> str:
    """Unsigned, so that a narrow register is not read with a sign."""
    return C_TYPES.get(kind, "int").replace("int", "uint")


def _in_words(name: str) -> str:
    if "wmma" in name or ".mma." in name:
        return f"tensor cores ({name.removeprefix('llvm.nvvm.')})"
    if re.fullmatch(GRID_BARRIER, name):
        return "a barrier for the whole grid (grid.sync)"
    if "tex_surf" in name:
        return "textures and surfaces"
    return f"the GPU's `{name.removeprefix('llvm.nvvm.')}`"
