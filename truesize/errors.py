"""What can go wrong, in words meant for the reader."""


class WorkbookError(Exception):
    """A problem whose message says it all, so a notebook shows it without a traceback."""

    def _render_traceback_(self) -> list[str]:
        return f"{type(self).__name__}: {self}".splitlines()


class InputError(WorkbookError, ValueError):
    """A launch, an argument or a size that cannot be used."""


class CompileError(WorkbookError):
    """The compiler refused the source. The message gives the line."""


class Crash(WorkbookError):
    """The worker process died or had to be stopped. The next call gets a new one."""

    def __init__(self, reason: str, signal: str | None = None, output: str = "") -> None:
        super().__init__(reason, signal, output)
        self.reason = reason
        self.signal = signal
        self.output = output

    def __str__(self) -> str:
        return f"{self.reason}\n{self.output}".rstrip()


class Interrupted(KeyboardInterrupt):
    """An interrupt, once we have stopped our work. No `except Exception` can take it for a result."""

    def _render_traceback_(self) -> list[str]:
        return [f"Interrupted. {self}"]


class ResultWarning(UserWarning):
    """A result came back, but it may not be what the caller takes it for."""
