"""One job on several ranks, and many jobs in a batch."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import (
    MPIRUN,
    PROGRAM,
    ROOT,
    assert_close,
    assert_same_bits,
    ptyforge,
    read_result,
    reconstruct,
    refusal,
    streamed,
    write_config,
)
from scan import Scan

pytestmark = pytest.mark.sanitized

ENGINES = [
    {"name": "DM", "obj_smooth_std": 1, "record_local_error": True},
    {"name": "ML", "reg_del2": True, "smooth_gradient": 1},
]
TOLERANCE = 1e-4


@pytest.mark.parametrize(("ranks", "block"), [(1, 1), (2, 30), (3, 1), (7, 1000)])
def test_the_answer_does_not_depend_on_the_split(ranks, block, either_device):
    config = Scan(frames=101, step=0.3, object_modes=2).config(*ENGINES)
    alone = reconstruct(config, either_device)
    with h5py.File("out.ptyr") as file:
        of_frames = file["ptyforge/frame_errors/SscanG00"][()]
    split = streamed(config, either_device, {"frames_per_block": block}, ranks=ranks)
    assert_close(split, alone, TOLERANCE)
    assert abs(split.object - alone.object).max() <= 10 * TOLERANCE  # no seam
    assert split.summary["ranks"] == ranks
    with h5py.File("out.ptyr") as file:
        np.testing.assert_allclose(file["ptyforge/frame_errors/SscanG00"], of_frames, rtol=1e-3)
    assert_same_bits(reconstruct(config, either_device, ranks=ranks), split)


def test_taking_the_edges_of_a_band_first_changes_only_rounding(either_device):
    """With sides of 64, a GPU fuses its passes."""
    scan = Scan(side=64, frames=120, step=0.8, probe_modes=1, photons=30)
    config = scan.config(
        {"name": "LSQML", "batches": 2, "numiter": 2}, {"name": "ML", "numiter": 2}
    )
    config["scans"]["scan"]["subpixel"] = True
    assert np.ptp(scan.corners[:, 0]) > 3 * 2 * scan.side  # so every band has an interior
    split = reconstruct(config, either_device, ranks=3)
    assert_close(split, reconstruct(config, either_device), TOLERANCE)
    assert_same_bits(streamed(config, either_device, {"frames_per_block": 7}, ranks=3), split)


@pytest.mark.parametrize(("frames", "step"), [(2, 0.1), (5, 0.01), (6, 3)])
def test_bands_may_be_empty_overlap_wholly_or_lie_apart(frames, step, either_device):
    config = Scan(frames=frames, step=step).config(*ENGINES)
    assert_close(reconstruct(config, either_device, ranks=4), reconstruct(config), TOLERANCE)


def test_starts_from_the_data_take_all_ranks_frames():
    config = Scan(probe_modes=1).config({"name": "ML"})
    stxm = {
        "scans.scan.illumination": "stxm",
        "scans.scan.sample": "stxm",
        "scans.scan.data.center": None,
    }
    assert_close(reconstruct(config, stxm, ranks=3), reconstruct(config, stxm), TOLERANCE)


def test_ranks_hold_a_band_and_exchange_only_shared_rows():
    scan = Scan(frames=600, step=0.6, probe_modes=1)
    sent = []
    for iterations in (2, 4):  # the first does not update the probe, and so sends less
        found = reconstruct(
            scan.config({"name": "DM", "numiter": iterations, "overlap_max_iterations": 1}), ranks=4
        )
        sent.append(found.summary["bytes"]["exchanged"])
    rows, columns = found.object.shape[1:]
    # Over each of 3 borders, at most a frame's rows: sum and weight one way, the object back.
    assert 0 < (sent[1] - sent[0]) / 2 <= 3 * scan.side * columns * (8 + 4 + 8)
    fields = float(re.search(r"fields ([\d.]+) MiB", found.log)[1]) * 2**20
    assert fields < 0.4 * rows * columns * 28
    assert len(re.findall(r"device: rank \d on \S+: CPU", found.log)) == 4


def test_a_corrupt_chunk_that_one_rank_reads_stops_all():
    scan = Scan(frames=200, step=0.3)
    scan.write(chunks=(1, 32, 32), compression="gzip")
    frame = 20 + int(scan.corners[20:50, 0].argmax())  # not among those that all ranks screen
    with h5py.File(scan.path, "r+") as file:
        file["frames"].id.write_direct_chunk((frame, 0, 0), b"not a deflate stream")
    log = refusal(scan.config(), status=3, ranks=3, timeout=20)
    assert re.findall("^error.*h5", log, re.MULTILINE) == [
        f"error: rank 2: cannot read frame {frame} of {scan.path}"
    ]


@pytest.mark.parametrize(
    ("settings", "status"),
    [({"seed": -1}, 2), ({"io.rfile": "/proc/out"}, 4), ({"engines.e0.alpha": 1e30}, 5)],
)
def test_any_failure_gives_one_message(settings, status):
    log = refusal(Scan().config(), settings, status=status, ranks=3, timeout=20)
    assert len(re.findall("^error:", log, re.MULTILINE)) == 1


def test_alone_it_starts_no_mpi():
    """With a transport that does not exist, MPI_Init would fail."""
    assert reconstruct(Scan().config(), env={"OMPI_MCA_pml": "none_such"}).summary["ranks"] == 1


def test_ranks_that_share_a_gpu_split_its_memory(gpu, gpus):
    log = reconstruct(Scan().config(), {"device.type": "cuda:0"}, ranks=2).log
    assert "2 ranks share one GPU" in log and re.search(r"rank 1 on \S+: GPU 0", log)
    assert float(re.search(r"takes .*? of ([\d.]+) GiB", log)[1]) < gpu["bytes"] / 2**31


def write_jobs(scan, count):
    return [
        write_config(
            {
                **scan.config({"name": "DM", "alpha": 1 - i / 200}),
                "io": {"rfile": f"{i}.ptyr", "picture": False},
            },
            f"{i}.json",
        )
        for i in range(count)
    ]


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_batch_goes_on_after_a_failure(ranks, either_device):
    names = write_jobs(Scan(), 7)
    Path("2.json").write_text(Path("2.json").read_text().replace("scan.h5", "gone.h5"))
    Path("5.json").write_text("{")
    device = ["--device", either_device["device.type"]]
    done = ptyforge("batch", *names, "--json", *device, status=3, ranks=ranks)
    jobs = json.loads(done.stdout)["jobs"]
    assert [job["status"] for job in jobs] == [0, 0, 3, 0, 0, 2, 0] and "gone.h5" in jobs[2][
        "error"
    ]
    assert "2 of 7 jobs failed" in done.stderr
    assert_same_bits(read_result("6.ptyr"), reconstruct("6.json", either_device))
    assert re.search(r"5.json +failed \(2\)", ptyforge("batch", *names, status=3).stdout)


def test_jobs_go_to_ranks_as_they_fall_free():
    """The first job runs until it is stopped, so the other rank must take all the rest."""
    scan = Scan()
    endless = {"name": "DM", "numiter": 10**8, "numiter_contiguous": 10**4}
    slow = {**scan.config(endless), "run": "slow"}
    names = [write_config(slow, "slow.json"), *write_jobs(scan, 8)]
    command = [MPIRUN, "-n", "2", PROGRAM, "batch", *names, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as batch:
        deadline = time.monotonic() + 120
        while not Path("7.ptyr").exists() and batch.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
        batch.send_signal(signal.SIGUSR1)
        first, *rest = json.loads(batch.communicate(timeout=60)[0])["jobs"]
    assert batch.returncode == 128 + signal.SIGUSR1
    assert [(job["rank"], job["status"]) for job in rest] == [(1 - first["rank"], 0)] * 8


@pytest.mark.lengthy
def test_a_batch_shares_out_the_memory_once():
    """Memory that is taken once the batch is under way does not lower the later jobs' shares."""
    config = Scan().config({"name": "DM", "numiter": 300, "numiter_contiguous": 300})
    names = [write_config(config, f"{i}.json") for i in range(8)]
    command = [MPIRUN, "-n", "2", PROGRAM, "batch", *names, "--set", "io.picture=false"]
    shares, taken = [], None
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as batch:
        for line in batch.stderr:
            shares += re.findall(r"takes .*? of ([\d.]+) GiB", line)
            if shares and taken is None:
                taken = np.ones(2**29, "u1")
    assert batch.returncode == 0 and len(shares) == 8
    assert np.ptp([float(share) for share in shares]) < 0.15  # of the 0.25 GiB that each has lost


def test_jobs_that_would_write_one_file_are_refused_at_the_start():
    names = write_jobs(Scan(), 3)
    Path("2.json").write_text(Path("2.json").read_text().replace("2.ptyr", "new/../0.ptyr"))
    assert "0.json and 2.json would both write" in ptyforge("batch", *names, status=2).stderr
    assert not list(Path().glob("?.ptyr"))


@pytest.mark.parametrize("script", ["workstation.sh", "slurm.sh"])
def test_launch_templates(script):
    """The tests' own mpirun stands in for both launchers, whose options it drops."""
    for launcher in ("srun", "mpirun"):
        Path(launcher).write_text(
            '#!/bin/sh\nwhile [ "$1" != ptyforge ]; do shift; done\n'
            f'PATH="{PROGRAM.parent}:{os.environ["PATH"]}" exec {MPIRUN} -n 2 "$@"\n'
        )
        Path(launcher).chmod(0o755)
    path = f"{Path.cwd()}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "SLURM_CPUS_PER_TASK": "1", "RANKS": "2"}
    command = [
        ROOT / "templates" / script,
        write_config(Scan().config()),
        "--device",
        "cpu",
        "--json",
    ]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=60, check=True
    )
    assert json.loads(done.stdout)["ranks"] == 2
