"""`workbook lab` and `workbook handout`: what students are given, and what is kept from them."""

import re
import resource
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from tests.support.marking import mark, marks
from workbook import cli
from workbook.classroom import notebooks

OURS = notebooks.ours()


def tagged(notebook, *tags):
    return [cell for cell in notebook.cells if set(tags) & set(cell.metadata.get("tags", []))]


@pytest.fixture
def own_lesson(tmp_path):
    """Everything that students must not see holds the word SECRET."""

    def code(source, printed, *tags):
        outputs = [new_output("stream", text=printed)]
        return new_code_cell(source, outputs=outputs, execution_count=1, metadata={"tags": list(tags)})

    cells = [
        new_markdown_cell("# Mine & <yours>\n\nSee [the next](week-2.ipynb#top)."),
        code("print('<b>')", "<b>shown"),
        new_markdown_cell("**Predict** the sum."),
        code("print(a + b)", "SECRET sum"),
        new_markdown_cell("<details>SECRET reason</details>", metadata={"tags": ["answer"]}),
        code("%%kernel mine\n__global__ void f(unsigned n) {}  // TODO", "", "exercise-1"),
        code("%%kernel mine\nSECRET", "", "Solution"),
        code("check(mine)", "SECRET verdict", "check-1"),
        new_markdown_cell("<details>SECRET too</details>", id="solution-1"),
    ]
    path = tmp_path / "week 1.ipynb"
    nbformat.write(new_notebook(cells=cells, metadata={"widgets": {"state": "SECRET"}}), path)
    return path


def test_lab_never_overwrites_a_file(tmp_path, capsys):
    mine = tmp_path / OURS[1].name
    mine.write_text("my answers")
    (tmp_path / OURS[2].name).symlink_to(tmp_path / "gone")
    assert cli.main(["lab", str(tmp_path), "--copy-only"]) == 0
    told = capsys.readouterr().out
    assert mine.read_text() == "my answers" and not (tmp_path / "gone").exists()
    assert f"kept   {mine} (it differs" in told and told.count("copied ") == len(OURS) - 2
    assert cli.main(["lab", str(mine), "--copy-only"]) == 2
    assert mine.read_text() == "my answers"


def test_a_failed_write_leaves_no_cut_notebook(tmp_path):
    done = subprocess.run(
        [sys.executable, "-B", "-m", "workbook", "lab", tmp_path, "--copy-only"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and f"{OURS[0].name} could not be written" in done.stderr
    assert list(tmp_path.iterdir()) == []
    assert cli.main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert (tmp_path / OURS[0].name).read_bytes() == OURS[0].read_bytes()


def test_a_student_gets_no_solutions_answers_or_outputs(tmp_path, capsys):
    for _ in range(2):
        assert cli.main(["lab", str(tmp_path), "--student", "--copy-only"]) == 0
    assert "differs" not in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == [path.name for path in notebooks.course()]
    for path in notebooks.course():
        ours, theirs = nbformat.read(path, 4), nbformat.read(tmp_path / path.name, 4)
        nbformat.validate(theirs)
        hidden = tagged(ours, "solution", "answer")
        assert [cell.source for cell in theirs.cells] == [c.source for c in ours.cells if c not in hidden]
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in theirs.cells)
        assert not re.search(r"<summary>\W*(Solution|Answer)", (tmp_path / path.name).read_text())


def test_a_lecturer_hands_out_their_own_lesson(own_lesson, tmp_path):
    folder = tmp_path / "out"
    lessons = ["--lesson", str(own_lesson), "--lesson", "1"]
    assert cli.main(["lab", str(folder), "--student", "--copy-only", *lessons]) == 0
    assert sorted(path.name for path in folder.iterdir()) == [OURS[1].name, own_lesson.name]
    given = (folder / own_lesson.name).read_text()
    assert "SECRET" not in given and "check(mine)" in given


@pytest.mark.parametrize(
    "typed",
    [
        "out --students",
        "out -student",
        "out student",
        "out --no-browser student",
        "out --for-class",
        "—student",
    ],
)
def test_a_mistyped_option_copies_nothing(tmp_path, monkeypatch, capsys, typed):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["lab", "--copy-only", *typed.split()]) == 2
    assert typed.split()[-1] in capsys.readouterr().err and list(tmp_path.iterdir()) == []


