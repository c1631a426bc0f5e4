"""The parsers of sizes, expressions and argument lists, by example and by seeded fuzzing."""

import contextlib
import math
import random

import pytest

from truesize.check.cuda.plan import Plan, argument, as_text, split
from truesize.code import Kernel
from truesize.errors import InputError
from truesize.launch import cdiv
from truesize.sizes import TooLarge, formula, parse_size

SIZES = {
    **dict.fromkeys(
        ["100_000", "100,000", "1e5", "1E+5", " 100 000 ", "100\u202f000", "10^5", "0.1e6"], 10**5
    ),
    **dict.fromkeys(["2**31-1", "2^31 - 1", "2^31 − 1", "2,147,483,647", "0x7fffffff"], 2**31 - 1),
    **{
        "2^32": 2**32,
        "2³¹ − 1": 2**31 - 1,
        "1000000000.0": 10**9,
        "1 << 20": 2**20,
        "2**64": 2**64,
        "2^64-1": 2**64 - 1,
        "9007199254740993": 2**53 + 1,
    },
    **{"1.8446744073709551615e19": 2**64 - 1, "1e19+1": 10**19 + 1, "-7": -7, "65,536 × 2": 2**17},
}


@pytest.mark.parametrize(("text", "value"), SIZES.items())
def test_sizes_are_exact(text, value):
    assert parse_size(text) == value


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "lots",
            "1.5",
            "100.000",
            "1,5",
            "10,00",
            "1,000 000",
            "1e-3",
            "1e99",
            "1e999",
            "n",
            "True",
        ),
        *("2**64+1", "9**9**9", "2**-1", "1/2", "1//0", "(1", "1;2", "\0", "__import__('os')", "9" * 5000),
    ],
)
def test_other_text_gets_a_message(text):
    with pytest.raises(InputError):
        parse_size(text)


def test_any_size_survives_being_typed():
    rng = random.Random(0)
    for _ in range(500):
        value = rng.getrandbits(rng.randint(1, 64))
        assert {parse_size(format(value, style)) for style in ("d", ",", "_", "#x")} == {value}


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(["n", str(rng.randint(0, 40))])
    left, right = random_expression(rng, depth - 1), random_expression(rng, depth - 1)
    forms = ["({} + {})", "{} - {}", "{} * {}", "({}) // {}", "{} % ({})", "cdiv({}, {})", "min({}, {})"]
    return rng.choice([*forms, "max({}, {})", "({}) ** 2", "(-{})"]).format(left, right)


def test_formulas_agree_with_python():
    rng, compared = random.Random(1), 0
    for _ in range(1500):
        text, n = random_expression(rng, 3), rng.randint(1, 10**6)
        try:
            expected = eval(text, {"n": n, "cdiv": cdiv})
        except ZeroDivisionError:
            with pytest.raises(InputError):
                formula(text)(n)
            continue
        with contextlib.suppress(TooLarge):
            assert formula(text)(n) == expected and abs(expected) <= 2**64, text
            compared += 1
    assert compared > 1000


def test_cdiv_is_the_least_sufficient_count():
    rng = random.Random(2)
    for _ in range(500):
        things, group = rng.getrandbits(64), rng.getrandbits(rng.randint(1, 40)) + 1
        assert (cdiv(things, group) - 1) * group < things <= cdiv(things, group) * group


@pytest.mark.parametrize("text", ["n**n**n", "2**2**n", "(n**64)**64", "n * 2**60", "2**65 // 2**10"])
def test_huge_values_are_refused(text):
    with pytest.raises(TooLarge):
        formula(text)(1000)


@pytest.mark.parametrize(
    "text",
    ["n.real", "abs(n)", "m", "n < 2", "n if n else 1", "[n]", "'a' * n", "min(n)", "min(*n, 1)", "n & 1"],
)
def test_nothing_else_is_evaluated(text):
    with pytest.raises(InputError):
        formula(text)


