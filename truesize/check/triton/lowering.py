"""From a launch's arguments to Triton's IR. Triton's private compiler interfaces are all used here."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any

from triton._C.libtriton import ir, passes
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

from truesize.check.triton import ttir

TARGET = GPUTarget("cuda", 90, 32)
BACKEND = make_backend(TARGET)


class DoesNotCompile(ttir.Unsupported):
    """Triton refuses the kernel, as it would on a GPU."""

    place: ttir.Place | None = None


@dataclass(eq=False)
class Variant:
    """A kernel with one choice of argument types and constants."""

    function: Any
    signature: dict[str, Any]
    constants: dict[tuple[int, ...], Any]
    options: Any
    too_long_to_run_whole: float = math.inf  # learned from a try

    @property
    def module(self) -> ttir.Module:
        if isinstance(self._compiled, Exception):
            raise self._compiled
        return self._compiled

    def may_write(self, position: int) -> bool:
        return isinstance(self._compiled, Exception) or position in self._compiled.written_arguments

    def place_of(self, parameter: str) -> ttir.Place:
        lines = self.function.raw_src
        row = next(
            (i for i, line in enumerate(lines) if re.search(rf"\b{re.escape(parameter)}\s*:", line)), 0
        )
        return ttir.Place(self.function.fn.__code__.co_filename, self.function.starting_line_number + row)

    @functools.cached_property
    def _compiled(self) -> ttir.Module | ttir.Unsupported:
        if self.function.is_gluon():
            return ttir.Unsupported("This is a Gluon kernel, which the checker cannot follow.")
        try:
            text, entry = generic_text(self)
        except Exception as error:
            refusal = DoesNotCompile(f"Triton does not compile it: {_first_cause(error)}")
            if line := getattr(getattr(error, "node", None), "lineno", None):  # counted from the def
                above = len(self.function.raw_src) - len(self.function.src.splitlines())
                first = self.function.starting_line_number + above
                refusal.place = ttir.Place(self.function.fn.__code__.co_filename, first + line - 1)
            return refusal
        try:
            return ttir.module(text, entry)
        except ttir.Unsupported as error:
            return error


def bind(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, dict[str, Any]]:
    """The variant, and each parameter's value. Triton's own binder chooses i32, i64 or the constant 1."""
    if "_workbook" not in vars(function):
        function._workbook = create_function_from_signature(function.signature, function.params, BACKEND), {}
    binder, variants = function._workbook
    kwargs = {"debug": function.debug, **kwargs, "sanitize_overflow": False}
    values, specialization, others = binder(*args, **kwargs)
    options, signature, constants, _ = function._pack_args(BACKEND, kwargs, values, specialization, others)
    key = repr((signature, constants, options.debug))  # without alignment hints, which change no arithmetic
    return variants.setdefault(key, Variant(function, signature, constants, options)), values


def generic_text(variant: Variant) -> tuple[str, str]:
    """The variant's IR before any optimisation, and the name of its entry function."""
    source = ASTSource(variant.function, variant.signature, variant.constants)
    codegen = BACKEND.get_codegen_implementation(variant.options)
    module = source.make_ir(TARGET, variant.options, codegen, BACKEND.get_module_map(), _context())
    manager = ir.pass_manager(_context())
    # The inliner folds `i * 65536 * 65536` to 0, so it runs only where the next two passes need it.
    if re.search(r"tt\.func private .*(ptr<tensor|tensordesc)", module.str_nodebug()):
        passes.common.add_inliner(manager)
    passes.ttir.add_rewrite_tensor_pointer(manager)
    passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
    passes.common.add_cse(manager)
    passes.common.add_symbol_dce(manager)
    manager.run(module, "workbook")
    entry = module.get_entry_func_name()
    # MLIR prints an invalid module in its generic form, and a public function with no body is invalid.
    builder = ir.builder(_context())
    no_arguments = builder.get_function_ty([], [])
    module.push_back(builder.get_or_insert_function(module, "no body", no_arguments, "public", False))
    return module.str(), entry


@functools.cache
def _context() -> Any:
    context = ir.context()
    ir.load_dialects(context)
    BACKEND.load_dialects(context)
    return context


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    message = getattr(error, "error_message", None) or str(error).strip() or type(error).__name__
    return " ".join(message.split())[:300]
