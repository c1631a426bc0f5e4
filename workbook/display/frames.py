"""A lesson's slider keeps its latest frames, and draws the next stop while the reader is looking."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from truesize import Launch
from workbook.display.picture import Picture

FRAMES_KEPT = 4
IDLE_SECONDS = 0.05  # so that the frame just drawn reaches the browser first

Sizes = tuple[int, ...]


@dataclass
class Frame:
    result: Any  # what the slider's function returned
    launches: list[Launch]
    unfinished: list[Launch]  # those that have not run whole


@dataclass
class Frames:
    draw: Callable[[Sizes], Frame]
    version: Callable[[], Any]  # changes with any edit
    _kept: dict[Sizes, Frame] = field(default_factory=dict)
    _kept_for: Any = None
    _waiting: asyncio.TimerHandle | None = None

    def at(self, sizes: Sizes) -> Frame:
        if self._kept_for != (version := self.version()):
            self.forget()
            self._kept_for = version
        self._kept[sizes] = frame = self._kept.pop(sizes, None) or self.draw(sizes)
        if len(self._kept) > FRAMES_KEPT:
            del self._kept[next(iter(self._kept))]
        return frame

    def draw_when_idle(self, sizes: Sizes) -> None:
        def draw_ahead() -> None:
            with contextlib.suppress(Exception):  # it will be shown if the reader gets there
                if isinstance(result := self.at(sizes).result, Picture):
                    result.jpeg  # noqa: B018

        self._stop_waiting()
        with contextlib.suppress(RuntimeError):  # outside a notebook, nothing is ever idle
            self._waiting = asyncio.get_running_loop().call_later(IDLE_SECONDS, draw_ahead)

    def forget(self) -> None:
        self._stop_waiting()
        self._kept.clear()

    def _stop_waiting(self) -> None:
        if self._waiting:
            self._waiting.cancel()
