"""Record a release, so that readers' copies of it upgrade: python tools/record_release.py COMMIT

Record releases oldest first. This adds to the package's releases.json, and to tests/released/.
"""

import json
import subprocess
import sys
from pathlib import Path

from workbook.classroom import editions, notebooks

ROOT = Path(__file__).parents[1]


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, encoding="utf-8")


def record(commit: str) -> None:
    release = git("rev-parse", "--short=7", f"{commit}^{{commit}}").strip()
    folder = ROOT / "tests/released" / release
    folder.mkdir(exist_ok=True)
    known = json.loads(editions.RELEASES.read_bytes())
    for path in map(Path, git("ls-tree", "--name-only", release, "notebooks/").splitlines()):
        if path.suffix == ".ipynb":
            frozen = folder / f"{path.stem}.json"  # not .ipynb, which nbval would run
            frozen.write_bytes(notebooks.as_bytes(without_pictures(git("show", f"{release}:{path}"))))
            known.setdefault(path.name, {})[release] = editions.fingerprints(notebooks.read(frozen))
    lines = [f"{json.dumps(name)}: {json.dumps(releases)}" for name, releases in sorted(known.items())]
    editions.RELEASES.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def without_pictures(text: str) -> notebooks.Document:
    notebook = json.loads(text)
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            if "data" in output:
                output["data"] = {"text/plain": output["data"].get("text/plain", "")}
    return notebook


if __name__ == "__main__":
    record(sys.argv[1])
