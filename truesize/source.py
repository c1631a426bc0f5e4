"""Just enough reading of CUDA source to find its kernels and hand it to a C++ compiler."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

COMMENT_OR_LITERAL = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""", re.S
)
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.M)
NOT_A_NAME = {"__launch_bounds__", "__maxnreg__", "__cluster_dims__", "__attribute__", "decltype", "sizeof"}
DEVICE_CODE = re.compile(r"\b(__global__|__device__|constexpr)\b")
HOST_CODE = (
    r"<<<|\b(cuda[A-Z]\w*_t|cuda[A-Z]\w*\s*[(<]|main\s*\(|(torch|at|c10|thrust)::|PYBIND11_|TORCH_"
    r"|std::(cout|cerr|vector|string|chrono)\b|throw\b)"
)
# Only host code needs these, and the device code compiles much faster without them.
HOST_INCLUDE = re.compile(
    r"^[ \t]*#[ \t]*include[ \t]*[<\"](torch/.*|ATen/.*|c10/.*|pybind11/.*|thrust/\w+_vector\.h|cublas\w*\.h"
    r"|iostream|fstream|sstream|iomanip|vector|string|chrono|random|map|unordered_map|stdexcept)[>\"]",
    re.M,
)
DYNAMIC_SHARED = re.compile(r"\b(?:extern(\s[^;(){}]*?)__shared__|__shared__(\s+)extern)\b([^;]*?\]\s*);")
STATIC_SHARED = re.compile(r"\b__shared__\b[^;{}=\n]*?(\w+)\s*\[[^;\n]*;(?=[ \t]*(//.*)?$)", re.M)
UNSUPPORTED = re.compile(r"\b(?:asm|__asm__|__asm)\b[\w\s]*\([^;]*\)|\b[\w:]+(?:<[^;<>]*>)?\s*<<<[^;]*\)")
STANDARD_HEADERS = ["cstdint", "cmath", "limits", "type_traits", "algorithm", "utility"]


@dataclass(frozen=True)
class Declaration:
    name: str  # a function's, with its namespaces; empty for anything else
    head: str
    start: int
    end: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.end)

    @property
    def is_function(self) -> bool:
        return bool(self.name)

    @property
    def is_template(self) -> bool:
        return re.search(r"\btemplate\s*<", self.head) is not None


def blank(text: str) -> str:
    """Spaces in place of the text, so that everything else keeps its line and column."""
    return re.sub(r"[^\n]", " ", text)


def code_only(source: str) -> str:
    """The source without comments, string literals and preprocessor lines."""
    without_comments = COMMENT_OR_LITERAL.sub(lambda match: blank(match[0]), source)
    return DIRECTIVE.sub(lambda match: blank(match[0]), without_comments)


def declarations(source: str) -> Iterator[Declaration]:
    """What stands outside any function or class: functions, and whatever else ends in a semicolon."""
    code = code_only(source)
    namespaces: list[str] = []
    depth = start = 0
    head = ""
    braced = None  # a struct or an initialiser, which goes on to its semicolon
    for token in re.finditer(r"[{};]", code):
        if depth:
            depth += {"{": 1, "}": -1, ";": 0}[token[0]]
            if depth == 0 and (name := _function_name(head)):
                scope = [namespace for namespace in namespaces if namespace]
                yield Declaration("::".join([*scope, name]), head, start, token.end())
            elif depth == 0:
                braced = Declaration("", head, start, token.end())
        elif token[0] == ";":
            yield replace(braced or Declaration("", code[start : token.start()], start, 0), end=token.end())
            braced = None
        elif token[0] == "{":
            head, braced = code[start : token.start()], None
            if opening := re.search(r"\b(?:namespace\b\s*([\w:]*)|extern)\s*$", head):
                namespaces.append(opening[1] or "")
            else:
                depth = 1
        elif namespaces:
            namespaces.pop()
            braced = None
        if depth == 0:
            start = token.end()