def test_jupyters_options_pass(tmp_path):
    options = [
        "--no-browser",
        "--port",
        "8899",
        "--ip=127.0.0.1",
        "--ServerApp.token",
        "",
        "-y",
        "--allow-root",
    ]
    assert cli.main(["lab", str(tmp_path), "--copy-only", "--lesson", "0", *options]) == 0


@pytest.mark.parametrize("name", ["{}.ipynb", "{}.backup-1.ipynb", ".ipynb_checkpoints/{}-checkpoint.ipynb"])
def test_a_student_copy_is_not_made_beside_a_full_one(tmp_path, capsys, name):
    full = tmp_path / name.format(OURS[2].stem)
    full.parent.mkdir(exist_ok=True)
    full.write_bytes(OURS[2].read_bytes())
    assert cli.main(["lab", str(tmp_path), "--student", "--copy-only"]) == 2
    assert f"{full} holds solutions" in capsys.readouterr().err
    assert list(tmp_path.rglob("*.ipynb")) == [full]


def test_a_students_folder_gets_new_lessons_without_solutions(tmp_path):
    assert cli.main(["lab", str(tmp_path), "--student", "--copy-only", "--lesson", "1"]) == 0
    assert cli.main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == [path.name for path in notebooks.course()]
    assert not any("<summary>Solution" in path.read_text() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    "command", [["lab", "--student", "--copy-only"], pytest.param(["handout"], marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    ("source", "tags", "status"),
    [
        ("<details><summary>Solution</summary>SECRET</details>", [], 0),
        ("<DETAILS open>\n<summary>\n<b>Show the answer</b></summary>\n\nSECRET\n</details>\n", ["hint"], 0),
        ("SECRET", ["Solutions"], 0),
        ("A question.\n\n<details><summary>Solution</summary>SECRET</details>", [], 2),
    ],
)
def test_a_solution_without_its_tag_does_not_leak(tmp_path, command, source, tags, status):
    cells = [new_markdown_cell("# Mine"), new_markdown_cell(source, metadata={"tags": tags})]
    nbformat.write(new_notebook(cells=cells), tmp_path / "mine.ipynb")
    assert cli.main([*command, str(tmp_path / "out"), "--lesson", str(tmp_path / "mine.ipynb")]) == status
    given = [*tmp_path.glob("out/*.ipynb"), *filter(Path.is_file, tmp_path.glob("out/students/**/*"))]
    assert bool(given) == (status == 0) and not any(b"SECRET" in path.read_bytes() for path in given)


def test_a_lesson_with_hidden_checks_runs_for_students_and_is_marked(tmp_path, capsys):
    (tmp_path / "key.py").write_text("SECRET = 7")
    (tmp_path / "shown.py").write_text("from deeper import is_even")
    (tmp_path / "deeper.py").write_text("def is_even(n): return n % 2 == 0")
    sources = {
        "imports": "import shown",
        "hidden": "from key import SECRET\ndef check(n): return n == SECRET",
        "exercise-1": "a = 7",
        "check-1": "check(a)",
        "exercise-2": "b = 2",
        "check-2": "assert shown.is_even(b)",
    }
    book = new_notebook(cells=[new_code_cell(source, id=name) for name, source in sources.items()])
    lesson, out = tmp_path / "mine.ipynb", tmp_path / "out"
    command = ["lab", str(out), "--student", "--copy-only", "--lesson", str(lesson)]
    nbformat.write(book, lesson)
    assert cli.main(command) == 0
    assert not any("SECRET" in path.read_text() for path in out.iterdir())
    script = "\n".join(cell.source for cell in nbformat.read(out / lesson.name, 4).cells)
    assert "when your work is marked" in subprocess.check_output(
        [sys.executable, "-c", script], cwd=out, text=True
    )
    assert marks(mark(out, "--lesson", lesson)[0][lesson.name]) == "11"
    book.cells.append(new_code_cell("print(check(1))"))
    nbformat.write(book, lesson)
    assert cli.main(command) == 2 and "uses check, which is hidden" in capsys.readouterr().err


def test_an_unknown_lesson_is_refused_with_the_choices(tmp_path, capsys):
    assert cli.main(["lab", str(tmp_path), "--copy-only", "--lesson", "99"]) == 2
    assert "99 is neither a file nor one of 00, 01" in capsys.readouterr().err
