"""Run single blocks of an instrumented kernel. This part runs in the worker."""

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from ctypes import POINTER, c_bool, c_double, c_int64, c_uint64, c_void_p
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truesize import dtypes
from truesize.check.cuda.advice import advised, cause_of
from truesize.check.cuda.unknown import MAY_FOLLOW, Doubt
from truesize.check.finding import USES, Finding, Misfit, describe_origin
from truesize.check.instrument import hooks
from truesize.check.instrument.build import Instrumented
from truesize.check.instrument.hooks import EVENTS, FILLS, FIRST_ARRAY_SLOT, OPS, column_of, line_of
from truesize.check.instrument.lines import Sources
from truesize.engine import contents, signature
from truesize.engine.cpu import memory, runner
from truesize.engine.signature import Parameter
from truesize.engine.worker import child
from truesize.errors import InputError
from truesize.launch import (
    GRID_LIMITS,
    SHARED_BYTES_LIMIT,
    THREADS_PER_BLOCK_LIMIT,
    WATCH_LIMIT,
    Buffer,
    Launch,
)

BUFFER_BYTES_LIMIT = hooks.SLOT_ORIGIN // 2
STEP_CAP = 2**30  # loop turns and memory accesses, for one run of one block
UNFINISHED = {
    "step_cap": "A block hit the step cap here: the loop is endless, or too long to follow.",
    "zero_divisor": "This divides by zero. Buffers hold zeros unless you fill them, as in int32[n]=1.",
    "null_pointer": "This follows a null pointer. Give a table of pointers with --call.",
    "nested_launch": "The CPU back end does not support launching a kernel from a kernel.",
}


# Structs of wb/trace*.h, which a test compares field by field.
# fmt: off
class NativeFinding(ctypes.Structure):
    _fields_ = (
        ("a_low", c_uint64), ("a_high", c_int64), ("b_low", c_uint64), ("b_high", c_int64),
        ("op", c_int64), ("bits", c_int64), ("got", c_int64), ("origin_place", c_int64), ("role", c_int64),
        ("padding", c_int64), ("event", c_int64), ("place", c_int64), ("thread", c_int64),
        ("slot", c_int64), ("offset", c_int64), ("size", c_int64),
        ("steps", c_int64), ("has_waited", c_int64), ("thread_steps", c_int64), ("grid_turns", c_int64),
        ("doubt", c_int64), ("doubt_place", c_int64), ("unchecked", c_int64), ("unchecked_place", c_int64),
        ("block", c_int64), ("more_padding", c_int64),
        ("margins", c_double * hooks.MARGIN_COUNT),
    )


class NativeSlot(ctypes.Structure):
    _fields_ = (
        ("bytes", c_uint64), ("pattern", c_uint64), ("itemsize", c_int64), ("fill", c_int64),
        ("sign", c_int64), ("backing", c_uint64), ("element", c_uint64), ("known", c_uint64),
        ("known_bytes", c_uint64), ("start", c_uint64), ("step", c_uint64), ("unknown", c_int64),
        ("writer", c_int64),
    )


class NativeUse(ctypes.Structure):
    _fields_ = (("is_read", c_int64), ("is_written", c_int64), ("unknown", c_int64))


class NativeTrace(ctypes.Structure):
    _fields_ = (
        ("launch", runner.NativeLaunch), ("buffers", POINTER(NativeSlot)), ("tags", POINTER(c_uint64)),
        ("silenced_lines", POINTER(c_bool)), ("argument_count", c_int64), ("dynamic_shared_bytes", c_int64),
        ("buffer_count", c_int64), ("carried", c_void_p), ("carried_count", c_int64),
        ("variables", POINTER(NativeSlot)), ("whole_grid", c_int64),
    )
# fmt: on


