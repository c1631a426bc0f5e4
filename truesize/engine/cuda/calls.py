"""Calls to NVIDIA's driver, each with its status checked."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from cuda.bindings import driver

from truesize.errors import WorkbookError


class DriverError(WorkbookError):
    def __init__(self, function: str, status: str) -> None:
        super().__init__(function, status)
        self.function = function
        self.status = status

    def __str__(self) -> str:
        return f"{self.function} gave {self.status}"


def call(function: Callable[..., tuple[Any, ...]], *args: Any) -> Any:
    """The function's result, if it has one."""
    status, *results = function(*args)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DriverError(function.__name__, status.name)
    return results[0] if results else None


def on_exit(cleanup: ExitStack, function: Callable[..., tuple[Any, ...]], *args: Any) -> None:
    """Make this call when `cleanup` unwinds. Its failure never hides an earlier error."""

    def leave(earlier_error: object, *_: object) -> None:
        if earlier_error:
            function(*args)
        else:
            call(function, *args)

    cleanup.push(leave)
