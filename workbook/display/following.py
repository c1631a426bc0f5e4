"""Let a slider follow the notebook: when a cell that it uses is run again, it uses the new version."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from truesize import Code


def notebook_shell() -> Any:
    """The running IPython, or None in a plain program."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def follow(value: Any, namespace: dict[str, Any]) -> Callable[[], Any]:
    """A function that gives `value` as it is now, with each cell and function in it looked up afresh."""
    if isinstance(value, functools.partial):
        func, args, keywords = (follow(part, namespace) for part in (value.func, value.args, value.keywords))
        return lambda: functools.partial(func(), *args(), **keywords())
    if type(value) in (list, tuple):
        items = [follow(item, namespace) for item in value]
        return lambda: type(value)(item() for item in items)
    if type(value) is dict and (unpacked := _unpacked_from(value, namespace)):
        return lambda: namespace[unpacked] if type(namespace.get(unpacked)) is dict else value
    if type(value) is dict:
        entries = {key: follow(item, namespace) for key, item in value.items()}
        return lambda: {key: item() for key, item in entries.items()}
    name = value.label if isinstance(value, Code) else getattr(value, "__name__", None)
    if isinstance(name, str) and namespace.get(name) is value:
        return lambda: namespace[name] if isinstance(namespace.get(name), type(value)) else value
    return lambda: value


def _unpacked_from(launch: dict[str, Any], namespace: dict[str, Any]) -> str | None:
    """The name of the notebook's description of a launch, if this one was passed as **that."""
    for name, other in namespace.items():
        is_alike = type(other) is dict and "grid" in launch and other.keys() == launch.keys()
        if is_alike and not name.startswith("_") and all(other[key] is launch[key] for key in launch):
            return name
    return None


def version(value: Any, namespace: dict[str, Any]) -> list[Any]:
    """The cells, headers and notebook functions that `value` uses. An edit to one changes the list."""
    found: list[Any] = []
    waiting, seen = [value], set()
    while waiting:
        item = waiting.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        item = getattr(item, "fn", item) if type(item).__module__.startswith("triton") else item
        if isinstance(item, Code):
            found.append((item, *item.included_files().values()))
        elif isinstance(item, functools.partial):
            waiting += [item.func, *item.args, *item.keywords.values()]
        elif type(item) is dict and "grid" in item:
            found.append(repr(item))
        elif type(item) in (list, tuple, dict) and len(item) < 100:
            waiting += item.values() if isinstance(item, dict) else item
        elif inspect.isfunction(item) and item.__globals__ is namespace:
            found.append((item.__code__, repr(item.__defaults__)))
            waiting += [namespace[name] for name in _names(item.__code__) if name in namespace]
    return found


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
