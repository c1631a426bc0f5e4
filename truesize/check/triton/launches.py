"""What stands in for Triton's launcher and autotuner, and the record of one call's launches."""

import dataclasses
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

from truesize.check.finding import Finding
from truesize.check.triton import advice, contents, lowering
from truesize.check.triton.lowering import DoesNotCompile, Variant
from truesize.check.triton.memory import Memory
from truesize.check.triton.modes import plain_torch
from truesize.check.triton.places import caller
from truesize.check.triton.programs import Grid, Run
from truesize.check.triton.ttir import Place, Unsupported
from truesize.check.triton.values import Value, plain, wrap

GRID_LIMITS = (2**31 - 1, 65535, 65535)
LAUNCH_LIMIT = 5000
REPEATS_FOLLOWED = 6  # of one kernel in one call. After these, only the last two are.


class Argument(NamedTuple):
    name: str
    kind: str  # as Triton writes it: "*bf16", "i32", "fp32"
    value: Any


@dataclass
class Launch:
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
    def tables(self) -> list[int]:
        """The positions of the arguments that could be small tables of indices."""
        return [
            position
            for position, (_, _, value) in enumerate(self.arguments)
            if torch.is_tensor(value)
            and value.dtype in contents.UNWRITTEN
            and value.numel() <= contents.TABLE_LIMIT
        ]


@dataclass
class Recording:
    """One call of the user's function, at one size."""

    follows: Callable[[str], bool] = lambda kernel: False
    thorough: bool = False
    fills_tables: bool = False

    faults: dict[tuple[str, str], Finding] = field(default_factory=dict)  # by kernel and group
    launched: Counter[str] = field(default_factory=Counter)
    followed: set[str] = field(default_factory=set)
    most_bytes: int = 0  # of one launch's tensors
    integers: dict[tuple[str, int, str], int] = field(default_factory=dict)  # arguments, by launch
    footprint: list[Any] = field(default_factory=list)  # grids, and how far each access reached
    programs_run: int = 0
    could_fill_a_table: bool = False
    is_a_trial: bool = False  # a second configuration of the autotuner, whose writes do not count
    is_tuning: bool = False
    _repeats: Counter[Variant] = field(default_factory=Counter)
    _postponed: dict[Variant, list[Any]] = field(default_factory=dict)

    @property
    def is_too_many(self) -> bool:
        return self.launched.total() > LAUNCH_LIMIT

    def add(self, launch: Launch) -> None:
        kernel, variant = launch.kernel, launch.variant
        storages = {tensor.untyped_storage() for tensor in launch.tensors.values()}
        self.most_bytes = max(self.most_bytes, sum(storage.nbytes() for storage in storages))
        if min(launch.grid) <= 0:
            return
        for name, kind, value in launch.arguments:
            if kind in ("i32", "i64") and not self.is_a_trial:
                self.integers[kernel, min(self.launched[kernel], REPEATS_FOLLOWED), name] = value
        self.launched[kernel] += not self.is_a_trial
        self._repeats[variant] += 1
        if self.is_too_many:
            raise Unsupported(f"The call launches more than {LAUNCH_LIMIT:,} kernels. Lower --max-n.")
        if refusal := _refusal(launch):
            self.faults.setdefault((kernel, "launch"), refusal)
            self._forget_outputs(launch)
        elif self.fills_tables and any(variant.may_write(position) for position in launch.tables):
            self._follow(launch)
        elif not self.follows(kernel):
            self._forget_outputs(launch)
        elif self._repeats[variant] > REPEATS_FOLLOWED:
            before = [(storage, contents.of_storage(storage)) for storage in storages]
            self._postponed[variant] = [*self._postponed.get(variant, [])[-1:], (launch, before)]
            self._forget_outputs(launch)
        else:
            self._follow(launch)

    def finish(self) -> None:
        self.is_a_trial = True
        for launch, before in (entry for entries in self._postponed.values() for entry in entries):
            for storage, known in before:
                contents.remember(storage, known)
            self._follow(launch)
        self._postponed.clear()

    def _follow(self, launch: Launch) -> None:
        kernel, variant = launch.kernel, launch.variant
        try:
            module = variant.module
        except Unsupported as error:
            if self.is_tuning and isinstance(error, DoesNotCompile):
                raise
            group = "compile" if isinstance(error, DoesNotCompile) else "unfinished"
            self.faults.setdefault(
                (kernel, group), advice.finding("unfinished", str(error), launch.place, kernel)
            )
            self._forget_outputs(launch)
            return
        values = [_value(argument) for argument in launch.arguments]
        names = {
            contents.window_of(contents.address(tensor)): name for name, tensor in launch.tensors.items()
        }
        run = Run(module, launch.grid, values, Memory(names))
        run.sample(self.thorough)
        self.footprint.append((kernel, launch.grid, list(run.memory.reach.values())))
        self.could_fill_a_table |= run.memory.could_fill_a_table
        if self.fills_tables and run.memory.could_fill_a_table and run.length < variant.too_long_to_run_whole:
            whole = Run(module, launch.grid, values, Memory(names, keeps_writes=True))
            if whole.whole_grid():
                run = whole
            elif whole.gave_up:
                variant.too_long_to_run_whole = run.length
        self.followed.add(kernel)
        self.programs_run += run.programs_run
        for group, fault in run.faults.items():
            self.faults.setdefault((kernel, group), dataclasses.replace(fault, kernel=kernel))
        if run.gave_up:
            self._forget_outputs(launch)
        elif not self.is_a_trial:
            run.memory.commit()

    def _forget_outputs(self, launch: Launch) -> None:
        """For a launch that is not run to its end. Only integers that it just reads stay known."""
        if self.is_a_trial:
            return
        for position, argument in enumerate(launch.arguments):
            tensor = argument.value
            if not torch.is_tensor(tensor) or not contents.of(tensor):
                continue
            if tensor.is_floating_point() or launch.variant.may_write(position):
                contents.remember(tensor.untyped_storage(), None)


