"""checks.toml, the examples, and the options that come from a project's build."""

import json
import random
import shlex

import pytest

from tests.support.cells import ROOT
from truesize.check import batch
from truesize.check.instrument import build, flags, header_cache
from truesize.engine.cpu import clang
from truesize.engine.cpu.symbols import Symbols
from workbook import cli, needs

EXAMPLES = ROOT / "examples"
ROW_SUMS = 'grid = "n"\nblock = 256\nargs = "float32[n*1000], float32[n], 1000"\n'


def test_the_examples_pass_up_to_the_sizes_that_they_support(capsys):
    if why := needs.missing("cuda-headers") or needs.missing("triton"):
        pytest.skip(why)
    assert cli.main(["check", str(EXAMPLES / "checks.toml")]) == 0
    printed = capsys.readouterr()
    assert "4 of 4 passed" in printed.out and "1 to 524287, then refused" in printed.out
    assert "[4/4]" in printed.err


@pytest.mark.parametrize(("name", "first_bad_n"), [("row_sums.cu", 2147485), ("scale_rows.cu", 524288)])
def test_the_command_at_the_top_of_an_example(name, first_bad_n, capsys, monkeypatch):
    [command] = [line for line in (EXAMPLES / name).read_text().split("\n") if "workbook check" in line]
    if "--call" in command and (why := needs.missing("cuda-headers")):
        pytest.skip(why)
    monkeypatch.chdir(ROOT)
    assert cli.main([*shlex.split(command)[2:], "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["first_bad_n"] == first_bad_n


def test_one_table_with_the_worst_exit_and_annotations(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    listed = (
        f'file = "{EXAMPLES}/row_sums.cu"\n{ROW_SUMS}[small]\nmax-n = 1e3\n["a, b"]\n[lost]\nfile = "no.cu"'
    )
    (tmp_path / "checks.toml").write_text("\ufeff" + listed.replace("\n", "\r\n"))
    assert cli.main(["check", str(tmp_path / "checks.toml"), "--github"]) == 1
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.split("\n")]
    assert "small ok 1 to 1000 examples/row_sums.cu" in lines and "1 of 3 passed." in lines
    assert "a, b signed-overflow breaks at 2147485 examples/row_sums.cu:7" in lines
    fault, lost = (line for line in lines if line.startswith("::"))
    assert fault.startswith(
        "::error file=examples/row_sums.cu,line=7,title=workbook check%3A a%2C b::The first"
    )
    assert "%0ARepair" in fault and "No such file" in lost


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", "lists no check"),
        ("[a", "is not TOML"),
        ("[a]\ncall = 'f(n);'", "[a] names no file"),
        ("[a]\nfile = 'a.cu'\nmaxn = 3", "Did you mean max_n?"),
        ("[a]\nfile = 'a.cu'\ngrid = 'n'", "give --block, --args"),
        ("[a]\nfile = ['a.cu']", "file cannot be"),
        ("[a]\nfile = 'a.py'\nall = 'yes'", "all cannot be"),
        ("[a]\nfile = 'a.py'\nmax_gib = 'x'", "[a]: argument --max-gib: invalid float"),
        ("[a]\nfile = 'a.py'\nmax_gib = 0", "above 0"),
        ("[a]\nfile = 'a.py'\ninclude = 'x'", "-I does not go with a Python file"),
        ("[a]\nfile = 'a.cu'\ncall = 'f(n);'\ngrid = 1", "--grid does not go with"),
    ],
)
def test_a_bad_list_is_refused_before_anything_runs(text, told, tmp_path, capsys):
    (tmp_path / "checks.toml").write_text(text)
    assert cli.main(["check", str(tmp_path / "checks.toml")]) == 2
    assert told in capsys.readouterr().err


def test_defaults_reach_the_checks_that_they_suit(tmp_path):
    text = "include = 'a'\n[c]\nfile = 'c.cu'\ncall = 'f(n);'\ninclude = ['b']\n[p]\nfile = 'p.py'"
    (tmp_path / "checks.toml").write_text(text)
    assert [request.include for request in batch.read(tmp_path / "checks.toml").values()] == [["a", "b"], []]


