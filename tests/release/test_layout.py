"""Which way imports run, and which names are public."""

import ast
import importlib
import subprocess
import sys

import pytest

import truesize
import workbook
from tests.support.cells import ROOT
from truesize.engine import unit

# A module may import from its own layer and from those before it. Anything not listed comes first.
LAYERS = {
    "truesize": ["engine", "check", "__init__"],
    "workbook": ["display", "drawing", "lessons", "classroom", "pytest_plugin", "cli", "__main__"],
}
STRANGERS = [("engine.cpu", "engine.cuda")]
STRANGERS += [("check.triton", f"check.{other}") for other in ("cuda", "instrument", "launchers")]
FOR_NOTEBOOKS = {
    "IPython",
    "ipykernel",
    "ipywidgets",
    "matplotlib",
    "PIL",
    "nbformat",
    "nbconvert",
    "pygments",
}
PUBLIC = """Buffer Crash Each Kernel Launch Size WorkbookError
    assembly cdiv check_kernel check_launcher check_triton diff exercise explore run show trace"""
RELEASED_IN_LESSONS = {
    "accessor": "MODEL check_last_keys check_view draw explore",
    "floor_div": "MODEL check_ceil_div check_remainder draw explore",
    "mesh": "MODEL check_fits check_inside draw explore",
    "mps_dim": "MODEL check_bytes check_dims draw draw_shapes explore explore_shapes outcomes",
    "start": "draw explore machine",
    "triu": "check_diagonal check_first_column compare_times draw explore first_wrong",
    "warp_size": "check_guard check_lookup draw explore",
    "your_kernel": "check_first_column check_last check_reverse check_shares check_tiles check_total",
}


def imports(package):
    """Each (importer, imported) pair of dotted names, with the importer in this package."""
    for path in (ROOT / package).rglob("*.py"):
        importer = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{importer} has a relative import"
                yield from ((importer, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((importer, alias.name) for alias in node.names)
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "truesize":
                yield importer, ast.unparse(node)


def test_the_course_uses_the_interface_and_nothing_deeper():
    used = {name for _, name in imports("workbook") if name.startswith("truesize.")}
    assert "truesize.run" in used and used <= {f"truesize.{name}" for name in truesize.__all__}
    assert len(truesize.__all__) <= 32 and all(callable(getattr(truesize, name)) for name in truesize.__all__)


def test_the_course_holds_no_cpp():
    suffixes = {path.suffix for path in (ROOT / "workbook").rglob("*") if path.is_file()}
    assert ".py" in suffixes and suffixes <= {".py", ".pyc", ".css", ".js", ".json"}


def test_the_library_knows_no_notebook_widget_or_plot():
    packages = {name.split(".")[0] for _, name in imports("truesize")}
    assert "numpy" in packages and packages & {"workbook", *FOR_NOTEBOOKS} == set()


def test_checking_and_tracing_need_only_the_light_install():
    script = f"""
import sys
sys.modules.update(dict.fromkeys({[*FOR_NOTEBOOKS, "torch"]}))
import workbook as wb
kernel = wb.Kernel("__global__ void k(char* x) {{ x[int(blockIdx.x) * 65536] = 1; }}")
print(wb.check_kernel(kernel, "n", 1, "int8[n * 65536]").first_bad_n)
print(wb.trace(wb.Launch(kernel, 40000, 1, [wb.Buffer("int8", 2**32, watch=[0])])))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("32769\n") and "39999 * 65536" in done.stdout, done.stderr


@pytest.mark.parametrize("package", LAYERS)
def test_imports_run_one_way(package):
    def layer(name):
        top = name.split(".")[1]
        return LAYERS[package].index(top) if top in LAYERS[package] else -1

    pairs = [pair for pair in imports(package) if pair[1].startswith(f"{package}.")]
    assert pairs and [pair for pair in pairs if layer(pair[0]) < layer(pair[1])] == []


@pytest.mark.parametrize(("one", "other"), STRANGERS + [pair[::-1] for pair in STRANGERS])
def test_siblings_do_not_import_each_other(one, other):
    imported = [name for importer, name in imports("truesize") if importer.startswith(f"truesize.{one}")]
    assert imported and [name for name in imported if name.startswith(f"truesize.{other}")] == []


def test_the_public_names_are_exactly_these():
    assert sorted(workbook.__all__) == sorted(PUBLIC.split())
    assert all(callable(getattr(workbook, name)) for name in workbook.__all__)


@pytest.mark.parametrize("lesson", RELEASED_IN_LESSONS)
def test_a_lesson_keeps_its_released_names(lesson):
    module = importlib.import_module(f"workbook.lessons.{lesson}")
    assert [name for name in RELEASED_IN_LESSONS[lesson].split() if not hasattr(module, name)] == []


def test_a_cache_key_sees_a_nested_header(tmp_path):
    unit.write_files(tmp_path, {"deep/er/still.h": b"int a;"})
    before = unit.digest(tmp_path)
    unit.write_files(tmp_path, {"deep/er/still.h": b"int b;"})
    assert unit.digest(tmp_path) != before