recording = Recording()


class Compiled:
    """What a launch returns. A wrapper may ask about its resources, and launch it again."""

    n_regs, n_spills = 32, 0

    def __init__(self, variant: Variant, values: dict[str, Any]) -> None:
        self._variant, self._values = variant, values
        self.name = variant.function.__name__
        self.metadata = SimpleNamespace(**vars(variant.options), shared=1024, name=self.name)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def run(*args: Any, stream: Any = None) -> None:
            parameters = self._variant.function.params
            if len(args) < len(parameters):  # older releases of Triton left the constants out
                parameters = [parameter for parameter in parameters if not parameter.is_constexpr]
            values = self._values | {each.name: arg for each, arg in zip(parameters, args, strict=False)}
            sizes = (*map(operator.index, grid), 1, 1)[:3]
            with plain_torch():
                signature = self._variant.signature
                arguments = [
                    part for name in signature for part in _flatten(name, signature[name], values[name])
                ]
                recording.add(Launch(self._variant, sizes, arguments, caller()))

        return run

    def _init_handles(self) -> None:
        pass


def launch(function: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Compiled:
    """Stands in for JITFunction.run."""
    for hook in function.pre_run_hooks:
        hook(*args, **kwargs)
    with plain_torch():
        variant, values = lowering.bind(function, args, kwargs)
    compiled = Compiled(variant, values)
    if not warmup:
        compiled[grid(values) if callable(grid) else grid]()
    return compiled


def tune(tuner: Any, *args: Any, **kwargs: Any) -> Any:
    """Stands in for Autotuner.run. The smallest tile has the largest grid. Thorough, it adds the largest."""

    def tile(config: Any) -> int:
        return math.prod(size for size in config.kwargs.values() if type(size) is int and size > 0)

    def run_first_that_compiles(configs: list[Any]) -> Any:
        for config in configs:
            tuner.best_config, recording.is_tuning = config, config is not configs[-1] or recording.is_a_trial
            if config.pre_hook:
                config.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()})
            try:
                return tuner.fn.run(*args, **kwargs, **config.all_kwargs())
            except DoesNotCompile:
                continue
            finally:
                recording.is_tuning = False
        return None

    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    configs = sorted(tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs, key=tile)
    if recording.thorough and configs[-1].kwargs != configs[0].kwargs:
        recording.is_a_trial = True
        run_first_that_compiles(configs[::-1])
        recording.is_a_trial = False
    return run_first_that_compiles(configs)


def _flatten(name: str, kind: Any, value: Any) -> Iterator[Argument]:
    """The arguments that are left in the IR, in its order."""
    if isinstance(kind, tuple):
        for i, (item_kind, item) in enumerate(zip(kind, value, strict=True)):
            yield from _flatten(f"{name}[{i}]", item_kind, item)
    elif kind.startswith("tensordesc"):
        yield Argument(name, "*", value.base)
        yield from (Argument(name, "i64", size) for size in (*value.shape, *value.strides))
        yield Argument(name, "u1", value.padding == "nan")
        yield Argument(name, "u1", value.round_f32_to_tf32)
        yield from (Argument(name, "i32", size) for size in value.shape)
        yield from (Argument(name, "i64", stride) for stride in value.strides)
    elif kind.startswith("*") and not torch.is_tensor(value):
        yield Argument(name, kind, getattr(value, "base", value))  # from triton.reinterpret
    elif kind != "constexpr":
        yield Argument(name, kind, value)


def _value(argument: Argument) -> Value | None:
    _, kind, value = argument
    if kind.startswith("*"):
        return plain(np.array([contents.address(value) if torch.is_tensor(value) else int(value)]))
    if kind[0] in "iu":
        return plain(wrap(np.array([int(value) % 2**64], np.uint64).astype(np.int64), int(kind[1:])))
    return (
        plain(np.array([value], f"float{kind[2:]}").astype(np.float64)) if kind in ("fp32", "fp64") else None
    )


def _refusal(launch: Launch) -> Finding | None:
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
