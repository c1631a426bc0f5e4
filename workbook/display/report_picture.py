"""The picture of a checker's report."""

from typing import Any

from truesize import Report
from workbook.display.drawings import Caption, Ruler, Tried, power_ticks
from workbook.display.picture import Colour, Picture, power_name

WORDS = {True: "nothing found", None: "not finished", False: "breaks"}


def draw_report(report: Report, ran_on: str) -> Picture:
    misfit = report.finding and report.finding.misfit
    where, alt = f"{ran_on}, {report.effort}", "The sizes that were tried, on a logarithmic line."
    alt += " Below, the number that goes wrong, and where it lands." if misfit else ""
    picture = Picture(report.headline, report.right, where, report.details, 330 if misfit else 176, alt)
    largest = (
        2 ** (max(256, report.searched_to, 32 * (report.refused_from or 0), *report.tried) - 1).bit_length()
    )
    axis = Ruler(1, largest, power_ticks(largest) | {1: "n = 1"}, room=52, is_log=True)
    outcomes = {n: not found or (False if found.is_fault else None) for n, found in report.tried.items()}
    picture.add(axis, Tried(axis, outcomes, WORDS, neither=Colour.AMBER))
    if report.refused_from:
        axis.span(report.refused_from, largest, Colour.PALE_AMBER, "refused")
    if misfit:
        _draw_wrap(picture, misfit)
    return picture


def _draw_wrap(picture: Picture, misfit: Any) -> None:
    held, true, wrapped = misfit.held, misfit.true, misfit.wrapped
    margin = (held.stop - held.start) // 6
    end = power_name(held.stop.bit_length() - 1)
    ticks = {held.start: f"−{end}", 0: "0", held.stop: end}
    line = Ruler(min(held.start, true) - margin, max(held.stop, true) + margin, ticks, room=76)
    picture.add(Caption("The number that goes wrong at that size", bold=True, gap=14), line)
    line.span(held.start, held.stop, Colour.PALE_BLUE, "what its type can hold")
    line.jump(true, wrapped, f"it should be {true:,}, and wraps to {wrapped:,}".replace("-", "−"), height=48)
