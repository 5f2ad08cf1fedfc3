"""Positions between the pixels by shifting the probe, and the rule that chooses that way."""

import numpy as np
import pytest
from program import (
    assert_close,
    assert_differs,
    assert_same_bits,
    least_memory,
    reconstruct,
    streamed,
)
from scan import IDLE, Scan, write_start
from stopping import resume, stop_after
from test_positions import DM, GRADIENT, LSQML, ML, QUARTERS, names
from textured import Textured

SHIFTED = "between pixels, the probe is shifted"
PROBE = {"subpixel": True, "subpixel_shift": "probe"}
INFO = {"verbose_level": "info"}


def shifted(config, *settings, run=reconstruct, **options):
    found = run(config, INFO, *settings, **options)
    assert SHIFTED in found.log
    return found


@pytest.mark.parametrize("engines", [[LSQML, ML], [LSQML, DM]], ids=names)
@pytest.mark.converging
def test_a_shifted_probe_takes_away_most_of_the_error_of_rounding(engines, either_device):
    scan = Textured(QUARTERS, count=8)
    rounded = reconstruct(scan.job(*engines), either_device)
    assert scan.error_of(shifted(scan.job(*engines, **PROBE), either_device)) < 0.3 * scan.error_of(
        rounded
    )


@pytest.mark.parametrize("engine", [DM, ML, LSQML], ids=lambda engine: engine["name"])
def test_the_truth_of_exactly_shifted_probes_is_a_fixed_point(engine, either_device):
    """The data are made by phase ramps, at ninths of a pixel and without noise."""
    scan = Textured(count=6, modes=2)
    ninths = scan.rng.integers(-4, 5, scan.places.shape) / 9
    ninths[0] = 0
    f = np.fft.fftfreq(scan.side)
    ramps = np.exp(-2j * np.pi * (ninths[:, :1, None] * f[:, None] + ninths[:, 1:, None] * f))
    probes = np.fft.ifft2(np.fft.fft2(scan.probe * scan.q()) * ramps[:, None]) / scan.q()
    scan.counts = (abs(scan.forward(probes * scan.patches_seen[:, None])) ** 2).sum(1)
    scan.store(scan.places + ninths)
    write_start(
        scan.start_path, probe=scan.probe, obj=np.pad(scan.object, [(0, 0), (4, 4), (4, 4)])
    )
    free = {**engine, "numiter": 5, "probe_update_start": 0}

    def misfit(way):
        config = scan.job(free, sample=scan.start_path, subpixel=True, subpixel_shift=way)
        return reconstruct(config, either_device).errors[-1, 1]

    assert misfit("probe") < 1e-3 < 0.1 * misfit("object")  # noise would give about 1


@pytest.mark.parametrize("engine", [DM, ML, LSQML], ids=lambda engine: engine["name"])
@pytest.mark.converging
def test_gradient_takes_a_frames_own_error_from_a_pixel_to_under_a_tenth(engine, either_device):
    """The frames are as dim as the rule asks. The whole scan's scale and rotation settle later."""
    scan = Textured(QUARTERS, count=11, photons=150)
    scan.store(scan.places + scan.rng.normal(size=scan.places.shape))
    config = scan.job({**LSQML, "numiter": 30}, {**engine, "numiter": 50, **GRADIENT}, **PROBE)
    errors = shifted(config, either_device).positions / scan.pixel - scan.places
    affine = np.c_[scan.places, np.ones(scan.frames)]
    assert (errors - affine @ np.linalg.lstsq(affine, errors, rcond=None)[0]).std() < 0.1


def moving(engine, **keys):
    """Frames that lie anywhere between the pixels, and soon jump to other corners."""
    scan = Scan(side=64, frames=24, probe_modes=2)
    refinement = {"method": "Gradient", "start": 0, "max_shift": 4 * scan.pixel}
    config = scan.config({**engine, "numiter": 4, "position_refinement": refinement})
    config["scans"]["scan"] |= PROBE | keys
    config["scans"]["scan"]["data"]["positions"].update(slow_multiplier=1.1, fast_multiplier=0.9)
    return scan, config


@pytest.mark.parametrize("engine", [DM, ML, LSQML], ids=lambda engine: engine["name"])
def test_blocks_ranks_devices_and_checkpoints_agree(engine, device):
    scan, config = moving(engine)
    expected, whole = shifted(config), shifted(config, device)
    given = scan.corners * [1.1, 0.9]
    assert (np.round(whole.positions / scan.pixel - given[0]) != np.round(given - given[0])).any()
    assert_differs(expected, reconstruct(moving(engine, subpixel_shift="object")[1]), 1e-2)

    tight = whole.summary["bytes"]["device_peak"] - 12 * 2 * scan.side**2
    limit = {
        "device.memory_limit": min(tight, least_with_table(config, device)),
        "frames_per_block": 3,
    }
    assert_same_bits(shifted(config, device, limit, run=streamed), whole)
    for found in whole, shifted(config, device, ranks=3):
        assert_close(found, expected, 1e-3)
    stop_after(config, 2, device)
    assert_same_bits(resume(config, device), whole)


def least_with_table(config, device):
    """The table takes the place of the patches, and 10 frames of float counts are added.

    A GPU's fused kernels also keep the intensity of each entry, where they kept the probe's.
    """
    intensities = 96 if device == {"device.type": "cuda"} else 0
    table = (203 * 8 * 2 + (97 + intensities) * 4) * 64**2
    return least_memory(config, device)["device.memory_limit"] + table + 10 * 4 * 64**2


def test_a_job_without_room_for_the_table_interpolates_the_object():
    _, config = moving(LSQML)
    found = streamed(config, INFO)
    assert "there is no memory for a table" in found.log
    assert_same_bits(found, reconstruct(moving(LSQML, subpixel_shift="object")[1]))


def large_scan(probe=lambda r: np.exp(-(r**2)), frames=2000, **keys):
    scan = Scan(side=16, frames=frames, probe_modes=1, photons=keys.pop("photons", 20), **keys)
    axis = (np.arange(scan.side) - 7.5) / 3
    write_start(scan.start_path, probe=[probe(np.hypot(axis[:, None], axis))], obj=scan.object)
    return scan


@pytest.mark.parametrize(
    ("made", "engine", "words"),
    [
        ({}, IDLE, "the probe is shifted"),
        ({"frames": 1999}, IDLE, "too few frames"),
        ({"near": True}, IDLE, "in the near field"),
        ({"photons": 1000}, IDLE, "too bright"),
        ({"object_modes": 2}, IDLE, "it has several modes"),
        ({"probe": lambda r: np.exp(-r)}, IDLE, "does not vanish at the frame's edge"),
        ({"probe": lambda r: np.exp((3j - 1) * r**2)}, IDLE, "fills more than half"),
        ({}, {"name": "EPIE", "numiter": 1}, "one frame at a time"),
        (
            {},
            {
                **IDLE,
                "position_refinement": {"method": "GridSearch", "start": 0, "max_shift": 2e-7},
            },
            "by trials",
        ),
    ],
)
def test_the_rule_chooses_and_says_why(made, engine, words):
    config = large_scan(**made).config(engine)
    config["scans"]["scan"]["subpixel"] = True
    log = reconstruct(config, INFO).log
    assert words in log
    assert (SHIFTED in log) != ("the object is interpolated" in log)
