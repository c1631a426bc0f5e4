"""The kernels with known answers. Each case.toml gives the launch, the right answer, and why it is right."""

import tomllib
from pathlib import Path

FILES = sorted(Path(__file__).parents[1].glob("truesize/check/kernels/*/*.cu"))


def options(path):
    """The options of `workbook check` for this file, and the first bad n and line that it should give."""
    case = tomllib.loads(path.with_name("case.toml").read_text())
    launch = {key: case.get(f"{path.stem}_{key}", case[key]) for key in ("kernel", "grid", "block", "args")}
    expected = (case["first_bad_n"], case["line"] or None) if path.stem == "bug" else (None, None)
    return launch, case["max_n"], expected
