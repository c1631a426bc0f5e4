"""Which way imports run, and which names are public."""

import ast
import importlib

import pytest

import workbook
from tests.support.cells import ROOT
from truesize.engine import unit

PACKAGE = ROOT / "workbook"
# A module may import from its own layer and from those before it. Anything not listed is vocabulary.
LAYERS = ["engine", "needs", "check", "display", "lessons", "classroom", "pytest_plugin", "cli", "__main__"]
STRANGERS = [("engine.cpu", "engine.cuda"), ("check.cuda", "check.triton")]
PUBLIC = """Buffer Crash Each Kernel Launch Size WorkbookError
    cdiv check_kernel check_triton diff exercise explore run show trace"""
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


def imports():
    """Each (importer, imported) pair within the package, without the leading `workbook.`."""
    for path in PACKAGE.rglob("*.py"):
        importer = ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            names = []
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{importer} has a relative import"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            for name in names:
                if name.startswith("workbook."):
                    yield importer, name.removeprefix("workbook.")


def layer(module):
    top = module.split(".")[0]
    return LAYERS.index(top) if top in LAYERS else -1


def test_imports_run_one_way():
    pairs = list(imports())
    assert ("engine.device", "launch.Launch") in pairs
    assert [pair for pair in pairs if layer(pair[0]) < layer(pair[1])] == []


@pytest.mark.parametrize(("one", "other"), STRANGERS + [pair[::-1] for pair in STRANGERS])
def test_siblings_do_not_import_each_other(one, other):
    assert [pair for pair in imports() if pair[0].startswith(one) and pair[1].startswith(other)] == []


def test_the_public_names_are_exactly_these():
    assert sorted(workbook.__all__) == sorted(PUBLIC.split())
    assert all(callable(getattr(workbook, name)) for name in workbook.__all__)


@pytest.mark.parametrize("lesson", RELEASED_IN_LESSONS)
def test_a_lesson_keeps_its_released_names(lesson):
    module = importlib.import_module(f"workbook.lessons.{lesson}")
    assert [name for name in RELEASED_IN_LESSONS[lesson].split() if not hasattr(module, name)] == []


def test_a_cache_key_sees_a_nested_header(tmp_path):
    unit.write_headers(tmp_path, {"deep/er/still.h": "int a;"})
    before = unit.digest(tmp_path)
    unit.write_headers(tmp_path, {"deep/er/still.h": "int b;"})
    assert unit.digest(tmp_path) != before