def test_a_table_means_what_its_command_line_means(tmp_path):
    rng = random.Random(5)
    for _ in range(50):
        call, macro = ("-" + "".join(rng.choices("-=, a\"'", k=6)) for _ in range(2))
        is_all = rng.random() < 0.5
        own = {"file": "-a.cu", "call": call, "define": [macro, "B"], "max-gib": 0.5, "all": is_all}
        text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in own.items())
        (tmp_path / "checks.toml").write_text(f"all = true\nmax_gib = 9\ngrid = 1\n[a]\n{text}")
        [request] = batch.read(tmp_path / "checks.toml").values()
        assert (request.path, request.call, request.define) == (tmp_path / "-a.cu", call, [macro, "B"])
        assert (request.max_gib, request.all, request.grid) == (0.5, is_all, None)


def test_an_error_has_the_same_json_alone_and_in_a_list(tmp_path, capsys):
    (tmp_path / "checks.toml").write_text("[lost]\nfile = 'no.py'")
    for name in ("no.py", "checks.toml"):
        assert cli.main(["check", str(tmp_path / name), "--json"]) == 2
    alone, listed = map(json.loads, capsys.readouterr().out.splitlines())
    assert listed == {"lost": alone} and (alone["file"], alone["kind"]) == (None, "unusable")


def test_options_from_a_build_as_cmake_writes_it(tmp_path):
    folder = tmp_path / "build"
    folder.mkdir()
    (folder / "includes.rsp").write_text('-I"../my include" -isystem=/opt/x')
    command = (
        'nvcc -DA=1 -D B --options-file includes.rsp -Xcompiler=-fPIC -std=c++17 -U C -c ../k.cu -o "k o"'
    )
    entries = [{"directory": str(folder), "file": name, "command": command} for name in ("k.cu", "../k.cu")]
    entries[0]["command"] = "nvcc -DOTHER"
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    assert flags.recorded(tmp_path / "k.cu", None).pairs == (
        *(("-D", "A=1"), ("-D", "B"), ("-I", f"{tmp_path}/my include"), ("-isystem", "/opt/x")),
        *(("-std=", "c++17"), ("-U", "C")),
    )


def test_the_cache_compiles_again_only_when_a_header_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBOOK_CACHE", str(tmp_path / "cache"))
    first, second = tmp_path / "first $ #", tmp_path / "second"
    first.mkdir(), second.mkdir()
    compiles, run = [], clang.run_after
    monkeypatch.setattr(clang, "run_after", lambda *args: compiles.append(1) or run(*args))
    folders = flags.Flags((("-I", str(first)), ("-I", str(second))))

    def width(folder, value):
        (folder / "width.h").write_text(f"int width = {value};")
        output = build.our_ir([], "#include <width.h>", folders).output
        return f"global i32 {value}".encode() in output, len(compiles)

    steps = [(second, 1), (second, 1), (second, 2), (second, 1), (first, 3), (first, 4), (first, 4)]
    assert [width(*step) for step in steps] == [(True, count) for count in (1, 1, 2, 2, 3, 4, 4)]
    assert header_cache.prerequisites("out: a\\ b \\\n /c$$") == ["a b", "/c$"]


def test_the_layout_of_structs_is_clangs():
    generator = random.Random(13)
    kinds, text = ["char", "short", "int", "double", "void*"], ""
    for i in range(40):
        fields = [f"{generator.choice(kinds)} f{j}{generator.choice(['', '[3]'])};" for j in range(i % 4 + 1)]
        packed = generator.choice(["", "", "__attribute__((packed))"])
        text += f"struct {packed} S{i} {{ {' '.join(fields)} }} v{i}; int size{i} = sizeof v{i};\n"
        kinds.append(f"S{i}")
    module = Symbols(build.our_ir([], text).output.decode())
    for i in range(40):
        assert f"i32 {module.layout(module.variable_type(f'v{i}'))[0]}," in module.parts[f"size{i}"]
