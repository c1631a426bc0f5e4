"""Add to a kernel's IR a second copy of it, which tells include/look/look.h all that it does.

The copy is not optimised, so it adds little to a compile. Beside each value it computes that value's mark.
"""

import functools
import itertools
import os
import re
import zlib
from collections.abc import Collection

from truesize.engine import unit
from truesize.engine.cpu import ir
from truesize.engine.cpu.ir import NAME
from truesize.engine.cpu.symbols import Symbols, parameters, passed_by_value
from truesize.engine.worker.child import demangled

OWN, SHARED, CONSTANT, DEVICE = range(4)  # look::Space
VOLATILE, ATOMIC, PEEK = 1, 2, 4  # look::How
LINE_BITS = 20
MARKED_ARGUMENTS = 64
FRAME_BYTES_LIMIT = 200_000  # unoptimised, a function keeps every array that it declares

# The look has its own form of each of these, which takes the site first.
REPLACED = {
    "_ZN2wb10block_waitEb": "block_wait",
    "_ZN2wb9warp_waitEj": "warp_wait",
    "_ZN2wb9next_sideEv": "next_side",
    "_ZN2wb10side_shownEj": "side_shown",
    "_ZN2wb9call_pathEv": "call_path",
    "_ZN2wb5fenceEv": "fence",
    "_Z19__threadfence_blockv": "fence_block",
    "wb_step": "step",
}
ABSENT_LANE = "_ZN2wb11absent_laneEj"
LEFT_OUT = ("printf", "puts", "putchar", "wb_check_aligned", "wb_turn_path")
DECLARATIONS = """
declare void @wb_look_cut()
declare void @wb_look_ticket()
declare void @wb_look_lend(ptr)
declare void @wb_look_branch(i64, i64)
declare i64 @wb_look_absent(i64, i32)
declare i64 @wb_look_read(ptr, i64, i64, i32)
declare void @wb_look_write(ptr, ptr, i64, i64, i32, i64, i64)
declare void @wb_look_copy(ptr, ptr, i64, i64, i32, i64, i64)
declare void @wb_look_fill(ptr, i8 signext, i64, i64, i64, i64)
declare i32 @wb_look_block_wait(i64, i1 zeroext)
declare i32 @wb_look_warp_wait(i64, i32)
declare i32 @wb_look_next_side(i64)
declare i32 @wb_look_side_shown(i64, i32)
declare i32 @wb_look_call_path(i64)
declare void @wb_look_fence(i64)
declare void @wb_look_fence_block(i64)
declare void @wb_look_step(i64, i32)
@wb_look_site = external hidden global i64
@wb_look_result = external hidden global i64
@wb_look_marks = external hidden global i64
@wb_look_threadIdx = external hidden global i32
@wb_look_blockIdx = external hidden global i32
@wb_look_blockDim = external hidden global i32
@wb_look_gridDim = external hidden global i32
"""
BUILT_IN = re.compile(r"@_ZL\d(threadIdx|blockIdx|blockDim|gridDim)\b")
VALUE = re.compile(r"%(?:\d+|rounded\d+)\b")
CALL = re.compile(rf"(?:tail |musttail )?call (.*?)([@%]{NAME})\((.*)\)[^()]*$")


def with_hooked_copy(module: str, spaces: dict[str, int]) -> str:
    """`spaces` has the kind of each variable that can change, or that nothing has set."""
    program = Program(module)
    copies = [Copy(program, name).text() for name in program.functions]
    rows = []
    for name, space in spaces.items():
        is_dynamic = name.strip('"').endswith("wb_dynamic_shared")
        size = 0 if is_dynamic else program.size(program.symbols.variable_type(name))
        label = program.string("" if is_dynamic else plain_name(name))
        rows.append(f"{{ptr, i64, i64, ptr}} {{ptr @{name}, i64 {size}, i64 {space}, ptr {label}}}")
    rows.append("{ptr, i64, i64, ptr} zeroinitializer")
    files = [f"ptr {program.string(name)}" for name in program.files]
    tables = [
        f"@wb_variables = hidden constant [{len(rows)} x {{ptr, i64, i64, ptr}}] [{', '.join(rows)}]",
        f"@wb_files = hidden constant [{len(files)} x ptr] [{', '.join(files)}]",
        f"@wb_hooked_kernel = hidden constant ptr {_copy_of(program.symbols.kernel)}",
    ]
    # Without its version, LLVM drops the debug data, which has now served.
    module = re.sub(r" !dbg !\d+", "", module.replace(", !dbg !", " !dbg !"))
    module = module.replace('!"Debug Info Version"', '!"unused"')
    return "\n".join([module, DECLARATIONS, *copies, program.finder(), *tables, *program.strings, ""])


