"""The verdict on an exercise. It never raises, so that Run All goes on."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from workbook.code import Code
from workbook.display.text import Text, origin, show
from workbook.engine import device
from workbook.errors import Crash, WorkbookError
from workbook.launch import Launch, Run

Case = TypeVar("Case")


def grade(answer: Code, cases: Iterable[tuple[str, Case]], fault_in: Callable[[Case], str | None]) -> Text:
    """Try the named cases in order. `fault_in` says where the answer goes wrong in one, or returns None.

    A failing answer that still holds the starter's TODO is "not yet" rather than wrong.
    """
    if not isinstance(answer, Code):
        return show(f"This check takes the name of the exercise's cell, not {answer!r:.60}.", right=False)
    runs: list[Run] = []

    def run_and_note(launch: Launch) -> Run:
        runs.append(device.run(launch, device.current().kind))
        return runs[-1]

    passed = []
    for name, case in cases:
        try:
            with device.running_with(run_and_note):
                fault = fault_in(case)
        except WorkbookError as error:
            if isinstance(error, Crash) and error.reason.startswith("Interrupted"):
                raise
            fault = str(error)
        if fault and "TODO" in answer.source:
            return show(f"Not yet. As it stands, at {name}: {fault}", origin(*runs) or "CPU")
        if fault:
            return show(f"Wrong at {name}: {fault}", origin(*runs) or "CPU", right=False)
        passed.append(name)
    return show(
        f"Right in all {len(passed)} cases, the last being {passed[-1]}.", origin(*runs) or "CPU", right=True
    )
