"""Frames that are not clean counts: hot pixels, another scale, blank frames, a stray beam."""

import fcntl
import json
import os
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from beamline import prepare, write_cxi
from program import (
    PROGRAM,
    assert_same_bits,
    distance,
    ptyforge,
    read_result,
    reconstruct,
    write_config,
)
from scan import IDLE, Scan
from textured import Textured

BRIEF = {"name": "LSQML", "numiter": 3}
MASKING = {"scans.scan.data.mask_hot_pixels": True}


def clean(scan):
    scan.mask[:] = True
    scan.store() if isinstance(scan, Textured) else scan.write()
    return scan


def saved_config():
    with h5py.File("out.ptyr") as file:
        return json.loads(file["ptyforge/config"][()])


def masked_as_hot(scan, counts):
    scan.write(counts)
    config = scan.config(IDLE)
    config["scans"]["scan"]["data"]["mask_hot_pixels"] = True
    return {*zip(*np.nonzero(prepare(config).mask[0] == 0), strict=True)}


@pytest.mark.sanitized
@pytest.mark.parametrize("near", [False, True])
@pytest.mark.parametrize(
    "pixels",
    [
        [(5, 40)],
        [(0, 0), (47, 20), (24, 24)],
        [(10, 10), (10, 11), (11, 10), (11, 11)],
        [(8, 8), (8, 10)],
        [(row, 7) for row in range(48)],
        [(40, column) for column in range(13, 31)],
    ],
)
def test_hot_pixels_are_found(pixels, near):
    scan = clean(Textured(near=near, photons=30))
    counts = scan.counts.copy()
    for row, column in pixels:
        counts[:, row, column] += scan.rng.poisson(2e5, scan.frames)
    assert masked_as_hot(scan, counts) == set(pixels)


@pytest.mark.parametrize("frames", [slice(60, None), slice(None, None, 3)])
def test_a_pixel_that_is_hot_in_some_frames_is_found(frames):
    scan = clean(Textured(photons=30))
    scan.counts[frames, 5, 40] = 500
    assert masked_as_hot(scan, scan.counts) == {(5, 40)}


def far_field(probe, sample=1):
    return abs(np.fft.fftshift(np.fft.fft2(probe * sample, norm="ortho"))) ** 2


def true_pattern(name, width):
    """The mean counts of a frame of 48 × 48, for a probe of that width."""
    y, x = np.mgrid[:48, :48] - 24
    pinhole = np.hypot(y, x) <= width / 2
    if name == "bragg":  # spots on a pixel, and between four
        lattice = np.cos(2 * np.pi * 12 * x / 48) + np.cos(2 * np.pi * (15.5 * y + 7.5 * x) / 48)
        return far_field(pinhole, np.exp(0.6j * lattice))
    if name == "gaussian":
        return far_field(np.exp(-4 * (y**2 + x**2) / width**2), 1 + np.cos(np.pi * x / 2))
    if name == "slits":
        return far_field((abs(y + 0.5) < width / 2) & (abs(x + 0.5) < width / 2))
    return 1.0 * ((np.hypot(y, x) <= 12) & (np.hypot(y, x) > 12 - width / 12))  # a zone plate's


@pytest.mark.parametrize("background", [0, 3])
@pytest.mark.parametrize("width", [12, 24, 36, 44])
@pytest.mark.parametrize("name", ["bragg", "gaussian", "slits", "ring"])
def test_true_peaks_and_edges_are_not_hot(name, width, background):
    scan = clean(Scan(side=48, probe_modes=1))
    mean = true_pattern(name, width)
    counts = scan.rng.poisson(1e7 * mean / mean.sum() + background, (scan.frames, 48, 48))
    assert masked_as_hot(scan, counts) == set()


@pytest.mark.parametrize(("column", "hot"), [(24, set()), (30, {(24, 30)})])
def test_a_sharp_peak_among_bright_spots_is_the_zero_order_only_in_the_middle(column, hot):
    scan = clean(Scan(side=48, probe_modes=1))
    y, x = np.mgrid[:48, :48] - 24
    mean = np.where(abs(np.hypot(y, x) - 17) < 4, 500.0, 10.0)
    mean[22:24, column : column + 4] = 50
    mean[24, column] = 300
    assert masked_as_hot(scan, scan.rng.poisson(mean, (scan.frames, 48, 48))) == hot


@pytest.mark.parametrize("ranks", [None, 2])
def test_the_default_recipe_masks_hot_pixels_and_saves_that_choice(ranks):
    scan = clean(Textured(count=6))
    scan.counts[:, 5, 40] = 2e6
    scan.store()
    found = reconstruct(scan.job(), ranks=ranks)
    assert "warning: scan: 1 hot pixel" in found.log and "(5, 40)" in found.log
    repeated = reconstruct(saved_config(), ranks=ranks)
    assert "warning" not in repeated.log
    assert_same_bits(repeated, found)
    scan.mask[5, 40] = False
    scan.store()
    assert_same_bits(found, reconstruct(scan.job(), ranks=ranks))