def plain_name(symbol: str) -> str:
    """A variable's name in the source."""
    return demangled(symbol.strip('"').split(".")[0]).split("::")[-1]


def _copy_of(name: str) -> str:
    return '@"' + name.strip('"') + '.hooked"'


class Program:
    """What the copies of a kernel's functions have in common."""

    def __init__(self, module: str) -> None:
        self.symbols, self.debug = Symbols(module), ir.DebugInfo(module)
        reached = self.symbols.reached_from(
            [self.symbols.kernel], without=[*REPLACED, ABSENT_LANE, *LEFT_OUT]
        )
        defined = set(self.symbols.functions)
        self.functions = [name for name in reached if name in defined and not name.startswith("wb.")]
        self.files = [""]  # the cell itself needs no name
        self.strings: list[str] = []
        self.has_indirect_calls = False
        self.size = functools.cache(self._size)

    def _size(self, kind: str) -> int:
        return 16 if kind in ("x86_fp80", "fp128") else self.symbols.layout(kind)[0]

    def place(self, node: str) -> int:
        file = self.debug.file(node)
        name = os.path.basename(file) if unit.COPIES in file else ""
        if name not in self.files:
            self.files.append(name)
        return self.files.index(name) << LINE_BITS | self.debug.number(node, "line") % 2**LINE_BITS

    def string(self, text: str) -> str:
        name, data = f"@wb.text.{len(self.strings)}", text.encode(errors="replace") + b"\0"
        escaped = "".join(f"\\{byte:02X}" for byte in data)
        self.strings.append(f'{name} = private constant [{len(data)} x i8] c"{escaped}"')
        return name

    def finder(self) -> str:
        """A function that gives the copy of a function that is called through a pointer."""
        lines, found = ["define internal ptr @wb.copy_of(ptr %called) noinline optnone {"], "@wb_look_cut"
        for i, name in enumerate(self.functions if self.has_indirect_calls else []):
            lines.append(f"  %is{i} = icmp eq ptr %called, @{name}")
            lines.append(f"  %found{i} = select i1 %is{i}, ptr {_copy_of(name)}, ptr {found}")
            found = f"%found{i}"
        return "\n".join([*lines, f"  ret ptr {found}", "}"])


