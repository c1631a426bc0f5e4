"""`workbook lab` on a folder from an earlier release."""

import copy
import json
import random
import re

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from tests.support.cells import ROOT
from tests.support.marking import mark, marks
from tests.support.marks import slow
from truesize import InputError
from workbook import cli, needs
from workbook.classroom import editions, notebooks, upgrade

RELEASED = sorted((ROOT / "tests/released").glob("*/*.json"))
OLD = {
    "title": "md: Old title",
    "imports": "import itertools\nimport math",
    "text-1": "md: About scale",
    "scale": "def scale(n):\n    return 2 * n",
    "use": "print(scale(2))",
    "spare": "spare = 7",
    "limit": "limit = 100",
    "aside": "md: An aside",
    "text-2": "md: About the exercise",
    "exercise-1": "first = None",
    "check-1": "print('checked', first)",
    "solution-1": "md: SECRET old",
    "end": "md: The end",
}
NEW = {
    "title": "md: New title",
    "imports": "import math",
    "text-2": "md: A new paragraph",
    "sizes": "def scale(n, by):\n    return by * n",
    "limit": "limit = 100",
    "use": "print(scale(2, limit))",
    "exercise-1": "first = None  # TODO",
    "check-1": "print('checked', first)",
    "solution-1": "md: SECRET new",
    "answer-2": "md: SECRET too",
    "aside": "md: An aside",
    "end": "md: The end",
}


def cell(source, **fields):
    return (new_markdown_cell if source.startswith("md:") else new_code_cell)(source, **fields)


def book(sources, changes=None, below=None):
    """A change to None deletes a cell. `below` adds one under each of its ids."""
    made = []
    for name, source in (sources | (changes or {})).items():
        made += [cell(source, id=name)] if source else []
        made += [cell(below[name])] if name in (below or {}) else []
    return new_notebook(cells=made)


def sources(notebook):
    return [cell.source for cell in notebook.cells if cell.source not in (upgrade.KEPT, upgrade.REPEATED)]


def lab(folder, *options):
    assert cli.main(["lab", str(folder), "--copy-only", *options]) == 0


def upgraded(path, notebook, *options):
    """Whatever the copy, the result is valid, the old file is kept, and a second run changes nothing."""
    before = notebook if isinstance(notebook, bytes) else json.dumps(notebook).encode()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(before)
    lab(path.parent, "--lesson", path.stem, *options)
    after = {file: file.read_bytes() for file in path.parent.iterdir()}
    assert before in after.values()
    lab(path.parent, "--lesson", path.stem, *options)
    assert after == {file: file.read_bytes() for file in path.parent.iterdir()}
    result = notebooks.read(path)
    assert len({cell["id"] for cell in result["cells"]}) == len(result["cells"])
    nbformat.validate(result)
    return nbformat.from_dict(result)


