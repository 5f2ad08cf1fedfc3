#!/usr/bin/env python3
"""Writes a simulated scan into a SWMR file at a steady rate, while `ptyforge run` follows it."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
from scans import SCANS, Config, Scan, prepare
from timing import add_run_options

SCANS |= {"long128": Scan(48000, 128, 1)}
FLUSH_SECONDS = 0.01
HEAD_START_SECONDS = 1.5  # as at a beamline, the program is started before the scan
AXES = {"slow": "y", "fast": "x"}


def live_config(path: Path, live: Path, engine: str) -> Config:
    config: Config = json.loads(path.read_text())
    config["engines"]["engine"] |= {"numiter": 20, "numiter_contiguous": 1}
    if engine == "recipe":
        del config["engines"]
        config["scans"]["scan"]["subpixel"] = True
    data = config["scans"]["scan"]["data"]
    data["name"] = "SwmrLoader"
    data["intensities"] = {"file": str(live), "key": "frames", "live_key": "key"}
    data["positions"]["file"] = str(live)
    for speed, axis in AXES.items():
        data["positions"][f"live_{speed}_key"] = "key"
        data["positions"][f"{speed}_key_with_expected_shape"] = axis
    return config


def compress(frames: Any) -> list[bytes]:
    """As an Eiger does, and before the clock starts."""
    with h5py.File("chunks", "w", driver="core", backing_store=False) as file:
        one = (1, *frames.shape[1:])
        stored = file.create_dataset("frames", data=frames, chunks=one, **hdf5plugin.Bitshuffle())
        return [stored.id.read_direct_chunk((i, 0, 0))[1] for i in range(len(frames))]


def write(scan: Any, chunks: list[bytes], path: Path, rate: float) -> float:
    """Returns the frames that it has written in a second."""
    count, shape = len(chunks), scan["frames"].shape[1:]
    with h5py.File(path, "w", libver=("v110", "v110")) as file:
        layout = {"maxshape": (None, *shape), "chunks": (1, *shape), **hdf5plugin.Bitshuffle()}
        frames = file.create_dataset("frames", (0, *shape), "u2", **layout)
        key = file.create_dataset("key", (count,), "i4", chunks=True)
        for axis in AXES.values():
            file.create_dataset(axis, data=scan[axis][:count], chunks=True)
        file.swmr_mode = True
        started, done = time.monotonic(), 0
        while done < count:
            time.sleep(FLUSH_SECONDS)
            due = min(int((time.monotonic() - started) * rate), count)
            frames.resize(due, axis=0)
            for index in range(done, due):
                frames.id.write_direct_chunk((index, 0, 0), chunks[index])
            frames.flush()
            key[done:due], done = 1, due
            key.flush()
        return count / (time.monotonic() - started)


def measure(options: argparse.Namespace, engine: str, rate: float) -> list[str]:
    plain = prepare(options.scan, engine, options.folder)
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        h5py.File(options.folder / f"{options.scan}.h5") as scan,
    ):
        chunks = compress(scan["frames"][()])
        live, config = Path(folder, "live.h5"), Path(folder, "live.json")
        config.write_text(json.dumps(live_config(plain, live, engine)))
        command = [options.program, "run", config, "--json", "--device", options.device]
        command += ["-o", Path(folder, "live.ptyr"), "--set", "verbose_level=critical"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
            time.sleep(HEAD_START_SECONDS)
            reached = write(scan, chunks, live, rate)
            report = json.loads(run.communicate()[0])["live"]
    times = [f"{1e3 * report[name]:.0f}" for name in ("mean_join", "mean_delay", "longest_delay")]
    counts = [str(report[name]) for name in ("iterations", "joins", "reloads")]
    return [engine, f"{reached:.0f}", *counts, *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", choices=SCANS, default="plain128")
    parser.add_argument("--rates", nargs="+", type=float, default=[1000, 10000])
    parser.add_argument("--engines", nargs="+", default=["LSQML", "recipe"])
    add_run_options(parser)
    options = parser.parse_args()
    print("| Engine | Frames/s | Iterations | Joins | Reloads | A join | Mean delay | Longest |")
    print("|---" * 8 + "|")
    for engine in options.engines:
        for rate in options.rates:
            print("| " + " | ".join(measure(options, engine, rate)) + " |", flush=True)


if __name__ == "__main__":
    main()
