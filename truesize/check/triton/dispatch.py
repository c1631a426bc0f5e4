"""torch's operations on tensors without memory, keeping track of the values that can be known."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from truesize.check.triton import advice, contents, shapes
from truesize.check.triton.contents import TABLE_LIMIT, Contents
from truesize.check.triton.places import caller
from truesize.check.triton.ttir import Place, Unsupported

META = torch.device("meta")
TINY = 2**12  # elements. Above this, an elementwise result is a formula, computed only where it is read.
FORMULA_DEPTH = 16
# These only replace elements of their first argument, so it may have gaps.
REPLACING = {
    "copy_",
    "fill_",
    "zero_",
    "index_put_",
    "index_copy_",
    "index_fill_",
    "scatter_",
    "masked_fill_",
}


@dataclass
class Guesses:
    """What the user's Python is told when it reads data that is not known."""

    number: int = 1
    flipped: Place | None = None  # the first flag that is read there is True
    numbers_at: list[Place | None] = field(default_factory=list)
    flags_at: list[Place | None] = field(default_factory=list)

    def flag(self) -> bool:
        self.flags_at.append(caller())
        place = self.flags_at[-1]
        is_flipped = place is not None and place == self.flipped and self.flags_at.count(place) == 1
        return is_flipped or advice.source_at(place).lstrip().startswith("assert")


guesses = Guesses()


def read(tensor: torch.Tensor) -> np.ndarray:
    """For .item(), .tolist() and .numpy()."""
    known = contents.values(tensor)
    if known is not None:
        return known
    if tensor.numel() > TABLE_LIMIT:
        raise Unsupported(f"The call reads {tensor.numel():,} elements back from the GPU, which is too many.")
    if tensor.dtype == torch.bool:
        return np.full(tuple(tensor.shape), guesses.flag())
    guesses.numbers_at.append(caller())
    return np.full(tuple(tensor.shape), guesses.number, float if tensor.is_floating_point() else np.int64)


def as_meta(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_meta:
        return tensor
    made = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=META)
    if contents.can_be_known(tensor.dtype) and tensor.numel():
        contents.assign(made, tensor.detach().numpy().copy())
    return made


