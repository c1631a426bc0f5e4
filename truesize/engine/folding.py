"""Folding: a huge buffer keeps its addresses, but its unwatched parts all share one small sink."""

from dataclasses import dataclass

import numpy as np

from truesize.errors import InputError

FOLD_ABOVE_BYTES = 2**27
STRETCH_LIMIT = 16384  # Linux allows a process about 65,000 mappings


@dataclass(frozen=True)
class Stretch:
    start: int
    size: int
    is_private: bool  # else it is mapped onto the sink


def plan(size: int, watched_bytes: np.ndarray, granule: int, sink_size: int) -> list[Stretch]:
    """Cover `size` bytes with private stretches, and with pieces of sink no larger than `sink_size`.

    Both sizes are multiples of `granule`, and so is every stretch.
    """
    granules = np.unique(watched_bytes // granule)
    runs = np.split(granules, np.flatnonzero(np.diff(granules) > 1) + 1) if granules.size else []
    if len(runs) > STRETCH_LIMIT + 2:  # the CPU adds both ends of the buffer
        raise InputError(f"A whole grid can watch {STRETCH_LIMIT:,} separate places, not {len(runs):,}.")
    stretches = []
    covered = 0
    for start, end in [*((int(run[0]) * granule, int(run[-1] + 1) * granule) for run in runs), (size, size)]:
        while covered < start:
            piece = min(sink_size, start - covered)
            stretches.append(Stretch(covered, piece, is_private=False))
            covered += piece
        if end > start:
            stretches.append(Stretch(start, end - start, is_private=True))
            covered = end
    return stretches
