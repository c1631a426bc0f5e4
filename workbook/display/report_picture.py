"""The picture of a checker's report."""

import math

from truesize import Report
from workbook.display import picture as paint
from workbook.display.picture import Picture


def draw_report(report: Report, ran_on: str) -> Picture:
    where, alt = f"{ran_on}, {report.effort}", "The sizes that were tried, on a logarithmic line."
    picture = Picture(report.headline, report.right, where, report.details, height=176, alt=alt)
    _draw_sizes(picture, report)
    return picture


def _draw_sizes(picture: Picture, report: Report) -> None:
    """Every size that was tried, on a logarithmic line."""
    left, width, y = 40, 740, 104
    top = max(8, math.ceil(math.log2(max(*report.tried, report.searched_to))))

    def x(n: int) -> float:
        return left + width * math.log2(n) / top

    picture.line([left, left + width], [y + 12, y + 12], paint.GREY, linewidth=1)
    for power in range(0, top + 1, 4 if top <= 40 else 8):
        picture.line([x(2**power)] * 2, [y + 12, y + 17], paint.GREY, linewidth=1)
        picture.text(
            x(2**power), y + 30, f"2{paint.superscript(power)}" if power else "n = 1", 14, align="center"
        )
    styles = {
        None: ("nothing found", paint.GREEN, "o", y),
        False: ("not finished", paint.AMBER, "s", y - 9),
        True: ("breaks", paint.RED, "X", y - 18),
    }
    legend = left
    for is_fault, (label, colour, marker, row) in styles.items():
        xs = [x(n) for n, found in report.tried.items() if (found and found.is_fault) is is_fault]
        if xs:
            picture.line(
                [*xs, legend],
                [*[row] * len(xs), 56],
                colour,
                linestyle="",
                marker=marker,
                ms=7 + 4 * bool(is_fault),
            )
            picture.text(legend + 12, 56, label, size=14)
            legend += 150
