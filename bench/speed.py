#!/usr/bin/env python3
"""Prints the tables of docs/performance.md. Needs NumPy and h5py, and CuPy for the GPU's."""

import argparse
import importlib
import time
from collections.abc import Iterator

import h5py
import numpy as np
from scans import PLAIN_SCANS, SCANS, Config, pixel_size, prepare
from timing import Timing, add_run_options, copy_rate, pinned_rate, time_ptyforge, time_ptypy

Rows = Iterator[list[str]]
ENGINES = ["DM", "ML"]
ALL_ENGINES = [*ENGINES, "LSQML"]
BETWEEN_PIXELS = {f"scans.scan.data.positions.{axis}_multiplier": 1.01 for axis in ("slow", "fast")}
SUBPIXEL = {**BETWEEN_PIXELS, "scans.scan.subpixel": True}
REFINED = {**SUBPIXEL, "engines.engine.position_refinement": {"method": "Gradient"}}


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.on_gpu = options.device != "cpu"
        self.device = ""
        self.brief = schedule(5) if self.on_gpu else {}

    def time(self, name: str, engine: str, settings: Config) -> Timing:
        config = prepare(name, engine, self.options.folder)
        short = {} if self.on_gpu else schedule(2)
        settings = {"device.type": self.options.device, **short, **settings}
        timing = time_ptyforge(self.options.program, config, settings)
        self.device = timing.summary["device"]
        return timing

    def scans(self) -> Rows:
        """The floor moves 24 bytes for each mode and pixel, and 2 for each count."""
        yield ["Scan", "Frames × side² × modes", "DM", "ML", "DM's floor", "PtyPy DM", "PtyPy ML"]
        rate = copy_rate() if self.on_gpu else None
        for name in self.options.scans:
            frames, side, modes, _ = SCANS[name]
            floor = rate and 1e3 * frames * side**2 * (24 * modes + 2) / rate
            ours = [self.time(name, engine, {}).milliseconds for engine in ENGINES]
            folder = self.options.folder
            peer = [time_ptypy(prepare(name, engine, folder), self.on_gpu) for engine in ENGINES]
            times = [f"{float(f'{each:.3g}'):g}" if each else "-" for each in [*ours, floor, *peer]]
            yield [f"`{name}`", size_of(name), *times]

    def options_cost(self) -> Rows:
        name, scan, engine = "modes128", "scans.scan.", "engines.engine."
        data = str(self.options.folder.resolve() / f"{name}.h5")
        mask = {"file": data, "key": "mask"}
        modes = {scan + "coherence.num_probe_modes": 20, scan + "illumination.diversity": {}}
        defaults = {engine + "compute_log_likelihood": True, engine + "overlap_max_iterations": 10}
        cases: list[tuple[str, list[str], Config]] = [
            ("nothing changed", ENGINES, {}),
            ("a mask", ENGINES, {scan + "data.mask": mask}),
            ("float counts", ENGINES, {scan + "data.normalisation": {"file": data, "key": "x"}}),
            ("20 probe modes", ENGINES, modes),
            ("no whole frames on chip", ENGINES, {"device.kernels": "lines"}),
            ("cuFFT for the fused kernels", ENGINES, {"device.kernels": "cufft"}),
            ("DM's defaults, errors in every iteration", ["DM"], {**defaults, **schedule(1, 40)}),
            ("Poisson", ["ML"], {engine + "ML_type": "poisson"}),
            ("Euclid", ["ML"], {engine + "ML_type": "euclid"}),
            ("floating intensities", ["ML"], {engine + "floating_intensities": True}),
            ("a fitted background", ["ML"], {engine + "background": True}),
            ("line search of degree 8", ["ML"], {engine + "poly_line_coeffs": "all"}),
        ]
        yield [f"`{name}` with", *ENGINES]
        for title, engines, settings in cases:
            settings = {**schedule(8), **settings}
            times = {kind: self.time(name, kind, settings).milliseconds for kind in engines}
            yield [title, *(f"{times[kind]:.3g}" if kind in times else "" for kind in ENGINES)]

    def positions(self) -> Rows:
        interpolated = {**SUBPIXEL, "scans.scan.subpixel_shift": "object"}
        cases: list[Config] = [BETWEEN_PIXELS, SUBPIXEL, REFINED, interpolated]
        yield ["Scan", "Engine", "Rounded", "Sub-pixel", "Refined", "Object interpolated"]
        for name in self.options.scans:
            for engine in ALL_ENGINES:
                times = [self.time(name, engine, {**self.brief, **case}) for case in cases]
                yield [f"`{name}`", engine, *(f"{each.milliseconds:.3g}" for each in times)]

    def everyday(self) -> Rows:
        """Frames, geometries and models that real scans have."""
        slices = {"scans.scan.slices": {"count": 8, "thickness": 40e-6}}
        varying = {"scans.scan.varying_probe": {"eigenprobes": 2, "intensity": True}}
        sides = ["odd96", "odd180", "odd192", "odd384", "odd950"]
        cases: list[tuple[str, str, list[str], Config]] = [
            *((name, "", ALL_ENGINES, {}) for name in sides),
            ("modes128", "the near field", ALL_ENGINES, near_field("modes128")),
            ("near2048", "the near field", ALL_ENGINES, near_field("near2048")),
            ("dense128", "sub-pixel positions", ALL_ENGINES, SUBPIXEL),
            ("dense128", "those, and 8 slices", ["ML", "LSQML"], {**SUBPIXEL, **slices}),
            ("two128", "2 eigenprobes", ["ML", "LSQML"], varying),
        ]
        yield ["Scan", "Frames × side² × modes", "With", *ALL_ENGINES]
        for name, title, engines, settings in cases:
            times = {kind: self.time(name, kind, {**self.brief, **settings}) for kind in engines}
            cells = [
                f"{times[kind].milliseconds:.3g}" if kind in times else "" for kind in ALL_ENGINES
            ]
            yield [f"`{name}`", size_of(name), title, *cells]

    def streaming(self) -> Rows:
        name, rate = "modes256", pinned_rate()
        yield [f"`{name}`", "Limit, GB", "Moved, GB", f"At {rate / 1e9:.1f} GB/s", "Measured"]
        for engine in ENGINES:
            limit = self.time(name, engine, schedule(1)).summary["bytes"]["device_peak"] // 4
            timing = self.time(name, engine, {"device.memory_limit": limit, **schedule(5)})
            moved = timing.summary["bytes"]["uploaded"] + timing.summary["bytes"]["downloaded"]
            moved /= timing.summary["iterations"]
            figures = [limit / 1e9, moved / 1e9, 1e3 * moved / rate, timing.milliseconds]
            yield [engine, *(f"{figure:.3g}" for figure in figures)]

    def decoding(self) -> Rows:
        """Loading frames that are compressed as an Eiger's are, against h5py only reading them."""
        name, plugin = "small128", importlib.import_module("hdf5plugin")
        path = prepare(name, "ML", self.options.folder).with_name("compressed.h5")
        with h5py.File(path.with_name(f"{name}.h5")) as plain, h5py.File(path, "w") as file:
            frames = np.tile(plain["frames"][()], (1, 4, 4)).astype("u4")
            file.create_dataset("frames", data=frames, chunks=(1, 512, 512), **plugin.Bitshuffle())
        started = time.perf_counter()
        with h5py.File(path) as file:
            file["frames"][()]
        theirs = time.perf_counter() - started
        source = {"scans.scan.data.intensities.file": str(path), "scans.scan.data.psize": 75e-6 / 4}
        ours = self.time(name, "ML", {**source, **schedule(1, 2)}).summary["seconds"]["loading"]
        yield ["Bitshuffle-LZ4", "Seconds for ptyforge to load", "for h5py to read"]
        yield ["500 × 512², 32-bit", f"{ours:.2f}", f"{theirs:.2f}"]

    def overhead(self) -> Rows:
        yield ["Scan", "Seconds not iterating", "of which loading", "and saving"]
        for name in self.options.scans:
            timing = min((self.time(name, "DM", schedule(1)) for _ in range(2)), key=lambda t: t[1])
            seconds = timing.summary["seconds"]
            figures = [timing.overhead, seconds["loading"], seconds["saving"]]
            yield [f"`{name}`", *(f"{figure:.2f}" for figure in figures)]


