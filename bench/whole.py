#!/usr/bin/env python3
"""Times the one command from a data file to its picture. Needs NumPy and h5py, and CuPy helps."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scans import GEOMETRY, Config, prepare, to_host, xp
from timing import add_run_options

X_RAY_KEYS = {
    **GEOMETRY,
    "intensities.key": "frames",
    "positions.slow_key": "y",
    "positions.fast_key": "x",
}
# The electron scan is at 300 kV. Lengths are in ångström, but the disc's radius and the step are in
# pixels.
WAVELENGTH, SEMI_ANGLE, DEFOCUS = 0.0196875, 0.021, 100
SIDE, RADIUS, STEP, ELECTRONS = 128, 26, 2, 1e4
PIXEL = WAVELENGTH * RADIUS / (SIDE * SEMI_ANGLE)
ELECTRON_KEYS = {
    "energy": "300 kV",
    "semi_angle": SEMI_ANGLE,
    "positions.raster.steps": f"{STEP * PIXEL} A",
}


def frequencies(side: int) -> Any:
    """Their lengths, in cycles for each pixel."""
    return np.hypot(*np.meshgrid(np.fft.fftfreq(side), np.fft.fftfreq(side)))


def write_electron_scan(path: Path, steps: int) -> None:
    """Scattered atoms, on a raster of so many steps each way."""
    extent = SIDE + STEP * steps
    atoms = np.random.default_rng(0).random((extent, extent)) < 0.006
    phase = np.fft.ifft2(np.fft.fft2(atoms) * np.exp(-80 * frequencies(extent) ** 2)).real
    sample = xp.asarray(np.exp(10j * phase).astype("c8"))
    pupil = np.clip(RADIUS + 0.5 - SIDE * frequencies(SIDE), 0, 1)
    pupil = pupil * np.exp(-1j * np.pi * WAVELENGTH * DEFOCUS * (frequencies(SIDE) / PIXEL) ** 2)
    pupil *= np.sqrt(ELECTRONS) / np.linalg.norm(pupil)
    probe = xp.asarray(np.fft.fftshift(np.fft.ifft2(pupil, norm="ortho")).astype("c8"))
    columns = STEP * xp.arange(steps)[:, None] + xp.arange(SIDE)
    with h5py.File(path, "w") as file:
        frames = file.create_dataset("data", (steps, steps, SIDE, SIDE), "u2")
        for row in range(steps):
            waves = sample[STEP * row : STEP * row + SIDE, columns].transpose(1, 0, 2) * probe
            mean = xp.fft.fftshift(abs(xp.fft.fft2(waves, norm="ortho")) ** 2, axes=(1, 2))
            frames[row] = to_host(xp.random.poisson(mean).astype("u2"))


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
        path, has_electrons = options.folder / f"{name}.h5", name.startswith("electrons")
        if not has_electrons:
            prepare(name, "ML", options.folder)
        elif not path.exists():
            write_electron_scan(path, int(name.removeprefix("electrons")))
        cells = time_command(options, path, ELECTRON_KEYS if has_electrons else X_RAY_KEYS)
        print("| " + " | ".join([f"`{name}`", *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