class Copy:
    """One function, with its hooks.

    A function of ours counts as the reader's line that called it. Its branches only mark what it gives back.
    """

    def __init__(self, program: Program, name: str) -> None:
        self.program, self.name = program, name
        self.head, *self.body, _ = BUILT_IN.sub(r"@wb_look_\1", program.symbols.parts[name]).split("\n")
        node = ir.debug_node(self.head)
        self.is_ours = not node or program.debug.file(node).startswith("/")
        self.is_atomic = name.startswith(("_ZN2wb6update", "_ZNK2wb6Atomic"))
        self.lines: list[str] = []
        self.marks: dict[str, str] = {}  # a value that is missing has none
        self.labels: set[str] = set()
        self.numbers = itertools.count()
        self.node, self.position = node, 0
        self.simple = self._simple_variables()
        self.used = set(re.findall(r"(%\d+)\b(?! =)", "\n".join(self.body)))
        checked = (
            i for i, line in enumerate(self.body) if re.search(r"call .*atomic(CAS|Max|Min|Or|And)", line)
        )
        self.last_checking_atomic = max(checked, default=-1)

    def _simple_variables(self) -> Collection[str]:
        """Local variables whose address goes nowhere. Their marks can be local variables too."""
        text = "\n".join(self.body)
        elsewhere = re.sub(r"%\d+ = alloca|, ptr %\d+, align \d+", "", text)
        return dict.fromkeys(set(re.findall(r"(%\d+) = alloca", text)) - set(VALUE.findall(elsewhere)))

    @functools.cached_property
    def deciding(self) -> set[str]:
        """The values that a branch of this function depends on."""
        sources: dict[str, list[str]] = {"br": []}
        for line in self.body:
            values = VALUE.findall(line.split("label ")[0])
            if line.startswith("  br "):
                sources["br"] += values
            elif line.startswith("  store ") and values:
                sources.setdefault(values[-1], []).extend(values[:-1] if values[-1] in self.simple else [])
            elif line.startswith("  %"):
                sources.setdefault(values[0], []).extend(values[1:])
        found = list(sources["br"])
        for value in found:
            found += sources.pop(value, [])
        return set(found)

    def text(self) -> str:
        declared = parameters(self.head)
        result = re.sub(
            r"\b(internal|linkonce_odr|weak_odr|weak|available_externally|dso_local|hidden|protected) ",
            "",
            self.head[7 : self.head.index("@")],
        )
        self.lines += ["  %wb.stored = alloca [32 x i8]", "  %wb.branches = alloca i64"]
        self.lines += [f"  %wb.of{variable[1:]} = alloca i64" for variable in sorted(self.simple)]
        self.lines += ["  store i64 0, ptr %wb.branches", "  %wb.caller = load i64, ptr @wb_look_site"]
        self.lines += [f"  store i64 0, ptr %wb.of{variable[1:]}" for variable in sorted(self.simple)]
        self.path = self.emit(f"and i64 %wb.caller, {-(2**32)}")
        for i, parameter in enumerate(declared[:MARKED_ARGUMENTS]):
            self.marks[parameter.split()[-1]] = self.emit(f"load i64, ptr {_argument_mark(i)}")
        if self.name.startswith("_ZN2wb6Atomic"):  # a cuda::atomic is its own fence
            self.hook("fence", "i64 0")
        for position, line in enumerate(self.body):
            self.position, self.node = position, ir.debug_node(line) or self.node
            self.instruction(ir.without_metadata(line))
        head = f"define internal {result}{_copy_of(self.name)}({', '.join(declared)}) noinline optnone {{"
        kinds = [ir.typed(line.split(" = alloca ")[1])[0] for line in self.body if " = alloca " in line]
        if sum(map(self.program.size, kinds)) > FRAME_BYTES_LIMIT:
            self.lines = ["  call void @wb_look_cut()", "  unreachable"]
        return "\n".join([head, *self.lines, "}"])

    def emit(self, instruction: str) -> str:
        name = f"%wb.{next(self.numbers)}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def hook(self, name: str, *args: str) -> None:
        self.lines.append(f"  call void @wb_look_{name}({', '.join(args)})")

    def site(self) -> str:
        if self.is_ours:
            return "i64 %wb.caller"
        salt = zlib.crc32(f"{self.name} {self.position}".encode()) >> 1
        return "i64 " + self.emit(f"add i64 {self.path}, {salt << 32 | self.program.place(self.node)}")

    def mark(self, text: str, *others: str) -> str:
        """The marks of all the values in this text, and these others, joined."""
        marks = [self.marks.get(value, "0") for value in VALUE.findall(text)]
        marks = [mark for mark in dict.fromkeys([*marks, *others]) if mark != "0"]
        return functools.reduce(lambda a, b: self.emit(f"or i64 {a}, {b}"), marks) if marks else "0"

    def branches(self) -> str:
        return self.emit("load i64, ptr %wb.branches") if self.is_ours else "0"

    def add_to_branches(self, mark: str) -> None:
        if mark != "0":
            self.lines.append(f"  store i64 {self.mark('', mark, self.branches())}, ptr %wb.branches")

    def instruction(self, line: str) -> None:
        if label := re.match(r"(\d+):", line):
            self.labels.add(f"%{label[1]}")
        parts = re.match(r"  (?:(%\w+) = )?((\w+).*)", line)
        if not parts:
            self.lines.append(line)
            return
        result, text, operation = parts.groups()
        mark = "0"
        if operation in ("load", "store", "atomicrmw", "cmpxchg"):
            mark = self.access(operation, text)
        elif (call := CALL.match(text)) and " asm " not in call[1] + " ":
            self.marks[result] = self.call(result, line, call)
            return
        elif operation in ("br", "switch"):
            self.branch(text)
        elif operation == "ret":
            self.lines.append(f"  store i64 {self.mark(text, self.branches())}, ptr @wb_look_result")
        elif operation == "fence":
            self.hook("fence", "i64 0")
        elif operation == "unreachable":
            self.hook("cut")
        elif operation == "phi":
            pairs = re.findall(r"\[ (.*?), (%\w+) \]", text)
            mark = self.emit("phi i64 " + ", ".join(f"[{self.marks.get(v, '0')}, {at}]" for v, at in pairs))
        elif operation != "alloca":
            mark = self.mark(text)
        self.marks[result] = mark
        self.lines.append(line)

    def branch(self, text: str) -> None:
        condition, *targets = text.split("label ")
        goes_back = any(target.strip(", [") in self.labels for target in targets)
        if self.is_ours:
            self.add_to_branches(self.mark(condition))
        if not self.is_ours and VALUE.search(condition):
            self.hook("branch", f"i64 {self.mark(condition)}", self.site())
        elif goes_back:
            self.hook("branch", "i64 0", "i64 0")

    def access(self, operation: str, text: str) -> str:
        """Gives the mark of what is read."""
        words = re.match(r"\w+ ((?:atomic |volatile |weak )*)(?:\w+ (?=ptr .*, .*, ))?", text)
        assert words
        is_update = operation in ("atomicrmw", "cmpxchg")
        first, second = ir.split(text[words.end() if is_update else words.end(1) :])[:2]
        value, address = (second, first) if is_update else (first, second)
        address = re.sub(r"( syncscope\S*)? (unordered|monotonic|acquire|release|seq_cst)$", "", address)
        pointer, kind = address.removeprefix("ptr "), ir.typed(value)[0]
        if pointer in self.simple and not is_update:
            if operation == "load":
                return self.emit(f"load i64, ptr %wb.of{pointer[1:]}")
            self.lines.append(f"  store i64 {self.mark(value)}, ptr %wb.of{pointer[1:]}")
            return "0"
        if re.search(r"@(wb_look_|_ZN2wb)", pointer):
            return "0"
        how = VOLATILE if "volatile" in words[1] else 0
        if is_update or "atomic" in words[1] or self.is_atomic:
            how = ATOMIC
        if is_update or "atomic" in words[1]:
            self.hook("fence", "i64 0")
        size, site, mark = self.program.size(kind), self.site(), "0"
        if operation != "store":
            is_poll = how == VOLATILE and self.body[self.position].split()[0] in self.deciding
            peek = PEEK if is_poll or self.position < self.last_checking_atomic else 0
            read = self.emit(f"call i64 @wb_look_read({address}, i64 {size}, {site}, i32 {how | peek})")
            mark = self.mark(pointer, read)
        if operation != "load":
            is_known = operation == "store" and size <= 32
            if is_known:
                self.lines.append(f"  store {value}, ptr %wb.stored, align 1")
            marks = f"i64 {self.mark(value, mark, self.branches())}, i64 {self.mark(pointer)}"
            stored = "ptr %wb.stored" if is_known else "ptr null"
            self.hook("write", address, stored, f"i64 {size}", site, f"i32 {how}", marks)
        return mark

    def call(self, result: str | None, line: str, call: re.Match[str]) -> str:
        """Gives the mark of the result."""
        returns, callee, name, args = call[1], call[2], call[2][1:], ir.split(call[3])
        if alias := re.search(rf"^@.* alias .*, ptr @({NAME})", self.program.symbols.parts.get(name, "")):
            name = alias[1]  # as a constructor has
        assigned = f"  {result} = " if result else "  "
        if name in LEFT_OUT or name.startswith("llvm.lifetime"):
            self.lines += [f"{assigned}add i32 0, 0"] if result else []
        elif name == ABSENT_LANE:
            self.add_to_branches(self.emit(f"call i64 @wb_look_absent({self.site()}, {args[0]})"))
        elif name in REPLACED:
            passed = ", ".join([self.site(), *args])
            self.lines.append(f"{assigned}call {returns}@wb_look_{REPLACED[name]}({passed})")
        elif callee[0] == "%" or name in self.program.functions:
            self.program.has_indirect_calls |= callee[0] == "%"
            copy = self.emit(f"call ptr @wb.copy_of(ptr {callee})") if callee[0] == "%" else _copy_of(name)
            for i, arg in enumerate(args[:MARKED_ARGUMENTS]):
                self.lines.append(f"  store i64 {self.mark(arg)}, ptr {_argument_mark(i)}")
                if "byval(" in arg:  # the call itself reads the struct
                    size = self.program.size(passed_by_value(arg) or "")
                    self.emit(
                        f"call i64 @wb_look_read(ptr {ir.typed(arg)[1]}, i64 {size}, {self.site()}, i32 0)"
                    )
            self.lines.append(f"  store {self.site()}, ptr @wb_look_site")
            self.lines.append(f"{assigned}call {returns}{copy}({call[3]})")
            if not self.is_ours and re.search("atomic|Atomic", name) and result in self.used:
                self.hook("ticket")
            return self.emit("load i64, ptr @wb_look_result") if result else "0"
        else:
            self.before_outside_call(name, returns, args)
            self.lines.append(line)
            return self.mark(call[3])
        return "0"

    def before_outside_call(self, name: str, returns: str, args: list[str]) -> None:
        plain = [" ".join(ir.typed(arg)) for arg in args]
        if name.startswith(("llvm.memcpy", "llvm.memmove", "llvm.memset")):
            marks = f"i64 {self.mark(args[1] + args[2])}, i64 {self.mark(args[0])}"
            if name.startswith("llvm.memset"):
                self.hook(
                    "fill", plain[0], plain[1].replace("i8", "i8 signext"), plain[2], self.site(), marks
                )
            else:
                how = ATOMIC if self.is_atomic else VOLATILE if "true" in args[3] else 0
                self.hook("copy", *plain[:3], self.site(), f"i32 {how}", marks)
        elif not name.startswith(("llvm.", "wb.")):
            if "ptr" in returns.split() or name in ("abort", "exit", "_Exit", "rand"):
                self.hook("cut")
            for pointer in (arg for arg in plain if arg.startswith("ptr ")):
                self.hook("lend", pointer)


def _argument_mark(number: int) -> str:
    return f"getelementptr (i64, ptr @wb_look_marks, i64 {number})"
