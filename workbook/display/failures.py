"""What a check must know of the cell that defined its answer: whether it failed, or took ^ for a power."""

import re
from typing import Any

# As text, since the cell may not even parse.
DEFINITION = re.compile(r"^\s*(?:def\s+(\w+)|class\s+(\w+)|(\w+)\s*(?::[^=\n]+)?=(?!=))", re.M)

_before: dict[str, Any] = {}  # the notebook's variables, as the running cell found them
_stale: dict[str, Any] = {}
_made_with_caret: set[str] = set()
_running_words: set[str] = set()


def watch(shell: Any) -> None:
    def before_a_cell(info: Any) -> None:
        _running_words.update(re.findall(r"\w+", info.raw_cell))
        _before.update({name: shell.user_ns[name] for name in _running_words & shell.user_ns.keys()})

    def after_a_cell(result: Any) -> None:
        if result is not None:
            for name in {"".join(found) for found in DEFINITION.findall(result.info.raw_cell)}:
                _stale.pop(name, None)
                _made_with_caret.discard(name)
                if re.search(rf"^{name}\s*=[^#'\"\n]*\^", result.info.raw_cell, re.M):
                    _made_with_caret.add(name)
                if not result.success and name in _before and shell.user_ns.get(name) is _before[name]:
                    _stale[name] = _before[name]
        _before.clear()
        _running_words.clear()

    shell.events.register("pre_run_cell", before_a_cell)
    shell.events.register("post_run_cell", after_a_cell)


def stale_name(answer: Any) -> str | None:
    """The name by which the running cell got this answer, if the last cell to define that name failed."""
    return next((name for name in _running_words & _stale.keys() if _stale[name] is answer), None)


def uses_a_caret() -> bool:
    return bool(_running_words & _made_with_caret)
