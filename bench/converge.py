#!/usr/bin/env python3
"""Prints the time that the default recipe takes to reach an object error. Needs NumPy and h5py."""

import argparse
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from likeness import object_error
from scans import SCANS, config_for, pixel_size, write_scan

ERRORS = [0.09, 0.035]


class Point(NamedTuple):
    iterations: int
    seconds: float  # of iterating; dumps do not count
    error: float


def run(name: str, options: argparse.Namespace, folder: Path) -> str:
    """Leaves the result and the dumps in the folder, and returns the device's name."""
    config = config_for(name, "ML", options.folder)
    del config["engines"]
    autosave = {"interval": options.every, "rfile": "dump%(iterations)06d.ptyr"}
    config["io"] = {
        "home": str(folder),
        "rfile": "end.ptyr",
        "picture": False,
        "autosave": autosave,
    }
    (folder / "job.json").write_text(json.dumps(config))
    command = [options.program, "run", folder / "job.json", "--json", "--device", options.device]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return str(json.loads(done.stdout)["device"])


def course(name: str, data: Path, folder: Path) -> list[Point]:
    """The dumps, and then the result."""
    with h5py.File(data) as file:
        truth = file["truth"][()]
        span = [round(np.ptp(file[axis][()]) / pixel_size(SCANS[name].side)) for axis in "yx"]
    with h5py.File(folder / "end.ptyr") as file:
        log = file["content/runtime/iter_info"]
        seconds = np.cumsum([log[entry]["duration"][()] for entry in sorted(log)])

    def point(path: Path, iterations: int) -> Point:
        with h5py.File(path) as file:
            found = file["content/obj/SscanG00/data"][0]
        return Point(iterations, seconds[iterations - 1], object_error(found, truth, span))

    dumps = sorted(folder.glob("dump*.ptyr"))[1:]
    iterations = [*(int(path.stem.removeprefix("dump")) for path in dumps), len(seconds)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(point, [*dumps, folder / "end.ptyr"], iterations))


def cell(point: Point | None) -> str:
    return f"{point.seconds:.3g} s ({point.iterations})" if point else "not reached"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", nargs="+", choices=SCANS, default=["plain128", "modes256"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=5, help="iterations between two looks")
    parser.add_argument(
        "--program", type=Path, default=Path(__file__).parents[1] / "build/ptyforge"
    )
    options = parser.parse_args()
    print("| Scan | " + " | ".join(f"Error {error}" for error in ERRORS) + " | End | Last error |")
    print("|---" * (len(ERRORS) + 3) + "|")
    for name in options.scans:
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.folder = Path(scratch)
            write_scan(name, folder, options.seed)
            device = run(name, options, folder)
            points = course(name, folder / f"{name}.h5", folder)
        reached = [next((at for at in points if at.error <= error), None) for error in ERRORS]
        cells = [f"`{name}`", *map(cell, [*reached, points[-1]]), f"{points[-1].error:.3f}"]
        print("| " + " | ".join(cells) + " |", flush=True)
    print(f"\nOn {device}. Seconds of iterating, and iterations in brackets.")


if __name__ == "__main__":
    main()
