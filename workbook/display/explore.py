"""wb.explore: a slider over any function of a size, and the stock picture for what it returns."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

import truesize
from truesize import InputError, Kernel, Launch, Run, WorkbookError
from workbook.display.comparing import difference
from workbook.display.drawings import Bits, Caption, Ruler, Tried, power_ticks
from workbook.display.explorer import Explorer
from workbook.display.memory import bounded_memory
from workbook.display.picture import Picture
from workbook.display.reports import check_kernel, refuse_other_keys, trace
from workbook.display.size import Size
from workbook.display.text import Text, with_separators

IN_PYTHON = "Python, in this notebook"
WORDS = {True: "right", False: "wrong", None: "tried"}
TEXT_LINES = 7
ALT = "The sizes tried so far, marked right or wrong on a logarithmic axis, above the result."


def explore(
    function: Callable[..., Any] | Kernel,
    *sizes: Size | int,
    expect: Callable[..., Any] | None = None,
    still: int | tuple[int, ...] | None = None,
    tolerance: float | None = None,
    **launch: Any,
) -> Explorer:
    """A slider for each size, over `function(*sizes)`. A plain number stands for a boundary to start below.

    The function may return a Launch, a Run, a number, an array, True or False, a `wb.show`, or a Picture.
    `expect(*sizes)` gives the right result; for a launch, that is its last buffer. Without it, a launch is
    traced for integers that go wrong. A saved notebook shows `still`: by default, the boundaries.

    In place of the function, give a kernel and the `grid`, `block` and `args` that `wb.check_kernel` takes.
    """
    if isinstance(function, Kernel):
        refuse_other_keys(launch)
        sizes = sizes or (_first_bad_size(function, launch),)
        function = functools.partial(_described_launch, function, launch)
    elif launch or not callable(function):
        raise InputError(
            "explore takes a function of the size, such as lambda n: wb.Launch(...), "
            "or else a kernel with grid=, block= and args=."
        )
    controls = _sizes(function, sizes or (2**31,))
    if still is None:
        still = tuple(size.boundaries[0] if size.boundaries else size.first for size in controls)
    return Explorer(
        functools.partial(_observe, function, expect, tolerance),
        *controls,
        still=still if isinstance(still, tuple) else (still,),
        to_picture=Stock(controls).draw,
    )


def slider(draw: Callable[..., Any], *sizes: Size, still: Any = None) -> Callable[..., Explorer]:
    """A lesson's `explore`. It takes the arguments of `draw` but for the sizes, and follows their cells."""

    def explore_with(*args: Any, **options: Any) -> Explorer:
        given = inspect.signature(draw).bind_partial(*args, **options)  # so the sizes come after them
        return explore(
            functools.partial(draw, *given.args, **given.kwargs), *sizes, still=still
        ).keep_frames()

    return explore_with


def _first_bad_size(kernel: Kernel, launch: dict[str, Any]) -> int:
    try:
        return check_kernel(kernel, **launch).first_bad_n or 2**31
    except WorkbookError:  # the slider will show it
        return 2**31


def _described_launch(kernel: Kernel, launch: dict[str, Any], n: int) -> Launch:
    return truesize.launch_at(n, kernel, **{part: launch[part] for part in launch.keys() - {"max_n"}})


def _sizes(function: Callable[..., Any], sizes: tuple[Size | int, ...]) -> list[Size]:
    names = [*inspect.signature(function).parameters, *["n"] * len(sizes)]
    made = []
    for name, size in zip(names, sizes, strict=False):
        if isinstance(size, int | np.integer):
            size = Size(name, [int(size)], largest=max(8 * int(size), 2**34))
        if not isinstance(size, Size):
            raise InputError(f"A size is a wb.Size, or the number to start below, not {size!r:.60}.")
        made.append(size)
    return made


