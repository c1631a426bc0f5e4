"""The user's function as a subject for the search."""

from collections.abc import Callable, Iterable
from typing import Any

from truesize.check.bisection import first
from truesize.check.finding import Finding, some
from truesize.check.options import Options
from truesize.check.search import ROUND_SIZE
from truesize.check.subject import Limit, Outcome, Subject
from truesize.check.triton import advice
from truesize.check.triton.call import Attempt, attempt
from truesize.check.triton.dispatch import Guesses
from truesize.check.triton.evaluator import ACCESSES
from truesize.check.triton.places import is_the_users
from truesize.check.triton.recording import Recording
from truesize.check.triton.ttir import Op, Place
from truesize.check.unchecked import Unchecked
from truesize.engine.worker import child
from truesize.errors import InputError

LARGEST_INT32 = 2**31 - 1
# Powers of two take the fast paths for round sizes, and odd sizes the others.
RUNGS = [1, 3, 64, 1000, *(2**power + power % 2 for power in range(12, 65))]
ROUND_SIZES = [*range(2, 17), 24, 32, 48, 96, 128, 192, 256, 384, 512, 768, 1024, 2048]
SIZES_IN_THE_BUDGET = 64 * 11  # the search gives a 64th to probing below the answer
OTHER_GUESSES = (4099, 2)
FAULT_GROUPS = ("launch", "arithmetic", "bounds")
SUPPLY = "Pass in a tensor with known values, or lower --max-n."