def run(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = op.overloadpacket.__name__
    inputs = _tensors(args, kwargs)
    if not all(tensor.is_meta for tensor in inputs):
        args, kwargs = tree_map_only(torch.Tensor, as_meta, (args, kwargs))
        inputs = _tensors(args, kwargs)
    if name == "lift_fresh":
        return args[0]
    if op.is_view or torch.Tag.inplace_view in op.tags:
        return op(*args, **kwargs)
    if name == "_local_scalar_dense":
        return read(args[0]).item()
    if name in ("equal", "allclose"):
        real = _with_real_tensors(args, kwargs)
        return op(*real[0], **real[1]) if real else guesses.flag()
    if name == "index":
        args = (args[0], [column for index in args[1] for column in _without_mask(index)])
        inputs = _tensors(args, kwargs)
    elif shapes.depends_on_data(op) and (result := _shaped_by_data(op, name, args, kwargs)) is not None:
        return result
    if _takes_a_device(op):
        kwargs = {**kwargs, "device": META}

    result = shapes.infer(op, args, kwargs)
    changed = _changed_arguments(op, args, kwargs)
    outputs = changed or _tensors([result], {})
    if any(contents.can_be_known(output.dtype) for output in outputs):
        _find_values(op, name, args, kwargs, inputs, outputs, bool(changed))
    return result


def _find_values(
    op: Any,
    name: str,
    args: Any,
    kwargs: dict[str, Any],
    inputs: list[Any],
    outputs: list[Any],
    changes: bool,
) -> None:
    first = outputs[0]
    is_whole = len(outputs) == 1 and first.numel() == contents.length(first)
    if made := _from_nothing(name, args, first):
        if is_whole:
            contents.remember(first.untyped_storage(), made)
        else:
            fits = first.numel() <= TABLE_LIMIT
            contents.assign(first, made.at(np.arange(first.numel())).reshape(first.shape) if fits else None)
        return
    is_arbitrary = "empty" in name or torch.Tag.nondeterministic_seeded in op.tags
    if (
        not is_arbitrary
        and is_whole
        and first.numel() > TINY
        and (formula := _formula(op, args, kwargs, first))
    ):
        contents.remember(first.untyped_storage(), formula)
        return
    is_small = all(t.numel() <= (TINY if t.is_floating_point() else TABLE_LIMIT) for t in inputs + outputs)
    replaced = outputs if changes and (name in REPLACING or "out" in kwargs) else []
    real = _with_real_tensors(args, kwargs, replaced) if is_small and not is_arbitrary else None
    found: list[Any] = [None] * len(outputs)
    if real:
        if name == "histc":  # it takes integers only on a GPU
            real = (real[0][0].double(), *real[0][1:]), real[1]
        with contextlib.suppress(NotImplementedError):  # for this dtype on a CPU, so the result is unknown
            result = op(*real[0], **real[1] | ({"device": "cpu"} if "device" in kwargs else {}))
            found = _changed_arguments(op, *real) or _tensors([result], {})
    for output, values in zip(outputs, found, strict=True):
        is_known = values is not None and contents.can_be_known(output.dtype)
        if is_known or changes:
            contents.assign(output, values.to(output.dtype).numpy() if is_known else None)


def _from_nothing(name: str, args: Any, result: torch.Tensor) -> Contents | None:
    """Random indices are taken at their worst: randint as its largest value, randperm as counting down."""
    numbers = [arg for arg in args if isinstance(arg, int | float)]
    start: float
    step: float = 0
    match name.removeprefix("new_").removesuffix("_like"):
        case "zeros" | "zero_":
            start = 0
        case "ones":
            start = 1
        case "full" | "fill_" | "scalar_tensor" if numbers:
            start = numbers[-1]
        case "randint" | "random_" if numbers:
            start = numbers[-1] - 1
        case "randperm":
            start, step = numbers[0] - 1, -1
        case "arange":
            start, step = numbers[0] if len(numbers) > 1 else 0, numbers[2] if len(numbers) > 2 else 1
        case _:
            return None
    return contents.progression(start, step, result.dtype)


def _formula(op: Any, args: Any, kwargs: dict[str, Any], result: torch.Tensor) -> Contents | None:
    """For an elementwise operation: gather the inputs' elements at the positions asked for, and run it."""
    is_elementwise = torch.Tag.pointwise in op.tags or op is torch.ops.aten._to_copy.default
    sources = [contents.of(tensor) for tensor in _tensors(args, kwargs)]
    depths = [source.depth for source in sources if source and not source.has_gaps]
    if not is_elementwise or not result.is_contiguous() or "out" in kwargs:
        return None
    if len(depths) < len(sources) or max(depths, default=0) >= FORMULA_DEPTH:
        return None
    shape = tuple(result.shape)
    kwargs = {key: value for key, value in kwargs.items() if key not in ("device", "memory_format")}
    readers = tree_map_only(torch.Tensor, lambda tensor: _reader(tensor, shape), (args, kwargs))

    def at(positions: np.ndarray) -> np.ndarray:
        some_args, some_kwargs = tree_map_only(
            functools.partial, lambda reader: reader(positions.ravel()), readers
        )
        return op(*some_args, **some_kwargs).numpy().reshape(positions.shape)

    return Contents(result.dtype, at, max(depths, default=0) + 1)


def _reader(tensor: torch.Tensor, shape: tuple[int, ...]) -> Callable[[np.ndarray], torch.Tensor]:
    source, offset = contents.of(tensor), tensor.storage_offset()
    is_scalar, spread = tensor.dim() == 0, tensor.expand(shape)
    strides = None if spread.is_contiguous() else spread.stride()
    assert source

    def gather(positions: np.ndarray) -> torch.Tensor:
        if is_scalar:  # it must stay one, since it takes less part in choosing the result's type
            positions = np.zeros((), np.int64)
        elif strides:
            indices = np.unravel_index(positions, shape)
            positions = np.sum([i * stride for i, stride in zip(indices, strides, strict=True)], axis=0)
        return torch.from_numpy(np.asarray(source.at(positions + offset)))

    return functools.partial(gather)


def _shaped_by_data(op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Such as unique or nonzero. Without the data, a selection is taken to keep everything."""
    real = _with_real_tensors(args, kwargs)
    if real and name == "repeat_interleave" and (total := int(real[0][0].sum())) > TABLE_LIMIT:
        ends, made = real[0][0].cumsum(0).numpy(), args[0].new_empty(total)
        dtype = contents.numpy_type(made.dtype)
        owners = Contents(
            made.dtype, lambda positions: np.searchsorted(ends, positions, "right").astype(dtype)
        )
        contents.remember(made.untyped_storage(), owners)
        return made
    if real:
        return tree_map_only(torch.Tensor, as_meta, op(*real[0], **real[1]))
    if name == "nonzero":
        return args[0].new_empty((args[0].numel(), args[0].dim()), dtype=torch.int64)
    if name == "masked_select":
        return args[0].new_empty(math.prod(torch.broadcast_shapes(args[0].shape, args[1].shape)))
    if name == "bincount" and len(args) > 2:
        return args[0].new_empty(args[2], dtype=torch.int64)
    return None


def _without_mask(index: torch.Tensor | None) -> list[Any]:
    if index is None or index.dtype != torch.bool:
        return [index]
    return list(run(torch.ops.aten.nonzero.default, (index,), {}).unbind(1))


def _with_real_tensors(args: Any, kwargs: dict[str, Any], replaced: Any = ()) -> tuple[Any, Any] | None:
    """The arguments as tensors in memory, if all their values are known."""
    real = {}
    tensors = _tensors(args, kwargs)
    may_have_gaps = {id(tensor) for tensor in replaced if sum(tensor is other for other in tensors) == 1}
    if not all(
        id(tensor) in may_have_gaps or contents.of(tensor) or not tensor.numel() for tensor in tensors
    ):
        return None
    for tensor in tensors:
        values = contents.values(tensor, allow_gaps=id(tensor) in may_have_gaps)
        if values is None:
            return None
        real[id(tensor)] = torch.from_numpy(values)
    return tree_map_only(torch.Tensor, lambda tensor: real[id(tensor)], (args, kwargs))


def _tensors(args: Any, kwargs: dict[str, Any]) -> list[Any]:
    found = []
    for arg in (*args, *kwargs.values()):
        found += [item for item in (arg if isinstance(arg, list | tuple) else [arg]) if torch.is_tensor(item)]
    return found


def _changed_arguments(op: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    if not op._schema.is_mutable:
        return []
    changed = [
        args[i] if i < len(args) else kwargs.get(parameter.name)
        for i, parameter in enumerate(op._schema.arguments)
        if parameter.alias_info and parameter.alias_info.is_write
    ]
    return [tensor for tensor in tree_leaves(changed) if tensor is not None]


@functools.cache
def _takes_a_device(op: Any) -> bool:
    return any(parameter.name == "device" and parameter.kwarg_only for parameter in op._schema.arguments)