def test_lists_as_people_type_them():
    for text in (
        "cdiv(n, 4), 2",
        " cdiv(n, 4),2, ",
        "(cdiv(n, 4), 2)",
        "dim3(cdiv(n, 4), 2)",
        "[cdiv(n, 4), 2]",
        "('cdiv(n, 4)', 2)",
        as_text(["cdiv(n, 4)", 2]),
        as_text(("cdiv(n, 4)", 2)),
        "cdiv(n, 4),\n2",
    ):
        assert split(text) == ["cdiv(n, 4)", "2"]
    assert split("(n + 1) * min(n, 2)") == ["(n + 1) * min(n, 2)"]
    assert split("(min(n, 2)) * (max(n, 3))") == ["(min(n, 2)) * (max(n, 3))"]
    with pytest.raises(InputError, match="100_000"):
        split("n, 100,000")


def test_arguments():
    scalars = {"n*2": 14, "-3": -3, "0.5": 0.5, "1e-5f": 1e-5, ".5F": 0.5, "-inf": -math.inf, "true": 1}
    assert {text: argument(text)(7) for text in scalars} == scalars
    buffers = {
        "float32[n*1000]": ("float32", 7000, 0),
        "int32[n + 1] = arange": ("int32", 8, "arange"),
        "int64_t [cdiv(n, 2)]=7": ("int64", 4, 7),
        "torch.float32[n, 4]": ("float32", 28, 0),
        "unsigned long long[n][2u]=ones": ("uint64", 14, 1),
        "float4[n]": ("float32", 28, 0),
        "bf16[1e3 * n]": ("bfloat16", 7000, 0),
        "half[1]=-0.5": ("float16", 1, -0.5),
        "int32[2]=n-1": ("int32", 2, 6),
    }
    for text, expected in buffers.items():
        buffer = argument(text)(7)
        assert (buffer.dtype, buffer.count, buffer.fill) == expected


@pytest.mark.parametrize(
    ("grid", "args", "told"),
    [
        ("1", "n, float*", r"Argument 2: .*float32\[n\]"),
        ("1", "const int* in, n", r"Argument 1: .*int32\[n\]"),
        ("1", "float32(n)", r"Argument 1: .*float32\[n\]"),
        ("1", "float[], n", r"Argument 1: .*float32\[n\]"),
        ("1", "float32[n], int n", "Argument 2: .*value, as in n"),
        ("1", "n, float32[n]=rand", r"Argument 2: .*'rand'.*=arange"),
        ("1", "float32[rows]", "Argument 1: .*the value of rows"),
        ("ceil(n / 256)", "n", r"The grid: .*cdiv\(n, 256\)"),
    ],
)
def test_a_mistake_names_its_argument_and_the_right_form(grid, args, told):
    with pytest.raises(InputError, match=told):
        Plan(Kernel(""), None, grid, "1", args).parse()


def test_noise_is_read_or_refused_and_nothing_else():
    pieces = [
        "n",
        "1",
        "64",
        "99",
        "**",
        "*",
        "//",
        "%",
        "-",
        "+",
        "(",
        ")",
        "[",
        "]",
        ",",
        "=",
        " ",
        ".",
        "e",
    ]
    pieces += [
        "cdiv(",
        "min(",
        "float32[",
        "int8[n]",
        "arange",
        "_",
        "^",
        "é",
        "\0",
        "\\",
        "'",
        "#",
        "٣",
        "0x",
    ]
    rng, read = random.Random(3), 0
    for _ in range(6000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 7)))
        with contextlib.suppress(InputError):
            assert abs(parse_size(text)) <= 2**64
        with contextlib.suppress(InputError):
            Plan(Kernel(""), None, text, "1", "").parse()(2**20)
        with contextlib.suppress(InputError):
            Plan(Kernel(""), None, "1", "1", text).parse()(2**20)
            read += 1
    assert read > 500
