"""Electron scans: the calibration from the frames, and the probe of a lens."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from microscope import DATA, LENS, SEMI_ANGLE, WAVELENGTH, Microscope
from program import ROOT, assert_same_bits, flags, ptyforge, reconstruct, refusal

BRIEF = {"engines": {"a": {"name": "LSQML", "numiter": 2}}}


def calibrated(scope, *settings):
    """The scan's keys in the config that `init` writes, and the log."""
    words = [word for some in (scope.three_numbers(), *settings) for word in flags(some)]
    log = ptyforge("init", "frames.h5", "-o", "job.json", *words).stderr
    return json.loads(Path("job.json").read_text())["scans"]["scan"], log


def template():
    return shutil.copy(ROOT / "templates/electrons.json", "template.json")


def rotation_of(scan):
    return scan["data"]["positions"]["raster"]["rotation"]


def defocus_of(scan):
    return 1e10 * scan["illumination"]["aberrations"]["defocus"]


@pytest.mark.parametrize(
    "truth",
    [
        {"rotation": 155, "defocus": 50, "astigmatism": (15, -25)},
        {"rotation": -40, "defocus": -70, "transposed": True, "dose": 1e3},
        {"rotation": -112, "step": 0.4, "transposed": True},
    ],
)
def test_rotation_hand_and_defocus_are_measured(truth):
    scope = Microscope(**truth).write()
    scan, log = calibrated(scope)
    assert rotation_of(scan) == pytest.approx(scope.rotation, abs=1.5)
    assert scan["data"]["orientation"] == 4 * scope.transposed
    assert defocus_of(scan) == pytest.approx(scope.defocus, abs=4)
    astigmatism = scan["illumination"]["aberrations"]["astigmatism"]
    assert (1e10 * astigmatism["amount"], astigmatism["angle"]) == pytest.approx(
        scope.astigmatism, abs=3
    )
    assert scan["data"]["disc_radius"] == pytest.approx(scope.radius, rel=0.01)
    assert scan["data"]["ellipticity"]["amount"] == 0 and not any(scan["data"]["descan"])
    assert "counts_per_photon" not in scan["data"]
    assert "warning" not in log and " Å (" in log and "mrad" in log


@pytest.mark.sanitized
def test_distortions_and_gain_are_measured():
    truth = {"center": (14.3, 17.6), "ellipticity": (0.08, 30), "descan": (0.9, 0, -0.4, 1.2)}
    scope = Microscope(rotation=20, defocus=20, step=0.5, gain=150, **truth).write()
    scan, log = calibrated(scope)
    data = scan["data"]
    assert data["center"] == pytest.approx(scope.center, abs=0.1)
    assert data["ellipticity"]["amount"] == pytest.approx(0.08, abs=0.01)
    assert data["ellipticity"]["angle"] == pytest.approx(30, abs=4)
    assert data["descan"] == pytest.approx(scope.descan, abs=0.1)
    assert data["counts_per_photon"] == pytest.approx(150, rel=0.02)
    assert rotation_of(scan) == pytest.approx(20, abs=1)
    assert all(word in log for word in ("ellipticity", "descan", "one electron"))


def test_resampling_gives_the_undistorted_frames():
    def prepared(**distortion):
        scope = Microscope(defocus=30, steps=8, dose=1e8, **distortion).write()
        amount, angle = scope.ellipticity
        keys = {"center": scope.center, "disc_radius": scope.radius, "descan": scope.descan}
        keys["ellipticity"] = {"amount": amount, "angle": angle}
        settings = {DATA + key: value for key, value in keys.items()} | BRIEF
        ptyforge("prepare", template(), "-o", "out.ptyd", *flags(settings))
        with h5py.File("out.ptyd") as file:
            frames = file["chunks/0/data"][:, 4:-4, 4:-4]
        with h5py.File("frames.h5") as file:
            raw = file["data"][()].reshape(-1, 32, 32)[:, 4:-4, 4:-4]
        Path("out.ptyd").unlink()
        return frames, raw

    ideal, _ = prepared()
    mended, raw = prepared(ellipticity=(0.15, -35), descan=(4, 1, 0, -3))
    assert np.linalg.norm(mended - ideal) < 0.35 * np.linalg.norm(raw - ideal)
    assert mended.min() >= 0
    np.testing.assert_allclose(mended.sum((1, 2)), ideal.sum((1, 2)), rtol=3e-3)


