#!/usr/bin/env python3
"""Times the one command from a data file to its picture. Needs NumPy and h5py, and CuPy helps."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import electrons
from scans import GEOMETRY, Config, prepare
from timing import add_run_options

X_RAY_KEYS = {
    **GEOMETRY,
    "intensities.key": "frames",
    "positions.slow_key": "y",
    "positions.fast_key": "x",
}


def time_command(options: argparse.Namespace, path: Path, keys: Config) -> list[str]:
    """The median of the runs, with the file in the page cache."""
    runs = []
    command = [options.program, "run", path, "--json", "--device", options.device]
    for key, value in keys.items():
        command += ["--set", f"scans.scan.data.{key}={value}"]
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            started = time.perf_counter()
            done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=folder)
            runs.append(time.perf_counter() - started)
        if done.returncode:
            raise SystemExit(done.stderr)
    summary = json.loads(done.stdout)
    parts = [summary["seconds"][name] for name in ("loading", "iterating", "saving")]
    figures = [statistics.median(runs), *parts, summary["quality"]["misfit_to_noise"]]
    return [f"{figure:.2f}" for figure in figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", nargs="+", default=["plain128", "modes256", "electrons256"])
    parser.add_argument("--runs", type=int, default=3)
    add_run_options(parser)
    options = parser.parse_args()
    options.program, options.folder = options.program.resolve(), options.folder.resolve()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("| Scan | Seconds in all | Loading | Iterating | Saving | `misfit_to_noise` |")
    print("|---" * 6 + "|")
    for name in options.scans:
        if name.startswith("electrons"):
            path = options.folder / f"{name}.npy"
            if not path.exists():
                electrons.write_scan(path, int(name.removeprefix("electrons")))
            cells = time_command(options, path, electrons.KEYS)
        else:
            prepare(name, "ML", options.folder)
            cells = time_command(options, options.folder / f"{name}.h5", X_RAY_KEYS)
        print("| " + " | ".join([f"`{name}`", *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
