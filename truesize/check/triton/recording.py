"""The launches of one call of the user's function: which are followed, and what was found in them."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from truesize.check.finding import Finding
from truesize.check.triton import advice, contents
from truesize.check.triton.lowering import DoesNotCompile, Variant
from truesize.check.triton.memory import Memory
from truesize.check.triton.programs import Grid, GridRun
from truesize.check.triton.ttir import Module, Op, Place, Unsupported
from truesize.check.triton.values import Value, plain, wrap
from truesize.launch import GRID_LIMITS

LAUNCH_LIMIT = 5000
REPEATS_FOLLOWED = 6  # of one kernel in one call. Later ones are chosen by their arguments.


class Argument(NamedTuple):
    name: str
    kind: str  # as Triton writes it: "*bf16", "i32", "fp32"
    value: Any


@dataclass
class TritonLaunch:
    variant: Variant
    grid: Grid
    arguments: list[Argument]
    place: Place | None

    @property
    def kernel(self) -> str:
        return self.variant.function.__name__

    @property
    def tensors(self) -> dict[str, torch.Tensor]:
        return {name: value for name, _, value in self.arguments if torch.is_tensor(value)}

    @property
    def storages(self) -> set[torch.UntypedStorage]:
        return {tensor.untyped_storage() for tensor in self.tensors.values()}

    @property
    def integers(self) -> dict[str, int]:
        return {name: value for name, kind, value in self.arguments if kind in ("i32", "i64")}

    @property
    def sizes(self) -> tuple[int, ...]:
        """Its grid, its integers, and the part of its storage that each tensor is."""
        parts = [size for each in self.tensors.values() for size in (each.storage_offset(), each.numel())]
        return (*self.grid, *self.integers.values(), *parts)

    @property
    def tables(self) -> list[int]:
        """The positions of the arguments that could be small tables of indices."""
        return [
            position
            for position, (_, _, value) in enumerate(self.arguments)
            if torch.is_tensor(value)
            and value.dtype in contents.UNWRITTEN
            and value.numel() <= contents.TABLE_LIMIT
        ]


class Mode(NamedTuple):
    """Why a launch is made."""

    is_a_trial: bool  # only to look for faults, so what it writes does not count
    has_fallback: bool  # if it does not compile, the autotuner tries another configuration


FINAL = Mode(is_a_trial=False, has_fallback=False)
REPLAY = Mode(is_a_trial=True, has_fallback=False)


@dataclass
class Recording:
    """One call of the user's function, at one size."""

    # How closely to look. These do not change.
    follows: Callable[[str], bool] = lambda kernel: False
    thorough: bool = False
    fills_tables: bool = False

    # What was seen.
    faults: dict[tuple[str, str], Finding] = field(default_factory=dict)  # by kernel and group
    launched: Counter[str] = field(default_factory=Counter)
    followed: set[str] = field(default_factory=set)
    most_bytes: int = 0  # of one launch's tensors
    integers: dict[tuple[str, int, str], int] = field(default_factory=dict)  # arguments, by launch
    footprint: list[Any] = field(default_factory=list)  # grids, and how far each access reached
    course: list[tuple[Variant, tuple[int, ...]]] = field(default_factory=list)  # every launch's sizes
    accesses: dict[str, set[Op]] = field(default_factory=dict)  # by kernel, those that had a live lane
    unchecked: set[Place] = field(default_factory=set)  # arithmetic on unknown integers
    modules: set[Module] = field(default_factory=set)
    has_left_launches_out: bool = False
    programs_run: int = 0
    could_fill_a_table: bool = False
    _repeats: Counter[Variant] = field(default_factory=Counter)
    _postponed: dict[tuple[Variant, int], tuple[int, int, TritonLaunch, Any]] = field(default_factory=dict)

    @property
    def is_too_many(self) -> bool:
        return self.launched.total() > LAUNCH_LIMIT

    def add(self, launch: TritonLaunch, mode: Mode) -> None:
        self.most_bytes = max(self.most_bytes, sum(storage.nbytes() for storage in launch.storages))
        if min(launch.grid) <= 0:
            return
        self._count(launch, mode)
        written = self._examine(launch, mode)
        if mode.is_a_trial:
            return
        if written is None:
            _forget_outputs(launch)
        else:
            written.commit()

    def finish(self) -> None:
        """Follow the chosen repeats of each kernel, on what their tensors held at the time."""
        chosen = {turn: (launch, held) for _, turn, launch, held in self._postponed.values()}
        for _, (launch, held) in sorted(chosen.items()):
            for storage, known in held:
                contents.remember(storage, known)
            self._follow(launch, REPLAY)
        self._postponed.clear()

    def _count(self, launch: TritonLaunch, mode: Mode) -> None:
        self._repeats[launch.variant] += 1
        earlier = min(self.launched[launch.kernel], REPEATS_FOLLOWED)
        if not mode.is_a_trial:
            self.launched[launch.kernel] += 1
            self.integers |= {
                (launch.kernel, earlier, name): value for name, value in launch.integers.items()
            }
            self.course.append((launch.variant, launch.sizes))
        if self.is_too_many:
            raise Unsupported(f"The call launches more than {LAUNCH_LIMIT:,} kernels. Lower --max-n.")

    def _examine(self, launch: TritonLaunch, mode: Mode) -> Memory | None:
        """Refuse it, follow it now or later, or pass it by. Gives its memory, if it ran to its end."""
        variant = launch.variant
        if refusal := _refusal(launch):
            self.faults.setdefault((launch.kernel, "launch"), refusal)
        elif self.fills_tables and any(map(variant.may_write, launch.tables)):
            return self._follow(launch, mode)
        elif self.follows(launch.kernel):
            if self._repeats[variant] <= REPEATS_FOLLOWED:
                return self._follow(launch, mode)
            self._postpone(launch)
        return None

    def _postpone(self, launch: TritonLaunch) -> None:
        """Keep it if its turn, one of its sizes or their product is the largest or the smallest so far."""
        held = [(storage, contents.of_storage(storage)) for storage in launch.storages]
        turn, sizes = self._repeats.total(), launch.sizes
        features = [turn, math.prod(abs(size) + 1 for size in sizes), *sizes]
        for index, feature in enumerate(sign * feature for feature in features for sign in (1, -1)):
            best = self._postponed.get((launch.variant, index))
            if not best or feature > best[0]:
                self._postponed[launch.variant, index] = (feature, turn, launch, held)
        self.has_left_launches_out = True

    def _follow(self, launch: TritonLaunch, mode: Mode) -> Memory | None:
        kernel = launch.kernel
        try:
            module = launch.variant.module
        except Unsupported as error:
            if mode.has_fallback and isinstance(error, DoesNotCompile):
                raise
            group = "compile" if isinstance(error, DoesNotCompile) else "unfinished"
            stopped = advice.finding(
                "unfinished", str(error), getattr(error, "place", None) or launch.place, kernel
            )
            self.faults.setdefault((kernel, group), stopped)
            return None
        run = self._run(launch, module)
        self.followed.add(kernel)
        self.accesses.setdefault(kernel, set()).update(run.memory.reached)
        self.unchecked |= run.memory.unchecked
        self.modules.add(module)
        self.programs_run += run.programs_run
        for group, fault in run.faults.items():
            self.faults.setdefault((kernel, group), dataclasses.replace(fault, kernel=kernel))
        return None if run.gave_up else run.memory

    def _run(self, launch: TritonLaunch, module: Module) -> GridRun:
        """A sample of the programs, or all of them if they fill a table that later launches may read."""
        variant, values = launch.variant, [_value(argument) for argument in launch.arguments]
        names = {
            contents.window_of(contents.address(tensor)): name for name, tensor in launch.tensors.items()
        }
        run = GridRun(module, launch.grid, values, Memory(names))
        run.sample(self.thorough)
        self.footprint.append((launch.kernel, launch.grid, list(run.memory.reach.values())))
        self.could_fill_a_table |= run.memory.could_fill_a_table
        if self.fills_tables and run.memory.could_fill_a_table and run.length < variant.too_long_to_run_whole:
            whole = GridRun(module, launch.grid, values, Memory(names, keeps_writes=True))
            if whole.whole_grid():
                return whole
            if whole.gave_up:
                variant.too_long_to_run_whole = run.length
        return run


