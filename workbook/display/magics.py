"""The four kinds of cell: %%kernel NAME, %%cpp NAME, %%wgsl NAME and %%isolated."""

import functools
import importlib.metadata
import keyword
import re
from collections.abc import Callable
from typing import Any

import truesize
from truesize import HostCode, InputError, Kernel, Shader, WorkbookError, compile_code, run_isolated
from workbook import needs
from workbook.display import failures
from workbook.display.text import Text, show

Namespace = dict[str, Any]
# The library that a cell with each need calls.
UPSTREAM = {"tvm": "apache-tvm", "mac": "torch", "triton": "triton", "x86": "torch"}

# TVM prints a backtrace as it dies, whose paths and addresses differ from run to run.
TVM_FRAME = re.compile(r'^  File ".*", line \d+, in .*\n?', re.M)


def kernel(namespace: Namespace, line: str, cell: str) -> None:
    """%%kernel NAME: compile the cell as CUDA C++, and call it NAME."""
    code = Kernel(_numbered_as_shown(cell), _name("kernel", line))
    namespace[code.label] = code  # even if it does not compile, or the last version would run in its place
    compile_code(code)


def cpp(namespace: Namespace, line: str, cell: str) -> None:
    """%%cpp NAME: compile the cell as host C++. NAME.f(...) then calls its function f."""
    code = HostCode(_numbered_as_shown(cell), _name("cpp", line))
    namespace[code.label] = code
    compile_code(code)


def wgsl(namespace: Namespace, line: str, cell: str) -> Text | None:
    """%%wgsl NAME: compile the cell as a WebGPU shader. NAME.run(workgroups, ...) then runs it."""
    code = Shader(_numbered_as_shown(cell), _name("wgsl", line))
    namespace[code.label] = code
    if reason := needs.missing("webgpu"):
        return show(reason)
    try:
        code.compile()
    except WorkbookError as error:  # shown and not raised, since what compiles depends on the adapter
        return show(error, str(truesize.webgpu_adapter()), right=False)
    return None


def isolated(namespace: Namespace, line: str, cell: str) -> Text:
    """%%isolated [--needs NEED | --model "WHAT"]: run the cell in a child process, and show how it ends."""
    options = re.fullmatch(r"""\s*(?:--needs[\s=]+([\w-]+)|--model[\s=]+"(.+?)")?\s*(?:#.*)?""", line)
    if not options:
        raise InputError(f'%%isolated takes --model "what", or --needs and one of {", ".join(needs.NEEDS)}.')
    need, model = options.groups()
    if need and (reason := needs.missing(need)):
        return show(reason)
    is_tvm = need == "tvm"
    # TVM loads torch whenever it can, which doubles the cell's time and memory.
    hidden = ("torch",) if is_tvm and "torch" not in cell else ()
    outcome = run_isolated(_numbered_as_shown(cell), namespace, hidden)
    output = TVM_FRAME.sub("", outcome.output) if is_tvm and outcome.crash else outcome.output
    lines = output.rstrip().splitlines()
    if outcome.crash:
        lines.append(f"✗ {outcome.crash.reason}")
    ending = "died" if outcome.crash else "raised an exception" if outcome.raised else "ended normally"
    where = f"model of {model}" if model else _place(need, cell, namespace)
    return show("\n".join(lines) or "(no output)", f"{where}, in a child process that {ending}")


MAGICS: dict[str, Callable[[Namespace, str, str], Text | None]] = {
    magic.__name__: magic for magic in (kernel, cpp, wgsl, isolated)
}


def register(shell: Any) -> None:
    failures.watch(shell)
    for name, magic in MAGICS.items():
        bound = functools.update_wrapper(functools.partial(magic, shell.user_ns), magic)
        shell.register_magic_function(bound, "cell", name)


def _place(need: str | None, cell: str, namespace: Namespace) -> str:
    if need == "cuda":
        return f"GPU, {truesize.current_device().name}, with {_release('torch')}"
    if need in UPSTREAM:
        return f"upstream, {_release(UPSTREAM[need])}"
    calls_cpp = any(isinstance(namespace.get(name), HostCode) for name in re.findall(r"\w+", cell))
    return "this notebook's own C++" if calls_cpp else "CPU"


def _release(package: str) -> str:
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:  # built from source
        return package


def _numbered_as_shown(cell: str) -> str:
    return "\n" + cell  # the magic itself is line 1


def _name(magic: str, line: str) -> str:
    name = re.sub(r"(#|//).*", "", line).strip()
    if not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"Give the cell one name, as in %%{magic} scale.")
    return name