def test_saved_keys_repeat_the_run_on_any_ranks():
    scope = Microscope(rotation=100, defocus=-60, transposed=True, descan=(1, 0, 0, 1)).write()
    direct = reconstruct("frames.h5", scope.three_numbers(), BRIEF)
    assert scope.likeness(direct) > 0.9
    calibrated(scope)
    saved = reconstruct("job.json", BRIEF)
    assert "rotated" in direct.log and "rotated" not in saved.log
    assert_same_bits(saved, direct)
    asked = {DATA + "calibrate": True}
    shared = reconstruct(template(), BRIEF, asked, ranks=2)
    np.testing.assert_array_equal(shared.positions, direct.positions)
    assert np.linalg.norm(shared.object - direct.object) < 1e-3 * np.linalg.norm(direct.object)
    again = ptyforge("run", "template.json", "-o", "out.ptyr", "--resume", *flags(BRIEF | asked))
    assert "LSQML 1/2" not in again.stderr and "rotated" not in again.stderr


def test_given_keys_win_and_are_doubted():
    scope = Microscope(rotation=30, defocus=60).write()
    scan, log = calibrated(scope, {DATA + "positions.raster.rotation": -150})
    assert rotation_of(scan) == -150 and defocus_of(scan) == pytest.approx(-60, abs=4)
    assert "twin" in log
    scan, log = calibrated(scope, {LENS + "defocus": "150 A", DATA + "center": [16, 16]})
    assert rotation_of(scan) == pytest.approx(30, abs=1) and scan["data"]["center"] == [16, 16]
    assert "the defocus is given as 150 Å" in log
    scan, _ = calibrated(scope, {DATA + "mirror_positions": [True, False]})
    assert scan["data"]["orientation"] == 4 and "rotate_positions" in scan["data"]


def test_named_engines_get_only_the_disc():
    scope = Microscope(rotation=30, defocus=60, steps=8).write()
    result = reconstruct(template(), BRIEF)
    assert "data.calibrate would measure" in result.log
    assert result.positions[1] - result.positions[0] == pytest.approx([0, 0.7e-10], abs=1e-16)
    assert result.pixel == pytest.approx(1e-10 * scope.pixel, rel=0.01)


def test_a_data_file_is_calibrated_before_it_is_doubted():
    scope = Microscope(steps=8).write()
    words = flags(scope.three_numbers() | BRIEF)
    log = ptyforge("run", "frames.h5", "-o", "out.ptyr", *words).stderr
    assert "the scan is rotated by" in log and "it is taken as 0" not in log


@pytest.mark.parametrize(("step", "model"), [(0.9, None), (1.2, "stxm")])
def test_coarse_steps_start_from_the_mean_frame(step, model):
    scan, _ = calibrated(Microscope(defocus=60, step=step, steps=12).write())
    assert scan["illumination"]["model"] == model and defocus_of(scan) == pytest.approx(60, rel=0.1)


def test_volts_are_doubted_before_the_object_fills_the_memory():
    Microscope(steps=4).write()
    settings = {DATA + "energy": 200000, "device.memory_limit": 10**6}
    log = ptyforge("run", template(), *flags(settings | BRIEF), status=4).stderr
    assert "which may be eV" in log


def test_frames_that_tell_nothing():
    scope = Microscope(strength=0, steps=12).write()
    scan, log = calibrated(scope)
    assert "warning: scan: the frames do not show" in log and "orientation" not in scan["data"]
    with h5py.File("frames.h5", "w") as file:
        file["data"] = np.random.default_rng(0).poisson(5, (8, 8, 32, 32))
    assert "no bright-field disc" in refusal(template(), status=3)


