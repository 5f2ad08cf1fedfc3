"""Each allocation fails in turn, in jobs that read and write files; see tests/unit/failing.c."""

import os
import re
import subprocess

import h5py
import numpy as np
import pytest
from beamline import write_cxi, write_positions
from cameras import informed, make_frames, write_empad, write_mib
from program import MPIRUN, PROGRAM, ptyforge, reconstruct, write_config
from scan import IDLE, Scan
from test_formats import auto

FAILING = PROGRAM.parent / "tests/failing"


def sweep(command, path, ranks=None):
    launcher = [MPIRUN, "-n", str(ranks)] if ranks else []
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "TMPDIR": os.getcwd()}
    done = subprocess.run(
        [*launcher, FAILING, command, path], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    counts = re.findall(r"failed (\d+) of \d+ allocations", done.stdout)
    assert len(counts) == (2 if ranks else 1) and min(map(int, counts)) > 20


@pytest.fixture
def scan():
    return Scan(side=8, frames=9, probe_modes=1)


def test_compressed_frames_with_a_bad_one_are_saved_in_parts(scan):
    scan.counts[4] = 0
    scan.write(chunks=(1, 8, 8), **pytest.importorskip("hdf5plugin").Bitshuffle())
    write_positions(scan)
    config = {**scan.config(IDLE), "io": {"rfile": None}, "frames_per_block": 5}
    positions = {"file": "positions.csv", "slow_multiplier": 1e-6, "fast_multiplier": 1e-6}
    config["scans"]["scan"]["data"] |= {"positions": positions, "shape": 6}
    config["scans"]["scan"]["data"] |= {"save": "link", "dfile": "s.ptyd"}
    sweep("run", write_config(config), ranks=3)


@pytest.mark.sanitized
def test_check_behind_a_virtual_dataset(scan):
    write_cxi(scan)
    layout = h5py.VirtualLayout(scan.counts.shape, "f8")
    layout[:] = h5py.VirtualSource("scan.h5", "frames", scan.counts.shape)
    with h5py.File("scan.cxi", "r+") as file:
        file.create_virtual_dataset("frames", layout)
    sweep("check", write_config(auto("scan.cxi", intensities={"key": "frames"})))


@pytest.mark.sanitized
def test_prepare_from_a_ptyd_file(scan):
    ptyforge("prepare", write_config(scan.config()), "-o", "s.ptyd")
    sweep("prepare", write_config(auto("s.ptyd")))


@pytest.mark.parametrize("kind", ["empad", "merlin", "fortran"])
def test_check_of_a_camera_file_from_a_yaml_config(kind):
    frames = make_frames((1, 2, 128, 128) if kind == "empad" else (2, 2, 8, 8))
    np.save("scan.npy", np.asfortranarray(frames))
    path = {"empad": write_empad, "merlin": write_mib}.get(kind, lambda _: "scan.npy")(frames)
    sweep("check", write_config(informed(path, shape=8), "job.yaml"))


def test_frc():
    data = {"name": "MoonFlowerScan", "shape": 16, "num_frames": 40, "photons": 1e5}
    engines = {"e": {"name": "DM", "numiter": 1}}
    sweep("frc", write_config({"scans": {"s": {"data": data}}, "engines": engines}))


@pytest.mark.big
def test_init(scan):
    """It takes minutes, as each run repeats the search for a probe."""
    write_cxi(scan)
    sweep("init", "scan.cxi")


@pytest.mark.sanitized
@pytest.mark.parametrize("command", ["plot", "export"])
def test_reading_a_result(scan, command):
    reconstruct(scan.config(IDLE))
    sweep(command, "out.ptyr")
