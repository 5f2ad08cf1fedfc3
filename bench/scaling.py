#!/usr/bin/env python3
"""A model of an iteration's time on several GPUs; docs/large-scans.md explains it."""

import argparse
import math
from typing import NamedTuple


class Engine(NamedTuple):
    sums: int  # times an iteration that the ranks add up the object's and the probe's sums
    halo_bytes: int  # for each pixel of the shared rows in one sum, there and back
    early_bytes: int  # of those, the ones that travel while a GPU computes the band's interior
    has_illumination: bool  # which then travels with the probe's sum
    waits: int  # collectives and exchanges


ENGINES = {
    "DM": Engine(1, 20, 0, True, 6),
    "ML": Engine(1, 16, 8, False, 7),
    "LSQML": Engine(8, 24, 12, True, 26),
}
# Seconds for each frame of 128² with 5 modes, from docs/performance.md: the row of modes128, and
# for LSQML its ratio to ML on modes256.
SECONDS_PER_FRAME = {"DM": 7.31e-3 / 4000, "ML": 11.1e-3 / 4000}
SECONDS_PER_FRAME["LSQML"] = SECONDS_PER_FRAME["ML"] * 9.75 / 17.9
PINNED_BYTES_PER_SECOND = 55e9
SIDE, MODES = 128, 5


def shared_pixels(ranks: int, side: int, columns: int) -> float:
    """Of the busiest rank's halo."""
    return side / 2 * min(ranks - 1, 2) * columns


def bytes_sent(engine: Engine, ranks: int, side: int, columns: int, modes: int) -> float:
    """By the busiest rank, in one iteration."""
    rows = shared_pixels(ranks, side, columns) * engine.halo_bytes
    probe = 2 * (ranks - 1) / ranks * side**2 * (8 * modes + 4 * engine.has_illumination)
    return engine.sums * (rows + probe)


def iteration_seconds(engine: Engine, ranks: int, alone: float, given: argparse.Namespace) -> float:
    per_byte: float = 1 / given.bandwidth + 2 / PINNED_BYTES_PER_SECOND
    moved = bytes_sent(engine, ranks, SIDE, given.columns, MODES)
    early = engine.sums * shared_pixels(ranks, SIDE, given.columns) * engine.early_bytes
    # The object is taken to be square, and gradients to take at least half of an iteration.
    interior = max(0, 1 - SIDE * ranks / given.columns) * alone / ranks / 2
    waiting: float = engine.waits * given.latency * math.log2(ranks) + moved * per_byte
    return alone / ranks + waiting - min(early * per_byte, interior)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=200_000, help="of 128², with 5 modes")
    parser.add_argument("--columns", type=int, default=7000, help="of the object")
    parser.add_argument("--bandwidth", type=float, default=25e9, help="a rank's bytes a second")
    parser.add_argument("--latency", type=float, default=10e-6, help="seconds")
    parser.add_argument("--ranks", type=int, nargs="+", default=[8, 64])
    given = parser.parse_args()
    print("| Engine | 1 GPU |", *(f"{ranks} GPUs |" for ranks in given.ranks))
    print("|---" * (2 + len(given.ranks)) + "|")
    for name, engine in ENGINES.items():
        alone = given.frames * SECONDS_PER_FRAME[name]
        cells = [name, f"{1e3 * alone:.0f} ms"]
        for ranks in given.ranks:
            seconds = iteration_seconds(engine, ranks, alone, given)
            cells.append(f"{1e3 * seconds:.1f} ms, {100 * alone / ranks / seconds:.0f} %")
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
