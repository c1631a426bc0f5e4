"""Run one of torch's operations on meta tensors, which gives the shapes and strides of its results."""

import functools
from typing import Any

import torch

from truesize.check.triton.ttir import Unsupported

_libraries: list[Any] = []


def prefer_compiled_rules() -> None:
    """torch replaces its C++ shape rules with Python ones, which are 20 times slower and import sympy."""
    torch._meta_registrations._meta_lib_dont_use_me_use_register_meta._destroy()


def infer(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    try:
        return op(*args, **kwargs)
    except RuntimeError:
        _restore_python_rules()
    try:
        return op(*args, **kwargs)
    except RuntimeError as error:
        if isinstance(error, NotImplementedError) or "meta" in str(error).lower() or depends_on_data(op):
            raise Unsupported(f"torch's {op} cannot run here: it needs data that is not known.") from error
        raise


def depends_on_data(op: Any) -> bool:
    return torch.Tag.dynamic_output_shape in op.tags


@functools.cache
def _restore_python_rules() -> None:
    """For the operations that have no rule in C++, or only one that looks at data."""
    library = torch.library.Library("aten", "IMPL", "Meta")
    _libraries.append(library)
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    rules = {}
    for table in ("pre_autograd", "post_autograd", "meta"):
        rules.update(torch._decomp.global_decomposition_table[table])
    for op, rule in rules.items():
        if (
            getattr(op, "namespace", None) != "aten"
            or op.is_view
            or not torch._C._dispatch_has_kernel(op.name())
        ):
            continue
        is_basic = op.overloadpacket.__name__ in (
            "clone",
            "_to_copy",
            "copy_",
            "empty_like",
            "constant_pad_nd",
        )
        if not (
            is_basic or has_kernel(op.name(), "Meta") or has_kernel(op.name(), "CompositeImplicitAutograd")
        ):
            library.impl(op, rule)
