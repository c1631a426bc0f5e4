"""The source of a compiled cell or a .cu file."""

import re
from dataclasses import dataclass
from typing import Self

from workbook import source
from workbook.errors import InputError


@dataclass(frozen=True, repr=False)
class Code:
    """C++ text. `label` names it in messages."""

    source: str
    label: str = "cell"

    def __repr__(self) -> str:
        return f"<compiled cell {self.label}>"

    def edit(self, old: str, new: str) -> Self:
        """A copy with `new` in place of `old`, which must be there."""
        if old not in self.source:
            raise InputError(f"{self.label} no longer has the text {old!r}, so it cannot be replaced.")
        return type(self)(self.source.replace(old, new), f"{self.label.removesuffix(' edited')} edited")


class Kernel(Code):
    """CUDA C++ with one or more kernels."""

    def entry(self, name: str | None) -> str:
        """The C++ name of the kernel to launch. `name` may be left out if there is no choice."""
        found = {kernel.name: kernel for kernel in source.kernels(self.source)}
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
