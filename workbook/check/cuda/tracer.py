"""Run single blocks of an instrumented kernel. This part runs in the worker."""

import contextlib
import ctypes
import re
from collections.abc import Iterable, Iterator
from ctypes import POINTER, c_bool, c_double, c_int64, c_uint64, c_void_p
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbook import dtypes
from workbook.check.cuda.advice import advised, cause_of
from workbook.check.cuda.hooks import (
    EVENTS,
    FIRST_ARRAY_SLOT,
    HIGH,
    MARGIN_COUNT,
    OPS,
    SIGNED,
    UNSIGNED,
    slot_address,
)
from workbook.check.cuda.instrument import Instrumented
from workbook.check.finding import USES, Finding, describe_origin
from workbook.code import Kernel
from workbook.engine import signature
from workbook.engine.cpu import memory, runner
from workbook.engine.signature import Parameter
from workbook.engine.worker import child
from workbook.errors import CompileError, InputError
from workbook.launch import (
    GRID_LIMITS,
    SHARED_BYTES_LIMIT,
    THREADS_PER_BLOCK_LIMIT,
    WATCH_LIMIT,
    Buffer,
    Each,
    Launch,
    Pointer,
)

SILENCER = re.compile(r"(//|/\*).*\bworkbook:\s*ignore\b", re.I)
BUFFER_BYTES_LIMIT = 2**54  # half of a slot
STEP_CAP = 2**30  # loop turns and memory accesses, for one run of one block
UNSUPPORTED = {"inline_ptx": "inline PTX (asm)", "nested_launch": "launching a kernel from a kernel"}
UNFINISHED = {
    "step_cap": "A block hit the step cap here: the loop is endless, or too long to follow.",
    "zero_divisor": "This divides by zero. Buffers hold zeros unless you fill them, as in int32[n]=1.",
    "null_pointer": "This follows a null pointer. Pointers stored inside a buffer cannot be described.",
}


class NativeFinding(ctypes.Structure):
    _fields_ = (
        *(("a_low", c_uint64), ("a_high", c_int64), ("b_low", c_uint64), ("b_high", c_int64)),
        *((name, c_int64) for name in ("op", "bits", "got", "origin_place", "role", "padding")),
        *((name, c_int64) for name in ("event", "place", "thread")),
        *((name, c_int64) for name in ("slot", "offset", "size", "steps", "has_waited", "thread_steps")),
        ("margins", c_double * MARGIN_COUNT),
    )


class NativeSlot(ctypes.Structure):
    _fields_ = tuple((name, c_uint64) for name in ("bytes", "pattern", "itemsize", "fill", "sign", "backing"))


class NativeTrace(ctypes.Structure):
    _fields_ = (
        *(("launch", runner.NativeLaunch), ("buffers", POINTER(NativeSlot)), ("tags", POINTER(c_uint64))),
        *(("silenced_lines", POINTER(c_bool)), ("argument_count", c_int64), ("shared_bytes", c_int64)),
    )


@dataclass(frozen=True)
class Probe:
    finding: Finding | None
    steps: int
    thread_steps: int
    capped: bool
    has_waited: bool  # a barrier was passed, so threads that were left out may have mattered


