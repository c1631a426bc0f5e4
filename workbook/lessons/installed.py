"""Read the installed PyTorch's own files. Importing torch would only cost time."""

import importlib.metadata
import sys
from pathlib import Path

from truesize import WorkbookError


def torch_file(name: str) -> tuple[str, str]:
    """The file's text, and PyTorch's version. conda keeps the headers outside the package."""
    torch = importlib.metadata.distribution("torch")
    for path in (Path(str(torch.locate_file("torch")), name), Path(sys.prefix, name)):
        if path.exists():
            return path.read_text(encoding="utf-8"), torch.version
    raise WorkbookError(f"This PyTorch, {torch.version}, does not have {name}.")
