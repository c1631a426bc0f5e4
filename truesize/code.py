"""The source of a compiled cell or a .cu file."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from truesize import source
from truesize.errors import InputError

QUOTED_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.M)


@dataclass(frozen=True, repr=False)
class Code:
    """C++ text, or the Path of a file that holds it. `label` names it in messages.

    `#include "..."` looks in `include_folder`: the file's own, or else the current one.
    With `traps_overflow`, a signed overflow on the CPU is a Crash that gives its line and operands.
    """

    source: str
    label: str = "cell"
    include_folder: Path = field(default_factory=Path.cwd)
    traps_overflow: bool = False
    # Each Code has its own global variables, even beside another with the same text.
    globals_id: str = field(default_factory=lambda: os.urandom(8).hex(), init=False, compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.source, os.PathLike):
            path = Path(self.source).expanduser()
            object.__setattr__(self, "source", _read(path))
            object.__setattr__(self, "label", path.name if self.label == "cell" else self.label)
            object.__setattr__(self, "include_folder", path.parent)
        if not isinstance(self.source, str):
            raise InputError(f"Give the source as text, or as a file's Path, not {self.source!r:.60}.")
        if re.fullmatch(r"[^\n;{}#]*\.(cu|cuh|cpp|h)", self.source):
            raise InputError(f"That is a file's name, not source. To read it, pass Path({self.source!r}).")
        object.__setattr__(self, "source", self.source.removeprefix("\N{BYTE ORDER MARK}"))
        object.__setattr__(self, "include_folder", Path(self.include_folder).resolve())

    def __repr__(self) -> str:
        return f"<compiled cell {self.label}>"

    def edit(self, old: str, new: str) -> Self:
        """A copy with `new` in place of `old`, which must be there."""
        if old not in self.source:
            raise InputError(f"{self.label} no longer has the text {old!r}, so it cannot be replaced.")
        label = f"{self.label.removesuffix(' edited')} edited"
        return replace(self, source=self.source.replace(old, new), label=label)

    def included_files(self) -> dict[Path, str]:
        """The present text of each file that `#include "..."` leads to, at any depth."""
        found: dict[Path, str] = {}
        waiting = [(self.include_folder, self.source)]
        while waiting:
            beside, text = waiting.pop()
            for name in QUOTED_INCLUDE.findall(text):
                places = (Path(os.path.normpath(folder / name)) for folder in (beside, self.include_folder))
                path = next(filter(os.path.isfile, places), None)
                if path and path not in found:
                    found[path] = _read(path)
                    waiting.append((path.parent, found[path]))
        return found

    def all_texts(self) -> list[str]:
        return [self.source, *self.included_files().values()]


class Kernel(Code):
    """CUDA C++ with one or more kernels."""

    def entry(self, name: str | None) -> str:
        """The C++ name of the kernel to launch. `name` may be left out if there is no choice."""
        kernels = source.kernels(self.source) or source.kernels("\n".join(self.all_texts()))
        found = {kernel.name: kernel for kernel in kernels}
        listed = ", ".join(found) or "no __global__ function"
        if name is None and len(found) != 1:
            raise InputError(f"{self.label} has {listed}" + (": name the one you mean." if found else "."))
        name = (name or next(iter(found), "")).strip()
        parts = re.fullmatch(r"([A-Za-z_][\w:]*)\s*(<[\w\s:,<>*+-]*>)?", name)
        if not parts:
            raise InputError(f"{name!r} is not a kernel's name, such as scale or scale<float>.")
        base, instance = parts[1], parts[2] or ""
        matches = [full for full in found if full == base] or [f for f in found if f.endswith(f"::{base}")]
        if len(matches) != 1:
            if not matches and re.search(rf"\b{base}\b|##|#\s*include\s*\"", self.source):
                return name  # a macro or a header may define it: the compiler will say
            raise InputError(f"{self.label} has no single kernel called {base}. It has {listed}.")
        if found[matches[0]].is_template and not instance:
            raise InputError(f"{base} is a template: name an instance, such as {base}<float>.")
        return matches[0] + instance


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
