"""The memory plan, and streaming."""

import json
import re

import h5py
import numpy as np
import pytest
from program import (
    assert_close,
    assert_same_bits,
    ptyforge,
    reconstruct,
    refusal,
    streamed,
    write_config,
)
from scan import IDLE, Scan

ENGINES = [
    {"name": "DM", "probe_center_tol": 0.01},
    {"name": "ML", "floating_intensities": True, "wavefield_precond": True},
    {"name": "RAAR", "update_object_first": False},
]
RESIDENT = {}  # the run that each device's streamed ones are compared with


@pytest.mark.parametrize("block", ["auto", 1, 7, 30, 1000])
@pytest.mark.parametrize("streams", [1, 3])
def test_streaming_gives_the_bits_of_a_resident_run(block, streams, device):
    config = Scan(side=64, frames=101, step=0.03).config(*ENGINES)
    resident = RESIDENT[str(device)] = RESIDENT.get(str(device)) or reconstruct(config, device)
    settings = {"device.memory_limit": "5M", "frames_per_block": block, "device.streams": streams}
    found = streamed(config, device, settings)
    assert (
        "all 101 frames are resident" in resident.log and resident.summary["bytes"]["uploaded"] == 0
    )
    fits = block != "auto" and block * streams <= 30
    assert f"streamed in blocks of {block if fits else ''}" in found.log
    assert (
        found.summary["bytes"]["device_peak"] <= found.summary["bytes"]["device_planned"] <= 5 << 20
    )
    assert_same_bits(found, resident)


@pytest.mark.sanitized
def test_a_tenth_of_the_need_streams_and_moves_no_more_than_it_must(either_device):
    scan, iterations = Scan(side=64, frames=400, step=0.02), 4
    scan.write(dtype="u2")
    config = scan.config({"name": "DM", "numiter": iterations, "overlap_max_iterations": 1})
    counts, waves = 2 * 64**2, 16 * 64**2
    found = streamed(config, either_device, {"device.memory_limit": 400 * (counts + waves) // 10})
    evicted = 400 - int(re.search(r"(\d+) of 400 frames are resident", found.log)[1])
    # The waves go up for each of the two sums, but for the probe's in the first iteration; they
    # come down once an iteration, and once when they are made. The verdict reads the counts too.
    assert found.summary["bytes"]["uploaded"] == evicted * (
        iterations * (counts + 2 * waves) - waves + counts
    )
    assert found.summary["bytes"]["downloaded"] == evicted * (iterations + 1) * waves
    assert_same_bits(found, reconstruct(config, either_device))


def test_the_plan_is_exact_and_resident_dm_needs_little_beyond_its_data(device):
    scan = Scan(side=64, frames=300, step=0.02)
    scan.write(dtype="u2")
    used = reconstruct(scan.config({"name": "DM"}), device).summary["bytes"]
    assert used["device_peak"] == used["device_planned"]
    limit = int(1.15 * 300 * 64**2 * 18) + 2**20
    tight = reconstruct(scan.config({"name": "DM"}), device, {"device.memory_limit": limit})
    assert "all 300 frames are resident" in tight.log


@pytest.mark.sanitized
def test_what_cannot_fit_gets_one_message_before_loading(either_device):
    config = Scan().config()
    message = refusal(config, either_device, {"device.memory_limit": "100 KiB"}, status=4)
    assert "memory_limit is 100 KiB" in message and "would help to raise" in message
    least = float(re.search(r"needs at least ([\d.]+) KiB", message)[1])
    barely = streamed(config, either_device, {"device.memory_limit": f"{least + 1}K"})
    assert_same_bits(barely, reconstruct(config, either_device))


def test_a_scan_too_large_for_the_host_is_refused_by_check_and_by_run():
    scan = Scan()
    with h5py.File(scan.path, "w") as file:
        file.create_dataset("frames", (10**5, 4096, 4096), "u2", chunks=(1, 512, 512))
        file["y"] = file["x"] = np.zeros(10**5)
    for command in ("check", "run"):
        message = refusal(scan.config(), {"scans.scan.data.mask": None}, status=4, command=command)
        assert re.search(r"not enough host memory: the job needs [\d.]+ TiB", message)


def test_check_prints_the_plan():
    config = write_config(Scan(side=64, frames=101).config())
    limit = ["--set", "device.memory_limit=6M"]
    assert "of 101 frames are resident" in ptyforge("check", config, *limit).stdout
    report = json.loads(ptyforge("check", config, *limit, "--json").stdout)
    assert report["bytes"]["device_total"] <= report["bytes"]["device_available"] == 6 << 20


def write_copies(scan, frames, corners):
    """A scan of many frames that take no room on disk: all read as the fill value."""
    with h5py.File(scan.path, "w") as file:
        shape = (frames, scan.side, scan.side)
        file.create_dataset("frames", shape, "u2", chunks=(1, *shape[1:]), fillvalue=3)
        file["y"], file["x"] = np.transpose(corners) * scan.pixel
        file["mask"] = scan.mask


def check_copies(scan, at_least, *settings):
    """Copies of one frame, as many on each of some separate sites, give that frame's result on
    every site, if no index has overflowed."""
    config = scan.config({"name": "DM", "numiter": 2, "object_inertia": 0, "probe_inertia": 0})
    flat, across = {"scans.scan.sample": {}}, 24
    write_copies(scan, 1, [[0, 0]])
    one = reconstruct(config, flat, *settings)
    sites = scan.side * np.array(list(np.ndindex(across, across)))
    corners = np.repeat(sites, -(-at_least // len(sites)), axis=0)
    write_copies(scan, len(corners), corners)
    many = reconstruct(config, flat, *settings, timeout=900)
    one.object = np.tile(one.object, (across, across))
    assert_close(many, one, 1e-3)
    return many


@pytest.mark.big
def test_an_index_over_two_to_the_31(device):
    check_copies(Scan(side=128, frames=1, probe_modes=8), 2**31 // (8 * 128**2) + 500, device)


@pytest.mark.big
def test_more_exit_waves_than_the_card_has_memory(gpu):
    frames = int(1.05 * gpu["bytes"]) // (20 * 8 * 128**2)
    found = check_copies(Scan(side=128, frames=1, probe_modes=20), frames, {"device.type": "cuda"})
    assert found.summary["bytes"]["uploaded"] > 0


@pytest.mark.big
@pytest.mark.parametrize("ranks", [None, 2])
def test_an_object_of_16k_by_16k(either_device, ranks):
    scan = Scan(side=256, frames=1, probe_modes=1)
    grid = np.linspace(0, 16400 - 256, 4).round()
    write_copies(scan, 16, [[y, x] for y in grid for x in grid])
    config = scan.config({**IDLE, "object_inertia": 1e-4})
    found = reconstruct(config, either_device, {"scans.scan.sample": {}}, ranks=ranks).object[0]
    assert found.shape == (16400, 16400) and abs(found[128, 128] - 1) > 1e-3
    np.testing.assert_array_equal(found[-256:, -256:], found[:256, :256])


@pytest.mark.sanitized
def test_the_plan_counts_patches_backgrounds_and_single_frames(either_device):
    scan = Scan(side=64, frames=20, object_modes=2)
    scan.write(dtype="u2")
    config = scan.config(
        {"name": "LSQML", "position_refinement": {"method": "Gradient"}},
        {"name": "EPIE"},
        {"name": "ML", "background": True, "coarse_phase": True},
    )
    used = reconstruct(config, either_device).summary["bytes"]
    assert used["device_peak"] == used["device_planned"]
