"""What the worker does. torch and Triton are imported only there, inside the functions."""

import functools
import gc
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import sysconfig
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from truesize.check.options import Options
from truesize.check.report import Report
from truesize.check.search import search
from truesize.errors import InputError, WorkbookError

SUPPORTED = ("3.6.", "3.7.")
INSTALL = "pip install triton==3.7.1 cloudpickle"
EXAMPLE = """--call 'lambda n: softmax(torch.empty(n, 4096, device="cuda"))'"""
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))

_first_seen: dict[str, int | None] = {}


@functools.cache
def start() -> None:
    os.environ.pop("TRITON_INTERPRET", None)
    os.environ.pop("TRITON_DISABLE_LINE_INFO", None)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a real card must not answer for the pretend one
    gc.disable()  # collecting while torch loads is a tenth of the time that it takes
    try:
        version = importlib.import_module("triton").__version__
        if not version.startswith(SUPPORTED):
            raise InputError(
                f"Triton {version} is not supported: the checker leans on the insides of 3.6 and 3.7. "
                f"To install one: {INSTALL}"
            )
        importlib.import_module("truesize.check.triton.card").install()
    except ModuleNotFoundError as error:
        raise InputError(f"This needs {error.name}, which is not installed.") from None
    finally:
        gc.enable()
    sys.dont_write_bytecode = True  # leave nothing beside the user's files


def check_file(path: Path, call: str | None, options: Options) -> Report:
    start()
    import torch
    import triton

    sys.path[:0] = [str(path.resolve().parent), os.getcwd()]
    sys.argv = [str(path)]
    names = {"torch": torch, **_as_the_user(lambda: _execute(path), f"{path.name} cannot be executed")}
    if call is None and "call" not in names:
        raise InputError(f"{path.name} has no function call(n). Add one, or give one as in {EXAMPLE}")
    expression = (call or "call").strip()
    function = _as_the_user(
        lambda: eval(compile(expression, "--call", "eval"), names), f"Write it as in {EXAMPLE}\n--call fails"
    )
    kernels = (value for value in names.values() if isinstance(value, triton.KernelInterface))
    functions = map(_innermost, kernels)
    return check_call(
        function, options, [each.__name__ for each in functions if each.__module__ == names["__name__"]]
    )


def _innermost(kernel: Any) -> Any:
    """The Python function under Triton's decorators."""
    return _innermost(kernel.fn) if hasattr(kernel, "fn") else kernel


def check_call(call: Any, options: Options, defined: Iterable[str] = ()) -> Report:
    from truesize.check.triton.subject import TritonSubject

    try:
        inspect.signature(call).bind(1)
    except (TypeError, ValueError):
        raise InputError(f"The call must be a function of the size alone, such as {EXAMPLE[8:-1]}.") from None
    return search(TritonSubject(call, options, defined), options)


def with_parcel(job: Callable[..., Any], packed: Any, folder: str, paths: list[str], *args: Any) -> Any:
    start()
    from truesize.check.triton import parcel

    os.chdir(folder)
    sys.path += [path for path in paths if path not in sys.path]
    importlib.invalidate_caches()
    return job(_as_the_user(lambda: parcel.unpack(packed), "The function cannot be loaded"), *args)


def imported_files() -> dict[str, int | None]:
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") if inspect.ismodule(module) else None
        if file and file not in _first_seen and not file.startswith(LIBRARIES):
            _first_seen[file] = changed_at(file)
    return _first_seen


def changed_at(file: str) -> int | None:
    return os.stat(file).st_mtime_ns if os.path.exists(file) else None


def _execute(path: Path) -> dict[str, Any]:
    """As an import would, so that its `if __name__ == "__main__"` stays out and relative imports work."""
    path = path.resolve()
    top, parts = path.parent, [path.stem]
    while (top / "__init__.py").exists() and top != top.parent:
        top, parts = top.parent, [top.name, *parts]
    if len(parts) > 1 and all(part.isidentifier() for part in parts):
        sys.path[0] = str(top)  # a package's own folder could hide modules, with its types.py or triton/
        return vars(_import_from_package(top, parts))
    name = path.stem if path.stem not in sys.modules else "checked_file"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec
    sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(sys.modules[name])
    return vars(sys.modules[name])


def _import_from_package(top: Path, parts: list[str]) -> ModuleType:
    """An __init__.py may need far more than the file does. If so, its package is left empty."""
    name, errors = ".".join(parts).removesuffix(".__init__"), []
    for depth in range(1, name.count(".") + 2):
        try:
            return importlib.import_module(name)
        except Exception as error:
            errors.append(error)
        package = ModuleType(".".join(parts[:depth]))
        package.__path__ = [str(top.joinpath(*parts[:depth]))]
        sys.modules.setdefault(package.__name__, package)
    raise errors[0]


def _as_the_user(action: Callable[[], Any], what_failed: str) -> Any:
    from truesize.check.triton import modes
    from truesize.check.triton.call import Failure

    try:
        with modes.pretending():
            return action()
    except (Exception, SystemExit) as error:
        failure = Failure.of(error)
        raise (WorkbookError if failure.is_unsupported else InputError)(f"{what_failed}: {failure}") from None