def test_named_engines_get_a_warning_and_the_key():
    scan = clean(Textured(count=6))
    scan.counts[:, 5, 40] = 2e6
    scan.store()
    warned = reconstruct(scan.job(BRIEF))
    assert "(5, 40)" in warned.log and "set data.mask_hot_pixels to true" in warned.log
    kept = reconstruct(scan.job(BRIEF), {"scans.scan.data.mask_hot_pixels": False})
    assert "hot" not in kept.log
    assert_same_bits(warned, kept)
    masked = reconstruct(scan.job(BRIEF), MASKING)
    assert masked.errors[-1, 1] < kept.errors[-1, 1]
    scan.mask[5, 40] = False
    scan.store()
    assert_same_bits(masked, reconstruct(scan.job(BRIEF)))


def test_a_hot_pixel_is_named_on_the_detector_and_does_not_pull_the_centre():
    scan = clean(Textured(count=6, photons=30))
    scan.counts[:, 13, 33] = 2e6
    scan.store()
    window = {"shape": 32, "rebin": 2, "orientation": 5, "auto_center": True}
    settings = [f"--set=scans.scan.data.{key}={json.dumps(window[key])}" for key in window]
    done = ptyforge("check", write_config(scan.job()), "--json", *settings)
    assert "(13, 33)" in done.stderr
    report = json.loads(done.stdout)["scans"]["scan"]
    assert report["masked_share"] == pytest.approx(1 / 16**2)
    assert report["center_of_mass"] == pytest.approx([7.5, 7.5], abs=0.6)


def init(*words):
    done = ptyforge("init", *words, "--device", "cpu")
    return json.loads(Path(words[2]).read_text())["scans"]["scan"]["data"], done.stderr


def test_init_masks_hot_pixels():
    scan = clean(Textured(count=6))
    scan.counts[:, 5, 40] = 2e7
    write_cxi(scan)
    data, log = init("scan.cxi", "-o", "job.json")
    assert data == {"name": "Auto", "file": "scan.cxi", "mask_hot_pixels": True}
    assert "(5, 40)" in log


@pytest.mark.parametrize("orientation", [0, 6])
def test_a_beam_outside_the_window_is_named_and_init_finds_it(orientation):
    scan = clean(Textured(count=6))
    frames = scan.rng.poisson(0.02, (scan.frames, 48, 160))
    frames[:, :, 3:51] += scan.counts.astype(int)
    frames[:, 30, 150] = 1e7
    with h5py.File("wide.h5", "w") as file:
        file["entry/data/data"] = frames
        file["entry/data/y"], file["entry/data/x"] = scan.places.T * scan.pixel
    given = {"energy": 8, "distance": 1, "psize": 1e-4, "orientation": orientation}
    settings = [f"--set=scans.scan.data.{key}={given[key]}" for key in given]
    assert init("wide.h5", "-o", "job.json", *settings)[0]["center"] == [24, 27]
    assert "the beam lies" not in ptyforge("check", "job.json").stderr
    stale = ptyforge("check", "job.json", "--set=scans.scan.data.center=[24, 100]")
    assert "warning: scan: the beam lies near" in stale.stderr


@pytest.mark.parametrize("scale", [2.5e-13, 0.01, 3, 4e11])
def test_the_default_recipe_is_blind_to_the_scale_of_the_counts(scale):
    scan = clean(Textured(count=6, photons=20))
    expected = reconstruct(scan.job())
    assert "photon counts" not in expected.log
    scan.counts *= scale
    scan.start_probe *= scale**0.5
    scan.store()
    found = reconstruct(scan.job())
    assert "not photon counts" in found.log
    assert saved_config()["scans"]["scan"]["data"]["counts_per_photon"] == pytest.approx(scale)
    assert scan.error_of(found) == pytest.approx(scan.error_of(expected), rel=0.02)
    assert np.linalg.norm(found.probe.astype(complex)) == pytest.approx(
        scale**0.5 * np.linalg.norm(expected.probe), rel=0.02
    )


def test_frames_without_noise_that_sum_to_one():
    scan = clean(Textured(count=6))
    scan.counts = scan.mean / scan.mean.sum((1, 2)).mean()
    scan.store()
    as_counts = scan.error_of(reconstruct(scan.job(), {"scans.scan.data.counts_per_photon": 1}))
    assert scan.error_of(reconstruct(scan.job())) < min(1e-3, 0.1 * as_counts)


