"""A launch for every size n, read from the text of --grid, --block and --args."""

import contextlib
import math
import numbers
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from truesize import dtypes
from truesize.code import Kernel
from truesize.errors import InputError
from truesize.launch import Buffer, Launch, whole
from truesize.sizes import formula

TEXT_LIMIT = 4000
FLOAT = re.compile(r"[-+]?(?:(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[-+]?\d+)?f?|inf|nan)", re.I | re.ASCII)
FRACTION = re.compile(r"(-?1(?:\.0*)?)f?\s*/\s*([1-9]\d*(?:\.\d*)?)f?")  # a scale, such as 1/255
WORDS = {"true": 1, "false": 0, "null": None, "nullptr": None}
SPELLINGS = {
    "float16": "half __half fp16 f16",
    "bfloat16": "__nv_bfloat16 nv_bfloat16 bf16",
    "float32": "float fp32 f32",
    "float64": "double fp64 f64",
    "int16": "short",
    "int32": "int i32",
    "int64": "long long_long i64",
    "uint8": "unsigned_char uchar",
    "uint32": "unsigned unsigned_int uint u32",
    "uint64": "size unsigned_long unsigned_long_long u64",
}
ALIASES = {spelling: dtype for dtype, spellings in SPELLINGS.items() for spelling in spellings.split()}
BUFFER = re.compile(r"(?:(?:torch|np|numpy)\.)?(\w[\w ]*?)\s*\[(.*)\]\s*(?:=\s*(.*))?", re.S)
FILLS = "one value, as in float32[n]=1, or 0, 1, 2, ... as in int32[n]=arange"


@dataclass(frozen=True)
class Plan:
    kernel: Kernel
    name: str | None
    grid: str
    block: str
    args: str
    shared: str = "0"
    constants: tuple[str, ...] = ()  # each as NAME=VALUES

    @classmethod
    def of(cls, kernel: Kernel, grid: Any, block: Any, args: Any, name: str | None, shared: Any) -> "Plan":
        """From Python's values as well as from text."""
        if not isinstance(kernel, Kernel):
            raise InputError(f"This takes the name of a %%kernel cell, not {kernel!r:.60}.")
        return cls(kernel, name, as_text(grid), as_text(block), as_text(args), as_text(shared))

    @property
    def mentions_n(self) -> bool:
        return any(
            re.search(r"\bn(?![a-zA-Z_])", text)
            for text in (self.grid, self.block, self.args, self.shared, *self.constants)
        )

    def constant_values(self) -> dict[str, list[Callable[[int], Any]]]:
        values = {}
        for text in self.constants:
            name, _, listed = text.partition("=")
            with _naming(f"--constant {name}"):
                if not listed.strip():
                    raise InputError("It needs values, as in WIDTH=4096 or 'STRIDES=n*8, 8, 1'.")
                values[name.strip()] = [_scalar(value) for value in split(listed)]
        return values

    def parse(self) -> Callable[[int], Launch]:
        """The launch as a function of n. Text that cannot be read is refused here, before any n is tried."""
        with _naming("The grid"):
            grid = _axes(self.grid)
        with _naming("The block"):
            block = _axes(self.block)
        with _naming("The shared memory"):
            shared = formula(self.shared)
        with _naming("The arguments"):
            texts = split(self.args)
        args = []
        for position, text in enumerate(texts, 1):
            with _naming(f"Argument {position}"):
                args.append(argument(text))
        return lambda n: Launch(
            self.kernel,
            [axis(n) for axis in grid],
            [axis(n) for axis in block],
            [arg(n) for arg in args],
            name=self.name,
            shared_bytes=shared(n),
        )


def launch_at(
    n: int, kernel: Kernel, grid: Any, block: Any, args: Any, name: str | None = None, shared: Any = 0
) -> Launch:
    """The launch that `check_kernel` tries at size n."""
    return Plan.of(kernel, grid, block, args, name, shared).parse()(n)


def as_text(value: Any) -> str:
    """A part of a launch as Python gives it: text, a number, or a list or tuple of those."""
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    if value is None:
        return "nullptr"
    if not isinstance(value, str | numbers.Real):
        raise InputError(
            f"A {type(value).__name__} cannot grow with n. Describe the launch in text, "
            'as in grid="cdiv(n, 256)", block=256, args="float32[n], n".'
        )
    return str(value)


