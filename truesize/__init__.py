"""Run and check GPU code at its true size, with or without a GPU. These names are the whole interface."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from truesize.check.command import check_command as check_command
    from truesize.check.cuda.plan import launch_at as launch_at
    from truesize.check.cuda.plan_subject import check_kernel as check_kernel
    from truesize.check.cuda.trace import trace as trace
    from truesize.check.launcher import check_launcher as check_launcher
    from truesize.check.report import Report as Report
    from truesize.check.triton.check import check_triton as check_triton
    from truesize.check.triton.check import has_triton as has_triton
    from truesize.check.triton.interpreter import TritonTensor as TritonTensor
    from truesize.check.triton.interpreter import run_triton as run_triton
    from truesize.code import Code as Code
    from truesize.code import Kernel as Kernel
    from truesize.engine.assembly import assemble as assemble
    from truesize.engine.cpu.host import HostCode as HostCode
    from truesize.engine.device import compile_code as compile_code
    from truesize.engine.device import current_device as current_device
    from truesize.engine.device import run as run
    from truesize.engine.device import running_with as running_with
    from truesize.engine.device import time_launch as time_launch
    from truesize.engine.isolated import run_isolated as run_isolated
    from truesize.engine.webgpu import Shader as Shader
    from truesize.engine.webgpu import webgpu_adapter as webgpu_adapter
    from truesize.errors import Crash as Crash
    from truesize.errors import InputError as InputError
    from truesize.errors import ResultWarning as ResultWarning
    from truesize.errors import WorkbookError as WorkbookError
    from truesize.launch import Buffer as Buffer
    from truesize.launch import Each as Each
    from truesize.launch import Launch as Launch
    from truesize.launch import Run as Run
    from truesize.launch import cdiv as cdiv
    from truesize.sizes import parse_size as parse_size

# Each module is imported on first use, so that workers and the command line start quickly.
_NAMES_IN = {
    "code": ["Code", "Kernel"],
    "launch": ["Buffer", "Each", "Launch", "Run", "cdiv"],
    "sizes": ["parse_size"],
    "errors": ["WorkbookError", "InputError", "Crash", "ResultWarning"],
    "engine.device": ["run", "time_launch", "compile_code", "current_device", "running_with"],
    "engine.assembly": ["assemble"],
    "engine.cpu.host": ["HostCode"],
    "engine.isolated": ["run_isolated"],
    "engine.webgpu": ["Shader", "webgpu_adapter"],
    "check.command": ["check_command"],
    "check.launcher": ["check_launcher"],
    "check.report": ["Report"],
    "check.cuda.trace": ["trace"],
    "check.cuda.plan": ["launch_at"],
    "check.cuda.plan_subject": ["check_kernel"],
    "check.triton.check": ["check_triton", "has_triton"],
    "check.triton.interpreter": ["TritonTensor", "run_triton"],
}
_HOMES = {name: module for module, names in _NAMES_IN.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"truesize has no {name!r}. It has: {', '.join(__all__)}.")
    return getattr(importlib.import_module(f"truesize.{_HOMES[name]}"), name)
