"""The Triton checker as people meet it: files, options, mistakes, and the parts of Triton that it uses."""

import importlib.util
import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest

from tests.support.cells import Notebook
from truesize.check.triton import operations, ttir, values
from truesize.errors import InputError
from workbook import cli

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
KERNELS = """\
import torch, triton
import triton.language as tl

@triton.jit
def wide(x, stride):
    tl.store(x + tl.program_id(0) * stride, 1)

@triton.jit
def narrow(x, stride):
    tl.store(x + tl.program_id(0) * stride, 2)

@triton.jit
def stray(x):
    tl.store(x + tl.arange(0, 2048), 3)

def new(*shape):
    return torch.empty(*shape, dtype=torch.int8, device="cuda")

def call(n):
    print("launching")
    narrow[(n,)](new(n, 1024), 1024)
    wide[(n,)](new(n, 4096), 4096)
"""


@pytest.fixture
def cell():
    """Runs text as a notebook's cell, after one that defines the kernels."""
    book = Notebook("12", "imports")
    book.execute(KERNELS)
    return book.execute


@needs_triton
def test_a_file_in_a_package_with_every_kernel(tmp_path, monkeypatch, capsys):
    package = tmp_path / "größe 1" / "ops"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("")
    (package / "kernels.py").write_text("import os; os.environ['TRITON_INTERPRET'] = '1'; " + KERNELS)
    (package / "mine.py").write_text("from .kernels import call\nif __name__ == '__main__':\n    1 / 0\n")
    monkeypatch.chdir(tmp_path)
    assert cli.main(["check", str(package / "mine.py"), "--all", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["first_bad_n"], report["line"], report["file"]) == (524289, 6, "größe 1/ops/kernels.py")
    assert [(each["kernel"], each["first_bad_n"]) for each in report["other_faults"]] == [
        ("narrow", 2**21 + 1)
    ]
    assert "2.0 GiB" in report["message"] and "was executed" in report["message"]
    assert not list(tmp_path.rglob("__pycache__"))


@needs_triton
def test_an_error_in_the_file_gives_its_line(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("import torch\nx = torch.emty(3)\n")
    assert cli.main(["check", str(tmp_path / "mine.py")]) == 2
    assert "line 2: x = torch.emty(3)" in capsys.readouterr().err


@needs_triton
def test_the_options(cell):
    assert cell("wb.check_triton(call, kernel=narrow)").first_bad_n == 2**21 + 1
    assert cell("wb.check_triton(call, max_n='500,000')").message.startswith(
        "Nothing found for n from 1 to 500000."
    )
    assert cell("wb.check_triton(call, max_gib=1)").message.startswith(
        f"Nothing found for n from 1 to {2**18}."
    )


@needs_triton
@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("wb.check_triton(call, kernel='wid')", "only narrow, wide"),
        ("wb.check_triton(call, max_gib=0)", "above 0"),
        ("wb.check_triton(call, max_gib=1e6)", "at most 65536"),
        ("wb.check_triton(5)", "a function of the size"),
        ("wb.check_triton(lambda: 5)", "the size alone"),
        ("wb.check_triton(lambda n: wide[(n,)](new(n)))", "missing 1 required"),
        ("\nwb.check_triton(lambda n: cal(n))", "line 2: wb.check_triton"),
    ],
)
def test_a_mistake_is_named(cell, text, told):
    with pytest.raises(InputError, match=told):
        cell(text)


@needs_triton
def test_a_stray_access_does_not_hide_an_overflow(cell):
    checked = cell("wb.check_triton(lambda n: (stray[(1,)](new(n)), call(n)))")
    assert (checked.first_bad_n, checked.kind) == (1, "out-of-bounds") and "524289" in checked.message


@needs_triton
def test_an_accident_at_large_sizes_is_not_a_refusal(cell):
    checked = cell("wb.check_triton(lambda n: call(n) if n < 5000 else [][0])")
    assert checked.kind == "unfinished" and "IndexError" in checked.message


@needs_triton
def test_the_callers_tensors_and_modules_go_along_and_torch_is_untouched(cell):
    cell("weights = torch.nn.Linear(8, 4096)")
    cell("widths = torch.tensor([7, 4096])")
    text = "wb.check_triton(lambda n: wide[(n,)](weights(torch.empty(n, 8).cuda()), int(widths[1])))"
    assert cell(text).first_bad_n == 524289
    assert cell("torch.empty(1).device.type") == "cpu" and "launches" not in cell("wide.run.__module__")