@dataclass(frozen=True)
class Probe:
    finding: Finding | None
    steps: int
    thread_steps: int
    grid_turns: int
    capped: bool
    has_waited: bool  # a barrier was passed, so threads that were left out may have mattered
    doubt: Doubt | None
    unchecked: Doubt | None  # the first signed arithmetic on an unknown value


class Tracer:
    def __init__(self, built: Instrumented, stacks: int, obey_ignore: bool = True) -> None:
        self.built, self._stacks = built, stacks
        silenced = [obey_ignore and is_silenced for is_silenced in built.sources.silenced()]
        self._silenced = (c_bool * len(silenced))(*silenced)
        library = self.library = child.load(built.library)
        self.size = c_int64.in_dll(library, "wb_size")
        self.size.value = 0
        self.uses = (NativeUse * hooks.SLOT_LIMIT).in_dll(library, "wb_uses")
        self.reached = (c_bool * len(built.sites)).in_dll(library, "wb_reached")  # for each site
        self.variables = (NativeSlot * len(built.arrays))()  # what was put in each array before the launch
        for index, array in enumerate(built.arrays):
            self.variables[index].unknown = index + 1 if array.unset_fields else 0
        self._trace = library.wb_trace
        self._trace.restype = POINTER(NativeFinding)
        self._trace.argtypes = [POINTER(NativeTrace), c_int64, c_void_p, c_int64]

    @functools.cached_property
    def _parameters(self) -> list[Parameter]:
        parameters = signature.read(self.built.library)[1]
        if len(parameters) >= FIRST_ARRAY_SLOT:
            raise InputError(f"A kernel may have {FIRST_ARRAY_SLOT - 1} parameters, not {len(parameters)}.")
        return parameters

    def about_unset(self, doubt: Doubt, remedy: str) -> Finding:
        """In a lone kernel, only a __constant__ can be unknown. `remedy` has {} for its name."""
        name = self.built.arrays[doubt.cause - 1].name
        why = (
            f"{name}, a __constant__ that nothing has set. Give its value, as in {remedy.replace('{}', name)}"
        )
        return doubt.finding(why, self.built.sources)

    def array_bytes(self, index: int) -> int:
        table = ctypes.addressof(c_uint64.in_dll(self.library, "wb_arrays"))
        return c_uint64.from_address(table + 16 * index + 8).value

    def refusal(self, launch: Launch) -> Finding | None:
        """A fault that needs no run: a launch that CUDA refuses, or a value too large for its parameter."""
        signature.check_kinds(launch.kernel.entry(launch.name), self._parameters, launch.args)
        if refused := broken_limit(launch, **self.built.sources.at(0)):
            return refused
        for parameter, variable, arg in zip(
            self._parameters, self.built.parameters, launch.args, strict=True
        ):
            if _is_integer(parameter, arg) and not self._silenced[variable.line]:
                low, high = dtypes.limits(parameter.scalar_dtype)
                if not low <= arg <= high:
                    what = f"{arg} does not fit `{variable.name}`, a parameter that holds {low} to {high}."
                    return advised("parameter", what, **self.built.sources.at(variable.line))
        return None

    def prepare(self, launch: Launch) -> None:
        self.launch = launch
        self.margins: dict[int, float] = {}  # see Outcome.margins
        pairs = list(zip(self._parameters, launch.args, strict=True))
        # Only a silenced parameter can be too large here, and it wraps as it would in C++.
        args = [_wrapped(arg, kind) if _is_integer(kind, arg) else arg for kind, arg in pairs]
        buffers = launch.buffers
        if len(buffers) >= FIRST_ARRAY_SLOT:
            raise InputError(f"A trace takes {FIRST_ARRAY_SLOT - 1} buffers, not {len(buffers)}.")
        [self._bits] = signature.pack(
            replace(launch, args=args), self._parameters, lambda b: hooks.slot_address(buffers.index(b) + 1)
        )
        # A struct may take two registers, so no later tag can be placed.
        numbers = itertools.takewhile(lambda bits: isinstance(bits, int), self._bits)
        is_high = [
            kind.dtype[0] == "u" and value >> 8 * kind.size - 1
            for kind, value in zip(self._parameters, numbers, strict=False)
        ]
        self._tables = {each: _table(each) for each in buffers if np.ndim(each.fill) or each.itemsize > 8}
        slots = [_slot(self._parameters[launch.position_of(each)], each, self._tables) for each in buffers]
        self._native = NativeTrace(
            runner.NativeLaunch.of(launch, self._bits, self._stacks),
            (NativeSlot * len(slots))(*slots),
            (c_uint64 * (2 * len(args)))(*(int(hooks.HIGH) if high else 0 for high in is_high)),
            self._silenced,
            2 * len(args),
            launch.shared_bytes or SHARED_BYTES_LIMIT,
            len(slots),
        )

    def probe(self, block: int, threads: Iterable[int] | None = None, cap: int = STEP_CAP) -> Probe:
        """Run one block, or only some of its threads, until its first finding."""
        chosen = None
        if threads is not None:
            chosen = (c_bool * THREADS_PER_BLOCK_LIMIT)()
            for thread in threads:
                chosen[thread] = True
        self._native.variables = self.variables
        raw = self._trace(self._native, block, chosen, cap).contents
        if not self.margins:
            self.margins = {test: margin for test, margin in enumerate(raw.margins[:]) if margin}
        doubt = Doubt(raw.doubt, raw.doubt_place) if raw.doubt else None
        unchecked = Doubt(raw.unchecked, raw.unchecked_place) if raw.unchecked else None
        is_found = raw.event and not (doubt and EVENTS[raw.event] in MAY_FOLLOW)
        finding = self._interpret(raw, raw.block) if is_found else None
        is_capped = EVENTS[raw.event] == "step_cap"
        return Probe(
            finding,
            raw.steps,
            raw.thread_steps,
            raw.grid_turns,
            is_capped,
            bool(raw.has_waited),
            doubt,
            unchecked,
        )

    def _interpret(self, raw: NativeFinding, block: int) -> Finding:
        thread = coordinates(raw.thread, self.launch.block)
        where = f"block {coordinates(block, self.launch.grid)}, thread {thread}"
        if EVENTS[raw.event] == "inline_ptx":
            what = f"The CPU back end does not support {self.built.unsupported[raw.slot]}."
            return Finding("unfinished", what, where=where, **self.built.sources.at(line_of(raw.place)))
        return replace(interpret(raw, self.built.sources, self._describe_slot), where=where)

    def _describe_slot(self, raw: NativeFinding) -> str | None:
        if 0 <= raw.slot - FIRST_ARRAY_SLOT < len(self.built.arrays):
            name = self.built.arrays[raw.slot - FIRST_ARRAY_SLOT].name
            return f"This touches byte {raw.offset} of {name}, which is outside it."
        if 0 < raw.slot <= self._native.buffer_count and self._native.buffers[raw.slot - 1].itemsize:
            return describe_access(raw, self._native.buffers[raw.slot - 1], self._buffer_name(raw.slot))
        return None

    def _buffer_name(self, slot: int) -> str:
        buffer = self.launch.buffers[slot - 1]
        position = self.launch.position_of(buffer)
        name = self.built.parameters[position].name
        return name if self.launch.args[position] is buffer else f"the buffer in {name}"


