"""Exact integer expressions, as typed in a size box or in a launch description. Nothing else is evaluated."""

import ast
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable
from decimal import Decimal

from truesize.errors import InputError
from truesize.launch import cdiv

LARGEST = 2**64
LENGTH_LIMIT = 400
ALLOWED = {  # by the variable's name
    "n": "use n, integers, + - * // % ** <<, brackets, cdiv, min and max",
    None: "type a whole number, such as 100,000 or 1e5 or 2**31-1",
}

Formula = Callable[[int], int]


class TooLarge(InputError):
    """A value above 2**64."""


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise InputError("a negative power is not a whole number")
    if abs(base) > 1 and exponent > 64:
        raise TooLarge("it is above 2**64")
    return int(base**exponent)


OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: lambda value, places: value * _power(2, places),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
FUNCTIONS: dict[str, Callable[..., int]] = {"cdiv": cdiv, "min": min, "max": max}
HINTS = {ast.Div: "write // or cdiv for division", ast.BitXor: "write ** for a power"}


def formula(text: str, variable: str | None = "n") -> Formula:
    """The expression as a function of n. No value on the way may pass 2**64."""
    text = " ".join(text.split())
    if len(text) > LENGTH_LIMIT:
        raise InputError(f"An expression may have {LENGTH_LIMIT} characters, not {len(text):,}.")
    try:
        with warnings.catch_warnings(action="ignore"):
            compute = _translate(ast.parse(_as_python(text), mode="eval").body, variable)
    except InputError as error:
        raise InputError(f"Cannot read {text!r}: {error}.") from None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"Cannot read {text!r}: {ALLOWED[variable]}.") from None

    def value_at(n: int) -> int:
        where = f" at n = {n}" if re.search(r"\bn\b", text) else ""
        try:
            return compute(n)
        except ZeroDivisionError:
            raise InputError(f"Cannot use {text!r}{where}: it divides by zero.") from None
        except InputError as error:
            raise type(error)(f"Cannot use {text!r}{where}: {error}.") from None

    return value_at


def parse_size(text: str) -> int:
    """A size as people type it: 2**31-1, 2^32, 1e5, 100_000 or 100,000."""
    text = text.strip().replace("^", "**")
    if not text:
        raise InputError("Type a size, such as 100,000 or 2**31-1.")
    if len(text) <= LENGTH_LIMIT and not re.search("cdiv|min|max", text):
        text = _as_python(text)
        text = re.sub(r"(?<![\w.,])[1-9]\d{0,2}([,\s])\d{3}(?:\1\d{3})*(?![\w.,])", _without_groups, text)
        if re.search(r"\d[,.]\d", text):
            raise InputError(f"{text!r} is not a whole number. Commas go between groups of three digits.")
    return formula(text, variable=None)(0)


def _as_python(text: str) -> str:
    """Whole numbers as people write them: 2³¹, 1e6, 1000000.0, and C's 256u."""
    text = text.replace("−", "-").replace("×", "*")
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda power: f"**{unicodedata.normalize('NFKC', power[0])}", text)
    text = re.sub(r"\b(\d+)(?:u|ul|ull|l|ll)\b", r"\1", text, flags=re.I)
    return re.sub(r"(?<![\w.])\d+(?:(?:\.\d+)?[eE]\+?\d{1,2}|\.0)(?![\w.])", _without_exponent, text)


def _without_exponent(match: re.Match[str]) -> str:
    whole, parts = Decimal(match[0]).as_integer_ratio()
    return str(whole) if parts == 1 else match[0]


def _without_groups(match: re.Match[str]) -> str:
    return match[0].replace(match[1], "")


def _translate(node: ast.expr, variable: str | None) -> Formula:
    match node:
        case ast.Constant(int(value)) if not isinstance(value, bool):
            return lambda n: _bounded(value)
        case ast.Name(name) if name == variable:
            return lambda n: n
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            function, operands = OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            function, operands = OPERATORS[type(op)], [operand]
        case ast.Call(ast.Name(name), operands, []) if name in FUNCTIONS:
            if len(operands) < 2 or (name == "cdiv" and len(operands) > 2):
                raise InputError(f"{name} takes two values")
            function = FUNCTIONS[name]
        case ast.BinOp(_, op, _) if type(op) in HINTS:
            raise InputError(HINTS[type(op)])
        case ast.Name(name) if variable:
            raise InputError(f"the only variable is {variable}, so write the value of {name} in its place")
        case ast.Call(ast.Name("ceil") | ast.Attribute(attr="ceil" | "cdiv")):
            raise InputError("to divide and round up, write cdiv(n, 256)")
        case _:
            raise InputError(ALLOWED[variable])
    parts = [_translate(operand, variable) for operand in operands]
    return lambda n: _bounded(function(*[part(n) for part in parts]))


def _bounded(value: int) -> int:
    if abs(value) > LARGEST:
        raise TooLarge("it is above 2**64")
    return value
