"""`workbook check`: run one check or a list of them, and print the reports."""

import json
import sys

from truesize.check import batch
from truesize.check.report import NoReport, attempt
from truesize.check.request import Request
from truesize.errors import InputError


def check_command(arguments: list[str]) -> int:
    """Run `workbook check` with these arguments, and give its exit status."""
    ended = attempt(lambda: _run(Request.parse(arguments)))
    if not isinstance(ended, NoReport):
        return ended
    if "--json" in arguments:
        print(json.dumps(ended.as_json()))
    print(f"workbook: {ended}", file=sys.stderr)
    return ended.exit_code


def _run(request: Request) -> int:
    name = request.path.name
    if request.path.suffix.lower() != ".toml":
        results = [batch.Result(name, request, request.run())]
        summary, text = results[0].report.as_json(), f"{name}: {results[0].report}"
    else:
        if request.given:
            raise InputError(f"With {name}, set {', '.join(sorted(request.given))} in that file.")
        if request.jobs is not None and request.jobs < 1:
            raise InputError(f"--jobs must be 1 or more, not {request.jobs}.")
        results = batch.run(batch.read(request.path), request.jobs)
        summary, text = {result.name: result.report.as_json() for result in results}, batch.table(results)
    _show(json.dumps(summary) if request.json else text)
    for result in results:
        if request.github and result.report.exit_code:
            print(batch.annotation(result), file=sys.stderr if request.json else sys.stdout)
    return batch.exit_code(results)


def _show(text: str) -> None:
    print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
