"""Send a function to the worker, with the kernels, tensors and lines of source that it needs."""

import functools
import importlib
import io
import linecache
import marshal
import pickle
import sys
import types
from typing import Any, NamedTuple

import cloudpickle
import torch
from triton.runtime import jit

from truesize.check.triton.contents import TABLE_LIMIT, can_be_known
from truesize.errors import InputError

JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")


class Parcel(NamedTuple):
    pickled: bytes
    sources: dict[str, list[str]]  # Triton compiles a kernel from its text, and a cell is in no file


def pack(code: Any) -> Parcel:
    """What is defined in cells, or beside `code` in a test, is copied. The worker imports the rest."""
    stream = io.BytesIO()
    packer = Packer(stream)
    home = sys.modules.get(getattr(code, "__module__", None) or "__main__")
    is_a_test = home is not None and "@pytest_ar" in vars(home)
    try:
        if is_a_test:
            cloudpickle.register_pickle_by_value(home)
            packer.copied.add(code.__module__)
        packer.dump(code)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"The function uses something that cannot be sent to a worker: {error}.") from None
    finally:
        if is_a_test:
            cloudpickle.unregister_pickle_by_value(home)
    return Parcel(stream.getvalue(), packer.sources)


def unpack(parcel: Parcel) -> Any:
    for name, lines in parcel.sources.items():
        linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
    return pickle.loads(parcel.pickled)


class Packer(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.sources: dict[str, list[str]] = {}
        self.copied = {"__main__"}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.CodeType):  # cloudpickle would drop its file's name
            self.sources[thing.co_filename] = linecache.getlines(thing.co_filename)
            return marshal.loads, (marshal.dumps(thing),)
        elif isinstance(thing, torch.Tensor):
            return _tensor_recipe(thing)
        elif isinstance(thing, jit.KernelInterface | jit.JITCallable):
            return self._kernel_recipe(thing)
        elif isinstance(thing, torch.library.CustomOpDef):
            return self._by_name(thing, thing._init_fn) or _operator_recipe(thing)
        elif isinstance(thing, types.FunctionType) and hasattr(thing, "_torchdynamo_orig_callable"):
            return _itself, (thing._torchdynamo_orig_callable,)
        elif isinstance(thing, functools._lru_cache_wrapper):
            return self._by_name(thing, thing) or (functools.cache, (thing.__wrapped__,))
        return super().reducer_override(thing)

    def _kernel_recipe(self, kernel: Any) -> Any:
        function = kernel
        while not isinstance(function, types.FunctionType):
            function = function.fn
        if recipe := self._by_name(kernel, function):
            return recipe
        if isinstance(kernel, jit.JITFunction):
            return _kernel, (type(kernel), function, {name: getattr(kernel, name) for name in JIT_OPTIONS})
        if isinstance(kernel, jit.JITCallable):
            return type(kernel), (function,)
        if type(kernel).__name__ == "InterpretedFunction":
            return _kernel, (jit.JITFunction, function, kernel.kwargs)
        return NotImplemented  # an autotuner or a heuristic, whose fields can be copied

    def _by_name(self, thing: Any, function: Any) -> Any:
        module, name = function.__module__, function.__name__
        if module not in self.copied and getattr(sys.modules.get(module), name, None) is thing:
            return _imported, (module, name)
        return None


def _tensor_recipe(tensor: torch.Tensor) -> Any:
    """Only a small tensor keeps its values. The others keep their shape, strides and type."""
    has_values = not tensor.is_meta and tensor.numel() <= TABLE_LIMIT and can_be_known(tensor.dtype)
    has_values &= tensor.is_contiguous() and (tensor.numel() == 1 or not tensor.is_floating_point())
    values = tensor.numpy(force=True) if has_values else None
    layout = (tuple(tensor.shape), tensor.stride(), tensor.dtype)
    return _tensor, (layout, values, tensor.requires_grad, isinstance(tensor, torch.nn.Parameter))


def _tensor(layout: Any, values: Any, requires_grad: bool, is_parameter: bool) -> torch.Tensor:
    shape, strides, dtype = layout
    made = torch.empty_strided(shape, strides, dtype=dtype) if values is None else torch.tensor(values)
    return torch.nn.Parameter(made, requires_grad) if is_parameter else made.requires_grad_(requires_grad)


def _operator_recipe(operator: Any) -> Any:
    forward = (operator._qualname, operator._init_fn, operator._schema)
    return _operator, (*forward, operator._backward_fn, operator._setup_context_fn)


def _operator(name: str, function: Any, schema: str, backward: Any, setup_context: Any) -> Any:
    parameters = torch._C.parse_schema(name + schema).arguments
    changed = [each.name for each in parameters if each.alias_info and each.alias_info.is_write]
    operator = torch.library.custom_op(name, function, mutates_args=changed, schema=schema)
    if backward:
        operator.register_autograd(backward, setup_context=setup_context)
    return operator


def _kernel(kind: type, function: Any, options: dict[str, Any]) -> Any:
    return kind(function, **options)


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _itself(thing: Any) -> Any:
    return thing