def functions(source: str) -> list[Declaration]:
    return [declaration for declaration in declarations(source) if declaration.is_function]


def _function_name(head: str) -> str | None:
    if re.search(r"=\s*$|\b(struct|class|union|enum)\b[^>()]*(\([^()]*\)[^>()]+)?$", head):
        return None
    names = [name for name in re.findall(r"(\w+)\s*(?:<[^()]*>\s*)?\(", head) if name not in NOT_A_NAME]
    return next((name for name in names if not name.isupper()), names[0] if names else None)


def kernels(source: str) -> list[Declaration]:
    return [function for function in functions(source) if "__global__" in function.head]


def device_code(source: str) -> str:
    """The source without its host functions and the headers that only they need, line for line."""
    return HOST_INCLUDE.sub("", _without_host_functions(source))


def for_cpu(source: str) -> str:
    """The device code as plain C++, line for line."""
    source = _name_unsupported(device_code(source))
    source = DYNAMIC_SHARED.sub(r'extern\1\2\3 asm(WB_SYMBOL("wb_dynamic_shared"));', source)
    return STATIC_SHARED.sub(r"\g<0> WB_FITS_SHARED(\1)", source)


def implied_headers(texts: list[str]) -> list[str]:
    """What nvcc's own headers, or the host includes that we drop, would have brought in."""
    text = "\n".join(texts)
    headers = []
    if re.search(r"\bstd\b", text):  # otherwise a first compile should not wait for them
        headers += STANDARD_HEADERS
    if re.search(r"#\s*include\s*[<\"](torch|ATen|c10)/", text):
        headers.append("device/torch.h")
    return headers


def _name_unsupported(source: str) -> str:
    """Put calls that explain themselves in place of inline PTX and of launches from device code."""
    code = COMMENT_OR_LITERAL.sub(lambda match: blank(match[0]), source)
    for match in reversed(list(UNSUPPORTED.finditer(code))):
        is_only_a_fence = re.match(r'[^(]*\(\s*""\s*[:)]', source[match.start() :])
        call = "wb::nested_launch()" if "<<<" in match[0] else "" if is_only_a_fence else "wb::inline_ptx()"
        source = source[: match.start()] + call + blank(match[0]) + source[match.end() :]
    return source


def _without_host_functions(source: str) -> str:
    """Blank the functions that launch kernels or call host libraries, and those that call them."""
    code = code_only(source)
    on_device = " ".join(code[f.span] for f in functions(source) if DEVICE_CODE.search(f.head))

    def may_be_device_code(function: Declaration) -> bool:
        """A macro before the name, such as C10_DEVICE, may stand for __device__."""
        name = function.name.split("::")[-1]
        has_macro = re.search(r"\b[A-Z_][A-Z_\d]{3,}\b", function.head.split(f"{name}(")[0])
        return bool(DEVICE_CODE.search(function.head) or (has_macro and re.search(rf"\b{name}\b", on_device)))

    candidates = [function for function in functions(source) if not may_be_device_code(function)]
    marks = HOST_CODE
    while hosts := [f for f in candidates if re.search(marks, code[f.span])]:
        candidates = [function for function in candidates if function not in hosts]
        marks = "|".join(rf"\b{function.name.split('::')[-1]}\s*[(<]" for function in hosts)
        for function in hosts:
            source = blank_code(source, function.start, function.end)
    return source


def blank_code(source: str, start: int, end: int) -> str:
    """Blank a stretch of source, but keep its preprocessor lines: later code may need them."""
    text = COMMENT_OR_LITERAL.sub(lambda m: blank(m[0]) if m[0][0] == "/" else m[0], source[start:end])
    kept = re.sub(rf"({DIRECTIVE.pattern})|[^\n]", lambda match: match[1] or " ", text, flags=re.M)
    return source[:start] + kept + source[end:]
