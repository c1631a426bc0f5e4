"""Run the user's function once on the pretend GPU, forwards and backwards."""

import dis
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from truesize.check.triton import advice, card, dispatch, launches, modes
from truesize.check.triton.dispatch import Guesses
from truesize.check.triton.places import is_the_users
from truesize.check.triton.recording import Recording
from truesize.check.triton.ttir import Place, Unsupported


@dataclass(frozen=True)
class Failure:
    """An exception from the user's code."""

    text: str
    place: Place | None  # the innermost line of theirs
    outermost: Place | None
    is_deliberate: bool  # from their own `raise` or `assert`
    is_unsupported: bool

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        places = [
            Place(frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if is_the_users(frame.f_code.co_filename)
        ]
        message = " ".join(str(error).split())[:400]
        if isinstance(error, SyntaxError) and error.filename and error.lineno:
            places, message = [*places, Place(error.filename, error.lineno)], error.msg
        is_unsupported = isinstance(error, Unsupported)
        text = message if is_unsupported else f"{type(error).__name__}: {message}".removesuffix(": ")
        inner, outer = (places[-1], places[0]) if places else (None, None)
        return cls(text, inner, outer, _is_deliberate(error), is_unsupported)

    def __str__(self) -> str:
        lines = [self.text]
        for place in dict.fromkeys([self.outermost, self.place]):
            if place and (source := advice.source_at(place).strip()):
                file = advice.file_of(place)
                lines.append(f"  {f'{file}, ' if file else ''}line {place.line}: {source[:200]}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Attempt:
    recording: Recording
    guesses: Guesses
    failure: Failure | None
    lacks_backward: bool = False

    @property
    def has_guessed(self) -> bool:
        return bool(self.guesses.numbers_at or self.guesses.flags_at)


def attempt(call: Callable[[int], Any], n: int, recording: Recording, guesses: Guesses) -> Attempt:
    launches.recording, dispatch.guesses = recording, guesses
    failure, lacks_backward, passes = None, False, card.backward_passes
    try:
        with modes.pretending():
            result = call(n)
            if card.backward_passes == passes:
                lacks_backward = not _backward(result)
    except (Exception, SystemExit) as error:
        failure = Failure.of(error)
    finally:
        launches.recording = Recording()
    recording.finish()
    return Attempt(recording, dispatch.guesses, failure, lacks_backward)


def _backward(result: Any) -> bool:
    """With dense gradients: those of .sum() have strides of 0, which would hide faults."""
    outputs = tuple(leaf for leaf in tree_leaves(result) if torch.is_tensor(leaf) and leaf.requires_grad)
    gradients = tuple(output.new_empty(output.shape) for output in outputs)
    try:
        if outputs:  # torch.autograd.backward would import sympy
            torch.autograd._engine_run_backward(
                outputs, gradients, False, False, (), allow_unreachable=True, accumulate_grad=True
            )
    except RuntimeError as error:
        if isinstance(error, NotImplementedError) or "no autograd formula" in str(error):
            return False
        raise
    return True


def _is_deliberate(error: BaseException) -> bool:
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not last or not is_the_users(last.tb_frame.f_code.co_filename):
        return False
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