@bounded_memory()
def _observe(function: Callable[..., Any], expect: Any, tolerance: float | None, *values: int) -> Any:
    """A Picture, or else a Text and the integers whose bits are worth drawing."""
    result = function(*values)
    if isinstance(result, Picture):
        return result
    if isinstance(result, Text):
        return result, {}
    if isinstance(result, Launch):
        return _observe_launch(result, expect and expect(*values), tolerance), {}
    where = IN_PYTHON
    if isinstance(result, Run):
        if result.doubt:
            return Text(f"the result cannot be trusted\n{result.doubt}", result.where), {}
        where, result = result.where, result.outputs[-1]
        result = result.ravel()[0] if result.size == 1 else result
    if expect is None and isinstance(result, bool | np.bool_):
        return Text("right" if result else "wrong", where, bool(result)), {}
    numbers = {"result": result}
    if expect is None:
        text = Text(f"the result is {result}", where)
    else:
        numbers["should be"] = wanted = expect(*values)
        fault = difference(result, wanted, tolerance=tolerance)
        text = Text(fault or "the result is right", where, not fault)
    are_integers = all(isinstance(number, int | np.integer) for number in numbers.values())
    return text, numbers if are_integers else {}


def _observe_launch(launch: Launch, wanted: Any, tolerance: float | None) -> Text:
    launch = launch.with_buffers()
    if problem := launch.broken_limit():
        return Text(f"the launch is refused\n{problem}.", "CUDA's documented limits", False)
    if wanted is None:
        traced = trace(launch)
        if traced.right:
            return Text("no integer goes wrong in the blocks that ran", traced.where, True)
        return Text(f"this goes wrong\n{traced.verdict}", traced.where, False)
    run = truesize.run(launch)
    if run.doubt:
        return Text(f"the result cannot be trusted\n{run.doubt}", run.where)
    buffer, watched, got = launch.buffers[-1], launch.buffers[-1].watched(), run.outputs[-1]

    def wording(at: Any, value: Any, due: Any) -> str:
        return f"element {watched[at]} of the last buffer is {value}, but should be {due}."

    if fault := difference(got, wanted, "the last buffer", wording, tolerance, buffer.dtype):
        return Text(f"the result is wrong\n{fault}", run.where, False)
    seen = np.unique(watched).size
    sample = "all" if seen == buffer.count else f"a sample of {seen} of"
    elements = "its one element" if buffer.count == 1 else f"{sample} its {buffer.count} elements"
    return Text(f"right in {elements}", run.where, True)


class Stock:
    """The stock picture: the sizes tried so far on a log axis, and below it the result."""

    def __init__(self, sizes: list[Size]) -> None:
        self._sizes = sizes
        self._tried: dict[int, bool | None] = {}
        self._tried_with: Any = None

    def draw(self, observed: Any, values: list[int], version: Any) -> Picture:
        if isinstance(observed, Picture):
            return observed
        text, numbers = observed
        if self._tried_with != (version, values[1:]):  # the marks were earned by other code, or other sizes
            self._tried, self._tried_with = {}, (version, values[1:])
        self._tried[values[0]] = text.right
        at = ", ".join(f"{size.name} = {value}" for size, value in zip(self._sizes, values, strict=True))
        headline, _, details = text.verdict.partition("\n")
        picture = Picture(f"{at}: {headline}", text.right, text.where or IN_PYTHON, details, 320, ALT)
        size, largest = self._sizes[0], max(2, int(self._sizes[0].largest))
        axis = picture.add(Ruler(1, largest, power_ticks(largest), room=68, is_log=True))
        axis.mark(values[0], f"{size.name} = {values[0]:,}", height=48)
        picture.add(Tried(axis, self._tried, WORDS))
        lines = with_separators(details).splitlines()
        wrapped = [part for line in lines for part in textwrap.wrap(line, 96, drop_whitespace=len(line) > 96)]
        if wrapped:
            picture.add(Caption("\n".join(wrapped[:TEXT_LINES]), mono=True), left=20)
        count = 40 if all(int(number).bit_length() < 40 for number in numbers.values()) else 72
        for i, (label, number) in enumerate(numbers.items(), 1):
            places = [place for place in (0, 8, 16, 24, 32, 48, 64) if place < count and i == len(numbers)]
            picture.add(Caption(f"{label}: {number:,}", bold=True), Bits(int(number), count, places=places))
        return picture
