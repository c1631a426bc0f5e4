"""clang's errors, in the reader's terms: at their lines, with no word of what we put around their code."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from truesize.code import Code, Kernel
from truesize.engine import unit

HEADING = re.compile(r"(?:(.+?):(\d+):\d+: |\S+: )?((?:fatal )?error|warning|note): (.*)")
OUR_FILE = re.compile(r"<|input$|stubs/|\./stubs/|/.*/(truesize/[\w/]*include|ziglang/lib)/")
OUR_TEXT = re.compile(r' WB_FITS_SHARED\(\w+\)| asm\(WB_SYMBOL\("wb_dynamic_shared"\)\)')
PLAINER = {
    r"static assertion failed due to requirement '.*': (?=the CPU|no GPU)": "",
    r"call to '(wb::)?(inline_ptx|nested_launch).*' declared with 'error' attribute: ": "",
    r"stack frame size \((\d+)\) exceeds limit \((\d+)\).*": r"a thread needs \1 bytes of stack, over \2",
    r"non-void (function|lambda) does not return a value.*": r"this \1 can reach its end with no return",
    r" \[-W[\w,=+#-]+\]$|\bwb::": "",
}


@dataclass
class Message:
    file: str | None  # None unless it is the reader's
    line: str
    level: str
    text: str
    excerpt: list[str] = field(default_factory=list)

    @property
    def is_ours(self) -> bool:
        return self.file is None

    def lines(self) -> list[str]:
        text = self.text
        for pattern, plainer in PLAINER.items():
            text = re.sub(pattern, plainer, text)
        if self.is_ours:
            return [f"{self.level}: {text}"]
        excerpt = [OUR_TEXT.sub("", line) for line in self.excerpt]
        is_rewritten = any(re.search(r"\bwb::|\bWB_", line) for line in excerpt)
        return [f"{self.file}, line {self.line}: {self.level}: {text}", *([] if is_rewritten else excerpt)]


def readers_name(file: str) -> str | None:
    return None if not file or OUR_FILE.match(file) else file


def tidy(diagnostics: str, name_of: Callable[[str], str | None] = readers_name) -> str:
    """`name_of` gives what the reader calls a file, or None if it is not theirs."""
    groups: list[list[Message]] = []  # an error or a warning, and then its notes
    for line in diagnostics.splitlines():
        if heading := HEADING.fullmatch(line):
            message = Message(name_of(heading[1] or ""), heading[2], heading[3], heading[4])
            if message.level != "note" or not groups:
                groups.append([])
            groups[-1].append(message)
        elif groups and line.startswith(" "):
            groups[-1][-1].excerpt.append(line)
    errors = [
        group for group in groups if "error" in group[0].level and "too many errors" not in group[0].text
    ]
    texts = ["\n".join(message.lines()) for group in errors for message in _for_reader(*group)]
    lines = "\n".join(dict.fromkeys(texts)).splitlines()  # inlining repeats an error
    return "\n".join(line[:300] for line in lines[: unit.MESSAGE_LINES]) or "The compiler died."


def about_entry(errors: str, entry: str, code: Code) -> str:
    """For code that compiles by itself, but not with `entry` as the kernel or function to call."""
    if re.search(r", line \d+: error: ", errors) and not re.search("kernel_named|describe|overload", errors):
        return errors  # from within a template
    unknown = re.search(r"(?:use of undeclared identifier|unknown type name|no member named) '(\w+)'", errors)
    if unknown and not entry.startswith(f"{unknown[1]}<"):
        return f"{entry} cannot be found in {code.label}: {unknown[0]}."
    kind = "kernel that returns void" if isinstance(code, Kernel) else "function"
    return (
        f"{entry} is not one {kind} in {code.label}: "
        "check its template arguments, and that it is not overloaded and takes no reference."
    )


def _for_reader(error: Message, *notes: Message) -> list[Message]:
    """An error inside our headers moves to the reader's line that led there."""
    theirs = [note for note in notes if not note.is_ours]
    if error.is_ours and theirs:
        cause = theirs.pop(0)
        is_only_a_place = re.match("in instantiation|while |expanded from|in call to", cause.text)
        text = error.text if is_only_a_place else f"{error.text} ({cause.text})"
        error = Message(cause.file, cause.line, error.level, text, cause.excerpt)
    return [error, *theirs]
