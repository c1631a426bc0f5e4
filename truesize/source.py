"""Just enough reading of CUDA source to find its kernels and hand it to a C++ compiler."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

COMMENT_OR_LITERAL = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""", re.S
)
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.M)
NOT_A_NAME = {"__launch_bounds__", "__maxnreg__", "__cluster_dims__", "__attribute__", "decltype", "sizeof"}
NAME_BEFORE_BRACKETS = re.compile(r"(\w+)\s*(?:<[^()]*>\s*)?\(")  # f(, or f<int>(
MACRO_NAME = re.compile(r"\b[A-Z_][A-Z_\d]{3,}\b")
OPENS_A_VALUE = re.compile(r"=\s*$")
# Not `template <class T>` or `struct S f()`. Brackets may come before the name, as in `struct alignas(8) S`.
OPENS_A_TYPE = re.compile(r"\b(struct|class|union|enum)\b[^>()]*(\([^()]*\)[^>()]+)?$")
EMPTY_ASM = re.compile(r'[^(]*\(\s*""\s*[:)]')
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
    def short_name(self) -> str:
        return self.name.split("::")[-1]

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
    """The function that the text before a brace declares, if it declares one.

    >>> _function_name("template <class T> __global__ void __launch_bounds__(256) scale(T* x)")
    'scale'
    >>> _function_name("struct alignas(16) Pair"), _function_name("int sizes[count(3)] =")
    (None, None)
    """
    if OPENS_A_VALUE.search(head) or OPENS_A_TYPE.search(head):
        return None
    names = [name for name in NAME_BEFORE_BRACKETS.findall(head) if name not in NOT_A_NAME]
    not_macros = [name for name in names if not name.isupper()]
    return next(iter(not_macros + names), None)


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
    """Put calls that explain themselves in place of inline PTX and of launches from device code.

    >>> _name_unsupported('asm("trap;"); child<<<1, 1>>>(x);').split()
    ['wb::inline_ptx()', ';', 'wb::nested_launch()', ';']
    """
    code = COMMENT_OR_LITERAL.sub(lambda match: blank(match[0]), source)
    for match in reversed(list(UNSUPPORTED.finditer(code))):  # from the end, so that positions hold
        if "<<<" in match[0]:
            call = "wb::nested_launch()"
        elif EMPTY_ASM.match(source, match.start()) and '"=' not in source[match.start() : match.end()]:
            call = ""  # it sets nothing, so it is only a fence
        else:
            call = "wb::inline_ptx()"
        source = source[: match.start()] + call + blank(match[0]) + source[match.end() :]
    return source


def _without_host_functions(source: str) -> str:
    """Blank the functions that launch kernels or call host libraries, and those that call them.

    >>> _without_host_functions("void go() { k<<<1, 1>>>(); } void top() { go(); } int one();").strip()
    'int one();'
    """
    code, everything = code_only(source), functions(source)
    on_device = " ".join(code[each.span] for each in everything if DEVICE_CODE.search(each.head))
    undecided = [each for each in everything if not _may_be_device_code(each, on_device)]
    sign_of_host_code = HOST_CODE
    while hosts := [each for each in undecided if re.search(sign_of_host_code, code[each.span])]:
        for function in hosts:
            source = blank_code(source, function.start, function.end)
            undecided.remove(function)
        sign_of_host_code = "|".join(rf"\b{function.short_name}\s*[(<]" for function in hosts)  # a call
    return source


def _may_be_device_code(function: Declaration, on_device: str) -> bool:
    """A macro before the name, such as C10_DEVICE, may stand for __device__ if device code uses the name."""
    if DEVICE_CODE.search(function.head):
        return True
    before_name = function.head.split(f"{function.short_name}(")[0]
    return bool(MACRO_NAME.search(before_name) and re.search(rf"\b{function.short_name}\b", on_device))


def blank_code(source: str, start: int, end: int) -> str:
    """Blank a stretch of source, but keep its preprocessor lines: later code may need them."""
    text = COMMENT_OR_LITERAL.sub(lambda m: blank(m[0]) if m[0][0] == "/" else m[0], source[start:end])
    kept = re.sub(rf"({DIRECTIVE.pattern})|[^\n]", lambda match: match[1] or " ", text, flags=re.M)
    return source[:start] + kept + source[end:]
