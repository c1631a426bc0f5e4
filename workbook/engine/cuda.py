"""The CUDA back end. This part runs in the worker."""

from workbook.engine.code import Kernel
from workbook.engine.errors import WorkbookError
from workbook.engine.launch import Launch, Run


def card_name() -> str:
    raise WorkbookError("no NVIDIA driver was found.")


def check_syntax(kernel: Kernel) -> None:
    raise NotImplementedError


def execute(launch: Launch) -> Run:
    raise NotImplementedError
