"""The user's files, their lines numbered straight through, so that one number names a file and a line."""

import hashlib
import os
from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from truesize.check.finding import is_silenced, shown
from truesize.code import Code
from truesize.engine.unit import file_name


class Sources:
    def __init__(self, texts: Iterable[Code], headers: Iterable[str] = ()) -> None:
        """`texts` were compiled under their labels, with the main file first. `headers` are paths."""
        self.lines = [""]  # line 0 is nowhere
        self._labels: list[str] = []
        self._starts: list[int] = []
        self._spans: dict[str, range] = {}
        for code in texts:
            self._add(file_name(code.label), code.label, code.source)
        for path in dict.fromkeys(map(os.path.normpath, headers)):
            self._add(path, shown(path), Path(path).read_text("utf-8-sig", errors="replace"))

    def _add(self, compiled_as: str, label: str, text: str) -> None:
        start = len(self.lines) - 1
        self.lines += text.split("\n")
        self._labels.append(label)
        self._starts.append(start)
        self._spans[compiled_as] = range(start, len(self.lines))

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii((self._labels, self.lines)).encode()).hexdigest()

    def __contains__(self, file: str) -> bool:
        return os.path.normpath(file) in self._spans

    def number(self, file: str, line: int) -> int:
        """0 for a line that is not the user's."""
        span = self._spans.get(os.path.normpath(file), range(0))
        return span[line] if 0 < line < len(span) else 0

    def silenced(self) -> list[bool]:
        return [is_silenced(line, comment_start=r"//|/\*") for line in self.lines]

    def at(self, number: int, column: int = 0) -> dict[str, Any]:
        """The fields of a Finding that say where it is."""
        index = self._index(number)
        return {
            "file": self._labels[index],
            "line": number - self._starts[index] or None,
            "column": column,
            "source": self.lines[number],
            "names_its_place": index > 0,
        }

    def mention(self, number: int, beside: int) -> str:
        """Such as "line 7". The file is named unless it is that of line `beside`."""
        index = self._index(number)
        line = f"line {number - self._starts[index]}"
        return line if index == self._index(beside) else f"{line} of {self._labels[index]}"

    def _index(self, number: int) -> int:
        return max(bisect_left(self._starts, number) - 1, 0)
