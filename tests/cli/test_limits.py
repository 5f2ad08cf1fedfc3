"""Past a limit the refusal is quick; below it, the cost grows in proportion.

Run as a program, this prints the table of docs/limits.md.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import PROGRAM, ptyforge, refusal, write_config
from test_formats import GEOMETRY, auto

SANITIZED = b"__asan_init" in PROGRAM.read_bytes()
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
MIB = 1 << 20


def quick_refusal(config, status):
    """Within 512 MiB and 2 s of CPU time. ASan takes more of both."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (20 if SANITIZED else 2,) * 2)
        if not SANITIZED:
            resource.setrlimit(resource.RLIMIT_AS, (512 * MIB,) * 2)

    if isinstance(config, str):
        Path("job.json").write_text(config)
    config = "job.json" if isinstance(config, str) else config
    messages = [
        refusal(config, {"device.type": "cpu"}, status=status, command=command, **options)
        for command in ("run", "check")
        for options in [{"env": ONE_THREAD, "preexec_fn": cap, "timeout": 120}]
    ]
    assert len(messages[0]) < 100_000
    return messages[0]


def simulated(block=None, label="s", **data):
    return {"scans": {label: {**(block or {}), "data": {"name": "MoonFlowerScan", **data}}}}


def tree(*members):
    return "{" + ",".join(members) + "}"


CONFIGS = {
    "bytes": (lambda: " " * 16 * MIB + "{}", "larger than the limit of 16 MiB"),
    "depth": (lambda: "[" * 33 + "]" * 33, "nested more than 32 deep"),
    "great depth": (lambda: "[" * 8 * MIB, "nested more than 32 deep"),
    "values": (lambda: f'{{"a":[{"0," * 7 * MIB}0]}}', "the limit is 2000000"),
    "unknown keys": (lambda: tree(*(f'"k{i}":0' for i in range(500_000))), "and 499901 more"),
    "late duplicates": (
        lambda: tree(*['"k":0'] * 200_000, *['"seed":0'] * 200_000),
        "has 400000 faults",
    ),
    "large duplicates": (
        lambda: tree(f'"run":[{"0," * 500_000}0]', *['"run":0'] * 1000),
        "run: duplicate key, set to [0,0,",
    ),
    "long key": (lambda: tree(f'"{"k" * 15 * MIB}":0'), "unknown key"),
    "long path": (lambda: {**simulated(), "io": {"home": "a/" * MIB}}, "over 4095 bytes"),
    "long label": (lambda: simulated(label="s" * 15 * MIB), "allowed: 1 to 200 bytes"),
    "labels": (lambda: {"engines": {f"e{i}": {} for i in range(1025)}}, "allowed: 1 to 1024"),
    "unused values": (lambda: {"io": {"autoplot": [[]] * 1000}}, "over 1000 values"),
    "side": (lambda: simulated(shape=32769), "from 1 to 32768"),
    "frames": (lambda: simulated(num_frames=10**8 + 1), "from 1 to 100000000"),
    "modes": (lambda: simulated({"coherence": {"num_probe_modes": 1025}}), "from 1 to 1024"),
}


@pytest.mark.parametrize("case", CONFIGS)
def test_a_config_past_a_limit(case):
    make, message = CONFIGS[case]
    assert message in quick_refusal(make(), 2)


def test_a_config_that_never_ends():
    assert "larger than the limit" in quick_refusal(Path("/dev/zero"), 2)


def test_a_config_at_its_limits_is_read():
    deep = json.loads('{"a":' * 30 + '"[[[\\\\\\"[[["' + "}" * 30)
    config = {**simulated(label="s" * 200, shape=8, num_frames=4), "io": {"autoplot": deep}}
    Path("job.json").write_text(json.dumps(config).ljust(16 * MIB))
    ptyforge("run", "job.json", "-o", "out.ptyr")
    with h5py.File("out.ptyr") as file:
        assert file["content/pars/io/autoplot" + "/a" * 30][()] == b'[[[\\"[[['


@pytest.mark.parametrize("name", ["", "."])
def test_a_name_that_no_result_could_hold_is_refused_before_the_run(name):
    for config in (simulated(label=name), {**simulated(), "io": {"autoplot": [{name: 1}]}}):
        assert f'found the name "{name}"' in quick_refusal(config, 2)


def claiming(shape, **keys):
    """A small file whose frames, none of them written, have that shape."""
    with h5py.File("frames.h5", "w") as file:
        file.create_dataset("frames", shape, "u2", chunks=(*[1] * (len(shape) - 2), 8, 8))
    return auto("frames.h5", **GEOMETRY, **keys)


def raster(rows, columns, step=1e-7):
    return {"raster": {"steps": step, "count": [rows, columns]}}


def many_waves():
    config = claiming((400, 32768, 32768), positions=raster(20, 20))
    config["scans"]["scan"]["coherence"] = {"num_probe_modes": 1024, "num_object_modes": 1024}
    return config


def with_text(text):
    Path("positions.csv").write_text(text)
    return claiming((4, 8, 8), positions={"file": "positions.csv"})


def with_large_text():
    config = with_text("")
    os.truncate("positions.csv", 256 * MIB + 1)
    return config


def with_large_table():
    with h5py.File("table.h5", "w") as file:
        file.create_dataset("x", (3 * 10**8 + 1,), "f8", chunks=(8,))
    return claiming((4, 8, 8), positions={"file": "table.h5", "slow_key": "x", "fast_key": "x"})


