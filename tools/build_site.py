"""Build the lessons and the manual as one site: python tools/build_site.py FOLDER"""

import sys
from pathlib import Path

from workbook.classroom import handout, notebooks

ROOT = Path(__file__).parents[1]


def build(folder: Path) -> None:
    manual = [*sorted((ROOT / "docs").glob("*.md")), ROOT / "CHANGELOG.md"]
    _, sources = handout.editions(notebooks.ours())
    for path in [ROOT / "README.md", *manual]:
        sources[path.name] = handout.with_images(path.read_text(encoding="utf-8"), path.parent, {}).encode()
    side_bar = handout.contents("Lessons", notebooks.ours(), ":hidden:")
    side_bar += handout.contents("Manual", manual, ":hidden:")
    sources["index.md"] = sources.pop("README.md") + side_bar.encode()
    handout.build(folder, sources)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