def size_of(name: str) -> str:
    scan = SCANS[name]
    return f"{scan.frames} × {scan.side}² × {scan.modes}"


def near_field(name: str) -> Config:
    """The detector's pixel is the far field's in the object, which keeps the positions' grid."""
    side = SCANS[name].side
    return {
        "scans.scan.propagation": "nearfield",
        "scans.scan.data.psize": pixel_size(side),
        "scans.scan.data.distance": 1e-6 * side,
    }


def schedule(group: int, groups: int = 4) -> Config:
    return {"engines.engine.numiter": groups * group, "engines.engine.numiter_contiguous": group}


TABLES = {
    "scans": Bench.scans,
    "options": Bench.options_cost,
    "positions": Bench.positions,
    "everyday": Bench.everyday,
    "streaming": Bench.streaming,
    "overhead": Bench.overhead,
    "decoding": Bench.decoding,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=["scans"])
    parser.add_argument("--scans", nargs="+", choices=SCANS, default=PLAIN_SCANS)
    add_run_options(parser)
    bench = Bench(parser.parse_args())
    for table in bench.options.tables:
        for index, row in enumerate(TABLES[table](bench)):
            print("| " + " | ".join(row) + " |", flush=True)
            if index == 0:
                print("|---" * len(row) + "|")
        print(f"\nOn {bench.device}. Times are milliseconds an iteration unless marked.\n")


if __name__ == "__main__":
    main()
