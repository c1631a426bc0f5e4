"""Follow one launch's integers, through the blocks that it chooses."""

from dataclasses import dataclass

from truesize.check.cuda import tracer
from truesize.check.cuda.subject import CPU_SECONDS
from truesize.check.finding import Finding
from truesize.check.instrument.build import instrument
from truesize.engine import device
from truesize.errors import InputError
from truesize.launch import Launch

BLOCKS_LIMIT = 4096


@dataclass(frozen=True)
class Trace:
    finding: Finding | None  # the first integer to go wrong, or what could not be followed
    where: str


def trace(launch: Launch, obey_ignore: bool = True) -> Trace:
    """Run the launch's chosen blocks, or else its first and last, with every integer's true value."""
    chosen = launch.chosen_blocks()
    blocks = sorted({0, launch.block_count - 1}) if chosen is None else chosen.tolist()
    if len(blocks) > BLOCKS_LIMIT:
        raise InputError(f"A trace runs up to {BLOCKS_LIMIT:,} blocks, not {len(blocks):,}.")
    built = instrument(launch.kernel, launch.name)
    finding = device.cpu_worker.call(
        tracer.trace_blocks, built, launch, blocks, obey_ignore, cpu_seconds=CPU_SECONDS
    )
    return Trace(finding, f"CPU, instrumented, {len(blocks):,} of {launch.block_count:,} blocks")
