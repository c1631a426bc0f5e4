"""What both compilers are given: one translation unit, and the headers around it."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

COMMON_INCLUDE = Path(__file__).parent / "common_include"
MESSAGE_LINES = 24  # of a compiler's errors


def file_name(label: str) -> str:
    """What the compiler calls the reader's source."""
    return re.sub(r"[^\w .+-]", "_", label, flags=re.ASCII)


def translation_unit(headers: list[str], text: str, label: str, entry: str) -> str:
    """The reader's text between our headers and our entry point. Its lines keep their numbers."""
    includes = "".join(f"#include <{header}>\n" for header in headers)
    return f'{includes}#line 1 "{file_name(label)}"\n{text}\n\n#line 1 "<launch>"\n{entry}\n'


def write_headers(folder: Path, headers: Mapping[str, str]) -> None:
    for name, text in headers.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def digest(*folders: Path) -> str:
    """A part of a cache key that changes whenever a file in these folders, at any depth, does."""
    files = [path for folder in folders for path in sorted(folder.rglob("*")) if path.is_file()]
    contents = [path.read_bytes() for path in files if "__pycache__" not in path.parts]
    return hashlib.sha256(b"".join(contents)).hexdigest()
