"""The instrumented run and the checker, as a notebook shows them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from workbook.check import search
from workbook.check.cuda import plan_subject, tracer
from workbook.check.cuda.instrument import instrument
from workbook.check.cuda.plan import Plan, as_text
from workbook.check.report import FAULT, NOTHING_FOUND, Report
from workbook.code import Kernel
from workbook.display import picture as paint
from workbook.display.picture import Picture
from workbook.display.text import Text, show
from workbook.engine import device
from workbook.errors import InputError
from workbook.launch import Launch
from workbook.sizes import parse_size

TRACE_BLOCKS_LIMIT = 4096


def trace(launch: Launch, obey_ignore: bool = True) -> Text:
    """Run the launch's chosen blocks (or else its first and last), and show the first integer to go wrong."""
    chosen = launch.chosen_blocks()
    blocks = sorted({0, launch.block_count - 1}) if chosen is None else chosen.tolist()
    if len(blocks) > TRACE_BLOCKS_LIMIT:
        raise InputError(f"A trace runs up to {TRACE_BLOCKS_LIMIT:,} blocks, not {len(blocks):,}.")
    built = instrument(launch.kernel, launch.name)
    finding = device.cpu_worker.call(
        tracer.trace_blocks, built, launch, blocks, obey_ignore, cpu_seconds=plan_subject.CPU_SECONDS
    )
    where = f"CPU, instrumented, {len(blocks):,} of {launch.block_count:,} blocks"
    if finding is None:
        return show("No integer goes wrong in these blocks.", where, right=True)
    return show(finding, where, right=None)


def check_kernel(
    kernel: Kernel,
    grid: str | int | Sequence[str | int],
    block: str | int | Sequence[str | int],
    args: str | Sequence[str | float | None],
    name: str | None = None,
    max_n: str | float = search.DEFAULT_MAX_N,
    shared: str | int = 0,
) -> "Checked":
    """Find the first n that breaks a %%kernel cell. The arguments are those of `workbook check`."""
    if not isinstance(kernel, Kernel):
        raise InputError(f"check_kernel takes the name of a %%kernel cell, not {kernel!r:.60}.")
    plan = Plan(kernel, name, as_text(grid), as_text(block), as_text(args), as_text(shared))
    report = plan_subject.check(plan, parse_size(str(max_n)))
    return Checked.of(report)


@dataclass(frozen=True)
class Checked:
    """The fields of `workbook check --json`. A notebook shows the report as text, under a picture."""

    first_bad_n: int | None
    line: int | None
    kind: str | None
    message: str
    _report: Report
    file: str | None = None
    _ran_on: str = "CPU, instrumented"

    @classmethod
    def of(cls, report: Report, ran_on: str = "CPU, instrumented") -> "Checked":
        found = report.finding
        line, kind, file = (found.line, found.kind, found.file) if found else (None, None, None)
        return cls(report.first_bad_n, line, kind, str(report), report, file, ran_on)

    def __repr__(self) -> str:
        return self.message

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        report = self._report
        right = {NOTHING_FOUND: True, FAULT: False}.get(report.exit_code)
        where = f"{self._ran_on}, {report.effort}"
        alt = "The sizes that were tried, on a logarithmic line."
        picture = Picture(report.headline, right, where, report.details, height=176, alt=alt)
        _draw_sizes(picture, report)
        data, metadata = picture._repr_mimebundle_()
        image = (
            f'<img src="data:image/png;base64,{data["image/png"]}" width="{paint.WIDTH}" alt="{escape(alt)}">'
        )
        data["text/html"] = image + Text(self.message, right=right)._repr_html_()
        return data, metadata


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
