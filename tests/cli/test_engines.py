"""ePIE and SDR, the default recipe, and what ML can fit besides, against known truths."""

import itertools

import h5py
import numpy as np
import pytest
from program import (
    assert_close,
    assert_differs,
    assert_same_bits,
    distance,
    reconstruct,
    streamed,
)
from reference import reference
from scan import Scan, write_start
from textured import Textured

RELAXED = {"name": "SDR", "sigma": 0.5}
FLOATING = {"name": "LSQML", "floating_intensities": True}
BLOCKS_OF_SEVEN = {"device.memory_limit": "1200K", "frames_per_block": 7}
SEQUENTIAL = [
    *(
        {"name": name, **option}
        for name in ("EPIE", "SDR")
        for option in [
            {},
            {"probe_support": 0.2},
            {"probe_fourier_support": 0.5},
            {"probe_update_start": 0},
            {"probe_center_tol": 0.01},
            {"compute_log_likelihood": False},
        ]
    ),
    {"name": "EPIE", "alpha": 0.3},
    {"name": "EPIE", "beta": 0.3},
    {"name": "EPIE", "object_norm_is_global": True},
    *({"name": "SDR", key: 0.4} for key in ("sigma", "tau", "beta_object", "beta_probe")),
]


def ours(key):
    with h5py.File("out.ptyr") as file:
        return file[f"ptyforge/{key}"][()]


def order_of_frames(scan, device):
    """The order of two frames in two iterations. It is random, but no option may change it."""
    config = scan.config({"name": "EPIE", "numiter": 2})
    found = reconstruct(config, device)
    (order,) = (
        order
        for order in itertools.product([(0, 1), (1, 0)], repeat=2)
        if distance(found.object, reference(scan, config, order).object) < 1e-4
    )
    return order


@pytest.mark.parametrize("engine", SEQUENTIAL, ids=str)
@pytest.mark.sanitized
def test_sequential_engines_match_the_reference(engine, either_device):
    scan = Scan(frames=2, object_modes=2, step=0.6)
    order = order_of_frames(scan, either_device)
    config = scan.config({**engine, "numiter": 2})
    expected = reference(scan, config, order)
    if len(engine) > 1:
        plain = scan.config({"name": engine["name"], "numiter": 2})
        assert_differs(expected, reference(scan, plain, order), 3e-4)
    assert_close(reconstruct(config, either_device), expected, 1e-4)


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("engine", [{"name": "EPIE_cupy"}, RELAXED], ids=str)
@pytest.mark.converging
def test_sequential_engines_find_the_object(engine, ranks, either_device):
    scan = Textured()
    found = reconstruct(scan.job({**engine, "numiter": 60}), either_device, ranks=ranks)
    assert scan.error_of(found) < 0.02


@pytest.mark.parametrize("engine", [{"name": "EPIE"}, RELAXED, {"name": "LSQML"}], ids=str)
def test_streaming_leaves_no_trace_and_only_the_seed_orders_the_frames(engine, either_device):
    config = Textured().job({**engine, "numiter": 3})
    expected = reconstruct(config, either_device)
    assert_same_bits(streamed(config, either_device, BLOCKS_OF_SEVEN), expected)
    reseeded = reconstruct(config, either_device, {"seed": 1})
    assert (distance(reseeded.object, expected.object) > 0) == (engine["name"] != "LSQML")


@pytest.mark.parametrize(("near", "modes"), [(False, 1), (False, 2), (True, 1)])
@pytest.mark.converging
def test_the_default_recipe_converges_stops_and_says_what_it_did(near, modes, either_device):
    scan = Textured(near=near, modes=modes, seed=5, count=8)
    found = reconstruct(scan.job(), either_device)
    assert scan.error_of(found) < 0.01
    engines = found.summary["engines"]
    assert [engine["name"] for engine in engines.values()] == ["LSQML", "ML"]
    assert engines["engine00"]["stalled"]
    assert engines["engine01"]["ML_type"] == {"SscanG00": "anscombe"}
    assert len(found.errors) == sum(engine["iterations"] for engine in engines.values())
    assert ours("engines/engine00/iterations") == engines["engine00"]["iterations"]


@pytest.mark.parametrize("factor", [1e-4, 1e4])
@pytest.mark.converging
def test_lsqml_takes_a_probe_of_any_brightness(factor):
    scan = Textured(count=8)
    scan.start_probe *= factor
    scan.store()
    assert scan.error_of(reconstruct(scan.job({"name": "LSQML", "numiter": 60}))) < 0.02


def flickering_scan(photons):
    scan = Textured(photons=photons)
    flux = scan.rng.uniform(0.5, 1.5, (scan.frames, 1, 1))
    scan.counts = scan.rng.poisson(flux * scan.mean).astype(float)
    scan.store()
    return scan


@pytest.mark.converging
def test_floating_scales_do_not_run_away_at_a_low_dose():
    scan = flickering_scan(2)
    early, late = (reconstruct(scan.job({**FLOATING, "numiter": n})) for n in (50, 200))
    assert late.errors[-1, 1] < early.errors[-1, 1]
    assert scan.error_of(late) < 1.1 * scan.error_of(early)
    waves = late.probe * late.object[0, 24:72, 24:72]
    assert (abs(waves) ** 2).sum() == pytest.approx(scan.counts.sum() / scan.frames, rel=0.2)


@pytest.mark.parametrize("factor", [0.1, 10])
def test_floating_scales_allow_a_held_probe_of_any_brightness(factor):
    scan, engine = flickering_scan(300), {**FLOATING, "numiter": 5, "probe_update_start": 9}
    expected = reconstruct(scan.job(engine))
    write_start(scan.start_path, probe=factor * scan.start_probe)
    found = reconstruct(scan.job(engine))
    assert distance(found.probe, factor * expected.probe) < 1e-6
    assert distance(factor * found.object, expected.object) < 1e-4