@contextlib.contextmanager
def _naming(part: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{part}: {error}") from None


def split(text: str) -> list[str]:
    """Split at the commas outside brackets. Brackets around the whole list, or a last comma, do no harm."""
    if len(text) > TEXT_LIMIT:
        raise InputError(f"A list may have {TEXT_LIMIT:,} characters, not {len(text):,}.")
    parts, depth = [""], 0
    for character in text.strip().removesuffix(","):
        depth += (character in "([") - (character in ")]")
        if depth < 0:
            break
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    if depth:
        raise InputError(f"The brackets do not match in {text!r}.")
    if len(parts) == 1 and (inner := re.fullmatch(r"(?:dim3)?[([](.*)[])]", parts[0], re.S)):
        with contextlib.suppress(InputError):  # as in (n + 1) * (n + 2), where they are no pair
            return split(inner[1])
    if re.search(r"\d,0\d\d\b", text):
        raise InputError(f"A comma separates values in {text!r}. Write 100_000 for 100,000.")
    return [part.strip().strip("'\"") for part in parts] if text.strip() else []


def argument(text: str) -> Callable[[int], Any]:
    if re.search(r"\]\s+[\w.]|^[\d.]+\s+[a-z]|^n\s+\w", text):
        raise InputError(f"{text!r} is several arguments. Put a comma between each and the next.")
    buffer = BUFFER.fullmatch(text)
    if not buffer:
        _refuse_a_type(text)
        if text.isidentifier() and text.lower() not in ("n", "inf", "nan", *WORDS):
            raise InputError(
                f"{text!r} is a name, and the only variable is n. For a pointer, "
                "write a buffer and its size, as in float32[n]. For a scalar, write its value."
            )
        return _scalar(text)
    dtype, lanes = _element(buffer[1])
    shape = [formula(axis) for axis in split(re.sub(r"\]\s*\[", ", ", buffer[2]))]
    if not shape:
        raise InputError(f"{text!r} needs its number of elements, as in {dtype}[n].")
    fill = _fill(buffer[3] or "0")
    return lambda n: Buffer(
        dtype, lanes * math.prod(whole(axis(n), "A buffer's size") for axis in shape), fill(n)
    )


def _element(name: str) -> tuple[str, int]:
    """The dtype, and how many of it make one element, as four make a float4."""
    name = _dtype(name)
    if name not in dtypes.NAMES and name[-1] in "234" and _dtype(name[:-1]) in dtypes.NAMES:
        return _dtype(name[:-1]), int(name[-1])
    dtypes.storage(name)
    return name, 1


def _dtype(name: str) -> str:
    name = "_".join(name.removeprefix("const ").split()).removesuffix("_t")
    return ALIASES.get(name, name)


def _refuse_a_type(text: str) -> None:
    """People copy the kernel's parameter list, where values are wanted."""
    declaration = re.fullmatch(r"(?:torch\.)?([A-Za-z_][\w ]*?)\s*(\*[\w *]*|\(.*\))?", text)
    if not declaration:
        return
    dtype = _dtype(declaration[1])
    if dtype in dtypes.NAMES or text.endswith("*"):
        example = dtype if dtype in dtypes.NAMES else "float32"
        raise InputError(
            f"{text!r} is a type. For a pointer, write a buffer and its size, as in {example}[n]. "
            "For a scalar, write its value, as in n or 0.5."
        )
    if _dtype(declaration[1].rpartition(" ")[0]) in dtypes.NAMES:
        raise InputError(f"{text!r} is a declaration. Write the parameter's value, as in n, 1000 or 0.5.")


def _fill(text: str) -> Callable[[int], Any]:
    if text == "arange":
        return lambda n: text
    try:
        return _scalar({"zeros": "0", "ones": "1"}.get(text, text))
    except InputError:
        raise InputError(f"A buffer cannot be filled with {text!r}. It holds zeros, or {FILLS}.") from None


def _scalar(text: str) -> Callable[[int], Any]:
    if text.lower() in WORDS:
        return lambda n: WORDS[text.lower()]
    if FLOAT.fullmatch(text):
        value = float(re.sub(r"(?<=[\d.])[fF]$", "", text))
        return lambda n: value
    if fraction := FRACTION.fullmatch(text):
        return lambda n: float(fraction[1]) / float(fraction[2])
    return formula(text)


def _axes(text: str) -> list[Callable[[int], int]]:
    parts = split(text)
    if not 1 <= len(parts) <= 3:
        raise InputError(f"It has 1 to 3 axes, not {len(parts)}, as in cdiv(n, 256) or 16, 16.")
    return [formula(part) for part in parts]
