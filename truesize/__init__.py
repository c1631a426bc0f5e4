"""Run and check GPU code at its true size, with or without a GPU. These names are the whole interface."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbook.check.command import check_command as check_command
    from workbook.check.cuda.plan import launch_at as launch_at
    from workbook.check.cuda.plan_subject import check_kernel as check_kernel
    from workbook.check.cuda.trace import trace as trace
    from workbook.check.report import Report as Report
    from workbook.check.triton.check import check_triton as check_triton
    from workbook.check.triton.interpreter import TritonTensor as TritonTensor
    from workbook.check.triton.interpreter import run_triton as run_triton
    from workbook.code import Code as Code
    from workbook.code import Kernel as Kernel
    from workbook.engine.cpu.host import HostCode as HostCode
    from workbook.engine.device import compile_code as compile_code
    from workbook.engine.device import current_device as current_device
    from workbook.engine.device import run as run
    from workbook.engine.device import running_with as running_with
    from workbook.engine.device import time_launch as time_launch
    from workbook.engine.isolated import run_isolated as run_isolated
    from workbook.errors import Crash as Crash
    from workbook.errors import InputError as InputError
    from workbook.errors import ResultWarning as ResultWarning
    from workbook.errors import WorkbookError as WorkbookError
    from workbook.launch import Buffer as Buffer
    from workbook.launch import Each as Each
    from workbook.launch import Launch as Launch
    from workbook.launch import Run as Run
    from workbook.launch import cdiv as cdiv
    from workbook.sizes import parse_size as parse_size

# Each module is imported on first use, so that workers and the command line start quickly.
_NAMES_IN = {
    "code": ["Code", "Kernel"],
    "launch": ["Buffer", "Each", "Launch", "Run", "cdiv"],
    "sizes": ["parse_size"],
    "errors": ["WorkbookError", "InputError", "Crash", "ResultWarning"],
    "engine.device": ["run", "time_launch", "compile_code", "current_device", "running_with"],
    "engine.cpu.host": ["HostCode"],
    "engine.isolated": ["run_isolated"],
    "check.command": ["check_command"],
    "check.report": ["Report"],
    "check.cuda.trace": ["trace"],
    "check.cuda.plan": ["launch_at"],
    "check.cuda.plan_subject": ["check_kernel"],
    "check.triton.check": ["check_triton"],
    "check.triton.interpreter": ["TritonTensor", "run_triton"],
}
_HOMES = {name: module for module, names in _NAMES_IN.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"truesize has no {name!r}. It has: {', '.join(__all__)}.")
    return getattr(importlib.import_module(f"workbook.{_HOMES[name]}"), name)