def test_floating_scales_do_not_depend_on_blocks_ranks_or_device(either_device):
    config = flickering_scan(300).job({**FLOATING, "numiter": 4})
    expected = reconstruct(config)
    assert_close(streamed(config, either_device, ranks=3), expected, 1e-4)
    assert_same_bits(streamed(config), expected)


def test_an_engine_ends_at_the_first_stall():
    scan = Textured(count=6)
    errors = reconstruct(scan.job({"name": "LSQML", "numiter": 120})).errors[:, 1]
    means = np.convolve(errors, np.ones(10), "valid")
    end = 20 + np.argmax(means[10:] >= 0.97 * means[:-10])
    found = reconstruct(scan.job({"name": "LSQML", "numiter": 120, "stop_tolerance": 0.03}))
    assert 20 < end < 120
    np.testing.assert_array_equal(found.errors[:, 1], errors[:end])
    assert f"LSQML {end}/{end} " in found.log


def test_auto_is_gaussian_where_noise_does_not_explain_the_misfit():
    scan = Scan()
    found = reconstruct(scan.config({"name": "ML", "ML_type": "auto"}))
    assert found.summary["engines"]["e0"]["ML_type"] == {"SscanG00": "gaussian"}
    assert_same_bits(found, reconstruct(scan.config({"name": "ML"})))


@pytest.mark.parametrize("ranks", [None, 2])
def test_orthogonal_modes_give_the_same_frames(ranks, either_device):
    scan = Scan(probe_modes=4)
    plain = reconstruct(scan.config({"name": "DM"}), either_device).probe.reshape(4, -1)
    config = scan.config({"name": "DM", "orthogonalize_probe": True})
    modes = reconstruct(config, either_device, ranks=ranks).probe.reshape(4, -1)
    powers = np.linalg.svd(plain, compute_uv=False) ** 2
    assert distance(modes @ modes.conj().T, np.diag(powers)) < 1e-4
    assert distance(modes.conj().T @ modes, plain.conj().T @ plain) < 1e-4


def hazy_scan(near=False):
    scan = Textured(near=near, photons=3000, count=8)
    y, x = np.mgrid[: scan.side, : scan.side]
    scan.haze = (3000 if near else 300) * np.exp(-((y - 12) ** 2 + (x - 30) ** 2) / 150) + 20
    scan.counts = scan.rng.poisson(scan.mean + scan.haze).astype(float)
    scan.store()
    return scan


def fitting(noise, iterations, **keys):
    light = {"wavefield_precond": True, "wavefield_damping": 0.01, "probe_support": None}
    return {"name": "ML", "ML_type": noise, "numiter": iterations, **light, **keys}


@pytest.mark.parametrize("noise", ["gaussian", "poisson", "anscombe"])
@pytest.mark.converging
def test_a_fitted_background_is_the_true_one(noise, either_device):
    scan, first = hazy_scan(), {"name": "LSQML", "numiter": 40}
    without = reconstruct(scan.job(first, fitting(noise, 100)), either_device)
    found = reconstruct(scan.job(first, fitting(noise, 100, background=True)), either_device)
    assert scan.error_of(found) < 0.5 * scan.error_of(without)
    assert (np.diff(found.errors[40:, 1]) <= 0).all()
    dark = scan.mask & (scan.mean.mean(0) < 10 * scan.haze)
    assert distance(ours("background/SscanG00")[dark], scan.haze[dark]) < 0.15


@pytest.mark.parametrize("near", [False, True])
def test_a_background_does_not_depend_on_blocks_ranks_or_device(near, either_device):
    engine = fitting("gaussian", 4, background=True, floating_intensities=True)
    config = hazy_scan(near).job(engine)
    expected, background = reconstruct(config), ours("background/SscanG00")
    assert background.max() > 1
    assert_close(streamed(config, either_device, ranks=3), expected, 1e-4)
    assert distance(ours("background/SscanG00"), background) < 1e-4
    assert_same_bits(streamed(config, BLOCKS_OF_SEVEN), expected)


@pytest.mark.parametrize("ranks", [None, 3])
def test_coarse_phase_mends_a_long_wave(ranks, either_device):
    scan = Textured(count=24)
    y, x = np.indices(scan.object.shape[1:]) * 2 * np.pi / 110
    bent = scan.object * np.exp(0.2j * np.cos(y) * np.sin(x))
    write_start("bent.ptyr", probe=scan.probe, obj=bent)
    start = {"illumination": "bent.ptyr", "sample": "bent.ptyr"}
    plain = reconstruct(scan.job(fitting("anscombe", 15), **start))
    config = scan.job(fitting("anscombe", 15, coarse_phase=True), **start)
    found = reconstruct(config, either_device, ranks=ranks)
    assert scan.error_of(found) < 0.3 * scan.error_of(plain)
    assert_close(found, reconstruct(config), 1e-4)


@pytest.mark.big
@pytest.mark.shared
@pytest.mark.parametrize("name", ["siemens_star", "p25_nearfield"])
def test_the_recipe_fits_measured_scans_better_than_their_references(name, shared):
    folder = shared / "data/measured" / name
    # The references have the plain model, and a fuller one may end on another noise model.
    steps = ("positions", "flux", "background", "mask", "grid_pattern", "regularization")
    plain = {"engines": None, "recipe": {**dict.fromkeys(steps, False), "probe_modes": 1}}
    found = reconstruct(folder / "config.json", plain, {"io.autosave.active": False})
    assert set(found.summary["engines"]["engine01"]["ML_type"].values()) == {"gaussian"}
    with h5py.File(folder / "reference.h5") as file:
        assert found.errors[-1, 1] < file["error"][-1, 1]
