"""Size controls with a picture that is drawn again, from a new run, whenever a size changes."""

import contextlib
import dataclasses
import sys
import textwrap
import threading
from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as widgets

import truesize
from truesize import Launch, Run, WorkbookError
from workbook.display import following, saving
from workbook.display.choice import Choice, ChoiceControl
from workbook.display.frames import Frame, Frames
from workbook.display.picture import WIDTH, Picture
from workbook.display.size import STYLE, Size, SizeControl, button, words
from workbook.display.text import explain

REST_SECONDS = 0.3  # how long a size must stay put before it runs on the GPU
# A whole grid with more threads than these, or more bytes, waits for the button.
UNASKED_ON_GPU = (2**33, 2**36)
UNASKED_ON_CPU = (2**26, 2**31)
FOR_SCREEN_READERS = '<span class="verdict" role="status" style="position: absolute; left: -9999px">{}</span>'
# Widgets have no way to do these two things, so a hidden image does them as it loads. It gives the picture
# its alt text. And it scrolls back when Shift+Enter, which centres the next cell, has hidden the slider.
ON_ARRIVAL = """<img alt="{alt}" src="data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg'/>" onload="
for (const delay of [100, 500, 1000]) setTimeout(() => {{
    const explorer = this.closest('.workbook-explorer');
    explorer?.querySelector('img.widget-image')?.setAttribute('alt', this.alt);
    if (this.closest('.jp-Cell')?.nextElementSibling?.matches('.jp-mod-active'))
        explorer.scrollIntoView({{block: 'nearest'}});
}}, delay)">"""

Runner = Callable[[Launch], Run]


class Stopped(Exception):
    """The reader pressed Stop, or moved on to another size."""


