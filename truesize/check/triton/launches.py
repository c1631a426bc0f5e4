"""What stands in for Triton's launcher and autotuner."""

import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch

from truesize.check.triton import lowering
from truesize.check.triton.lowering import DoesNotCompile, Variant
from truesize.check.triton.modes import plain_torch
from truesize.check.triton.places import caller
from truesize.check.triton.recording import FINAL, Argument, Mode, Recording, TritonLaunch

recording = Recording()  # of the call that is running now


class KernelHandle:
    """What a launch returns. A wrapper may ask about its resources, and launch it again."""

    n_regs, n_spills = 32, 0

    def __init__(self, variant: Variant, values: dict[str, Any]) -> None:
        self._variant, self._values = variant, values
        self.name = variant.function.__name__
        self.metadata = SimpleNamespace(**vars(variant.options), shared=1024, name=self.name)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return self.launcher(grid, FINAL)

    def launcher(self, grid: Any, mode: Mode) -> Callable[..., None]:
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
                recording.add(TritonLaunch(self._variant, sizes, arguments, caller()), mode)

        return run

    def _init_handles(self) -> None:
        pass


def launch(
    function: Any, *args: Any, grid: Any, warmup: bool, wb_mode: Mode = FINAL, **kwargs: Any
) -> KernelHandle:
    """Stands in for JITFunction.run. `wb_mode` comes from `tune`, through any decorators between the two."""
    for hook in function.pre_run_hooks:
        hook(*args, **kwargs)
    with plain_torch():
        variant, values = lowering.bind(function, args, kwargs)
    compiled = KernelHandle(variant, values)
    if not warmup:
        compiled.launcher(grid(values) if callable(grid) else grid, wb_mode)()
    return compiled


def tune(tuner: Any, *args: Any, wb_mode: Mode = FINAL, **kwargs: Any) -> Any:
    """Stands in for Autotuner.run. The smallest tile has the largest grid. Thorough, it adds the largest."""

    def tile(config: Any) -> int:
        return math.prod(size for size in config.kwargs.values() if type(size) is int and size > 0)

    def run_first_that_compiles(configs: list[Any], is_a_trial: bool) -> Any:
        for config in configs:
            tuner.best_config = config
            if config.pre_hook:
                config.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()})
            mode = Mode(is_a_trial, has_fallback=is_a_trial or config is not configs[-1])
            with contextlib.suppress(DoesNotCompile):
                return tuner.fn.run(*args, **kwargs, **config.all_kwargs(), wb_mode=mode)
        return None

    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    configs = sorted(tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs, key=tile)
    if recording.thorough and configs[-1].kwargs != configs[0].kwargs:
        run_first_that_compiles(configs[::-1], is_a_trial=True)
    return run_first_that_compiles(configs, wb_mode.is_a_trial)


def _flatten(name: str, kind: Any, value: Any) -> Iterator[Argument]:
    """The arguments that are left in the IR, in its order."""
    if isinstance(kind, tuple):
        for i, (item_kind, item) in enumerate(zip(kind, value, strict=True)):
            yield from _flatten(f"{name}[{i}]", item_kind, item)
    elif kind.startswith("tensordesc"):
        yield Argument(name, "*", value.base)
        yield from (Argument(name, "i64", size) for size in (*value.shape, *value.strides))
        yield Argument(name, "u1", value.padding == "nan")
        if hasattr(value, "round_f32_to_tf32"):  # since Triton 3.7
            yield Argument(name, "u1", value.round_f32_to_tf32)
        yield from (Argument(name, "i32", size) for size in value.shape)
        yield from (Argument(name, "i64", stride) for stride in value.strides)
    elif kind.startswith("*") and not torch.is_tensor(value):
        yield Argument(name, kind, getattr(value, "base", value))  # from triton.reinterpret
    elif kind != "constexpr":
        yield Argument(name, kind, value)