DATA = {
    "side": (lambda: claiming((4, 8, 32769), positions=raster(2, 2)), "for a side is 32768"),
    "padded side": (
        lambda: claiming((4, 8, 8), positions=raster(2, 2), padding=[32768] * 4, auto_center=True),
        "at most 32768",
    ),
    "frames": (lambda: claiming((10001, 10000, 8, 8), positions=raster(2, 2)), "100010000 frames"),
    "raster": (lambda: claiming((4, 8, 8), positions=raster(65536, 65536)), "limit is 100000000"),
    "object": (
        lambda: claiming((400, 8192, 8192), positions=raster(20, 20, 1e-5)),
        "the object would have",
    ),
    "long object": (
        lambda: claiming((65536, 32, 32), positions=raster(1, 65536, 2e-5)),
        "16777216 along an axis",
    ),
    "simulated object": (lambda: simulated(shape=1024, num_frames=10**8), "the object would have"),
    "waves": (many_waves, "times 1048576 modes"),
    "table": (with_large_table, "the limit here is 300000000 values"),
    "position bytes": (with_large_text, "larger than the limit of 256 MiB"),
    "position lines": (lambda: with_text("1,2\n" * (10**7 + 1)), "the limit of 10000000"),
    "position line": (lambda: with_text("x" * 65537 + ",y\n1,2\n"), "line 1: it is longer"),
}


@pytest.mark.parametrize("case", DATA)
def test_data_past_a_limit(case):
    make, message = DATA[case]
    log = quick_refusal(make(), 3)
    assert message in log and len(log.splitlines()) == 1


def test_a_job_within_the_limits_but_not_the_memory():
    config = claiming((10**5, 16384, 16384), positions=raster(250, 400, 1e-8))
    assert "not enough" in quick_refusal(config, 4)


def plain_scan(rows, columns, side):
    with h5py.File("frames.h5", "w") as file:
        frames = file.create_dataset("frames", (rows * columns, side, side), "u2")
        row = np.random.default_rng(1).poisson(5, (columns, side, side))
        for start in range(0, len(frames), columns):
            frames[start : start + columns] = row
    config = auto("frames.h5", positions=raster(rows, columns, 2e-7), **GEOMETRY)
    return {**config, "device": {"type": "cpu"}}


def long_list(size):
    config = plain_scan(1, 4, 8)
    config["scans"]["scan"]["data"] |= {"frameorder": {"indices": [1] * size}, "num_frames": 1}
    return ["check", write_config(config)]


def many_blocks(size):
    config = plain_scan(1, 4, 8)
    config["engines"] = {f"e{i}": {"name": "DM"} for i in range(size)}
    return ["check", write_config(config)]


def position_file(size):
    rows = np.random.default_rng(1).uniform(0, 1, (size, 3))
    np.savetxt("positions.csv", rows, "%.6f", ",", header="t,x_um,y_um", comments="")
    with h5py.File("frames.h5", "w") as file:
        file.create_dataset("frames", (size, 2, 2), "u2", fillvalue=1)
    config = auto("frames.h5", positions={"file": "positions.csv"}, num_frames=1, **GEOMETRY)
    return ["check", write_config({**config, "device": {"type": "cpu"}})]


def frames(size):
    config = plain_scan(size // 50, 50, 64)
    config |= {"engines": {"e": {"name": "DM", "numiter": 1}}, "io": {"picture": False}}
    return ["run", write_config(config), "-o", "out.ptyr"]


# With a size that is next to nothing, and a usual one.
GROWING = {
    long_list: (1, 10**5),
    many_blocks: (1, 100),
    position_file: (1, 10**5),
    frames: (50, 1000),
}


# A child's peak is counted from its parent's size, so a small process stands between.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, 1024 * used.ru_maxrss)
"""


def cost(words, enough=(0, 0)):
    """The least CPU seconds and peak bytes of three runs, or of fewer once both are low enough."""
    command, environment = [sys.executable, "-c", METER, PROGRAM, *words], os.environ | ONE_THREAD
    runs = []
    while len(runs) < 3 and not (runs and all(np.min(runs, axis=0) <= enough)):
        runs.append(np.array(subprocess.check_output(command, env=environment).split(), float))
    return np.min(runs, axis=0)


def costs(make):
    least, usual = GROWING[make]
    return [cost(make(size)) for size in (least, usual, 10 * usual)]


@pytest.mark.skipif(SANITIZED, reason="ASan has its own costs")
@pytest.mark.parametrize("make", GROWING)
def test_ten_times_the_input_costs_about_ten_times_as_much(make):
    least, usual = GROWING[make]
    (_, floor), (usual_seconds, usual_bytes) = cost(make(least)), cost(make(usual))
    max_seconds, max_peak = 20 * usual_seconds, floor + 13 * (usual_bytes - floor + MIB)
    seconds, peak = cost(make(10 * usual), enough=(max_seconds, max_peak))
    assert seconds <= max_seconds
    assert peak <= max_peak


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for make, (_, size) in GROWING.items():
            cells = [f"{seconds:.3f} s, {peak / MIB:.0f} MiB" for seconds, peak in costs(make)]
            print(f"| {make.__name__} | {size} | {' | '.join(cells)} |")