class Explorer:
    """Shows `draw(*sizes)`. The saved notebook keeps the picture for the sizes in `still`.

    While a size moves, launches run their chosen blocks on the CPU. Then the size that it rests on runs on
    the GPU. Without one, or if the grid is very large, a button runs the whole grid.
    """

    def __init__(
        self,
        draw: Callable[..., Any],
        *sizes: Size,
        still: tuple[int, ...],
        to_picture: Callable[..., Picture] = lambda result, values, version: result,
    ) -> None:
        self._shell = following.notebook_shell()
        self._namespace = self._shell.user_ns if self._shell else {}
        self._current_draw = following.follow(draw, self._namespace)
        self._to_picture = to_picture
        self.still_values = list(still)
        self._on_gpu = truesize.current_device().kind == "cuda"
        self._lock = threading.RLock()
        self._cancel = threading.Event()
        self._unfinished: list[Launch] = []  # the launches of this size that have not run whole
        self._launches: list[Launch] = []
        self.background: threading.Thread | None = None
        self._lay_out(sizes)
        self.frames: Frames | None = None
        self._values_before = self.values

        first = self.still = self.draw_or_explain(self.values)
        unfinished = self._unfinished
        if self.still_values != self.values:
            self.still = self.draw_or_explain(self.still_values)
        self._unfinished = unfinished
        self._first_verdict, self._first_version = repr(first), self._version
        self._hidden.value = STYLE + ON_ARRIVAL.format(alt=escape(first.alt or "The result, as a picture."))
        self._show(first)
        self._set_busy(False)

        self._cell: str | None = None
        if self._shell:
            self._shell.events.register("post_run_cell", self._after_a_cell)

    def keep_frames(self) -> "Explorer":
        """Only for a `draw` that depends on nothing but the notebook's cells and the sizes."""
        self.frames = Frames(self._quick_frame, self._current_version)
        return self

    def _lay_out(self, sizes: tuple[Size, ...]) -> None:
        self.controls = [self._control(size) for size in sizes]
        self.whole_grid = button("Run the whole grid", self._start_whole_grid)
        self.stop = button("Stop", self._stop)
        self.progress = widgets.FloatProgress(max=1, layout={"width": "150px"})
        self.problem = widgets.HTML()
        self.image = widgets.Image(format="jpeg", layout={"width": "100%", "margin": "0"})
        self._spoken = widgets.HTML(layout={"height": "0", "margin": "0"})
        self._hidden = widgets.HTML(layout={"display": "none"})
        reports = [report for control in self.controls for report in control.buttons]
        buttons = widgets.HBox([*reports, self.whole_grid, self.progress, self.stop])
        buttons.layout.flex_flow = "row wrap"
        controls = [control.widget for control in self.controls]
        rows = [self._hidden, *controls, buttons, self.problem, self.image, self._spoken]
        self.widget = widgets.VBox(rows, layout={"max_width": f"{WIDTH}px", "width": "100%"})
        self.widget.add_class("workbook-explorer")

    def _control(self, size: Size) -> SizeControl | ChoiceControl:
        if isinstance(size, Choice):
            return ChoiceControl(size, self._changed)
        return SizeControl(size, self._changed)

    @property
    def values(self) -> list[int]:
        return [control.value for control in self.controls]

    def __repr__(self) -> str:
        return "\n".join(dict.fromkeys([self._first_verdict, repr(self.still)]))

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        still, metadata = saving.as_still(self.still.png()), self.still.metadata
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        return {saving.WIDGET_VIEW: view, "image/png": still, "text/plain": repr(self)}, metadata

    def close(self) -> None:
        """Stop any run, and give back the widgets and the pictures."""
        with self._lock:
            self._cancel.set()
            if self._shell:
                self._shell.events.unregister("post_run_cell", self._after_a_cell)
            _close(self.widget)
            # IPython's Out keeps this object, so it must let go of what is large.
            self.picture = self.still = Picture(repr(self.still), None, "", height=1)
            self._launches, self._unfinished, self.frames = [], [], None

    def _after_a_cell(self, result: Any) -> None:
        if result is None:
            return
        if self.frames:
            self.frames.forget()  # the cell may have changed any variable
        cell = getattr(result.info, "cell_id", None) or result.info.raw_cell
        if self._cell is None:
            self._cell = cell
        elif self._cell == cell:  # our own cell was run again, so nobody can see us
            self.close()
        elif self._version != self._current_version():
            self._changed()

    def _current_version(self) -> list[Any]:
        return following.version(self._current_draw(), self._namespace)

    def _draw(self, values: list[int], runner: Runner) -> Picture:
        draw = self._current_draw()
        self._version = following.version(draw, self._namespace)
        with truesize.running_with(runner):
            return self._to_picture(draw(*values), values, self._version)

    def draw_or_explain(self, values: list[int]) -> Picture:
        """An edit that breaks the picture must not stop Run All."""
        self._unfinished = []
        try:
            return self._draw(values, self._run_unasked)
        except Exception as error:
            message = explain(error)
            picture = Picture("There is nothing to draw yet", None, "", message, height=200)
            lines = [part for line in message.splitlines() for part in textwrap.wrap(line, 96)]
            for i, line in enumerate(lines[:7]):
                picture.text(12, 58 + 20 * i, line, size=13.33, mono=True)
            return picture

    def _changed(self) -> None:
        with self._lock:
            self._cancel.set()
        self._launches, self._unfinished = [], []
        self._redraw(self._picture_for_a_move, threading.Event())
        if self._on_gpu and any(_is_within(launch, UNASKED_ON_GPU) for launch in self._launches):
            self._unfinished = [x for x in self._unfinished if not _is_within(x, UNASKED_ON_GPU)]
            self._in_background(self._rest_then_run_on_gpu)
        self._set_busy(False)
        moves = zip(self.controls, self._values_before, strict=True)
        ahead = tuple(
            size.value if size.value == before else size.next_stop(before) for size, before in moves
        )
        self._values_before = self.values
        if self.frames:
            self.frames.draw_when_idle(ahead)

    def _picture_for_a_move(self) -> Picture:
        if not self.frames:
            return self._draw(self.values, self._run_quickly)
        self._version = self._current_version()
        frame = self.frames.at(tuple(self.values))
        self._launches, self._unfinished = list(frame.launches), list(frame.unfinished)
        return self._to_picture(frame.result, self.values, self._version)

    def _quick_frame(self, sizes: tuple[int, ...]) -> Frame:
        """It may be drawn ahead, so what is known of the size on the screen is put back."""
        shown = self._launches, self._unfinished
        self._launches, self._unfinished = [], []
        try:
            with truesize.running_with(self._run_quickly):
                return Frame(self._current_draw()(*sizes), self._launches, self._unfinished)
        finally:
            self._launches, self._unfinished = shown

    def _redraw(
        self, draw: Callable[[], Picture], cancel: threading.Event, keep_picture: bool = False
    ) -> None:
        # An exception in a widget's callback would show nowhere, so it is put in the widget.
        try:
            picture = draw()
            with self._lock:
                if not cancel.is_set():
                    self._show(picture)
                    self._leave_for_saving()
        except Exception as error:
            if not cancel.is_set():
                self.problem.value = words(f"⚠ {explain(error)}")
                if not keep_picture:  # it shows another size
                    self.image.layout.visibility = "hidden"
                    self._spoken.value = ""

    def _show(self, picture: Picture) -> None:
        self.picture = picture
        self.image.value = picture.jpeg
        self.image.layout.visibility = "visible"
        self.problem.value = ""
        self._spoken.value = FOR_SCREEN_READERS.format(escape(f"{picture!r} ({picture.where})"))

    def _leave_for_saving(self) -> None:
        """The compared text stays as it was until the code is edited, so that nbval still passes."""
        if hasattr(self._shell, "kernel"):
            text = repr(self if self._version == self._first_version else self.picture)
            saving.leave_latest(self.widget.model_id, self.image.value, self.picture.in_words, text)

    def _run_unasked(self, launch: Launch) -> Run:
        if self._on_gpu and _is_within(launch, UNASKED_ON_GPU):
            return truesize.run(launch)
        return self._run_quickly(launch)

    def _run_quickly(self, launch: Launch) -> Run:
        self._launches.append(launch)
        if launch.blocks is None and not launch.broken_limit() and not _is_within(launch, UNASKED_ON_CPU):
            self._unfinished.append(launch)
            raise WorkbookError("This grid is too large to run at every move. Choose some with blocks=.")
        run = truesize.run(launch, "cpu")
        if not run.whole_grid:
            self._unfinished.append(launch)
        return run

    def _in_background(self, job: Callable[[threading.Event], None]) -> None:
        self._cancel.set()
        self._cancel = threading.Event()
        if "google.colab" in sys.modules:  # it drops what other threads send to a widget
            return job(self._cancel)
        self.background = threading.Thread(target=job, args=[self._cancel], daemon=True)
        self.background.start()

    def _rest_then_run_on_gpu(self, cancel: threading.Event) -> None:
        if not cancel.wait(REST_SECONDS):
            self._redraw(lambda: self._draw(self.values, self._run_unasked), cancel)

    def _start_whole_grid(self) -> None:
        if not self.whole_grid.disabled:
            self.problem.value = ""
            self._set_busy(True)
            self._in_background(self._run_whole_grid)

    def _run_whole_grid(self, cancel: threading.Event) -> None:
        def report(fraction: float) -> None:
            if cancel.is_set():
                raise Stopped
            self.progress.value = fraction

        def run_whole(launch: Launch) -> Run:
            report(0)
            return truesize.run(dataclasses.replace(launch, blocks=None), progress=report)

        self._redraw(lambda: self._draw(self.values, run_whole), cancel, keep_picture=True)
        with self._lock:
            if not cancel.is_set():
                self._set_busy(False)
                self.problem.value = self.problem.value or words("Finished: the whole grid has run.")

    def _stop(self) -> None:
        with self._lock:
            self._cancel.set()
            self._set_busy(False)
        self.problem.value = words("Stopped. The picture is from the run before.")

    def _set_busy(self, busy: bool) -> None:
        is_possible = all(map(truesize.current_device().can_run_whole, self._unfinished))
        is_offered = bool(self._unfinished) and is_possible
        self.whole_grid.disabled = busy
        self.whole_grid.layout.display = None if is_offered and not busy else "none"
        self.progress.layout.display = self.stop.layout.display = None if busy else "none"
        self.progress.value = 0


def _is_within(launch: Launch, limits: tuple[int, int]) -> bool:
    return launch.thread_count <= limits[0] and launch.nbytes <= limits[1]


def _close(widget: widgets.Widget) -> None:
    for child in getattr(widget, "children", ()):
        _close(child)
    widget.close()
    for part in ("layout", "style"):
        with contextlib.suppress(AttributeError):
            getattr(widget, part).close()
    if isinstance(widget, widgets.Image):
        widget.value = b""
