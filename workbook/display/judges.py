"""How each kind of answer is judged in one case. A judge returns the fault in words, or None."""

import copy
import dataclasses
import functools
import inspect
import math
import random
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import truesize
from truesize import Buffer, Code, HostCode, InputError, Kernel, Launch, WorkbookError, parse_size
from workbook.display.comparing import difference, differs
from workbook.display.reports import trace
from workbook.display.text import explain

TRACED_BLOCKS = 8  # at each end of those that a launch chooses
TRACED_ELEMENTS = 2**24  # of data in one buffer
REFUSALS = (RuntimeError, ValueError, OverflowError, AssertionError)


@dataclass(frozen=True)
class Judge:
    fault: Callable[..., str | None]  # takes the answer, the values of a case, and perhaps `rng`
    names: list[str] = dataclasses.field(default_factory=list)  # of those values


def case_names(function: Callable[..., Any], after: int = 0) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
        names = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL]
        return [name for name in names if name != "rng"][after:]
    except ValueError:  # a built-in function
        return ["a", "b", "c"]


def call(function: Callable[..., Any], *args: Any, rng: np.random.Generator) -> Any:
    """A function that has a parameter called `rng` is given the generator."""
    return function(*args, rng=rng) if "rng" in inspect.signature(function).parameters else function(*args)


@dataclass(frozen=True)
class KernelJudge:
    """Runs a kernel beside its reference. docs/lessons.md explains the options."""

    reference: Callable[..., Any]
    launch: Callable[..., Launch]
    trap: bool
    spare: int
    unwritten: bool
    note: Callable[..., str] | None
    tolerance: float | None

    def fault(self, answer: Any, *case: Any, rng: np.random.Generator) -> str | None:
        job = call(self.launch, unsilenced(answer), *case, rng=rng).with_buffers()
        if not self.trap:
            return self._wrong_result(job)
        if self.spare:  # an overrun is harmless, so the plainer news can come first
            return self._wrong_result(job) or overflow_in(job)
        return overflow_in(job) or self._wrong_result(job)

    def _wrong_result(self, job: Launch) -> str | None:
        roomy = {buffer: _with_spare(buffer, self.spare) for buffer in job.buffers}
        outputs = truesize.run(_with_buffers(job, roomy)).outputs
        args, arrays = _arguments(job)
        returned = self.reference(*args)  # or else it has changed them in place
        for buffer, output in zip(job.buffers, outputs, strict=True):
            watched, position, names = buffer.watched(), job.position_of(buffer), case_names(self.reference)
            name = names[position] if position < len(names) else f"argument {position + 1}"
            wanted = returned if returned is not None and buffer is job.buffers[-1] else arrays[buffer]
            got, past_end = np.split(output.ravel(), [watched.size])
            wording = functools.partial(self._wording, job, buffer, name)
            got = got.reshape(watched.shape)
            if wrong := difference(got, wanted, name, wording, self.tolerance, buffer.dtype):
                return wrong
            before = roomy[buffer].initial_output().ravel()[watched.size :]
            for i in np.flatnonzero(differs(past_end, before)):
                return (
                    f"{name}[{buffer.count + i}] was written, but {name} ends at {name}[{buffer.count - 1}]."
                )
        return None

    def _wording(self, job: Launch, buffer: Buffer, name: str, at: Any, got: Any, wanted: Any) -> str:
        position, before = buffer.watched()[at], buffer.initial_output()[at]
        place = f"element {position}"
        if len(buffer.shape) == 2:
            place = "row {}, column {}".format(*divmod(position, buffer.shape[1]))
        is_marked = self.unwritten and buffer is job.buffers[-1]
        found = "was never written" if is_marked and got == before else f"is {got}"
        due = "left alone" if is_marked and wanted == before else wanted
        note = f" {self.note(at, *_arguments(job)[0])}" if self.note else ""
        return f"{place} of {name} {found}, but should be {due}.{note}"


def _arguments(launch: Launch) -> tuple[Any, dict[Any, np.ndarray]]:
    """As the reference gets them, and the array of watched elements that stands for each buffer."""
    arrays = {buffer: buffer.initial_output() for buffer in launch.buffers}
    return launch.with_arguments(lambda arg: arrays.get(_buffer_in(arg), arg)).args, arrays


def _buffer_in(arg: Any) -> Any:
    return arg if isinstance(arg, Buffer) else getattr(arg, "buffer", None)


def _with_spare(buffer: Buffer, spare: int) -> Buffer:
    """With more elements after its end. They repeat the last value, which is a harmless one to read."""
    if not spare:
        return buffer
    roomy = Buffer(buffer.dtype, buffer.count + spare, buffer.fill)
    if np.ndim(buffer.fill):
        values = buffer.fill if np.size(buffer.fill) == buffer.count else buffer.initial_output()
        roomy.fill = np.pad(np.ravel(values), (0, spare), "edge")
    if buffer.watch is not None:
        roomy.watch = np.append(buffer.watched(), buffer.count + np.arange(spare))
    return roomy


def _with_buffers(launch: Launch, others: Mapping[Buffer, Buffer]) -> Launch:
    def swapped(arg: Any) -> Any:
        if hasattr(arg, "buffer"):
            return dataclasses.replace(arg, buffer=swapped(arg.buffer))
        return others.get(arg, arg) if isinstance(arg, Buffer) else arg

    return launch.with_arguments(swapped)


