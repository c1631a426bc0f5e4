"""Run the reader's Python in a child process that an abort really ends."""

import ast
import contextlib
import importlib
import pickle
import sys
import traceback
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from truesize.engine.cpu import host
from truesize.engine.worker.parent import Worker
from truesize.errors import Crash, InputError

FILENAME = "<isolated cell>"
CPU_SECONDS = 60.0
MEMORY_BYTES = 2**32


@dataclass(frozen=True)
class Ending:
    output: str
    crash: Crash | None = None
    raised: bool = False


def run_isolated(source: str, namespace: dict[str, Any], hidden: tuple[str, ...] = ()) -> Ending:
    """The child gets copies of the compiled cells, modules and plain data that `source` names.

    To the child, the packages in `hidden` seem not to be installed.
    """
    try:
        names = {node.id for node in ast.walk(ast.parse(source, FILENAME)) if isinstance(node, ast.Name)}
    except SyntaxError as error:
        raise InputError(f"Line {error.lineno} is not valid Python: {error.msg}.") from None
    modules, values = {}, {}
    for name in names & namespace.keys():
        if isinstance(namespace[name], ModuleType):
            modules[name] = namespace[name].__name__
        else:
            with contextlib.suppress(Exception):  # what cannot be copied stays behind
                values[name] = pickle.dumps(namespace[name])
    worker = Worker(keep_warm=False)
    try:
        raised = worker.call(
            _execute, source, modules, values, hidden, cpu_seconds=CPU_SECONDS, memory_bytes=MEMORY_BYTES
        )
        return Ending(worker.output, raised=raised)
    except Crash as crash:
        return Ending(crash.output, crash)
    finally:
        worker.stop()


def _execute(source: str, modules: dict[str, str], values: dict[str, bytes], hidden: tuple[str, ...]) -> bool:
    host.in_isolated_cell = True
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    namespace: dict[str, Any] = {name: importlib.import_module(module) for name, module in modules.items()}
    for name, value in values.items():
        with contextlib.suppress(Exception):
            namespace[name] = pickle.loads(value)
    namespace["__name__"] = "__main__"
    statements = ast.parse(source, FILENAME).body
    echoed = [statements.pop()] if statements and isinstance(statements[-1], ast.Expr) else []
    try:
        exec(compile(ast.Module(statements, []), FILENAME, "exec"), namespace)
        exec(compile(ast.Interactive(echoed), FILENAME, "single"), namespace)
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == FILENAME
        ]
        print(f"{type(error).__name__}{f' on line {lines[-1]}' if lines else ''}: {error}")
        if isinstance(error, NameError):
            print("An isolated cell gets the notebook's compiled cells, modules and data, not its functions.")
        return True
    return False