class Tracer:
    def __init__(self, built: Instrumented, kernel: Kernel, stacks: int, obey_ignore: bool = True) -> None:
        self.built, self._stacks = built, stacks
        self._file = kernel.label
        self._lines = ["", *kernel.source.split("\n")]
        self._silenced = (c_bool * len(self._lines))(
            *(obey_ignore and bool(SILENCER.search(line)) for line in self._lines)
        )
        self._parameters = signature.read(built.library)[1]
        self._trace = child.load(built.library).wb_trace
        self._trace.restype = POINTER(NativeFinding)
        self._trace.argtypes = [POINTER(NativeTrace), c_int64, c_void_p, c_int64]
        if len(self._parameters) >= FIRST_ARRAY_SLOT:
            raise InputError(
                f"A kernel may have {FIRST_ARRAY_SLOT - 1} parameters, not {len(self._parameters)}."
            )

    def refusal(self, launch: Launch) -> Finding | None:
        """A fault that needs no run: a launch that CUDA refuses, or a value too large for its parameter."""
        signature.check_kinds(launch.kernel.entry(launch.name), self._parameters, launch.args)
        if problem := launch.broken_limit():
            too_long = [size > limit for size, limit in zip(launch.grid, GRID_LIMITS, strict=True)]
            cause = "grid.x" if too_long[0] else None if any(too_long) else "block"
            return advised("launch-limit", f"The launch is refused: {problem}.", cause, file=self._file)
        for parameter, variable, arg in zip(
            self._parameters, self.built.parameters, launch.args, strict=True
        ):
            if _is_integer(parameter, arg) and not self._silenced[variable.line]:
                low, high = dtypes.limits(parameter.scalar_dtype)
                if not low <= arg <= high:
                    what = f"{arg} does not fit `{variable.name}`, a parameter that holds {low} to {high}."
                    return advised("parameter", what, **self._at(variable.line))
        return None

    def prepare(self, launch: Launch) -> None:
        self.launch = launch
        self.margins: dict[int, float] = {}  # see Outcome.margins
        pairs = list(zip(self._parameters, launch.args, strict=True))
        if any(isinstance(arg, Each | Pointer) for arg in launch.args):
            raise InputError("An instrumented run takes plain buffers and numbers, without Each or .at().")
        # Only a silenced parameter can be too large here, and it wraps as it would in C++.
        args = [_wrapped(arg, kind) if _is_integer(kind, arg) else arg for kind, arg in pairs]
        slots = {arg: index for index, arg in enumerate(args, 1) if isinstance(arg, Buffer)}
        [bits] = signature.pack(
            replace(launch, args=args), self._parameters, lambda b: slot_address(slots[b])
        )
        is_high = [
            kind.dtype[0] == "u" and value >> 8 * kind.size - 1
            for kind, value in zip(self._parameters, bits, strict=True)
        ]
        self._tables = {arg: _table(arg) for arg in slots if np.ndim(arg.fill)}
        self._native = NativeTrace(
            runner.NativeLaunch.of(launch, bits, self._stacks),
            (NativeSlot * len(args))(*(_slot(kind, arg, self._tables) for kind, arg in pairs)),
            (c_uint64 * len(args))(*(int(HIGH) if high else 0 for high in is_high)),
            self._silenced,
            len(args),
            launch.shared_bytes or SHARED_BYTES_LIMIT,
        )

    def probe(self, block: int, threads: Iterable[int] | None = None, cap: int = STEP_CAP) -> Probe:
        """Run one block, or only some of its threads, until its first finding."""
        chosen = None
        if threads is not None:
            chosen = (c_bool * THREADS_PER_BLOCK_LIMIT)()
            for thread in threads:
                chosen[thread] = True
        raw = self._trace(self._native, block, chosen, cap).contents
        if not self.margins:
            self.margins = {test: margin for test, margin in enumerate(raw.margins[:]) if margin}
        finding = self._interpret(raw, block) if raw.event else None
        return Probe(
            finding, raw.steps, raw.thread_steps, EVENTS[raw.event] == "step_cap", bool(raw.has_waited)
        )

    def _interpret(self, raw: NativeFinding, block: int) -> Finding:
        event, place = EVENTS[raw.event], raw.place
        if event in UNSUPPORTED:
            at = f"{self.launch.kernel.label}, line {place >> 12}"
            raise CompileError(f"{at}: the CPU back end does not support {UNSUPPORTED[event]}")
        cause = None
        if event in UNFINISHED:
            kind, what = "unfinished", UNFINISHED[event]
        elif event == "assertion":
            kind, what = "assertion", "An assertion fails, or the kernel traps."
        elif event == "out_of_bounds":
            kind, what = "out-of-bounds", self._describe_access(raw)
        else:
            a, b = (raw.a_high << 64) + raw.a_low, (raw.b_high << 64) + raw.b_low
            is_the_overflow = event == "overflow" and raw.origin_place == place
            kind, what = describe_origin(OPS[raw.op], raw.bits, a, b, raw.got, is_the_overflow)
            cause = cause_of(kind, OPS[raw.op], raw.bits, a, b, raw.role)
            if not is_the_overflow:
                what += f" That value {USES[event]} on line {place >> 12}."
            place = raw.origin_place
        line, column = place >> 12, place % 4096 >> 1
        thread = coordinates(raw.thread, self.launch.block)
        where = f"block {coordinates(block, self.launch.grid)}, thread {thread}"
        return advised(kind, what, cause, where=where, **self._at(line, column))

    def _at(self, line: int, column: int = 0) -> dict[str, Any]:
        return {"file": self._file, "line": line or None, "column": column, "source": self._lines[line]}

    def _describe_access(self, raw: NativeFinding) -> str:
        if raw.slot == 0 and abs(raw.offset) < 2**54:
            return f"Index {raw.offset} is outside a local array of {raw.size} elements."
        arg = self.launch.args[raw.slot - 1] if 0 < raw.slot <= len(self.launch.args) else None
        if isinstance(arg, Buffer):
            first, last = raw.offset // arg.itemsize, (raw.offset + raw.size - 1) // arg.itemsize
            name = self.built.parameters[raw.slot - 1].name
            return (
                f"This touches {name}[{first if first < 0 else last}], but {name} has {arg.count} elements."
            )
        if 0 <= raw.slot - FIRST_ARRAY_SLOT < len(self.built.arrays):
            name = self.built.arrays[raw.slot - FIRST_ARRAY_SLOT]
            return f"This touches byte {raw.offset} of {name}, which is outside it."
        return "This touches an address that is far outside every buffer."


