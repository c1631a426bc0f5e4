"""wb.exercise: a check that tries an answer on many cases. It never raises, so that Run All goes on."""

import copy
import hashlib
import inspect
import random
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import truesize
from truesize import Code, InputError, Kernel, Launch, ResultWarning, Run
from workbook.display import failures, judges
from workbook.display.judges import Judge
from workbook.display.text import Verdict, explain, origin

Cases = Iterable[Any] | Mapping[str, Any]


def exercise(
    reference: Any = None,
    cases: Cases = (),
    launch: Callable[..., Launch] | None = None,
    *,
    function: str | None = None,
    guard: bool = False,
    trap: bool = True,
    spare: int = 0,
    unwritten: bool = False,
    note: Callable[..., str] | None = None,
    tolerance: float | None = None,
    breaks: Callable[[int], Any] | None = None,
    broken: Mapping[str, Any] | None = None,
    judge: Callable[..., str | None] | None = None,
    starter: str = "",
) -> "Exercise":
    """A check, to be called with an answer. Its result is true only if the answer is right.

    exercise(reference, cases, launch)      a kernel; `launch(kernel, *case)` describes its launch
    exercise(reference, cases)              a Python function, or with function="f" a %%cpp cell
    exercise(number)                        that number
    exercise(breaks=test)                   the first n for which `test(n)` is true
    exercise(working, broken={why: code})   a test that passes `working` and fails all of `broken`
    exercise(cases=cases, judge=judge)      anything; `judge(answer, *case)` returns a fault, or None

    A case is a value or a tuple of them, in which a `range` stands for a random member. docs/lessons.md
    has the rest.
    """
    if judge:
        chosen = Judge(judge, judges.case_names(judge, after=1))
    elif breaks:
        chosen, cases = judges.boundary(breaks), [()]
    elif broken:
        chosen, cases = judges.catches(reference, broken), [()]
    elif launch:
        kernel = judges.KernelJudge(reference, launch, trap, spare, unwritten, note, tolerance)
        chosen = Judge(kernel.fault, judges.case_names(launch, after=1))
    elif callable(reference):
        chosen = judges.function(reference, function, guard, trap, note, tolerance)
    elif reference is not None:
        chosen, cases = judges.value(reference), [()]
    else:
        raise InputError("An exercise needs a reference, or else breaks= or judge=.")
    named = cases.items() if isinstance(cases, Mapping) else [("", case) for case in cases]
    if not named:
        raise InputError("An exercise needs some cases to try, such as cases=[5, range(1000, 2000)].")
    return Exercise([Trial(chosen, name, case) for name, case in named], starter.split())


@dataclass(frozen=True)
class Judged:
    case_name: str
    runs: list[Run]
    fault: str | None
    error: BaseException | None = None


@dataclass(frozen=True)
class Trial:
    judge: Judge
    name: str
    case: Any

    @property
    def is_random(self) -> bool:
        return _has_chance(self.case)

    def judged(self, answer: Any, seed: int, device: str | None) -> Judged:
        runs: list[Run] = []

        def run_and_note(launch: Launch) -> Run:
            runs.append(truesize.run(launch, device))
            return runs[-1]

        rng = np.random.default_rng(seed)
        drawn = copy.deepcopy(_draw(self.case, rng))  # an answer may change what it is given
        case = drawn if isinstance(drawn, tuple) else (drawn,)
        pairs = zip(self.judge.names, case, strict=False)
        name = self.name or ", ".join(f"{name} = {_brief(value)}" for name, value in pairs)
        # A doubt goes into the verdict, so it needs no warning.
        with (
            truesize.running_with(run_and_note),
            warnings.catch_warnings(action="ignore", category=ResultWarning),
        ):
            try:
                fault = judges.call(self.judge.fault, answer, *case, rng=rng)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                return Judged(name, runs, explain(error), error)
        # Only a kernel answers for its runs: a reader's test, or a judge, may run a racing one on purpose.
        doubt = next((run.doubt for run in runs if run.doubt), None)
        if doubt and isinstance(answer, Kernel) and device == "cpu":
            fault = f"{fault or 'it comes out right on the CPU, but a GPU may not agree.'} {doubt}"
        return Judged(name, runs, fault)

    def on_each_device(self, answer: Any, seed: int) -> Iterator[Judged]:
        """The CPU comes first even with a GPU, where work that is done twice at once can pass by luck."""
        yield (on_cpu := self.judged(answer, seed, "cpu"))
        if on_cpu.runs and truesize.current_device().kind != "cpu":
            yield self.judged(answer, seed, None)