def _forget_outputs(launch: TritonLaunch) -> None:
    """For a launch that is not run to its end. Only integers that it just reads stay known."""
    for position, (_, _, tensor) in enumerate(launch.arguments):
        is_known = torch.is_tensor(tensor) and contents.of(tensor)
        if is_known and (tensor.is_floating_point() or launch.variant.may_write(position)):
            contents.remember(tensor.untyped_storage(), None)


def _value(argument: Argument) -> Value | None:
    _, kind, value = argument
    if kind.startswith("*"):
        return plain(np.array([contents.address(value) if torch.is_tensor(value) else int(value)]))
    if kind[0] in "iu":
        return plain(wrap(np.array([int(value) % 2**64], np.uint64).astype(np.int64), int(kind[1:])))
    return (
        plain(np.array([value], f"float{kind[2:]}").astype(np.float64)) if kind in ("fp32", "fp64") else None
    )


def _refusal(launch: TritonLaunch) -> Finding | None:
    for axis, (size, limit) in enumerate(zip(launch.grid, GRID_LIMITS, strict=True)):
        if size > limit:
            what = f"The grid is {launch.grid}, and CUDA allows {limit} on axis {axis}."
            return advice.finding("launch-limit", what, launch.place, launch.kernel)
    for name, kind, value in launch.arguments:
        bits = int(kind[1:]) if kind[0] in "iu" else 64
        if 1 < bits < 64 and not -(2 ** (bits - 1)) <= value < 2 ** (bits - (kind[0] == "i")):
            what = f"{value} does not fit the parameter {name}, which is {kind}."
            return advice.finding("parameter", what, launch.variant.place_of(name), launch.kernel)
    return None