def broken_limit(launch: Launch, **place: Any) -> Finding | None:
    if not (problem := launch.broken_limit()):
        return None
    too_long = [size > limit for size, limit in zip(launch.grid, GRID_LIMITS, strict=True)]
    cause = "grid.x" if too_long[0] else None if any(too_long) else "block"
    return advised("launch-limit", f"The launch is refused: {problem}.", cause, **place)


def interpret(
    raw: NativeFinding, sources: Sources, describe_slot: Callable[[NativeFinding], str | None]
) -> Finding:
    event, place, cause, misfit = EVENTS[raw.event], raw.place, None, None
    if event in UNFINISHED:
        kind, what = "unfinished", UNFINISHED[event]
    elif event == "assertion":
        kind, what = "assertion", "An assertion fails, or the kernel traps."
    elif event == "out_of_bounds" and raw.slot == 0 and abs(raw.offset) < BUFFER_BYTES_LIMIT:
        kind, what = "out-of-bounds", f"Index {raw.offset} is outside a local array of {raw.size} elements."
    elif event == "out_of_bounds":
        kind = "out-of-bounds"
        what = describe_slot(raw) or "This touches an address that is far outside every buffer."
    else:
        a, b = (raw.a_high << 64) + raw.a_low, (raw.b_high << 64) + raw.b_low
        is_the_overflow = event == "overflow" and raw.origin_place == place
        kind, what = describe_origin(OPS[raw.op], raw.bits, a, b, raw.got, is_the_overflow)
        misfit = Misfit.of(OPS[raw.op], raw.bits, a, b, raw.got, is_the_overflow)
        cause = cause_of(kind, OPS[raw.op], raw.bits, a, b, raw.role)
        if not is_the_overflow:
            used_on = sources.mention(line_of(place), line_of(raw.origin_place))
            what += f" That value {USES[event]} on {used_on}."
        place = raw.origin_place
    return advised(kind, what, cause, misfit=misfit, **sources.at(line_of(place), column_of(place)))