@needs_triton
def test_a_module_that_is_edited_is_loaded_again(cell, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    check = "wb.check_triton(lambda n: __import__('edited_kernels').call(n), kernel='wide')"
    (tmp_path / "edited_kernels.py").write_text(KERNELS)
    assert cell(check).first_bad_n == 524289
    (tmp_path / "edited_kernels.py").write_text(KERNELS.replace("id(0)", "id(0).to(tl.int64)"))
    assert cell(check).kind is None


def test_another_triton_is_refused_by_name(tmp_path):
    (tmp_path / "triton.py").write_text("__version__ = '3.9.0'")
    (tmp_path / "mine.py").write_text("")
    command = [sys.executable, "-m", "workbook", "check", tmp_path / "mine.py"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 2 and "Triton 3.9.0 is not supported" in done.stderr


def test_without_triton_the_command_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "triton", None)
    assert cli.main(["check", __file__]) == 2
    assert "pip install triton" in capsys.readouterr().err


@needs_triton
def test_tritons_binder_and_the_generic_form(cell):
    import torch

    from truesize.check.triton import lowering

    kernel, x = cell("wide"), torch.empty(1)
    variants = [lowering.bind(kernel, (x, stride), {})[0] for stride in (1, 2**31 - 1, 2**31)]
    assert [variant.signature["stride"] for variant in variants] == ["constexpr", "i32", "i64"]
    [product] = [
        op for op in ttir.parse(lowering.generic_text(variants[1])[0]).walk() if op.name == "arith.muli"
    ]
    assert product.result_types == [ttir.Type((), "i32")] and product.places[0].line == 6
    assert variants[1].module.written_arguments == {0}


def test_an_unknown_operation_is_never_passed_over():
    op = ttir.parse('%1 = "tt.novelty"(%0) : (i32) -> i32 loc("a.py":3:4)')
    with pytest.raises(ttir.Unsupported, match=r"tt\.novelty"):
        operations.compute(op, [values.plain(np.array([1]))])


def test_the_parser_reads_back_random_nestings():
    rng = random.Random(0)
    kinds = {"i1": (), "tensor<4x8x!tt.ptr<f16>>": (4, 8), "!tt.ptr<i8>": (), "tensor<16xbf16>": (16,)}

    def write(depth, lines, shapes):
        chosen = rng.choices(list(kinds), k=rng.randint(2, 3))
        shapes.append([kinds[kind] for kind in chosen])
        head, tail = (
            f'%v:{len(chosen)} = "a.b"(%x#1) <{{k = 1 : i32}}>',
            f" : (i32) -> ({', '.join(chosen)}) loc(#loc1)",
        )
        if not depth:
            return lines.append(head + tail)
        lines.append(head + " ({")
        for region in range(rng.randint(1, 2)):
            lines += ["}, {"] if region else []
            lines.append(f'^bb{rng.randrange(2)}(%p: i32 loc("p"(#loc))):')
            for _ in range(rng.randrange(3)):
                write(rng.randrange(depth), lines, shapes)
        lines.append("})" + tail)

    for _ in range(50):
        lines, shapes = ['#loc = loc("/a #loc9/\\C3\\A9.py":7:2)', '#loc1 = loc("name"(#loc))'], []
        write(3, lines, shapes)
        ops = list(ttir.parse("\n".join(lines)).walk())
        assert [[kind.shape for kind in op.result_types] for op in ops] == shapes
        assert {op.places[0] for op in ops} == {("/a #loc9/é.py", 7, 3)}


def test_integer_operations_agree_with_python():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-(2**31), 2**31, (2, 300)) >> rng.integers(0, 30, (2, 300))
    b[b == 0] = 1
    references = {
        "divsi": lambda x, y: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1),
        "remsi": lambda x, y: abs(x) % abs(y) * (1 if x >= 0 else -1),
        "divui": lambda x, y: (x % 2**32) // (y % 2**32),
        "remui": lambda x, y: (x % 2**32) % (y % 2**32),
        "maxui": lambda x, y: max(x % 2**32, y % 2**32),
        "mulhiui": lambda x, y: (x % 2**32) * (y % 2**32) >> 32,
    }
    for name, reference in references.items():
        op = ttir.parse(f'%2 = "arith.{name}"(%0, %1) : (i32, i32) -> i32 loc(unknown)')
        [result] = operations.compute(op, [values.plain(a), values.plain(b)])
        assert (result.held % 2**32).tolist() == [
            reference(*pair) % 2**32 for pair in zip(a.tolist(), b.tolist(), strict=True)
        ]