def test_probe_follows_the_aberration_function():
    scope = Microscope(steps=4).write()
    terms = {"astigmatism": (1, 2, 10, 20), "coma": (2, 1, 700, -50), "threefold": (2, 3, 500, 15)}
    lens = {name: {"amount": f"{a} A", "angle": angle} for name, (_, _, a, angle) in terms.items()}
    lens |= {"defocus": "40 A", "spherical": "5 um", "fifth_order": "4 mm"}
    held = {"engines": {"a": {"name": "LSQML", "numiter": 1, "probe_update_start": 5}}}
    disc = {DATA + "disc_radius": scope.radius, DATA + "center": [16, 16]}
    probe = reconstruct(template(), held, disc, {LENS[:-1]: lens}).probe[0]
    spectrum = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(probe)))
    n = np.arange(32) - 16
    angles = (n + 1j * n[:, None]) * SEMI_ANGLE / scope.radius
    path = sum(
        amount
        * abs(angles) ** (order + 1)
        / (order + 1)
        * np.cos(m * (np.angle(angles) - np.radians(at)))
        for order, m, amount, at in (
            *terms.values(),
            (1, 0, -40, 0),
            (3, 0, 5e4, 0),
            (5, 0, 4e7, 0),
        )
    )
    inside, outside = abs(angles) < 0.9 * SEMI_ANGLE, abs(angles) > 1.1 * SEMI_ANGLE
    expected = spectrum[16, 16] * np.exp(-2j * np.pi * path / WAVELENGTH)
    np.testing.assert_allclose(spectrum[inside], expected[inside], rtol=1e-3)
    assert abs(spectrum[outside]).max() < 1e-3 * abs(spectrum[16, 16])

    under = reconstruct(template(), held, disc, {LENS + "defocus": "40 A"}).probe
    back = reconstruct(
        template(), held, disc, {"scans.scan.illumination.propagation.parallel": "-40 A"}
    )
    assert np.linalg.norm(back.probe - under) < 1e-2 * np.linalg.norm(under)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({DATA + "semi_angle": 0.5}, "500 mrad is implausible"),
        ({DATA + "energy": "200 V"}, "0.2 keV are implausible"),
        ({DATA + "positions.raster.steps": "4 A"}, "do not overlap"),
        ({DATA + "distance": 1, DATA + "psize": "150 um"}, "0.15 mrad a pixel"),
        (
            {DATA + "semi_angle": None, DATA + "distance": "3 mm", DATA + "psize": "150 um"},
            "800 mrad, which is implausible",
        ),
    ],
)
def test_absurd_geometry_draws_a_warning(settings, words):
    Microscope(steps=4).write()
    done = ptyforge("check", template(), *flags(settings | BRIEF))
    assert any(words in line and "warning" in line for line in done.stderr.splitlines())
    assert " Å\n" in done.stdout and "mrad" in done.stdout


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({DATA + "semi_angle": 25}, "in rad or with a unit"),
        ({DATA + "energy": 200, DATA + "electron_data": False}, "it is for electrons"),
        ({"scans.scan.propagation": "nearfield"}, "farfield"),
        ({DATA + "ellipticity.angle": 5}, "ellipticity.amount"),
        (
            {LENS + "defocus": 1e-9, "scans.scan.illumination.propagation.parallel": 1e-9},
            "other sign",
        ),
    ],
)
def test_contradictions_are_refused(settings, words):
    assert words in refusal(template(), settings)


def test_init_keeps_the_mean_frame_for_a_given_defocus():
    scope = Microscope(steps=4).write()
    photons = {
        DATA + "energy": 9,
        DATA + "semi_angle": None,
        DATA + "distance": 1,
        DATA + "psize": 1e-1,
    }
    scan, _ = calibrated(scope, photons, {"scans.scan.illumination.propagation.parallel": 1e-10})
    assert scan["illumination"] == {
        "model": "stxm",
        "aperture": None,
        "propagation": {"parallel": 1e-10},
    }


def test_center_that_forgets_the_padding_draws_a_warning():
    Microscope(steps=4).write()
    padded = BRIEF | {DATA + "padding": [8, 8, 8, 8]}
    logs = [
        ptyforge("check", template(), *flags(padded | center)).stderr
        for center in ({DATA + "center": [16, 16]}, {DATA + "center": [24, 24]}, {})
    ]
    assert "should probably be (24, 24)" in logs[0]
    assert "padding" not in logs[1] + logs[2]
