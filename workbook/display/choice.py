"""A control that stands in for a slider: one button for each of a few options."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import ipywidgets as widgets

from workbook.display.size import Size, words


@dataclass(frozen=True)
class Choice(Size):
    """Its value is the position of the chosen option, and starts at 0."""

    options: Sequence[str] = ()
    start: int | None = 0


class ChoiceControl:
    def __init__(self, choice: Choice, on_change: Callable[[], None]) -> None:
        self.size = choice
        self.buttons: list[widgets.Button] = []
        style = {"button_width": "auto"}
        self.toggles = widgets.ToggleButtons(options=choice.options, index=choice.first, style=style)
        self.toggles.observe(lambda _: on_change(), "index")
        label = widgets.HTML(words(choice.name), layout={"width": "70px"})
        self.widget = widgets.HBox([label, self.toggles], layout={"align_items": "center"})

    @property
    def value(self) -> int:
        return self.toggles.index

    def next_stop(self, before: int) -> int:
        """Any button may be the next, so there is nothing to draw ahead."""
        return self.value
