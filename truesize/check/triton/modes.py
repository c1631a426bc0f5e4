"""Two torch modes, under which every tensor says that it is on a GPU, and none has memory."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from truesize.check.triton import contents, dispatch
from truesize.check.triton.ttir import Unsupported

CUDA = torch.device("cuda", 0)
PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False, "is_meta": False}


class OnTheGpu(TorchFunctionMode):
    """What the user's Python sees of a tensor."""

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = {key: value for key, value in (kwargs or {}).items() if key != "pin_memory"}
        match getattr(function, "__name__", ""):
            case "__get__" if (name := getattr(function.__self__, "__name__", "")) in PROPERTIES:
                return PROPERTIES[name]
            case "cuda" | "cpu" | "pin_memory" | "record_stream":
                return args[0]
            case "get_device":
                return 0
            case "data_ptr":
                return contents.address(args[0])
            case "tolist":
                return _read(args[0]).tolist()
            case "numpy" | "__array__":
                return _read(args[0])
            case "__format__" if not args[0].dim():
                return format(_read(args[0]).item(), args[1])
            case "to":
                args = [dispatch.META if type(arg) in (str, int, torch.device) else arg for arg in args]
                if "device" in kwargs:
                    kwargs["device"] = dispatch.META
            case "tensor" | "as_tensor" | "asarray" if args and torch.is_tensor(args[0]):
                return args[0].to(kwargs.get("dtype") or args[0].dtype)
            case "tensor" | "new_tensor" | "as_tensor" | "asarray" if args:  # built from data, in memory
                args = (*args[:-1], tree_map_only(torch.Tensor, lambda item: _read(item).tolist(), args[-1]))
                kwargs["device"] = "cpu"
            case "__getitem__" | "__setitem__":
                args = (args[0], _with_lists_as_tensors(args[1]), *args[2:])
            case _ if kwargs.get("device") is not None:
                kwargs["device"] = "cpu"  # which needs no driver. The other mode makes it meta.
        return function(*args, **kwargs)


class WithoutMemory(TorchDispatchMode):
    """What each operation does."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:  # or the first operation would import torch._dynamo
        return False

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.namespace in ("aten", "prims"):
            with torch._C.DisableTorchFunction():
                return dispatch.run(op, args, kwargs or {})
        if op.namespace == "profiler":
            return op(*args, **kwargs or {})
        return self._run_custom_operator(op, args, kwargs or {})

    def _run_custom_operator(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Left alone, it would run its fake version, and launch nothing."""
        table = torch._C._dispatch_dump(op.name()).splitlines()
        if any(line.startswith(("CUDA", "CompositeExplicit")) and "unboxed" in line for line in table):
            raise Unsupported(f"The operator {op.name()} is compiled code, which cannot run here.")
        with OnTheGpu(), self:
            return op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA), *args, **kwargs)


@contextlib.contextmanager
def pretending() -> Iterator[None]:
    with OnTheGpu(), WithoutMemory():
        yield


@contextlib.contextmanager
def plain_torch() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


def _read(tensor: torch.Tensor) -> Any:
    with plain_torch():
        return dispatch.read(tensor)


def _with_lists_as_tensors(index: Any) -> Any:
    """Or torch would make meta tensors of them, and lose their values."""
    if type(index) is tuple:
        return tuple(_with_lists_as_tensors(part) for part in index)
    is_numbers = type(index) is list and index and all(isinstance(item, int) for item in index)
    return torch.tensor(index) if is_numbers else index
