"""Times ptyforge and PtyPy on a config, and the card itself."""

import argparse
import contextlib
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import h5py
from scans import Config, xp


class Timing(NamedTuple):
    milliseconds: float  # of an iteration
    overhead: float  # seconds of the process that are not iterating
    summary: Config


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that say which program runs, on what, and where its scans are kept."""
    parser.add_argument("--device", default="cuda")
    parser.add_argument(
        "--program", type=Path, default=Path(__file__).parents[1] / "build/ptyforge"
    )
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir()) / "ptyforge-bench"
    )


def median_milliseconds(records: list[tuple[int, float]]) -> float:
    """Over the recorded groups of (iterations so far, seconds), leaving out the first."""
    pairs = zip(records, records[1:], strict=False)
    return 1e3 * statistics.median(seconds / (end - start) for (start, _), (end, seconds) in pairs)


def time_ptyforge(program: Path, config: Path, settings: Config) -> Timing:
    result = config.with_suffix(".ptyr")
    command = [str(program), "run", str(config), "-o", str(result), "--json"]
    for key, value in settings.items():
        command += ["--set", f"{key}={json.dumps(value)}"]
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(done.stderr)
    summary = json.loads(done.stdout)
    with h5py.File(result) as file:
        log = file["content/runtime/iter_info"].values()
        records = [(entry["iterations"][()], entry["duration"][()]) for entry in log]
    result.unlink()
    return Timing(median_milliseconds(records), seconds - summary["seconds"]["iterating"], summary)


def time_ptypy(config: Path, on_gpu: bool) -> float | None:
    """Milliseconds an iteration, or None if PtyPy cannot be imported."""
    try:
        with contextlib.redirect_stdout(sys.stderr):  # its log stays with that stream
            ptypy = importlib.import_module("ptypy")
    except ImportError:
        return None
    family = "cupy" if on_gpu else "serial"
    ptypy.load_ptyscan_module("hdf5_loader")
    ptypy.load_gpu_engines(family)
    settings = json.loads(config.read_text())
    settings["frames_per_block"] = 1000
    settings["engines"]["engine"]["name"] += f"_{family}"
    if not on_gpu:
        settings["engines"]["engine"].update(numiter=6, numiter_contiguous=2)
    tree = ptypy.utils.Param()
    tree.update(settings, Convert=True)
    log = ptypy.core.Ptycho(tree, level=5).runtime.iter_info
    return median_milliseconds([(entry["iterations"], entry["duration"]) for entry in log])


def bytes_per_second(size: int, copy: Callable[[], Any]) -> float:
    def once() -> float:
        started = time.perf_counter()
        copy()
        xp.cuda.Device().synchronize()
        return time.perf_counter() - started

    return size / statistics.median(once() for _ in range(7))


def copy_rate() -> float:
    """Bytes read and written in a second by a copy on the card."""
    source, target = (xp.ones(2**31, "u1") for _ in range(2))
    return bytes_per_second(2 * source.nbytes, lambda: target.data.copy_from(source.data, 2**31))


def pinned_rate() -> float:
    """Bytes a second from pinned memory to the card."""
    size = 2**29
    source, target = xp.cuda.alloc_pinned_memory(size), xp.empty(size, "u1")
    return bytes_per_second(size, lambda: target.data.copy_from_host(source.ptr, size))
