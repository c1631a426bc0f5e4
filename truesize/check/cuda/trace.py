"""Follow one launch's integers, through the blocks that it chooses or that the checker would."""

from dataclasses import dataclass, replace

from truesize.check.cuda.examine import Examiner
from truesize.check.cuda.subject import CPU_SECONDS
from truesize.check.cuda.tracer import Tracer, thread_stacks
from truesize.check.finding import Finding
from truesize.check.instrument.build import Instrumented, instrument
from truesize.engine import device, safeguards
from truesize.engine.worker import child
from truesize.errors import InputError
from truesize.launch import Each, Launch

BLOCKS_LIMIT = 4096


@dataclass(frozen=True)
class Trace:
    finding: Finding | None  # the first integer to go wrong, or what could not be followed
    where: str


def trace(launch: Launch, obey_ignore: bool = True) -> Trace:
    """Run the launch with every integer's true value. Each block starts from the buffers as given."""
    if not isinstance(launch, Launch):
        raise InputError(f"trace needs a Launch, not {launch!r:.60}.")
    launch = safeguards.with_plain_arguments(launch).with_buffers()
    chosen = launch.chosen_blocks()
    blocks = sorted({0, launch.block_count - 1}) if chosen is None else chosen.tolist()
    rounds = _rounds(launch)
    if len(blocks) * len(rounds) > BLOCKS_LIMIT:
        raise InputError(f"A trace runs up to {BLOCKS_LIMIT:,} blocks, not {len(blocks) * len(rounds):,}.")
    values = {constant.symbol: constant.image for constant in launch.constants.values()}
    built = instrument(launch.kernel, launch.name, values=values)
    return device.cpu_worker.call(_trace, built, rounds, blocks, obey_ignore, cpu_seconds=CPU_SECONDS)


def _rounds(launch: Launch) -> list[Launch]:
    """One launch for each value of an `Each`."""
    lengths = {len(arg.values) for arg in launch.args if isinstance(arg, Each)} or {1}
    if len(lengths) > 1 or 0 in lengths:
        raise InputError("Every Each of a launch needs the same number of values, and at least one.")
    return [
        replace(launch, args=[arg.values[turn] if isinstance(arg, Each) else arg for arg in launch.args])
        for turn in range(lengths.pop())
    ]


def _trace(built: Instrumented, rounds: list[Launch], blocks: list[int], obey_ignore: bool) -> Trace:
    with thread_stacks() as stacks:
        tracer = Tracer(built, stacks, obey_ignore)
        findings = (_first_finding(tracer, launch, blocks) for launch in rounds)
        finding = next(filter(None, findings), None)
    launch = rounds[0]
    is_sampled = launch.blocks is None and launch.block_count > len(blocks)
    count = "a sample" if is_sampled else f"{len(blocks):,}"
    return Trace(finding, f"CPU, instrumented, {count} of {launch.block_count:,} blocks")


def _first_finding(tracer: Tracer, launch: Launch, blocks: list[int]) -> Finding | None:
    if refused := tracer.refusal(launch):
        return refused
    tracer.prepare(launch)
    doubts = []
    for done, block in enumerate(blocks):
        probe = tracer.probe(block)
        if probe.finding:
            return probe.finding
        doubts += [probe.doubt] if probe.doubt else []
        child.report_progress(done / len(blocks))
    if launch.blocks is None and launch.block_count > len(blocks):
        examiner = Examiner(tracer)
        if findings := examiner.examine(0, launch, thorough=False).findings:
            return findings[0]
        doubts += examiner.doubts
    return tracer.about_unset(doubts[0], 'constants={"{}": 4096}') if doubts else None