@dataclass(repr=False)
class Exercise:
    """`a + b` tries the cases of both. `starters` are the fingerprints of the unedited answer."""

    trials: list[Trial]
    starters: list[str]

    def __repr__(self) -> str:
        return "<an exercise's check: call it with your answer>"

    def __add__(self, other: "Exercise") -> "Exercise":
        return Exercise(self.trials + other.trials, self.starters + other.starters)

    def __call__(self, answer: Any) -> Verdict:
        if answer is None or answer is ...:
            return Verdict("Not yet. Put your answer in the cell above, and run it.")
        if name := failures.stale_name(answer):
            return Verdict(f"Not yet. The cell that defines {name} has failed. Mend it, and run it again.")
        # The first round is seeded, so that a verdict can be saved and compared. The second cannot be learnt.
        rounds = [(trial, seed) for seed, trial in enumerate(self.trials)]
        rounds += [(trial, secrets.randbits(64)) for trial in self.trials if trial.is_random]
        runs: list[Run] = []
        for trial, seed in rounds:
            for result in trial.on_each_device(answer, seed):
                runs += result.runs
                if result.fault:
                    return self._failed(answer, result)
        tried = f" in all {len(rounds)} cases that were tried" if len(rounds) > 1 else ""
        return Verdict(f"Right{tried}.", origin(*runs) or "CPU", True)

    def _failed(self, answer: Any, result: Judged) -> Verdict:
        at, where = f" at {result.case_name}" if result.case_name else "", origin(*result.runs) or "CPU"
        if self._is_starter(answer):
            text = f"Not yet. As it stands{',' if at else ''}{at}: {result.fault}"
            return Verdict(text, where, error=result.error)
        hint = " In Python, ^ is not a power: write **." if failures.uses_a_caret() else ""
        return Verdict(f"Wrong{at}: {result.fault}{hint}", where, False, error=result.error)

    def _is_starter(self, answer: Any) -> bool:
        if "TODO" not in source_of(answer):
            return False
        if not self.starters:  # nobody said what it looks like, so take the first that comes
            self.starters = [fingerprint(answer)]
        return fingerprint(answer) in self.starters


def source_of(answer: Any) -> str:
    if isinstance(answer, Code):
        return answer.source
    if inspect.isclass(answer):  # Python cannot find the source of a class in a notebook
        return "".join(source_of(part) for part in vars(answer).values() if inspect.isfunction(part))
    try:
        return inspect.getsource(getattr(answer, "fn", answer))  # Triton keeps its function in .fn
    except (OSError, TypeError):
        return ""


def fingerprint(answer: Any) -> str:
    return hashlib.sha256("".join(source_of(answer).split()).encode(errors="replace")).hexdigest()[:6]


def _brief(value: Any) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= 240 else f"{text[:160]} ... {text[-70:]}"


def _has_chance(case: Any) -> bool:
    return (
        any(map(_has_chance, case)) if type(case) in (tuple, list) else callable(case) or type(case) is range
    )


def _draw(case: Any, rng: np.random.Generator) -> Any:
    if isinstance(case, range):  # NumPy's own integers end at 64 bits
        return random.Random(rng.bytes(16)).randrange(case.start, case.stop, case.step)
    if type(case) in (tuple, list):
        return type(case)(_draw(part, rng) for part in case)
    return case(rng) if callable(case) else case
