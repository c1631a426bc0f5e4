"""What both compilers are given: one translation unit, and the headers around it."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from truesize.code import Code

COMMON_INCLUDE = Path(__file__).parent / "common_include"
MESSAGE_LINES = 24  # of a compiler's errors
COPIES = "wb_copies"  # the folder in which a compiler finds copies of the reader's own headers


def file_name(label: str) -> str:
    """What the compiler calls the reader's source."""
    return re.sub(r"[^\w .+-]", "_", label, flags=re.ASCII)


def translation_unit(headers: list[str], text: str, label: str, entry: str) -> str:
    """The reader's text between our headers and our entry point. Its lines keep their numbers."""
    includes = "".join(f"#include <{header}>\n" for header in headers)
    return f'{includes}#line 1 "{file_name(label)}"\n{text}\n\n#line 1 "<launch>"\n{entry}\n'


def own_headers(code: Code, prepare: Callable[[str], str] = str) -> dict[str, str]:
    """Copies of the files that the code includes, for `write_headers`. A cache's key needs them too."""
    return {f"{COPIES}{path}": prepare(text) for path, text in code.included_files().items()}


def own_folder(code: Code, work: Path) -> Path:
    """Where to look for `#include "..."`, once `own_headers` have been written to `work`."""
    folder = Path(f"{work / COPIES}{code.include_folder}")
    folder.mkdir(parents=True, exist_ok=True)  # it may hold nothing, and still lead to ../common.h
    return folder


def with_own_names(messages: str, code: Code) -> str:
    """A compiler's messages, with each copy called what the reader calls that header."""
    copy = rf"(?:/\S*/)?{COPIES}(/.*?)(?=[:(]\d)"
    return re.sub(copy, lambda match: os.path.relpath(match[1], code.include_folder), messages)


def write_headers(folder: Path, headers: Mapping[str, str]) -> None:
    for name, text in headers.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8", errors="replace")


def digest(*folders: Path) -> str:
    """A part of a cache key that changes whenever a file in these folders, at any depth, does."""
    files = [path for folder in folders for path in sorted(folder.rglob("*")) if path.is_file()]
    contents = [path.read_bytes() for path in files if "__pycache__" not in path.parts]
    return hashlib.sha256(b"".join(contents)).hexdigest()