def run_all(notebook):
    printed = []
    namespace = {"print": lambda *values: printed.append(" ".join(map(str, values)))}
    for each in notebook.cells:
        try:
            exec(each.source if each.cell_type == "code" else "", namespace)
        except Exception:
            if "raises-exception" not in notebooks.tags(each):
                raise
    return printed


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Make the last of these editions today's, and the others its releases. Gives a reader's path."""

    def publish(*all_editions, name="toy.ipynb"):
        *released, today = map(book, all_editions)
        nbformat.write(today, tmp_path / name)
        recorded = {number: editions.fingerprints(each) for number, each in enumerate(released)}
        (tmp_path / "releases.json").write_text(json.dumps({name: recorded}))
        monkeypatch.setattr(editions, "RELEASES", tmp_path / "releases.json")
        monkeypatch.setattr(notebooks, "ours", lambda: [tmp_path / name])
        return tmp_path / "reader" / name

    return publish


@pytest.fixture
def path(publish):
    return publish(OLD, NEW)


def test_an_untouched_copy_becomes_todays(path, capsys):
    assert sources(upgraded(path, book(OLD))) == list(NEW.values())
    first, second = capsys.readouterr().out.splitlines()
    assert first.startswith(f"upgraded {path}") and "toy.backup-1.ipynb" in first
    assert second == f"kept   {path}"


def test_work_keeps_its_place_and_its_outputs(path):
    changes = {"exercise-1": "first = 5", "limit": "limit = 3", "aside": "md: Mine", "text-1": "md: Why?"}
    old = book(OLD, changes, below={"limit": "print('mine')", "aside": "md: A note"})
    old.cells[7].outputs = [new_output("stream", text="mine")]
    new = upgraded(path, old)
    assert old.cells[7] in new.cells and run_all(new) == ["mine", "6", "checked 5"]
    assert sources(new)[1:3] == ["import math", "md: Why?"]
    assert sources(new)[-3:] == ["md: Mine", "md: A note", "md: The end"]
    assert [cell.source for cell in new.cells if cell.id == "exercise-1"] == ["first = 5"]


def test_an_outdated_edit_stays_and_the_lesson_still_runs(path):
    changes = {"use": "print(scale(21))", "limit": "limit = 3", "spare": "spare = 8"}
    new = upgraded(path, book(OLD, changes, below={"limit": "def scale(n):\n    return 3 * n"}))
    assert run_all(new) == ["63", "6", "checked None"] and "spare = 8" in sources(new)
    assert run_all(upgraded(path, book(OLD, changes))) == ["6", "checked None"]


def test_an_answer_keeps_what_it_needs(path):
    changes = {"exercise-1": "first = len(list(itertools.repeat(0, spare))) + extra"}
    new = upgraded(path, book(OLD, changes, below={"aside": "extra = 1"}))  # the aside has moved below it
    assert run_all(new)[-1] == "checked 8"


def test_an_old_cell_that_work_needs_may_fail_too(publish):
    path = publish(OLD | {"spare": "spare = scale(1)"}, NEW)
    old = book(OLD, {"spare": "spare = scale(1)"}, below={"spare": "print(spare)"})
    assert run_all(upgraded(path, old)) == ["200", "checked None"]


def test_a_deleted_cell_returns_only_if_it_changed_or_is_needed(path):
    new = upgraded(path, book(OLD, dict.fromkeys(["title", "limit", "aside"])))
    assert sources(new) == [source for name, source in NEW.items() if name != "aside"]


def test_a_split_or_moved_answer_is_still_the_answer(path):
    split = book(OLD, {"exercise-1": "half = 2"}, below={"exercise-1": "first = 2 * half"})
    assert run_all(upgraded(path, split))[-1] == "checked 4"
    split.cells = split.cells[9:12] + split.cells[:9] + split.cells[12:]
    assert run_all(upgraded(path, split))[-1] == "checked 4"


@pytest.mark.parametrize("editor", ["colab", "old jupyter"])
def test_a_copy_that_another_editor_saved(path, editor):
    old = book(
        OLD, {"exercise-1": "first = 5", "limit": "limit = 3", "end": "md: Fin"}, below={"use": "md: Zoë's"}
    )
    wanted = sources(upgraded(path, old))
    for number, each in enumerate(old.cells):
        each.source = each.source.replace("\n", " \r\n") + "\n" * (each.source in OLD.values())
        each.id = each.metadata.id = f"Zx{number}"
        if editor == "old jupyter":
            del each["id"]
    saved = json.dumps(old | {"nbformat_minor": 2}, ensure_ascii=False).encode("utf-8-sig")
    assert [source.strip() for source in sources(upgraded(path, saved))] == wanted


@pytest.mark.parametrize("options", [[], ["--student"]])
def test_a_student_copy_stays_one(path, options):
    new = upgraded(path, book(OLD, {"solution-1": None, "exercise-1": "first = 5"}), *options)
    assert "SECRET" not in path.read_text() and sources(new)[0] == NEW["title"]


@pytest.mark.parametrize(
    "content",
    [
        book(NEW),
        book(NEW, {"use": "print(1)", "title": None, "answer-2": None}, below={"end": OLD["scale"]}),
        book({name: NEW[name] for name in ("limit", "check-1", "end")}),
        book({name: f"md: A lecturer's own {name}" for name in OLD}),
        {"cells": 5},
    ],
)
def test_any_other_file_is_left_alone(path, content):
    path.parent.mkdir()
    path.write_text(json.dumps(content))
    lab(path.parent)
    assert list(path.parent.iterdir()) == [path] and path.read_text() == json.dumps(content)


def test_a_lesson_made_from_the_template_is_left_alone(publish):
    path = publish(OLD, NEW, name="template.ipynb")
    own = book(OLD, {"title": "md: My lesson"})
    assert upgraded(path, own) == own
    assert sources(upgraded(path, book(OLD))) == list(NEW.values())


def test_later_releases(publish):
    path = publish(OLD, NEW)
    once = upgraded(path, book(OLD, {"exercise-1": "first = spare"}))
    first_backup = path.with_name("toy.backup-1.ipynb").read_bytes()
    publish(OLD, NEW, NEW)  # recording today's release makes no copy of it old
    assert upgraded(path, once) == once
    publish(OLD, NEW, NEW | {"more": "print('more')"})
    assert run_all(upgraded(path, once))[-2:] == ["checked 7", "more"]
    assert path.with_name("toy.backup-1.ipynb").read_bytes() == first_backup


def test_nothing_is_replaced_until_the_backup_is_written(path, monkeypatch):
    def full_disk(target, content):
        raise InputError(f"{target} could not be written")

    path.parent.mkdir()
    nbformat.write(book(OLD), path)
    write = notebooks.write_whole
    monkeypatch.setattr(
        notebooks, "write_whole", lambda to, data: (write if to == path else full_disk)(to, data)
    )
    assert cli.main(["lab", str(path.parent), "--copy-only"]) == 2
    assert sources(nbformat.read(path, 4)) == list(OLD.values())


def scrambled(old, rng, word):
    """Some cells edited, deleted, added and moved."""
    made = []
    for each in copy.deepcopy(old.cells):
        luck = rng.random()
        each.source += f"\n# {word} {luck}" if luck < 0.2 else ""
        made += [each] if luck < 0.9 else []
        made += [cell(f"{rng.choice(['limit', 'scale', 'x'])} = '{word} {luck}'")] if luck > 0.8 else []
    made.insert(rng.randrange(len(made)), made.pop())
    return new_notebook(cells=made)


@pytest.mark.parametrize("seed", range(12))
def test_no_work_is_lost_in_a_much_rewritten_lesson(publish, seed):
    rng = random.Random(seed)
    old = nbformat.read(ROOT / "tests/released/3d64c5a/08_loop_counter.json", 4)
    new = scrambled(scrambled(scrambled(old, rng, "ours"), rng, "ours"), rng, "ours")
    old, new = [
        {c.id: ("md: " if c.cell_type == "markdown" else "") + c.source for c in each.cells}
        for each in (old, new)
    ]
    theirs = scrambled(book(old), rng, "theirs")
    merged = upgraded(publish(old, new), theirs)
    assert all(sources(merged).count(source) == 1 for source in sources(theirs) if "theirs" in source)
    by_id = {cell.id: cell.source for cell in merged.cells}
    assert [name for name in by_id if name in new] == [name for name in new if name in by_id]
    for name, source in new.items():
        assert "ours 0" not in source or by_id[name] == source or name.startswith("exercise")


def worked_on(frozen, for_student=False):
    """Each solution typed in, a remark in every third cell, and a cell of the reader's own."""
    old = nbformat.read(frozen, 4)
    by_id = {cell.id: cell for cell in old.cells}
    for each in old.cells[::3]:
        each.source += "\n// mine" if re.match("%%(cpp|kernel)", each.source) else "\n# mine"
    for name, each in by_id.items():
        if name.startswith("solution-"):
            by_id[name.replace("solution", "exercise")].source = re.search(
                r"```\w*\n(.*?)```", each.source, re.S
            )[1]
    old.cells.append(new_code_cell("print('the end')  # mine"))
    return notebooks.for_students(old) if for_student else old


