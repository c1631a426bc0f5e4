"""The trace and the checkers, for a notebook or a test. Only showing one needs a plotting library."""

import contextlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import truesize
from truesize import Kernel, Launch, Report
from workbook import needs
from workbook.display.text import Text, Verdict


def trace(launch: Launch, obey_ignore: bool = True) -> Verdict:
    """Run the launch's chosen blocks (or else its first and last), and show the first integer to go wrong."""
    traced = truesize.trace(launch, obey_ignore)
    if traced.finding:
        return Verdict(str(traced.finding), traced.where)
    return Verdict("No integer goes wrong in these blocks.", traced.where, right=True)


def refuse_other_keys(launch: dict[str, Any]) -> None:
    needed = "A kernel's launch is described by grid=, block= and args="
    for key in launch.keys() - {"grid", "block", "args", "name", "max_n", "shared"}:
        meant = {"threads": "block", "blocks": "grid"}.get(key)
        raise truesize.InputError(
            f"{needed}, and not {key}=." + (f" Did you mean {meant}=?" if meant else "")
        )
    for key in (key for key in ("grid", "block", "args") if launch.get(key, ...) is ...):
        raise truesize.InputError(f"{needed}, and {key}= is missing.")


def check_kernel(
    kernel: Kernel,
    grid: Any = ...,
    block: Any = ...,
    args: Any = ...,
    name: str | None = None,
    max_n: str | float = "2**34",
    shared: str | int = 0,
    **mistaken: Any,
) -> "Checked":
    """Find the first n that breaks a %%kernel cell. The arguments are those of `workbook check`."""
    refuse_other_keys({"grid": grid, "block": block, "args": args, **mistaken})
    return Checked(truesize.check_kernel(kernel, grid, block, args, name, max_n, shared), "CPU, instrumented")


def check_launcher(source: str | Path, call: str, *options: str) -> "Checked | Verdict":
    """Find the first n at which `call` breaks a launcher or its kernels, as `workbook check --call` does.

    `source` is CUDA C++, or a file's Path. `options` are the command's others, such as "-Iinclude".
    """
    if reason := needs.missing("launchers"):
        return Verdict(reason)
    with contextlib.redirect_stderr(io.StringIO()):  # its progress has times in it, which nbval would compare
        report = truesize.check_launcher(source, call, *options)
    return Checked(report, "CPU, instrumented, with the real headers")


def check_triton(
    call: Callable[[int], Any],
    max_n: str | int = "2**34",
    max_gib: float = 256,
    kernel: str | None = None,
    every: bool = False,
) -> "Checked":
    """Find the first n at which `call(n)` breaks a Triton kernel. It runs in a worker, with no GPU.

    `call` makes its tensors with device="cuda" and launches as usual. `every` is the command's --all.
    """
    report = truesize.check_triton(call, max_n, max_gib, kernel, every)
    return Checked(report, "CPU, Triton's IR on a model of an H100")


@dataclass(frozen=True)
class Checked:
    """It has the fields of `workbook check --json`, and is true only if the search ended with no finding."""

    report: Report
    ran_on: str

    def __getattr__(self, field: str) -> Any:
        if field not in ("first_bad_n", "file", "line", "kind", "message"):
            raise AttributeError(f"A check's result has no {field}.")
        return self.report.as_json()[field]

    def __bool__(self) -> bool:
        return self.report.right is True

    def __repr__(self) -> str:
        return str(self.report)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        from workbook.display.report_picture import draw_report

        picture = draw_report(self.report, self.ran_on)
        data, metadata = picture._repr_mimebundle_()
        source, width = f"data:image/png;base64,{data['image/png']}", metadata["image/png"]["width"]
        image = f'<img src="{source}" width="{width}" alt="{escape(picture.alt)}">'
        data["text/html"] = image + Text(repr(self), right=self.report.right)._repr_html_()
        return data, metadata