def test_named_engines_are_told_of_the_scale_and_can_be_given_it():
    scan = clean(Textured(count=6, photons=20))
    expected = reconstruct(scan.job(BRIEF))
    scan.counts /= 1024
    scan.start_probe /= 32
    scan.store()
    assert "data.counts_per_photon would" in reconstruct(scan.job(BRIEF)).log
    found = reconstruct(scan.job(BRIEF), {"scans.scan.data.counts_per_photon": 1 / 1024})
    assert "warning" not in found.log
    np.testing.assert_array_equal(found.object, expected.object)
    assert distance(32 * found.probe, expected.probe) <= 1e-7


@pytest.mark.parametrize("kind", ["flat field", "read noise", "floor", "bright", "dead pixels"])
def test_counts_that_were_corrected_keep_their_scale(kind):
    scan = clean(Textured(count=6, photons=3000 if kind in ("bright", "dead pixels") else 2))
    shape = scan.counts.shape
    scan.counts = {
        "flat field": scan.counts * scan.rng.normal(1, 0.05, shape[1:]),
        "read noise": np.maximum(scan.counts + scan.rng.normal(0, 0.1, shape), 0),
        "floor": np.maximum(scan.counts, 1e-8),
        "bright": scan.rng.poisson(500, shape),
        "dead pixels": scan.rng.poisson(500, shape) * (np.arange(48) % 16 > 0),
    }[kind]
    scan.store()
    assert "photon counts" not in ptyforge("check", write_config(scan.job())).stderr


@pytest.mark.sanitized
@pytest.mark.parametrize(("frames", "kept"), [(30, 9), (3, 2)])
def test_blank_frames_are_dropped_however_many(frames, kept):
    scan = Scan(frames=frames)
    lit = np.sort(scan.rng.choice(frames, kept, replace=False))
    scan.counts[np.setdiff1d(range(frames), lit)] = 0
    scan.write()
    assert "is blank" in reconstruct(scan.config()).log
    with h5py.File("out.ptyr") as file:
        np.testing.assert_array_equal(file["ptyforge/frame_indices/SscanG00"], lit)


@pytest.mark.sanitized
def test_a_file_that_is_replaced_while_it_loads_gives_the_frames_that_were_judged():
    longer = Scan(frames=400, name="longer")
    scan = Scan()
    scan.counts[3] = 0
    scan.write()
    expected = reconstruct(scan.config())
    # A pipe that is nearly full holds the program at its warning about the blank frame.
    reader, writer = os.pipe()
    room = fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.write(writer, b" " * (room - expected.log.encode().index(b"warning") - 16))
    command = [PROGRAM, "run", "job.json", "-o", "out.ptyr"]
    with subprocess.Popen(command, stderr=writer) as process, os.fdopen(reader, "rb") as log:
        os.close(writer)
        deadline = time.monotonic() + 5
        while time.monotonic() < deadline:
            if "pipe_write" in Path(f"/proc/{process.pid}/wchan").read_text():
                break
            time.sleep(0.01)
        assert process.poll() is None
        os.replace(longer.path, scan.path)
        said = log.read()
    assert process.returncode == 0, said.strip()
    assert_same_bits(read_result("out.ptyr"), expected)


def test_oblong_pixels_from_the_file_follow_a_transposition():
    scan = Scan()
    with h5py.File(scan.path, "a") as file:
        file["psize"] = [1e-4, 1.25e-4]

    def object_pixel(**keys):
        settings = {f"scans.scan.data.{key}": keys[key] for key in keys}
        return reconstruct(scan.config(IDLE), settings).pixel / scan.pixel

    recorded = {"file": scan.path, "key": "psize"}
    assert object_pixel(recorded_psize=recorded, orientation=3) == pytest.approx([1, 0.8])
    assert object_pixel(recorded_psize=recorded, orientation=4) == pytest.approx([0.8, 1])
    assert object_pixel(psize=[1e-4, 1.25e-4], orientation=4) == pytest.approx([1, 0.8])


def test_init_leads_to_its_own_file_and_a_namesake_is_pointed_out(monkeypatch):
    Path("b").mkdir()
    scan = clean(Textured(count=4))
    write_cxi(scan, "scan.cxi")
    write_cxi(scan, "b/scan.cxi")
    assert init("b/scan.cxi", "-o", "b/job.json")[0]["file"] == str(Path("b/scan.cxi").resolve())
    monkeypatch.chdir("b")
    assert init("scan.cxi", "-o", "job.json")[0]["file"] == "scan.cxi"
    monkeypatch.chdir("..")
    assert "not the other file b/scan.cxi" in ptyforge("check", "b/job.json").stderr
