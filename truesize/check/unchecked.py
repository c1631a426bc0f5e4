"""Signed arithmetic on values that were not computed. It does not stop a pass, but the pass names it."""

from truesize.check.finding import some


class Unchecked:
    def __init__(self) -> None:
        self._lines: dict[int, set[str]] = {}  # by size, such as "line 7"

    def record(self, n: int, lines: set[str]) -> None:
        """What is left at this size, after following all that could be followed."""
        self._lines.setdefault(n, set()).update(lines)

    def is_worth_following(self, n: int, lines: set[str]) -> bool:
        """What could not be followed at a smaller size is not tried again."""
        return bool(lines.difference(*(left for size, left in self._lines.items() if size < n)))

    def notes(self) -> list[str]:
        starts: dict[str, int] = {}
        below = 0
        for n, lines in sorted(self._lines.items()):
            for line in sorted(lines):
                starts.setdefault(line, below + 1)
            below = n
        listed = some([f"{line} from n = {n}" for line, n in starts.items()])
        return (
            [f"Signed arithmetic on values that are not known was not checked: {listed}."] if starts else []
        )
