"""What a class gets: an installed package that needs no clone."""

import os
import re
import subprocess
import sys
import sysconfig
import venv

import nbformat
import pytest

from tests.support.cells import NOTEBOOKS, ROOT
from workbook.classroom import notebooks

PACKAGED = ["workbook", "truesize", "notebooks"]


def call(*command, cwd=None, **environment):
    done = subprocess.run(command, cwd=cwd, env={**os.environ, **environment}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def committed_copy(folder):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    call("git", "init", "-q", folder)
    git = ("git", f"--git-dir={folder / '.git'}", "-c", "user.name=test", "-c", "user.email=test@localhost")
    call(*git, f"--work-tree={ROOT}", "add", "pyproject.toml", "README.md", *PACKAGED, cwd=ROOT)
    call(*git, "commit", "-q", "--no-gpg-sign", "-m", "The working tree")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_lesson_01_outside_the_checkout(tmp_path, source):
    # The new environment borrows our dependencies, but not the package itself.
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    [site] = (tmp_path / "env").glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    alone = ("--no-deps", "--no-build-isolation", "--no-index")
    if source == "git":
        requirement = f"git+{committed_copy(tmp_path / 'clone').as_uri()}"
    else:
        call(python, "-m", "pip", "wheel", *alone, "-w", tmp_path, ROOT)
        [requirement] = tmp_path.glob("*.whl")
    call(python, "-m", "pip", "install", *alone, "--ignore-installed", requirement)

    places = "import truesize, workbook; print(truesize.__file__, workbook.__file__)"
    assert call(python, "-c", places, cwd=tmp_path).count(str(site)) == 2
    call(tmp_path / "env/bin/workbook", "lab", "my class", "--copy-only", cwd=tmp_path)
    folder = tmp_path / "my class"
    assert sorted(path.name for path in folder.iterdir()) == [path.name for path in notebooks.ours()]
    call(tmp_path / "env/bin/workbook", "handout", "--lesson", "01", cwd=tmp_path)
    slides = (tmp_path / "handout/students" / f"{NOTEBOOKS[1].stem}.slides.html").read_text()
    assert "Recorded from" in slides and (tmp_path / "handout/students/_static/slides.js").is_file()
    command = (python, "-m", "pytest", "--nbval", "--nbval-current-env", NOTEBOOKS[1].name)
    cache = str(tmp_path.parent / "installed-cache")  # cold for the first install, and shared with the second
    assert re.search(r"= \d\d passed", call(*command, cwd=folder, WORKBOOK_CACHE=cache))


def test_a_tagged_cell_is_skipped_with_no_conftest(tmp_path):
    cell = nbformat.v4.new_code_cell("import workbook\nassert False", metadata={"tags": ["needs-cuda"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "copy.ipynb")
    command = (sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-rs")
    # With only PYTHONPATH there is no entry point, and -p does its job.
    options = ("-p", "workbook.pytest_plugin") if os.environ.get("PYTHONPATH") else ()
    output = call(*command, *options, cwd=tmp_path, WORKBOOK_DEVICE="cpu")
    assert "1 skipped" in output and "needs an NVIDIA GPU" in output