class TritonSubject(Subject):
    """What could not be followed is kept from the search, so that it still finds faults in the rest."""

    def __init__(self, call: Callable[[int], Any], options: Options, defined: Iterable[str] = ()) -> None:
        """`defined` names the Triton functions of the file that is checked."""
        self.call, self.options, self.defined = call, options, set(defined)
        self.groups: tuple[str, ...] = FAULT_GROUPS
        self.looks: dict[tuple[int, bool], Attempt] = {}  # by size and thoroughness
        self.measured: dict[int, Attempt] = {}  # at least the sizes of the tensors and arguments
        self.at_fault: dict[int, set[str]] = {}  # the kernels that break, where all were followed
        self.rests_on_a_guess: dict[int, Finding] = {}
        self.fills_tables = self.could_fill_a_table = False
        self.unchecked = Unchecked()
        self.programs_run = 0

    def examine(self, n: int, thorough: bool) -> Outcome:
        if (n, thorough) not in self.looks:
            self.looks[n, thorough] = self._look(n, thorough)
        look = self.looks[n, thorough]
        recording, failure = look.recording, look.failure
        groups = [group for group in self.groups if group != "bounds" or n not in self.rests_on_a_guess]
        findings: dict[str, Finding] = {}
        for group in groups:
            for (kernel, its_group), finding in recording.faults.items():
                if its_group == group and self._is_wanted(kernel):
                    findings.setdefault(kernel, finding)
        guessed = [self.rests_on_a_guess[n]] if n in self.rests_on_a_guess else []
        failed = [advice.finding("unfinished", failure.text, failure.place)] if failure else []
        if failure and not failure.is_unsupported and not findings:
            is_meant = failure.is_deliberate and not look.has_guessed
            return Outcome(refused=str(failure), accident=None if is_meant else failed[0], unfinished=guessed)
        if not failure and not any(map(self._is_wanted, recording.launched)):
            return Outcome(skipped="the call returned without a launch.", unfinished=guessed)
        unsupported = failed if failure and failure.is_unsupported else []
        return Outcome(
            list(findings.values()),
            unfinished=[*self._not_followed(n), *unsupported, *guessed],
            bytes_needed=recording.most_bytes,
            footprint=None
            if findings
            else (*recording.course, repr(self.looks[n, False].recording.footprint)),
            can_look_harder=not failure,
        )

    def rungs(self) -> Iterable[int]:
        return RUNGS

    def limit(self, n: int) -> Limit | None:
        most = self.options.max_gib * 2**30
        below = max((size for size in self.measured if size < n), default=0)
        used = self.measured[below].recording.most_bytes if below >= 1000 else 0
        if used and used * (n / below) ** 3 < most:
            return None
        if self._measure(n).most_bytes > most:
            return Limit(f"one launch's tensors pass {self.options.max_gib:g} GiB")
        return None

    def suspects(self, low: int, high: int) -> Iterable[int]:
        """A fault may be cured by a change of kernel, or of an argument's type. So try the size before."""
        return [*self._before_a_change_of_kernel(low), *self._before_64_bits(low, high)] if low else []

    def _before_a_change_of_kernel(self, low: int) -> list[int]:
        def kernels(n: int) -> set[tuple[str, str]]:
            return {(each.function.__name__, repr(each.constants)) for each, _ in self._measure(n).course}

        twin = 2 * low - low % 2  # as round, or as odd
        if low < ROUND_SIZE or not kernels(twin) or kernels(low) <= kernels(twin):
            return []
        return [first(lambda n: not kernels(low) <= kernels(n), low, twin) - 1]

    def _before_64_bits(self, low: int, high: int) -> list[int]:
        before = self._measure(low).integers
        if before and max(before.values()) * (high / low) ** 3 < LARGEST_INT32:
            return self._round_sizes()
        after = self._measure(high).integers
        crossing = {(before[key], after[key]): key for key in before.keys() & after.keys()}
        keys = [key for (start, end), key in crossing.items() if start <= LARGEST_INT32 < end]
        return [*self._round_sizes(), *(self._last_as_int32(key, low, high) for key in keys)]

    def budget_spent(self) -> float:
        return min(1, len(self.looks) / SIZES_IN_THE_BUDGET)

    def work_done(self) -> str:
        count = len(self._kernels_followed())
        return f"{self.programs_run:,} programs of {count} {'kernel' if count == 1 else 'kernels'}"

    def excuses(self, n: int, unfinished: Finding, first_bad_n: int | None) -> bool:
        return (n, unfinished) in self._too_small_to_compile()

    def overlook(self, fault: Finding) -> bool:
        """A stray access at a small size must not hide an overflow."""
        if fault.kind == "out-of-bounds":
            self.groups = ("launch", "arithmetic")
        return fault.kind == "out-of-bounds"

    def never_seen(self) -> Finding | None:
        recordings = [look.recording for look in self.looks.values()]
        busy = {kernel for each in recordings for kernel, accesses in each.accesses.items() if accesses}
        for kernel in sorted(filter(self._is_wanted, self._kernels_followed() - busy)):
            return Finding(
                "unfinished", f"{kernel} touched no memory at any size tried, so it was not checked."
            )
        return None

    def notes(self) -> list[str]:
        notes = [
            f"Small sizes at which {finding.kernel} does not compile, such as {n}, were skipped."
            for n, finding in self._too_small_to_compile()[:1]
        ]
        recordings = [look.recording for look in self.looks.values()]
        modules = {module for each in recordings for module in each.modules}
        used = {kernel for each in recordings for kernel in each.launched}
        used |= {
            name
            for module in modules
            for symbol in module.functions
            for name in self.defined
            if f".{name}__" in symbol
        }
        if idle := self.defined - used:
            notes.append(f"Never launched: {some(sorted(idle))}.")
        places = _places(op for module in modules for op in module.ops if op.name in ACCESSES)
        places -= _places(op for each in recordings for ops in each.accesses.values() for op in ops)
        if places:
            notes.append(f"Indexing that was never reached: {some(_lines(places))}.")
        if any(each.has_left_launches_out for each in recordings):
            notes.append(
                "Of a long series of launches, the first, the last and those with extreme arguments ran."
            )
        return notes + self.unchecked.notes()

    def caveats(self, first_bad_n: int | None) -> list[str]:
        lines = []
        guesses = [look.guesses for look in self.looks.values()]
        if places := {place for each in guesses for place in each.numbers_at + each.flags_at if place}:
            lines.append(
                f"Python read data that is not known, and got 1 or False: {some(_lines(places), 3)}."
            )
        if any(look.lacks_backward for look in self.looks.values()):
            lines.append("The result needs a gradient but has no backward pass, so none was checked.")
        return lines

    def nothing_ran(self, n: int, reason: str) -> Finding:
        looks = [look for _, look in sorted(self.looks.items())]
        kernels = sorted({kernel for look in looks for kernel in look.recording.launched})
        if self.options.kernel and kernels and self.options.kernel not in kernels:
            raise InputError(f"The call launches no {self.options.kernel}, only {', '.join(kernels)}.")
        if all(look.failure for look in looks):
            # Small sizes fail for reasons of their own.
            size = max(size for size, _ in self.looks if size <= 4096)
            look = self.looks[size, False]
            text = f"The call fails at every size tried. At n = {size}: {look.failure}"
            if not look.has_guessed:
                raise InputError(text)
            return Finding("unfinished", f"{text}\nThe cause may be data that is not known here.")
        return Finding("unfinished", "The call launched no Triton kernel at any size tried.")

    def _not_followed(self, n: int) -> list[Finding]:
        looks = [self.looks[key] for key in ((n, False), (n, True)) if key in self.looks]
        return [
            finding
            for look in looks
            for (kernel, _), finding in look.recording.faults.items()
            if not finding.is_fault and self._is_wanted(kernel)
        ]

    def _too_small_to_compile(self) -> list[tuple[int, Finding]]:
        """Kernels that compile at some larger size, as when a tile is too small for tl.dot."""
        return [
            (n, finding)
            for (n, _), look in sorted(self.looks.items())
            for (kernel, group), finding in look.recording.faults.items()
            if group == "compile" and self._is_wanted(kernel) and self._is_followed_above(kernel, n)
        ]

    def _look(self, n: int, thorough: bool) -> Attempt:
        # While bisecting, only the kernels that broke at the size above need to be followed.
        above = min((size for size in self.at_fault if size > n), default=0)
        focus = set() if thorough else self.at_fault.get(above, set())

        def run(thorough: bool, guess: int = 1, fills_tables: bool = False) -> Attempt:
            follows = focus.__contains__ if focus else self._is_wanted
            return self._attempt(
                n, Recording(follows, thorough, fills_tables or self.fills_tables), Guesses(guess)
            )

        look = run(thorough)
        has_trouble = look.recording.faults or look.failure or look.has_guessed
        if has_trouble and look.recording.could_fill_a_table and not self.fills_tables:
            self.fills_tables = True  # whole grids are dear, so only now
            self.measured.clear()
            look = run(thorough)
        self._follow_arithmetic(n, look.recording, lambda: run(thorough, fills_tables=True))
        groups = {group for _, group in look.recording.faults}
        if look.guesses.numbers_at and (thorough or "bounds" in groups or not look.recording.launched):
            others = (run(False, guess) for guess in OTHER_GUESSES)
            other = next((other for other in others if not other.failure), None)
            if other and other.recording.footprint != run(False).recording.footprint:
                text = "Python reads data that is not known here, and a grid or an address rests on it."
                self.rests_on_a_guess[n] = advice.finding(
                    "unfinished", f"{text} {SUPPLY}", look.guesses.numbers_at[0]
                )
        if not thorough and (place := self._flag_that_decides(n, look)):
            text = "Python tests data that is not known here, and a launch rests on the answer."
            self.rests_on_a_guess[n] = advice.finding("unfinished", f"{text} {SUPPLY}", place)
        self.measured.setdefault(n, look)
        if not focus and not thorough:
            broken = {kernel for kernel, group in look.recording.faults if group in FAULT_GROUPS}
            self.at_fault[n] = set(filter(self._is_wanted, broken))
        return look

    def _follow_arithmetic(self, n: int, recording: Recording, with_tables: Callable[[], Attempt]) -> None:
        """Fill the tables that may go into arithmetic. This can add a fault, but nothing else."""
        self.could_fill_a_table |= recording.could_fill_a_table
        lines = set(_lines(recording.unchecked))
        if self.could_fill_a_table and not self.fills_tables and self.unchecked.is_worth_following(n, lines):
            followed = with_tables()
            faults = followed.recording.faults
            recording.faults |= {key: fault for key, fault in faults.items() if key[1] == "arithmetic"}
            if not followed.failure and not faults:
                lines = set(_lines(followed.recording.unchecked))
        self.unchecked.record(n, lines)

    def _flag_that_decides(self, n: int, look: Attempt) -> Place | None:
        """Where the other answer gives other launches. One that raises only guards against bad data."""
        for place in filter(None, dict.fromkeys(look.guesses.flags_at)):
            other = self._attempt(n, Recording(fills_tables=self.fills_tables), Guesses(flipped=place))
            if not other.failure and not set(other.recording.course) <= set(look.recording.course):
                return place
        return None

    def _measure(self, n: int) -> Recording:
        if n not in self.measured:
            self.measured[n] = self._attempt(n, Recording(fills_tables=self.fills_tables), Guesses())
        return self.measured[n].recording

    def _attempt(self, n: int, recording: Recording, guesses: Guesses) -> Attempt:
        child.report_progress(0)
        stuck = [look for size, look in self.measured.items() if size < n and look.recording.is_too_many]
        if stuck:
            return stuck[0]
        made = attempt(self.call, n, recording, guesses)
        self.programs_run += recording.programs_run
        return made

    def _last_as_int32(self, key: tuple[str, int, str], low: int, high: int) -> int:
        """Most arguments grow in step with n, so a straight line finds the place at once."""
        start, end = self._measure(low).integers[key], self._measure(high).integers[key]
        estimate = low + (LARGEST_INT32 - start) * (high - low) // (end - start)
        guesses = [estimate + 1, estimate]
        while high - low > 1:
            n = min(max(guesses.pop(), low + 1), high - 1) if guesses else (low + high) // 2
            value = self._measure(n).integers.get(key)
            if value is None:  # a size that the call refuses
                return estimate
            low, high = (n, high) if value <= LARGEST_INT32 else (low, n)
        return low

    def _round_sizes(self) -> list[int]:
        """From these the search learns which multiples a choosy wrapper takes."""
        return ROUND_SIZES if any(look.failure for look in self.looks.values()) else []

    def _is_wanted(self, kernel: str) -> bool:
        return self.options.kernel in (None, kernel)

    def _kernels_followed(self) -> set[str]:
        return {kernel for look in self.looks.values() for kernel in look.recording.followed}

    def _is_followed_above(self, kernel: str, n: int) -> bool:
        return any(size > n and kernel in look.recording.followed for (size, _), look in self.looks.items())


def _places(ops: Iterable[Op]) -> set[Place]:
    return {place for op in ops for place in op.places[:1] if is_the_users(place.file)}


def _lines(places: set[Place]) -> list[str]:
    lines = (f"line {place.line} of {advice.file_of(place) or 'a cell'}" for place in sorted(places))
    return list(dict.fromkeys(lines))
