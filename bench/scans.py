"""The simulated scans that the benchmarks run on."""

import importlib
import importlib.util
import json
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

# Arrays live on the GPU if CuPy is there.
xp: Any = importlib.import_module("cupy" if importlib.util.find_spec("cupy") else "numpy")

Config = dict[str, Any]


class Scan(NamedTuple):
    frames: int
    side: int
    modes: int
    step: float = 0.06  # of the spiral, as a share of the side


SCANS = {
    "tiny": Scan(100, 64, 2),
    "small128": Scan(500, 128, 1),
    "plain128": Scan(16000, 128, 1),
    "modes128": Scan(4000, 128, 5),
    "odd180": Scan(4000, 180, 1),
    "modes256": Scan(4000, 256, 2),
    "plain512": Scan(2000, 512, 1),
    "few1024": Scan(70, 1024, 1),
    "few2048": Scan(70, 2048, 1),
    "dense128": Scan(4096, 128, 4, step=0.0115),
    "two128": Scan(4000, 128, 2),
    "odd96": Scan(32000, 96, 2),
    "odd192": Scan(4000, 192, 3),
    "odd384": Scan(2000, 384, 2),
    "odd950": Scan(300, 950, 1),
    "near2048": Scan(17, 2048, 1),
}
PLAIN_SCANS = ["plain128", "modes128", "odd180", "modes256", "plain512", "few1024", "few2048"]
GEOMETRY = {"energy": 8.0, "distance": 2.0, "psize": 75e-6}
PHOTONS_PER_PIXEL = 60


def pixel_size(side: int) -> float:
    wavelength = 1.23984193e-9 / GEOMETRY["energy"]
    return wavelength * GEOMETRY["distance"] / (side * GEOMETRY["psize"])


def to_host(array: Any) -> Any:
    return array if xp is np else array.get()


def rough_field(side: int) -> Any:
    """Values between 0 and 1, with structure of every size."""
    frequency = xp.fft.fftfreq(side).astype("f4")
    falloff = (0.01 + xp.hypot(frequency[:, None], frequency)) ** -1.2
    noise = xp.random.standard_normal((side, side)).astype("f4")
    field = xp.fft.ifft2(falloff * xp.fft.fft2(noise)).real
    return 0.5 + 0.5 * xp.tanh((field - field.mean()) / field.std())


def beam(scan: Scan, radius: float, curvature: float) -> Any:
    """Orthogonal modes in a defocused disc, each with 0.3 of the power of the one before."""
    axis = (np.arange(scan.side) - scan.side // 2) / (radius * scan.side)
    y, x = axis[:, None], axis[None, :]
    disc = np.exp(-((y**2 + x**2) ** 4) + 1j * curvature * scan.side * (y**2 + x**2))
    modes: list[Any] = []
    for factor in [1, y, x, y * x, y * y][: scan.modes]:
        mode = disc * factor
        mode = mode - sum(np.vdot(other, mode) * other for other in modes)
        modes.append(mode / np.linalg.norm(mode))
    power = 0.3 ** np.arange(scan.modes)
    amplitude = scan.side * np.sqrt(PHOTONS_PER_PIXEL * power / power.sum())
    return (np.array(modes) * amplitude[:, None, None]).astype("c8")


def write_scan(name: str, folder: Path, seed: int = 0) -> None:
    scan, side = SCANS[name], SCANS[name].side
    xp.random.seed(seed)
    index = np.arange(scan.frames)
    spiral = scan.step * side * np.sqrt(index) * np.exp(1j * np.pi * (3 - 5**0.5) * index)
    corners = np.rint([spiral.imag, spiral.real]).astype(int)
    corners -= corners.min(axis=1, keepdims=True)
    extent = int(corners.max()) + side
    sample = (1 - 0.4 * rough_field(extent)) * xp.exp(1.5j * rough_field(extent))
    probe, window = xp.asarray(beam(scan, 0.25, 0.10)), xp.arange(side)
    with h5py.File(folder / f"{name}.h5", "w") as file:
        file["y"], file["x"] = corners * pixel_size(side)
        rows, columns = corners.max(axis=1) + side
        file["truth"] = to_host(sample[:rows, :columns]).astype("c8")
        file["mask"] = np.random.default_rng(0).random((side, side)) > 0.05
        file["content/probe/S/data"] = beam(scan, 0.27, 0.092)
        file["header/kind"] = "minimal"
        frames = file.create_dataset("frames", (scan.frames, side, side), "u2")
        for part in np.array_split(index, -(-scan.frames * side**2 // 2**24)):
            top, left = (xp.asarray(corner[part])[:, None] + window for corner in corners)
            waves = sample[top[:, :, None], left[:, None, :]][:, None] * probe
            mean = (abs(xp.fft.fft2(waves, norm="ortho")) ** 2).sum(axis=1)
            counts = xp.random.poisson(xp.fft.fftshift(mean, axes=(1, 2))).clip(0, 65534)
            frames[part[0] : part[-1] + 1] = to_host(counts.astype("u2"))
    if xp is not np:
        xp.get_default_memory_pool().free_all_blocks()


def config_for(name: str, engine: str, folder: Path) -> Config:
    """Object and probe change in every iteration; DM has one overlap round, no photon error."""
    data, off = str(folder.resolve() / f"{name}.h5"), {"active": False}
    lean = {"compute_log_likelihood": False, "overlap_max_iterations": 1} if engine == "DM" else {}
    scan = {
        "name": "BlockFull",
        "coherence": {"num_probe_modes": SCANS[name].modes},
        "illumination": {
            "model": "recon",
            "recon": {"rfile": data},
            "aperture": None,
            "diversity": None,
        },
        "sample": {"process": None},
        "data": {
            "name": "Hdf5Loader",
            "intensities": {"file": data, "key": "frames"},
            "positions": {"file": data, "slow_key": "y", "fast_key": "x"},
            **GEOMETRY,
        },
    }
    schedule = {"numiter": 100, "numiter_contiguous": 20, "probe_update_start": 0}
    return {
        "io": {"rfile": None, "autosave": off, "autoplot": off, "interaction": off},
        "scans": {"scan": scan},
        "engines": {"engine": {"name": engine, **schedule, **lean}},
    }


def prepare(name: str, engine: str, folder: Path) -> Path:
    """Writes the scan, unless it is there, and its config for that engine."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / f"{name}.h5").exists():
        write_scan(name, folder)
    path = folder / f"{name}_{engine}.json"
    path.write_text(json.dumps(config_for(name, engine, folder), indent=2))
    return path