@needs_triton
def test_a_library_may_ask_for_the_clock_rate(cell):
    cell("import triton.testing")
    checked = cell("wb.check_triton(lambda n: triton.testing.nvsmi(['clocks.max.sm'])[0] and call(n))")
    assert checked.first_bad_n == 524289


MORE = """
@triton.jit
def total(out, table, COUNT: tl.constexpr):
    at = 0
    for i in range(COUNT):
        at += tl.load(table + i)
    tl.store(out + at, 1)

@triton.jit
def masked(x, WIDE: tl.constexpr, end):
    row = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
    tl.store(x + row * 3000, 1, mask=row < end)

def summed(n):
    total[(1,)](new(100), torch.tensor([0] * 90 + [n] + [0] * 9, device="cuda").int(), 100)

def in_the_middle(n):
    for turn in range(30):
        wide[(n,)](new(n, 4096), 4096 if turn == 15 else 2)

def on_a_flag(n):
    if new(n).any():
        wide[(n,)](new(n, 4), 4)
    narrow[(1,)](new(n), 2)

def guarded(n):
    if new(n).any():
        raise ValueError("bad data")
    narrow[(1,)](new(n), 2)

def counted(n):
    torch.zeros(n, dtype=torch.int64, device="cuda").histc(4)
    masked[(n,)](new(n, 3000), n > 10**6, n)
"""


@needs_triton
@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        ("summed", "out-of-bounds", "first bad n is 100."),
        ("in_the_middle", "signed-overflow", "first bad n is 524289."),
        ("counted", "signed-overflow", "first bad n is 715829."),
        ("on_a_flag", "unfinished", "a launch rests on the answer"),
        ("guarded", None, "from 1 to 2097152"),
        ("lambda n: masked[(n,)](new(n), True, 0)", "unfinished", "touched no memory"),
        ("lambda n: wide[(8,)](new(8, 2), 2)", None, "only size"),
    ],
)
def test_a_pass_means_that_the_call_was_followed(cell, call, kind, text):
    cell(MORE)
    checked = cell(f"wb.check_triton({call}, max_n=2**21)")
    assert checked.kind == kind and text in checked.message, checked


@needs_triton
@pytest.mark.slow
def test_a_file_whose_package_cannot_be_imported(tmp_path, capsys):
    (tmp_path / "heavy").mkdir()
    (tmp_path / "heavy/__init__.py").write_text("import a_package_that_is_absent")
    (tmp_path / "heavy/mine.py").write_text(KERNELS)
    assert cli.main(["check", str(tmp_path / "heavy/mine.py"), "--max-n=99"]) == 0
    assert "Never launched: stray." in capsys.readouterr().out


SUMS = """\
@triton.jit
def mark(parts, value):
    tl.store(parts + tl.program_id(0), value)

@triton.jit
def gather(parts, out, count):
    i = tl.arange(0, 64)
    x = tl.load(parts + i, mask=i < count, other=0)
    tl.store(out, RESULT)

def staged(n, value):
    parts, out = (torch.empty(size, dtype=torch.int32, device="cuda") for size in (n, 1))
    mark[(n,)](parts, value)
    gather[(1,)](parts, out, n)
"""


@needs_triton
@pytest.mark.parametrize("result", ["tl.sum(x)", "tl.max(x * count)"])
def test_arithmetic_on_what_an_earlier_kernel_wrote_is_checked(cell, result):
    cell(SUMS.replace("RESULT", result))
    assert cell("wb.check_triton(lambda n: staged(n, 10**8), max_n=64)").first_bad_n == 22


@needs_triton
def test_a_pass_names_the_arithmetic_that_it_could_not_check(cell):
    cell(SUMS.replace("RESULT", "tl.sum(x)"))
    small = cell("wb.check_triton(lambda n: staged(n, 5), max_n=64)")
    assert small and "not checked" not in small.message
    large = cell("wb.check_triton(lambda n: staged(n if n < 4 else 2**22, 5), max_n=64)")
    assert large and "not checked: line 9 of a cell from n = 4." in large.message