def describe_access(raw: NativeFinding, buffer: NativeSlot, name: str) -> str:
    first, last = raw.offset // buffer.itemsize, (raw.offset + raw.size - 1) // buffer.itemsize
    count = buffer.bytes // buffer.itemsize
    elements = "1 element" if count == 1 else f"{count} elements"
    return f"This touches {name}[{first if first < 0 else last}], but {name} has {elements}."


@contextlib.contextmanager
def thread_stacks() -> Iterator[int]:
    with memory.pages(THREADS_PER_BLOCK_LIMIT * runner.STACK_BYTES) as stacks:
        yield stacks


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
    if contents.is_given_whole(buffer):
        return np.pad(contents.of(buffer).values, (0, 8))  # a load may run over the end
    if buffer.count > WATCH_LIMIT:
        if buffer.dtype in dtypes.FLOATS:
            return None
        raise InputError(f"An instrumented run takes an array of at most {WATCH_LIMIT:,} integers.")
    positions = buffer.watched()
    table = np.zeros(buffer.count + 8, dtypes.storage(buffer.dtype))
    table[positions] = buffer.initial_values(positions)
    return table


def _slot(parameter: Parameter, arg: Buffer, tables: dict[Buffer, np.ndarray | None]) -> NativeSlot:
    if arg.nbytes > BUFFER_BYTES_LIMIT:
        raise InputError(f"A buffer may span {BUFFER_BYTES_LIMIT >> 50} PiB, not {arg.nbytes:,} bytes.")
    seen_as = parameter.dtype if parameter.dtype in dtypes.INTEGERS else arg.dtype
    sign = {"u": hooks.UNSIGNED, "i": hooks.SIGNED}.get(seen_as[0], 0)
    if arg in tables:
        table = tables[arg]
        return NativeSlot(arg.nbytes, 0, arg.itemsize, 0, sign, 0 if table is None else table.ctypes.data)
    if isinstance(arg.fill, str) and arg.fill == "arange":
        kind = "bfloat" if arg.dtype == "bfloat16" else "float" if arg.dtype in dtypes.FLOATS else "integer"
        return NativeSlot(arg.nbytes, 0, arg.itemsize, FILLS.index(f"arange_{kind}"), sign, step=1)
    element = dtypes.encode(arg.fill, arg.dtype)
    return NativeSlot(
        arg.nbytes, int.from_bytes(element.tobytes() * (8 // arg.itemsize), "little"), arg.itemsize, 0, sign
    )
