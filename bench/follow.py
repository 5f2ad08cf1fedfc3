#!/usr/bin/env python3
"""Writes a simulated scan into a SWMR file at a steady rate, while `ptyforge run` follows it."""

import argparse
import json
import re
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
READY = "live: ready for the scan"
DELAY = re.compile(r"live: (.* joined (?:in place|by loading) after ([\d.]+) ms.*)")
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


def explain(log: str, count: int) -> list[str]:
    """What the log says of the first delay, the median, the longest few and the final one."""
    joins = list(enumerate(DELAY.findall(log), 1))
    ranked = sorted(joins, key=lambda join: -float(join[1][1]))
    chosen = {*joins[:1], *ranked[len(ranked) // 2 :][:1], *ranked[:count]}
    lines = [f"join {number}: {line}" for number, (line, _) in sorted(chosen)]
    return lines + re.findall(r"live: (.* joined the final run.*|.* in vain.*)", log)


def measure(options: argparse.Namespace, engine: str, rate: float) -> tuple[list[str], list[str]]:
    """Returns a row of the table, and lines that explain its delays."""
    plain = prepare(options.scan, engine, options.folder)
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        h5py.File(options.folder / f"{options.scan}.h5") as scan,
    ):
        chunks = compress(scan["frames"][()])
        live, config = Path(folder, "live.h5"), Path(folder, "live.json")
        config.write_text(json.dumps(live_config(plain, live, engine)))
        command = [options.program, "run", config, "--json", "--device", options.device]
        command += ["-o", Path(folder, "live.ptyr"), "--set", "verbose_level=debug"]
        log = Path(folder, "live.log")
        with (
            log.open("w") as errors,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as run,
        ):
            # As at a beamline, the program is started before the scan.
            while READY not in log.read_text():
                if run.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.05)
            reached = write(scan, chunks, live, rate)
            output = run.communicate()[0]
        if run.returncode:
            raise SystemExit(log.read_text())
        report, lines = json.loads(output)["live"], explain(log.read_text(), options.explain)
    names = "mean_join", "mean_delay", "longest_delay", "final_delay"
    times = [f"{1e3 * report[name]:.0f}" for name in names]
    counts = [str(report[name]) for name in ("iterations", "joins", "reloads")]
    return [engine, f"{reached:.0f}", *counts, *times], lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", choices=SCANS, default="plain128")
    parser.add_argument("--rates", nargs="+", type=float, default=[1000, 10000])
    parser.add_argument("--engines", nargs="+", default=["LSQML", "recipe"])
    parser.add_argument("--explain", type=int, default=6, help="so many of the longest delays")
    add_run_options(parser)
    options = parser.parse_args()
    print("| Engine | Frames/s | Iterations | Joins | Reloads | A join | Mean | Longest | Final |")
    print("|---" * 9 + "|")
    notes = []
    for engine in options.engines:
        for rate in options.rates:
            row, lines = measure(options, engine, rate)
            print("| " + " | ".join(row) + " |", flush=True)
            notes += ["", f"{engine} at {rate:.0f} frames a second:", *lines]
    print("\n".join(notes))


if __name__ == "__main__":
    main()