@pytest.mark.parametrize(
    "frozen",
    [case for path in RELEASED for case in ([path] if path.stem < "02" else slow(path))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_copy_of_each_release(frozen, tmp_path):
    path = tmp_path / f"{frozen.stem}.ipynb"
    today = nbformat.read(ROOT / "notebooks" / path.name, 4)
    assert sources(upgraded(path, frozen.read_bytes())) == sources(today)
    for for_student in (False, True):
        old = worked_on(frozen, for_student)
        new = upgraded(path, old)
        assert all(
            c.source in sources(new) for c in old.cells if "mine" in c.source[-4:] or "exercise-" in c.id[:9]
        )
        if for_student and "solution-1" in frozen.read_text():
            assert not any(map(notebooks.is_for_lecturers, new.cells))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["02_floor_div_crash", "03_mps_dim_limit", "05_warp_size"])
def test_an_upgraded_copy_runs_to_its_end(name, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "1")
    new = upgraded(tmp_path / f"{name}.ipynb", worked_on(ROOT / f"tests/released/2e0d4ff/{name}.json"))
    NotebookClient(new, timeout=120).execute(cwd=tmp_path)
    assert [c.outputs[0].text for c in new.cells if "'the end'" in c.source] == ["the end\n"]


@pytest.mark.slow
@pytest.mark.parametrize("release", sorted({path.parent.name for path in RELEASED}))
def test_released_solutions_get_their_marks_upgraded_or_not(release, tmp_path):
    lessons = [path for path in RELEASED if path.parent.name == release and path.stem[0].isdigit()]
    lessons = [path for path in lessons if path.stem != "12_triton_rows" or not needs.missing("triton")]
    for frozen in lessons:
        upgraded(tmp_path / f"in/{frozen.stem}.ipynb", worked_on(frozen))
        nbformat.write(worked_on(frozen), tmp_path / f"in/Untitled{frozen.stem[:2]}.ipynb")
    nbformat.write(book(OLD), tmp_path / "in/stranger.ipynb")
    rows, _ = mark(tmp_path / "in")
    assert "--lesson" in rows.pop("stranger.ipynb")["reasons"]
    for file, row in rows.items():
        [frozen] = [path for path in lessons if path.stem[:2] == file.removeprefix("Untitled")[:2]]
        count = frozen.read_text().count('"id": "exercise-')
        overflows = (release, frozen.stem) == ("2e0d4ff", "05_warp_size")  # that solution was wrong
        wanted = "10" if overflows else "1" * count
        assert (row["notebook"], marks(row)[:count]) == (frozen.stem, wanted), row
        assert ("is a backup of" in row["reasons"]) == ("backup" in file)
