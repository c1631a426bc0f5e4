"""Turn a kernel's IR for the GPU into IR for this CPU, keeping only what the kernel reaches."""

import re

from truesize.check.launchers.support import GRID_BARRIER, Support
from truesize.engine.cpu import ir, symbols
from truesize.engine.cpu.symbols import Symbols
from truesize.errors import InputError

BUILT_INS = {
    "threadIdx": "_ZL9threadIdx",
    "blockIdx": "_ZL8blockIdx",
    "blockDim": "_ZL8blockDim",
    "gridDim": "_ZL7gridDim",
}
BUILT_IN_READ = re.compile(r"call [\w ]*@_ZN\d+__cuda_builtin_(\w+)_t17__fetch_builtin_([xyz])Ev\(\)")
# Their bodies only change the address space, which for us takes real work.
CHANGE_THE_SPACE = r"__nv_cvta_(generic_to_shared|shared_to_generic)_impl"
REPLACED = re.compile(f"{CHANGE_THE_SPACE}|{GRID_BARRIER}")
GPU_ONLY = re.compile(
    r" addrspace\(\d+\)| ptx_kernel| #\d+\b(?=$|[ ,])|,? comdat(\([^()]*\))?| externally_initialized"
    r"| \"nvvm\.\w+\"(=\"[^\"]*\")?",
    re.M,
)
LINKAGE = (
    r"(?:(?:private|internal|linkonce_odr|weak_odr|weak|available_externally|dso_local|hidden|protected) )*"
)
ASSEMBLY = re.compile(r'call (.*?) asm [\w ]*"([^"]*)", "([^"]*)"\((.*)\)$')
ATOMIC = re.compile(
    r"(?:atomicrmw (?:volatile )?(\w+)|cmpxchg(?: weak| volatile)*) (.*?)"
    r'( syncscope\(".*"\))?( [a-z_]+)+, align \d+$'
)


def renamed(name: str) -> str:
    """The module joins one built on our own headers, which has many of the same names."""
    return f'"gpu.{name.strip(chr(34))}"'


class Retargeted:
    def __init__(self, device: Symbols, roots: list[str]) -> None:
        self.device, self.support = device, Support()
        self.reached = device.reached_from(roots)
        self._names = {name: self._new_name(name) for name in self.reached}
        self.has_dynamic_shared = "wb_dynamic_shared" in self._names.values()
        self.parts = {
            self._names[name]: self._part(name)
            for name in self.reached
            if self._names[name] == renamed(name) or (name.startswith("llvm.") and self._names[name] == name)
        }

    @property
    def types(self) -> str:
        return self.localised(
            "\n".join(f"{name} = type {fields}" for name, fields in self.device.types.items())
        )

    def _new_name(self, name: str) -> str:
        head = GPU_ONLY.sub("", self.device.head(name))
        if (self.device.is_defined(name) and not REPLACED.fullmatch(name)) or name in BUILT_INS:
            return renamed(name)
        if "addrspace(3)" in self.device.head(name):
            return "wb_dynamic_shared"
        if not self.device.is_function(name):
            raise InputError(
                f"The kernel uses `{name}`, which another file defines. Check a file that has both."
            )
        if name.startswith("llvm.") and not name.startswith("llvm.nvvm."):
            return re.sub(r"\.p[1-9]", ".p0", name)
        result = re.findall(r"({.*}|<.*>|\S+) @", head)[0]
        return self.support.intrinsic(name, result, [ir.typed(each)[0] for each in symbols.parameters(head)])

    def localised(self, text: str) -> str:
        def rename(match: re.Match[str]) -> str:
            if match[1]:
                return "@" + self._names.get(match[1], match[1])
            return "%" + renamed(match[2]) if match[2] else match[0]

        text = re.sub(rf'\bc"[^"]*"|asm [\w ]*"[^"]*"|@({ir.NAME})|%(?!\d)({ir.NAME})', rename, text)
        text = re.sub(
            r"addrspacecast \((ptr addrspace\(\d+\) [^()]*) to ptr\)",
            lambda m: ir.typed(GPU_ONLY.sub("", m[1]))[1],
            text,
        )
        return GPU_ONLY.sub("", text).replace("addrspacecast ", "bitcast ")

    def _part(self, name: str) -> str:
        text = self.localised(BUILT_IN_READ.sub(_read_built_in, self.device.parts[name]))
        if name in BUILT_INS:
            return f"@{renamed(name)} = internal global i8 0"
        if not self.device.is_function(name):
            linkage = "" if name == "wb_signature" else "internal "
            text = re.sub(rf" = {LINKAGE}", f" = {linkage}", text, count=1)
            is_written = "externally_initialized" in self.device.head(name)  # by cudaMemcpyToSymbol
            text = text.replace(" constant ", " global ", 1) if is_written else text
            return re.sub(r"\b(undef|poison)\b", "zeroinitializer", text)
        text = re.sub(rf"^define {LINKAGE}", "define internal ", ir.without_orderings(text))
        return "\n".join(self._line(line) for line in text.split("\n") if not line.startswith("  fence "))

    def _line(self, line: str) -> str:
        if not re.search(r" asm |atomicrmw|cmpxchg", line):
            return line
        code = ir.without_metadata(line)
        if found := ASSEMBLY.search(code):
            result, operands = ir.ATTRIBUTES.sub("", found[1]), found[4]
            kinds = [ir.typed(operand)[0] for operand in ir.split(operands)]
            helper = self.support.assembly(ir.unescaped(found[2]), found[3], result, kinds)
            operands = re.sub(r" elementtype\([^()]*\)", "", operands)
        elif found := ATOMIC.search(code):
            operands = found[2]
            kinds = [ir.typed(operand)[0] for operand in ir.split(operands)]
            result = kinds[1] if found[1] else f"{{ {kinds[1]}, i1 }}"
            helper = self.support.atomic(found[1] or "cas", result, kinds)
        else:
            return line
        place = f", !dbg {ir.debug_node(line)}" if ir.debug_node(line) else ""
        return f"{code[: found.start()]}call {result} @{helper}({operands}){place}"


def _read_built_in(match: re.Match[str]) -> str:
    return f"load i32, ptr getelementptr (i32, ptr @{BUILT_INS[match[1]]}, i64 {'xyz'.index(match[2])})"
