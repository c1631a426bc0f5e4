"""All that a lesson needs to draw its runs. docs/lessons.md shows how."""

from workbook.display.choice import Choice
from workbook.display.drawings import Bits, Caption, Grid, Legend, Ruler, Strip, power_ticks, ruler
from workbook.display.explore import slider
from workbook.display.observing import Observation, chosen_blocks_suffice, observe
from workbook.display.picture import INKS, PAPERS, TOP, Colour, Picture, Tile, bytes_in_words, power_name
from workbook.display.text import MARKS, origin, with_separators

# ruff: noqa: F401
