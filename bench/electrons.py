"""Simulates a 4D-STEM scan that is turned against the detector, and steps between pixels."""

from pathlib import Path
from typing import Any

import numpy as np
from scans import to_host, xp

KILOVOLTS, SEMI_ANGLE, SIDE, DISC_RADIUS = 200, 0.025, 128, 26.3
STEP, DEFOCUS, ATOM_SPACING, ATOM_RADIUS = 0.4, 80, 2.9, 0.33  # lengths are in ångström
WAVELENGTH = 12.398419843 / np.sqrt(KILOVOLTS * (1021.9979 + KILOVOLTS))
PIXEL = WAVELENGTH * DISC_RADIUS / (SIDE * SEMI_ANGLE)
ROTATION, ELECTRONS_PER_FRAME = np.radians(23), 1e4
# What the file does not say.
KEYS = {
    "energy": f"{KILOVOLTS} kV",
    "semi_angle": SEMI_ANGLE,
    "positions.raster.steps": f"{STEP} A",
}


def atoms(extent: int) -> Any:
    """The transmission of a disordered lattice of light and heavy atoms."""
    random = np.random.default_rng(0)
    sites = np.indices([int(extent * PIXEL / ATOM_SPACING)] * 2).reshape(2, -1) * ATOM_SPACING
    rows, columns = np.rint(random.normal(sites, 0.35) / PIXEL).astype(int) % extent
    weights = np.zeros((extent, extent))
    weights[rows, columns] = random.choice([0.4, 1], len(rows))
    k = np.fft.fftfreq(extent, PIXEL)
    blur = np.exp(-2 * (np.pi * ATOM_RADIUS) ** 2 * (k[:, None] ** 2 + k**2))
    phase = np.fft.ifft2(np.fft.fft2(weights) * blur).real
    return xp.asarray(np.exp(0.5j * phase / phase.max()).astype("c8"))


def write_scan(path: Path, steps: int) -> None:
    """As a NumPy file of 16-bit counts, a row of the scan at a time."""
    line = (np.arange(steps) - steps / 2) * STEP / PIXEL
    places = (1j * line[:, None] + line) * np.exp(1j * ROTATION)
    places = np.stack([places.imag, places.real], axis=1) + steps * STEP / PIXEL
    sample, k = atoms(int(places.max()) + SIDE + 1), np.fft.fftfreq(SIDE, PIXEL)
    radius = np.hypot(k[:, None], k)
    pupil = np.clip(DISC_RADIUS + 0.5 - radius * SIDE * PIXEL, 0, 1)
    pupil = pupil * np.exp(1j * np.pi * WAVELENGTH * DEFOCUS * radius**2)
    pupil = xp.asarray((pupil * ELECTRONS_PER_FRAME**0.5 / np.linalg.norm(pupil)).astype("c8"))
    header = {"descr": "<u2", "fortran_order": False, "shape": (steps, steps, SIDE, SIDE)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for row in places[..., None]:
            top, left = xp.asarray(row.astype(int) + np.arange(SIDE))
            shifts = np.exp(-2j * np.pi * k * PIXEL * (row % 1 + SIDE // 2))
            down, right = xp.asarray(shifts.astype("c8"))
            probes = xp.fft.ifft2(pupil * down[:, :, None] * right[:, None, :])
            mean = abs(xp.fft.fft2(probes * sample[top[:, :, None], left[:, None, :]])) ** 2
            counts = xp.random.poisson(xp.fft.fftshift(mean, axes=(1, 2)))
            file.write(to_host(counts.astype("u2")).tobytes())
