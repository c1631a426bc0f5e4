"""Every file in a folder of submissions, through links and zip files."""

import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from truesize import InputError
from workbook.classroom.notebooks import BACKUP

Found = Iterator[tuple[Path, Path | str]]  # each label, with its file or the reason that there is none

ZIP_BYTES = 2**29
ZIP_DEPTH = 2  # a course site's download, and a student's own zip inside it
CLUTTER = re.compile(r"\._.*|\.(?!.*\.ipynb$).*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini")


def files(path: Path, label: Path, skipped: Sequence[Path] = (), above: Sequence[Path] = ()) -> Found:
    """An unzipped file lasts only until the next is asked for."""
    try:
        if path.is_dir():
            if path.resolve() in above:
                raise InputError("It is a link to a folder above it.")
            inside = sorted(each for each in path.iterdir() if not CLUTTER.fullmatch(each.name))
            if not inside:
                raise InputError("It holds no files.")
            for each in inside:
                yield from files(each, label / each.name, skipped, (*above, path.resolve()))
        elif not path.is_file():
            raise InputError("It is not a file.")
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
                if sum(outer.suffix.lower() == ".zip" for outer in above) >= ZIP_DEPTH:
                    raise InputError(f"It is inside {ZIP_DEPTH} other zip files.")
                if sum(member.file_size for member in archive.infolist()) > ZIP_BYTES:
                    raise InputError(f"This zip file unpacks to over {ZIP_BYTES >> 20} MiB.")
                if len(set(archive.namelist())) < len(archive.namelist()):
                    raise InputError("This zip file has two files of one name.")
                archive.extractall(folder)
                yield from files(Path(folder), label, skipped, (*above, path))
        elif Path(BACKUP.sub("", str(path.resolve()))) not in skipped:
            yield label, path
    except Exception as problem:  # a damaged or locked zip file raises any of six kinds
        yield label, str(problem) if isinstance(problem, InputError) else f"It cannot be read: {problem}"
