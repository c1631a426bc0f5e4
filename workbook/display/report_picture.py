"""The picture of a checker's report."""

from truesize import Report
from workbook.display.drawings import Ruler, Tried, power_ticks
from workbook.display.picture import Colour, Picture

WORDS = {True: "nothing found", None: "not finished", False: "breaks"}


def draw_report(report: Report, ran_on: str) -> Picture:
    where, alt = f"{ran_on}, {report.effort}", "The sizes that were tried, on a logarithmic line."
    picture = Picture(report.headline, report.right, where, report.details, height=176, alt=alt)
    largest = 2 ** (max(256, report.searched_to, *report.tried) - 1).bit_length()
    axis = Ruler(1, largest, power_ticks(largest) | {1: "n = 1"}, room=52, is_log=True)
    outcomes = {n: not found or (False if found.is_fault else None) for n, found in report.tried.items()}
    picture.add(axis, Tried(axis, outcomes, WORDS, neither=Colour.AMBER))
    return picture
