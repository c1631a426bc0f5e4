"""Real files hold more than a kernel. What fails to compile, and the kernel does not need, is left out."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from truesize import source
from truesize.code import Kernel
from truesize.engine.unit import file_name
from truesize.errors import CompileError

T = TypeVar("T")
WORD = re.compile(r"[A-Za-z_]\w*")


def build_what_is_needed(kernel: Kernel, entry: str, build: Callable[[Kernel], T]) -> tuple[T, list[str]]:
    """The result of `build`, and the headers that it had to do without."""
    place = rf"^{re.escape(file_name(kernel.label))}, line (\d+): "
    missing: dict[str, str] = {}
    while True:
        try:
            return build(kernel), list(missing)
        except CompileError as error:
            if absent := re.search(rf"{place}fatal error: '(.*)' file not found.*", str(error), re.M):
                missing[absent[2]] = absent[0]
                rest = _without_line(kernel.source, int(absent[1]))
            else:
                blamed = re.findall(rf"{place}(?:error|note: in instantiation)", str(error), re.M)
                rest = _without_unneeded(kernel.source, entry, set(map(int, blamed)))
            if rest == kernel.source:
                raise CompileError("\n".join([*missing.values(), str(error)])) from None
            kernel = replace(kernel, source=rest)


def _without_line(text: str, number: int) -> str:
    return "\n".join("" if at == number else line for at, line in enumerate(text.split("\n"), 1))


def _without_unneeded(text: str, entry: str, blamed: set[int]) -> str:
    """If an unneeded declaration is blamed, blank it. Blank the unneeded functions too, to save compiles."""
    code = source.code_only(text)

    def is_blamed(item: source.Declaration) -> bool:
        first, last = (
            code.count("\n", 0, at) + 1 for at in (item.end - len(code[item.span].lstrip()), item.end)
        )
        return any(first <= line <= last for line in blamed)

    unneeded = _unneeded(text, entry)
    if any(map(is_blamed, unneeded)):
        for item in unneeded:
            if item.is_function or is_blamed(item):
                text = source.blank_code(text, item.start, item.end)
    return text


def _unneeded(text: str, entry: str) -> list[source.Declaration]:
    """The declarations that no chain of names leads to from the kernel. A shared name keeps too many."""
    code = source.code_only(text)
    items = {item: _declared(item, code[item.span]) for item in source.declarations(text)}
    uses = [(names, code[item.span]) for item, names in items.items()]
    uses += [({name}, body) for name, body in re.findall(r"#\s*define\s+(\w+)((?:\\\n|.)*)", text)]
    if not any(item.is_function and item.name == entry.split("<")[0] for item in items):
        return []  # a macro makes the kernel, so there is no telling what it needs
    needed = {"operator", *WORD.findall(entry)}  # an operator is called without its name
    while more := {word for names, body in uses if names & needed for word in WORD.findall(body)} - needed:
        needed |= more
    return [item for item, names in items.items() if not names & needed]


def _declared(item: source.Declaration, code: str) -> set[str]:
    """The names that a declaration brings in, roughly."""
    if re.search(r"\boperator\b", item.head) and "__device__" in item.head:
        return {"operator"}
    if item.is_function:
        return {item.short_name}
    if re.match(r"\s*(extern\s+)?template\s+\w", code):  # an explicit instantiation
        return set()
    if re.search(r"\benum\b", item.head):
        return set(WORD.findall(code))
    head = re.sub(r"<[^;]*>", "", item.head)
    kinds = re.findall(r"\b(?:struct|class|union)\s+(?:\w+\([^()]*\)\s*)?(\w+)", head)
    variables = WORD.findall(re.split(r"[=(\[]", head)[0])[-1:] + re.findall(r"}\s*(\w+)\s*;$", code)
    return {*kinds, *variables}