@contextlib.contextmanager
def tracing(built: Instrumented, kernel: Kernel, obey_ignore: bool = True) -> Iterator[Tracer]:
    with memory.pages(THREADS_PER_BLOCK_LIMIT * runner.STACK_BYTES) as stacks:
        yield Tracer(built, kernel, stacks, obey_ignore)


def trace_blocks(
    built: Instrumented, launch: Launch, blocks: list[int], obey_ignore: bool = True
) -> Finding | None:
    """The first finding in these blocks, with all their threads."""
    with tracing(built, launch.kernel, obey_ignore) as tracer:
        if refused := tracer.refusal(launch):
            return refused
        tracer.prepare(launch)
        for done, block in enumerate(blocks):
            if finding := tracer.probe(block).finding:
                return finding
            child.report_progress(done / len(blocks))
    return None


def coordinates(number: int, sizes: tuple[int, ...]) -> tuple[int, ...]:
    return number % sizes[0], number // sizes[0] % sizes[1], number // sizes[0] // sizes[1]


def _is_integer(parameter: Parameter, arg: Any) -> bool:
    return (
        not parameter.is_pointer and parameter.scalar_dtype in dtypes.INTEGERS and hasattr(arg, "__index__")
    )


def _wrapped(value: int, parameter: Parameter) -> int:
    low, high = dtypes.limits(parameter.scalar_dtype)
    return (int(value) - low) % (high - low + 1) + low


def _table(buffer: Buffer) -> np.ndarray | None:
    """Real memory for a buffer that an array fills. A large one of floats reads as zeros instead."""
    if buffer.count > WATCH_LIMIT:
        if buffer.dtype in dtypes.FLOATS:
            return None
        raise InputError(f"An instrumented run takes an array of at most {WATCH_LIMIT:,} integers.")
    positions = buffer.watched()
    table = np.zeros(buffer.count + 8, dtypes.storage(buffer.dtype))  # a load may run over the end
    table[positions] = buffer.initial_values(positions)
    return table


def _slot(parameter: Parameter, arg: Any, tables: dict[Buffer, np.ndarray | None]) -> NativeSlot:
    if not isinstance(arg, Buffer):
        return NativeSlot()
    if arg.nbytes > BUFFER_BYTES_LIMIT:
        raise InputError(f"A buffer may span {BUFFER_BYTES_LIMIT >> 50} PiB, not {arg.nbytes:,} bytes.")
    seen_as = parameter.dtype if parameter.dtype in dtypes.INTEGERS else arg.dtype
    sign = {"u": UNSIGNED, "i": SIGNED}.get(seen_as[0], 0)
    if arg in tables:
        table = tables[arg]
        return NativeSlot(arg.nbytes, 0, arg.itemsize, 0, sign, 0 if table is None else table.ctypes.data)
    if isinstance(arg.fill, str) and arg.fill == "arange":
        fill = 3 if arg.dtype == "bfloat16" else 2 if arg.dtype in dtypes.FLOATS else 1  # wb::Fill
        return NativeSlot(arg.nbytes, 0, arg.itemsize, fill, sign)
    element = dtypes.encode(arg.fill, arg.dtype)
    return NativeSlot(
        arg.nbytes, int.from_bytes(element.tobytes() * (8 // arg.itemsize), "little"), arg.itemsize, 0, sign
    )
