"""What both compilers are given: one translation unit, and the headers around it."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from truesize.code import Code

COMMON_INCLUDE = Path(__file__).parent / "common_include"
MESSAGE_LINES = 24  # of a compiler's errors
COPIES = "wb_copies"  # the folder in which a compiler finds copies of the reader's own headers


def file_name(label: str) -> str:
    """What the compiler calls the reader's source."""
    return re.sub(r"[^\w .+-]", "_", label, flags=re.ASCII)


def includes(headers: Sequence[str]) -> str:
    return "".join(f"#include <{header}>\n" for header in headers)


def translation_unit(headers: list[str], text: str, label: str, entry: str) -> str:
    """The reader's text between our headers and our entry point. Its lines keep their numbers."""
    return f'{includes(headers)}#line 1 "{file_name(label)}"\n{text}\n\n#line 1 "<launch>"\n{entry}\n'


def own_headers(code: Code, prepare: Callable[[str], str]) -> dict[str, bytes]:
    """Prepared copies of the files that the code includes, by their names in a compiler's folder."""
    copies = {
        f"{COPIES}{path}": prepare(text).encode(errors="replace")
        for path, text in code.included_files().items()
    }
    # The code's own folder may hold no header, and still lead to ../common.h.
    return copies | {f"{own_folder(code)}/.empty": b""} if copies else {}


def own_folder(code: Code) -> str:
    """Where, among those copies, to look for `#include "..."`."""
    return f"{COPIES}{code.include_folder}"


def with_own_names(messages: str, code: Code) -> str:
    """A compiler's messages, with each copy called what the reader calls that header."""
    copy = rf"(?:/\S*/)?{COPIES}(/.*?)(?=[:(]\d|, line \d)"
    return re.sub(copy, lambda match: os.path.relpath(match[1], code.include_folder), messages)


def write_files(folder: str, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)


def digest(*folders: Path) -> str:
    """A part of a cache key that changes whenever a file in these folders, at any depth, does."""
    files = [path for folder in folders for path in sorted(folder.rglob("*")) if path.is_file()]
    contents = [path.read_bytes() for path in files if "__pycache__" not in path.parts]
    return hashlib.sha256(b"".join(contents)).hexdigest()
