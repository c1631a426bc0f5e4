"""Size controls above a picture that is drawn again, from a new run, whenever a size changes."""

import dataclasses
import threading
from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as widgets

from workbook.display.picture import WIDTH, Picture
from workbook.display.size import Size, SizeControl, button, words
from workbook.engine import device
from workbook.engine.worker.parent import Worker
from workbook.errors import WorkbookError
from workbook.launch import Launch, Run

REST_SECONDS = 0.3  # how long a size must stay put before it runs on the GPU
FOR_SCREEN_READERS = '<span class="verdict" role="status" style="position: absolute; left: -9999px">{}</span>'


class Stopped(Exception):
    """The reader pressed Stop, or moved on to another size."""


class Explorer:
    """Shows `draw(*sizes)`. The saved notebook keeps the picture for the sizes in `still`.

    While a size moves, launches run their chosen blocks on the CPU. Then the size that it rests on runs on
    the GPU; without one, a button runs the whole grid.
    """

    def __init__(self, draw: Callable[..., Picture], *sizes: Size, still: tuple[int, ...]) -> None:
        self._draw = draw
        self._on_gpu = device.current().kind == "cuda"
        self._lock = threading.RLock()
        self._cancel = threading.Event()
        self._runs: list[Run] = []
        self.background: threading.Thread | None = None

        self.controls = [SizeControl(size, self._changed) for size in sizes]
        self.whole_grid = button("Run the whole grid", self._start_whole_grid)
        self.stop = button("Stop", self._stop)
        self.progress = widgets.FloatProgress(max=1, layout={"width": "150px"})
        self.problem = widgets.HTML()
        self.image = widgets.Image(format="png", layout={"width": "100%", "margin": "0"})
        self._spoken = widgets.HTML(layout={"height": "0", "margin": "0"})
        reports = [report for control in self.controls for report in control.buttons]
        buttons = widgets.HBox([*reports, self.whole_grid, self.progress, self.stop])
        buttons.layout.flex_flow = "row wrap"
        rows = [
            *(control.widget for control in self.controls),
            buttons,
            self.problem,
            self.image,
            self._spoken,
        ]
        self.widget = widgets.VBox(rows, layout={"max_width": f"{WIDTH}px", "width": "100%"})
        self.widget.add_class("workbook-explorer")

        self.still = draw(*still)
        with device.running_with(self._run_anywhere):
            self._show(draw(*self.values))
        self._first_verdict = repr(self.picture)
        self._set_busy(False)

    @property
    def values(self) -> list[int]:
        return [control.value for control in self.controls]

    def __repr__(self) -> str:
        return "\n".join(dict.fromkeys([self._first_verdict, repr(self.still)]))

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = self.still._repr_mimebundle_()
        return {**self.widget._repr_mimebundle_(), **data, "text/plain": repr(self)}, metadata

    def _changed(self) -> None:
        with self._lock:
            self._cancel.set()
        self._runs.clear()
        self._redraw(self._run_quickly, threading.Event())
        self._set_busy(False)
        if self._on_gpu and self._runs:
            self._in_background(self._rest_then_run_on_gpu)

    def _redraw(self, runner: Callable[[Launch], Run] | None, cancel: threading.Event) -> None:
        # An exception in a widget's callback would show nowhere, so it is put in the widget.
        try:
            with device.running_with(runner):
                picture = self._draw(*self.values)
            with self._lock:
                if not cancel.is_set():
                    self._show(picture)
        except Exception as error:
            if not cancel.is_set():
                kind = "" if isinstance(error, WorkbookError) else f"{type(error).__name__}: "
                self.problem.value = words(f"⚠ {kind}{error!s:.600}")
                self.image.layout.visibility = "hidden"  # it shows another run
                self._spoken.value = ""

    def _show(self, picture: Picture) -> None:
        self.picture = picture
        self.image.value = picture.png()
        self.image.layout.visibility = "visible"
        self.problem.value = ""
        self._spoken.value = FOR_SCREEN_READERS.format(escape(f"{picture!r} ({picture.where})"))

    def _run_anywhere(self, launch: Launch) -> Run:
        self._runs.append(device.run(launch, device.current().kind))
        return self._runs[-1]

    def _run_quickly(self, launch: Launch) -> Run:
        self._runs.append(device.run_on_cpu(launch))
        return self._runs[-1]

    def _in_background(self, job: Callable[[threading.Event], None]) -> None:
        self._cancel = threading.Event()
        self.background = threading.Thread(target=job, args=[self._cancel], daemon=True)
        self.background.start()

    def _rest_then_run_on_gpu(self, cancel: threading.Event) -> None:
        if not cancel.wait(REST_SECONDS):
            self._redraw(None, cancel)

    def _start_whole_grid(self) -> None:
        if not self.whole_grid.disabled:
            self._set_busy(True)
            self._in_background(self._run_whole_grid)

    def _run_whole_grid(self, cancel: threading.Event) -> None:
        def report(fraction: float) -> None:
            if cancel.is_set():
                raise Stopped
            self.progress.value = fraction

        worker = Worker(keep_warm=False)  # its own, so that other cells can run meanwhile
        self._redraw(lambda x: device.run_on_cpu(dataclasses.replace(x, blocks=None), worker, report), cancel)
        worker.stop()
        with self._lock:
            if not cancel.is_set():
                self._set_busy(False)

    def _stop(self) -> None:
        with self._lock:
            self._cancel.set()
            self._set_busy(False)
        self.problem.value = words("Stopped. The picture is from the run before.")

    def _set_busy(self, busy: bool) -> None:
        is_offered = not self._on_gpu and not all(run.whole_grid for run in self._runs)
        self.whole_grid.disabled = busy
        self.whole_grid.layout.display = None if is_offered and not busy else "none"
        self.progress.layout.display = self.stop.layout.display = None if busy else "none"
        self.progress.value = 0
