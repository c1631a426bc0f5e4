"""The compiler options that decide what a file means: from the user, or from compile_commands.json."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from truesize.errors import InputError

DATABASE = "compile_commands.json"
# Each spelling that nvcc, clang or gcc takes, and the one that we pass on.
SPELLINGS = {
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--pre-include": "-include",
    "--options-file": "@",
    "--generate-code": "-arch",
    "--gpu-architecture": "-arch",
    "--cuda-gpu-arch": "-arch",
    "--offload-arch": "-arch",
    "-gencode": "-arch",
    "-arch": "-arch",
    "--std": "-std=",
    "-isystem": "-isystem",
    "-include": "-include",
    "-iquote": "-I",
    "-optf": "@",
    "-std": "-std=",
    "-I": "-I",
    "-D": "-D",
    "-U": "-U",
    "@": "@",
}
TAKE_A_PATH = ("-I", "-isystem", "-include")
MACRO = re.compile(r"[A-Za-z_]\w*(\([^()]*\))?(=.*)?")
STANDARD = re.compile(r"(c|gnu)\+\+(11|14|17|20|23|26|1[yz]|2[abc])")
ARCH = re.compile(r"(?:sm_|compute_)?(\d\d\d?[af]?)")
ARCH_MACROS = ("__CUDA_ARCH__", "__CUDA_ARCH_LIST__")
USUAL_ARCH = "80"  # an A100, as in device/qualifiers.h


@dataclass(frozen=True)
class Flags:
    """Pairs such as ("-I", "/an/absolute/folder") and ("-D", "WIDTH=8"), in the order given."""

    pairs: tuple[tuple[str, str], ...] = ()

    def __add__(self, later: "Flags") -> "Flags":
        return Flags(self.pairs + later.pairs)

    def values(self, *options: str) -> list[str]:
        return [value for option, value in self.pairs if option in options]

    @property
    def arch(self) -> str:
        """Such as 80 or 90a."""
        return [USUAL_ARCH, *self.values("-arch")][-1]

    @property
    def directives(self) -> str:
        """The macros and forced includes, as lines of source."""
        lines = []
        for option, value in self.pairs:
            name, has_value, text = value.partition("=")
            if option in ("-D", "-U"):
                lines.append(f"#undef {name.split('(')[0]}\n")
            if option == "-arch":
                lines += [f"#undef {macro}\n#define {macro} {capability(value)}0\n" for macro in ARCH_MACROS]
            if option == "-D":
                lines.append(f"#define {name} {text if has_value else 1}\n")
        return "".join(lines + [f'#include "{path}"\n' for path in self.values("-include")])


NO_FLAGS = Flags()


def capability(arch: str) -> int:
    return int(arch.rstrip("af"))


def arch_named(text: str) -> str:
    found = ARCH.fullmatch(text.replace(".", ""))
    if not found:
        raise InputError(f"--arch takes a card such as sm_90, not {text!r}.")
    return found[1]


def inside(folder: str) -> tuple[str, list[str]]:
    """A text and clang's options, which read the file "own" as if it lay in this folder.

    Only its own quoted includes then look there first. With -iquote, those of every header would.
    """
    path = os.path.join(os.path.abspath(folder), "<workbook>")
    return f'#include "{path}"\n', ["-Xclang", "-remap-file", "-Xclang", f"{path};own", f"-idirafter{folder}"]


def given(pairs: Iterable[tuple[str, str]], base: Path) -> Flags:
    """The options that the user typed. Paths start from `base`."""
    flags = _resolved(pairs, base)
    for option, value in flags.pairs:
        if option == "-I" and not os.path.isdir(value):
            raise InputError(f"-I names {value}, which is not a folder.")
        if option in ("-D", "-U") and not MACRO.fullmatch(value):
            raise InputError(f"{option} takes NAME or NAME=VALUE, not {value!r}.")
        if option == "-std=" and not STANDARD.fullmatch(value):
            raise InputError(f"--std takes a standard such as c++17, not {value!r}.")
    return flags


def recorded(file: Path, database: Path | None) -> Flags:
    """What the build gives this file. A database that is not named is looked for as clangd does."""
    if database:
        database = database / DATABASE if database.is_dir() else database
        flags = _look_up(file, database)
        if flags is None:
            raise InputError(f"{database} has no entry for {file}. Give its -I and -D options yourself.")
        return flags
    for folder in file.resolve().parents:
        for nearby in (folder / DATABASE, folder / "build" / DATABASE):
            if os.path.isfile(nearby):
                return _look_up(file, nearby) or Flags()
    return Flags()


def _look_up(file: Path, database: Path) -> Flags | None:
    wanted = file.resolve()
    try:
        for entry in json.loads(database.read_bytes()):
            folder = database.parent / entry["directory"]
            if Path(entry["file"]).name == file.name and (folder / entry["file"]).resolve() == wanted:
                words = entry.get("arguments") or shlex.split(entry["command"])
                pairs = list(_options(words, folder))
                # Of several cards, the newest comes last, and so counts.
                pairs.sort(key=lambda pair: capability(pair[1]) if pair[0] == "-arch" else 0)
                return _resolved(pairs, folder)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{database} is not a compilation database: {error!r}") from None
    return None


def _options(command: list[str], folder: Path) -> Iterator[tuple[str, str]]:
    words = iter(command)
    for word in words:
        spelling = next((spelling for spelling in SPELLINGS if word.startswith(spelling)), None)
        if not spelling or word.startswith(("-stdlib", "-include-pch")):
            continue
        option, value = SPELLINGS[spelling], word[len(spelling) :].removeprefix("=") or next(words, "")
        if option == "@":  # CMake keeps nvcc's folders in a file of options
            yield from _options(shlex.split((folder / value).read_text(errors="replace")), folder)
        elif option == "-arch":
            yield from ((option, arch) for arch in re.findall(r"(?:sm|compute)_(\d\d\d?[af]?)", value))
        elif option in TAKE_A_PATH:
            yield from ((option, path) for path in value.split(","))
        else:
            yield option, value


def _resolved(pairs: Iterable[tuple[str, str]], base: Path) -> Flags:
    return Flags(
        tuple(
            (option, os.path.abspath(base / os.path.expanduser(value)) if option in TAKE_A_PATH else value)
            for option, value in pairs
        )
    )
