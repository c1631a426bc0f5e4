"""The control for one size: a slider, a box, and buttons for the sizes in the reports."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import ipywidgets as widgets

from truesize import InputError, parse_size

FONT = "16px"  # presentation mode does not enlarge widgets
# A style sheet, since ipywidgets 7 has no font_size. Jupyter marks the widgets of a kernel that has gone.
STYLE = f"""<style>
.workbook-explorer input[type=text], .workbook-explorer button {{ font-size: {FONT} }}
.workbook-explorer.jupyter-widgets-disconnected > :not(img) {{ display: none }}
.workbook-explorer.jupyter-widgets-disconnected::before {{
    content: "The kernel has restarted. To get the slider back, choose Run ▸ Run All Cells.";
    font: {FONT} var(--jp-ui-font-family); color: inherit; background: none; padding: 6px 0; margin: 0 }}
</style>"""


@dataclass(frozen=True)
class Size:
    """`boundaries` are the first sizes that behave differently. The slider starts just below the first."""

    name: str
    boundaries: Sequence[int] = ()
    reports: dict[str, int] = field(default_factory=dict)
    smallest: int = 1
    largest: int = 2**64
    why_largest: str = ""
    start: int | None = None

    @property
    def first(self) -> int:
        if self.start is not None:
            return self.start
        return max(self.boundaries[0] - 1, self.smallest) if self.boundaries else self.smallest

    def stops(self) -> list[int]:
        stops = {sign * 2**power for power in range(65) for sign in (1, -1)}
        stops |= {boundary + step for boundary in self.boundaries for step in (-1, 0, 1)}
        stops |= {self.smallest, self.largest, self.first, *self.reports.values()}
        return sorted(stop for stop in stops if self.smallest <= stop <= self.largest)

    def parse(self, text: str) -> int:
        value = parse_size(text)
        if not self.smallest <= value <= self.largest:
            why = f": {self.why_largest}" if self.why_largest and value > self.largest else ""
            raise InputError(f"{self.name} goes from {self.smallest:,} to {self.largest:,}{why}.")
        return value


def words(text: str) -> str:
    """Text for an HTML widget, where it must stay text."""
    style = f"font-size: {FONT}; line-height: 1.3; white-space: pre-wrap; display: inline-block"
    return f'<span style="{style}">{escape(text)}</span>' if text else ""


def button(label: str, on_click: Callable[[], None]) -> widgets.Button:
    made = widgets.Button(description=label, layout={"width": "auto"})
    made.on_click(lambda _: on_click())
    return made


class SizeControl:
    """The value stays a Python int: a browser's numbers are exact only up to 2**53."""

    def __init__(self, size: Size, on_change: Callable[[], None]) -> None:
        self.size, self.value = size, size.first
        self._stops = size.stops()
        self._on_change = on_change
        self._updating = False
        self.slider = widgets.SelectionSlider(
            options=[(f"{stop:,}", stop) for stop in self._stops],
            readout=False,
            layout={"flex": "1", "width": "auto", "padding": "0 6px"},
        )
        self.box = widgets.Text(continuous_update=False, layout={"width": "250px"})
        self.message = widgets.HTML(layout={"align_self": "flex-end"})
        self.buttons = [button(label, self._setter(value)) for label, value in size.reports.items()]
        line = widgets.HBox([self.slider, widgets.HTML(words(f"{size.name} =")), self.box])
        line.layout.align_items = "center"
        self.widget = widgets.VBox([line, self.message])
        self._show()
        self.slider.observe(self._moved, "value")
        self.box.observe(self._typed, "value")

    def set(self, value: int) -> None:
        is_new, self.value = value != self.value, value
        self._show()
        if is_new:  # clicks queue up, so a repeated one must cost nothing
            self._on_change()

    def next_stop(self, before: int) -> int:
        """Where one more step leads, if the value has come from `before`."""
        index = self.slider.index + (1 if self.value >= before else -1)
        return self._stops[min(max(index, 0), len(self._stops) - 1)]

    def _setter(self, value: int) -> Callable[[], None]:
        return lambda: self.set(value)

    def _show(self) -> None:
        self._updating = True
        try:
            self.slider.index = bisect_right(self._stops, self.value) - 1
            self.box.value = f"{self.value:,}"
            self.message.value = ""
        finally:
            self._updating = False

    def _moved(self, change: Any) -> None:
        if not self._updating:
            self.set(change.new)

    def _typed(self, change: Any) -> None:
        if self._updating:
            return
        try:
            value = self.size.parse(change.new)
        except InputError as error:
            self.message.value = words(f"⚠ {error!s:.200}")
        else:
            self.set(value)