def unsilenced(answer: Kernel) -> Kernel:
    """An answer may not tell the checker to look away."""
    if not isinstance(answer, Kernel):
        raise InputError(f"this check takes the name of a %%kernel cell, not {answer!r:.60}.")
    text = re.sub(r"workbook(?=:\s*ignore)", "        ", answer.source, flags=re.I)
    return dataclasses.replace(answer, source=text)


def overflow_in(launch: Launch) -> str | None:
    """The first integer to go wrong, or access out of bounds, at either end of a launch.

    A trace holds no array of data in a huge buffer, so there the data gives way to its largest value.
    """
    plain = {
        buffer: dataclasses.replace(buffer, fill=np.max(buffer.fill))
        for buffer in launch.buffers
        if np.ndim(buffer.fill) and buffer.count > TRACED_ELEMENTS
    }
    blocks = launch.chosen_blocks()
    if blocks is not None:
        blocks = np.union1d(blocks[:TRACED_BLOCKS], blocks[-TRACED_BLOCKS:])
    traced = trace(dataclasses.replace(_with_buffers(launch, plain), blocks=blocks), obey_ignore=False)
    return None if traced.right else f"it is not safe.\n{traced.verdict}"


def function(
    reference: Callable[..., Any],
    name: str | None,
    guard: bool,
    trap: bool,
    note: Callable[..., str] | None,
    tolerance: float | None,
) -> Judge:
    def fault(answer: Any, *case: Any) -> str | None:
        if name and not isinstance(answer, HostCode):
            return f"this check takes the name of a %%cpp cell, not {answer!r:.60}."
        if name:
            answer = dataclasses.replace(answer, traps_overflow=trap)[name]
        if not callable(answer):
            return f"this check takes a function, not {answer!r:.60}."
        remark, ours = f" {note(*case)}" if note else "", copy.deepcopy(case)
        wanted = reference(*ours)
        if not guard:
            wrong = difference(answer(*case), wanted, tolerance=tolerance)
            if wanted is None:  # then the reference works in place
                for argument, got, due in zip(case_names(reference), case, ours, strict=False):
                    if np.ndim(due):
                        wrong = wrong or difference(got, due, argument, tolerance=tolerance)
            return wrong and wrong + remark
        is_due, why = wanted and not isinstance(wanted, str), wanted or "should be refused"
        try:
            answer(*case)
        except WorkbookError:
            raise
        except REFUSALS as refusal:
            refused = f'it is refused with "{refusal!s:.200}"'
            return f"{refused}, but should be let through.{remark}" if is_due else None
        return None if is_due else f"it is let through, but {why}."

    return Judge(fault, case_names(reference))


def whole_number(answer: Any) -> int:
    if hasattr(answer, "shape") and math.prod(answer.shape) == 1:
        answer = answer.item()
    if isinstance(answer, tuple) and re.fullmatch(r"\(\d{1,3}(, \d{3})+\)", str(answer)):
        return int("".join(map(str, answer)))  # Python takes 4,277,856 for three numbers
    if isinstance(answer, str):
        return parse_size(answer)
    if isinstance(answer, int | np.integer) or (isinstance(answer, float) and answer.is_integer()):
        return int(answer)
    raise InputError(f"this check takes one whole number, not {answer!r:.60}.")


def value(reference: Any) -> Judge:
    def fault(answer: Any) -> str | None:
        given = whole_number(answer) if type(reference) is int else answer
        return f"it is not {given!r:.80}." if difference(given, reference) else None

    return Judge(fault)


def boundary(breaks: Callable[[int], Any]) -> Judge:
    def fault(answer: Any) -> str | None:
        n = whole_number(answer)
        if n < 1 or not breaks(n):
            return f"nothing breaks at {n}."
        return f"{n} breaks, but so does {n - 1}." if n > 1 and breaks(n - 1) else None

    return Judge(fault)


def catches(working: Any, broken: Mapping[str, Any]) -> Judge:
    def fault(test: Any) -> str | None:
        if not callable(test):
            return f"this check takes a function, not {test!r:.60}."
        subjects = [working, *broken.values()]
        # In a new order each time, so that counting the calls tells a test nothing.
        order = random.sample([0, 0, *range(len(subjects))], len(subjects) + 2)
        failures = [(i, failure(test, _disguised(subjects[i], subjects))) for i in order]
        for how in (how for i, how in failures if i == 0 and how):
            return f"it fails code that is right. {how}"
        passed = {i for i, how in failures if not how}
        missed = [why for i, why in enumerate(broken, 1) if i in passed]
        score = f"it misses {len(missed)} of the {len(broken)} faults."
        return f"{score} One is: {missed[0]}." if missed else None

    return Judge(fault)


def _disguised(subject: Any, everyone: list[Any]) -> Any:
    """Each has the same name and holds every version's text, so a test must run it to tell them apart."""
    if inspect.isfunction(subject):
        return lambda *args, **options: subject(*args, **options)
    if not isinstance(subject, Code):
        return subject
    quoted = "".join(f"\n// {line} //" for code in everyone for line in code.source.splitlines())
    return dataclasses.replace(subject, source=subject.source + quoted, label="tested")


def failure(test: Callable[[Any], Any], subject: Any) -> str | None:
    try:
        result = test(subject)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest.fail raises no Exception
        return explain(error).removesuffix(": ")
    return "It returned False." if isinstance(result, bool | np.bool_) and not result else None
